"""The sum over an N-mixture's abundance, by the ratio of each term to the one before, until the terms vanish.

`rate` is that of animals that no visit sees, and `counts` are (visit, ...). Terms are relative to the first, at which
the abundance equals the largest count.
"""

import jax
import jax.numpy as jnp

from jaxbugs.model.special import Array

MAX_UNDETECTED = 100_000  # at a site, beyond which the density is taken to be 0
_HUGE = 1e150


def _ratio(rate: Array, counts: Array, excess: Array) -> Array:
    abundance = counts.max(0) + excess
    return rate / abundance * jnp.prod(abundance / (abundance - counts), 0)


def _sums(rate: Array, counts: Array) -> tuple[Array, Array]:
    """The log of the sum; and the sum of each term times its excess, over the rate and the sum."""
    is_feasible = rate < MAX_UNDETECTED
    rate, ones = jnp.where(is_feasible, rate, 0.0), jnp.ones(counts.shape[1:])

    def add(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        excess, term, total, moment, log_scale = carry
        slope = term * _ratio(1.0, counts, excess)
        shrink = jnp.where(is_huge := total > _HUGE, 1 / _HUGE, 1.0)
        sums = (slope * rate, total + slope * rate, moment + excess * slope)
        return excess + 1, *(part * shrink for part in sums), log_scale + is_huge

    start = (1.0, ones, ones, 0 * ones, 0 * ones)
    _, _, total, moment, log_scale = jax.lax.while_loop(lambda carry: jnp.any(carry[1] > 1e-17 * carry[2]), add, start)
    return jnp.where(is_feasible, jnp.log(total) + log_scale * jnp.log(_HUGE), -jnp.inf), moment / total


@jax.custom_jvp
def log_undetected(rate: Array, counts: Array) -> Array:
    return _sums(rate, counts)[0]


@log_undetected.defjvp
def _log_undetected_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    value, slope = _sums(*primals)
    return value, slope * tangents[0]


def draw_undetected(key: Array, rate: Array, counts: Array) -> Array:
    """The abundance beyond the largest count, by inversion."""

    def add(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        excess, log_term, rest, drawn = carry
        log_term += jnp.log(_ratio(rate, counts, excess))
        return excess + 1, log_term, rest - jnp.exp(log_term), drawn + (rest > 0)

    first = -log_undetected(rate, counts)
    rest = jax.random.uniform(key, first.shape, maxval=1 - 1e-10) - jnp.exp(first)
    start = (1.0, first, rest, jnp.zeros(first.shape, int))
    return jax.lax.while_loop(lambda carry: jnp.any(carry[2] > 0) & (carry[0] < 2 * MAX_UNDETECTED), add, start)[3]
