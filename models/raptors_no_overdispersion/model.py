"""Daily raptor counts: plain Poisson regression with species and month effects."""

import jax.numpy as jnp

import jaxbugs as jb
from jaxbugs import dist


def regression(p, data):
    """Log birds per minute, as (day, species): intercept, temperature, wind and their product, plus the month."""
    temp, wind = data["temp"], data["wind"]
    design = jnp.stack([jnp.ones_like(temp), temp, wind, temp * wind], axis=1)
    return design @ p["theta"] + p["eps"][data["month"] - 1, None]


def coefficients(p, data):
    return dist.Normal(p["theta.hat"][:, None], p["tau.theta"][:, None] ** -0.5, shape=(4, data["nspecies"]))


model = jb.Model(
    params={
        "theta.hat": dist.Normal(0, 100, shape=4),
        "tau.theta": dist.Gamma(0.01, 0.01, shape=4),
        "theta": coefficients,
        "tau.eps": dist.Gamma(0.01, 0.01),
        "eps": lambda p, data: dist.Normal(0, p["tau.eps"] ** -0.5, shape=data["nmonth"]),
    },
    likelihood=lambda p, data: {"y": dist.Poisson(log_rate=regression(p, data) + jnp.log(data["effort"])[:, None])},
    derived=lambda p, data: {"sig.theta": p["tau.theta"] ** -0.5, "sig.eps": p["tau.eps"] ** -0.5},
)
