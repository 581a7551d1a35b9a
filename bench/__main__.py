"""`python -m bench SUITE...` times jaxbugs beside its peers, and writes each suite's table to bench/results."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from bench.harness import Report, Settings

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the engines run in processes that share the card with this one

SUITES = (
    "small",
    "hierarchical",
    "summary",
    "kernels",
    "checks",
    "species",
    "scaling",
    "gpu",
    "classic",
    "gradients",
    "latent",
)

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("suites", nargs="+", choices=SUITES)
parser.add_argument("--peers", default=sys.executable, help="the Python that has the `peers` extra")
parser.add_argument("--repeats", type=int, default=5, help="seeds for each timing")
parser.add_argument("--species", type=int, help="data sets in the species suites")
parser.add_argument("--clones", type=Path, help="a folder with clones of public repositories, as OWNER/NAME")
parser.add_argument("--only", nargs="+", default=[], metavar="MODEL", help="these models of a suite")
arguments = parser.parse_args()

all_met = True
for name in arguments.suites:
    report = Report(name)
    importlib.import_module(f"bench.{name}.suite").run(
        Settings(arguments.peers, arguments.repeats, arguments.species, arguments.clones, arguments.only), report
    )
    report.save()
    all_met &= report.all_met
sys.exit(0 if all_met else 1)
