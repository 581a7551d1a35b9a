"""How near the replicates come to the observations: predictive loss, R-squared, bias and coverage."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbugs.checks.groups import By, Groups, find_groups, labelled
from jaxbugs.checks.posterior import Fitted, Posterior, posterior_of
from jaxbugs.checks.replicates import replicated_cells
from jaxbugs.checks.streaming import Moments, mean_and_band, reduce_draws
from jaxbugs.errors import InputError


@dataclass(frozen=True)
class PredictiveLoss:
    """Gelfand and Ghosh's (1998) criterion. Each figure is a Series where groups were asked for."""

    g: Any  # the squared distance of the observations from the replicates' means
    p: Any  # the replicates' total variance
    d: Any  # g + p
    warnings: list[str]

    def d_k(self, k: float) -> Any:
        """k / (k + 1) G + P."""
        if not k >= 0:
            raise InputError(f"k must be zero or more, not {k!r}.")
        return self.g * (1 - 1 / (k + 1)) + self.p


@dataclass(frozen=True)
class Accuracy:
    """Each figure is a Series where groups were asked for."""

    r2: Any  # the squared correlation of observed and predicted
    bias: Any  # the mean of predicted minus observed
    coverage: Any  # the share of observations inside their interval, ends included
    width: Any  # of the intervals, on average
    loss: PredictiveLoss
    cells: pd.DataFrame = field(repr=False)  # observed, predicted, lower, upper and group
    warnings: list[str]


def _observations(posterior: Posterior, names: tuple[str, ...], by: By) -> tuple[np.ndarray, Groups]:
    observed = {name: posterior.bound.arrays.observed[name] for name in names}
    groups = find_groups(by, {name: ~np.isnan(values) for name, values in observed.items()}, posterior.bound)
    return np.concatenate([values.ravel() for values in observed.values()]), groups


def _loss(gaps: np.ndarray, variance: np.ndarray, groups: Groups, by: By, warnings: list[str]) -> PredictiveLoss:
    g, p = groups.total(gaps**2), groups.total(variance)
    return PredictiveLoss(*(labelled(figure, groups, by) for figure in (g, p, g + p)), warnings)  # type: ignore[call-arg]


def predictive_loss(fit: Fitted, *, var: str | None = None, by: By = None, seed: int | None = None) -> PredictiveLoss:
    """Posterior predictive loss, over the observed cells of all variables or of `var`. Lower is better."""
    posterior = posterior_of(fit, seed).given_states()
    names = posterior.variables(var, "Predictive loss", simulated=True)
    observed, groups = _observations(posterior, names, by)
    mean, variance = reduce_draws(lambda: posterior.chunks(replicated_cells, names, False), lambda: [Moments()])
    return _loss(mean - observed, variance, groups, by, posterior.cautions())


def accuracy(
    fit: Fitted,
    *,
    var: str | None = None,
    by: By = None,
    probability: float = 0.95,
    interval: str = "equal_tailed",
    seed: int | None = None,
) -> Accuracy:
    """Observed against predicted, where the prediction is the mean of the replicates."""
    posterior = posterior_of(fit, seed).given_states()
    names = posterior.variables(var, "Observed against predicted", simulated=True)
    observed, groups = _observations(posterior, names, by)
    mean, variance, lower, upper = mean_and_band(
        lambda: posterior.chunks(replicated_cells, names, False), posterior.count, probability, interval
    )
    first, second = (values - groups.mean(values)[groups.codes] for values in (observed, mean))
    with np.errstate(all="ignore"):  # a group whose values are all alike has no correlation
        r2 = groups.total(first * second) ** 2 / (groups.total(first**2) * groups.total(second**2))
    cells = pd.DataFrame(
        {"observed": observed, "predicted": mean, "lower": lower, "upper": upper, "group": groups.labels[groups.codes]}
    )
    warnings = posterior.cautions()
    return Accuracy(
        r2=labelled(r2, groups, by),
        bias=labelled(groups.mean(mean - observed), groups, by),
        coverage=labelled(groups.mean((lower <= observed) & (observed <= upper)), groups, by),
        width=labelled(groups.mean(upper - lower), groups, by),
        loss=_loss(mean - observed, variance, groups, by, warnings),
        cells=cells[groups.codes >= 0],
        warnings=warnings,
    )
