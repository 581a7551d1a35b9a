"""Symbols as a straight line of steps.

A `Program` holds no data. Data sets that need the same operations give equal programs, and so share a compile.
"""

import textwrap
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.symbolic.symbols import Operation, Symbol, ancestry, require_shape
from jaxbugs.model.special import namespace
from jaxbugs.model.supports import Shape


class Step(NamedTuple):
    operation: Operation | None  # None looks an input up by its one option
    options: tuple[Any, ...]
    inputs: tuple[int, ...]  # earlier steps
    shape: Shape | None  # None if the result is not an array


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    outputs: tuple[tuple[Any, int], ...]  # each one's key and step

    def __repr__(self) -> str:
        lines = [f"%{place} = {_describe(step)}" for place, step in enumerate(self.steps)]
        return "\n".join([*lines, *(f"{key or 'result'}: %{place}" for key, place in self.outputs)])

    def run(
        self, look_up: Callable[[Any], Any], wanted: Collection[Hashable] | None = None, sliced_axes: int = 0
    ) -> dict[Any, Any]:
        """The wanted outputs, by no more steps than they need.

        Inside a scan, the first `sliced_axes` axes of an array may differ in length from what was declared.
        """
        outputs = {key: place for key, place in self.outputs if wanted is None or key in wanted}
        results: dict[int, Any] = {}
        for place in self._needed_for(outputs.values()):
            operation, options, inputs, shape = self.steps[place]
            result = (operation or look_up)(*options, *(results[part] for part in inputs))
            if shape is not None:
                if isinstance(result, int | float):  # JAX may hand a constant back as a Python number
                    result = np.asarray(result)
                require_shape(operation or look_up, np.shape(result)[sliced_axes:], shape[sliced_axes:])
            results[place] = result
        return {key: results[place] for key, place in outputs.items()}

    def _needed_for(self, outputs: Collection[int]) -> list[int]:
        needed = set(outputs)
        for place in range(max(needed, default=-1), -1, -1):
            if place in needed:
                needed.update(self.steps[place].inputs)
        return sorted(needed)


class Body(NamedTuple):
    """The part of a computation that a loop repeats."""

    program: Program
    outer: list[Symbol]  # what is computed before the loop, and handed in by its place in this list


def finish(outputs: Mapping[Any, Symbol]) -> tuple[Program, dict[str, np.ndarray]]:
    """The program, and by name the constants that it looks up."""
    constants: dict[str, np.ndarray] = {}
    names: dict[Symbol, Hashable] = {}
    for symbol in ancestry(outputs.values()):
        if symbol.constant is not None and not symbol.is_literal:
            name = names[symbol] = f"#{len(names)}"
            constants[name] = symbol.constant
            if symbol.has_invalid_cells:
                constants[_invalid_cells_of(name)] = np.isnan(symbol.constant)
    return _linearise(outputs, names, restores_invalid_cells=True), constants


def enclose(output: Symbol, varying: Mapping[str, Symbol]) -> Body:
    """What the output needs that depends on the `varying` symbols, which its program looks up by these names."""
    inside = set(varying.values())
    order = ancestry([output], stops=set(inside))
    for symbol in order:
        if inside.intersection(symbol.inputs):
            inside.add(symbol)
    for symbol in reversed(order):  # only arrays can be handed in
        if symbol in inside:
            inside.update(part for part in symbol.inputs if not part.is_array)

    computed_inside = [symbol for symbol in order if symbol in inside and symbol not in varying.values()]
    used = dict.fromkeys([output, *(part for symbol in computed_inside for part in symbol.inputs)])
    outer = [symbol for symbol in used if symbol not in inside and not symbol.is_literal]
    keys: dict[Symbol, Hashable] = {symbol: place for place, symbol in enumerate(outer)}
    keys |= {symbol: name for name, symbol in varying.items()}
    return Body(_linearise({"": output}, keys, restores_invalid_cells=False), outer)


def run_enclosed(program: Program, outer: Sequence[Any], varying: Mapping[str, Any], sliced_axes: int = 0) -> Any:
    def look_up(key: str | int) -> Any:
        return varying[key] if isinstance(key, str) else outer[key]

    return program.run(look_up, sliced_axes=sliced_axes)[""]


def _linearise(outputs: Mapping[Any, Symbol], keys: Mapping[Symbol, Hashable], restores_invalid_cells: bool) -> Program:
    """`keys` are those by which some symbols are looked up, and not computed."""
    places: dict[Symbol, int] = {}
    steps: list[Step] = []
    for symbol in ancestry(outputs.values(), stops=keys):
        shape = symbol.shape if symbol.is_array else None
        if symbol in keys or symbol.name is not None:
            steps.append(Step(None, (keys.get(symbol, symbol.name),), (), shape))
        elif symbol.is_literal:
            # As text, since NaN is not equal to itself, and equal programs must compare so.
            steps.append(Step(_literal, (repr(symbol.constant.item()), shape), (), shape))
        else:
            steps.append(Step(symbol.operation, symbol.options, tuple(places[part] for part in symbol.inputs), shape))
        if restores_invalid_cells and symbol.has_invalid_cells and symbol in keys:
            steps.append(Step(None, (_invalid_cells_of(keys[symbol]),), (), shape))
            steps.append(Step(_invalid_where, (), (len(steps) - 2, len(steps) - 1), shape))
        places[symbol] = len(steps) - 1
    return Program(tuple(steps), tuple((key, places[symbol]) for key, symbol in outputs.items()))


def _describe(step: Step) -> str:
    """An enclosed program is shown beneath the step that runs it."""
    enclosed = [option for option in step.options if isinstance(option, Program)]
    options = [f"{option!r:.40}" for option in step.options if not isinstance(option, Program)]
    name = step.operation.__name__.lstrip("_") if step.operation else "input"
    call = f"{name}({', '.join([*options, *(f'%{place}' for place in step.inputs)])})"
    head = call if step.shape is None else f"{call}  {step.shape}"
    return "\n".join([head, *(textwrap.indent(repr(program), "    ") for program in enclosed)])


def _literal(number: str, shape: Shape) -> np.ndarray:
    return np.full(shape, float(number))


def _invalid_cells_of(name: Hashable) -> str:
    return f"{name} is invalid"


def _invalid_where(array: AnyArray, is_invalid: AnyArray) -> AnyArray:
    """Binding takes every NaN for a missing value and fills it in, so an invalid one has to be put back."""
    return namespace(array, is_invalid).where(is_invalid, np.nan, array)
