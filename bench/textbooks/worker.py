"""Fits one job in one engine, on one core. It prints its result as JSON.

Arguments: the engine, the job's id, the core, the limit in CPU seconds, and the nodes to monitor.
"""

import json
import os
import resource
import sys
import time
import warnings
from typing import Any

if __name__ == "__main__":
    os.sched_setaffinity(0, {int(sys.argv[3])})  # before any library counts the cores

import numpy as np

import jaxbugs as jb
from bench.harness import peak_gigabytes
from bench.textbooks.jobs import TEXTBOOKS, text_of
from jaxbugs.bugs.analysis.layout import lay_out
from jaxbugs.bugs.language.parsing import parse
from jaxbugs.results.diagnostics import COLUMNS, describe
from oracles.jags import run_jags
from oracles.processes import EngineFailed

MOST_CELLS = 200  # of a node that the engines are compared on
_PILOT = 40  # iterations
_MOST_DRAWS = 5000


def _by_label(labels: list[str], rows: np.ndarray) -> dict[str, dict[str, float]]:
    """Without the constants, which have no ESS."""
    nodes = {label: dict(zip(COLUMNS, row, strict=True)) for label, row in zip(labels, rows.tolist(), strict=True)}
    return {label: node for label, node in nodes.items() if np.isfinite(node["ess_bulk"])}


def _sizes(name: str, data: dict[str, np.ndarray], monitor: list[str]) -> dict[str, int]:
    """Of the monitored nodes that the model has."""
    variables = lay_out(parse(text_of(name), name), data).variables
    return {node: variables[node].size for node in monitor if node in variables}


def with_jaxbugs(name: str, data: dict[str, np.ndarray], limit: int, monitor: list[str]) -> dict[str, Any]:
    sizes = _sizes(name, data, monitor)
    began = time.process_time()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(began) + limit, resource.RLIM_INFINITY))
    fit = jb.sample(jb.from_bugs(text_of(name)), data, monitor=list(sizes) or None, seed=1)
    seconds = time.process_time() - began
    small = [node for node in fit.run.reported if fit.draws[node][0, 0].size <= MOST_CELLS]
    return {
        "seconds": seconds,
        "gigabytes": peak_gigabytes(),
        "converged": fit.converged,
        "kernel": fit.kernel,
        "note": "" if fit.converged else fit.warnings[0],
        "nodes": _by_label(fit.labels(small), fit.summary_rows(small)[1]) if small else {},
    }


def with_jags(name: str, data: dict[str, np.ndarray], limit: int, monitor: list[str]) -> dict[str, Any]:
    """As many iterations as fit in about half of the limit, a quarter of them burn-in, from the authors' inits."""
    small = [node for node, size in _sizes(name, data, monitor).items() if size <= MOST_CELLS]
    path = TEXTBOOKS / name / "inits.rds"
    inits = jb.read_inits(path)[0] if path.exists() else None

    def run(iterations: int, chains: int) -> tuple[float, dict[str, np.ndarray]]:
        thin = -(-iterations // _MOST_DRAWS)
        lengths = {"burn_in": iterations // 3, "draws": iterations // thin, "thin": thin}
        began = os.times()
        _, draws = run_jags(text_of(name), data, small, chains=chains, glm=True, inits=inits, limit=limit, **lengths)
        return sum(os.times()[2:4]) - sum(began[2:4]), draws

    iterations = _PILOT
    seconds, _ = run(iterations, 1)
    while seconds < limit / 30:
        iterations *= 3
        seconds, _ = run(iterations, 1)
    seconds, draws = run(max(_PILOT, int(iterations * limit / 8 / seconds)), 4)
    return {"seconds": seconds, "nodes": _by_label(list(draws), describe(np.stack(list(draws.values()))))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    engine, name, _, limit, *monitor = sys.argv[1:]
    try:
        data = jb.read_data(TEXTBOOKS / name / "data.rds")
        print(json.dumps({"jaxbugs": with_jaxbugs, "jags": with_jags}[engine](name, data, int(limit), monitor)))
    except (jb.InputError, EngineFailed) as error:
        sys.exit(f"refused: {' '.join(str(error).split())}")
