"""Guides: the priors of parameters that depend on discrete states, by which their starts are scattered.

Such a prior is a term of the density, so its parameter is declared by a bare support. The guide is that prior given
one value of the states: the chain's own where they are sampled, and a random one where they are summed out.
"""

import jax
import jax.numpy as jnp

from jaxbugs import noise
from jaxbugs.bugs.program import Node, constant, defer
from jaxbugs.bugs.states import Group


def random_states(summed: Group, seed: Node) -> Node:
    """Each summed state at one of the values that its sum covers, all equally likely."""
    lower = summed.each("lower")
    counts = (summed.each("upper") - lower + 1).clip(1, summed.each("size"))
    return defer(_draw_uniformly, [seed, constant(lower), constant(counts)], lower.shape)


def _draw_uniformly(seed: jax.Array, lower: jax.Array, counts: jax.Array) -> jax.Array:
    return lower + jnp.floor(counts * noise.uniform(seed, jnp.arange(len(lower))))
