"""A line through points with Student-t errors of known scale."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={"theta0": dist.Flat(), "theta1": dist.Flat()},
    likelihood=lambda p, data: {"y": dist.StudentT(4, p["theta0"] + p["theta1"] * data["x"], data["e"])},
)
