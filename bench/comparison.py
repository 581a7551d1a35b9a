"""Every engine on every model of a suite, each in a process of its own, with the same cores and the same limit."""

import json
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bench.harness import Settings
from bench.report import Report, Row
from oracles.examples import ROOT
from oracles.processes import EngineFailed, run_process

KERNELS = ("jaxbugs:nuts", "jaxbugs:hmc", "jaxbugs:slice")
JAX_PEERS = ("numpyro:diagonal", "numpyro:dense", "blackjax:diagonal", "blackjax:dense")
NUTPIE = ("nutpie:diag", "nutpie:low_rank")
ALL_ENGINES = ("jaxbugs", *KERNELS, *JAX_PEERS, *NUTPIE, "jags:glm", "jags:base")

_ACCURACY = ("mean error", "sd error", "quantile error", "worst")


def compare(source: str, names: Iterable[str], engines: Sequence[str], settings: Settings, report: Report) -> list[Row]:
    """`source` defines `make_problem(name, settings)`, or one `problem`. The engines take turns, model by model."""
    rows = []
    for name in (name for name in names if not settings.only or name in settings.only):
        for engine in settings.engines or engines:
            rows.append({"model": name, "engine": Path(engine).name} | measure(source, name, engine, settings))
            print(name, engine, rows[-1]["verdict"], file=sys.stderr, flush=True)
    if rows:
        report.table(rows, plot="to ESS 1000")
    return rows


def measure(source: str, name: str, engine: str, settings: Settings) -> Row:
    family, _, variant = ("", "", "") if engine.endswith(".py") else engine.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        (results := Path(folder, "results")).touch()
        job = {
            "results": str(results),
            "source": source,
            "name": name,
            "engine": f"bench.engines.with_{family}" if family else str(Path(engine).resolve()),
            "variant": variant,
            "clones": str((settings.clones or ROOT).resolve()),
            "seeds": settings.repeats,
            "limit": settings.limit,
        }
        python = sys.executable if family in ("jaxbugs", "jags") else settings.peer_python
        try:
            run_process([python, "-m", "bench.trial", json.dumps(job)], settings.limit, JAXBUGS_CACHE="")
        except EngineFailed as failure:
            return {"verdict": str(failure)}
        return combine([json.loads(line) for line in results.read_text().splitlines()])


def combine(runs: list[Row]) -> Row:
    """The errors of the worst seed, and the medians of the costs. Only a right answer on every seed earns those."""
    worst = max(runs, key=lambda run: (run["verdict"] != "right", np.nanmax([run[name] for name in _ACCURACY[:3]])))
    row = {"verdict": worst["verdict"], "seeds": len(runs)} | {name: worst[name] for name in _ACCURACY}
    if worst["verdict"] != "right":
        return row
    return row | {name: float(np.median([run[name] for run in runs])) for name in worst if name not in row}


def advantages(rows: list[Row], figure: str, rivals: Iterable[str]) -> dict[str, float]:
    """For each model, how many times better jaxbugs is than the best of the `rivals` that got it right."""
    power, ratios = -1 if figure == "to ESS 1000" else 1, {}
    for ours in (row for row in rows if row["engine"] == "jaxbugs" and figure in row):
        theirs = [row for row in rows if row["model"] == ours["model"] and row["engine"] in rivals and figure in row]
        if theirs:
            ratios[ours["model"]] = ours[figure] ** power / max(row[figure] ** power for row in theirs)
    return ratios


def require_right(rows: list[Row], report: Report) -> None:
    if ours := [row["verdict"] for row in rows if row["engine"] == "jaxbugs"]:
        report.target("models that jaxbugs gets right", ours.count("right"), least=len(ours))
