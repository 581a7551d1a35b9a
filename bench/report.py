"""A suite's tables and targets: printed as they come, and saved as JSON, Markdown and a plot."""

import json
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from matplotlib.figure import Figure

from jaxbugs.results.text import format_cell, format_table
from jaxbugs.threads import core_count

Row = dict[str, Any]

_VERSIONS = """
import importlib.metadata as metadata, json, platform
wanted = "jaxbugs", "jax", "numpy", "numpyro", "blackjax", "nutpie", "pymc", "arviz"
found = {package.name.lower(): package.version for package in metadata.distributions()}
print(json.dumps({"Python": platform.python_version()} | {name: found[name] for name in wanted if name in found}))
"""


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(list(values))))) if len(values) else np.nan


def describe_setup(peer_python: str) -> dict[str, Any]:
    import jax

    def output(*command: str) -> str:
        try:
            return subprocess.run(command, input="", capture_output=True, text=True).stdout
        except OSError:
            return ""

    listed = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return {
        "hardware": {
            "processor": next((line.split(": ")[1] for line in listed if "model name" in line), platform.processor()),
            "cores": core_count(),
            "memory GB": round(psutil.virtual_memory().total / 1e9),
            "device": jax.local_devices()[0].device_kind,
            "system": f"{platform.system()} {platform.machine()}",
        },
        "versions": json.loads(output(sys.executable, "-c", _VERSIONS)),
        "peers": json.loads(output(peer_python, "-c", _VERSIONS) or "{}")
        | {"JAGS": [*output("jags").split()[3:4], "missing"][0]},
    }


class Report:
    def __init__(self, suite: str, setup: dict[str, Any], folder: Path | None = None) -> None:
        """With a `folder`, each table and target is saved as it comes, so a run that is stopped loses nothing."""
        self.suite, self.setup, self.folder = suite, setup, folder
        self.targets: list[Row] = []
        self._markdown = [f"# {suite}"]
        self._tables: list[list[Row]] = []
        self._plots: list[tuple[list[Row], str]] = []
        for title, facts in setup.items():
            self.say(f"{title}: " + ", ".join(f"{name} {value}" for name, value in facts.items()))

    @property
    def all_met(self) -> bool:
        return all(target["met"] for target in self.targets)

    def say(self, line: str) -> None:
        self._markdown.append(line.strip())
        print(line, flush=True)

    def table(self, rows: list[Row], plot: str | None = None) -> None:
        """`plot` names the column to draw; by default, the first that holds real numbers."""
        header = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[row.get(column, "") for column in header] for row in rows]
        print(format_table(header, cells), flush=True)
        shown = ([format_cell(*pair).replace("|", "/") for pair in zip(header, row, strict=True)] for row in cells)
        self._markdown.append("\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *shown)))
        self._tables.append(rows)
        numeric = [column for column in header if any(isinstance(row.get(column), float) for row in rows)]
        if numeric and (plot is None or plot in numeric):
            self._plots.append((rows, plot or numeric[0]))
        self._save_text()

    def target(self, figure: str, value: float, least: float = -np.inf, most: float = np.inf) -> None:
        met = bool(least <= value <= most)
        wanted = f"at least {least:g}" if np.isfinite(least) else f"at most {most:g}"
        self.targets.append({"figure": figure, "value": value, "target": wanted, "met": met})
        self.say(f"{'met   ' if met else 'MISSED'} {figure}: {value:.3g} (target: {wanted})")
        self._save_text()

    def finish(self) -> None:
        self._save_text()
        if self.folder and self._plots:
            self._draw().savefig(self.folder / f"{self.suite}.png", dpi=120)

    def _save_text(self) -> None:
        folder = self.folder
        if folder is None:
            return
        folder.mkdir(parents=True, exist_ok=True)
        record = json.dumps(self.setup | {"tables": self._tables, "targets": self.targets}, default=float)
        strict = json.loads(record, parse_constant=lambda name: None)  # JSON has no NaN
        (folder / f"{self.suite}.json").write_text(json.dumps(strict, indent=1), "utf-8")
        picture = [f"![]({self.suite}.png)"] if self._plots else []
        (folder / f"{self.suite}.md").write_text("\n\n".join(self._markdown + picture) + "\n", "utf-8")

    def _draw(self) -> Figure:
        """A panel a table: a row for each value of its first column, and a colour an engine."""
        labels = [list(dict.fromkeys(str(next(iter(row.values()))) for row in rows)) for rows, _ in self._plots]
        heights = [1 + 0.25 * len(names) for names in labels]
        figure = Figure((9, sum(heights)), layout="constrained")
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for axes, names, (rows, column) in zip(panels, labels, self._plots, strict=True):
            for engine in dict.fromkeys(row.get("engine", "") for row in rows):
                own = [row for row in rows if row.get("engine", "") == engine and column in row]
                places = [names.index(str(next(iter(row.values())))) for row in own]
                marker = "D" if engine == "jaxbugs" else "o"
                axes.plot([row[column] for row in own], places, marker, alpha=0.8, label=engine)
            axes.set_yticks(range(len(names)), names, parse_math=False)
            axes.set(xscale="log", xlabel=column, ylim=(len(names) - 0.5, -0.5))
            axes.grid(alpha=0.3)
            if "engine" in list(rows[0])[1:]:
                axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return figure
