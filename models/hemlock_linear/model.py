"""Hemlock growth proportional to light."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={"alpha": dist.Gamma(0.001, 0.001), "tau": dist.Gamma(0.001, 0.001)},
    likelihood=lambda p, data: {"y": dist.Normal(p["alpha"] * data["x"], p["tau"] ** -0.5)},
    derived=lambda p, data: {"sigma": p["tau"] ** -0.5},
)
