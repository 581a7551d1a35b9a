"""Membership probabilities, and the correlation of the two spreads."""

import sys
from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, dist, plots

HERE = Path(__file__).parent
data = jb.read_data(*sys.argv[1:] or [HERE / "data.json"])  # give the published data's path, to match the reference
fit = jb.sample(jb.load_model(HERE), data, seed=1, monitor=["lambda", "sigma", "P", "theta"])
print(fit)


def membership(p, data):
    joint = p["P"] * jnp.exp(dist.Normal(p["lambda"], p["sigma"]).log_prob(data["y"][:, None]))
    return {"first": jnp.where(np.isnan(data["G"]), joint[:, 0] / joint.sum(1), data["G"] == 1)}


first = checks.derive(fit, membership).draws["first"]
correlation = fit.correlations("sigma").iloc[0, 1]
print(f"P(first component): {first.mean((0, 1))[:5]} ...\ncorrelation of the sigmas: {correlation:.2f}")
plots.pairs(fit, ["lambda", "sigma"])
plt.savefig("gaussian_mixture.png")
