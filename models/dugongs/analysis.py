"""The growth curve, with a band that comes from whole curves and not from marginal quantiles."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

curve = checks.predict(fit, {"x": [0, 1, 2.5, 5, 10, 15, 20, 25, 30, 35]})
print(curve.to_frame())
plots.bands(checks.predict(fit, {"x": np.linspace(0, 35, 100)}), fit=fit)
plt.savefig("dugongs.png")
