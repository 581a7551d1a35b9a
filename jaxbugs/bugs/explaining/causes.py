"""Finds out why a node has zero density at one point, by following an invalid value back to where it arises."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxbugs.bugs.analysis.evaluator import Evaluator
from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.analysis.references import Reference
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.syntax import Call, Expression, Name, spell
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.names import KEY
from jaxbugs.bugs.lowering.terms import Term
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.program import finish
from jaxbugs.bugs.symbolic.symbols import Symbol, constant
from jaxbugs.errors import listing


class Cause(NamedTuple):
    sentence: str
    is_invalid_value: bool  # as opposed to a value that its distribution does not allow


class Point:
    """The compiled program, with a value for each of its parameters and states."""

    def __init__(self, cells: Cells, inputs: Mapping[str, np.ndarray]) -> None:
        self.cells = cells
        self.inputs = {name: np.asarray(array, float) for name, array in inputs.items()}

    def log_densities(self, terms: Iterable[Term]) -> list[np.ndarray]:
        """Of each term, as (instance...)."""
        program, constants = finish(dict(enumerate(term.log_density for term in terms)))
        arrays = constants | self.inputs | {str(KEY.name): jax.random.key(0)}
        traced = jax.jit(lambda arrays: program.run(arrays.__getitem__)).lower(arrays)
        results = traced.compile({"xla_backend_optimization_level": 0})(arrays)  # it runs only once
        return [np.asarray(results[place]) for place in range(len(results))]

    def cause(self, piece: Piece, instance: int, suspects: Sequence[Expression] = ()) -> Cause:
        """Why the term of this flat instance is not finite. The `suspects` are all its right side unless given."""
        one = piece.at(np.array(instance))
        evaluator = one.evaluator.reading(self._read)
        label = piece.variable.label(one.cells.flat[0])
        for argument in suspects or piece.statement.right_side():
            origin = self._origin(argument, evaluator)
            if origin:
                return Cause(f"{label} has no density, since {origin}.", True)
        own = self._values(piece.variable, one.cells)
        written = zip(piece.family.arguments or ["value"], piece.statement.arguments, strict=False)
        settings = [f"{title} = {_shown(evaluator.value(argument).constant)}" for title, argument in written]
        law = f"{piece.family.name} with {listing(settings)}" + " and its bounds" * bool(piece.statement.limits)
        return Cause(f"{label} is {_shown(own)}, which is impossible under {law}.", False)

    def _origin(self, expression: Expression, evaluator: Evaluator) -> str | None:
        """Where the expression's value stops being finite, if it is not. The evaluator has one instance."""
        result = values.filled(evaluator.value(expression), 0).constant
        if np.isfinite(result).all():
            return None
        if isinstance(expression, Name):
            return self._origin_of_read(evaluator.reference(expression), evaluator)
        if not isinstance(expression, Call):
            return None
        operands = expression.arguments
        if expression.function == "ifelse" and not evaluator.value(operands[0]).event:
            is_true = evaluator.value(operands[0]).constant != 0
            operands = operands[0], operands[1 if is_true else 2]
        for operand in operands:
            origin = self._origin(operand, evaluator)
            if origin:
                return origin
        reads = [self._setting(reference) for reference in evaluator.references(expression)]
        where = f" where {listing(dict.fromkeys(reversed(reads)), 4)}" if reads else ""
        fault = "not a number" if np.isnan(result).any() else "infinite"
        return f"{spell(expression):.80} on line {expression.place.line} is {fault}{where}"

    def _origin_of_read(self, reference: Reference, evaluator: Evaluator) -> str | None:
        variable = reference.variable
        for index, size in zip(reference.open_indices, reference.cells.shape, strict=False):
            picked = evaluator.value(index).constant
            if not np.isin(picked, np.arange(1, size + 1)).all():
                return (
                    f"the index {spell(index):.80} of {variable.name} is {_shown(picked)}, but must be from 1 to {size}"
                )
        cell = reference.cells.flat[np.isfinite(self._values(variable, reference.cells)).argmin()]
        for relation in self.cells.vertices.relations:
            if relation.variable is variable and not relation.family and (relation.cells == cell).any():
                instance = (relation.cells.reshape(relation.instances.size, -1) == cell).any(1).argmax()
                defining = relation.evaluator.at(np.array(instance)).reading(self._read)
                return self._origin(relation.statement.value, defining)
        return f"{variable.label(cell)} is {_shown(self._values(variable, np.array(cell)))}"

    def _setting(self, reference: Reference) -> str:
        variable = reference.variable
        label = variable.label(reference.cells.item()) if reference.cells.size == 1 else spell(reference.name)
        return f"{label} is {_shown(self._values(variable, reference.cells))}"

    def _read(self, reference: Reference) -> Symbol:
        return constant(self._values(reference.variable, reference.cells))

    def _values(self, variable: Variable, cells: np.ndarray) -> np.ndarray:
        program, constants = finish({"": self.cells.read_fully(variable, np.atleast_1d(cells))})
        arrays = constants | self.inputs | {str(KEY.name): jax.random.key(0)}
        with np.errstate(all="ignore"):
            return np.asarray(program.run(arrays.__getitem__)[""]).reshape(np.shape(cells))


def refuse_invalid_constants(cells: Cells, terms: Iterable[Term]) -> None:
    """An argument that the data alone make invalid is so at every point."""
    for piece, law, _ in terms:
        for argument, value in zip(piece.statement.arguments, law.arguments, strict=False):
            if not value.symbol.has_invalid_cells or piece.family.observable:
                continue
            is_invalid = np.isnan(value.constant).any(tuple(range(-len(value.event), 0))) & piece.present
            if is_invalid.any():
                cause = Point(cells, {}).cause(piece, int(is_invalid.argmax()), [argument])
                raise piece.statement.place.error(cause.sentence)


def _shown(array: np.ndarray) -> str:
    text = np.array2string(
        np.squeeze(array), threshold=6, edgeitems=2, separator=", ", formatter={"all": "{:.6g}".format}
    )
    return " ".join(text.split())
