"""Reference posteriors for the first species, by importance sampling, which shares nothing with any engine."""

import functools

import jax
import numpy as np
from scipy import optimize, stats

from oracles.monte_carlo import QUANTILES, Node, all_errors, tolerance
from oracles.species import log_density_of, simulate

CHECKED = 10  # species
_PROPOSALS = 100_000


@functools.cache
def reference(likelihood: str, species: int) -> dict[str, Node]:
    design, counts = simulate(species)
    log_density, nodes = log_density_of(likelihood, design), {}
    loss = jax.jit(jax.value_and_grad(lambda position, y: -log_density(y, position)))
    at_each = jax.jit(jax.vmap(log_density, (None, 0)))
    for number, y in enumerate(counts.astype(float)):
        mode = optimize.minimize(loss, np.zeros(4 + (likelihood != "poisson")), (y,), jac=True)
        centre, spread = mode.x, mode.hess_inv
        for stage in range(3):  # each proposal is fitted to the weights of the one before
            proposal = stats.multivariate_t(centre, spread, df=4, seed=stage)
            logs = np.nan_to_num(at_each(y, points := proposal.rvs(_PROPOSALS)), nan=-np.inf) - proposal.logpdf(points)
            weights = np.exp(logs - logs.max())
            centre, spread = np.average(points, 0, weights), np.cov(points.T, aweights=weights)
        size = weights.sum() ** 2 / np.sum(weights**2)
        for place, sd in enumerate(np.sqrt(np.diag(spread))):
            quantiles = np.quantile(points[:, place], list(QUANTILES.values()), weights=weights, method="inverted_cdf")
            figures = {"mean": centre[place], "sd": sd, "mcse_mean": sd / np.sqrt(size)}
            nodes[f"{number} {place}"] = figures | dict(zip(QUANTILES, quantiles, strict=True))
    return nodes


def judge_draws(likelihood: str, draws: np.ndarray) -> dict[str, object]:
    """Of the first species' draws, as (species, chain, draw, parameter)."""
    named = {f"{number} {place}": own[..., place] for number, own in enumerate(draws) for place in range(own.shape[-1])}
    gaps = all_errors(named, reference(likelihood, len(draws))).values()
    return {"verdict": "right" if max(gaps) <= tolerance(len(gaps)) else "WRONG", "worst error": max(gaps)}
