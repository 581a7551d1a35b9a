"""Dugongs, 4 chains x 1,000 draws: a whole process, from its start to a printed summary."""

import compileall
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.harness import Settings
from bench.report import Report
from oracles.examples import ROOT, load_example
from oracles.processes import EngineFailed, run_process

HERE, EXAMPLE = Path(__file__).parent, ROOT / "models" / "dugongs"


def run(settings: Settings, report: Report) -> None:
    compileall.compile_dir(ROOT / "jaxbugs", quiet=1)
    gamma = load_example("dugongs")[2]["reference"]["nodes"]["gamma"]
    engines = {
        "jaxbugs": (sys.executable, "with_jaxbugs.py"),
        "NumPyro, parallel": (settings.peer_python, "with_numpyro.py", "parallel"),
        "NumPyro, vectorized": (settings.peer_python, "with_numpyro.py", "vectorized"),
        "BlackJAX": (settings.peer_python, "with_blackjax.py"),
        "nutpie": (settings.peer_python, "with_nutpie.py"),
    }
    times: dict[str, list[list[float]]] = {name: [] for name in engines}
    failures = {}
    for seed in range(settings.repeats):  # engines take turns, so that a slow spell falls on all alike
        for name, (python, script, *options) in engines.items():
            try:
                runs = _cold_then_warm(
                    [python, HERE / script, EXAMPLE / "data.json", seed, *options], name == "jaxbugs"
                )
            except EngineFailed as error:
                failures[name] = str(error)
                continue
            if all(abs(mean - gamma["mean"]) < 4 * gamma["sd"] / np.sqrt(100) for _, mean in runs):
                times[name].append([seconds for seconds, _ in runs])
            else:
                failures[name] = f"wrong answer on seed {seed}"
    medians = {name: np.median(runs, 0) for name, runs in times.items() if runs}
    rows = [{"engine": name, "cold s": cold, "warm s": warm} for name, (cold, warm) in medians.items()]
    report.table(rows + [{"engine": name, "note": reason} for name, reason in failures.items()])
    ours = medians.pop("jaxbugs")
    cold, warm = np.min(list(medians.values()), 0) / ours if medians else (np.nan, np.nan)
    report.target("times faster than the best peer, cold", cold, least=2.5)
    report.target("times faster than the best peer, warm", warm, least=1)


def _cold_then_warm(command: list[object], ours: bool) -> list[tuple[float, float]]:
    """For each of two runs, the seconds and the mean of gamma, which every script prints last."""
    with tempfile.TemporaryDirectory() as cache:
        caches = {"JAXBUGS_CACHE": cache}
        if not ours:
            caches = {
                "JAX_COMPILATION_CACHE_DIR": cache,
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
                "NUMBA_CACHE_DIR": cache,
                "PYTENSOR_FLAGS": f"base_compiledir={cache}",
            }
        runs = [run_process(command, **caches) for _ in range(2)]
    return [(seconds, float(printed.split()[-1])) for seconds, printed in runs]
