"""Picks cells out of nodes, by slices where the cells allow it. A gather's gradient is a scatter, which is slow."""

import math
from collections.abc import Sequence

import numpy as np

from jaxbugs.bugs.program import Node, apply, constant
from jaxbugs.model.special import Array, namespace
from jaxbugs.model.supports import Shape

_MOST_RUNS, _MOST_PARTS = 16, 128  # of a selection that is put together from slices


def compact(array: np.ndarray) -> np.ndarray:
    """The array, cut to length 1 along each axis where it does not change."""
    for axis in range(array.ndim):
        if array.shape[axis] > 1:
            first, second = (array[(slice(None),) * axis + (slice(start, start + 1),)] for start in (0, 1))
            if (first == second).all() and (array == first).all():
                array = first
    return array


def positions(node: Node, shape: Shape) -> np.ndarray:
    """Where each cell of the node, broadcast to this shape, lies in it."""
    return np.broadcast_to(np.arange(math.prod(node.shape)).reshape(node.shape), shape)


def _reshape(shape: Shape, array: Array) -> Array:
    return array.reshape(shape)


def broadcast_array(shape: Shape, array: Array) -> Array:
    return namespace(array).broadcast_to(array, shape)


def _slice(ranges: tuple[range, ...], order: tuple[int, ...], shape: Shape, array: Array) -> Array:
    picked = array[tuple(slice(span.start, span.stop if span.stop >= 0 else None, span.step) for span in ranges)]
    return picked.transpose(order).reshape(shape)


def _gather(array: Array, index: Array) -> Array:
    if namespace(array, index) is np:
        return array.ravel()[index]
    flat = namespace(array, index).ravel(array)
    return flat.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _concatenate(axis: int, *arrays: Array) -> Array:
    return namespace(arrays).concatenate(arrays, axis)


def reshape(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else apply(_reshape, [node], shape, shape)


def broadcast(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else apply(broadcast_array, [node], shape, shape)


def concatenate(nodes: Sequence[Node], axis: int) -> Node:
    """Along one axis, with the others broadcast."""
    common = np.broadcast_shapes(*((*node.shape[:axis], 1, *node.shape[axis + 1 :]) for node in nodes))
    parts = [broadcast(node, (*common[:axis], node.shape[axis], *common[axis + 1 :])) for node in nodes]
    shape = (*common[:axis], sum(node.shape[axis] for node in nodes), *common[axis + 1 :])
    return parts[0] if len(parts) == 1 else apply(_concatenate, parts, shape, axis)


def flatten(nodes: Sequence[Node]) -> Node:
    return concatenate([reshape(node, (math.prod(node.shape),)) for node in nodes], 0)


REARRANGEMENTS = (_reshape, broadcast_array, _slice, _gather)  # each moves the cells of its first input, and no more


def select(node: Node, index: np.ndarray) -> Node:
    """The cells at these flat positions, in a shape that broadcasts to the index's."""
    index = compact(index)
    if node.constant is not None:
        return constant(node.constant.ravel()[index], node.is_literal)
    first, size = int(index.flat[0]), math.prod(node.shape)
    if index.flat[-1] == first + index.size - 1 and np.array_equal(index.ravel(), np.arange(first, first + index.size)):
        if index.size == size:
            return reshape(node, index.shape)
        run = _strides(node.shape, index) or ((range(first, first + index.size),), (0,))
        source = node if len(run[0]) == len(node.shape) else reshape(node, (size,))
        return apply(_slice, [source], index.shape, *run, index.shape)
    if strides := _strides(node.shape, index):
        return apply(_slice, [node], index.shape, *strides, index.shape)
    return apply(_gather, [node, constant(index.astype(np.int32))], index.shape)


def _strides(shape: Shape, index: np.ndarray) -> tuple[tuple[range, ...], tuple[int, ...]] | None:
    """The slice of each axis and their new order, if each axis of the index steps evenly along one of the source."""
    start = np.array(np.unravel_index(index.flat[0], shape))
    ranges, order, expected = [range(first, first + 1) for first in start.tolist()], [], index.flat[0]
    for axis, length in enumerate(index.shape):
        if length > 1:
            neighbour = index[tuple(int(other == axis) for other in range(index.ndim))]
            step = np.unravel_index(neighbour, shape) - start
            if len(moved := np.flatnonzero(step).tolist()) != 1 or moved[0] in order:
                return None
            order.append(along := moved[0])
            ranges[along] = span = range(start[along], start[along] + length * step[along], step[along])
            if not 0 <= span[-1] < shape[along]:
                return None
            expected = expected + (neighbour - index.flat[0]) * np.arange(length).reshape(
                -1, *(1,) * (index.ndim - axis - 1)
            )
    if not np.array_equal(expected, index.reshape(np.shape(expected))):
        return None
    return tuple(ranges), (*order, *(axis for axis in range(len(shape)) if axis not in order))


def assemble(nodes: Sequence[Node], sources: np.ndarray, index: np.ndarray) -> Node:
    """Cell `index` of node `sources`, for two arrays of one shape."""
    pattern = compact(sources)
    if pattern.size == 1:
        return select(nodes[pattern.item()], index)
    cuts = [np.flatnonzero(np.diff(pattern, axis=axis).any(_others(pattern, axis))) + 1 for axis in range(pattern.ndim)]
    if max(map(len, cuts)) < _MOST_RUNS and math.prod(len(cut) + 1 for cut in cuts) <= _MOST_PARTS:
        axis, parts = next(axis for axis, cut in enumerate(cuts) if len(cut)), []
        for own_sources, own_index in zip(*(np.split(a, cuts[axis], axis) for a in (sources, index)), strict=True):
            part = assemble(nodes, own_sources, own_index)
            parts.append(broadcast(part, (*part.shape[:axis], own_index.shape[axis], *part.shape[axis + 1 :])))
        return concatenate(parts, axis)
    used, codes = np.unique(sources, return_inverse=True)
    starts = np.cumsum([0, *(math.prod(nodes[source].shape) for source in used)])
    return select(flatten([nodes[source] for source in used]), starts[codes.reshape(index.shape)] + index)


def _others(array: np.ndarray, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)
