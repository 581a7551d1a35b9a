"""Follows the codes of factors through a traced model, to the axes that they index."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn

from jaxbugs.model.factors import Axis, Factors, name_axes
from jaxbugs.model.graph import Graph, input_label
from jaxbugs.model.values import Data, levels_entry, misused_text
from jaxbugs.model.walker import ELEMENTWISE, Atom, Interpreter, shape_of

_REARRANGING = ("broadcast_in_dim", "copy", "reshape", "slice", "squeeze", "transpose")


class _Array(NamedTuple):
    name: Any
    shape: tuple[int, ...]
    codes: tuple[str | None, ...] = ()  # the factor whose codes it holds; for an index of several axes, one each
    is_altered: bool = False  # as on the way to wrapping a negative index, which is the only sum allowed


def find_factors(graph: Graph, data: Data, quantities: Mapping[str, Any]) -> Factors:
    """`quantities` are the graph's variables, by name. Any use of a factor but as an index is refused."""
    factors = {input_label(name): name for name in data if levels_entry(name) in data}
    flow = _Flow(data, {name: [] for name in factors.values()})
    inputs = [
        _Array(label, shape_of(variable), (factors[label],) if label in factors else ())
        for variable, label in graph.labels.items()
    ]
    outputs = dict(zip(map(id, graph.jaxpr.outvars), flow.run(graph.jaxpr, inputs), strict=True))
    for output in outputs.values():
        flow.refuse(output)
    for name, variable in quantities.items():
        flow.links += [((name, axis), (outputs[id(variable)].name, axis)) for axis in range(len(shape_of(variable)))]
    return name_axes(flow.indexed, flow.links, data, set(graph.labels.values()))


class _Flow(Interpreter[_Array]):
    def __init__(self, data: Data, indexed: dict[str, list[Axis]]) -> None:
        self.data, self.indexed = data, indexed
        self.links: list[tuple[Axis, Axis]] = []
        self._numbers = itertools.count()

    def constant(self, value: Any, atom: Atom) -> _Array:
        return self._new(atom)

    def equation(self, equation: JaxprEqn, operands: list[_Array]) -> list[_Array]:
        outputs = [self._new(variable) for variable in equation.outvars]
        if not outputs:
            return []
        first = outputs[0]
        for operand, axis, place in _in_step(equation.primitive.name, equation.params, operands):
            if operand.shape[axis] == first.shape[place] > 1:
                self.links.append(((operand.name, axis), (first.name, place)))
        return [self._carry(equation, operands, first), *outputs[1:]]

    def _new(self, atom: Atom) -> _Array:
        return _Array(next(self._numbers), shape_of(atom))

    def refuse(self, *operands: _Array) -> None:
        for name in (name for operand in operands for name in operand.codes if name):
            raise misused_text(name, self.data[levels_entry(name)])

    def _carry(self, equation: Any, operands: list[_Array], output: _Array) -> _Array:
        """The output, with any codes that reach it."""
        kind, params = equation.primitive.name, equation.params
        if not (coded := [operand for operand in operands if operand.codes]):
            return output
        if kind == "select_n" and operands[0].is_altered and operands[1].codes and not operands[1].is_altered:
            return output._replace(codes=operands[1].codes)
        self.refuse(*(operand for operand in coded if operand.is_altered))
        if kind in ("lt", "add"):
            return output._replace(codes=coded[0].codes, is_altered=True)
        if kind in _REARRANGING or (kind == "convert_element_type" and params["new_dtype"].kind == "i"):
            return output._replace(codes=coded[0].codes)
        if kind == "concatenate" and all(operand.shape[-1] == 1 for operand in operands):
            return output._replace(codes=tuple((operand.codes or (None,))[0] for operand in operands))
        if kind == "gather":
            table, axes = operands[0], params["dimension_numbers"].start_index_map
        elif kind == "scatter-add" and not operands[2].codes:
            table, axes = output, params["dimension_numbers"].scatter_dims_to_operand_dims
        else:
            self.refuse(*coded)
        for name, axis in zip(operands[1].codes, axes, strict=False):
            if name:
                self.indexed[name].append((table.name, axis))
        return output._replace(codes=operands[0].codes)


def _in_step(kind: str, params: dict[str, Any], operands: list[_Array]) -> Iterator[tuple[_Array, int, int]]:
    """Each axis of an operand that becomes an axis of the output, and which one."""
    if kind in ELEMENTWISE:
        yield from ((operand, axis, axis) for operand in operands for axis in range(len(operand.shape)))
    elif kind == "broadcast_in_dim":
        yield from ((operands[0], axis, place) for axis, place in enumerate(params["broadcast_dimensions"]))
    elif kind == "transpose":
        yield from ((operands[0], axis, place) for place, axis in enumerate(params["permutation"]))
    elif (kind.startswith("reduce_") and "axes" in params) or (
        kind == "dot_general" and not params["dimension_numbers"][1][0]
    ):
        summed = params["dimension_numbers"][0] if kind == "dot_general" else [params["axes"]]
        left = [
            (a, axis)
            for a, gone in zip(operands, summed, strict=True)
            for axis in range(len(a.shape))
            if axis not in gone
        ]
        yield from ((operand, axis, place) for place, (operand, axis) in enumerate(left))
