"""What the plots share."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxbugs.errors import InputError, unknown_name
from jaxbugs.results.fit import Fit, Names
from jaxbugs.results.text import printable

MODEL, DATA, FAULT = "#2a6f97", "#222222", "#c8401e"


def literal(text: object) -> str:
    """Users' text, which Matplotlib must not read as mathematics."""
    return printable(text).replace("$", r"\$")


def one_axes(ax: Axes | None, height: float = 3.6) -> Axes:
    return ax if ax is not None else tidy(plt.subplots(figsize=(5.6, height), layout="constrained")[1])


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(axes: Any, count: int, height: float = 2.1) -> np.ndarray:
    """`count` axes, flat: the caller's own, or a new grid."""
    if axes is not None:
        if np.size(axes) < count:
            raise InputError(f"This plot needs {count} axes, but was given {np.size(axes)}.")
        return np.ravel(axes)[:count]
    columns = min(count, 2 if count == 4 else 3 if count <= 12 else 4)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(max(3.3 * columns, 5), max(height * rows, 3)), layout="constrained")
    return np.array([tidy(figure.add_subplot(rows, columns, place + 1)) for place in range(count)])


def chosen_elements(fit: Fit, names: Names, most: int) -> dict[str, np.ndarray]:
    """Draws (chain, draw) by label. `names` may mix whole quantities and elements such as "theta[0,2]".

    Without names, the smallest quantities come first, up to `most` elements.
    """
    if names is None:
        wanted = sorted(fit.select(), key=lambda name: fit.draws[name][0, 0].size)
    else:
        wanted = [names] if isinstance(names, str) else list(names)
    elements: dict[str, np.ndarray] = {}
    for name in wanted:
        if names is None and len(elements) >= most:
            break
        whole = name if name in fit.draws else fit.select(name.partition("[")[0])[0]
        draws = dict(zip(fit.labels(whole), fit.elements(whole), strict=True))
        if name != whole and name not in draws and (name := name.replace(" ", "")) not in draws:
            raise unknown_name("element", name, draws)
        elements |= {label: draws[label] for label in (draws if name == whole else [name])}
    if names is not None and len(elements) > 5 * most:
        raise InputError(
            f"This plot takes {5 * most} elements, not {len(elements)}. Name some, such as {next(iter(elements))}."
        )
    return dict(list(elements.items())[: most if names is None else None])


def intervals(ax: Axes, labels: list[str], quantiles: np.ndarray, colors: Any = MODEL) -> Axes:
    """A row for each label, from its lower end, middle and upper end."""
    rows = np.arange(len(labels))
    ax.hlines(rows, quantiles[:, 0], quantiles[:, 2], colors=colors, linewidth=1.2 if len(rows) <= 80 else 0.4)
    ax.scatter(quantiles[:, 1], rows, s=16 if len(rows) <= 80 else 2, c=colors, zorder=3)
    shown = slice(None, None, math.ceil(len(rows) / 80))
    ax.set_yticks(rows[shown], list(map(literal, labels[shown])), fontsize="small")
    ax.set_ylim(len(rows) - 0.4, -0.6)
    return ax


def row_height(rows: int) -> float:
    return 1.2 + 0.2 * min(rows, 80)
