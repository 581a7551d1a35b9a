"""The functions of the BUGS language, each for NumPy's arrays and JAX's alike. Leading axes are those of the loops.

An invalid value is NaN, and every function hands it on. Only a branch that is not taken, and a product with an exact
zero, are rid of it.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.model.special import is_traced, log_with_flat_zero, namespace, sigmoid
from jaxbugs.model.supports import Shape

type Compute = Callable[..., AnyArray]

_EPSILON = np.finfo(float).eps
_REAL_LINE, _HALF_LINE, _UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
_FEW_CHOICES = 8


class Elementwise(NamedTuple):
    """A function of numbers. All but `compute` and `arity` say what can be known of it before it is computed."""

    compute: Compute
    arity: int = 1
    domain: tuple[float, float] = _REAL_LINE  # outside which it is invalid
    image: tuple[float, float] = _REAL_LINE
    is_increasing: bool = False
    is_exponential: bool = False  # in its last argument
    has_jumps: bool = False
    is_choice: bool = False  # its value is one of its arguments


class OfArrays(NamedTuple):
    """A function of whole vectors or matrices."""

    compute: Compute
    ranks: tuple[int, ...]  # the number of axes of each argument
    has_jumps: bool = False
    may_fail: bool = False  # for arguments that are valid numbers


class Reduction(NamedTuple):
    joiner: str  # the function that joins the results of several arguments
    neutral: float  # the value that changes nothing


def _from_numpy(name: str) -> Compute:
    return lambda *arrays: getattr(namespace(arrays), name)(*arrays)


def _from_scipy(name: str) -> Compute:
    def function(array: AnyArray) -> AnyArray:
        from scipy import special  # slow to import, and many models need none of it

        return getattr(jax.scipy.special if is_traced(array) else special, name)(array)

    return function


def _invalid_where_any_is(result: AnyArray, *arguments: AnyArray) -> AnyArray:
    is_invalid = functools.reduce(operator.or_, (argument != argument for argument in arguments))
    return namespace(result, is_invalid).where(is_invalid, np.nan, result)


def _truth(test: Compute) -> Compute:
    """1 where the test holds, and 0 where it does not."""
    return lambda *arrays: _invalid_where_any_is(test(*arrays).astype(float), *arrays)


def _comparison(test: Compute) -> Compute:
    """XLA rounds a quotient otherwise than NumPy does, which must not break a tie of replicates with the data."""

    def compare(first: AnyArray, second: AnyArray) -> AnyArray:
        if is_traced(first, second):
            is_tied = abs(first - second) < 8 * _EPSILON * abs(second)
            first = jnp.where(is_tied, second, first)
        return _truth(test)(first, second)

    return compare


def _rounding(name: str) -> Compute:
    """Likewise, a quotient that is whole must stay so."""

    def round_off(x: AnyArray) -> AnyArray:
        is_whole = _comparison(operator.eq)(x, x.round()) == 1
        return namespace(x).where(is_whole, x.round(), _from_numpy(name)(x))

    return round_off


def _both(first: AnyArray, second: AnyArray) -> AnyArray:
    """One false side decides, whatever the other is."""
    is_false = (first == 0) | (second == 0)
    return namespace(first, second).where(is_false, 0.0, _invalid_where_any_is(np.ones(()), first, second))


def _either(first: AnyArray, second: AnyArray) -> AnyArray:
    """One true side decides, whatever the other is."""
    is_true = (abs(first) > 0) | (abs(second) > 0)
    return namespace(first, second).where(is_true, 1.0, _invalid_where_any_is(np.zeros(()), first, second))


def _if_else(test: AnyArray, yes: AnyArray, no: AnyArray) -> AnyArray:
    return _invalid_where_any_is(namespace(test, yes, no).where(test != 0, yes, no), test)


def _absorbing_product(first: AnyArray, second: AnyArray) -> AnyArray:
    """As in JAGS, 0 times anything is 0: infinity and NaN too."""
    product = first * second
    is_absorbed = (product != product) & ((first == 0) | (second == 0))
    return namespace(product).where(is_absorbed, 0.0, product)


@jax.custom_jvp
def _general_power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """Its derivatives reuse the power, where JAX's would take another."""
    return jnp.power(base, exponent)


def _power_by_base(tangent: jax.Array, power: jax.Array, base: jax.Array, exponent: jax.Array) -> jax.Array:
    reciprocal = 1 / jnp.where(base == 0, 1.0, base)
    return tangent * jnp.where(base == 0, exponent == 1, exponent * power * reciprocal)


def _power_by_exponent(tangent: jax.Array, power: jax.Array, base: jax.Array, exponent: jax.Array) -> jax.Array:
    return tangent * (power * jnp.log(jnp.where(base > 0, base, 1.0)))


_general_power.defjvps(_power_by_base, _power_by_exponent)


def _power(base: AnyArray, exponent: AnyArray) -> AnyArray:
    if not is_traced(base, exponent):
        return np.power(base, exponent)
    if not is_traced(exponent) and exponent.size == 1:
        written = float(exponent.item())
        if written.is_integer() and abs(written) < 100:  # a few products are far cheaper than a power
            return (base ** int(written)).reshape(np.broadcast_shapes(base.shape, exponent.shape))
        if written == 0.5:  # as distances are often written
            return _root_with_flat_zero(base).reshape(np.broadcast_shapes(base.shape, exponent.shape))
    return _general_power(base, exponent)


@jax.custom_jvp
def _root_with_flat_zero(x: jax.Array) -> jax.Array:
    """The root of an exact 0, as in sqrt(z * v), stays 0 nearby, so it must not have an infinite slope."""
    return jnp.sqrt(x)


_root_with_flat_zero.defjvps(lambda tangent, root, x: tangent * (0.5 / jnp.where(x == 0, jnp.inf, root)))


def _sqrt(x: AnyArray) -> AnyArray:
    return _root_with_flat_zero(x) if is_traced(x) else np.sqrt(x)


def _log(x: AnyArray) -> AnyArray:
    return log_with_flat_zero(x) if is_traced(x) else np.log(x)


def _inverse_logit(x: AnyArray) -> AnyArray:
    return sigmoid(x) if is_traced(x) else _from_scipy("expit")(x)


def _cloglog(x: AnyArray) -> AnyArray:
    xp = namespace(x)
    return xp.log(-xp.log1p(-x))


def _inverse_cloglog(x: AnyArray) -> AnyArray:
    xp = namespace(x)
    return -xp.expm1(-xp.exp(x))


def _log_gamma(x: AnyArray) -> AnyArray:
    """JAGS refuses a negative argument, where SciPy gives the log of the absolute value."""
    return namespace(x).where(x < 0, np.nan, _from_scipy("gammaln")(x))


def _round_to_digits(x: AnyArray, digits: AnyArray) -> AnyArray:
    scale = 10.0**digits
    return namespace(x, digits).round(x * scale) / scale


def _test(compute: Compute, arity: int = 2, has_jumps: bool = False) -> Elementwise:
    return Elementwise(compute, arity, image=_UNIT, has_jumps=has_jumps)


_TRIGONOMETRY = {
    "sin": Elementwise(_from_numpy("sin"), image=(-1.0, 1.0)),
    "cos": Elementwise(_from_numpy("cos"), image=(-1.0, 1.0)),
    "tan": Elementwise(_from_numpy("tan")),
    "sinh": Elementwise(_from_numpy("sinh"), is_increasing=True, is_exponential=True),
    "cosh": Elementwise(_from_numpy("cosh"), image=(1.0, np.inf), is_exponential=True),
    "tanh": Elementwise(_from_numpy("tanh"), is_increasing=True),
    "arcsin": Elementwise(_from_numpy("arcsin"), domain=(-1.0, 1.0), is_increasing=True),
    "arccos": Elementwise(_from_numpy("arccos"), domain=(-1.0, 1.0), image=(0.0, np.pi)),
    "arctan": Elementwise(_from_numpy("arctan"), is_increasing=True),
    "arcsinh": Elementwise(_from_numpy("arcsinh"), is_increasing=True),
    "arccosh": Elementwise(_from_numpy("arccosh"), domain=(1.0, np.inf), is_increasing=True),
    "arctanh": Elementwise(_from_numpy("arctanh"), domain=(-1.0, 1.0), is_increasing=True),
}

# The product that BUGS writes as *, wherever an operand may not be finite. No model can spell this name.
ABSORBING_PRODUCT = "absorbing *"

ELEMENTWISE: dict[str, Elementwise] = {
    "+": Elementwise(operator.add, 2),
    "-": Elementwise(operator.sub, 2),
    "*": Elementwise(operator.mul, 2),
    ABSORBING_PRODUCT: Elementwise(_absorbing_product, 2),
    "/": Elementwise(operator.truediv, 2),
    "^": Elementwise(_power, 2, is_exponential=True),
    "pow": Elementwise(_power, 2, is_exponential=True),
    "neg": Elementwise(operator.neg),
    "abs": Elementwise(_from_numpy("abs"), image=_HALF_LINE),
    "exp": Elementwise(_from_numpy("exp"), is_increasing=True, is_exponential=True),
    "log": Elementwise(_log, domain=_HALF_LINE, is_increasing=True),
    "sqrt": Elementwise(_sqrt, domain=_HALF_LINE, is_increasing=True),
    "loggam": Elementwise(_log_gamma, domain=_HALF_LINE),
    "logfact": Elementwise(lambda x: _log_gamma(x + 1), domain=(-1.0, np.inf)),
    "logit": Elementwise(_from_scipy("logit"), domain=_UNIT),
    "probit": Elementwise(_from_scipy("ndtri"), domain=_UNIT),
    "cloglog": Elementwise(_cloglog, domain=_UNIT),
    "ilogit": Elementwise(_inverse_logit, image=_UNIT),
    "phi": Elementwise(_from_scipy("ndtr"), image=_UNIT),
    "icloglog": Elementwise(_inverse_cloglog, image=_UNIT),
    **_TRIGONOMETRY,
    **{name.replace("arc", "a"): function for name, function in _TRIGONOMETRY.items()},
    "round": Elementwise(lambda x: namespace(x).floor(x + 0.5), is_increasing=True, has_jumps=True),
    "trunc": Elementwise(_rounding("trunc"), is_increasing=True, has_jumps=True),
    "floor": Elementwise(_rounding("floor"), is_increasing=True, has_jumps=True),
    "dround": Elementwise(_round_to_digits, 2, has_jumps=True),
    "step": _test(_truth(lambda x: x >= 0), 1, has_jumps=True),
    "<": _test(_comparison(operator.lt), has_jumps=True),
    "<=": _test(_comparison(operator.le), has_jumps=True),
    ">": _test(_comparison(operator.gt), has_jumps=True),
    ">=": _test(_comparison(operator.ge), has_jumps=True),
    "==": _test(_comparison(operator.eq)),
    "!=": _test(_comparison(operator.ne)),
    "equals": _test(_truth(lambda x, y: abs(x - y) < 16 * _EPSILON)),
    "nearly": _test(_truth(lambda x, y: abs(x - y) < 1e-6)),  # OpenBUGS's equals
    "!": _test(_truth(lambda x: x == 0), 1),
    "&&": _test(_both),
    "||": _test(_either),
    "ifelse": Elementwise(_if_else, 3, is_choice=True),
    "pmax": Elementwise(_from_numpy("maximum"), 2, is_choice=True),
    "pmin": Elementwise(_from_numpy("minimum"), 2, is_choice=True),
}

REDUCTIONS = {
    "sum": Reduction("+", 0.0),
    "prod": Reduction("*", 1.0),
    "max": Reduction("pmax", -np.inf),
    "min": Reduction("pmin", np.inf),
}


def _inner_product(first: AnyArray, second: AnyArray) -> AnyArray:
    for rows, vector in ((first, second), (second, first)):
        if vector.size == vector.shape[-1]:  # the same in every instance, so one matrix product serves
            return rows @ vector.ravel()
    return (first * second).sum(-1)


def _interpolate(point: AnyArray, knots: AnyArray, heights: AnyArray) -> AnyArray:
    xp = namespace(point, knots, heights)
    share_covered = xp.clip((point[..., None] - knots[..., :-1]) / xp.diff(knots), 0, 1)
    return heights[..., 0] + (share_covered * xp.diff(heights)).sum(-1)


def _log_determinant(matrix: AnyArray) -> AnyArray:
    xp = namespace(matrix)
    sign, log_size = xp.linalg.slogdet(matrix)
    return xp.where(sign < 0, np.nan, log_size)


def _inverse(matrix: AnyArray) -> AnyArray:
    if is_traced(matrix):
        return jnp.linalg.inv(matrix)
    # NumPy would refuse all the matrices for the sake of one.
    is_regular = (np.linalg.slogdet(matrix)[1] > -np.inf)[..., None, None]
    inverses = np.linalg.inv(np.where(is_regular, matrix, np.eye(matrix.shape[-1])))
    return np.where(is_regular, inverses, np.nan)


def _sort(vector: AnyArray) -> AnyArray:
    return _invalid_where_any_is(namespace(vector).sort(vector), vector.max(-1, keepdims=True))


def _order(vector: AnyArray) -> AnyArray:
    places = namespace(vector).argsort(vector, stable=True) + 1.0
    return _invalid_where_any_is(places, vector.max(-1, keepdims=True))


def _interval_number(value: AnyArray, cuts: AnyArray) -> AnyArray:
    return _truth(operator.gt)(value[..., None], cuts).sum(-1)


OF_ARRAYS: dict[str, OfArrays] = {
    "inprod": OfArrays(_inner_product, (1, 1)),
    "interp.lin": OfArrays(_interpolate, (0, 1, 1)),
    "logdet": OfArrays(_log_determinant, (2,), may_fail=True),
    "inverse": OfArrays(_inverse, (2,)),
    "t": OfArrays(lambda matrix: matrix.mT, (2,)),
    "%*%": OfArrays(operator.matmul, (2, 2)),
    "sort": OfArrays(_sort, (1,)),
    "order": OfArrays(_order, (1,), has_jumps=True),
    "rank": OfArrays(lambda vector: _order(_order(vector)), (1,), has_jumps=True),
    "dinterval": OfArrays(_interval_number, (0, 1), has_jumps=True),
}


def named(name: str) -> Elementwise | OfArrays:
    return ELEMENTWISE[name] if name in ELEMENTWISE else OF_ARRAYS[name]


def call(name: str, *arrays: AnyArray) -> AnyArray:
    return named(name).compute(*arrays)


def reduce(name: str, rank: int, array: AnyArray) -> AnyArray:
    """Over the last `rank` axes."""
    return getattr(array, name)(tuple(range(-rank, 0)))


def recast(rank: int, event: Shape, array: AnyArray) -> AnyArray:
    """The last `rank` axes in the shape `event`, filled first index fastest as in JAGS."""
    leading = array.ndim - rank

    def reversed_event(array: AnyArray) -> AnyArray:
        if array.ndim - leading < 2:
            return array
        return array.transpose(*range(leading), *range(array.ndim - 1, leading - 1, -1))

    return reversed_event(reversed_event(array).reshape(array.shape[:leading] + event[::-1]))


def join(*vectors: AnyArray) -> AnyArray:
    xp = namespace(vectors)
    leading = np.broadcast_shapes(*(vector.shape[:-1] for vector in vectors))
    return xp.concatenate([xp.broadcast_to(vector, (*leading, vector.shape[-1])) for vector in vectors], -1)


def take(rank: int, table: AnyArray, index: AnyArray) -> AnyArray:
    """Entry `index`, counted from 1, of the axis before the last `rank` ones; NaN if there is none."""
    xp = namespace(table, index)
    axis = table.ndim - rank - 1
    size = table.shape[axis]
    index = index.reshape(index.shape + (1,) * rank)
    if size <= _FEW_CHOICES:  # selects fuse with what follows, and their gradient needs no scatter
        result: Any = np.nan
        for place in range(size):
            entry = table[(slice(None),) * axis + (place,)]
            result = xp.where(index == place + 1, entry, result)
        return result
    is_valid = (index >= 1) & (index <= size) & (index == xp.floor(index))
    places = xp.where(is_valid, index - 1, 0).astype(np.int32)
    entries = xp.take_along_axis(table, xp.expand_dims(places, axis), axis).squeeze(axis)
    return xp.where(is_valid, entries, np.nan)
