"""The functions of the BUGS language at one turn of a loop, as JAGS defines them.

Where JAGS stops at an invalid argument, the result is NaN. That spreads through everything but a product with an
exact zero and the unused side of `ifelse`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

type Numbers = Any  # a float, or an array with no axis of length 1


def flat(*values: Numbers) -> np.ndarray:
    """All the numbers in JAGS's order, with the first index fastest."""
    return np.concatenate([np.ravel(value, "F") for value in values])


def _multiply(left: Numbers, right: Numbers) -> Numbers:
    if isinstance(left, float) and isinstance(right, float):
        return 0.0 if left == 0 or right == 0 else left * right
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _truth(test: Callable[..., Any]) -> Callable[..., Numbers]:
    def function(*values: Numbers) -> Numbers:
        is_invalid = sum(np.isnan(value) for value in values)
        return np.where(is_invalid, np.nan, test(*values))

    return function


def _if_else(test: Numbers, yes: Numbers, no: Numbers) -> Numbers:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _repeat(values: Numbers, times: Numbers) -> np.ndarray:
    if np.ndim(times):
        return np.repeat(flat(values), times.astype(int))
    return np.tile(flat(values), int(times))


def _matrix_product(left: Numbers, right: Numbers) -> Numbers:
    return np.atleast_1d(left) @ np.atleast_1d(right)


def _order(values: Numbers) -> np.ndarray:
    return np.argsort(flat(values), stable=True) + 1.0


_TRIGONOMETRY = [
    prefix + name + suffix for prefix in ("", "arc") for name in ("sin", "cos", "tan") for suffix in ("", "h")
]
FUNCTIONS: dict[str, Callable[..., Numbers]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _multiply,
    "/": np.divide,
    "^": np.power,
    "pow": np.power,
    "neg": operator.neg,
    ":": lambda first, last: np.arange(first, last + 1),
    "<": _truth(operator.lt),
    "<=": _truth(operator.le),
    ">": _truth(operator.gt),
    ">=": _truth(operator.ge),
    "==": _truth(operator.eq),
    "!=": _truth(operator.ne),
    "&&": _truth(np.logical_and),
    "||": _truth(np.logical_or),
    "!": _truth(np.logical_not),
    "step": _truth(lambda x: x >= 0),
    "equals": _truth(lambda x, y: abs(x - y) < 16 * np.finfo(float).eps),
    "ifelse": _if_else,
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "trunc", *_TRIGONOMETRY)},
    **{name.replace("arc", "a"): getattr(np, name) for name in _TRIGONOMETRY},
    "round": lambda x: np.floor(x + 0.5),
    "logit": special.logit,
    "ilogit": special.expit,
    "probit": special.ndtri,
    "phi": special.ndtr,
    "cloglog": lambda x: np.log(-np.log1p(-x)),
    "icloglog": lambda x: -np.expm1(-np.exp(x)),
    "loggam": special.gammaln,
    "logfact": lambda x: special.gammaln(x + 1),
    "sum": lambda *values: flat(*values).sum(),
    "prod": lambda *values: flat(*values).prod(),
    "min": lambda *values: flat(*values).min(),
    "max": lambda *values: flat(*values).max(),
    "mean": np.mean,
    "sd": lambda values: np.std(values, ddof=1),
    "inprod": lambda left, right: flat(left) @ flat(right),
    "length": np.size,
    "dim": lambda values: np.array(np.shape(values) or [1]),
    "c": flat,
    "rep": _repeat,
    "sort": lambda values: np.sort(flat(values)),
    "order": _order,
    "rank": lambda values: _order(_order(values)),
    "interp.lin": lambda point, knots, values: np.interp(point, flat(knots), flat(values)),
    "t": np.transpose,
    "%*%": _matrix_product,
    "inverse": lambda matrix: np.linalg.inv(np.atleast_2d(matrix)),
    "logdet": lambda matrix: np.linalg.slogdet(np.atleast_2d(matrix))[1],
}
