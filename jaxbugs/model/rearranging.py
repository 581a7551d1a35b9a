"""The primitives that move cells about, for symbolic cells. A rule gives None where it cannot say where they go."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxbugs.model.cells import Cells, combine, fold, is_settled, known, scramble
from jaxbugs.model.supports import Shape
from jaxbugs.model.walker import shape_of


def _broadcast(equation: JaxprEqn, operand: Cells) -> Cells:
    shape = [1] * len(equation.params["shape"])
    for size, axis in zip(operand.shape, equation.params["broadcast_dimensions"], strict=True):
        shape[axis] = size
    return np.broadcast_to(operand.reshape(shape), equation.params["shape"])


def _reshape(equation: JaxprEqn, operand: Cells) -> Cells:
    order = equation.params["dimensions"] if equation.primitive.name == "reshape" else None
    return (operand if order is None else operand.transpose(order)).reshape(shape_of(equation.outvars[0]))


def _slice(equation: JaxprEqn, operand: Cells) -> Cells:
    params = equation.params
    strides = params["strides"] or [1] * operand.ndim
    return operand[*map(slice, params["start_indices"], params["limit_indices"], strides), ...]


def _split(equation: JaxprEqn, operand: Cells) -> list[Cells]:
    return np.split(operand, np.cumsum(equation.params["sizes"])[:-1], equation.params["axis"])


def _pad(equation: JaxprEqn, operand: Cells, filling: Cells) -> Cells | None:
    config = equation.params["padding_config"]
    if any(low < 0 or high < 0 for low, high, _ in config):
        return None
    result = np.full(shape_of(equation.outvars[0]), filling)
    inside = (slice(low, size - high, gap + 1) for (low, high, gap), size in zip(config, result.shape, strict=True))
    result[*inside, ...] = operand
    return result


def _window(operand: Cells, starts: Sequence[Cells], sizes: Shape) -> tuple[Any, ...] | None:
    if not all(map(is_settled, starts)):
        return None
    firsts = np.clip([start["value"] for start in starts], 0, np.subtract(operand.shape, sizes)).astype(int)
    return *map(slice, firsts, firsts + sizes), ...


def _dynamic_slice(equation: JaxprEqn, operand: Cells, *starts: Cells) -> Cells | None:
    window = _window(operand, starts, equation.params["slice_sizes"])
    return None if window is None else operand[window]


def _dynamic_update(equation: JaxprEqn, operand: Cells, update: Cells, *starts: Cells) -> Cells | None:
    window = _window(operand, starts, update.shape)
    if window is None:
        return None
    result = np.array(operand)
    result[window] = update
    return result


def _addresses(table: Cells, indices: Cells, shape: Shape, numbers: Any) -> tuple[list[np.ndarray], dict[int, Cells]]:
    """For each cell that is gathered or scattered, in this `shape`, its index along each axis of the table.

    Also, by axis, the indices that are unknown or out of range. Those are left out of the first result.
    """
    window_axes, collapsed, indexed, table_batches, index_batches = numbers
    grid = np.indices(shape, sparse=True)
    batch_axes = [axis for axis in range(len(shape)) if axis not in window_axes]
    addresses = [np.zeros((1,) * len(shape), int)] * table.ndim
    windowed = [axis for axis in range(table.ndim) if axis not in (*collapsed, *table_batches)]
    for axis, source in zip(windowed, window_axes, strict=True):
        addresses[axis] = grid[source]
    for axis, source in zip(table_batches, index_batches, strict=True):
        addresses[axis] = grid[batch_axes[source]]
    unresolved = {}
    for column, axis in enumerate(indexed):
        starts = np.expand_dims(indices[..., column], window_axes)
        moved = addresses[axis] + starts["value"]
        if is_settled(starts).all() and np.all((moved >= 0) & (moved < table.shape[axis])):
            addresses[axis] = moved.astype(int)
        else:
            unresolved[axis] = starts
    return addresses, unresolved


def _gather(equation: JaxprEqn, table: Cells, indices: Cells) -> Cells:
    """An unknown index gives a function of itself and of the whole axis that it indexes."""
    params = equation.params
    addresses, unresolved = _addresses(table, indices, shape_of(equation.outvars[0]), params["dimension_numbers"])
    if not unresolved:
        return table[tuple(addresses)]
    lines = fold(table, list(unresolved))[*(0 if axis in unresolved else at for axis, at in enumerate(addresses))]
    result = combine(("gather", str(params["mode"]), str(params["fill_value"])), lines, *unresolved.values())
    for axis in unresolved:
        result = combine("offset", result, known(addresses[axis]))
    return result


def _scatter(equation: JaxprEqn, table: Cells, indices: Cells, updates: Cells) -> Cells | None:
    addresses, unresolved = _addresses(table, indices, updates.shape, equation.params["dimension_numbers"])
    if unresolved or not table.ndim:
        return None
    targets = np.broadcast_to(np.ravel_multi_index(addresses, table.shape), updates.shape).ravel()
    result, updates = table.flatten(), updates.ravel()
    touched = np.unique(targets)
    if equation.primitive.name == "scatter":
        if len(touched) < len(targets) or equation.params["update_jaxpr"] is not None:
            return None
        result[targets] = updates
        return result.reshape(table.shape)
    pooled = combine(equation.primitive.name, result)
    np.add.at(pooled["term"], targets, scramble(updates["term"]))
    np.minimum.at(pooled["first"], targets, updates["first"])
    np.maximum.at(pooled["last"], targets, updates["last"])
    result[touched] = pooled[touched]
    return result.reshape(table.shape)


def _reverse(equation: JaxprEqn, operand: Cells) -> Cells:
    return np.flip(operand, equation.params["dimensions"])


def _tile(equation: JaxprEqn, operand: Cells) -> Cells:
    return np.tile(operand, equation.params["reps"])


def _transpose(equation: JaxprEqn, operand: Cells) -> Cells:
    return operand.transpose(equation.params["permutation"])


def _unstack(equation: JaxprEqn, operand: Cells) -> list[Cells]:
    return list(np.unstack(operand, axis=equation.params["axis"]))


REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("scatter", "scatter-add", "scatter-mul", "scatter-min", "scatter-max"), _scatter),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda equation, *parts: np.concatenate(parts, equation.params["dimension"]),
    "device_put": lambda equation, *operands: list(operands),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "pad": _pad,
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "split": _split,
    "squeeze": _reshape,
    "stack": lambda equation, *parts: np.stack(parts, equation.params["axis"]),
    "tile": _tile,
    "transpose": _transpose,
    "unstack": _unstack,
}
