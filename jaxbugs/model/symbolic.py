"""Runs a jaxpr on symbolic cells.

Each rule errs to one side: it may fail to show that two cells are equal, or that a mark does not reach a cell, and it
never shows either wrongly. An operation without a rule makes each output depend on every cell of every operand.
"""

import functools
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from jaxbugs.model import cells as symbolic
from jaxbugs.model.cells import Cells, combine, equals, fold, is_nan, is_settled, known, places, symbols
from jaxbugs.model.fingerprint import describe, describe_operation
from jaxbugs.model.graph import DISTRIBUTION, Graph, makes_parameter
from jaxbugs.model.rearranging import REARRANGEMENTS
from jaxbugs.model.walker import (
    ELEMENTWISE,
    JAX_SOURCE,
    OWN_SOURCE,
    Atom,
    Interpreter,
    dtype_of,
    scan_operands,
    shape_of,
    source_file,
    while_operands,
)

_LONGEST_SCAN = 2000  # that is followed turn by turn
# The loops here that scan no array work cell by cell, and further turns leave a finished cell as it is.
_CELLWISE_LOOPS = (
    os.path.join(OWN_SOURCE, "model", "distributions"),
    os.path.join(OWN_SOURCE, "latent", "abundance"),
    os.path.join(JAX_SOURCE, "_src", "random"),
)

# Enough to work out masks and indices.
_EXACT: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("copy", "name", "stage", "stop_gradient", "convert_element_type"), np.positive),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "ceil": np.ceil,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "is_finite": np.isfinite,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_LOGICAL: dict[str, Callable[..., Any]] = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}
_DECISIVE = {"and": 0.0, "or": 1.0}
_MAY_LOSE_NAN = frozenset({"pow", "integer_pow", "select_n", "clamp"})
# With the value that changes nothing, and whether a repeated cell changes nothing either.
_REDUCTIONS: dict[str, tuple[np.ufunc, float, bool]] = {
    "reduce_sum": (np.add, 0.0, False),
    "reduce_prod": (np.multiply, 1.0, False),
    "reduce_max": (np.maximum, -np.inf, True),
    "reduce_min": (np.minimum, np.inf, True),
    "reduce_and": (np.minimum, 1.0, True),
    "reduce_or": (np.maximum, 0.0, True),
}
_CUMULATIVE = frozenset({"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"})
_OF_MATRICES = frozenset({"cholesky", "lu", "eigh", "qr", "svd"})


class Symbolic(Interpreter[Cells]):
    def __init__(self) -> None:
        self.in_distribution = False  # as opposed to a model's own code

    def run_graph(self, graph: Graph, inputs: Mapping[str, Cells], wanted: Sequence[Atom]) -> list[Cells]:
        """Some outputs of a model's graph. Inputs go by label, and one that is left out is unknown."""
        arguments = [
            inputs[label] if label in inputs else symbols(label, shape_of(variable))
            for variable, label in graph.labels.items()
        ]
        return self.run(graph.jaxpr, arguments, wanted)

    def constant(self, value: Array, atom: Atom) -> Cells:
        if _is_exact(dtype_of(atom)):
            return known(value)
        return symbols(describe(value), shape_of(atom))

    def step(self, equation: JaxprEqn, operands: list[Cells]) -> Sequence[Cells]:
        outside = self.in_distribution
        self.in_distribution = outside or DISTRIBUTION in str(equation.source_info.name_stack)
        with np.errstate(all="ignore"):
            outputs = super().step(equation, operands)
        self.in_distribution = outside
        return [_shaped(cells, variable) for cells, variable in zip(outputs, equation.outvars, strict=True)]

    def equation(self, equation: JaxprEqn, operands: list[Cells]) -> Sequence[Cells]:
        kind = equation.primitive.name
        if makes_parameter(equation):
            return [combine("parameter", operands[0], symbols(equation.params["name"], operands[0].shape))]
        if kind in ELEMENTWISE:
            return [self.elementwise(equation, operands)]
        if kind in ("scan", "while", "cond"):
            return getattr(self, f"_{kind}")(equation, operands) or opaque(equation, operands)
        rule = REARRANGEMENTS.get(kind) or _RULES.get(kind)
        outputs = rule(equation, *operands) if rule else None
        if outputs is None:
            return opaque(equation, operands)
        return outputs if equation.primitive.multiple_results else [outputs]

    def elementwise(self, equation: JaxprEqn, operands: list[Cells]) -> Cells:
        kind, dtype = equation.primitive.name, dtype_of(equation.outvars[0])
        result = combine((kind, str(dtype), str(equation.params)), *operands)
        if kind == "select_n":
            for choice, case in enumerate(operands[1:]):
                result = _where(equals(operands[0], choice), case, result)
            return result
        is_logical = dtype == np.bool_
        function = _EXACT.get(kind) or (_LOGICAL.get(kind) if is_logical else None)
        if function and _is_exact(dtype):
            settled = functools.reduce(np.logical_and, map(is_settled, operands))
            if settled.any():
                values = np.asarray(function(*(operand["value"] for operand in operands))).astype(dtype)
                result = _where(settled, known(values), result)
        if is_logical and kind in _DECISIVE:
            decided = equals(operands[0], _DECISIVE[kind]) | equals(operands[1], _DECISIVE[kind])
            return _where(decided, known(_DECISIVE[kind]), result)
        if dtype == np.float64 and kind not in _MAY_LOSE_NAN:
            return symbolic.with_nan(result, functools.reduce(np.logical_or, map(is_nan, operands)))
        return result

    def _cond(self, equation: JaxprEqn, operands: list[Cells]) -> list[Cells]:
        index, branches = operands[0], equation.params["branches"]
        if is_settled(index):
            return self.run(branches[int(index["value"])], operands[1:])
        results = [self.run(branch, operands[1:]) for branch in branches]
        return [combine("cond", index, *choices) for choices in zip(*results, strict=True)]

    def _scan(self, equation: JaxprEqn, operands: list[Cells]) -> list[Cells] | None:
        params = equation.params
        fixed, carry, scanned = scan_operands(equation, operands)
        is_iteration = not scanned and len(carry) == len(equation.outvars)
        if is_iteration and source_file(params["jaxpr"]).startswith(_CELLWISE_LOOPS):
            return self._iterate(("turns", params["length"]), params["jaxpr"], fixed, carry)
        if not 0 < params["length"] <= _LONGEST_SCAN:
            return None
        order = -1 if params["reverse"] else 1
        rows = []
        for turn in range(params["length"])[::order]:
            outputs = self.run(params["jaxpr"], [*fixed, *carry, *(cells[turn, ...] for cells in scanned)])
            carry = outputs[: len(carry)]
            rows.append(outputs[len(carry) :])
        return [*carry, *(np.stack(column[::order]) for column in zip(*rows, strict=True))]

    def _while(self, equation: JaxprEqn, operands: list[Cells]) -> list[Cells] | None:
        body = equation.params["body_jaxpr"]
        if not source_file(body).startswith(_CELLWISE_LOOPS):
            return None
        _, fixed, carry = while_operands(equation, operands)
        return self._iterate("until finished", body, fixed, carry)

    def _iterate(self, turns: Hashable, body: Jaxpr, fixed: list[Cells], carry: list[Cells]) -> list[Cells]:
        """A loop in which each cell goes its own way, so that a few turns show all that it will ever read."""
        for _ in range(len(carry)):  # enough for each part of the carry to reach every other
            carry = self.run(body, [*fixed, *(combine(turns, cells) for cells in carry)])
        return [combine(turns, cells) for cells in carry]


def opaque(equation: JaxprEqn, operands: list[Cells]) -> list[Cells]:
    """Outputs of which nothing is known but that they are a function of the operands."""
    wholes = [fold(operand, range(operand.ndim)).reshape(()) for operand in operands]
    summary = combine(describe_operation(equation), *wholes)
    return [
        combine("output", summary, symbols((place, shape_of(output)), shape_of(output)))
        for place, output in enumerate(equation.outvars)
    ]


def _is_exact(dtype: Any) -> bool:
    """Whether arithmetic in float64 stands for that in this type."""
    return not jax.dtypes.issubdtype(dtype, jax.dtypes.extended) and dtype in (np.float64, np.int64, np.int32, np.bool_)


def _shaped(cells: Cells, variable: Atom) -> Cells:
    shape = shape_of(variable)
    return np.asarray(cells) if cells.shape == shape else np.broadcast_to(cells, shape)


def _where(condition: np.ndarray, yes: Cells, no: Cells) -> Cells:
    return np.where(condition, yes, no) if condition.any() else no


def _reduce(equation: JaxprEqn, operand: Cells) -> Cells | None:
    kind, axes = equation.primitive.name, equation.params["axes"]
    function, identity, ignores_repeats = _REDUCTIONS[kind]
    dtype, shape = dtype_of(equation.outvars[0]), shape_of(equation.outvars[0])
    if kind in ("reduce_and", "reduce_or") and dtype != np.bool_:
        return None
    count = math.prod(operand.shape[axis] for axis in axes)
    cells = np.moveaxis(operand, axes, range(-len(axes), 0)).reshape(*shape, count)
    terms = np.where(equals(cells, identity), np.uint64(0), symbolic.scramble(cells["term"]))
    if ignores_repeats:
        terms.sort()
        terms[..., 1:][terms[..., 1:] == terms[..., :-1]] = 0
    result = combine(kind, symbolic.pool(cells, [-1], terms).reshape(shape))
    if _is_exact(dtype):
        values = function.reduce(cells["value"], -1, initial=identity)
        result = _where(is_settled(cells).all(-1), known(values), result)
    return symbolic.with_nan(result, is_nan(cells).any(-1))


def _product(equation: JaxprEqn, left: Cells, right: Cells) -> Cells:
    """Each cell is a function of one row of the left operand and one column of the right."""
    summed, batched = equation.params["dimension_numbers"]
    vectors = []
    for operand, own_summed, own_batched in zip((left, right), summed, batched, strict=True):
        free = [axis for axis in range(operand.ndim) if axis not in (*own_summed, *own_batched)]
        ordered = operand.transpose(*own_batched, *free, *own_summed)
        kept = ordered.shape[: len(own_batched) + len(free)]
        flat = ordered.reshape(*kept, math.prod(ordered.shape[len(kept) :]))
        folded = combine("vector", fold(flat, [len(kept)]).reshape(kept))
        vectors.append(symbolic.with_nan(folded, is_nan(flat).any(-1)))
    rows, columns = vectors
    batches = len(batched[0])
    column_axes = columns.ndim - batches
    columns = np.expand_dims(columns, tuple(range(batches, rows.ndim)))
    rows = rows.reshape(rows.shape + (1,) * column_axes)
    return symbolic.with_nan(combine("product", rows, columns), is_nan(rows) | is_nan(columns))


def _accumulate(equation: JaxprEqn, operand: Cells) -> Cells:
    axis = equation.params["axis"]
    flipped = (axis,) if equation.params["reverse"] else ()
    cells = np.flip(operand, flipped)
    terms = np.cumsum(symbolic.scramble(cells["term"]), axis)
    first = np.minimum.accumulate(cells["first"], axis)
    last = np.maximum.accumulate(cells["last"], axis)
    return combine(equation.primitive.name, np.flip(symbolic.unknown(terms, first, last), flipped))


def _find_extreme(equation: JaxprEqn, operand: Cells) -> Cells:
    axes = equation.params["axes"]
    return combine(equation.primitive.name, fold(operand, axes).squeeze(axes))


def _sort(equation: JaxprEqn, *operands: Cells) -> list[Cells]:
    axes = [equation.params["dimension"]]
    lines = [fold(operand, axes) for operand in operands]
    order = places(operands[0].shape, axes)
    return [combine((describe_operation(equation), place), *lines, order) for place in range(len(operands))]


def _spread(operation: Any, cells: Cells, output: Atom) -> Cells:
    """Each of these cells gives an array of unknowns, along the output's further axes."""
    extra = shape_of(output)[cells.ndim :]
    return combine(operation, cells.reshape(cells.shape + (1,) * len(extra)), symbols("place", extra))


def _factorise(equation: JaxprEqn, matrices: Cells) -> Any:
    axes = (matrices.ndim - 2, matrices.ndim - 1)
    each, operation = fold(matrices, axes).squeeze(axes), describe_operation(equation)
    outputs = [_spread((operation, place), each, output) for place, output in enumerate(equation.outvars)]
    return outputs if equation.primitive.multiple_results else outputs[0]


def _solve(equation: JaxprEqn, matrices: Cells, vectors: Cells) -> Cells:
    axes = [vectors.ndim - 2 if equation.params["left_side"] else vectors.ndim - 1]
    each = fold(matrices, (matrices.ndim - 2, matrices.ndim - 1))
    return combine(describe_operation(equation), each, fold(vectors, axes), places(vectors.shape, axes))


def _random(equation: JaxprEqn, keys: Cells) -> Cells:
    """Random numbers are known by key and index. Those of a longer array differ in value, but not in distribution."""
    return _spread(equation.primitive.name, keys, equation.outvars[0])


def _iota(equation: JaxprEqn) -> Cells:
    return known(np.indices(equation.params["shape"], sparse=True)[equation.params["dimension"]])


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(_CUMULATIVE, _accumulate),
    **dict.fromkeys(_OF_MATRICES, _factorise),
    **dict.fromkeys(("argmax", "argmin"), _find_extreme),
    **dict.fromkeys(("random_bits", "random_split", "random_unwrap"), _random),
    "dot_general": _product,
    "iota": _iota,
    "sort": _sort,
    "triangular_solve": _solve,
}
