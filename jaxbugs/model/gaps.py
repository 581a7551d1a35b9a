"""Missing covariates. Each NaN is followed, cell by cell, to see whether it can reach the density."""

import functools
from collections.abc import Collection, Sequence

import numpy as np
from jax.extend.core import JaxprEqn

from jaxbugs.errors import InputError, element_label
from jaxbugs.model.cells import Cells, combine, is_nan, known, marked, symbols
from jaxbugs.model.graph import input_label, observed_label
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.symbolic import Symbolic
from jaxbugs.model.walker import JAX_SOURCE, called_jaxpr, source_file


def fill_missing_inputs(structure: Structure, arrays: Arrays) -> Arrays:
    """Replace each NaN that the density never reads by a harmless value, so that gradients stay finite.

    An entry that the model itself tests for NaN keeps them. Any other NaN that reaches the density is refused.
    """
    gaps = {name: np.isnan(array) for name, array in arrays.inputs.items() if array.dtype.kind == "f"}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    if not gaps:
        return arrays
    filled = arrays.inputs | {name: with_gaps_filled(arrays.inputs[name]) for name in gaps}
    if structure.model.traits.is_checked or _meet_only_missing_responses(structure, _Pattern(gaps, arrays)):
        return Arrays(filled, arrays.observed)

    def reaching(interpreter: Symbolic, followed: str, kept: Collection[str] = ()) -> int:
        """The flat position of a NaN of one entry that reaches the density, or -1. The `kept` entries hold NaN."""
        inputs = {input_label(name): known(array) for name, array in arrays.inputs.items()}
        inputs |= {observed_label(name): known(array) for name, array in arrays.observed.items()}
        for name, gap in gaps.items():
            label = input_label(name)
            if name not in kept:
                inputs[label] = np.where(gap, symbols(name, gap.shape), inputs[label])
            if name == followed:
                inputs[label] = marked(inputs[label], np.where(gap, np.arange(gap.size).reshape(gap.shape), -1))
        return _first_mark(interpreter, structure, inputs)

    read = [name for name in gaps if reaching(Symbolic(), name) >= 0]
    for name in read:
        cell = reaching(_Tested(), name, kept=read)
        if cell >= 0:
            raise InputError(
                f"{element_label(name, np.unravel_index(cell, gaps[name].shape))} is missing (NaN), and the model "
                "uses it. A covariate may be missing only where the response is missing too. Drop that row, fill in "
                "the value, or declare it as a parameter."
            )
    return Arrays(filled | {name: arrays.inputs[name] for name in read}, arrays.observed)


def with_gaps_filled(array: np.ndarray) -> np.ndarray:
    """With its first number in place of each NaN."""
    is_gap = array != array
    return np.where(is_gap, 1.0 if is_gap.all() else array[~is_gap][0], array) if is_gap.any() else array


class _Pattern:
    """Where covariates and responses are missing. The species of a survey mostly share one."""

    def __init__(self, gaps: dict[str, np.ndarray], arrays: Arrays) -> None:
        self.covariates = gaps
        self.responses = {name: np.isnan(array) for name, array in arrays.observed.items()}
        self._key = tuple((name, gap.tobytes()) for name, gap in (*gaps.items(), *self.responses.items()))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Pattern) and self._key == other._key


@functools.lru_cache(maxsize=64)
def _meet_only_missing_responses(structure: Structure, pattern: _Pattern) -> bool:
    """Whether no NaN reaches the density, whatever the values of the other data."""
    inputs = {}
    for name, gap in pattern.covariates.items():
        inputs[input_label(name)] = marked(symbols(name, gap.shape), np.where(gap, 0, -1))
    for name, gap in pattern.responses.items():
        inputs[observed_label(name)] = np.where(gap, known(np.nan), symbols(name, gap.shape))
    return _first_mark(Symbolic(), structure, inputs) < 0


def _first_mark(interpreter: Symbolic, structure: Structure, inputs: dict[str, Cells]) -> int:
    outputs = interpreter.run_graph(structure.graph, inputs, structure.density_outputs)
    marks = np.concatenate([cells["first"][cells["last"] >= 0] for cells in outputs])
    return int(marks.min()) if marks.size else -1


class _Tested(Symbolic):
    """A mark ends where the model's own code asks whether the cell is NaN."""

    def elementwise(self, equation: JaxprEqn, operands: list[Cells]) -> Cells:
        result, kind = super().elementwise(equation, operands), equation.primitive.name
        is_test = kind == "is_finite" or (kind in ("eq", "ne") and operands[0] is operands[1])
        if is_test and not self.in_distribution:
            return np.where(is_nan(operands[0]), known(kind == "ne"), result)
        return result

    def call(self, equation: JaxprEqn, operands: list[Cells]) -> Sequence[Cells]:
        is_from_jax = source_file(called_jaxpr(equation)).startswith(JAX_SOURCE)
        if is_from_jax and equation.params.get("name", "").startswith("nan") and not self.in_distribution:
            # Such as nanmedian, which sorts its NaN aside.
            operands = [np.where(is_nan(cells), combine("ignored"), cells) for cells in operands]
        return super().call(equation, operands)
