"""Finds the coordinates in which a log density has steps, which a gradient cannot see."""

from collections.abc import Callable

import numpy as np

from jaxbugs.sampling.cohort import Cohort, put, take
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.kernels.base import State

_SEGMENTS = 20
_HALVINGS = 40
_LEAST_JUMP = 1e-3  # in log density


def find_jumps(engine: Engine, cohort: Cohort) -> np.ndarray:
    """(data set, coordinate): whether the log density jumps by a finite amount along it.

    A segment near the chains is halved again and again, keeping the half whose change in log density the gradient
    explains less well. Only a jump survives that.
    """
    positions = cohort.state.position
    _, chains, size = positions.shape
    chain = np.arange(_SEGMENTS) % chains
    discrete = {name: states[:, chain] for name, states in cohort.state.discrete.items()}

    def evaluate(points: np.ndarray) -> State:
        return engine.evaluate(cohort, points, discrete, cohort.centring).state._replace(position=points)

    lengths = np.geomspace(0.3, 30, _SEGMENTS)[:, None]
    offsets = np.random.default_rng(0).normal(size=(_SEGMENTS, size)) * lengths
    start = evaluate(positions[:, chain])
    end = evaluate(positions[:, (chain + 1) % chains] + offsets * cohort.metric.scale)
    for _ in range(_HALVINGS):
        middle = evaluate((start.position + end.position) / 2)
        in_first_half = _unexplained(start, middle) >= _unexplained(middle, end)
        start = put(start, ~in_first_half, take(middle, ~in_first_half))
        end = put(end, in_first_half, take(middle, in_first_half))

    has_jump = _unexplained(start, end) > _LEAST_JUMP
    if not has_jump.any():
        return np.zeros((cohort.size, size), bool)
    carries_jump = _jumping_coordinate(evaluate, start, end)[..., None] == np.arange(size)
    return np.any(has_jump[..., None] & carries_jump, 1)


def _unexplained(start: State, end: State) -> np.ndarray:
    """(data set, segment): the change in log density that the trapezoid rule misses, or -1 if it is not finite."""
    with np.errstate(all="ignore"):
        expected = np.sum((end.position - start.position) * (end.gradient + start.gradient), -1) / 2
        missed = np.abs(end.log_density - start.log_density - expected)
        allowance_for_rounding = 1 + 1e-6 * np.abs(end.log_density + start.log_density)
        return np.where(np.isfinite(missed), missed / allowance_for_rounding, -1.0)


def _jumping_coordinate(evaluate: Callable[[np.ndarray], State], start: State, end: State) -> np.ndarray:
    """(data set, segment): found by bisection, crossing each tiny segment in its leading coordinates only."""
    size = start.position.shape[-1]
    lower = np.zeros(start.log_density.shape, int)
    upper = np.full(start.log_density.shape, size)
    while np.any(upper - lower > 1):
        split = (lower + upper) // 2
        partway = evaluate(np.where(np.arange(size) < split[..., None], end.position, start.position))
        has_crossed = _unexplained(start, partway) >= _unexplained(partway, end)
        upper = np.where(has_crossed, np.maximum(split, lower + 1), upper)
        lower = np.where(has_crossed, lower, split)
    return lower
