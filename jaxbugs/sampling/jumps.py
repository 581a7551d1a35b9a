"""Finds the coordinates in which a log density has steps, which a gradient cannot see."""

import numpy as np

from jaxbugs.sampling.cohort import Cohort
from jaxbugs.sampling.engine import Engine

_SEGMENTS = 20
_HALVINGS = 40


def find_jumps(engine: Engine, cohort: Cohort) -> np.ndarray:
    """For each data set and coordinate, whether the log density jumps by a finite amount along it.

    A segment near the chains is halved again and again, keeping the half whose change in log density the gradient
    explains less well. Only a jump survives that.
    """
    positions = cohort.state.position
    count, chains, size = positions.shape
    scatter = np.random.default_rng(0).normal(size=(_SEGMENTS, size)) * np.geomspace(0.3, 30, _SEGMENTS)[:, None]
    low = positions[:, np.arange(_SEGMENTS) % chains]
    high = positions[:, (np.arange(_SEGMENTS) + 1) % chains] + scatter * cohort.metric.scale
    discrete = {name: states[:, np.arange(_SEGMENTS) % chains] for name, states in cohort.discrete.items()}

    def evaluate(points: np.ndarray) -> np.ndarray:
        """Rows of position, gradient and log density."""
        state = engine.evaluate(cohort, points, discrete, cohort.centring).state
        return np.concatenate([points, state.gradient, state.log_density[..., None]], -1)

    def surprise(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            change, total = second - first, second + first
            unexplained = np.abs(change[..., -1] - np.sum(change[..., :size] * total[..., size:-1], -1) / 2)
            return np.where(np.isfinite(unexplained), unexplained / (1 + 1e-6 * np.abs(total[..., -1])), -1.0)

    low, high = evaluate(low), evaluate(high)
    for _ in range(_HALVINGS):
        middle = evaluate((low[..., :size] + high[..., :size]) / 2)
        lower_half = (surprise(low, middle) >= surprise(middle, high))[..., None]
        low, high = np.where(lower_half, low, middle), np.where(lower_half, middle, high)
    jumps = surprise(low, high) > 1e-3

    # Cross each tiny segment a few coordinates at a time, to see which one carries the jump.
    before, after = np.zeros((count, _SEGMENTS), int), np.full((count, _SEGMENTS), size)
    while jumps.any() and np.any(after - before > 1):
        split = (before + after) // 2
        partway = evaluate(np.where(np.arange(size) < split[..., None], high[..., :size], low[..., :size]))
        crossed = surprise(low, partway) >= surprise(partway, high)
        before, after = np.where(crossed, before, split), np.where(crossed, np.maximum(split, before + 1), after)
    return np.any(jumps[..., None] & (before[..., None] == np.arange(size)), 1)
