"""The ecological models with discrete states, beside JAGS: the time to an ESS of 1,000, compile included.

JAGS is given valid starting states, and jaxbugs none. It is timed on a fifth of the run that made each jags.json,
and that time is scaled to an ESS of 1,000. A model that has no jags.json gets one.
"""

import json
import runpy
import sys
from typing import Any

import numpy as np
import pandas as pd

from bench.classic.suite import largest_gap
from bench.harness import ROOT, Report, Settings, run_worker
from bench.jags import run_jags
from jaxbugs.results.diagnostics import COLUMNS, describe

# What is monitored, and JAGS's iterations a chain for the reference.
MODELS = {
    "occupancy": ("alpha beta occupied", 10_000),
    "multispecies_occupancy": ("omega mu.psi mu.p sd.psi sd.p richness", 15_000),
    "dynamic_occupancy": ("psi1 phi gamma p occupied", 10_000),
    "n_mixture": ("alpha beta total", 15_000),
    "cjs": ("phi p alive", 10_000),
    "multistate": ("phi move p", 10_000),
    "integrated_population": ("phi p f N growth", 20_000),
}
BURN_IN = 1000


def with_jags(name: str, iterations: int) -> tuple[float, pd.DataFrame]:
    data, starts = runpy.run_path(str(ROOT / "models" / "simulate.py"))["simulate"](name)
    text, nodes = (ROOT / "models" / name / "model.bug").read_text(), MODELS[name][0].split()
    seconds, draws = run_jags(text, data, nodes, draws=iterations, burn_in=BURN_IN, inits=starts)
    return seconds, pd.DataFrame(describe(np.stack(list(draws.values()))), list(draws), COLUMNS)


def reference_of(name: str) -> pd.DataFrame:
    if not (saved := ROOT / "models" / name / "jags.json").exists():
        nodes = with_jags(name, iterations := MODELS[name][1])[1].round(6).T.to_dict()
        saved.write_text(json.dumps({"chains": 4, "iterations": iterations, "nodes": nodes}, indent=1))
    return pd.DataFrame(json.loads(saved.read_text())["nodes"]).T


def measure(name: str) -> dict[str, Any]:
    folder, (nodes, iterations) = ROOT / "models" / name, MODELS[name]
    files = folder / "model.bug", "", folder / "data.json"
    result = run_worker(sys.executable, "bench.classic.worker", 1, nodes.replace(" ", ","), *files)
    ours = pd.DataFrame({column: result[column] for column in COLUMNS}, result["labels"])
    seconds, theirs = with_jags(name, iterations := iterations // 5)
    (cold, warm), ess = result["seconds"], ours["ess_bulk"].min()
    own_time = cold - warm + warm * max(1000 / ess, 1)
    jags_time = seconds * (BURN_IN + iterations * 1000 / theirs["ess_bulk"].min()) / (BURN_IN + iterations)
    return {
        "model": name,
        "kernel": str(result["kernel"]),
        "agrees": bool(result["converged"] and largest_gap(ours, reference_of(name))[1] <= 1),
        "seconds": cold,
        "compiled": warm,
        "ess": ess,
        "JAGS seconds": seconds,
        "ess_jags": theirs["ess_bulk"].min(),
        "to ESS 1000": own_time,
        "JAGS to 1000": jags_time,
        "times faster": jags_time / own_time,
    }


def run(settings: Settings, report: Report) -> None:
    rows = [measure(name) for name in settings.only or MODELS]
    report.table(rows)
    report.target("models that agree with JAGS", sum(row["agrees"] for row in rows), least=len(rows))
    if summed := [row["times faster"] for row in rows if "gibbs" not in row["kernel"]]:
        report.target("times faster than JAGS, geometric mean", np.exp(np.log(summed).mean()), least=10)
        report.target("times faster than JAGS, least", min(summed), least=2)
    for row in (row for row in rows if "gibbs" in row["kernel"]):
        report.target(f"times faster than JAGS, {row['model']}", row["times faster"], least=1)
