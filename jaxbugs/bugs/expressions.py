"""Evaluates expressions at all the turns of their loops at once."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs import families, functions, values
from jaxbugs.bugs.arguments import density_function, shaped_arguments
from jaxbugs.bugs.linear import add_up
from jaxbugs.bugs.program import Node, constant, given
from jaxbugs.bugs.selection import broadcast, compact, reshape
from jaxbugs.bugs.syntax import Call, Expression, Name, Number, Place, children
from jaxbugs.bugs.values import Misfit, Value
from jaxbugs.bugs.variables import MAX_NODES, Turns, Undecided, Variable
from jaxbugs.errors import unknown_name
from jaxbugs.model.supports import Shape

Reader = Callable[[Variable, np.ndarray], Node]  # cells that are not all known, to their node
_OF_SHAPE = ("length", "dim")


class Reference(NamedTuple):
    name: Name
    variable: Variable
    cells: np.ndarray  # the axes of the turns, then one for each open index, then the event's
    event: Shape
    mask: np.ndarray | None
    open_indices: tuple[Expression, ...]  # those that the data do not settle

    @property
    def trailing(self) -> tuple[int, ...]:
        return tuple(range(-len(self.event) - len(self.open_indices), 0))


@contextlib.contextmanager
def pointing_at(place: Place) -> Iterator[None]:
    try:
        yield
    except Misfit as misfit:
        raise place.error(str(misfit)) from None


def _stand_in(variable: Variable, cells: np.ndarray) -> Node:
    return given(variable.name, cells.shape)


class Evaluator:
    def __init__(self, variables: Mapping[str, Variable], turns: Turns, reader: Reader = _stand_in) -> None:
        self.variables, self.turns, self.reader = variables, turns, reader
        self._references: dict[Name, Reference] = {}

    def value(self, expression: Expression) -> Value:
        if isinstance(expression, Number):
            return self.literal(expression.value)
        with pointing_at(expression.place):
            return self._read(expression) if isinstance(expression, Name) else self._call(expression)

    def literal(self, number: float) -> Value:
        return Value(constant(np.full((1,) * len(self.turns.shape), float(number)), is_literal=True), ())

    def settled(self, expression: Expression) -> Value:
        """A value that the data alone must give."""
        for reference in self.references(expression):
            if not (known := reference.variable.known[reference.cells]).all():
                raise Undecided(reference.name, reference.variable.label(reference.cells.flat[known.argmin()]))
        return self.value(expression)

    def references(self, *expressions: Expression) -> Iterator[Reference]:
        """Those whose values are read. An index that the data settle is not among them."""
        waiting = list(expressions)
        while waiting:
            part = waiting.pop()
            if isinstance(part, Name) and part.name not in self.turns.counters:
                yield (reference := self.reference(part))
                waiting += reference.open_indices
            elif isinstance(part, Call) and part.function not in _OF_SHAPE:
                waiting += children(part)

    def known(self, *expressions: Expression) -> np.ndarray:
        """At which turns the data alone give the value."""
        known = np.ones((1,) * len(self.turns.shape), bool)
        for reference in self.references(*expressions):
            known = known & reference.variable.known[reference.cells].all(reference.trailing)
        return known

    def reference(self, name: Name) -> Reference:
        if name not in self._references:
            if name.name not in self.variables:
                raise Undecided(name, None)
            variable, indices = self.variables[name.name], name.indices or ()
            self._references[name] = self.locate(
                name,
                variable,
                [index and (self.value(index) if self.known(index).all() else index) for index in indices],
            )
        return self._references[name]

    def locate(self, name: Name, variable: Variable, indices: Sequence[Value | Expression | None]) -> Reference:
        """The cells that these indices pick. An index that is still an expression may pick any along its axis."""
        shape, depth = _shape_as_indexed(name, variable, len(indices)), len(self.turns.shape)
        indices = indices or [None] * len(shape)
        axes = [
            index
            if isinstance(index, Value)
            else Value(constant(np.arange(1, size + 1).reshape((1,) * depth + (size,))), (size,))
            for index, size in zip(indices, shape, strict=True)
        ]
        is_open = [index is not None and not isinstance(index, Value) for index in indices]
        kept = sorted((axis for axis, index in enumerate(axes) if index.event), key=lambda axis: not is_open[axis])
        kept = [axis for axis in kept if is_open[axis] or axes[axis].event != (1,)]
        if (
            math.prod(np.broadcast_shapes(*(i.leading for i in axes))) * math.prod(math.prod(i.event) for i in axes)
            > MAX_NODES
        ):
            raise name.place.error(f"This reads more than {MAX_NODES:,} values over its loops, which is the limit.")
        cells, mask = np.zeros((1,) * (depth + len(kept)), np.int64), None
        for axis, (index, size) in enumerate(zip(axes, shape, strict=True)):
            if len(index.event) > 1:
                raise name.place.error("An index is a number or a vector, but this is a matrix.")
            layout = tuple(index.event[0] if other == axis else 1 for other in kept)
            self.require_index(name, axis, index.constant, size)
            cells = cells * size + (index.constant.astype(np.int64) - 1).reshape(index.leading + layout)
            if index.mask is not None:
                real = index.mask.reshape(index.mask.shape[:depth] + layout)
                mask = real if mask is None else mask & real
        opened = tuple(index for index, flag in zip(indices, is_open, strict=True) if flag)
        return Reference(name, variable, cells, cells.shape[depth + len(opened) :], mask, opened)  # type: ignore[arg-type]

    def require_index(self, name: Name, axis: int, index: np.ndarray, size: int) -> None:
        if (wrong := ~((index >= 1) & (index <= size) & (index == np.floor(index)))).any():
            found = index.flat[wrong.argmax()]
            remedy = (
                "BUGS counts from 1."
                if found < 1
                else f"{name.name} has only {size} there. Check the loop's bounds against the data."
                if found > size
                else "An index is a whole number."
            )
            which = f"Index {axis + 1}" if len(name.indices or ()) > 1 else "The index"
            raise name.place.error(f"{which} of {name.name} is {found:g}{self.turns.describe(wrong)}. {remedy}")

    def _read(self, name: Name) -> Value:
        if name.name in self.turns.counters:
            if name.indices:
                raise Misfit(f"{name.name} is a loop's counter here, so it takes no index.")
            return Value(constant(self.turns.counters[name.name]), ())
        reference, depth = self.reference(name), len(self.turns.shape)
        variable, cells = reference.variable, reference.cells
        node = constant(variable.values[cells]) if variable.known[cells].all() else self.reader(variable, cells)
        value = Value(broadcast(node, node.shape[:depth] + cells.shape[depth:]), cells.shape[depth:], reference.mask)
        for index, size in zip(reference.open_indices, value.event, strict=False):
            source = self.variables.get(index.name) if isinstance(index, Name) else None
            if source and source.span and not 1 <= source.span[0] <= source.span[1] <= size:
                found = f"{source.name} runs from {source.span[0]:g} to {source.span[1]:g}"
                raise index.place.error(f"{found}, but this index of {name.name} runs from 1 to {size}.")
            value = values.take(value, self.value(index))
        return value

    def _call(self, call: Call) -> Value:
        name, count = call.function, len(call.arguments)
        if name not in _ARITIES:
            if found := families.function_of(name):
                kind, family = found
                point, *arguments = (self.value(argument) for argument in call.arguments or (Number(0, call.place),))
                return density_function(kind, family, point, shaped_arguments(family, arguments))
            raise Misfit(
                _UNSUPPORTED.get(name)
                or str(unknown_name("function", name, [known for known in _ARITIES if known.isalpha()]))
            )
        if count not in _ARITIES[name]:
            raise Misfit(f"{name} cannot take {count} arguments. It takes {_ARITIES[name][0]}.")
        if name in ("+", "-"):
            return add_up(call, self.value)
        if name == ":":
            return self._range(call)
        first, *rest = operands = [self.value(argument) for argument in call.arguments]
        if name in functions.ELEMENTWISE:
            return values.elementwise(name, *operands)
        if name == "rank" and rest:  # OpenBUGS's: how many are no larger than element s
            return values.reduce("sum", values.elementwise("<=", first, values.take(values.with_rank(first, 1), *rest)))
        if name == "ranked":
            return values.take(values.with_rank(values.of_arrays("sort", first), 1), *rest)
        if name in functions.OF_ARRAYS:
            return values.of_arrays(name, *operands)
        if name in functions.REDUCTIONS:
            return values.reduce(name, *operands)
        if name == "dsum":
            for other in rest:
                first = values.elementwise("+", first, other)
            return first
        if name == "dim":
            return values.join(*map(self.literal, first.event or (1,)))
        return values.repeat(first, rest[0], MAX_NODES) if name == "rep" else _COMPOSED[name](*operands)

    def ends(self, call: Call) -> tuple[np.ndarray, np.ndarray]:
        """The start and the length of a range a:b."""
        ends = [self.settled(end) for end in call.arguments]
        for end in ends:
            if end.event:
                raise call.place.error(f"Each end of a range is one number, but one is {values.describe(end.event)}.")
            finite = np.nan_to_num(end.constant, nan=0.5, posinf=0.5, neginf=0.5)
            if (wrong := abs(finite - np.round(finite)) >= 1e-9).any():
                found = end.constant.flat[wrong.argmax()]
                raise call.place.error(f"A range ends at {found:g}{self.turns.describe(wrong)}. Use a whole number.")
        start, stop = (np.round(end.constant) for end in ends)
        length = np.maximum(stop - start + 1, 0)
        if (total := length.sum()) > MAX_NODES:
            raise call.place.error(f"This range has {total:,.0f} values, and a model may have {MAX_NODES:,} nodes.")
        return np.asarray(start), compact(np.asarray(length, np.int64))

    def _range(self, call: Call) -> Value:
        start, length = self.ends(call)
        if (empty := length == 0).any():
            raise Misfit(f"This slice runs backwards{self.turns.describe(empty)}. Only a loop may be empty.")
        if max(start.size, length.size) * (longest := int(length.max())) > MAX_NODES:
            raise Misfit(f"This reads more than {MAX_NODES:,} values over its loops, which is the limit.")
        real = np.arange(longest) < length[..., None]
        node = constant(start[..., None] + np.arange(longest) * real)
        return (
            Value(reshape(node, node.shape[:-1]), ())
            if longest == 1
            else Value(node, (longest,), None if real.all() else real)
        )


def _shape_as_indexed(name: Name, variable: Variable, count: int) -> Shape:
    """Files do not keep axes of length 1, so those may come and go."""
    shape = variable.shape
    if count in (0, len(shape)):
        return shape
    if len(long := tuple(size for size in shape if size != 1)) <= count and (
        len(long) == count or long == shape[: len(long)]
    ):
        return long + (1,) * (count - len(long))
    raise name.place.error(f"{name.name} is written with {count} indices here, but it is {values.describe(shape)}.")


_COMPOSED: dict[str, Callable[..., Value]] = {
    "mean": values.mean,
    "sd": values.sd,
    "length": values.length,
    "c": values.join,
}
_ARITIES: dict[str, Sequence[int]] = {
    **{name: (count,) for name, (_, count) in functions.ELEMENTWISE.items()},
    **{name: (len(ranks),) for name, (_, ranks) in functions.OF_ARRAYS.items()},
    **dict.fromkeys((*functions.REDUCTIONS, "c", "dsum"), range(1, 1000)),
    **dict.fromkeys(("mean", "sd", "length", "dim"), (1,)),
    **dict.fromkeys((":", "rep", "ranked"), (2,)),
    "rank": (1, 2),
}
_UNSUPPORTED = {
    "cut": "cut() is not supported, since it defines no posterior. Fit the two parts one after the other.",
    "if": "BUGS has no if. Use ifelse() or step().",
}
