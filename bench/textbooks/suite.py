"""The textbook jobs, unedited and on default settings, beside JAGS. A run that was stopped carries on.

`--only` takes ids, families, "held-out" and the size of a sample. `--engines jaxbugs` leaves JAGS out.
"""

import hashlib
import json
import math
import os
import queue
import sys
from pathlib import Path
from typing import Any

from bench.harness import Settings
from bench.report import Report, Row, geometric_mean
from bench.textbooks.jobs import HELD_OUT, TEXTBOOKS, Job, choose
from jaxbugs.threads import thread_map
from oracles.examples import ROOT
from oracles.monte_carlo import tolerance
from oracles.processes import EngineFailed, run_process

MOST_GIGABYTES = 4
_TRUSTED_ESS = 200  # of JAGS's worst node, from which its means serve as a reference
_TRUSTED_RHAT = 1.05

type Result = dict[str, Any]  # what a worker prints; or only a "note", if it failed


def _source_digest() -> str:
    sources = sorted(ROOT.glob("jaxbugs/**/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def _fit(engine: str, job: Job, core: int, limit: int, saved: Path) -> Result:
    if not saved.exists():
        command = [sys.executable, "-m", "bench.textbooks.worker", engine, job["id"], core, limit, *job["monitor"]]
        try:
            printed = run_process(command, 10 * limit, JAXBUGS_CACHE="")[1]
        except EngineFailed as failure:
            printed = json.dumps({"note": str(failure)})
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(printed, "utf-8")
    return json.loads(saved.read_text("utf-8"))


def _row(job: Job, ours: Result, theirs: Result) -> Row:
    is_done = ours.get("converged", False) and ours["gigabytes"] <= MOST_GIGABYTES
    row = {"job": job["id"], "family": job["family"], "converged": is_done}
    if "seconds" in ours:
        row |= {"CPU s": ours["seconds"], "GB": ours["gigabytes"], "kernel": ours["kernel"]}
    labels = ours.get("nodes", {}).keys() & theirs.get("nodes", {}).keys()
    if is_done and labels:
        pairs = [(ours["nodes"][label], theirs["nodes"][label]) for label in labels]
        own_ess = min(own["ess_bulk"] for own, _ in pairs)
        their_ess = min(other["ess_bulk"] for _, other in pairs)
        row["JAGS's ESS"] = their_ess
        row["ESS/s over JAGS"] = own_ess / ours["seconds"] / (their_ess / theirs["seconds"])
        if their_ess >= _TRUSTED_ESS and all(other["rhat"] < _TRUSTED_RHAT for _, other in pairs):
            gaps = [abs(a["mean"] - b["mean"]) / math.hypot(a["mcse_mean"], b["mcse_mean"]) for a, b in pairs]
            row |= {"worst error": max(gaps), "agrees": max(gaps) <= tolerance(len(gaps))}
    notes = [ours["note"], f"JAGS: {theirs['note']}" if "note" in theirs else ""]
    return row | {"note": "; ".join(note[:70] for note in notes if note)}


def _judge(report: Report, title: str, rows: list[Row]) -> None:
    report.say(f"\n{len(rows)} jobs {title}")
    report.table(sorted(rows, key=lambda row: (row["family"], row["job"])), plot="CPU s")
    report.target("share that converged", sum(row["converged"] for row in rows) / len(rows), least=round(160 / 191, 3))
    for family in sorted({row["family"] for row in rows}):
        own = [row["converged"] for row in rows if row["family"] == family]
        report.target(f"share that converged, of {len(own)} in {family}", sum(own) / len(own), least=2 / 3)
    if compared := [row["agrees"] for row in rows if "agrees" in row]:
        report.target(f"jobs that disagree with JAGS, of {len(compared)}", compared.count(False), most=0)
    if ratios := [row["ESS/s over JAGS"] for row in rows if "ESS/s over JAGS" in row]:
        report.target(f"ESS/s over JAGS's, geometric mean of {len(ratios)}", geometric_mean(ratios), least=25)


def run(settings: Settings, report: Report) -> None:
    if not TEXTBOOKS.is_dir():
        report.say(f"Skipped, since {TEXTBOOKS} is absent.")
        return
    assert report.folder
    limit = int(settings.limit)
    kept = report.folder / "textbooks" / f"{_source_digest()}-{limit}"  # any change to the source starts afresh
    with_jags = not settings.engines or any(name.startswith("jags") for name in settings.engines)
    free_cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        free_cores.put(core)

    def compare(job: Job) -> Row:
        core = free_cores.get()
        ours = _fit("jaxbugs", job, core, limit, kept / f"{job['id']}.jaxbugs.json")
        is_worth_timing = with_jags and ours.get("converged")
        theirs = _fit("jags", job, core, limit, kept / f"{job['id']}.jags.json") if is_worth_timing else {}
        free_cores.put(core)
        row = _row(job, ours, theirs)
        print(*(f"{value:.3g}" if isinstance(value, float) else value for value in row.values()), flush=True)
        return row

    jobs = choose(settings.only)
    rows = thread_map(compare, jobs)
    for title, is_held_out in (("that may be tuned on", False), ("that are held out", True)):
        if own := [row for row, job in zip(rows, jobs, strict=True) if job[HELD_OUT] == is_held_out]:
            _judge(report, title, own)
