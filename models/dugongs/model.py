"""Dugong length rising with age towards an asymptote."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={
        "alpha": dist.Flat(),  # adult length
        "beta": dist.Flat(),  # growth left to do at birth
        "gamma": dist.Uniform(0.5, 1),  # share of that still left after each year
        "sigma": dist.Uniform(0.01, 100),
    },
    likelihood=lambda p, data: {"y": dist.Normal(p["alpha"] - p["beta"] * p["gamma"] ** data["x"], p["sigma"])},
)
