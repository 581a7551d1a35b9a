"""Hemlock growth saturating with light (Michaelis-Menten)."""

import jaxbugs as jb
from jaxbugs import dist


def likelihood(p, data):
    growth = p["alpha"] * data["x"] / (p["alpha"] / p["gama"] + data["x"])
    return {"y": dist.Normal(growth, p["tau"] ** -0.5)}


model = jb.Model(
    params={
        "alpha": dist.Gamma(0.001, 0.001),  # growth in unlimited light
        "gama": dist.Gamma(0.001, 0.001),  # slope in deep shade
        "tau": dist.Gamma(0.001, 0.001),
    },
    likelihood=likelihood,
    derived=lambda p, data: {"sigma": p["tau"] ** -0.5},
)
