"""What plain Poisson regression fails to reproduce, species by species."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

print(*checks.review(fit).verdict, checks.dic(fit), checks.predictive_loss(fit), sep="\n")
near = checks.accuracy(fit, by=np.arange(1, 16))
print(pd.DataFrame({"r2": near.r2, "coverage": near.coverage, "width": near.width, "d": near.loss.d}))

_, axes = plt.subplots(5, 3, figsize=(10, 13), layout="constrained")
for species, ax in enumerate(axes.flat, 1):
    plots.accuracy(near, group=species, ax=ax)
plt.savefig("raptors_no_overdispersion.png")
