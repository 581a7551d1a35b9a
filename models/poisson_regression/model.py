"""Log-linear Poisson regression."""

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={"beta0": dist.Normal(0, 100), "beta1": dist.Normal(0, 100)},
    likelihood=lambda p, data: {"y": dist.Poisson(log_rate=p["beta0"] + p["beta1"] * data["x"])},
)
