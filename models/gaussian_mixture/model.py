"""Two normal components, with the labels summed out. `G` fixes a label (1 or 2) where it is known."""

import jax.numpy as jnp

import jaxbugs as jb
from jaxbugs import dist


def means(p):
    return p["lambda1"] + jnp.array([0, 1]) * p["theta"]


def joint(p, data):
    """The log probability of each point together with each label."""
    density = dist.Normal(means(p), p["lambdaTau"] ** -0.5).log_prob(data["y"][:, None]) + jnp.log(p["P"])
    allowed = jnp.isnan(data["G"])[:, None] | (data["G"][:, None] == jnp.array([1, 2]))
    return jnp.where(allowed, density, -jnp.inf)


model = jb.Model(
    params={
        "P": dist.Dirichlet([0.5, 0.5]),
        "lambda1": dist.Normal(0, 1000),
        "theta": dist.HalfNormal(1000),  # a positive gap keeps the means in order
        "lambdaTau": dist.Gamma(0.01, 0.01, shape=2),
    },
    likelihood=lambda p, data: {"y": jnp.logaddexp(*joint(p, data).T)},
    derived=lambda p, data: {"lambda": means(p), "sigma": p["lambdaTau"] ** -0.5},
)
