"""1,000 species on the CPU, in both likelihoods, beside each peer."""

import sys
from typing import Any

import numpy as np

from bench.harness import Settings, run_worker
from bench.report import Report
from bench.species.accuracy import judge_draws
from oracles.processes import EngineFailed
from oracles.species import LIKELIHOODS

# An engine, how it is set up, and the share of the species that it is timed on.
PEERS = (
    ("BlackJAX", "map", 1),
    ("NumPyro", "map", 1),
    ("nutpie", "loop", 0.05),
    ("JAGS", "glm", 0.02),
    ("JAGS", "base", 0.02),
)
TARGETS = {("BlackJAX", "NumPyro"): 2, ("nutpie",): 10, ("JAGS",): 50}


def measure(
    python: str, engine: str, layout: str, likelihood: str, species: int, share: float = 1, limit: float = 3600
) -> dict[str, Any]:
    """A row of the table. The time of a subset is scaled up, all but what is done only once."""
    timed = max(round(species * share), 1)
    row = {"engine": engine, "set-up": layout, "species timed": timed}
    try:
        result = run_worker(python, "bench.species.engines", engine, likelihood, timed, layout, limit=limit)
    except EngineFailed as failure:
        return row | {"verdict": str(failure)}
    if (row := row | judge_draws(likelihood, result["first"]))["verdict"] != "right":
        return row
    seconds, ess = float(result["once"] + (result["seconds"] - result["once"]) * species / timed), result["ess"]
    return row | {
        "seconds": seconds,
        "ess_median": float(np.median(ess)),
        "ess_worst": float(ess.min()),
        "converged %": 100 * float(result["converged"].mean()),
        "ESS/s": species * float(np.median(ess)) / seconds,
        "peak GB": float(result["gigabytes"]),
    }


def judge(report: Report, ours: dict[str, Any], rows: list[dict[str, Any]], targets: dict[tuple, float]) -> None:
    report.table([ours, *rows], plot="ESS/s")
    report.target("jaxbugs is right", ours["verdict"] == "right", least=1)
    if ours["verdict"] != "right":
        return
    report.target("species that converged, %", ours["converged %"], least=99.5)
    for engines, least in targets.items():
        if rivals := [row for row in rows if row["engine"] in engines and "seconds" in row]:
            best = max(rivals, key=lambda row: row["ESS/s"])
            report.target(f"ESS/s over {best['engine']}'s", ours["ESS/s"] / best["ESS/s"], least=least)
            if best["species timed"] == ours["species timed"]:
                report.target(f"times faster than {best['engine']}", best["seconds"] / ours["seconds"], least=least)
                for figure in ("ess_median", "ess_worst"):
                    report.target(f"{figure} over {best['engine']}'s", ours[figure] / max(best[figure], 1), least=1)


def run(settings: Settings, report: Report) -> None:
    species = settings.species or 1000
    peers = [peer for peer in PEERS if not settings.engines or peer[0].lower() in " ".join(settings.engines)]
    for likelihood in settings.only or LIKELIHOODS:
        report.say(f"\n{species} species, {likelihood}")
        ours = measure(sys.executable, "jaxbugs", "default", likelihood, species)
        rows = [
            measure(settings.peer_python, name, layout, likelihood, species, share) for name, layout, share in peers
        ]
        judge(report, ours, rows, TARGETS)
