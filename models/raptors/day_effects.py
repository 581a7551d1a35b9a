"""Between the two raptor models: an effect for each day, nested in its month and shared by all species."""

from pathlib import Path

import jaxbugs as jb
from jaxbugs import dist

plain = jb.load_model(Path(__file__).parent.parent / "raptors_no_overdispersion")

model = jb.Model(
    params={
        **plain.params,
        "tau.day": dist.Gamma(0.01, 0.01),
        "day": lambda p, data: dist.Normal(0, p["tau.day"] ** -0.5, shape=data["nday"]),  # about its month's effect
    },
    likelihood=lambda p, data: {
        "y": dist.Poisson(log_rate=plain.likelihood(p, data)["y"].log_rate + p["day"][:, None])
    },
    derived=lambda p, data: {**plain.derived(p, data), "sig.day": p["tau.day"] ** -0.5},
)
