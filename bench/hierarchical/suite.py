"""Raptors, 1,499 parameters: the least ESS among the 74 above the day level, a second of warm-up and sampling."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.harness import Settings, run_worker
from bench.hierarchical.peers import UPPER
from bench.report import Report
from jaxbugs.results.diagnostics import COLUMNS, describe
from oracles.examples import ROOT, load_example
from oracles.jags import run_jags
from oracles.monte_carlo import errors, tolerance
from oracles.processes import EngineFailed

PILOT_LIMIT = 75  # seconds for one seed, compile included
FORMS = {
    "NumPyro": ("centred", "non-centred"),
    "BlackJAX": ("centred", "non-centred"),
    "nutpie": ("centred", "non-centred"),
    "JAGS": ("base", "glm"),
}
_, DATA, REFERENCE = load_example("raptors")


def run(settings: Settings, report: Report) -> None:
    seeds = range(settings.repeats)
    rows = [_row("jaxbugs", "centred", _measure(sys.executable, "jaxbugs", "centred", seeds))]
    for engine, forms in FORMS.items():
        pilots = {}
        for form in forms:
            try:
                pilots[form] = _measure(settings.peer_python, engine, form, seeds[:1], PILOT_LIMIT)
            except EngineFailed as error:
                rows.append({"engine": engine, "form": form, "note": str(error)})
        if pilots:
            best = max(pilots, key=lambda form: pilots[form][0]["ESS/s"])
            pilots[best] += _measure(settings.peer_python, engine, best, seeds[1:])
            rows += [_row(engine, form, runs) for form, runs in pilots.items()]
    report.table(rows)

    def best(*engines: str) -> float:
        return max((row["ESS/s"] for row in rows if row["engine"] in engines and "ESS/s" in row), default=np.nan)

    report.target(
        "worst error of jaxbugs, in Monte Carlo errors", rows[0]["worst error"], most=tolerance(74 * 3 * len(seeds))
    )
    report.target(
        "times the best of NumPyro, BlackJAX and nutpie",
        best("jaxbugs") / best("NumPyro", "BlackJAX", "nutpie"),
        least=3,
    )
    report.target("times JAGS", best("jaxbugs") / best("JAGS"), least=20)


def _measure(python: str, engine: str, form: str, seeds: Sequence[int], limit: float = 3600) -> list[dict[str, float]]:
    if engine == "JAGS":
        text = (ROOT / "models/raptors/model.bug").read_text().split("# Replicates")[0] + "}"
        return [
            _score(*run_jags(text, DATA, UPPER, draws=4000, seed=seed + 1, glm=form == "glm", limit=limit))
            for seed in seeds
        ]
    saved = run_worker(python, "bench.hierarchical.peers", engine, form, *seeds, limit=limit)
    runs = []
    for seed in seeds:
        elements = {}
        for name in UPPER:
            for cell in np.ndindex((draws := saved[f"{seed}/{name}"]).shape[2:]):
                elements[f"{name}[{','.join(str(i + 1) for i in cell)}]" if cell else name] = draws[:, :, *cell]
        runs.append(_score(float(saved[f"{seed}/seconds"]), elements))
    return runs


def _score(seconds: float, elements: dict[str, np.ndarray]) -> dict[str, float]:
    least = describe(np.stack(list(elements.values())))[:, COLUMNS.index("ess_bulk")].min()
    gaps = [
        gap
        for label, draws in elements.items()
        for gap in errors(
            draws**-0.5 if label.startswith("tau") else draws,
            REFERENCE["reference"]["nodes"][label.replace("tau", "sig")],
            with_mean=False,
        ).values()
    ]
    return {"seconds": seconds, "least ESS": least, "ESS/s": least / seconds, "worst error": np.abs(gaps).max()}


def _row(engine: str, form: str, runs: list[dict[str, float]]) -> dict[str, Any]:
    medians = {name: float(np.median([run[name] for run in runs])) for name in ("seconds", "least ESS", "ESS/s")}
    return {
        "engine": engine,
        "form": form,
        "seeds": len(runs),
        **medians,
        "worst error": max(run["worst error"] for run in runs),
    }
