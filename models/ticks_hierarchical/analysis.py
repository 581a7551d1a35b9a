"""A rate for each sheep reproduces the spread too."""

from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

p_values = {name: checks.p_value(fit, name) for name in ("mean", "cv")}
p_values["fit"] = checks.p_value(fit, lambda y, p, data: jnp.sum((y - p["lambda"]) ** 2))
simple = jb.sample(jb.load_model(HERE.parent / "ticks_simple"), fit.data, seed=1)
print(*p_values.values(), checks.compare({"hierarchical": fit, "simple": simple}).T, sep="\n")
plots.replicates(fit)
plt.savefig("ticks_hierarchical.png")
