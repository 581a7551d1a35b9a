"""Random BUGS programs: the compiler against the scalar interpreter and JAGS. Failures are printed as they come."""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.harness import Settings
from bench.report import Report, Row
from jaxbugs.threads import core_count, thread_map
from oracles.examples import ROOT

MAX_SHARE = 500  # programs in one process, since JAX's caches only grow
SECONDS_EACH = 10  # after which, on average, a process counts as hung


def _run_share(seeds: range) -> list[Row]:
    """A row for each seed. A program that kills its process is a failure, and the rest go on."""
    rows: list[Row] = []
    while len(rows) < len(seeds):
        left = seeds[len(rows) :]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "verdicts")
            path.touch()
            command = [sys.executable, "-m", "bench.programs.worker", str(path), str(left.start), str(left.stop)]
            environment = os.environ | {"JAXBUGS_CACHE": "", "OPENBLAS_NUM_THREADS": "1"}
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(command, cwd=ROOT, env=environment, timeout=120 + SECONDS_EACH * len(left))
            rows += map(json.loads, path.read_text("utf-8").splitlines())
        if len(rows) < len(seeds):
            rows.append({"seed": seeds[len(rows)], "disagreements": ["its process died or hung"], "jags_ran": False})
    failed = sum(bool(row["disagreements"]) for row in rows)
    print(f"Seeds {seeds[0]} to {seeds[-1]} are done, and {failed} failed.", flush=True)
    return rows


def run(settings: Settings, report: Report) -> None:
    seeds = range(settings.first_seed, settings.first_seed + settings.programs)
    size = min(MAX_SHARE, math.ceil(len(seeds) / core_count()))
    shares = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    shares = [range(int(seed), int(seed) + 1) for seed in settings.only] or shares
    rows = [row for share in thread_map(_run_share, shares) for row in share]
    failures = [row for row in rows if row["disagreements"]]
    if failures:
        report.table([{"seed": row["seed"], "failure": row["disagreements"][0].splitlines()[0]} for row in failures])
    times = os.times()
    report.say(f"{len(rows)} programs, in {times.children_user + times.children_system:.0f} CPU seconds")
    report.target("share that JAGS ran too", sum(row["jags_ran"] for row in rows) / len(rows), least=0.9)
    report.target("programs with a disagreement", len(failures), most=0)
