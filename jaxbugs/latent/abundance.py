"""The sum over an N-mixture's abundance, by the ratio of each term to the one before, until the terms vanish.

`rate` is that of animals that no visit sees, and `counts` are (visit, ...). Terms are relative to the first, at which
the abundance equals the largest count. The *excess* is the abundance beyond that. The ratios fall as it grows, so once
a term is negligible the rest are too.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

MAX_UNDETECTED = 100_000  # at a site, beyond which the density is taken to be 0
_HUGE = 1e150
_NEGLIGIBLE = 1e-17


class _Series(NamedTuple):
    excess: Array  # of the next term
    term: Array
    total: Array
    derivative: Array  # of the total, by the rate
    rescalings: Array  # the times that all three have been divided by _HUGE


class _Inversion(NamedTuple):
    excess: Array
    log_probability: Array  # of the excess before
    remainder: Array  # of the uniform number, less the probabilities so far
    drawn: Array


def _ratio(rate: ArrayLike, counts: Array, excess: Array) -> Array:
    abundance = counts.max(0) + excess
    return rate / abundance * jnp.prod(abundance / (abundance - counts), 0)


def _sums(rate: Array, counts: Array) -> tuple[Array, Array]:
    """The log of the sum, and its derivative by the rate."""
    is_feasible = rate < MAX_UNDETECTED
    rate = jnp.where(is_feasible, rate, 0.0)

    def add_term(series: _Series) -> _Series:
        term_over_rate = series.term * _ratio(1.0, counts, series.excess)
        term = term_over_rate * rate
        is_huge = series.total > _HUGE
        scale = jnp.where(is_huge, 1 / _HUGE, 1.0)
        return _Series(
            excess=series.excess + 1,
            term=term * scale,
            total=(series.total + term) * scale,
            derivative=(series.derivative + series.excess * term_over_rate) * scale,
            rescalings=series.rescalings + is_huge,
        )

    ones = jnp.ones(counts.shape[1:])
    first = _Series(excess=jnp.ones(()), term=ones, total=ones, derivative=0 * ones, rescalings=0 * ones)
    series = jax.lax.while_loop(lambda series: jnp.any(series.term > _NEGLIGIBLE * series.total), add_term, first)
    log_total = jnp.log(series.total) + series.rescalings * jnp.log(_HUGE)
    return jnp.where(is_feasible, log_total, -jnp.inf), series.derivative / series.total


@jax.custom_jvp
def log_undetected(rate: Array, counts: Array) -> Array:
    return _sums(rate, counts)[0]


@log_undetected.defjvp
def _log_undetected_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    value, slope = _sums(*primals)
    return value, slope * tangents[0]


def draw_undetected(key: Array, rate: Array, counts: Array) -> Array:
    """The excess, by inversion."""

    def subtract_term(search: _Inversion) -> _Inversion:
        log_probability = search.log_probability + jnp.log(_ratio(rate, counts, search.excess))
        return _Inversion(
            excess=search.excess + 1,
            log_probability=log_probability,
            remainder=search.remainder - jnp.exp(log_probability),
            drawn=search.drawn + (search.remainder > 0),
        )

    def goes_on(search: _Inversion) -> Array:
        return jnp.any(search.remainder > 0) & (search.excess < 2 * MAX_UNDETECTED)

    log_first = -log_undetected(rate, counts)
    remainder = jax.random.uniform(key, log_first.shape, maxval=1 - 1e-10) - jnp.exp(log_first)
    start = _Inversion(jnp.ones(()), log_first, remainder, jnp.zeros(log_first.shape, int))
    return jax.lax.while_loop(goes_on, subtract_term, start).drawn
