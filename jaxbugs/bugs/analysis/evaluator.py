"""Evaluates an expression in all the instances of its statement at once."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from jaxbugs.bugs.analysis.references import Reference, locate
from jaxbugs.bugs.analysis.variables import MAX_NODES, Instances, Undecided, Variable
from jaxbugs.bugs.language.distributions import Misfit
from jaxbugs.bugs.language.syntax import MEASURES, Call, Expression, Name, Number, Place, children
from jaxbugs.bugs.symbolic import calls, values
from jaxbugs.bugs.symbolic.linear import add_up
from jaxbugs.bugs.symbolic.selection import broadcast, compact, reshape
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, given, literal
from jaxbugs.bugs.symbolic.values import Value

type Reader = Callable[[Reference], Symbol]  # for cells that are not all known


@contextlib.contextmanager
def pointing_at(place: Place) -> Iterator[None]:
    try:
        yield
    except Misfit as misfit:
        raise place.error(str(misfit)) from None


def stand_in(reference: Reference) -> Symbol:
    """The reader for analysis, which needs only the shape of an unknown."""
    return given(reference.variable.name, reference.cells.shape)


@dataclass(frozen=True, eq=False)
class Evaluator:
    variables: Mapping[str, Variable]
    instances: Instances
    reader: Reader = stand_in
    _references: dict[Name, Reference] = field(default_factory=dict, repr=False)  # a cache

    def reading(self, reader: Reader) -> "Evaluator":
        return replace(self, reader=reader)

    def at(self, chosen: np.ndarray) -> "Evaluator":
        """For the instances at these flat positions, in their shape."""
        return Evaluator(self.variables, self.instances.at(chosen), self.reader)

    def value(self, expression: Expression) -> Value:
        if isinstance(expression, Number):
            return self.number(expression.value)
        with pointing_at(expression.place):
            return self._read(expression) if isinstance(expression, Name) else self._call(expression)

    def number(self, number: float) -> Value:
        return Value(literal(number, self.instances.rank))

    def settled(self, expression: Expression) -> Value:
        """A value that the data alone must give."""
        for reference in self.references(expression):
            known = reference.known
            if not known.all():
                raise Undecided(reference.name, reference.variable.label(reference.cells.flat[known.argmin()]))
        return self.value(expression)

    def known(self, *expressions: Expression) -> np.ndarray:
        """In which instances the data alone give all these values. It broadcasts to their shape."""
        known = np.ones((1,) * self.instances.rank, bool)
        for reference in self.references(*expressions):
            known = known & reference.known.all(reference.trailing)
        return known

    def references(self, *expressions: Expression) -> Iterator[Reference]:
        """Those whose values are read. An index that the data settle is not among them."""
        waiting = list(expressions)
        while waiting:
            part = waiting.pop()
            if isinstance(part, Name) and part.name not in self.instances.counters:
                reference = self.reference(part)
                yield reference
                waiting += reference.open_indices
            elif isinstance(part, Call) and part.function not in MEASURES:
                waiting += children(part)

    def reference(self, name: Name) -> Reference:
        if name not in self._references:
            self._references[name] = self._locate(name)
        return self._references[name]

    def ends(self, span: Call) -> tuple[np.ndarray, np.ndarray]:
        """The start and the length of a range a:b."""
        start, stop = (self._end(span, end) for end in span.arguments)
        length = np.maximum(stop - start + 1, 0)
        if length.sum() > MAX_NODES:
            raise span.place.error(
                f"This range has {length.sum():,.0f} values, and a model may have {MAX_NODES:,} nodes."
            )
        return np.asarray(start), compact(np.asarray(length, np.int64))

    def _end(self, span: Call, expression: Expression) -> np.ndarray:
        end = self.settled(expression)
        if end.event:
            raise span.place.error(f"Each end of a range is one number, but one is {values.describe(end.event)}.")
        finite = np.nan_to_num(end.constant, nan=0.5, posinf=0.5, neginf=0.5)
        is_fraction = abs(finite - np.round(finite)) >= 1e-9
        if is_fraction.any():
            found = f"{end.constant.flat[is_fraction.argmax()]:g}{self.instances.describe(is_fraction)}"
            raise span.place.error(f"A range ends at {found}. Use a whole number.")
        return np.round(end.constant)

    def _locate(self, name: Name) -> Reference:
        if name.name not in self.variables:
            raise Undecided(name)
        written = name.indices or ()
        indices = [self.value(index) if index and self.known(index).all() else index for index in written]
        reference = locate(name, self.variables[name.name], indices, self.instances)
        return reference._replace(is_indexed_by_data=any(map(self._is_looked_up, filter(None, written))))

    def _is_looked_up(self, index: Expression) -> bool:
        """As site[i] is, in alpha[site[i]]."""
        if isinstance(index, Call) and index.function == ":":
            return False
        return any(
            reference.variable.from_data and reference.cells.size > 1 and reference.known.all()
            for reference in self.references(index)
        )

    def _read(self, name: Name) -> Value:
        if name.name in self.instances.counters:
            if name.indices:
                raise Misfit(f"{name.name} is a loop's counter here, so it takes no index.")
            return Value(constant(self.instances.counters[name.name].astype(float)))
        reference = self.reference(name)
        if reference.known.all():
            known_values = reference.variable.values[reference.cells]
            symbol = constant(known_values, has_invalid_cells=bool(np.isnan(known_values).any()))
        else:
            symbol = self.reader(reference)
        rank = self.instances.rank
        trailing_shape = reference.cells.shape[rank:]
        value = Value(broadcast(symbol, symbol.shape[:rank] + trailing_shape), trailing_shape, reference.mask)
        for index in reference.open_indices:
            value = values.take(value, self.value(index))
        return value

    def _call(self, call: Call) -> Value:
        calls.require_arity(call.function, len(call.arguments))
        if call.function in ("+", "-"):
            return add_up(call, self.value)
        if call.function == ":":
            return self._slice(call)
        return calls.call(call.function, [self.value(argument) for argument in call.arguments], MAX_NODES)

    def _slice(self, span: Call) -> Value:
        """Where its length varies, each short one is padded with its start, and masked."""
        start, length = self.ends(span)
        if (length == 0).any():
            raise Misfit(f"This slice runs backwards{self.instances.describe(length == 0)}. Only a loop may be empty.")
        longest = int(length.max())
        if max(start.size, length.size) * longest > MAX_NODES:
            raise Misfit(f"This reads more than {MAX_NODES:,} values over its loops, which is the limit.")
        is_real = np.arange(longest) < length[..., None]
        numbers = constant(start[..., None] + np.arange(longest) * is_real)
        if longest == 1:
            return Value(reshape(numbers, numbers.shape[:-1]))
        return Value(numbers, (longest,), None if is_real.all() else is_real)
