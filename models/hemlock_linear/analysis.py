"""A line through the origin: its criteria, and the checks that show what it misses."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
data = jb.read_data(*sys.argv[1:] or [HERE / "data.json"])  # give the published data's path, to match the reference
fit = jb.sample(jb.load_model(HERE), data, seed=1)
print(fit, checks.compare({"linear": fit}, penalty="plummer").T, *checks.review(fit).verdict, sep="\n")
plots.accuracy(checks.accuracy(fit))
plt.savefig("hemlock_linear.png")
