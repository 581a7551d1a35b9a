"""The forward algorithm and backward sampling, for many chains of discrete states at once.

A table has the axes (link, state, neighbour..., chain): the log weight of a link's own state together with the
states that are still to be summed. A lone state is a chain of one link.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.model.special import Array, log_with_flat_zero


def log_sum(logs: Array) -> Array:
    """Over the first axis. Where every term is impossible the result is -inf, with a gradient of 0."""
    top = jax.lax.stop_gradient(jnp.maximum(logs.max(0), -1e300))
    return top + log_with_flat_zero(jnp.exp(logs - top).sum(0))


def sum_out(links: tuple[int, ...], table: Array, is_active: Array = None) -> tuple[Array, Array]:
    """The log weight of the last link's neighbours, and each link's table with all the earlier links summed in.

    `links` are the axes of a link's table on which the neighbours of the link before it lie. Short chains start late,
    where `is_active` (link, chain) turns true.
    """
    if len(table) == 1:
        return log_sum(table[0]), table
    absent = tuple(axis for axis in range(table.ndim - 2) if axis not in links)

    def step(message: Array, link: tuple[Array, Array]) -> tuple[Array, Array]:
        filtered = link[0] + jnp.expand_dims(message, absent)
        return log_sum(filtered) if link[1] is None else jnp.where(link[1], log_sum(filtered), 0.0), filtered

    return jax.lax.scan(step, jnp.zeros(table.shape[2:]), (table, is_active))


def draw_back(links: tuple[int, ...], filtered: Array, neighbours: Array, key: Array) -> Array:
    """States as (link, chain), given the last link's `neighbours` as (neighbour, chain)."""
    sizes = filtered.shape[2:-1]
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], int)

    def step(neighbours: Array, link: tuple[Array, Array]) -> tuple[Array, Array]:
        logs = link[0].reshape(len(link[0]), -1, link[0].shape[-1])
        logs = jnp.take_along_axis(logs, (strides @ neighbours)[None, None], 1)[:, 0] if sizes else logs[:, 0]
        totals = jnp.cumsum(jnp.exp(logs - logs.max(0)), 0)
        state = jnp.sum(totals[:-1] <= link[1] * totals[-1], 0)
        return jnp.concatenate([state[None], neighbours])[np.array(links, int)], state

    shares = jax.random.uniform(key, (len(filtered), filtered.shape[-1]))
    if len(filtered) == 1:
        return step(neighbours, (filtered[0], shares[0]))[1][None]
    return jax.lax.scan(step, neighbours, (filtered, shares), reverse=True)[1]
