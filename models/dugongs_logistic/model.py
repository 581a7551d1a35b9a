"""Is a dugong full grown? Logistic regression on centred log age."""

import jax.numpy as jnp

import jaxbugs as jb
from jaxbugs import dist


def likelihood(p, data):
    log_age = jnp.log(data["x"])
    return {"z": dist.Bernoulli(logits=p["beta0"] + p["beta1"] * (log_age - log_age.mean()))}


model = jb.Model(params={"beta0": dist.Flat(), "beta1": dist.Flat()}, likelihood=likelihood)
