"""Simulated daily counts of many species, each with its own regression on the weather."""

from collections.abc import Callable
from typing import Any

import numpy as np

DAYS = 95
LIKELIHOODS = ("poisson", "negative_binomial")


def simulate(species: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The design (day, 4) and the counts (species, day). A larger survey starts with the species of a smaller one."""
    weather, slopes, sizes, noise = np.random.default_rng(seed).spawn(4)
    t = weather.normal(size=DAYS)
    w = 0.5 * t + 0.85 * weather.normal(size=DAYS)
    design = np.column_stack([np.ones(DAYS), t, w, t * w])
    mean = np.exp(slopes.normal([0.5, 0.2, 0.1, 0], [1.5, 0.4, 0.4, 0.2], (species, 4)) @ design.T)
    size = np.exp(sizes.normal(0.5, 0.7, (species, 1)))
    return design, noise.negative_binomial(size, size / (size + mean))


def jaxbugs_model(likelihood: str) -> Any:
    import jax.numpy as jnp

    import jaxbugs as jb
    from jaxbugs import dist

    slopes = {"beta": dist.Normal(0, 5, shape=4)}
    if likelihood == "poisson":
        return jb.Model(slopes, likelihood=lambda p, data: {"y": dist.Poisson(log_rate=data["X"] @ p["beta"])})
    return jb.Model(
        slopes | {"log_size": dist.Normal(0, 1.5)},
        likelihood=lambda p, data: {
            "y": dist.NegativeBinomial(log_mean=data["X"] @ p["beta"], size=jnp.exp(p["log_size"]))
        },
    )


def log_density_of(likelihood: str, design: np.ndarray) -> Callable[[Any, Any], Any]:
    """By hand, with every constant left out."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def log_density(y: Any, position: Any) -> Any:
        eta, prior = design @ position[:4], -jnp.sum(position[:4] ** 2) / 50
        if likelihood == "poisson":
            return prior + jnp.sum(y * eta - jnp.exp(eta))
        size = jnp.exp(position[4])
        counts = jax.lax.lgamma(y + size) + y * eta - (y + size) * jnp.log(size + jnp.exp(eta))
        return prior - position[4] ** 2 / 4.5 + jnp.sum(counts) + len(y) * (size * position[4] - jax.lax.lgamma(size))

    return log_density
