"""Random counts and gamma variates for whole arrays at once. `jax.random`'s own are far slower under vmap."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.model.supports import Shape

_LARGE_VARIANCE = 30.0
_TERMS = 76  # of which a smaller rate leaves out less than 1e-12; a binomial of that variance needs twice as many


class _Search(NamedTuple):
    done: Array  # terms, after the first
    drawn: Array
    rest: Array  # of the share, less the terms so far
    term: Array


@jax.jit
def poisson_quantile(rate: Array, share: Array) -> Array:
    """By adding up the terms; from a variance of 30, by the Cornish-Fisher expansion, whose CDF is right to 1e-5."""
    rest, term, count = share * jnp.exp(jnp.minimum(rate, _LARGE_VARIANCE)) - 1, rate, jnp.zeros(())
    for done in range(2, _TERMS + 2):
        count, rest, term = count + jnp.where(rest > 0, 1.0, 0.0), rest - term, term * rate * (1 / done)
    return jnp.where(rate < _LARGE_VARIANCE, count, _cornish_fisher(rate, 0.0, share))


@jax.jit
def binomial_quantile(trials: Array, chance: Array, share: Array) -> Array:
    """Likewise, for a `chance` of at most a half. The terms are added only as far as any cell needs them."""
    mean = trials * chance
    has_few = mean * (1 - chance) < _LARGE_VARIANCE
    odds = chance / (1 - chance)

    def add_term(search: _Search) -> _Search:
        term = search.term * (trials - search.done) * odds / (search.done + 1)
        return _Search(search.done + 1, search.drawn + (search.rest > 0), search.rest - term, term)

    def goes_on(search: _Search) -> Array:
        return jnp.any(search.rest > 0) & (search.done < 2 * _TERMS)

    first = jnp.broadcast_to(jnp.exp(trials * jnp.log1p(-chance)), share.shape)
    start = _Search(jnp.zeros(()), jnp.zeros(share.shape), jnp.where(has_few, share - first, 0.0), first)
    count = jax.lax.while_loop(goes_on, add_term, start).drawn
    return jnp.minimum(jnp.where(has_few, count, _cornish_fisher(mean, chance, share)), trials)


def _cornish_fisher(mean: Array, chance: Array | float, share: Array) -> Array:
    """A binomial's quantile, to the third order in 1 / sd. With a `chance` of 0 it is a Poisson's."""
    z = np.sqrt(2) * jax.lax.erf_inv(2 * share - 1)
    sd = jnp.sqrt(mean * (1 - chance))
    asymmetry = 1 - 2 * chance
    trial_variance = chance * (1 - chance)
    first = asymmetry * (z**2 - 1) / 6
    second = ((14 * trial_variance - 2) * z - (1 + 2 * trial_variance) * z**3) / 72
    third = asymmetry * (2 + trial_variance) * (3 * z**4 + 7 * z**2 - 16) / 1620
    return jnp.maximum(jnp.round(mean + sd * z + first + second / sd + third / sd**2), 0)


def _draw_shares(key: Array, shape: Shape) -> Array:
    return jax.random.uniform(key, shape, minval=2.0**-53)


def draw_binomial(key: Array, trials: Array, chance: Array, shape: Shape) -> Array:
    return _binomial_from(_draw_shares(key, shape), trials, chance)


def _binomial_from(share: Array, trials: Array, chance: Array) -> Array:
    rarer = binomial_quantile(trials, jnp.minimum(chance, 1 - chance), share)
    return jnp.where(chance > 0.5, trials - rarer, rarer)


def draw_multinomial(key: Array, trials: Array, chances: Array, shape: Shape) -> Array:
    """Each category in turn, along the last axis, takes a binomial count of the trials that are left."""
    chances = jnp.moveaxis(jnp.broadcast_to(chances, shape), -1, 0)
    chances_left = jax.lax.cumsum(chances, 0, reverse=True)
    conditional = jnp.minimum(chances / jnp.where(chances_left > 0, chances_left, 1), 1)

    def take(left: Array, category: tuple[Array, Array]) -> tuple[Array, Array]:
        share, chance = category
        count = _binomial_from(share, left, chance)
        return left - count, count

    _, counts = jax.lax.scan(
        take, jnp.broadcast_to(trials, shape[:-1]), (_draw_shares(key, chances.shape), conditional)
    )
    return jnp.moveaxis(counts, 0, -1)


def draw_poisson(key: Array, rate: Array, shape: Shape) -> Array:
    return poisson_quantile(rate, _draw_shares(key, shape))


def draw_gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """By Marsaglia and Tsang (2000), for the concentration plus 1, and then scaled down."""
    mode = concentration + 2 / 3

    def propose(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        key, normal_key, uniform_key = jax.random.split(carry[0], 3)
        z = jax.random.normal(normal_key, shape)
        cube = (1 + z / jnp.sqrt(9 * mode)) ** 3
        refused = (cube <= 0) | (
            jax.random.exponential(uniform_key, shape) < mode * (cube - 1 - jnp.log(cube)) - z**2 / 2
        )
        return key, jnp.where((carry[1] == 0) & ~refused, cube, carry[1])

    key, scale_key = jax.random.split(key)
    cube = jax.lax.while_loop(lambda carry: jnp.any(carry[1] == 0), propose, (key, jnp.zeros(shape)))[1]
    return mode * cube * jnp.exp(-jax.random.exponential(scale_key, shape) / concentration)
