"""The worked examples in models/ that ship with the data of their reference, in every engine."""

from bench.comparison import ALL_ENGINES, compare, require_right
from bench.harness import Settings
from bench.problem import JagsJob, Problem
from bench.report import Report
from oracles.examples import BORROWED_DATA, EXAMPLES, HEAVY_TAILED, ROOT, from_zero, load_example


def make_problem(name: str, settings: Settings) -> Problem:
    model, data, record = load_example(name)
    nodes = {from_zero(label): node for label, node in record["reference"]["nodes"].items() if label != "deviance"}
    text = (ROOT / "models" / name / "model.bug").read_text("utf-8")
    text = text.replace("dflat()", "dunif(-1.0E6, 1.0E6)")  # JAGS has no flat prior
    return Problem(model, data, nodes, HEAVY_TAILED.get(name, ()), jags=JagsJob(text))


def run(settings: Settings, report: Report) -> None:
    names = [name for name in EXAMPLES if name not in BORROWED_DATA]
    require_right(compare(__name__, names, ALL_ENGINES, settings, report), report)
