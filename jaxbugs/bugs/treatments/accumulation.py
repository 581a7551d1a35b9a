"""Adds rows of one array into chosen places of another."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language import functions
from jaxbugs.bugs.symbolic.selection import assemble, broadcast, reshape, select_fully
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, defer, literal
from jaxbugs.model.supports import Shape


def accumulate(
    source: Symbol, index: np.ndarray, places: np.ndarray, shape: Shape, copies: np.ndarray | None = None
) -> Symbol:
    """The cells `index` (..., row) of the source, added into the flat `places` (row,) of an array, as (..., *shape).

    Each row counts as often as `copies` says.
    """
    if copies is not None and copies.max() > 1:
        source = defer(functions.call, [select_fully(source, index), constant(copies.astype(float))], index.shape, "*")
        index = np.arange(index.size).reshape(index.shape)
    leading = index.shape[:-1]
    size = math.prod(shape)
    order = np.argsort(places, kind="stable")
    layers = np.arange(len(places)) - np.searchsorted(places[order], places[order])
    depth = int(layers.max()) + 1
    if depth > 1 and depth * size > 3 * len(places):
        sums = defer(_segment_sum, [select_fully(source, index), constant(places)], (*leading, size), size)
        return reshape(sums, leading + shape)

    # Where the places have about as many rows each, layers that are filled up with zeros need no scatter.
    rows = np.full((depth, size), -1)
    rows[layers, places[order]] = order
    index = index[..., rows].reshape(*leading, depth, *shape)
    is_gap = np.broadcast_to(rows.reshape(depth, *shape) < 0, index.shape)
    layered = assemble([source, literal(0, 1)], is_gap.astype(np.int8), np.where(is_gap, 0, index))
    return defer(_sum_axis, [broadcast(layered, index.shape)], leading + shape, len(leading))


def add(parts: Sequence[Symbol], shape: Shape) -> Symbol:
    """Their sum, broadcast to a shape."""
    total = parts[0] if parts else literal(0, len(shape))
    for part in parts[1:]:
        total = defer(functions.call, [total, part], np.broadcast_shapes(total.shape, part.shape), "+")
    return broadcast(total, shape)


def _segment_sum(size: int, array: AnyArray, places: AnyArray) -> jax.Array:
    return jnp.zeros((*array.shape[:-1], size)).at[..., places].add(array)


def _sum_axis(axis: int, array: AnyArray) -> AnyArray:
    return array.sum(axis)
