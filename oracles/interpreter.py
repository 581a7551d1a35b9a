"""A slow interpreter that takes a BUGS model one node at a time. It shares only the parser with the compiler."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbugs.bugs.language.parsing import parse
from jaxbugs.bugs.language.syntax import Call, Expression, Loop, Name, Number, Statement
from oracles.densities import FAMILIES, Limits, Other, Scalar
from oracles.functions import FUNCTIONS, Numbers

type Cell = tuple[str, tuple[int, ...]]  # a variable's name, and an index that counts from 0
type Counters = dict[str, float]


class NoValue(LookupError):
    """A cell was read that nothing has given a value."""

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.cell = cell


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A statement at one turn of its loops."""

    statement: Statement
    counters: Counters
    cells: list[Cell]  # with the last index fastest
    shape: tuple[int, ...]  # with no axis of length 1

    @property
    def family(self) -> Scalar | Other:
        return FAMILIES[self.statement.value.function]


def cells_of(values: Mapping[str, Any]) -> dict[Cell, float]:
    """Those that are not NaN. One number counts as a vector of length 1."""
    cells = {}
    for name, value in values.items():
        array = np.atleast_1d(np.asarray(value, float))
        is_known = ~np.isnan(array)
        for index, number in zip(np.argwhere(is_known).tolist(), array[is_known].tolist(), strict=True):
            cells[name, tuple(index)] = number
    return cells


class Oracle:
    """A model with its data, read as JAGS reads it. A node is computed when it is first read, and then kept."""

    def __init__(self, text: str, data: Mapping[str, Any]) -> None:
        self.shapes = {name: np.shape(value) or (1,) for name, value in data.items()}
        self.cells = cells_of(data)
        self.stochastic: list[Node] = []
        self.stochastic_at: dict[Cell, Node] = {}
        self.computed_at: dict[Cell, Node] = {}
        self.supply: Callable[[Node], Numbers] | None = None  # of values for stochastic nodes that have none
        self._shapeless: set[str] = set()
        tree = parse(text, "oracle")
        for declared in tree.declarations:
            self.shapes[declared.name] = tuple(int(self.value(size, {})) for size in declared.indices or ()) or (1,)
        self._unroll(tree.statements)
        self._data = {cell: value for cell, value in self.cells.items() if cell not in self.computed_at}
        self.observed = [node for node in self.stochastic if all(map(self._is_given, node.cells))]
        self.unobserved = [node for node in self.stochastic if not all(map(self._is_given, node.cells))]
        self.move_to({})

    def _is_given(self, cell: Cell) -> bool:
        """A node on both `<-` and `~` is a transformation of data."""
        return cell in self._data or cell in self.computed_at

    def _unroll(self, statements: Sequence[Statement]) -> None:
        """A statement waits its turn if its loops or its left side read what another one computes."""
        sized = set(self.shapes)
        waiting = list(statements)
        while waiting:
            count = len(waiting)
            for statement in list(waiting):
                self._shapeless = {other.target.name for other in waiting} - sized
                try:
                    nodes = [self._node(statement, counters) for counters in self._turns(statement.loops, {})]
                except NoValue as error:
                    reason = error
                    continue
                waiting.remove(statement)
                self._define(statement, nodes)
            if len(waiting) == count:
                raise reason
        self._shapeless = set()

    def _turns(self, loops: Sequence[Loop], counters: Counters) -> Iterator[Counters]:
        if not loops:
            yield counters
            return
        for value in np.ravel(self.value(loops[0].values, counters)).tolist():
            yield from self._turns(loops[1:], counters | {loops[0].counter: value})

    def _node(self, statement: Statement, counters: Counters) -> Node:
        target = statement.target
        if target.indices or target.name in self.shapes:
            axes = self._axes(target, counters, is_target=True)
        else:
            axes = [range(size) for size in self._shape_of_right_side(statement, counters) or (1,)]
        cells = [(target.name, index) for index in itertools.product(*axes)]
        return Node(statement, counters, cells, tuple(len(axis) for axis in axes if len(axis) != 1))

    def _shape_of_right_side(self, statement: Statement, counters: Counters) -> tuple[int, ...]:
        """For a left side with no indices. A right side that cannot be computed yet is taken for one number."""
        if statement.distribution:
            return ()
        try:
            return np.shape(self.value(statement.value, counters))
        except NoValue:
            return ()

    def _define(self, statement: Statement, nodes: list[Node]) -> None:
        defined = {cell: node for node in nodes for cell in node.cells}
        if statement.distribution:
            self.stochastic += nodes
            self.stochastic_at |= defined
        else:
            self.computed_at |= defined
        if defined:
            name = statement.target.name
            reached = np.max([index for _, index in defined], axis=0) + 1
            self.shapes[name] = tuple(np.maximum(self.shapes.get(name, 1), reached).tolist())

    def move_to(self, state: Mapping[Cell, float]) -> None:
        """Forget all but the data, and give unobserved stochastic cells their values in `state`."""
        self.cells = dict(self._data)
        for cell, value in state.items():
            if cell in self.stochastic_at and not self._is_given(cell):
                self.cells[cell] = value

    def assign(self, node: Node, value: Numbers) -> None:
        """Cells that have a value keep it."""
        if not node.shape:
            self.cells.setdefault(node.cells[0], float(value))
            return
        for cell, number in zip(node.cells, np.broadcast_to(value, node.shape).ravel().tolist(), strict=True):
            self.cells.setdefault(cell, float(number))

    def cell(self, cell: Cell) -> float:
        if cell not in self.cells:
            if cell in self.computed_at:
                node = self.computed_at[cell]
                self.assign(node, self.value(node.statement.value, node.counters))
            elif self.supply and cell in self.stochastic_at:
                node = self.stochastic_at[cell]
                self.assign(node, self.supply(node))
            else:
                raise NoValue(cell)
        return self.cells[cell]

    def array(self, name: str) -> np.ndarray:
        """A whole variable, with NaN where it has no value."""
        array = np.full(self.shapes[name], np.nan)
        for index in np.ndindex(array.shape):
            try:
                array[index] = self.cell((name, index))
            except NoValue:
                continue
        return array

    def _axes(self, name: Name, counters: Counters, is_target: bool = False) -> list[Sequence[int]]:
        """The positions that are picked along each axis."""
        is_unsettled = name.name not in self.shapes or (name.name in self._shapeless and not is_target)
        if is_unsettled and not (name.indices and all(name.indices)):
            raise NoValue((name.name, ()))
        axes: list[Sequence[int]] = []
        for axis, index in enumerate(name.indices or [None] * len(self.shapes[name.name])):
            if index is None:
                axes.append(range(self.shapes[name.name][axis]))
                continue
            picked = self.value(index, counters)
            axes.append([int(picked) - 1] if isinstance(picked, float) else (picked.astype(int) - 1).tolist())
        return axes

    def value(self, part: Expression, counters: Counters) -> Numbers:
        """As in JAGS, it has no axis of length 1."""
        if isinstance(part, Number):
            return part.value
        if isinstance(part, Call):
            read = self._blank if part.function in ("length", "dim") else self.value
            arguments = [read(argument, counters) for argument in part.arguments]
            with np.errstate(all="ignore"):
                result = FUNCTIONS[part.function](*arguments)
            if isinstance(result, float):
                return float(result)
            result = np.squeeze(result).astype(float)
            return result if result.ndim else float(result)
        if part.name in counters:
            return counters[part.name]
        axes = self._axes(part, counters)
        numbers = [self.cell((part.name, index)) for index in itertools.product(*axes)]
        if len(numbers) == 1:
            return numbers[0]
        return np.reshape(numbers, [len(axis) for axis in axes if len(axis) != 1])

    def _blank(self, part: Expression, counters: Counters) -> Numbers:
        """Something with an expression's shape, for which a variable needs no values."""
        if not isinstance(part, Name) or part.name in counters:
            return self.value(part, counters)
        return np.zeros([len(axis) for axis in self._axes(part, counters)]).squeeze()

    def value_of(self, node: Node) -> Numbers:
        numbers = [self.cell(cell) for cell in node.cells]
        return np.reshape(numbers, node.shape) if node.shape else numbers[0]

    def parameters(self, node: Node) -> list[Numbers]:
        return [self.value(argument, node.counters) for argument in node.statement.value.arguments]

    def limits(self, node: Node) -> Limits:
        written = node.statement.limits
        if not written:
            return Limits()
        return Limits(
            lower=self.value(written.lower, node.counters) if written.lower else -math.inf,
            upper=self.value(written.upper, node.counters) if written.upper else math.inf,
        )

    def term(self, node: Node) -> float:
        """A node's log density. T() renormalises. I() and C() do not, and say nothing of an observed node."""
        value = self.value_of(node)
        parameters = self.parameters(node)
        written = node.statement.limits
        with np.errstate(all="ignore"):
            term = node.family.log_density(value, *parameters)
            if written and (written.kind == "T" or not self._is_given(node.cells[0])):
                limits = self.limits(node)
                if not limits.lower <= value <= limits.upper:
                    return -math.inf
                if written.kind == "T":
                    term -= node.family.log_mass(limits, *parameters)
        return -math.inf if math.isnan(term) else float(term)

    def log_density(self) -> float:
        """Of all the nodes that have values."""
        has_value = (node for node in self.unobserved if all(cell in self.cells for cell in node.cells))
        return sum(map(self.term, [*self.observed, *has_value]))

    def deviance(self) -> float:
        return -2 * sum(map(self.term, self.observed))
