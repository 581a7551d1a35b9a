"""Random counts and gamma variates for whole arrays at once. `jax.random`'s own are ten times slower under vmap."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.model.supports import Shape

_LARGE_RATE = 30.0
_TERMS = 76  # of which a smaller rate leaves out less than 1e-12


@jax.jit
def poisson_quantile(rate: Array, share: Array) -> Array:
    """By adding up the terms; from a rate of 30, by the Cornish-Fisher expansion, whose CDF is right to 1e-5."""
    rest, term, count = share * jnp.exp(jnp.minimum(rate, _LARGE_RATE)) - 1, rate, jnp.zeros(())
    for done in range(2, _TERMS + 2):
        count, rest, term = count + jnp.where(rest > 0, 1.0, 0.0), rest - term, term * rate * (1 / done)
    z, root = np.sqrt(2) * jax.lax.erf_inv(2 * share - 1), jnp.sqrt(rate)
    skew = (z**2 - 1) / 6 - (z**3 + 2 * z) / (72 * root) + (3 * z**4 + 7 * z**2 - 16) / (810 * rate)
    return jnp.where(rate < _LARGE_RATE, count, jnp.maximum(jnp.round(rate + root * z + skew), 0))


def draw_poisson(key: Array, rate: Array, shape: Shape) -> Array:
    return poisson_quantile(rate, jax.random.uniform(key, shape, minval=2.0**-53))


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
