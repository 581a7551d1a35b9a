"""Three models of the counts in one table, and two species under each."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
data = jb.read_data(HERE / "data.json")
paths = {
    "overdispersed": HERE,
    "day effects": HERE / "day_effects.py",
    "plain": HERE.parent / "raptors_no_overdispersion",
}
fits = {name: jb.sample(jb.load_model(path), data, seed=1) for name, path in paths.items()}
table = checks.compare(fits, criterion="dic")  # WAIC and LOO warn, rightly, that they are unreliable here
print(table.T)

_, axes = plt.subplots(3, 2, figsize=(9, 10), layout="constrained")
for row, (name, fit) in zip(axes, fits.items(), strict=True):
    by_species = checks.accuracy(fit, by=np.arange(1, 16))
    for ax, species in zip(row, (8, 10), strict=True):
        plots.accuracy(by_species, group=species, ax=ax).set_ylabel(f"predicted: {name}")
plt.savefig("raptors.png")
