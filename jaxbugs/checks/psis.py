"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for many observations at once."""

import math

import numpy as np

from jaxbugs.checks.streaming import Largest, LogSum

_SHORTEST_TAIL = 5
_FACTORS = 8  # multiplied together before one log is taken


def tail_length(count: int, efficiency: float) -> int:
    return math.floor(3 * math.sqrt(count / efficiency)) if count * efficiency > 225 else count // 5


class Psis:
    """Reduces pointwise log-likelihoods to each one's leave-one-out log density and its Pareto k.

    Outside the tail a weight times its likelihood is 1, so of those draws only the weights' sum is held.
    """

    def __init__(self, count: int, tail: int) -> None:
        self.count, self.tail = count, tail
        self.body = LogSum()
        self.largest = Largest(tail + 1, self.body)

    def add(self, values: np.ndarray) -> None:
        self.largest.add(-values)

    def result(self) -> np.ndarray:
        ratios = self.largest.result()
        top = ratios[:, -1]
        ratios = ratios - top[:, None]
        cutoff, raw = np.exp(ratios[:, :1]), np.exp(ratios[:, 1:])
        k, smoothed = np.full(len(raw), np.inf), raw
        if self.tail >= _SHORTEST_TAIL:
            k, scale = fit_pareto(raw - cutoff)
            log_survival = np.log1p(-(np.arange(self.tail) + 0.5) / self.tail)
            quantiles = np.minimum(cutoff + (scale / k)[:, None] * np.expm1(-k[:, None] * log_survival), 1)
            smoothed = np.where(np.isfinite(k)[:, None], quantiles, raw)
            # A tail cannot be fitted if it is flat, which is harmless, or if one draw outweighs all others.
            k = np.where(np.isfinite(k), k, np.where(ratios[:, 0] > -10, 0.0, np.inf))
        gains = LogSum()
        gains.add(np.where(smoothed == raw, 0, np.log(smoothed) - ratios[:, 1:]))
        weight = np.exp(self.body.total - top) + cutoff[:, 0] + smoothed.sum(1)
        return np.column_stack([np.logaddexp(gains.total, np.log(self.count - self.tail)) - np.log(weight) - top, k])


def fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale of each sorted row, by Zhang and Stephens (2009), with the shape shrunk towards 0.5."""
    rows, length = excess.shape
    candidates = 30 + int(math.sqrt(length))
    quartile = excess[:, int(length / 4 + 0.5) - 1]
    grid = 1 / excess[:, -1] + (1 - np.sqrt(candidates / (np.arange(candidates) + 0.5)))[:, None] / (3 * quartile)
    padded = np.pad(excess, ((0, 0), (0, -length % _FACTORS))).reshape(rows, _FACTORS, -1)
    shapes = np.empty_like(grid)
    for shape, rate in zip(shapes, grid, strict=True):
        factors = 1 - rate[:, None, None] * padded
        shape[:] = np.log(factors.prod(1)).sum(1)
        if (overflowed := np.isinf(shape)).any():
            shape[overflowed] = np.log(factors[overflowed]).sum((1, 2))
    shapes /= length
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(0))
    rate = (grid * weights).sum(0) / weights.sum(0)
    k = np.where(quartile > excess[:, 0], np.log1p(-rate[:, None] * excess).mean(1), np.nan)
    return (length * k + 5) / (length + 10), -k / rate
