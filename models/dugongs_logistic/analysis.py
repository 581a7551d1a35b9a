"""The chance of being full grown at age 8: its posterior, and the lower figure that plugging in means gives."""

from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)


def full_grown(p, data):
    return {"at_8": jax.nn.sigmoid(p["beta0"] + p["beta1"] * (np.log(8) - np.log(data["x"]).mean()))}


fit = checks.derive(fit, full_grown)
plug_in = float(full_grown(fit.summary()["mean"], fit.data)["at_8"])
print(fit.summary("at_8"), f"\nplugged in: {plug_in:.3f}")
plots.bands(checks.predict(fit, {"x": np.linspace(1, 30, 100)}), fit=fit)
plt.savefig("dugongs_logistic.png")
