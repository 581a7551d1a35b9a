"""What the suites share: running an engine in a process of its own, and reporting figures against targets."""

import json
import os
import platform
import subprocess
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from jaxbugs.results.text import format_table
from jaxbugs.threads import core_count

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Settings:
    peer_python: str
    repeats: int
    species: int | None
    clones: Path | None
    only: list[str]


class EngineFailed(Exception):
    """An engine is missing, crashed or ran out of time. It stays in the table, with this reason."""


def run_process(command: list[Any], limit: float = 3600, **environment: str) -> tuple[float, str]:
    """The wall time and the output of a command."""
    began = time.perf_counter()
    try:
        done = subprocess.run(
            list(map(str, command)),
            env=os.environ | environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise EngineFailed(f"over {limit:.0f} s") from None
    except FileNotFoundError:
        raise EngineFailed("missing") from None
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["no message"])[-1]
        raise EngineFailed("missing" if reason.startswith("ModuleNotFoundError") else reason[:100])
    return time.perf_counter() - began, done.stdout


def run_worker(python: str, module: str, *arguments: Any, limit: float = 3600) -> dict[str, np.ndarray]:
    """The arrays that a module saves to the .npz path given as its first argument, with every compile cache cold."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.npz")
        run_process([python, "-m", module, path, *arguments], limit, JAXBUGS_CACHE="")
        with np.load(path) as saved:
            return dict(saved)


class Report:
    def __init__(self, suite: str) -> None:
        self.suite = suite
        self.all_met = True
        self._lines: list[str] = []
        self._tables: list[list[dict[str, Any]]] = []
        versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpy"))
        self.say(
            f"\n{suite}: {core_count()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}"
        )

    def say(self, line: str) -> None:
        self._lines.append(line)
        print(line, flush=True)

    def table(self, rows: list[dict[str, Any]]) -> None:
        self._tables.append(rows)
        header = list(dict.fromkeys(column for row in rows for column in row))
        self.say(format_table(header, ([row.get(column, "") for column in header] for row in rows)))

    def target(self, figure: str, value: float, least: float = -np.inf, most: float = np.inf) -> None:
        met = bool(least <= value <= most)
        self.all_met &= met
        wanted = f"at least {least:g}" if np.isfinite(least) else f"at most {most:g}"
        self.say(f"{'met   ' if met else 'MISSED'} {figure}: {value:.3g} (target: {wanted})")

    def save(self) -> None:
        folder = ROOT / "bench" / "results"
        folder.mkdir(exist_ok=True)
        (folder / f"{self.suite}.txt").write_text("\n".join(self._lines) + "\n")
        (folder / f"{self.suite}.json").write_text(json.dumps(self._tables, indent=1, default=float))
