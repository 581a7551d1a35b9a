"""The value of an expression in every instance of its statement at once, and the arithmetic on such values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language import functions
from jaxbugs.bugs.language.distributions import Misfit
from jaxbugs.bugs.symbolic import ranges
from jaxbugs.bugs.symbolic.guards import Guarded, function_called, guarded
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.selection import origins, rearrange
from jaxbugs.bugs.symbolic.symbols import ShapeError, Symbol, apply, constant, defer, literal
from jaxbugs.model.supports import Shape


@dataclass(frozen=True)
class Value:
    """The symbol has the axes of the loops, each of which may have length 1, and then exactly those of the event."""

    symbol: Symbol
    event: Shape = ()  # the shape in one instance; as in JAGS, it has no axis of length 1
    mask: np.ndarray | None = None  # of a ragged slice, whose length varies with the loop: which cells are real

    def __post_init__(self) -> None:
        if self.leading + self.event != self.symbol.shape:
            raise ShapeError(f"An array of shape {self.symbol.shape} does not end in {self.event}. Please report this.")

    @property
    def leading(self) -> Shape:
        return self.symbol.shape[: len(self.symbol.shape) - len(self.event)]

    @property
    def constant(self) -> Any:
        """A NumPy array if it depends on data alone, and otherwise None."""
        return self.symbol.constant


def describe(event: Shape) -> str:
    if len(event) < 2:
        return f"a vector of {event[0]}" if event else "one number"
    return f"{' x '.join(map(str, event))} numbers"


def number(value: float, like: Value) -> Value:
    return Value(literal(value, len(like.leading)))


def refuse_ragged(function: str, *operands: Value) -> None:
    if any(operand.mask is not None for operand in operands):
        raise Misfit(f"{function} does not support a slice whose length varies with the loop.")


def recast(value: Value, event: Shape) -> Value:
    """The same cells in another shape."""
    if event == value.event:
        return value
    refuse_ragged("This", value)
    return Value(rearrange(functions.recast, [value.symbol], value.leading + event, len(value.event), event), event)


def with_rank(value: Value, rank: int) -> Value:
    """As a number, a vector or a matrix."""
    if rank == 1:
        return recast(value, (math.prod(value.event),))
    if value.event and len(value.event) != rank:
        raise Misfit(f"This needs {'a matrix' if rank else 'one number'}, but is given {describe(value.event)}.")
    return recast(value, value.event or (1,) * rank)


def squeezed(value: Value) -> Value:
    return recast(value, tuple(size for size in value.event if size != 1))


def elementwise(name: str, *operands: Value) -> Value:
    """A function of numbers, cell by cell. One number stands for every cell of an array."""
    first = operands[0]
    if name == "step" and function_called(first.symbol) == "-":  # as a comparison, which keeps ties
        return Value(call_on_cells(">=", *first.symbol.inputs), first.event, first.mask)
    arrays = [operand for operand in operands if operand.event] or [first]
    for other in arrays[1:]:
        _require_same_length(name, arrays[0], other)
    event = arrays[0].event
    symbols = [(operand if operand.event else recast(operand, (1,) * len(event))).symbol for operand in operands]
    return Value(call_on_cells(name, *symbols), event, arrays[0].mask)


def call_on_cells(name: str, *operands: Symbol) -> Symbol:
    """An elementwise function of symbols that broadcast, under the rule for invalid values."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if all(operand.constant is not None for operand in operands):
        return apply(functions.call, operands, shape, functions.ABSORBING_PRODUCT if name == "*" else name)
    if name == "*" and _may_absorb(*(operand.range for operand in operands)):
        name = functions.ABSORBING_PRODUCT
    function = functions.ELEMENTWISE[name]
    within = ranges.of_call(name, *(operand.range for operand in operands))
    if name == "-" and not origins(operands[0]).isdisjoint(origins(operands[1])):
        within = within._replace(has_atoms=True)  # x[i] - x[j] is exactly 0 where i is j
    call = Guarded(functions.call, (name,), (0,) * len(operands), 0, needs_finite_inputs=not function.is_choice)
    return _defer_with_care(call, operands, shape, within)


def _may_absorb(first: Range, second: Range) -> bool:
    return (first.may_equal(0) and not second.is_finite) or (second.may_equal(0) and not first.is_finite)


def _defer_with_care(call: Guarded, operands: Sequence[Symbol], shape: Shape, within: Range) -> Symbol:
    """With a guard only where an invalid value can arise."""
    if within.may_be_invalid and any(operand.constant is None for operand in operands):
        return defer(guarded, operands, shape, call, within=within)
    return apply(call.operation, operands, shape, *call.options, within=within)


def _require_same_length(name: str, first: Value, second: Value) -> None:
    if first.event != second.event:
        raise Misfit(f"The operands of {name} differ in length: {describe(first.event)} and {describe(second.event)}.")
    first_mask, second_mask = (True if value.mask is None else value.mask for value in (first, second))
    if not np.all(first_mask == second_mask):
        raise Misfit(f"The operands of {name} differ in length for some values of the loop's counter.")


def _real_cells(value: Value) -> np.ndarray:
    """The mask of a ragged value, with the whole of its event."""
    assert value.mask is not None
    return np.broadcast_to(value.mask, value.mask.shape[: len(value.leading)] + value.event)


def filled(value: Value, filler: float) -> Value:
    """With `filler` beyond the end of each short slice. That may give it loop axes that it did not have."""
    if value.mask is None:
        return value
    is_real = constant(_real_cells(value))
    padding = literal(filler, len(is_real.shape))
    shape = np.broadcast_shapes(is_real.shape, value.symbol.shape)
    # An infinite filler is never the result of max or min, so it does not make one invalid.
    within = ranges.union([value.symbol.range, padding.range]) if math.isfinite(filler) else value.symbol.range
    symbol = apply(functions.call, [is_real, value.symbol, padding], shape, "ifelse", within=within)
    return Value(symbol, value.event)


def reduce(name: str, *operands: Value) -> Value:
    """The sum, prod, max or min of all the cells of all the operands."""
    result, *others = (_reduce_one(name, operand) for operand in operands)
    for other in others:
        result = elementwise(functions.REDUCTIONS[name].joiner, result, other)
    return result


def _reduce_one(name: str, operand: Value) -> Value:
    if not operand.event:
        return operand
    whole = filled(operand, functions.REDUCTIONS[name].neutral)
    rank = len(whole.event)
    within = ranges.of_reduction(name, whole.symbol.range, math.prod(whole.event))
    call = Guarded(functions.reduce, (name, rank), (rank,), 0, needs_finite_inputs=False)
    return Value(_defer_with_care(call, [whole.symbol], whole.leading, within))


def length(value: Value) -> Value:
    if value.mask is None:
        return number(math.prod(value.event), value)
    event_axes = tuple(range(-len(value.event), 0))
    return Value(constant(_real_cells(value).sum(event_axes, float)))


def mean(value: Value) -> Value:
    return elementwise("/", reduce("sum", value), length(value))


def sd(value: Value) -> Value:
    deviations = elementwise("-", value, mean(value))
    squares = reduce("sum", elementwise("^", deviations, number(2, value)))
    degrees_of_freedom = elementwise("-", length(value), number(1, value))
    return elementwise("sqrt", elementwise("/", squares, degrees_of_freedom))


def inner_product(first: Value, second: Value) -> Value:
    if bool(first.event) != bool(second.event):
        raise Misfit(f"inprod is given {describe(first.event)} and {describe(second.event)}.")
    is_plain = all(value.mask is None and not value.symbol.range.may_be_invalid for value in (first, second))
    if is_plain and first.event == second.event:
        return of_arrays("inprod", first, second)
    return reduce("sum", elementwise("*", first, second))


def of_arrays(name: str, *operands: Value) -> Value:
    """A function of whole vectors or matrices."""
    function = functions.OF_ARRAYS[name]
    refuse_ragged(name, *operands)
    if name in ("t", "%*%"):
        operands = _as_matrices(operands)
    shaped = [with_rank(operand, rank) for operand, rank in zip(operands, function.ranks, strict=True)]
    try:
        with np.errstate(all="ignore"):
            event = function.compute(*(np.zeros((1, *value.event)) for value in shaped)).shape[1:]
    except ValueError:
        raise Misfit(f"{name} cannot take {' and '.join(describe(value.event) for value in operands)}.") from None
    leading = np.broadcast_shapes(*(value.leading for value in operands))
    within = ranges.unknown(value.symbol.range for value in shaped)
    within = within._replace(may_overflow=within.may_overflow or function.may_fail)
    call = Guarded(functions.call, (name,), function.ranks, len(event), needs_finite_inputs=True)
    return squeezed(Value(_defer_with_care(call, [value.symbol for value in shaped], leading + event, within), event))


def _as_matrices(operands: Sequence[Value]) -> tuple[Value, ...]:
    """A vector is a row on the left of a product, and otherwise a column."""
    matrices = []
    for place, operand in enumerate(operands):
        if len(operand.event) == 1:
            is_row = place == 0 and len(operands) == 2
            operand = recast(operand, (1, *operand.event) if is_row else (*operand.event, 1))
        matrices.append(operand)
    return tuple(matrices)


def join(*operands: Value) -> Value:
    """R's c()."""
    refuse_ragged("c", *operands)
    vectors = [with_rank(operand, 1).symbol for operand in operands]
    event = (sum(vector.shape[-1] for vector in vectors),)
    leading = np.broadcast_shapes(*(operand.leading for operand in operands))
    within = ranges.union(vector.range for vector in vectors)
    return squeezed(Value(apply(functions.join, vectors, leading + event, within=within), event))


def dimensions(value: Value) -> Value:
    if len(value.event) < 2:
        return length(value)
    refuse_ragged("dim", value)
    return join(*(number(size, value) for size in value.event))


def take(table: Value, index: Value) -> Value:
    """The entry along the event's first axis that a random index picks."""
    if index.event:
        raise Misfit("An index that is a vector must be known from the data.")
    size, event = table.event[0], table.event[1:]
    mask = None
    if table.mask is not None and event:  # an axis with a random index is whole, so only the others can be ragged
        mask = table.mask.take(0, len(table.leading))
    elif table.mask is not None:
        table = filled(table, np.nan)
    index_range = index.symbol.range
    may_miss = index_range.low < 1 or index_range.high > size or index_range.may_be_invalid
    within = table.symbol.range._replace(may_be_invalid=table.symbol.range.may_be_invalid or may_miss)
    shape = np.broadcast_shapes(table.leading, index.leading) + event
    return Value(apply(functions.take, [table.symbol, index.symbol], shape, len(event), within=within), event, mask)


def _repeat_each(times: tuple[int, ...], vector: AnyArray) -> AnyArray:
    return vector[..., np.repeat(np.arange(vector.shape[-1]), times)]


def _repeat_whole(times: int, vector: AnyArray) -> AnyArray:
    return vector[..., np.tile(np.arange(vector.shape[-1]), times)]


def repeat(value: Value, times: Value, limit: int) -> Value:
    """R's rep(), with a result of at most `limit` values."""
    refuse_ragged("rep", value, times)
    vector = with_rank(value, 1)
    counts = times.constant
    if counts is None or math.prod(times.leading) > 1 or np.any(counts < 0) or np.any(counts != np.round(counts)):
        raise Misfit("rep needs whole counts that are known from the data, and the same throughout the loop.")
    total = counts.sum() if times.event else counts.item() * vector.event[0]
    if times.event not in ((), vector.event) or not 0 < total <= limit:
        raise Misfit(f"rep needs one count, or one for each value, and a result of 1 to {limit:,} values.")
    event = (int(total),)
    if times.event:
        symbol = rearrange(_repeat_each, [vector.symbol], vector.leading + event, tuple(map(int, counts.flat)))
    else:
        symbol = rearrange(_repeat_whole, [vector.symbol], vector.leading + event, int(counts.item()))
    return squeezed(Value(symbol, event))
