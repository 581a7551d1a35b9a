"""LOO on 4,000 draws x 1,425 observations beside ArviZ's, and every check on 4,000 draws x 200,000."""

import sys

from bench.checks.worker import CHECKS
from bench.harness import Settings, run_worker
from bench.report import Report

SIZES = (50_000, 200_000)


def run(settings: Settings, report: Report) -> None:
    def measure(job: str, size: int = 0) -> dict:
        return run_worker(sys.executable, "bench.checks.worker", job, size)

    ours, theirs = (measure(engine)["seconds"] for engine in ("jaxbugs", "ArviZ"))
    report.table(
        [
            {"engine": engine, "first call": times[0], "later calls": times[1:].min()}
            for engine, times in (("jaxbugs", ours), ("ArviZ", theirs))
        ]
    )
    report.target("times faster than ArviZ, once compiled", theirs[1:].min() / ours[1:].min(), least=3)
    report.target("times faster than ArviZ, first call", theirs[0] / ours[0], least=1)

    rows = []
    for name in CHECKS:
        results = {size: measure(name, size) for size in SIZES}
        times = {f"seconds at {size}": result["seconds"][0] for size, result in results.items()}
        rows.append({"check": name, **times, "peak GB": float(results[SIZES[-1]]["gigabytes"])})
    report.table(rows)
    report.target("peak memory, GB", max(row["peak GB"] for row in rows), most=1.5)
    growth = max(row[f"seconds at {SIZES[1]}"] / row[f"seconds at {SIZES[0]}"] for row in rows)
    report.target("time for 4 times the observations", growth, most=4.4)
