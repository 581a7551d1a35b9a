"""Point estimates: maximum likelihood with its criteria, the posterior mode, and Huber's robust fit."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxbugs.checks.optimum import Maximiser, Objective, Optimum, maximiser
from jaxbugs.checks.posterior import Posterior
from jaxbugs.checks.prediction import source_of
from jaxbugs.errors import ConvergenceWarning, InputError, listing
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel, bind
from jaxbugs.model.factors import Labeller
from jaxbugs.model.model import Model, Values
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.sampling.starts import scattered_starts


@dataclass(frozen=True)
class Estimate:
    values: dict[str, np.ndarray]
    se: dict[str, np.ndarray] = field(repr=False)  # from the curvature, by the delta method
    objective: float  # the value that was maximised
    converged: bool
    warnings: list[str]
    point: Posterior = field(repr=False)  # the estimate as a single draw
    position: np.ndarray = field(repr=False)

    def summary(self) -> pd.DataFrame:
        labeller = Labeller(self.point.bound.factors, self.point.structure.model.traits.first_index)
        rows = {
            labeller.one(name, cell): (value[cell], self.se[name][cell])
            for name, value in self.values.items()
            for cell in np.ndindex(value.shape)
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "se"])

    def predict(self, new: Any = None, *, var: str | None = None) -> np.ndarray:
        """The expected value at the estimate, for new covariates or for the fitted ones."""
        source = source_of(self.point, new, var)
        return next(source.chunks()).reshape(2, *source.shape)[1]


@dataclass(frozen=True)
class MaximumLikelihood(Estimate):
    @property
    def log_likelihood(self) -> float:
        return self.objective

    @property
    def deviance(self) -> float:
        return -2 * self.objective

    @property
    def unknowns(self) -> int:
        return len(self.position)

    @property
    def observations(self) -> int:
        return sum(int(self.point.present(name).sum()) for name in self.point.structure.observed)

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.unknowns

    @property
    def aicc(self) -> float:
        spare = self.observations - self.unknowns - 1
        return self.aic + 2 * self.unknowns * (self.unknowns + 1) / spare if spare > 0 else math.inf

    @property
    def bic(self) -> float:
        return self.deviance + self.unknowns * math.log(self.observations)


def maximum_likelihood(model: Model, data: Any, *, seed: int = 0) -> MaximumLikelihood:
    """The maximum of `likelihood`. Priors and `log_density` give only the supports and the starting points."""
    bound = bind(model, data)
    Posterior(bound, {}, seed).variables(None, "Maximum likelihood")
    _refuse_random_effects(bound, "Maximum likelihood")
    return MaximumLikelihood(**_estimate(bound, seed, density.log_likelihood))


def posterior_mode(model: Model, data: Any = None, *, seed: int = 0) -> Estimate:
    """The MAP estimate, of the density on the declared scale."""
    return Estimate(**_estimate(bind(model, data), seed, density.natural_log_prob))


def huber(model: Model, data: Any, *, delta: float = 1.345, seed: int = 0) -> Estimate:
    """Minimise Huber's loss of (y - loc) / scale, with the `loc` and `scale` of the likelihood's distributions.

    The log of the scale is added to the loss, so a scale that is a parameter is estimated too.
    `objective` is minus the loss.
    """
    if not delta > 0:
        raise InputError(f"delta must be positive, not {delta!r}.")
    bound = bind(model, data)
    Posterior(bound, {}, seed).variables(None, "A Huber fit")
    _refuse_random_effects(bound, "A Huber fit")
    return Estimate(**_estimate(bound, seed, _huber_height, float(delta)))


def _huber_height(structure: Structure, arrays: Arrays, p: Values, delta: float) -> Array:
    import optax

    total = jnp.zeros(())
    for name, term in density.terms(structure, arrays, p).items():
        if term.distribution is None or not hasattr(term.distribution, "standardise"):
            raise InputError(f"A Huber fit needs {name!r} to have a location and a scale, as dist.Normal does.")
        residuals = term.distribution.standardise(jnp.nan_to_num(term.values))
        total -= jnp.sum(term.present * (optax.huber_loss(residuals, delta=delta) + jnp.log(term.distribution.scale)))
    return total


def _refuse_random_effects(bound: BoundModel, need: str) -> None:
    if effects := [name for name, block in bound.structure.blocks.items() if block.centring_span]:
        raise InputError(
            f"{need} would treat the random effects in {listing(effects)} as free parameters. Sample the model and "
            "use checks.loo, or sum them out of the likelihood."
        )


def _estimate(bound: BoundModel, seed: int, objective: Objective, *options: Any) -> dict[str, Any]:
    if bound.structure.sampled_states:
        raise InputError("This model's states cannot be summed out, so it has no optimum to find. Sample it.")
    search = maximiser(bound.structure, objective, options)
    best = max((search(bound, start) for start in scattered_starts(bound, seed)), key=lambda optimum: optimum.height)
    values = {name: np.asarray(value) for name, value in search.values(best.position, bound.arrays).items()}
    values = {name: values[name] for name in bound.structure.blocks}
    se, doubt = _standard_errors(search, bound, best, values)
    if not best.settled:
        doubt = "The optimiser did not settle: the optimum may be at infinity, at a kink, or on a spike."
    if doubt:
        warnings.warn(doubt, ConvergenceWarning, stacklevel=3)
    return {
        "values": values,
        "se": se,
        "objective": best.height,
        "converged": not doubt,
        "warnings": bound.warnings + [doubt] * bool(doubt),
        "point": Posterior(bound, {name: value[None] for name, value in values.items()}, seed),
        "position": best.position,
    }


def _standard_errors(
    search: Maximiser, bound: BoundModel, best: Optimum, values: dict[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], str]:
    unknown = {name: np.full(value.shape, np.nan) for name, value in values.items()}
    if best.curvature is None:
        return unknown, ""
    scale = np.sqrt(np.maximum(best.curvature.diagonal(), 1e-300))
    sizes, directions = np.linalg.eigh(best.curvature / np.outer(scale, scale))
    # Far out towards an edge or infinity the surface is flat, however the coordinates are scaled.
    vague = (np.abs(directions[:, 0]) > 0.1) & (sizes[0] < 1e-13) | (
        scale * np.maximum(np.abs(best.position), 1) < 1e-2
    )
    if vague.any():
        names = [name for name, block in bound.structure.blocks.items() if vague[block.span].any()]
        return unknown, f"The optimum of {listing(names)} is on an edge, at infinity, or not unique."
    root = directions / scale[:, None] / np.sqrt(sizes)
    slopes = search.sensitivities(best.position, bound.arrays)
    return {name: np.sqrt(np.sum((np.asarray(slopes[name]) @ root) ** 2, -1)) for name in values}, ""
