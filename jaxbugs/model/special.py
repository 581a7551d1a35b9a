"""Special functions that `jax.scipy` lacks, computes imprecisely, or differentiates slowly."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from jax.typing import ArrayLike

_SHIFT = 8  # Stirling's series is good to 1e-14 from here up
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def is_traced(*values: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def namespace(*values: object) -> Any:
    """NumPy for concrete values, since every eager `jnp` call compiles a program of its own."""
    return jnp if is_traced(*values) else np


def as_float(value: ArrayLike) -> jax.Array:
    return namespace(value).asarray(value, dtype=float)


def _stirling_tail(x: jax.Array) -> jax.Array:
    inverse = 1 / x
    total: jax.Array | float = _STIRLING[-1]
    for coefficient in _STIRLING[-2::-1]:
        total = total * inverse * inverse + coefficient
    return total * inverse


def _digamma_remainder(x: jax.Array) -> jax.Array:
    """digamma(x) - log(x + _SHIFT), for x > 0."""
    inverse = 1 / (x + _SHIFT)
    total: jax.Array | float = 0.0
    for order in range(len(_STIRLING) - 1, -1, -1):
        total = (total - (2 * order + 1) * _STIRLING[order]) * (inverse * inverse)
    # Pairs of reciprocals share a division: 1/(x + i) + 1/(x + 7 - i).
    pairs = sum(1 / ((x + i) * (x + (_SHIFT - 1 - i))) for i in range(_SHIFT // 2))
    return total - 0.5 * inverse - (2 * x + (_SHIFT - 1)) * pairs


@jax.custom_jvp
def log_gamma(x: jax.Array) -> jax.Array:
    """`gammaln` for x > 0, whose derivative skips the costly reflection formula."""
    return special.gammaln(x)


log_gamma.defjvps(lambda tangent, _, x: tangent * (jnp.log(x + _SHIFT) + _digamma_remainder(x)))


@jax.custom_jvp
def log_rising(base: jax.Array, count: jax.Array) -> jax.Array:
    """log Γ(base + count) - log Γ(base), without the cancellation that a large base causes."""
    shifted = base + _SHIFT
    ratio: jax.Array | float = 1.0
    for i in range(_SHIFT):
        ratio = ratio * (1 + count * (1 / (base + i)))
    leading = (shifted + count - 0.5) * jnp.log1p(count / shifted) + count * (jnp.log(shifted) - 1)
    return leading + _stirling_tail(shifted + count) - _stirling_tail(shifted) - jnp.log(ratio)


def _rising_by_base(tangent: jax.Array, _: jax.Array, base: jax.Array, count: jax.Array) -> jax.Array:
    return tangent * (jnp.log1p(count / (base + _SHIFT)) + _digamma_remainder(base + count) - _digamma_remainder(base))


def _rising_by_count(tangent: jax.Array, _: jax.Array, base: jax.Array, count: jax.Array) -> jax.Array:
    return tangent * (jnp.log(base + count + _SHIFT) + _digamma_remainder(base + count))


log_rising.defjvps(_rising_by_base, _rising_by_count)


def log_beta(a: jax.Array, b: jax.Array) -> jax.Array:
    smaller, larger = jnp.minimum(a, b), jnp.maximum(a, b)
    return log_gamma(smaller) - log_rising(larger, smaller)


@jax.custom_jvp
def log_with_flat_zero(x: jax.Array) -> jax.Array:
    """log(x), with no slope at 0. An impossible term of a sum then sends back a gradient of 0, not NaN."""
    return jnp.log(x)


log_with_flat_zero.defjvps(lambda tangent, _, x: tangent * (1 / jnp.where(x == 0, jnp.inf, x)))


@jax.custom_jvp
def _log_complement(x: jax.Array) -> jax.Array:
    return jnp.log1p(-x)


_log_complement.defjvps(lambda tangent, _, x: tangent * (-1 / jnp.where(x == 1, jnp.inf, 1 - x)))


def times_log(factor: jax.Array, x: jax.Array) -> jax.Array:
    """factor * log(x), where 0 * log(0) is 0 and has a finite gradient."""
    return _times_or_impossible(factor, log_with_flat_zero(as_float(x)))


def times_log_complement(factor: jax.Array, x: jax.Array) -> jax.Array:
    """factor * log(1 - x), likewise, and precise for a tiny x."""
    return _times_or_impossible(factor, _log_complement(as_float(x)))


def _times_or_impossible(factor: jax.Array, log_x: jax.Array) -> jax.Array:
    is_zero = log_x == -jnp.inf
    return jnp.where(
        is_zero & (factor != 0), jnp.where(factor > 0, -jnp.inf, jnp.inf), factor * jnp.where(is_zero, 0.0, log_x)
    )


def power_with_flat_zero(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """base ** exponent, for a positive exponent, with no slope where the base is 0."""
    return jnp.where(base == 0, 0.0, jnp.where(base == 0, 1.0, base) ** exponent)


def times(factor: jax.Array, log_x: jax.Array) -> jax.Array:
    """factor * log_x, where 0 * -inf is 0."""
    return factor * jnp.where(factor == 0, 0.0, log_x)


@jax.custom_jvp
def sigmoid(x: jax.Array) -> jax.Array:
    small = jnp.exp(-jnp.abs(x))
    return jax.lax.select(x >= 0, jnp.ones_like(small), small) / (1 + small)


sigmoid.defjvps(lambda tangent, _, x: tangent * jnp.exp(-jnp.abs(x)) / (1 + jnp.exp(-jnp.abs(x))) ** 2)


@jax.custom_jvp
def softplus(x: jax.Array) -> jax.Array:
    """log(1 + exp(x)), whose derivative shares the one exponential."""
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


softplus.defjvps(lambda tangent, _, x: tangent * sigmoid(x))


def log1mexp(x: jax.Array) -> jax.Array:
    """log(1 - exp(x)) for x <= 0."""
    near_zero = x > -np.log(2)
    close = log_with_flat_zero(-jnp.expm1(jnp.where(near_zero, x, -1.0)))
    return jnp.where(near_zero, close, jnp.log1p(-jnp.exp(jnp.where(near_zero, -1.0, x))))


@jax.custom_jvp
def beta_cdf(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    """`betainc`, with central differences for the derivatives by a and b that JAX does not have."""
    return special.betainc(a, b, x)


_UP, _DOWN = 1 + 1e-5, 1 - 1e-5
beta_cdf.defjvps(
    lambda t, _, a, b, x: t * (beta_cdf(a * _UP, b, x) - beta_cdf(a * _DOWN, b, x)) / (a * (_UP - _DOWN)),
    lambda t, _, a, b, x: t * (beta_cdf(a, b * _UP, x) - beta_cdf(a, b * _DOWN, x)) / (b * (_UP - _DOWN)),
    lambda t, _, a, b, x: t * jnp.exp(times_log(a - 1, x) + times_log_complement(b - 1, x) - log_beta(a, b)),
)
