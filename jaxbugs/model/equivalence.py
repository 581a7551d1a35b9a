"""Proves that a model in Python computes the same on padded data as on the data themselves.

The model is traced for both shapes, and each trace is run on symbolic cells. Equal terms are equal for all data and
all parameters. A length that the model has read, as in `len(y)`, shows as a constant that differs between the traces.
"""

from collections.abc import Sequence

import numpy as np
from jax.extend.core import JaxprEqn

from jaxbugs.model.cells import Cells, combine, equals, is_marked, known, marked, symbols
from jaxbugs.model.graph import PARAMETERS, input_label, observed_label
from jaxbugs.model.structure import Structure
from jaxbugs.model.supports import Shape
from jaxbugs.model.symbolic import Symbolic, opaque
from jaxbugs.model.walker import derivative_of, dtype_of, has_foreign_rule, shape_of

# Their slopes are finite wherever their operands are.
_TAME = frozenset("abs add convert_element_type cos max min mul name neg select_n sin stop_gradient sub".split())  # noqa: SIM905


def changed_by_padding(own: Structure, padded: Structure) -> list[str]:
    """What padding is not shown to leave as it is: the density, its gradient, or derived quantities by name."""
    shapes = {label: shape_of(variable) for variable, label in own.graph.labels.items()}
    responses = [name for name, entry in own.observed.items() if entry.in_data]
    missing = {observed_label(name) for name in responses}

    def run(interpreter: Symbolic, structure: Structure, outputs: Sequence, missing: set[str]) -> list[Cells]:
        inputs = {
            label: _lengthened(symbols(label, shapes[label]), shape_of(variable), label in missing)
            for variable, label in structure.graph.labels.items()
        }
        inputs[PARAMETERS] = marked(inputs[PARAMETERS], 0)
        return interpreter.run_graph(structure.graph, inputs, outputs)

    changed = []
    first, second = _Differentiated(), _Differentiated()
    before = run(first, own, own.density_outputs, missing)
    after = run(second, padded, padded.density_outputs, missing)
    if not all(_keeps(*pair) and _adds_nothing(*pair) for pair in zip(before, after, strict=True)):
        changed.append("the density")
    elif not np.isin(np.concatenate(second.steep), np.concatenate(first.steep)).all():
        changed.append("the gradient")

    missing |= set(map(input_label, responses))  # derived quantities see the gaps themselves
    before = run(Symbolic(), own, own.derived_outputs, missing)
    after = run(Symbolic(), padded, padded.derived_outputs, missing)
    return changed + [name for name, *pair in zip(own.derived, before, after, strict=True) if not _keeps(*pair)]


def lengthen(array: np.ndarray, shape: Sequence[int], filling: np.ndarray | float | None = None) -> np.ndarray:
    """In a larger shape. New cells hold the `filling`, or else copy the last real one along each axis."""
    if filling is None:
        places = (np.minimum(np.arange(size), own - 1) for own, size in zip(array.shape, shape, strict=True))
        return array[np.ix_(*places)]
    longer = np.full(shape, filling)
    longer[_corner(array)] = array
    return longer


def _lengthened(cells: Cells, shape: Shape, is_missing: bool) -> Cells:
    return cells if cells.shape == shape else lengthen(cells, shape, known(np.nan) if is_missing else None)


def _corner(array: np.ndarray) -> tuple:
    return *map(slice, array.shape), ...


def _keeps(own: Cells, padded: Cells) -> bool:
    return own.ndim == padded.ndim and np.array_equal(own["term"], padded[_corner(own)]["term"])


def _adds_nothing(own: Cells, padded: Cells) -> bool:
    is_zero = np.array(equals(padded, 0.0))
    is_zero[_corner(own)] = True
    return bool(is_zero.all())


class _Differentiated(Symbolic):
    """Follows the gradient too, where marks stand for the parameters.

    A padded cell sends back 0 times each slope on its way, which is NaN if the slope is not finite. So each `steep`
    cell of the padded model must repeat a real one, whose gradient would then be no more finite. Distributions guard
    their own missing cells.
    """

    def __init__(self) -> None:
        super().__init__()
        self.steep = [np.zeros(0, np.uint64)]
        self._in_rule = False

    def elementwise(self, equation: JaxprEqn, operands: list[Cells]) -> Cells:
        result = super().elementwise(equation, operands)
        is_real = dtype_of(equation.outvars[0]).kind == "f"
        if is_real and equation.primitive.name not in _TAME and not self.in_distribution:
            self.steep.append(result["term"][is_marked(result)])
        return result

    def call(self, equation: JaxprEqn, operands: list[Cells]) -> Sequence[Cells]:
        """A user's derivative rule may mix the rows, even if its function does not."""
        if self._in_rule or not has_foreign_rule(equation):
            return super().call(equation, operands)
        rule = derivative_of(equation)
        if rule is None:
            return opaque(equation, operands)
        self._in_rule = True
        tangents = [combine("tangent", cells) for cells in operands]
        outputs = self.run(rule, [*operands, *tangents])
        self._in_rule = False
        count = len(equation.outvars)
        return [combine("rule", *pair) for pair in zip(outputs[:count], outputs[count:], strict=True)]
