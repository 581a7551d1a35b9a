"""Every feature through Python and through the command line, on a small and a large study."""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bench.features.worker import write_study
from bench.harness import Settings, run_worker
from bench.report import Report
from oracles.processes import run_process

SIZES = {"small": (240, 8), "large": (10_000, 100)}  # rows and sites
COMMANDS = (
    "--help",
    "explain model.bug data.csv",
    "run model.bug data.csv --seed 1 -o fit.nc --overwrite",
    "extend fit.nc --model model.bug --draws 100 -o longer.nc --overwrite",
    "summary fit.nc",
    "check fit.nc --model model.bug",
    "compare fit.nc longer.nc --model model.bug",
    "report fit.nc --model model.bug --overwrite",
    "batch model.bug data.csv --by year --seed 1",
)


def run(settings: Settings, report: Report) -> None:
    python: dict[str, dict[str, float]] = defaultdict(dict)
    shell: dict[str, dict[str, float]] = defaultdict(dict)
    for size in settings.only or SIZES:
        with tempfile.TemporaryDirectory() as name:
            write_study(folder := Path(name), *SIZES[size])
            for feature, (first, again) in run_worker(sys.executable, "bench.features.worker", folder).items():
                python[feature] |= {f"{size}, first s": first, f"{size}, again s": again}
            for command in map(str.split, COMMANDS):
                words = (folder / word if "." in word else word for word in command)
                seconds, _ = run_process([sys.executable, "-m", "jaxbugs", *words], JAXBUGS_CACHE="")
                shell[command[0]][f"{size}, s"] = seconds
    report.table([{"in Python": feature} | times for feature, times in python.items()])
    report.table([{"command": command} | times for command, times in shell.items()])
