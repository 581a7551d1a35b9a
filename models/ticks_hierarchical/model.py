"""Ticks on sheep, each with its own Poisson rate from a shared gamma."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={
        "a": dist.Gamma(0.001, 0.001),
        "b": dist.Gamma(0.001, 0.001),
        "lambda": lambda p, data: dist.Gamma(p["a"], p["b"], shape=data["y"].shape),
    },
    likelihood=lambda p, data: {"y": dist.Poisson(p["lambda"])},
    derived=lambda p, data: {"mean_rate": p["a"] / p["b"]},
)
