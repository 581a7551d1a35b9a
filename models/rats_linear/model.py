"""Weight of one rat against age: a straight line, with a flat prior on the coefficients and on log sigma."""

import jax.numpy as jnp

import jaxbugs as jb
from jaxbugs import dist


def likelihood(p, data):
    weight = p["beta0"] + p["beta1"] * (data["x"] - data["x"].mean())
    return {"y": dist.Normal(weight, jnp.exp(p["log.sigma"]))}


model = jb.Model(
    params={"beta0": dist.Flat(), "beta1": dist.Flat(), "log.sigma": dist.Flat()},
    likelihood=likelihood,
    derived=lambda p, data: {"sigma2": jnp.exp(2 * p["log.sigma"]), "tau": jnp.exp(-2 * p["log.sigma"])},
)
