"""`python -m bench SUITE...` checks and times jaxbugs beside its peers, and writes JSON, Markdown and a plot."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from bench.comparison import ALL_ENGINES, compare, require_right
from bench.harness import Settings
from bench.report import Report, describe_setup
from oracles.examples import ROOT

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the engines run in processes that share the card with this one

# A suite is one file in bench/suites, or a folder with a suite.py and what else it needs.
SUITES = {path.stem: f"bench.suites.{path.stem}" for path in ROOT.glob("bench/suites/[!_]*.py")}
SUITES |= {path.parent.name: f"bench.{path.parent.name}.suite" for path in ROOT.glob("bench/*/suite.py")}
SUITES = dict(sorted(SUITES.items()))

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("suites", nargs="+", help=f"{', '.join(SUITES)}, or a Python file that defines `problem`")
parser.add_argument("--peers", default=sys.executable, help="the Python that has the `peers` extra")
parser.add_argument("--clones", type=Path, help="a folder with clones of public repositories, as OWNER/NAME")
parser.add_argument("--only", nargs="+", default=[], metavar="MODEL", help="these models of a suite")
parser.add_argument("--engines", nargs="+", default=[], help=f"{', '.join(ALL_ENGINES)}, or a file with `prepare`")
parser.add_argument("--repeats", type=int, default=Settings.repeats, help="seeds for each timing")
parser.add_argument("--limit", type=float, default=Settings.limit, help="seconds for one engine on one model")
parser.add_argument("--species", type=int, help="data sets in the species suites")
parser.add_argument("--programs", type=int, default=Settings.programs, help="random programs to compare")
parser.add_argument("--first-seed", type=int, default=Settings.first_seed, help="of the random programs")
parser.add_argument("--output", type=Path, default=ROOT / "bench" / "results", help="the folder for the results")
given = parser.parse_args()
for names, known in ((given.suites, SUITES), (given.engines, ALL_ENGINES)):
    for name in names:
        if name not in known and not (name.endswith(".py") and Path(name).is_file()):
            parser.error(f"{name} is neither a Python file nor one of {', '.join(known)}")

settings = Settings(
    peer_python=given.peers,
    repeats=given.repeats,
    species=given.species,
    clones=given.clones,
    only=tuple(given.only),
    engines=tuple(given.engines),
    limit=given.limit,
    programs=given.programs,
    first_seed=given.first_seed,
)
all_met, setup = True, describe_setup(given.peers)
for name in given.suites:
    report = Report(Path(name).stem, setup, given.output)
    if name in SUITES:
        importlib.import_module(SUITES[name]).run(settings, report)
    else:
        require_right(compare(str(Path(name).resolve()), [report.suite], ALL_ENGINES, settings, report), report)
    report.finish()
    all_met &= report.all_met
sys.exit(0 if all_met else 1)
