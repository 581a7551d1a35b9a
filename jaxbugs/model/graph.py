"""Reads a traced model: its identity, its cost, and the mistakes that JAX would let pass in silence."""

import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from jaxbugs.errors import InputError, listing
from jaxbugs.model.special import Array

PARAMETERS = "the parameters"  # the label of the input that every parameter is built from


class IndexUse(NamedTuple):
    """A place where values that do not depend on parameters index an array."""

    variable: Any
    largest: int  # the largest valid index
    position: int | None  # along the last axis of a gather's indices
    sources: frozenset[str]


def input_label(name: str) -> str:
    return f"data[{name!r}]"


def _inner_jaxprs(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, tuple | list) else [value]) if hasattr(item, "eqns")]


def _equations(equations: Sequence[Any], repeats: int = 1) -> Iterator[tuple[Any, int]]:
    for equation in equations:
        yield equation, repeats
        for value in equation.params.values():
            for inner in _inner_jaxprs(value):
                yield from _equations(inner.eqns, repeats * equation.params.get("length", 1))


def primitives_of(equation: Any) -> set[str]:
    """Its own, and those inside it."""
    return {part.primitive.name for part, _ in _equations([equation])}


def shape_of(variable: Any) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())


class Graph:
    """A jaxpr, with a label for each input."""

    def __init__(self, closed: Any, labels: Sequence[str]) -> None:
        self.closed = closed
        self.jaxpr = closed.jaxpr
        self.labels = dict(zip(self.jaxpr.invars, labels, strict=True))
        self._sources = {variable: frozenset([label]) for variable, label in self.labels.items()}
        for equation in self.jaxpr.eqns:
            merged = frozenset().union(*map(self.sources, equation.invars))
            self._sources.update(dict.fromkeys(equation.outvars, merged))

    def sources(self, variable: Any) -> frozenset[str]:
        return frozenset() if isinstance(variable, Literal) else self._sources.get(variable, frozenset())

    def cost(self, outputs: int, with_data_terms: bool) -> int:
        """Roughly the arithmetic in the first few outputs: the cells that all their operations touch."""
        needed, equations = {v for v in self.jaxpr.outvars[:outputs] if not isinstance(v, Literal)}, []
        for equation in reversed(self.jaxpr.eqns):
            if needed.intersection(equation.outvars) and (
                with_data_terms or PARAMETERS in self.sources(equation.outvars[0])
            ):
                equations.append(equation)
                needed.update(variable for variable in equation.invars if not isinstance(variable, Literal))
        return sum(
            repeats
            * max((math.prod(shape_of(variable)) for variable in (*equation.invars, *equation.outvars)), default=1)
            for equation, repeats in _equations(equations)
        )

    def widest(self) -> int:
        """The cells in its largest array."""
        return max(
            math.prod(shape_of(output)) for equation, _ in _equations(self.jaxpr.eqns) for output in equation.outvars
        )

    @functools.cached_property
    def primitives(self) -> set[str]:
        return {equation.primitive.name for equation, _ in _equations(self.jaxpr.eqns)}

    def digest(self, context: str) -> str:
        """A hash of the computation and its constants, which inputs that go unused do not affect."""
        digest = hashlib.sha256(context.encode())
        names: dict[Any, str] = {}

        def name(variable: Any) -> str:
            if isinstance(variable, Literal):
                return np.asarray(variable.val).tobytes().hex()
            if variable not in names:
                names[variable] = f"{self.labels.get(variable)}{len(names)}{variable.aval}"
            return names[variable]

        def absorb(closed: Any) -> None:
            jaxpr = getattr(closed, "jaxpr", closed)
            for constant in getattr(closed, "consts", ()):
                is_key = isinstance(constant, jax.Array) and jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
                digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
            if closed is not self.closed:
                digest.update(repr([name(variable) for variable in jaxpr.invars]).encode())
            for equation in jaxpr.eqns:
                words = [equation.primitive.name, *map(name, (*equation.invars, *equation.outvars))]
                for key, value in sorted(equation.params.items()):
                    for inner in (inners := _inner_jaxprs(value)):
                        absorb(inner)
                    # Derivative rules differ from trace to trace in name only. A callback is known only by address.
                    if not inners and (key == "callback" or not (callable(value) or key.endswith(("_fun", "_thunk")))):
                        words.append(f"{key}={value}")
                digest.update(repr(words).encode())
            digest.update(repr([name(variable) for variable in jaxpr.outvars]).encode())

        absorb(self.closed)
        return digest.hexdigest()

    def uses(self, label: str) -> bool:
        """Whether the values of this input are used, and not just its shape."""
        return any(label in sources for variable, sources in self._sources.items() if variable not in self.labels)

    def tests_for_nan(self, label: str) -> bool:
        """Whether the model itself looks for NaN in something computed from this input."""
        return any(
            label in self.sources(equation.invars[0])
            and (
                equation.primitive.name == "is_finite"
                or (equation.primitive.name == "ne" and equation.invars[0] is equation.invars[1])
                or "nan" in str(equation.params.get("name", ""))
            )
            for equation in self.jaxpr.eqns
            if equation.invars
        )

    def refuse_column_broadcast(self) -> None:
        """Refuse (n, 1) against (n,) where the column was given as one, not made with `[:, None]`."""

        def is_column(variable: Any) -> bool:
            return len(shape_of(variable)) == 2 and 1 in shape_of(variable)

        given = {variable: label for variable, label in self.labels.items() if is_column(variable)}
        for equation in self.jaxpr.eqns:
            inputs = [variable for variable in equation.invars if not isinstance(variable, Literal)]
            columns = [variable for variable in inputs if variable in given]
            for output in equation.outvars:
                if is_column(output) and columns:
                    given[output] = given[columns[0]]
                elif is_column(output) and [self.labels.get(variable) for variable in inputs] == [PARAMETERS]:
                    given[output] = "a parameter"
                elif len(shape := shape_of(output)) == 2 and shape[0] == shape[1] > 1:
                    tall = [variable for variable in columns if shape_of(variable) == (shape[0], 1)]
                    wide = [v for v in inputs if v not in given and shape_of(v) in (shape[:1], (1, shape[0]))]
                    if tall and wide and equation.primitive.name != "dot_general":
                        raise InputError(
                            f"The model combines shape ({shape[0]}, 1), which comes from {given[tall[0]]}, with shape "
                            f"({shape[0]},). That would silently give a {shape[0]} x {shape[0]} table. Make the column "
                            "a vector with .ravel(); if the table is meant, write the column as vector[:, None]."
                        )

    def index_uses(self) -> list[IndexUse]:
        uses = []
        for equation in self.jaxpr.eqns:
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
        arguments = [inputs.get(label, np.zeros(shape_of(v), v.aval.dtype)) for v, label in self.labels.items()]
        return jax.core.eval_jaxpr(self.jaxpr.replace(outvars=list(variables)), self.closed.consts, *arguments)


def evaluate_equation(equation: Any, inputs: Sequence[Array]) -> list[Array]:
    outputs = equation.primitive.bind(*inputs, **equation.primitive.get_bind_params(equation.params))
    return outputs if equation.primitive.multiple_results else [outputs]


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
