"""The worked examples in models/ that ship with the data of their reference, in every engine."""

from bench.comparison import ALL_ENGINES, compare, require_right
from bench.harness import ROOT, Settings
from bench.problem import JagsJob, Problem
from bench.reference import from_zero, load_example
from bench.report import Report

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("models/*/reference.json"))
# These ship with simulated stand-ins, which their references do not describe.
BORROWED_DATA = ("gaussian_mixture", "hemlock_linear", "hemlock_nonlinear")
# As each reference's notes report.
HEAVY_TAILED = {"dugongs": ("alpha", "beta"), "rats_linear": ("sigma2",), "ticks_hierarchical": ("a", "b")}


def make_problem(name: str, settings: Settings) -> Problem:
    model, data, record = load_example(name)
    nodes = {from_zero(label): node for label, node in record["reference"]["nodes"].items() if label != "deviance"}
    text = (ROOT / "models" / name / "model.bug").read_text("utf-8")
    text = text.replace("dflat()", "dunif(-1.0E6, 1.0E6)")  # JAGS has no flat prior
    return Problem(model, data, nodes, HEAVY_TAILED.get(name, ()), jags=JagsJob(text))


def run(settings: Settings, report: Report) -> None:
    names = [name for name in EXAMPLES if name not in BORROWED_DATA]
    require_right(compare(__name__, names, ALL_ENGINES, settings, report), report)
