"""Pictures of the draws themselves."""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage, stats

from jaxbugs.errors import InputError, listing, require_probability
from jaxbugs.plots.axes import FAULT, MODEL, chosen_elements, intervals, literal, one_axes, panels, row_height, tidy
from jaxbugs.results.diagnostics import autocovariances
from jaxbugs.results.fit import Fit, Names
from jaxbugs.results.fits import Fits

_MOST_PANELS = 12


def _each_panel(fit: Fit, names: Names, axes: Any, x_label: str) -> Iterator[tuple[Axes, np.ndarray]]:
    elements = chosen_elements(fit, names, _MOST_PANELS)
    for ax, (label, draws) in zip(panels(axes, len(elements)), elements.items(), strict=True):
        ax.set_title(literal(label), fontsize="medium")
        ax.set_xlabel(x_label, fontsize="small")
        yield ax, draws


def trace(fit: Fit, names: Names = None, *, axes: Any = None) -> np.ndarray:
    """Each chain against time, with a tick under every divergence."""
    drawn, divergent = [], np.nonzero(fit.stats["diverging"])[1]
    for ax, draws in _each_panel(fit, names, axes, "draw"):
        ax.plot(draws.T, linewidth=0.4, alpha=0.7)
        ax.plot(divergent, np.full(len(divergent), 0.02), "|", color=FAULT, transform=ax.get_xaxis_transform())
        drawn.append(ax)
    return np.array(drawn)


def density(fit: Fit, names: Names = None, *, axes: Any = None) -> np.ndarray:
    """A smoothed density for each chain, over all but the outer 1% of draws."""
    drawn = []
    for ax, draws in _each_panel(fit, names, axes, ""):
        drawn.append(ax)
        ax.set_yticks([])
        if not (finite := draws[np.isfinite(draws)]).size:
            continue
        low, first, third, high = np.quantile(finite, [0.005, 0.25, 0.75, 0.995])
        whole = bool(np.all(finite == np.round(finite))) and high - low < 100
        edges = np.arange(np.floor(low) - 0.5, high + 1) if whole else np.histogram_bin_edges([low, high], 256)
        width = edges[1] - edges[0]
        for number, chain in enumerate(draws):
            heights = np.histogram(chain, edges)[0] / (len(chain) * width)
            if whole:
                ax.stairs(heights, edges, color=f"C{number}")
            else:
                bandwidth = 0.8 * (third - first) * len(chain) ** -0.2 / width
                ax.plot(edges[1:] - width / 2, ndimage.gaussian_filter1d(heights, max(bandwidth, 0.5)), linewidth=1)
        ax.set_ylim(bottom=0)
    return np.array(drawn)


def autocorrelation(fit: Fit, names: Names = None, *, lags: int = 40, axes: Any = None) -> np.ndarray:
    """Averaged over the chains."""
    drawn = []
    for ax, draws in _each_panel(fit, names, axes, "lag"):
        with np.errstate(all="ignore"):
            covariances = autocovariances((draws - draws.mean(1, keepdims=True))[None])[0, : lags + 1]
            ax.vlines(np.arange(len(covariances)), 0, covariances / covariances[0], color=MODEL, linewidth=2)
        ax.axhline(0, color="grey", linewidth=0.6)
        drawn.append(ax)
    return np.array(drawn)


def rank(fit: Fit, names: Names = None, *, axes: Any = None) -> np.ndarray:
    """Each chain's ranks among all draws. Chains that agree stay near their dashed lines."""
    drawn = []
    for ax, draws in _each_panel(fit, names, axes, "rank"):
        edges = np.linspace(0, draws.size, 21)
        for number, ranks in enumerate(stats.rankdata(draws).reshape(draws.shape)):
            heights = np.histogram(ranks, edges)[0] * 10 / len(ranks)
            ax.stairs(number + heights, edges, baseline=number, fill=True, color=f"C{number}", alpha=0.7)
            ax.axhline(number + 0.5, color="black", linestyle="--", linewidth=0.6)
        chains = np.arange(len(draws))
        ax.set_yticks(chains + 0.25, [f"chain {number}" for number in chains + fit.run.first_index], fontsize="small")
        drawn.append(ax)
    return np.array(drawn)


def caterpillar(fit: Fit | Fits, names: Names = None, *, probability: float = 0.95, ax: Axes | None = None) -> Axes:
    """The median and an equal-tailed interval of each element or, for a batch, of one element in each data set."""
    tail = (1 - require_probability("probability", probability)) / 2
    if isinstance(fit, Fits):
        return _across_data_sets(fit, names, tail, ax)
    elements = chosen_elements(fit, names, 400)
    quantiles = np.array([_interval(draws, tail) for draws in elements.values()])
    ax = intervals(one_axes(ax, row_height(len(elements))), list(elements), quantiles)
    ax.set_xlabel(f"median and {100 * probability:g}% interval")
    return ax


def _interval(draws: np.ndarray, tail: float) -> np.ndarray:
    """The lower end, the median and the upper end."""
    with np.errstate(invalid="ignore"):  # an end among infinite draws is NaN, and is not drawn
        return np.quantile(draws, [tail, 0.5, 1 - tail])


def _across_data_sets(fits: Fits, names: Names, tail: float, ax: Axes | None) -> Axes:
    table = fits.summary(names)
    if len(nodes := table["node"].unique()) != 1:
        raise InputError(f"Name the one element to show across data sets, among {listing(nodes)}.")
    table = table.sort_values("q50", ascending=False)
    members, quantiles = table.iloc[:, 0], table[["q2.5", "q50", "q97.5"]].to_numpy()
    if not np.isclose(tail, 0.025):  # the summaries hold only the 95% interval
        draws = (chosen_elements(fits[name], nodes[0], 1)[nodes[0]] for name in members)
        quantiles = np.array([_interval(values, tail) for values in draws])
    colors = np.where(table["converged"], MODEL, FAULT)
    ax = intervals(one_axes(ax, row_height(len(table))), list(members), quantiles, colors)
    doubt = "" if table["converged"].all() else " (red: not converged)"
    ax.set_xlabel(literal(f"{nodes[0]}: median and {100 - 200 * tail:g}% interval{doubt}"))
    return ax


def pairs(fit: Fit, names: Names = None, *, axes: Any = None) -> np.ndarray:
    """Each pair of elements, with divergences marked, in the lower triangle of a square grid."""
    elements, divergent = chosen_elements(fit, names, 5), fit.stats["diverging"].ravel()
    count, labels = len(elements), list(map(literal, elements))
    draws = [array.ravel() for array in elements.values()]
    if axes is None:
        axes = plt.subplots(count, count, figsize=(1.7 * count + 1,) * 2, layout="constrained", squeeze=False)[1]
    elif np.shape(axes) != (count, count):
        raise InputError(f"This plot needs a {count} x {count} grid of axes, but was given {np.shape(axes)}.")
    for (row, column), ax in np.ndenumerate(axes):
        tidy(ax).set_visible(column <= row)
        if column == row:
            ax.hist(draws[row][np.isfinite(draws[row])], 40, color=MODEL, histtype="stepfilled")
            ax.set_yticks([])
        elif column < row:
            ax.sharex(axes[column, column])
            ax.plot(draws[column], draws[row], ".", markersize=1.5, alpha=0.25, color=MODEL, rasterized=True)
            ax.plot(draws[column][divergent], draws[row][divergent], ".", markersize=4, color=FAULT)
        ax.set(xlabel=labels[column] * (row == count - 1), ylabel=labels[row] * (column == 0 and row > 0))
        ax.tick_params(labelbottom=row == count - 1, labelleft=column == 0, labelsize="small")
    return axes
