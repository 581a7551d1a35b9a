"""Ten times the species, written to an output folder: the growth in time and in peak memory."""

import sys

from bench.harness import Settings
from bench.report import Report
from bench.species.suite import measure


def run(settings: Settings, report: Report) -> None:
    fewer = settings.species or 1000
    small, large = (measure(sys.executable, "jaxbugs", "folder", "poisson", count) for count in (fewer, 10 * fewer))
    report.table([small, large])
    report.target("time for 10 times the species", large["seconds"] / small["seconds"], most=11)
    report.target("peak memory for 10 times the species", large["peak GB"] / small["peak GB"], most=1.2)
