"""The value of an expression at every turn of its loops at once, and the arithmetic on such values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs import functions
from jaxbugs.bugs.program import Node, apply, constant
from jaxbugs.errors import InputError
from jaxbugs.model.supports import Shape


class Misfit(InputError):
    """A fault in an expression, which has yet to be given its place in the text."""


class Value(NamedTuple):
    node: Node  # the axes of the loops, each of which may be 1, and then the event's
    event: Shape  # the shape at one turn; as in JAGS, it has no axis of length 1
    mask: np.ndarray | None = None  # which cells are real, where a slice's length varies from turn to turn

    @property
    def leading(self) -> Shape:
        return self.node.shape[: len(self.node.shape) - len(self.event)]

    @property
    def constant(self) -> np.ndarray:
        """None unless it depends on data alone."""
        return self.node.constant


def describe(event: Shape) -> str:
    if len(event) < 2:
        return f"a vector of {event[0]}" if event else "one number"
    return f"{' x '.join(map(str, event))} numbers"


def number(value: float, like: Value) -> Value:
    return Value(constant(np.full((1,) * len(like.leading), float(value)), is_literal=True), ())


def recast(value: Value, event: Shape) -> Value:
    if event == value.event:
        return value
    if value.mask is not None:
        raise Misfit("A slice whose length varies with the loop is not supported here.")
    return Value(apply(functions.recast, [value.node], value.leading + event, len(value.event), event), event)


def with_rank(value: Value, rank: int) -> Value:
    """As a number, a vector or a matrix."""
    if rank == 1:
        return recast(value, (math.prod(value.event),))
    if len(value.event) != rank and value.event:
        raise Misfit(f"This needs {'a matrix' if rank else 'one number'}, but is given {describe(value.event)}.")
    return recast(value, value.event or (1,) * rank)


def squeezed(value: Value) -> Value:
    return recast(value, tuple(size for size in value.event if size != 1))


def elementwise(name: str, *values: Value) -> Value:
    if name == "step" and (gap := values[0].node).operation is functions.call and gap.options == ("-",):
        return values[0]._replace(node=apply(functions.call, gap.inputs, gap.shape, ">="))  # which keeps ties
    shaped = [value for value in values if value.event]
    event, mask = (shaped[0].event, shaped[0].mask) if shaped else ((), None)
    for other in shaped[1:]:
        if other.event != event or not np.all(
            (True if mask is None else mask) == (True if other.mask is None else other.mask)
        ):
            lengths = f": {describe(event)} and {describe(other.event)}" if other.event != event else " at some turns"
            raise Misfit(f"The operands of {name} differ in length{lengths}.")
    nodes = [(value if value.event else recast(value, (1,) * len(event))).node for value in values]
    return Value(apply(functions.call, nodes, np.broadcast_shapes(*(node.shape for node in nodes)), name), event, mask)


def filled(value: Value, filler: float) -> Value:
    """With `filler` beyond the end of each short slice."""
    if value.mask is None:
        return value
    real = Value(
        constant(np.broadcast_to(value.mask, value.mask.shape[: len(value.leading)] + value.event)), value.event
    )
    return elementwise("ifelse", real, value._replace(mask=None), number(filler, value))


def reduce(name: str, *values: Value) -> Value:
    joiner, neutral = functions.REDUCTIONS[name]
    parts = []
    for value in values:
        # Filling a short slice gives it the loop's axis, even if every turn reads the same cells.
        whole = filled(value, neutral)
        node = (
            apply(functions.reduce, [whole.node], whole.leading, name, len(whole.event)) if whole.event else whole.node
        )
        parts.append(Value(node, ()))
    for part in parts[1:]:
        parts[0] = elementwise(joiner, parts[0], part)
    return parts[0]


def length(value: Value) -> Value:
    if value.mask is None:
        return number(math.prod(value.event), value)
    real = np.broadcast_to(value.mask, value.mask.shape[: len(value.leading)] + value.event)
    return Value(constant(real.sum(tuple(range(-len(value.event), 0)), float)), ())


def mean(value: Value) -> Value:
    return elementwise("/", reduce("sum", value), length(value))


def sd(value: Value) -> Value:
    squares = reduce("sum", elementwise("^", elementwise("-", value, mean(value)), number(2, value)))
    return elementwise("sqrt", elementwise("/", squares, elementwise("-", length(value), number(1, value))))


def of_arrays(name: str, *values: Value) -> Value:
    if name == "inprod" and (values[0].event != values[1].event or values[0].mask is not None):
        if bool(values[0].event) != bool(values[1].event):
            raise Misfit(f"inprod is given {describe(values[0].event)} and {describe(values[1].event)}.")
        return reduce("sum", elementwise("*", *values))
    if name in ("t", "%*%"):
        values = _as_matrices(values)
    if any(value.mask is not None for value in values):
        raise Misfit(f"{name} does not support a slice whose length varies with the loop.")
    shaped = [with_rank(value, rank) for value, rank in zip(values, functions.OF_ARRAYS[name][1], strict=True)]
    try:
        with np.errstate(all="ignore"):
            trial = functions.call(name, *(np.zeros((1, *value.event)) for value in shaped))
    except ValueError:
        raise Misfit(f"{name} cannot take {' and '.join(describe(value.event) for value in values)}.") from None
    leading = np.broadcast_shapes(*(value.leading for value in values))
    node = apply(functions.call, [value.node for value in shaped], leading + trial.shape[1:], name)
    return squeezed(Value(node, trial.shape[1:]))


def _as_matrices(values: Sequence[Value]) -> tuple[Value, ...]:
    """A vector is a row on the left of a product, and otherwise a column."""
    is_left = [len(values) == 2, False]
    return tuple(
        recast(value, (1, *value.event) if left else (*value.event, 1)) if len(value.event) == 1 else value
        for value, left in zip(values, is_left, strict=False)
    )


def join(*values: Value) -> Value:
    if any(value.mask is not None for value in values):
        raise Misfit("c does not support a slice whose length varies with the loop.")
    vectors = [with_rank(value, 1) for value in values]
    event, leading = (sum(vector.event[0] for vector in vectors),), np.broadcast_shapes(*(v.leading for v in values))
    return squeezed(Value(apply(functions.join, [vector.node for vector in vectors], leading + event), event))


def take(table: Value, index: Value) -> Value:
    """An entry along the event's first axis."""
    if index.event:
        raise Misfit("An index that is a vector must be known from the data.")
    event = table.event[1:]
    shape = np.broadcast_shapes(table.leading, index.leading) + event
    mask = None if table.mask is None else table.mask.take(0, len(table.leading))
    return Value(apply(functions.take, [table.node, index.node], shape, len(event)), event, mask)


def _repeat(times: tuple[int, ...], vector: np.ndarray) -> np.ndarray:
    return vector[..., np.repeat(np.arange(vector.shape[-1]), times)]


def _tile(times: int, vector: np.ndarray) -> np.ndarray:
    return vector[..., np.tile(np.arange(vector.shape[-1]), times)]


def repeat(value: Value, times: Value, limit: int) -> Value:
    vector, counts = with_rank(value, 1), times.constant
    if counts is None or math.prod(times.leading) > 1 or np.any(counts < 0) or np.any(counts != np.round(counts)):
        raise Misfit("rep needs whole counts that are known from the data, and the same at every turn of the loop.")
    if times.event not in ((), vector.event) or not 0 < counts.sum() * (1 if times.event else vector.event[0]) <= limit:
        raise Misfit(f"rep needs one count, or one for each value, and a result of 1 to {limit:,} values.")
    each = tuple(map(int, counts.flat))
    event = (sum(each) if times.event else each[0] * vector.event[0],)
    operation, option = (_repeat, each) if times.event else (_tile, each[0])
    return squeezed(Value(apply(operation, [vector.node], vector.leading + event, option), event))
