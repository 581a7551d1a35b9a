"""A graph of array operations, in which whatever depends only on data is computed at once, in NumPy.

A finished `Program` holds no data. Data sets that need the same operations give equal programs, and share a compile.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.model.supports import Shape

Operation = Callable[..., Any]  # takes the options and then the inputs


@dataclass(eq=False, slots=True, repr=False)
class Node:
    operation: Operation | None  # None for a constant, and for a value that is given by name
    inputs: tuple["Node", ...]
    options: tuple[Any, ...]
    shape: Shape
    constant: Any = None
    is_literal: bool = False  # a constant that comes from the model's text alone
    is_array: bool = True  # or else a distribution, say


def given(name: str, shape: Shape) -> Node:
    return Node(None, (), (name,), shape)


def constant(array: Any, is_literal: bool = False) -> Node:
    array = np.asarray(array)
    return Node(None, (), (), array.shape, array, is_literal and array.size == 1)


def apply(operation: Operation, inputs: Sequence[Node], shape: Shape, *options: Any) -> Node:
    if all(node.constant is not None for node in inputs):
        with np.errstate(all="ignore"):
            return constant(operation(*options, *(node.constant for node in inputs)), all(n.is_literal for n in inputs))
    return Node(operation, tuple(inputs), options, shape)


def defer(operation: Operation, inputs: Sequence[Node], shape: Shape | None, *options: Any) -> Node:
    """As `apply`, but never computed early. Without a shape, the result is not an array."""
    return Node(operation, tuple(inputs), options, shape or (), is_array=shape is not None)


def ancestry(outputs: Iterable[Node], stops: Collection[Node] = ()) -> list[Node]:
    """All that the outputs need, each after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    waiting = [(node, False) for node in reversed(list(outputs))]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            waiting += [(node, True), *((part, False) for part in reversed(node.inputs) if node not in stops)]
    return order


def names_given(outputs: Iterable[Node]) -> list[str]:
    return [node.options[0] for node in ancestry(outputs) if node.operation is None and node.constant is None]


class Step(NamedTuple):
    operation: Operation | None
    inputs: tuple[int, ...]
    options: tuple[Any, ...]


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    outputs: tuple[tuple[Hashable, int], ...]

    def run(self, look_up: Callable[[Any], Any], wanted: Collection[Hashable] | None = None) -> dict[Any, Any]:
        """The wanted outputs, by no more steps than they need."""
        outputs = {key: place for key, place in self.outputs if wanted is None or key in wanted}
        needed = set(outputs.values())
        values: dict[int, Any] = {}
        for place in range(max(needed, default=-1), -1, -1):
            needed.update(self.steps[place].inputs if place in needed else ())
        for place in sorted(needed):
            operation, inputs, options = self.steps[place]
            values[place] = (operation or look_up)(*options, *(values[part] for part in inputs))
        return {key: values[place] for key, place in outputs.items()}


def _literal(value: Any, shape: Shape) -> np.ndarray:
    return np.full(shape, value)


def _linearise(outputs: Mapping[Any, Node], stand_ins: Mapping[Node, Hashable]) -> Program:
    places: dict[Node, int] = {}
    steps = []
    for node in ancestry(outputs.values(), stand_ins):
        if node in stand_ins:
            steps.append(Step(None, (), (stand_ins[node],)))
        elif node.is_literal:
            steps.append(Step(_literal, (), (node.constant.item(), node.shape)))
        else:
            steps.append(Step(node.operation, tuple(places[part] for part in node.inputs), node.options))
        places[node] = len(places)
    return Program(tuple(steps), tuple((key, places[node]) for key, node in outputs.items()))


def finish(outputs: Mapping[Any, Node]) -> tuple[Program, dict[str, np.ndarray]]:
    """The program, and the constants that it looks up."""
    arrays = [node for node in ancestry(outputs.values()) if node.constant is not None and not node.is_literal]
    names: dict[Node, Any] = {node: f"#{number}" for number, node in enumerate(arrays)}
    return _linearise(outputs, names), {name: node.constant for node, name in names.items()}


def enclose(outputs: Sequence[Node], varying: Collection[Node]) -> tuple[Program, list[Node]]:
    """What depends on the `varying` nodes, as a program for a loop, and the nodes that it looks up by their place."""
    inside = set(varying)
    for node in (order := ancestry(outputs)):
        if inside.intersection(node.inputs):
            inside.add(node)
    for node in reversed(order):  # only arrays can be handed in
        inside.update(part for part in node.inputs if node in inside and not part.is_array)
    used = dict.fromkeys([*outputs, *(part for node in order if node in inside for part in node.inputs)])
    outer = [node for node in used if node not in inside and not node.is_literal]
    return _linearise(dict(enumerate(outputs)), {node: place for place, node in enumerate(outer)}), outer


def run_enclosed(program: Program, outer: Sequence[Any], varying: Mapping[str, Any]) -> list[Any]:
    return list(program.run(lambda key: varying[key] if isinstance(key, str) else outer[key]).values())
