"""The forward algorithm and backward sampling, for many chains of discrete states at once.

A table has the axes (link, state, neighbour..., chain): the log weight of a link's own state together with the
states that are still to be summed, its neighbours. A lone state is a chain of one link. Both methods are exact: the
sum is the distributive law, and the draw is the chain rule (Frühwirth-Schnatter, 1994).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.model.special import log_with_flat_zero

_ALL = slice(None)


def log_sum(logs: jax.Array) -> jax.Array:
    """Over the first axis. Where every term is impossible the result is -inf, with a gradient of 0."""
    largest = jax.lax.stop_gradient(jnp.maximum(logs.max(0), -1e300))
    return largest + log_with_flat_zero(jnp.exp(logs - largest).sum(0))


def sum_out(links: tuple[int, ...], table: jax.Array, is_active: AnyArray | None = None) -> tuple[jax.Array, jax.Array]:
    """The log weight of the last link's neighbours, and each link's table with all the earlier links summed in.

    `links` are the axes of a link's table on which the neighbours of the link before it lie. Short chains start late,
    where `is_active` (link, chain) turns true.
    """
    if len(table) == 1:
        return log_sum(table[0]), table
    other_axes = tuple(axis for axis in range(table.ndim - 2) if axis not in links)

    def forward(message: jax.Array, link: tuple[jax.Array, AnyArray | None]) -> tuple[jax.Array, jax.Array]:
        own_table, has_started = link
        filtered = own_table + jnp.expand_dims(message, other_axes)
        message = log_sum(filtered)
        if has_started is not None:
            message = jnp.where(has_started, message, 0.0)
        return message, filtered

    return jax.lax.scan(forward, jnp.zeros(table.shape[2:]), (table, is_active))


def draw_back(
    links: tuple[int, ...], filtered: jax.Array, neighbours: jax.Array, key: jax.Array, columns: AnyArray | slice = _ALL
) -> jax.Array:
    """States as (link, chain), counted from 0, given the last link's `neighbours` as (neighbour, chain).

    Chains that are alike may share a column of `filtered`, which `columns` (chain,) names.
    """
    uniforms = jax.random.uniform(key, (len(filtered), neighbours.shape[-1]))
    if filtered.shape[0] == 1 and filtered.ndim == 3:  # lone states, whose running totals can be shared too
        return _pick(_running_totals(filtered[0])[:, columns], uniforms[0])[None]
    filtered = filtered[..., columns]
    neighbour_sizes = filtered.shape[2:-1]
    strides = np.array([math.prod(neighbour_sizes[axis + 1 :]) for axis in range(len(neighbour_sizes))], int)

    def backward(neighbours: jax.Array, link: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table, uniforms = link
        log_weights = table  # (state, chain), once the neighbours are fixed
        if neighbour_sizes:
            by_joint_value = table.reshape(len(table), -1, table.shape[-1])
            log_weights = jnp.take_along_axis(by_joint_value, (strides @ neighbours)[None, None], 1)[:, 0]
        state = _pick(_running_totals(log_weights), uniforms)
        earlier_neighbours = jnp.concatenate([state[None], neighbours])[np.array(links, int)]
        return earlier_neighbours, state

    if len(filtered) == 1:
        _, state = backward(neighbours, (filtered[0], uniforms[0]))
        return state[None]
    _, states = jax.lax.scan(backward, neighbours, (filtered, uniforms), reverse=True)
    return states


def _running_totals(log_weights: jax.Array) -> jax.Array:
    return jnp.cumsum(jnp.exp(log_weights - log_weights.max(0)), 0)


def _pick(running_totals: jax.Array, uniforms: jax.Array) -> jax.Array:
    return jnp.sum(running_totals[:-1] <= uniforms * running_totals[-1], 0)
