"""The 95% highest-density band of a new weighing."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

band = checks.predict(fit, {"x": np.linspace(3, 41, 100)}, interval="hdi")
print(band.to_frame().iloc[::20])
plots.bands(band, fit=fit)
plt.savefig("rats_linear.png")
