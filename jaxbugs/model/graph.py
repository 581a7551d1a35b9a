"""Reads a traced model: what depends on what, its cost, and the mistakes that JAX would let pass in silence."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from jaxbugs.errors import InputError, listing
from jaxbugs.model.walker import (
    Atom,
    Dependence,
    Evaluator,
    Interpreter,
    dtype_of,
    needed_for,
    nested,
    primitives_of,
    shape_of,
    variables_among,
)

PARAMETERS = "the parameters"  # the label of the input that every parameter is built from
DISTRIBUTION = "jaxbugs_distribution"  # the scope in which a distribution is set against its observations


class IndexUse(NamedTuple):
    """A place where values that do not depend on parameters index an array."""

    variable: Any
    largest: int  # the largest valid index
    position: int | None  # along the last axis of a gather's indices
    sources: frozenset[str]


def input_label(name: str) -> str:
    return f"data[{name!r}]"


def observed_label(name: str) -> str:
    return f"observed {name!r}"


def parameter_label(name: str) -> str:
    return f"p[{name!r}]"


def makes_parameter(equation: JaxprEqn) -> bool:
    """Whether its output is the unconstrained form of a parameter, by name."""
    return equation.primitive.name == "name" and equation.params["name"].startswith("p[")


class Graph:
    """A jaxpr, with a label for each input."""

    def __init__(self, jaxpr: Jaxpr, labels: Sequence[str]) -> None:
        self.jaxpr = jaxpr
        self.labels = dict(zip(jaxpr.invars, labels, strict=True))

    @functools.cached_property
    def _sources(self) -> dict[Var, frozenset[str]]:
        dependence = Dependence()
        sources = dependence.start(self.jaxpr, [frozenset([label]) for label in self.labels.values()])
        dependence.advance(self.jaxpr.eqns, sources)
        return sources

    def sources(self, variable: Atom) -> frozenset[str]:
        """The labels of the inputs that may reach it."""
        return frozenset() if isinstance(variable, Literal) else self._sources[variable]

    def cost(self, outputs: Sequence[Atom], with_data_terms: bool) -> int:
        """Roughly the arithmetic in these outputs: the cells that all their operations touch."""

        def counts(equation: JaxprEqn) -> bool:
            return with_data_terms or any(PARAMETERS in self.sources(operand) for operand in equation.invars)

        return sum(
            repeats
            * max((math.prod(shape_of(variable)) for variable in (*equation.invars, *equation.outvars)), default=1)
            for equation, repeats in nested(needed_for(self.jaxpr, outputs, counts))
            if not makes_parameter(equation)
        )

    def widest(self) -> int:
        """The cells in its largest array."""
        return max(
            math.prod(shape_of(output)) for equation, _ in nested(self.jaxpr.eqns) for output in equation.outvars
        )

    @functools.cached_property
    def primitives(self) -> set[str]:
        return primitives_of(self.jaxpr.eqns)

    def uses(self, label: str) -> bool:
        """Whether the values of this input are used, and not just its shape."""
        return any(label in sources for variable, sources in self._sources.items() if variable not in self.labels)

    def refuse_column_broadcast(self) -> None:
        """Refuse (n, 1) against (n,) where the column was given as one, not made with `[:, None]`."""
        inputs = [label if label == PARAMETERS or _is_column(v) else None for v, label in self.labels.items()]
        _Columns().run(self.jaxpr, inputs)

    def index_uses(self) -> list[IndexUse]:
        uses = []
        for equation in needed_for(self.jaxpr, self.jaxpr.outvars):
            kind, params = equation.primitive.name, equation.params
            places: list[tuple[Any, int, int | None]]
            if kind == "dynamic_slice":
                places = [(variable, axis, None) for axis, variable in enumerate(equation.invars[1:])]
            elif kind == "gather" and params["mode"] == jax.lax.GatherScatterMode.PROMISE_IN_BOUNDS:
                axes = params["dimension_numbers"].start_index_map
                places = [(equation.invars[1], axis, position) for position, axis in enumerate(axes)]
            else:
                continue
            for variable, axis, position in places:
                if not isinstance(variable, Literal) and PARAMETERS not in self.sources(variable):
                    largest = shape_of(equation.invars[0])[axis] - params["slice_sizes"][axis]
                    uses.append(IndexUse(variable, largest, position, self.sources(variable)))
        return uses

    def evaluate(self, variables: Sequence[Any], inputs: dict[str, Array]) -> list[Array]:
        """The values of some intermediate variables. Inputs that they do not need may be left out."""
        arguments = [inputs.get(label, np.zeros(shape_of(v), dtype_of(v))) for v, label in self.labels.items()]
        return Evaluator().run(self.jaxpr, arguments, variables)


def _is_column(variable: Atom) -> bool:
    return len(shape_of(variable)) == 2 and 1 in shape_of(variable)


class _Columns(Interpreter[str | None]):
    """For each column that was given as one, where it comes from."""

    def constant(self, value: Array, atom: Atom) -> None:
        return None

    def step(self, equation: JaxprEqn, operands: list[str | None]) -> list[str | None]:
        if operands == [PARAMETERS]:
            return ["a parameter" if _is_column(output) else None for output in equation.outvars]
        origins = [None if origin == PARAMETERS else origin for origin in operands]
        columns = {shape_of(atom): origin for atom, origin in zip(equation.invars, origins, strict=True) if origin}
        others = variables_among(atom for atom, origin in zip(equation.invars, origins, strict=True) if not origin)
        for shape in map(shape_of, equation.outvars):
            if len(shape) != 2 or not shape[0] == shape[1] > 1 or equation.primitive.name == "dot_general":
                continue
            size = shape[0]
            if (size, 1) in columns and any(shape_of(other) in ((size,), (1, size)) for other in others):
                raise InputError(
                    f"The model combines shape ({size}, 1), which comes from {columns[size, 1]}, with shape "
                    f"({size},). That would silently give a {size} x {size} table. Make the column "
                    "a vector with .ravel(); if the table is meant, write the column as vector[:, None]."
                )
        first = next(filter(None, origins), None)
        return [first if _is_column(output) else None for output in equation.outvars]


def refuse_bad_index(use: IndexUse, indices: np.ndarray) -> None:
    """JAX would clamp an index that is out of range, and so fit another model."""
    indices = indices if use.position is None else indices[..., use.position]
    cells = np.argwhere((indices < 0) | (indices > use.largest))
    if len(cells):
        value = int(indices[tuple(cells[0])])
        origin = f" computed from {listing(sorted(use.sources))}" if use.sources else ""
        where = f" at position {cells[0].tolist()}" if indices.ndim else ""
        raise InputError(
            f"An index{origin} is {value if value >= 0 else value - use.largest - 1}{where}, but the array that it "
            f"indexes runs from 0 to {use.largest}. Python counts from 0: subtract 1 from codes that start at 1."
        )
