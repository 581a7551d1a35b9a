"""The expected log density of new data: WAIC and leave-one-out cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxbugs.checks.groups import By, find_groups
from jaxbugs.checks.posterior import Draw, Fitted, Posterior, posterior_of
from jaxbugs.checks.psis import Psis, tail_length
from jaxbugs.checks.replicates import split_cells
from jaxbugs.checks.streaming import Largest, LogSum, Moments, reduce_draws
from jaxbugs.errors import InputError, element_label, listing
from jaxbugs.memory import require_memory
from jaxbugs.model import density
from jaxbugs.model.structure import Structure

_WAIC_LIMIT = 0.4  # on a unit's penalty


@dataclass(frozen=True)
class Elpd:
    method: str
    elpd: float  # higher is better
    se: float
    p: float  # the effective number of parameters
    ic: float  # -2 elpd, on the scale of the deviance
    likelihood: str
    unit: str  # what is left out at a time
    pointwise: np.ndarray = field(repr=False)  # for each unit that was observed
    pareto_k: np.ndarray | None = field(repr=False)
    label: Callable[[int], object] = field(repr=False)  # of a unit
    warnings: list[str]

    def to_frame(self) -> pd.DataFrame:
        """One row a unit."""
        columns = {"elpd": self.pointwise} | ({} if self.pareto_k is None else {"pareto_k": self.pareto_k})
        return pd.DataFrame(columns, list(map(self.label, range(len(self.pointwise)))))


def standard_error(pointwise: np.ndarray) -> float:
    """Of a sum over units."""
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=1))) if len(pointwise) > 1 else np.nan


def pointwise_cells(structure: Structure, draw: Draw, names: tuple[str, ...], groups: int | None = None) -> Array:
    terms = density.terms(structure, draw.arrays, draw.p)
    flat = jnp.concatenate([terms[name].pointwise.ravel() for name in names])
    return flat if groups is None else jax.ops.segment_sum(flat, draw.shared, groups)


def log_likelihood(fit: Fitted, *, var: str | None = None) -> dict[str, np.ndarray]:
    """Each unit's log-likelihood, as (chain, draw, ...); 0 where it is missing."""
    posterior = posterior_of(fit)
    names = posterior.variables(var, "The pointwise log-likelihood")
    shapes = {name: posterior.structure.observed[name].unit_shape for name in names}
    cells = sum(np.prod(shape, dtype=int) for shape in shapes.values())
    require_memory(8 * cells * posterior.count, "The log-likelihoods", "waic and loo work without holding them.")
    leading = posterior.chains, posterior.count // posterior.chains
    return split_cells(posterior.gather(posterior.chunks(pointwise_cells, names)), shapes, leading)


class Units:
    """What is left out at a time: each observation, or each group."""

    def __init__(self, posterior: Posterior, var: str | None, by: By, need: str) -> None:
        self.posterior, self.by = posterior, by
        self.names = posterior.variables(var, need)
        self.present = {name: posterior.present(name) for name in self.names}
        self.groups = find_groups(by, self.present, posterior.bound)
        self.kept = np.flatnonzero(self.groups.codes >= 0) if by is None else np.arange(len(self.groups.labels))

    def chunks(self) -> Iterator[np.ndarray]:
        if self.by is None:
            return self.posterior.chunks(pointwise_cells, self.names)
        return self.posterior.chunks(pointwise_cells, self.names, len(self.kept), shared=self.groups.codes)

    def label(self, unit: int) -> object:
        if self.by is not None:
            return self.groups.labels[unit]
        cell = self.kept[unit]
        for name, mask in self.present.items():
            if cell < mask.size:
                return element_label(
                    name, np.unravel_index(cell, mask.shape), self.posterior.structure.model.traits.first_index
                )
            cell -= mask.size
        raise IndexError(unit)

    def worst(self, values: np.ndarray, limit: float) -> str:
        """How many units are above the limit, and the first few of them; or nothing."""
        if not (count := int(np.sum(values > limit))):
            return ""
        names = listing(map(self.label, np.argsort(-values)[: min(count, 3)]))
        return f"above {limit:.2g} for {count} of {len(values)} units (worst: {names})"

    def result(self, method: str, elpd: np.ndarray, lppd: np.ndarray, k: np.ndarray | None, doubt: str) -> Elpd:
        if not np.isfinite(elpd).all():
            unit = self.label(int(np.isfinite(elpd).argmin()))
            raise InputError(f"The log-likelihood of {unit} is not finite at some draws, so there is no {method}.")
        total = float(elpd.sum())
        return Elpd(
            method=method,
            elpd=total,
            se=standard_error(elpd),
            p=float(lppd.sum()) - total,
            ic=-2 * total,
            likelihood=self.posterior.describe(self.names),
            unit="observation" if self.by is None else f"group ({self.groups.labels.name or 'by'})",
            pointwise=elpd,
            pareto_k=k,
            label=self.label,
            warnings=self.posterior.cautions(doubt),
        )


def waic(fit: Fitted, *, var: str | None = None, by: By = None) -> Elpd:
    """Watanabe's criterion. With `by`, a group's observations count as one unit."""
    units = Units(posterior_of(fit), var, by, "WAIC")
    log_sum, _, variance = reduce_draws(units.chunks, lambda: [LogSum(), Moments()])[:, units.kept]
    lppd = log_sum - np.log(units.posterior.count)
    worst = units.worst(variance, _WAIC_LIMIT)
    return units.result("WAIC", lppd - variance, lppd, None, worst and f"WAIC's penalty is {worst}. Prefer LOO.")


def loo(fit: Fitted, *, var: str | None = None, by: By = None, r_eff: float | None = None) -> Elpd:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling. With `by`, a group is left out whole.

    `r_eff`, the effective share of the draws, sets the length of the tail. Unset, it is the parameters' mean.
    """
    units = Units(posterior_of(fit), var, by, "LOO")
    count = units.posterior.count
    if count < 25 or (r_eff is not None and not r_eff > 0):
        raise InputError(f"LOO needs at least 25 draws and a positive r_eff, but has {count} and {r_eff}.")
    tail = min(tail_length(count, r_eff or _efficiency(units.posterior)), count - 2)
    log_sum, elpd, k = reduce_draws(units.chunks, lambda: [LogSum(), Psis(count, tail)], Largest.held(tail))[
        :, units.kept
    ]
    worst = units.worst(k, min(1 - 1 / np.log10(count), 0.7))
    doubt = worst and f"Pareto k is {worst}, so LOO is unreliable. Use kfold, which refits the model."
    return units.result("LOO", elpd, log_sum - np.log(count), k, doubt)


def _efficiency(posterior: Posterior) -> float:
    if posterior.fit is None or posterior.chains == 1:
        return 1.0
    columns, rows = posterior.fit.summary_rows(posterior.fit.run.parameters)
    sd, error = rows[:, columns.index("sd")], rows[:, columns.index("mcse_mean")]
    return float(np.mean((sd[error > 0] / error[error > 0]) ** 2)) / posterior.count if np.any(error > 0) else 1.0
