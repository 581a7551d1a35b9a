"""Three of the worked examples, in one set-up of each engine. It needs no download."""

from bench.comparison import compare, require_right
from bench.harness import Settings
from bench.report import Report

MODELS = ("dugongs", "hemlock_diameter", "ticks_hierarchical")
ENGINES = ("jaxbugs", "numpyro:dense", "blackjax:dense", "nutpie:diag", "jags:base")


def run(settings: Settings, report: Report) -> None:
    require_right(compare("bench.suites.models", MODELS, ENGINES, settings, report), report)
