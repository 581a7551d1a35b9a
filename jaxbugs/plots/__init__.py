"""Pictures of draws and of checks. Each takes Matplotlib axes, or makes its own, and returns them."""

from jaxbugs.plots.draws import autocorrelation, caterpillar, density, pairs, rank, trace
from jaxbugs.plots.graph import graph
from jaxbugs.plots.model_checks import accuracy, bands, comparison, p_value, replicates
from jaxbugs.plots.report import report

__all__ = [
    "accuracy",
    "autocorrelation",
    "bands",
    "caterpillar",
    "comparison",
    "density",
    "graph",
    "p_value",
    "pairs",
    "rank",
    "replicates",
    "report",
    "trace",
]
