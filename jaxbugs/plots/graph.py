"""A model's graph, with each variable below the ones that it depends on."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxbugs.explanation import Explanation
from jaxbugs.plots.axes import literal

_COLORS = {
    "observed": "#c9c9c9",
    "state": "#f6cf8b",
    "parameter": "#a9d0e8",
    "simulated": "#c7e3b6",
    "derived": "#ffffff",
}


def graph(explanation: Explanation, *, ax: Axes | None = None) -> Axes:
    """The result of `jb.explain`. A variable that is several things takes the colour of its largest part."""
    kinds = {entry.name: entry.kind for entry in sorted(explanation.entries, key=lambda entry: entry.cells)}
    parents: dict[str, list[str]] = {entry.name: [] for entry in explanation.entries}
    for entry in explanation.entries:
        parents[entry.name] += [name for name in entry.parents if name not in (entry.name, *parents[entry.name])]
    places = _arrange(parents)
    width, depth = np.ptp(list(places.values()), axis=0) + 1
    if ax is None:
        ax = plt.subplots(figsize=(max(0.11 * width + 1.6, 5.5), 0.8 * depth + 0.9), layout="constrained")[1]
    boxes = {}
    for name, place in places.items():
        box = {
            "boxstyle": "square,pad=0.35" if kinds[name] == "derived" else "round,pad=0.45",
            "fc": _COLORS[kinds[name]],
            "lw": 0.8,
        }
        boxes[name] = ax.text(*place, literal(name), ha="center", va="center", fontsize=9, bbox=box)
    for name, own in parents.items():
        for parent in own:
            bend = 0 if places[name][1] - places[parent][1] == 1 else 0.15
            style = {"arrowstyle": "-|>", "color": "#666666", "lw": 0.7, "connectionstyle": f"arc3,rad={bend}"}
            ends = {"patchA": boxes[parent].get_bbox_patch(), "patchB": boxes[name].get_bbox_patch()}
            ax.annotate("", places[name], places[parent], arrowprops=style | ends, zorder=0)
    columns = [place[0] for place in places.values()]
    ax.set(xlim=(min(columns) - 7, max(columns) + 7), ylim=(depth - 0.3, -0.5))
    legend = [
        Patch(fc=color, ec="black", lw=0.8, label=kind) for kind, color in _COLORS.items() if kind in kinds.values()
    ]
    ax.legend(handles=legend, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=5, frameon=False, fontsize=9)
    ax.set_axis_off()
    return ax


def _arrange(parents: dict[str, list[str]]) -> dict[str, tuple[float, int]]:
    """Columns, in characters, and rows. Each variable is drawn towards its neighbours."""
    rows: dict[str, int] = {}
    while len(rows) < len(parents):  # in a cycle, the one with the fewest parents still to place goes first
        name = min((name for name in parents if name not in rows), key=lambda name: len(set(parents[name]) - set(rows)))
        rows[name] = 1 + max((rows[parent] for parent in parents[name] if parent in rows), default=-1)
    children = {name: [child for child in parents if name in parents[child]] for name in parents}
    for name in sorted(rows, key=rows.__getitem__, reverse=True):
        rows[name] = max(rows[name], min((rows[child] - 1 for child in children[name]), default=0))
    columns = dict.fromkeys(parents, 0.0)
    for row in [*range(max(rows.values()) + 1)] * 8:
        pulls = {n: np.mean([columns[o] for o in parents[n] + children[n]] or [0]) for n in parents if rows[n] == row}
        names = sorted(pulls, key=pulls.__getitem__)
        ends = np.cumsum(widths := np.array([len(name) + 6 for name in names]))
        if names:
            columns |= zip(names, (ends - widths / 2 - ends[-1] / 2).tolist(), strict=True)
    return {name: (columns[name], rows[name]) for name in parents}
