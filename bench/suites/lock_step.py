"""The CPU time of species in lock step, the path that a GPU takes, beside that of threads. Compiling is included."""

import sys

from bench.harness import Settings, run_worker
from bench.report import Report
from bench.species.accuracy import judge_draws

_SMALL_BATCHES = (3, 21)  # species, whose chains leave lanes spare


def run(settings: Settings, report: Report) -> None:
    for likelihood in settings.only or ("poisson",):
        rows = []
        for species in (*_SMALL_BATCHES, settings.species or 1000):
            threads, lock_step = (
                run_worker(sys.executable, "bench.species.engines", "jaxbugs", likelihood, species, layout)
                for layout in ("default", "vmap")
            )
            rows.append(
                {
                    "species": species,
                    "verdict": judge_draws(likelihood, lock_step["first"])["verdict"],
                    "converged %": 100 * float(lock_step["converged"].mean()),
                    "threads, CPU s": float(threads["cpu_seconds"]),
                    "lock step, CPU s": float(lock_step["cpu_seconds"]),
                }
            )
        report.say(f"\n{likelihood}")
        report.table(rows)
        report.target("lock step is right", all(row["verdict"] == "right" for row in rows), least=1)
        for row in rows:
            ratio = row["lock step, CPU s"] / row["threads, CPU s"]
            report.target(f"CPU time over threads', {row['species']} species", ratio, most=3)
