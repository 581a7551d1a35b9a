"""The ecological models with discrete states, beside JAGS: the time to an ESS of 1,000, compile included.

JAGS is given valid starting states, and jaxbugs none. It is timed on half of the run that made each jags.json.
"""

import runpy

import jaxbugs as jb
from bench.comparison import advantages, compare, require_right
from bench.harness import Settings
from bench.long_runs import long_run
from bench.problem import JagsJob, Problem
from bench.report import Report, geometric_mean
from oracles.examples import ECOLOGICAL, ROOT

SAMPLED = ("integrated_population", "dail_madsen")  # whose counts cannot be summed out


def make_problem(name: str, settings: Settings) -> Problem:
    folder, (monitor, iterations) = ROOT / "models" / name, ECOLOGICAL[name]
    data, starts = runpy.run_path(str(ROOT / "models" / "simulate.py"))["simulate"](name)
    job = JagsJob((folder / "model.bug").read_text("utf-8"), starts, 1000, iterations)
    nodes = long_run(folder / "jags.json", job, data, monitor.split())
    return Problem(jb.from_bugs(job.text), data, nodes, jags=job._replace(iterations=iterations // 2))


def run(settings: Settings, report: Report) -> None:
    rows = compare(__name__, ECOLOGICAL, ("jaxbugs", "jags:base"), settings, report)
    require_right(rows, report)
    ratios = advantages(rows, "to ESS 1000", ["jags:base"])
    for name in ratios.keys() & SAMPLED:
        report.target(f"times faster than JAGS, {name}", ratios.pop(name), least=1)
    if ratios:
        report.target("times faster than JAGS, geometric mean", geometric_mean(ratios.values()), least=10)
        report.target("times faster than JAGS, least", min(ratios.values()), least=2)
