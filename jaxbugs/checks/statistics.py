"""The built-in test statistics. Each reduces the last axis; those that take `mean` get the expected values."""

import functools
import inspect
from collections.abc import Callable

import numpy as np

from jaxbugs.errors import InputError, require_probability, unknown_name


def _chi_squared(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    if (mean < 0).any():
        raise InputError('"chi_squared" divides by the expected value, which is negative here. Use "sum_of_squares".')
    return np.where(y == mean, 0, (y - mean) ** 2 / mean).sum(-1)


BUILT_IN: dict[str, Callable[..., np.ndarray]] = {
    "mean": lambda y: y.mean(-1),
    "sd": lambda y: np.sqrt(y.var(-1) * y.shape[-1] / np.float64(y.shape[-1] - 1)),
    "cv": lambda y: BUILT_IN["sd"](y) / y.mean(-1),
    "min": lambda y: y.min(-1),
    "max": lambda y: y.max(-1),
    "quantile": lambda y, q: np.quantile(y, q, -1),
    "zeros": lambda y: (y == 0).mean(-1),
    "sum_of_squares": lambda y, mean: ((y - mean) ** 2).sum(-1),
    "chi_squared": _chi_squared,
    "freeman_tukey": lambda y, mean: ((np.sqrt(y) - np.sqrt(mean)) ** 2).sum(-1),
}


def built_in(name: str, q: float) -> Callable[..., np.ndarray]:
    spelling = name.lower().replace("-", "_").replace(" ", "_")
    if spelling not in BUILT_IN:
        raise unknown_name("statistic", name, BUILT_IN)
    statistic = BUILT_IN[spelling]
    return functools.partial(statistic, q=require_probability("q", q)) if spelling == "quantile" else statistic


def takes_mean(statistic: Callable[..., object]) -> bool:
    return "mean" in inspect.signature(statistic).parameters
