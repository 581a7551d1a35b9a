"""Prediction at the fitted covariates or at new ones, with bands for the mean curve and for new observations."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbugs.checks.new_rows import lay_out, predicted_cells
from jaxbugs.checks.posterior import Fitted, Posterior, posterior_of
from jaxbugs.checks.replicates import chunks_of_every_cell
from jaxbugs.checks.streaming import mean_and_band
from jaxbugs.errors import InputError
from jaxbugs.model.supports import Shape


@dataclass(frozen=True)
class Prediction:
    """Each array is shaped like the variable, with the new rows in place of the fitted ones."""

    var: str
    mean: np.ndarray  # the posterior mean of the expected value
    mean_lower: np.ndarray  # the band of the expected value
    mean_upper: np.ndarray
    sd: np.ndarray  # of a new observation
    lower: np.ndarray  # the band of a new observation
    upper: np.ndarray
    probability: float
    covariates: dict[str, np.ndarray] = field(repr=False)
    warnings: list[str]
    first_index: int = field(default=0, repr=False)  # of the cells' labels: 1 for a BUGS model

    def to_frame(self) -> pd.DataFrame:
        """One row a cell, beside the covariates that have its shape."""
        figures = {name: getattr(self, name) for name in ("mean", "mean_lower", "mean_upper", "sd", "lower", "upper")}
        columns = {name: array for name, array in self.covariates.items() if array.shape == self.mean.shape} | figures
        axes = [np.arange(size) + self.first_index for size in self.mean.shape]
        index = pd.MultiIndex.from_product(axes) if len(axes) > 1 else None
        return pd.DataFrame({name: array.ravel() for name, array in columns.items()}, index)


class Source(NamedTuple):
    """Draws of new observations, and after them of their means, as (cell, draw)."""

    var: str
    shape: Shape
    covariates: dict[str, np.ndarray]
    chunks: Callable[[], Iterator[np.ndarray]]
    first_index: int


def source_of(posterior: Posterior, new: Any, var: str | None, redraw: str | Iterable[str] = ()) -> Source:
    name = posterior.variable(var, "Prediction")
    first_index = posterior.structure.model.traits.first_index
    if new is None:
        chunks = functools.partial(chunks_of_every_cell, posterior, (name,), True)
        return Source(name, posterior.bound.arrays.observed[name].shape, posterior.bound.data, chunks, first_index)
    rows = lay_out(posterior, name, new, (redraw,) if isinstance(redraw, str) else tuple(redraw))
    chunks = functools.partial(rows.posterior.chunks, predicted_cells, rows.plan, shared=rows.blocks, width=rows.width)
    return Source(name, rows.shape, rows.covariates, chunks, first_index)


def summarise(
    sources: Sequence[Source], count: int, probability: float, interval: str, warnings: list[str]
) -> Prediction:
    """Of `count` draws, from all the sources together."""
    var, shape, covariates, _, first_index = sources[0]
    if any(source.shape != shape for source in sources):
        raise InputError(f"The models' predictions of {var!r} differ in shape.")
    figures = mean_and_band(
        lambda: (chunk for source in sources for chunk in source.chunks()), count, probability, interval
    )
    (_, mean), (variance, _), (lower, mean_lower), (upper, mean_upper) = figures.reshape(4, 2, *shape)
    return Prediction(
        var,
        mean,
        mean_lower,
        mean_upper,
        np.sqrt(variance),
        lower,
        upper,
        probability,
        covariates,
        warnings,
        first_index,
    )


def predict(
    fit: Fitted,
    new: Any = None,
    *,
    var: str | None = None,
    probability: float = 0.95,
    interval: str = "equal_tailed",
    redraw: str | Iterable[str] = (),
    seed: int | None = None,
) -> Prediction:
    """Predict at `new` covariates, or at the fitted ones. Summaries such as `x.mean()` keep their fitted values.

    A batch gives one table for all its data sets.

    Args:
        new: a dict or DataFrame of covariates. One value stands for all rows.
        interval: "equal_tailed" or "hdi".
        redraw: random effects to draw afresh from their priors, as for a new site. Those whose priors use the new
            covariates always are.
    """
    posterior = posterior_of(fit, seed).given_states()
    return summarise(
        [source_of(posterior, new, var, redraw)], posterior.count, probability, interval, posterior.cautions()
    )
