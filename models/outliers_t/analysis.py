"""A robust line, and the points that it predicts worst."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

print(checks.loo(fit).to_frame().nsmallest(3, "elpd"))
plots.bands(checks.predict(fit, {"x": np.linspace(0, 100, 50), "e": 3.0}), fit=fit)
plt.savefig("outliers_t.png")
