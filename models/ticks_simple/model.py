"""Ticks on sheep, with one Poisson rate for the whole flock."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={"lambda": dist.Gamma(0.001, 0.001)},
    likelihood=lambda p, data: {"y": dist.Poisson(p["lambda"])},
)
