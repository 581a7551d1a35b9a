"""A line through points with known errors. Each density blends a narrow normal, with weight g, and a wide one."""

import jax.numpy as jnp

import jaxbugs as jb
from jaxbugs import dist


def components(p, data):
    line = p["theta0"] + p["theta1"] * data["x"]
    narrow = jnp.log(p["g"]) + dist.Normal(line, data["e"]).log_prob(data["y"])
    wide = jnp.log1p(-p["g"]) + dist.Normal(line, data["sigmaB"]).log_prob(data["y"])
    return narrow, wide


model = jb.Model(
    params={
        "theta0": dist.Flat(),
        "theta1": dist.Flat(),
        "g": lambda p, data: dist.Uniform(0, 1, shape=data["y"].shape),
    },
    # An array of log-likelihoods does the job of BUGS's zeros trick.
    likelihood=lambda p, data: {"y": jnp.logaddexp(*components(p, data))},
)
