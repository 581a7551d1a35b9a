"""Judges draws against a reference posterior, in Monte Carlo errors."""

from collections.abc import Collection, Mapping
from statistics import NormalDist

import numpy as np

from jaxbugs.results.diagnostics import ess, split_chains

QUANTILES = {"q2.5": 0.025, "q50": 0.5, "q97.5": 0.975}
Node = Mapping[str, float]  # mean, sd and mcse_mean, and any of QUANTILES

_HEAVY_TAILS = 15  # the kurtosis from which the error of an sd cannot be estimated from the draws


def tolerance(comparisons: int) -> float:
    """4 errors; more where so many are compared that chance would exceed that in over one run in 500."""
    return max(4.0, NormalDist().inv_cdf(1 - 0.001 / comparisons))


def effective_size(draws: np.ndarray) -> float:
    return float(ess(split_chains(draws[None].astype(float)))[0])


def kurtosis(draws: np.ndarray) -> float:
    return float(np.mean((draws - draws.mean()) ** 4) / max(draws.var() ** 2, 1e-300))


def summarise(draws: np.ndarray) -> dict[str, float]:
    """Reference draws (chain, draw) as a node."""
    quantiles = {name: float(np.quantile(draws, probability)) for name, probability in QUANTILES.items()}
    error = draws.std() / np.sqrt(effective_size(draws))
    return {"mean": draws.mean(), "sd": draws.std(ddof=1), "mcse_mean": error, "kurtosis": kurtosis(draws), **quantiles}


def errors(draws: np.ndarray, node: Node, with_mean: bool = True) -> dict[str, float]:
    """The gaps in the mean and the quantiles of draws (chain, draw), counting the reference's own error."""
    gaps = {}
    if with_mean:
        error = np.hypot(draws.std() / np.sqrt(effective_size(draws)), node.get("mcse_mean") or 0.0)
        gaps["mean"] = (draws.mean() - node["mean"]) / max(error, 1e-9)
    for name, probability in QUANTILES.items():
        if name in node:
            # On the scale of probability, a quantile's error needs no estimate of the density.
            below = draws <= node[name]
            variance = probability * (1 - probability) * (1 / effective_size(below) + 1 / _reference_size(node))
            share = np.clip(probability, np.mean(draws < node[name]), below.mean())  # a count's quantile is a tie
            gaps[name] = (share - probability) / np.sqrt(variance)
    return gaps


def sd_error(draws: np.ndarray, node: Node) -> float:
    """The gap in the log of the sd."""
    size = effective_size((draws - draws.mean()) ** 2)
    # NUTS can estimate a mean better than independent draws do, but not a variance.
    variance = (max(kurtosis(draws), node.get("kurtosis", 3)) - 1) / 4 * (1 / size + 2 / _reference_size(node))
    return np.log(draws.std() / node["sd"]) / np.sqrt(variance)


def all_errors(
    draws: Mapping[str, np.ndarray], reference: Mapping[str, Node], heavy_tailed: Collection[str] = ()
) -> dict[tuple[str, str], float]:
    """The size of every gap, by label and figure. Heavy tails leave only quantiles, or a mean if none are known."""
    gaps = {}
    for label, node in reference.items():
        is_heavy = label in heavy_tailed or node.get("kurtosis", 3) > _HEAVY_TAILS
        found = errors(draws[label], node, with_mean=not is_heavy or "q50" not in node)
        if not is_heavy and node["sd"] > 0 and draws[label].std() > 0 and kurtosis(draws[label]) <= _HEAVY_TAILS:
            found["sd"] = sd_error(draws[label], node)
        gaps |= {(label, figure): float(np.nan_to_num(abs(gap), nan=np.inf)) for figure, gap in found.items()}
    return gaps


def _reference_size(node: Node) -> float:
    return (node["sd"] / node["mcse_mean"]) ** 2 if node.get("mcse_mean") else np.inf
