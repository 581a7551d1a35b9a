"""45 public BUGS examples, unedited, against JAGS's answers in manifest.json and against its speed."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxbugs as jb
from bench.harness import EngineFailed, Report, Settings, run_worker
from bench.jags import run_jags
from bench.reference import tolerance
from jaxbugs.data.readers import read_inits
from jaxbugs.results.diagnostics import COLUMNS, describe

MANIFEST = json.loads(Path(__file__).with_name("manifest.json").read_text())
LONGER = 30  # times the manifest's run, where that is in doubt


def variables(labels: Any) -> list[str]:
    return list(dict.fromkeys(label.partition("[")[0] for label in labels))


def with_jags(entry: dict, folder: Path, monitor: list[str], times: float, glm: bool) -> tuple[float, pd.DataFrame]:
    """As the manifest's run, but `times` as long."""
    settings = entry["jags"]
    seconds, draws = run_jags(
        (folder / entry["model"]).read_text(),
        jb.read_data(*(folder / path for path in entry["data"])),
        monitor,
        draws=2000,
        thin=max(round(times * settings["iterations"] / 2000), 1),
        burn_in=round(max(times, 1) * settings["burn_in"]),
        glm=glm,
        inits=read_inits(folder / entry["inits"])[0] if entry["inits"] else None,
    )
    return seconds, pd.DataFrame(describe(np.stack(list(draws.values()))), list(draws), COLUMNS)


def largest_gap(ours: pd.DataFrame, reference: pd.DataFrame) -> tuple[str, float]:
    """In Monte Carlo errors, as a share of what that many comparisons allow."""
    ours = ours.reindex(reference.index)
    gaps = (ours["mean"] - reference["mean"]).abs() / np.hypot(ours["mcse_mean"], reference["mcse_mean"]).clip(1e-9)
    gaps = gaps.fillna(np.inf)
    return gaps.idxmax(), gaps.max() / tolerance(len(gaps))


def measure(entry: dict, folder: Path) -> dict[str, Any]:
    monitor = variables([*entry["nodes"], *entry["jags"]["dropped_nodes"]])
    files = (
        folder / entry["model"],
        folder / entry["inits"] if entry["inits"] else "",
        *(folder / d for d in entry["data"]),
    )
    result = run_worker(sys.executable, "bench.classic.worker", 1, ",".join(monitor), *files, limit=900)
    ours = pd.DataFrame({column: result[column] for column in COLUMNS}, result["labels"])
    reference, source = pd.DataFrame(entry["nodes"]).T, "manifest"
    if entry["jags"]["status"] == "not_converged" or largest_gap(ours, reference)[1] > 1:
        reference, source = with_jags(entry, folder, monitor, LONGER, glm=False)[1].dropna(), f"JAGS x {LONGER}"
    node, gap = largest_gap(ours, reference)
    seconds, table = with_jags(entry, folder, monitor, 1, glm=True)
    (cold, warm), ess, rate = result["seconds"], ours["ess_bulk"].min(), table["ess_bulk"].min() / seconds
    return {
        "model": entry["name"],
        "kernel": str(result["kernel"]),
        "converged": bool(result["converged"]),
        "agrees": bool(gap <= 1),
        "with": source,
        "worst": node,
        "gap / allowed": gap,
        "seconds": cold,
        "compiled": warm,
        "ess": ess,
        "ESS/s over JAGS": ess / warm / rate,
        "to ESS 1000": cold - warm + warm * max(1000 / ess, 1),
        "JAGS to 1000": 1000 / rate,
    }


def run(settings: Settings, report: Report) -> None:
    rows = []
    for entry in (entry for entry in MANIFEST if not settings.only or entry["name"] in settings.only):
        if not settings.clones or not (folder := settings.clones / entry["repo"]).is_dir():
            raise SystemExit(
                f"Clone {entry['repo']} at {entry['commit'][:7]} into FOLDER/{entry['repo']}, and pass --clones FOLDER."
            )
        try:
            rows.append(measure(entry, folder))
        except EngineFailed as failure:
            rows.append({"model": entry["name"], "failed": str(failure)})
        print(*rows[-1].values(), file=sys.stderr, flush=True)
    report.table(rows)
    right = pd.DataFrame([row for row in rows if row.get("agrees") and row["converged"]])
    report.target("models that converge and agree with JAGS", len(right), least=len(rows))
    report.target("ESS/s over JAGS's, geometric mean", np.exp(np.log(right["ESS/s over JAGS"]).mean()), least=5)
    slow = right[right["JAGS to 1000"] > 5]
    report.target(
        "models where JAGS needs over 5 s and is faster", (slow["to ESS 1000"] > slow["JAGS to 1000"]).sum(), most=0
    )
