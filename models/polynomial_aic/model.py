"""A polynomial of a chosen degree, with a flat prior on the coefficients and on log sigma."""

import jax.numpy as jnp

import jaxbugs as jb
from jaxbugs import dist


def likelihood(p, data):
    powers = jnp.vander(data["x"], data["degree"] + 1, increasing=True)
    return {"y": dist.Normal(powers @ p["beta"], jnp.exp(p["log.sigma"]))}


model = jb.Model(
    params={"beta": lambda p, data: dist.Flat(shape=data["degree"] + 1), "log.sigma": dist.Flat()},
    likelihood=likelihood,
    derived=lambda p, data: {"sigma": jnp.exp(p["log.sigma"])},
)
