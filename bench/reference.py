"""Judges draws against an example's reference posterior, in Monte Carlo errors."""

import json
import re
from statistics import NormalDist
from typing import Any

import numpy as np

import jaxbugs as jb
from bench.harness import ROOT
from jaxbugs.results.diagnostics import ess, split_chains

QUANTILES = {"q2.5": 0.025, "q50": 0.5, "q97.5": 0.975}


def load_example(name: str) -> tuple[jb.Model, dict[str, np.ndarray], dict[str, Any]]:
    """An example's model, data and reference."""
    folder = ROOT / "models" / name
    model = jb.load_model(folder)
    return model, jb.read_data(folder / "data.json"), json.loads((folder / "reference.json").read_text())


def from_zero(label: str) -> str:
    """A BUGS label, such as theta[1,2], as Python counts it."""
    return re.sub(r"\d+(?=[,\]])", lambda match: str(int(match[0]) - 1), label)


def tolerance(comparisons: int) -> float:
    """4 errors; more where so many are compared that chance would exceed that in over one run in 500."""
    return max(4.0, NormalDist().inv_cdf(1 - 0.001 / comparisons))


def effective_size(draws: np.ndarray) -> float:
    return float(ess(split_chains(draws[None].astype(float)))[0])


def errors(draws: np.ndarray, node: dict[str, float], with_mean: bool = True) -> dict[str, float]:
    """The gaps between draws (chain, draw) and a reference node, counting the reference's own error."""
    own_error = node.get("mcse_mean") or 0.0
    reference_size = (node["sd"] / own_error) ** 2 if own_error else np.inf
    gaps = {}
    if with_mean:
        gaps["mean"] = (draws.mean() - node["mean"]) / np.hypot(draws.std() / np.sqrt(effective_size(draws)), own_error)
    for name, probability in QUANTILES.items():
        if name in node:
            # On the scale of probability, a quantile's error needs no estimate of the density.
            below = draws <= node[name]
            variance = probability * (1 - probability) * (1 / effective_size(below) + 1 / reference_size)
            gaps[name] = (below.mean() - probability) / np.sqrt(variance)
    return gaps
