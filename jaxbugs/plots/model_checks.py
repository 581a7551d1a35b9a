"""Pictures of the checks."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxbugs.checks.closeness import Accuracy
from jaxbugs.checks.p_values import PValue
from jaxbugs.checks.posterior import posterior_of
from jaxbugs.checks.prediction import Prediction
from jaxbugs.checks.replicates import replicate
from jaxbugs.errors import InputError, listing, unknown_name
from jaxbugs.plots.axes import DATA, FAULT, MODEL, intervals, literal, one_axes, row_height
from jaxbugs.results.fit import Fit

_MOST_POINTS = 5000


def _require(result: Any, kind: type, source: str) -> None:
    if not isinstance(result, kind):
        raise InputError(f"This plot takes the result of checks.{source}, not {type(result).__name__}.")


def replicates(fit: Fit, *, var: str | None = None, ax: Axes | None = None) -> Axes:
    """The histogram of the observations, against the median and 95% range of the replicates' histograms."""
    posterior = posterior_of(fit).given_states()
    name = posterior.variable(var, "A plot of replicates")
    seen = ~np.isnan(values := posterior.bound.arrays.observed[name])
    draws = int(np.clip(2**22 // (values.size * posterior.chains), 5, 100))
    observed, simulated = values[seen], np.concatenate(replicate(posterior, var=name, draws=draws)[name])[:, seen]
    low, high = np.quantile(simulated, [0.002, 0.998])
    low, high = min(low, observed.min()), max(high, observed.max())
    if np.all(simulated == np.round(simulated)):
        step = np.ceil((high - low + 1) / 40)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    else:
        edges = np.histogram_bin_edges([low, high], int(np.clip(np.sqrt(observed.size) + 2, 5, 40)))
    lower, middle, upper = np.quantile([np.histogram(row, edges)[0] for row in simulated], [0.025, 0.5, 0.975], 0)
    ax, counts = one_axes(ax), np.histogram(observed, edges)[0]
    ax.stairs(counts, edges, fill=True, color="#c9ced3", label="observed")
    centres = (edges[1:] + edges[:-1]) / 2
    ax.errorbar(
        centres, middle, [middle - lower, upper - middle], fmt="o", ms=3, color=MODEL, label="replicated, 95% range"
    )
    if counts.max() > 200 * max(np.median(counts), 1):  # one bin would hide all the others
        ax.set_yscale("symlog", linthresh=1)
    ax.set(xlabel=literal(name), ylabel="count", ylim=(0, None))
    ax.legend(frameon=False, fontsize="small")
    return ax


def p_value(result: PValue, *, group: Any = None, ax: Axes | None = None) -> Axes:
    """T(yrep) against T(y): a histogram where T(y) is fixed, and otherwise a scatter about the 1:1 line."""
    _require(result, PValue, "p_value")
    if result.observed is None or result.replicated is None:
        raise InputError("With so many groups the statistic's draws were not kept, so they cannot be plotted.")
    observed, replicated, value, misfit = result.observed, result.replicated, result.value, result.misfit
    if observed.ndim == 2:
        if group not in value.index:
            raise InputError(f"Choose a group= among {listing(value.index)}.")
        place = value.index.get_loc(group)
        observed, replicated, value, misfit = observed[:, place], replicated[:, place], value[group], misfit[group]
    ax, name = one_axes(ax), literal(result.statistic)
    if np.all(observed == observed[0]):
        distinct = np.unique(replicated := replicated[np.isfinite(replicated)])
        step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
        step *= np.ceil(np.ptp(distinct) / step / 40) or 1  # whole steps, or a discrete statistic would show gaps
        ax.hist(
            replicated, np.arange(distinct[0], distinct[-1] + 1.5 * step, step) - step / 2.001, color=MODEL, alpha=0.6
        )
        ax.axvline(observed[0], color=DATA, label="observed")
        ax.set(xlabel=f"{name} of the replicates", yticks=[])
        ax.legend(frameon=False, fontsize="small")
    else:
        ax.plot(observed, replicated, ".", markersize=2, alpha=0.3, color=MODEL, rasterized=True)
        ax.axline((np.median(observed),) * 2, slope=1, color=DATA, linewidth=1)
        ax.set(xlabel=f"{name}, observed", ylabel="replicated")
    where = "" if group is None else f"{literal(group)}: "
    ax.set_title(f"{where}p = {value:.3f}", color=FAULT if misfit else DATA, fontsize="medium")
    return ax


def accuracy(result: Accuracy, *, group: Any = None, ax: Axes | None = None) -> Axes:
    """Predictions and their intervals against the observations. Those that miss are red."""
    _require(result, Accuracy, "accuracy")
    cells = result.cells if group is None else result.cells[result.cells["group"] == group]
    if cells.empty:
        raise unknown_name("group", group, result.cells["group"].unique())
    inside = cells["observed"].between(cells["lower"], cells["upper"])
    with np.errstate(all="ignore"):
        r2 = cells["observed"].corr(cells["predicted"]) ** 2
    title = f"R\N{SUPERSCRIPT TWO} {r2:.2f}, coverage {inside.mean():.0%}"
    ax, shown = one_axes(ax), slice(None, None, -(-len(cells) // _MOST_POINTS))
    cells, colors = cells.iloc[shown], np.where(inside.iloc[shown], MODEL, FAULT)
    ax.vlines(cells["observed"], cells["lower"], cells["upper"], colors=colors, linewidth=0.7, alpha=0.4)
    ax.scatter(cells["observed"], cells["predicted"], s=9, c=colors, zorder=3)
    ax.axline((cells["observed"].median(),) * 2, slope=1, color=DATA, linewidth=1)
    ax.set_title(title if group is None else f"{literal(group)}: {title}", fontsize="medium")
    ax.set(xlabel="observed", ylabel="predicted")
    return ax


def bands(prediction: Prediction, x: str | None = None, *, fit: Fit | None = None, ax: Axes | None = None) -> Axes:
    """The mean curve over the covariate `x`, its band, and that of new observations. `fit` adds its data."""
    _require(prediction, Prediction, "predict")
    along = {name: array for name, array in prediction.covariates.items() if array.shape == prediction.mean.shape}
    varying = [name for name, array in along.items() if name != prediction.var and np.any(array != array.flat[0])]
    if prediction.mean.ndim != 1 or (x not in along if x else len(varying) != 1):
        raise InputError(f"Bands need a vector of predictions, along one covariate. These vary: {listing(varying)}.")
    x = x or varying[0]
    ax, frame, mass = (
        one_axes(ax),
        prediction.to_frame().iloc[np.argsort(along[x])],
        f"{100 * prediction.probability:g}%",
    )
    grid = np.sort(along[x])
    ax.fill_between(
        grid, frame["lower"], frame["upper"], color=MODEL, alpha=0.15, lw=0, label=f"new observation, {mass}"
    )
    ax.fill_between(
        grid, frame["mean_lower"], frame["mean_upper"], color=MODEL, alpha=0.35, lw=0, label=f"mean, {mass}"
    )
    ax.plot(grid, frame["mean"], color=MODEL)
    if fit is not None:
        ax.plot(fit.data[x], fit.data[prediction.var], "o", markersize=3.5, color=DATA, label="observed")
    ax.set(xlabel=literal(x), ylabel=literal(prediction.var))
    ax.legend(frameon=False, fontsize="small")
    return ax


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each model's distance from the best, with two standard errors where there are any."""
    _require(table, pd.DataFrame, "compare")
    criterion = table.attrs["criterion"]
    delta, error = table[f"delta_{criterion}"], 2 * table.get(f"se_delta_{criterion}", 0)
    ax = intervals(
        one_axes(ax, row_height(2 * len(table))),
        list(table.index),
        np.column_stack([delta - error, delta, delta + error]),
    )
    ax.axvline(0, color="grey", linewidth=0.8, linestyle="--")
    ax.set_xlabel(f"{criterion.upper()} above the best model" + " (\N{PLUS-MINUS SIGN} 2 se)" * bool(np.any(error)))
    return ax
