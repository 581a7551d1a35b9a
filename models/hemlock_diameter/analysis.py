"""Every criterion for one simple regression, and observed against predicted."""

from pathlib import Path

import matplotlib.pyplot as plt

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

for penalty in ("plug_in", "plummer", "half_variance"):
    print(checks.dic(fit, penalty))
print(checks.predictive_loss(fit), checks.waic(fit), checks.loo(fit), sep="\n")
plots.accuracy(checks.accuracy(fit))
plt.savefig("hemlock_diameter.png")
