"""Saturating growth against a straight line, by DIC, predictive loss, WAIC and LOO."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
data = jb.read_data(*sys.argv[1:] or [HERE / "data.json"])  # give the published data's path, to match the reference
fits = {
    name: jb.sample(jb.load_model(HERE.parent / f"hemlock_{name}"), data, seed=1) for name in ("nonlinear", "linear")
}
table = checks.compare(fits, penalty="plummer")
print(table.T)

_, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    plots.bands(checks.predict(fit, {"x": np.linspace(0, 100, 100)}), fit=fit, ax=ax).set_title(name)
plt.savefig("hemlock_nonlinear.png")
