"""The functions of the BUGS language, each for NumPy arrays and JAX's alike. Leading axes are those of the loops."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.model.special import Array, is_traced, log_with_flat_zero, namespace, sigmoid


def _plain(name: str) -> Callable[..., Array]:
    return lambda *arrays: getattr(namespace(arrays), name)(*arrays)


def _special(name: str) -> Callable[..., Array]:
    def function(array: Array) -> Array:
        from scipy import special

        return getattr(jax.scipy.special if is_traced(array) else special, name)(array)

    return function


def _truth(test: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *arrays: test(*arrays).astype(float)


def _comparison(test: Callable[..., Array]) -> Callable[..., Array]:
    """XLA rounds a quotient otherwise than NumPy does, which must not break a tie of replicates with the data."""

    def compare(first: Array, second: Array) -> Array:
        if is_traced(first, second):
            first = jnp.where(abs(first - second) < 8 * np.finfo(float).eps * abs(second), second, first)
        return test(first, second).astype(float)

    return compare


def _rounding(name: str) -> Callable[..., Array]:
    """Likewise, a quotient that is whole must stay so."""
    is_equal = _comparison(operator.eq)
    return lambda x: namespace(x).where(is_equal(x, x.round()) == 1, x.round(), _plain(name)(x))


@jax.custom_jvp
def _general_power(base: Array, exponent: Array) -> Array:
    """Its derivatives reuse the power, where JAX's would take another."""
    return jnp.power(base, exponent)


def _power_by_base(tangent: Array, power: Array, base: Array, exponent: Array) -> Array:
    return tangent * jnp.where(base == 0, exponent == 1, exponent * power * (1 / jnp.where(base == 0, 1.0, base)))


_general_power.defjvps(
    _power_by_base, lambda tangent, power, base, _: tangent * (power * jnp.log(jnp.where(base > 0, base, 1.0)))
)


def _power(base: Array, exponent: Array) -> Array:
    if is_traced(base) and not is_traced(exponent) and (power := exponent.item()) == int(power) and abs(power) < 100:
        return (base ** int(power)).reshape(np.broadcast_shapes(base.shape, exponent.shape))
    return _general_power(base, exponent) if is_traced(base, exponent) else np.power(base, exponent)


def log(array: Array) -> Array:
    return log_with_flat_zero(array) if is_traced(array) else np.log(array)


def ilogit(array: Array) -> Array:
    return sigmoid(array) if is_traced(array) else _special("expit")(array)


_TRIGONOMETRY = [
    prefix + name + suffix for prefix in ("", "arc") for name in ("sin", "cos", "tan") for suffix in ("", "h")
]
_OF_ONE: dict[str, Callable[..., Array]] = {
    **{name: _plain(name) for name in ("abs", "exp", "sqrt", *_TRIGONOMETRY)},
    **{name: _rounding(name) for name in ("trunc", "floor")},
    **{name.replace("arc", "a"): _plain(name) for name in _TRIGONOMETRY},
    "neg": lambda x: -x,
    "!": _truth(lambda x: x == 0),
    "step": _truth(lambda x: x >= 0),
    "round": lambda x: namespace(x).floor(x + 0.5),
    "log": log,
    "logit": _special("logit"),
    "ilogit": ilogit,
    "probit": _special("ndtri"),
    "phi": _special("ndtr"),
    "cloglog": lambda x: namespace(x).log(-namespace(x).log1p(-x)),
    "icloglog": lambda x: -namespace(x).expm1(-namespace(x).exp(x)),
    "loggam": _special("gammaln"),
    "logfact": lambda x: _special("gammaln")(x + 1),
}
_OF_TWO: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "pow": _power,
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "&&": _truth(lambda x, y: (x != 0) & (y != 0)),
    "||": _truth(lambda x, y: (x != 0) | (y != 0)),
    "equals": _truth(lambda x, y: abs(x - y) < 16 * np.finfo(float).eps),
    "nearly": _truth(lambda x, y: abs(x - y) < 1e-6),  # OpenBUGS's equals
    "pmax": _plain("maximum"),
    "pmin": _plain("minimum"),
    "dround": lambda x, digits: namespace(x, digits).round(x * 10.0**digits) / 10.0**digits,
}
# With the number of arguments.
ELEMENTWISE: dict[str, tuple[Callable[..., Array], int]] = {
    **{name: (function, 1) for name, function in _OF_ONE.items()},
    **{name: (function, 2) for name, function in _OF_TWO.items()},
    "ifelse": (lambda test, yes, no: namespace(test, yes, no).where(test != 0, yes, no), 3),
}
# With what joins the results of several arguments, and the value that changes nothing.
REDUCTIONS = {"sum": ("+", 0.0), "prod": ("*", 1.0), "max": ("pmax", -np.inf), "min": ("pmin", np.inf)}


def _inner_product(first: Array, second: Array) -> Array:
    for rows, single in ((first, second), (second, first)):
        if single.size == single.shape[-1]:
            return rows @ single.ravel()
    return (first * second).sum(-1)


def _interpolate(point: Array, knots: Array, values: Array) -> Array:
    xp = namespace(point, knots, values)
    covered = xp.clip((point[..., None] - knots[..., :-1]) / xp.diff(knots), 0, 1)
    return values[..., 0] + (covered * xp.diff(values)).sum(-1)


def _inverse(matrix: Array) -> Array:
    xp = namespace(matrix)
    if xp is np and not np.all(np.linalg.slogdet(matrix)[1] > -np.inf):
        return np.full(matrix.shape, np.nan)
    return xp.linalg.inv(matrix)


def _order(vector: Array) -> Array:
    return namespace(vector).argsort(vector, stable=True) + 1.0


# With the number of axes that each argument has.
OF_ARRAYS: dict[str, tuple[Callable[..., Array], tuple[int, ...]]] = {
    "inprod": (_inner_product, (1, 1)),
    "interp.lin": (_interpolate, (0, 1, 1)),
    "logdet": (lambda matrix: namespace(matrix).linalg.slogdet(matrix)[1], (2,)),
    "inverse": (_inverse, (2,)),
    "t": (lambda matrix: matrix.mT, (2,)),
    "%*%": (operator.matmul, (2, 2)),
    "sort": (_plain("sort"), (1,)),
    "order": (_order, (1,)),
    "rank": (lambda vector: _order(_order(vector)), (1,)),
    "dinterval": (lambda value, cuts: (value[..., None] > cuts).sum(-1).astype(float), (0, 1)),
}


def call(name: str, *arrays: Array) -> Array:
    table: Any = ELEMENTWISE if name in ELEMENTWISE else OF_ARRAYS
    return table[name][0](*arrays)


def reduce(name: str, rank: int, array: Array) -> Array:
    return getattr(array, name)(tuple(range(-rank, 0)))


def recast(rank: int, event: tuple[int, ...], array: Array) -> Array:
    """The last `rank` axes in another shape, filled first index fastest as in JAGS."""
    leading = array.ndim - rank
    flipped = array.transpose(*range(leading), *range(array.ndim - 1, leading - 1, -1)) if rank > 1 else array
    shaped = flipped.reshape(array.shape[:leading] + event[::-1])
    return shaped.transpose(*range(leading), *range(shaped.ndim - 1, leading - 1, -1)) if len(event) > 1 else shaped


def join(*vectors: Array) -> Array:
    xp, leading = namespace(vectors), np.broadcast_shapes(*(vector.shape[:-1] for vector in vectors))
    return xp.concatenate([xp.broadcast_to(vector, (*leading, vector.shape[-1])) for vector in vectors], -1)


def take(rank: int, table: Array, index: Array) -> Array:
    """Entry `index`, counted from 1, of the axis before the last `rank` ones; NaN if there is none."""
    xp, axis = namespace(table, index), table.ndim - rank - 1
    index, size = index.reshape(index.shape + (1,) * rank), table.shape[axis]
    if size <= 8:  # selects fuse with what follows, and their gradient needs no scatter
        result = np.nan
        for place in range(size):
            result = xp.where(index == place + 1, table[(slice(None),) * axis + (place,)], result)
        return result
    valid = (index >= 1) & (index <= size) & (index == xp.floor(index))
    places = xp.expand_dims(xp.where(valid, index - 1, 0).astype(np.int32), axis)
    return xp.where(valid, xp.take_along_axis(table, places, axis).squeeze(axis), np.nan)
