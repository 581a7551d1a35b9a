"""Picks cells out of symbols, by slices where the cells allow it. A gather's gradient is a scatter, which is slow.

A position is an index into the flattened array. A selection may have length 1 along any axis where its positions do
not change, and then broadcasts to their shape.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.symbolic import ranges
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.symbols import Operation, Symbol, apply, constant, defer, literal
from jaxbugs.model.special import namespace
from jaxbugs.model.supports import Shape

_MOST_RUNS = 16  # along one axis of a selection that is put together from slices
_MOST_PARTS = 128  # of such a selection in all


class _Slicing(NamedTuple):
    spans: tuple[range, ...]  # one for each axis of the source
    order: tuple[int, ...]  # of those axes in the result


def compact(array: np.ndarray) -> np.ndarray:
    """The array, cut to length 1 along each axis where it does not change."""
    for axis in range(array.ndim):
        if array.shape[axis] > 1:
            first = array.take([0], axis)
            # Most axes do change, which the second layer shows far sooner than all of them.
            if (first == array.take([1], axis)).all() and (array == first).all():
                array = first
    return array


def positions(symbol: Symbol, shape: Shape) -> np.ndarray:
    """Where each cell of the symbol, broadcast to this shape, lies in it."""
    return np.broadcast_to(np.arange(math.prod(symbol.shape)).reshape(symbol.shape), shape)


def _reshape(shape: Shape, array: AnyArray) -> AnyArray:
    return array.reshape(shape)


def _broadcast(shape: Shape, array: AnyArray) -> AnyArray:
    return namespace(array).broadcast_to(array, shape)


def _slice(slicing: _Slicing, shape: Shape, array: AnyArray) -> AnyArray:
    # A range that runs down to 0 stops below it, which a slice would count from the end.
    slices = (slice(span.start, span.stop if span.stop >= 0 else None, span.step) for span in slicing.spans)
    return array[tuple(slices)].transpose(slicing.order).reshape(shape)


def _gather(array: AnyArray, index: AnyArray) -> AnyArray:
    xp = namespace(array, index)
    if xp is np:
        return array.ravel()[index]
    return xp.ravel(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _concatenate(axis: int, *arrays: AnyArray) -> AnyArray:
    return namespace(arrays).concatenate(arrays, axis)


REARRANGEMENTS = (_reshape, _broadcast, _slice, _gather)  # each moves the cells of its first input, and no more


def rearrange(operation: Operation, inputs: Sequence[Symbol], shape: Shape, *options: Any) -> Symbol:
    """`apply`, for an operation that only moves the cells of its first input."""
    is_constant = all(part.constant is not None for part in inputs)
    return apply(operation, inputs, shape, *options, within=None if is_constant else inputs[0].range)


def origins(symbol: Symbol) -> set[Symbol]:
    """The symbols whose cells this one only moves about."""
    if symbol.operation is _concatenate:
        return {origin for part in symbol.inputs for origin in origins(part)}
    return origins(symbol.inputs[0]) if symbol.operation in REARRANGEMENTS else {symbol}


def reshape(symbol: Symbol, shape: Shape) -> Symbol:
    return symbol if symbol.shape == shape else rearrange(_reshape, [symbol], shape, shape)


def broadcast(symbol: Symbol, shape: Shape) -> Symbol:
    return symbol if symbol.shape == shape else rearrange(_broadcast, [symbol], shape, shape)


def declare_range(symbol: Symbol, within: Range) -> Symbol:
    """The same values, of which more is known."""
    return defer(_reshape, [symbol], symbol.shape, symbol.shape, within=within)


def concatenate(symbols: Sequence[Symbol], axis: int) -> Symbol:
    """Along one axis, with the others broadcast."""
    common = np.broadcast_shapes(*(_with_length(symbol.shape, axis, 1) for symbol in symbols))
    parts = [broadcast(symbol, _with_length(common, axis, symbol.shape[axis])) for symbol in symbols]
    if len(parts) == 1:
        return parts[0]
    shape = _with_length(common, axis, sum(symbol.shape[axis] for symbol in symbols))
    return apply(_concatenate, parts, shape, axis, within=ranges.union(symbol.range for symbol in symbols))


def flatten(symbols: Sequence[Symbol]) -> Symbol:
    return concatenate([reshape(symbol, (math.prod(symbol.shape),)) for symbol in symbols], 0)


def gather(symbol: Symbol, index: np.ndarray) -> Symbol:
    """The cells at these positions, by one operation whatever their pattern."""
    if symbol.constant is not None:
        return constant(symbol.constant.ravel()[index], symbol.has_invalid_cells)
    return rearrange(_gather, [symbol, constant(index.astype(np.int32))], index.shape)


def select(symbol: Symbol, index: np.ndarray) -> Symbol:
    """The cells at these positions, by the cheapest operation that their pattern allows."""
    index = compact(index)
    if symbol.is_literal:
        return literal(symbol.constant.item(), index.ndim)
    if symbol.constant is not None:
        return gather(symbol, index)
    size = math.prod(symbol.shape)
    run = range(int(index.flat[0]), int(index.flat[0]) + index.size)
    is_one_run = index.flat[-1] == run[-1] and np.array_equal(index.ravel(), np.arange(run.start, run.stop))
    if is_one_run and index.size == size:
        return reshape(symbol, index.shape)
    slicing = _as_slices(symbol.shape, index)
    if slicing:
        return rearrange(_slice, [symbol], index.shape, slicing, index.shape)
    if is_one_run:
        return rearrange(_slice, [reshape(symbol, (size,))], index.shape, _Slicing((run,), (0,)), index.shape)
    return gather(symbol, index)


def select_fully(symbol: Symbol, index: np.ndarray) -> Symbol:
    """As `select`, in exactly the shape of the index."""
    return broadcast(select(symbol, index), index.shape)


def _as_slices(shape: Shape, index: np.ndarray) -> _Slicing | None:
    """The index as slices, if each of its axes steps evenly along one axis of the source."""
    corner = index.flat[0]
    origin = np.array(np.unravel_index(corner, shape))
    spans = [range(start, start + 1) for start in origin.tolist()]
    order: list[int] = []
    implied = corner  # the index that the slices found so far would give
    for axis, length in enumerate(index.shape):
        if length == 1:
            continue
        neighbour = index[tuple(int(other == axis) for other in range(index.ndim))]
        step = np.unravel_index(neighbour, shape) - origin
        moved = np.flatnonzero(step).tolist()
        if len(moved) != 1 or moved[0] in order:
            return None
        [along] = moved
        order.append(along)
        spans[along] = range(origin[along], origin[along] + length * step[along], step[along])
        if not 0 <= spans[along][-1] < shape[along]:
            return None
        steps_taken = np.arange(length).reshape(-1, *(1,) * (index.ndim - axis - 1))
        implied = implied + (neighbour - corner) * steps_taken
    if not np.array_equal(implied, index.reshape(np.shape(implied))):
        return None
    unmoved = (axis for axis in range(len(shape)) if axis not in order)
    return _Slicing(tuple(spans), (*order, *unmoved))


def assemble(symbols: Sequence[Symbol], sources: np.ndarray, index: np.ndarray) -> Symbol:
    """Position `index` of symbol number `sources`, for two arrays of one shape."""
    pattern = compact(sources)
    if pattern.size == 1:
        return select(symbols[pattern.item()], index)
    cuts = [_changes_along(pattern, axis) for axis in range(pattern.ndim)]
    if max(map(len, cuts)) >= _MOST_RUNS or math.prod(len(own) + 1 for own in cuts) > _MOST_PARTS:
        return select(*pool(symbols, sources, index))
    axis = next(axis for axis, own in enumerate(cuts) if len(own))
    parts = []
    for own_sources, own_index in zip(
        np.split(sources, cuts[axis], axis), np.split(index, cuts[axis], axis), strict=True
    ):
        part = assemble(symbols, own_sources, own_index)
        parts.append(broadcast(part, _with_length(part.shape, axis, own_index.shape[axis])))
    return concatenate(parts, axis)


def pool(symbols: Sequence[Symbol], sources: np.ndarray, index: np.ndarray) -> tuple[Symbol, np.ndarray]:
    """The symbols that `assemble` would read, as one vector, and the positions in that."""
    used = np.flatnonzero(np.bincount(sources.ravel()))
    starts = np.zeros(len(symbols), np.int64)
    starts[used[1:]] = np.cumsum([math.prod(symbols[source].shape) for source in used[:-1]])
    return flatten([symbols[source] for source in used]), starts[sources] + index


def _changes_along(array: np.ndarray, axis: int) -> np.ndarray:
    """The places along an axis at which a layer differs from the one before."""
    others = tuple(other for other in range(array.ndim) if other != axis)
    return np.flatnonzero(np.diff(array, axis=axis).any(others)) + 1


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])
