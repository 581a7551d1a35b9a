"""Every textbook job binds, and has JAGS's recorded deviance, or else the scalar interpreter's."""

import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.harness import Settings
from bench.report import Report, Row
from bench.textbooks.jobs import TEXTBOOKS, all_jobs
from jaxbugs.threads import thread_map
from oracles.processes import EngineFailed, run_process

TOLERANCE = 1e-6  # relative


def _check(job: dict[str, Any], limit: float) -> Row:
    """Each step has a process of its own, so that a crash or a time-out spares the rest."""
    has_record = job.get("jags_deviance") is not None
    found = {"expected": job["jags_deviance"]} if has_record else {}
    failures = {}
    with tempfile.TemporaryDirectory() as folder:
        for step in ("bind", "explain") if has_record else ("bind", "interpret", "explain"):
            command = [sys.executable, "-m", "bench.deviances.worker", step, TEXTBOOKS / job["id"], Path(folder, "at")]
            try:
                found |= json.loads(run_process(command, limit, JAXBUGS_CACHE="")[1])
            except EngineFailed as failure:
                failures[step] = str(failure)
                if step == "interpret":
                    break
    row = {"job": job["id"], "binds": "bind" not in failures, "against": "JAGS" if has_record else "interpreter"}
    if "interpret" in failures or not math.isfinite(found["expected"]):
        row["against"] = "nothing"
    elif "deviance" in found:
        row |= {"expected": found["expected"], "deviance": found["deviance"]}
        row["error"] = abs(found["deviance"] - found["expected"]) / max(abs(found["expected"]), 1)
    notes = [f"{step}: {reason}" for step, reason in failures.items()]
    if found.get("replaced"):
        notes.append(f"{found['replaced']} observations simulated")
    if not math.isfinite(found.get("expected", 0)):
        notes.append("the point has zero density")
    row["note"] = "; ".join(notes)
    print(*(f"{name}: {value}" for name, value in row.items() if value != ""), sep=", ", flush=True)
    return row


def run(settings: Settings, report: Report) -> None:
    if not TEXTBOOKS.is_dir():
        report.say(f"Skipped, since {TEXTBOOKS} is absent.")
        return
    jobs = {job["id"]: job for job in sorted(all_jobs(), key=lambda job: job["id"])}
    if unknown := [name for name in settings.only if name not in jobs]:
        raise SystemExit(f"There is no job {unknown[0]} in {TEXTBOOKS}.")
    rows = thread_map(lambda name: _check(jobs[name], settings.limit), settings.only or list(jobs))
    report.table(rows, plot="deviance")
    report.target("jobs that do not bind", sum(not row["binds"] for row in rows), most=0)
    for reference in ("JAGS", "interpreter"):
        errors = [row.get("error", math.nan) for row in rows if row["against"] == reference]
        misses = sum(not error <= TOLERANCE for error in errors)
        report.target(f"deviances that differ, of {len(errors)} against {reference}", misses, most=0)
    report.say(f"{sum(row['against'] == 'nothing' for row in rows)} jobs had nothing to be compared with.")
