"""Tree growth as a straight line in stem diameter."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={"b0": dist.Normal(0, 100), "b1": dist.Normal(0, 100), "tau": dist.Gamma(0.0001, 0.0001)},
    likelihood=lambda p, data: {"y": dist.Normal(p["b0"] + p["b1"] * data["diam"], p["tau"] ** -0.5)},
    derived=lambda p, data: {"sigma": p["tau"] ** -0.5},
)
