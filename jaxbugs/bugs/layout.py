"""Unrolls loops into arrays, settles every shape, and computes all that the data alone determine."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from jaxbugs.bugs import values
from jaxbugs.bugs.arguments import event_of, shaped_arguments
from jaxbugs.bugs.expressions import Evaluator, pointing_at
from jaxbugs.bugs.families import FAMILIES, OBSERVABLE_FUNCTIONS, family_name
from jaxbugs.bugs.ordering import ordered_components
from jaxbugs.bugs.program import constant
from jaxbugs.bugs.selection import compact
from jaxbugs.bugs.syntax import Call, Expression, Name, Number, Statement, Tree, walk
from jaxbugs.bugs.values import Value
from jaxbugs.bugs.variables import MAX_NODES, Turns, Undecided, Variable
from jaxbugs.errors import InputError, listing, unknown_name
from jaxbugs.memory import require_memory
from jaxbugs.model.supports import Shape
from jaxbugs.model.values import Data, require_numbers

MAX_SHAPES = 200  # of a left side whose shape varies with the loop, since each is compiled apart
_SPARE_ROUNDS = 20  # after which what remains of a recurrence in the data is left to the compiled program
_BYTES_A_NODE = 100


@dataclass(eq=False)
class Relation:
    """A statement at all its turns. Each turn is a node of the model's graph, numbered on from `start`."""

    statement: Statement
    evaluator: Evaluator
    variable: Variable
    cells: np.ndarray  # (turn..., event...)
    start: int = 0
    folded: np.ndarray = field(init=False)  # the turns whose value the data gave

    def __post_init__(self) -> None:
        self.folded = np.zeros(self.turns.shape, bool)

    @property
    def turns(self) -> Turns:
        return self.evaluator.turns

    @property
    def event(self) -> Shape:
        return self.cells.shape[len(self.turns.shape) :]

    @property
    def family(self) -> str | None:
        distribution = self.statement.distribution
        return distribution and family_name(distribution.function)  # type: ignore[return-value]

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.turns.size)

    def cells_at(self, chosen: np.ndarray) -> np.ndarray:
        return self.cells.reshape(self.turns.size, *self.event)[chosen]

    def part(self, chosen: np.ndarray) -> "Relation":
        evaluator = Evaluator(self.evaluator.variables, self.turns.at(chosen))
        return Relation(self.statement, evaluator, self.variable, self.cells_at(chosen))

    def conform(self, event: Shape) -> None:
        if tuple(size for size in event if size != 1) != self.event:
            sides = f"{values.describe(self.event)}, but the right side is {values.describe(event)}"
            raise self.statement.place.error(f"The left side is {sides}.")


class Layout:
    def __init__(self, tree: Tree, data: Data, unknown: Collection[str] = ()) -> None:
        """Data that are named in `unknown` give their shapes, but their values are not folded in."""
        self.variables: dict[str, Variable] = {}
        self.relations: list[Relation] = []
        self._data, self._unknown = data, unknown
        self._statements: dict[str, list[Statement]] = defaultdict(list)
        for statement in tree.statements:
            self._statements[statement.target.name].append(statement)
        self._declared = {name.name: name for name in tree.declarations}
        self._indices: dict[Statement, tuple[Evaluator, list[Value | None]] | None] = {}
        self._nodes = 0
        self._unfolded: dict[str, list[Relation]] = {}
        self._settle(_in_order_of_need(self._statements, tree, data))
        self.relations.sort(key=lambda relation: (relation.statement.place.line, relation.statement.place.column))

    def _settle(self, names: list[str]) -> None:
        spare = _SPARE_ROUNDS
        while spare:
            before, obstacles = (len(self.variables), len(self._indices), len(self._unfolded)), []
            has_folded = False
            for name in names:
                try:
                    if name not in self._unfolded:
                        self._lay_out(name)
                    has_folded |= any([self._fold(relation) for relation in self._unfolded[name]])  # noqa: C419
                except Undecided as undecided:
                    obstacles.append(undecided.args)
            spare -= not obstacles
            if not has_folded and before == (len(self.variables), len(self._indices), len(self._unfolded)):
                break
        if obstacles:
            raise explain_undecided(*max(obstacles, key=lambda obstacle: obstacle[1] is not None))

    def _lay_out(self, name: str) -> None:
        if name not in self.variables and (name in self._declared or name in self._data):
            self._create(name, self._given_shape(name))
        statements = self._statements.get(name, [])
        for statement in statements:
            if statement not in self._indices:
                self._indices[statement] = self._unroll(statement)
        placed = [(statement, *found) for statement in statements if (found := self._indices[statement])]
        if name not in self.variables:
            self._create(name, _extent(name, placed))
        relations = [relation for parts in placed for relation in self._relate(*parts)]
        for is_stochastic in (False, True):
            _refuse_overlap([r for r in relations if bool(r.family) == is_stochastic], self.variables[name])
        self.relations += relations
        self._unfolded[name] = [relation for relation in relations if not relation.family]

    def _given_shape(self, name: str) -> Shape:
        found = require_numbers(name, self._data[name]).shape if name in self._data else None
        if (declaration := self._declared.get(name)) is None:
            return found or ()
        if not all(declaration.indices or ()):
            raise declaration.place.error("A declaration gives the length of every axis.")
        evaluator, shape = Evaluator(self.variables, Turns((), {})), []
        for size in filter(None, declaration.indices or ()):
            shape.append(int(evaluator.ends(Call(":", (Number(1, size.place), size), size.place))[1]))
        if found is not None and [size for size in found if size != 1] != [size for size in shape if size != 1]:
            sizes = f"{values.describe(tuple(shape))}, but the data give {values.describe(found)}"
            raise declaration.place.error(f"{name} is declared as {sizes}.")
        return tuple(shape)

    def _create(self, name: str, shape: Shape) -> None:
        self._count(math.prod(shape), name)
        variable = self.variables[name] = Variable(name, shape, name in self._data, name in self._data)
        if name in self._data and name not in self._unknown:
            variable.values = self._data[name].astype(float).ravel()
            variable.known = ~np.isnan(variable.values)

    def _count(self, nodes: int, name: str) -> None:
        if (total := self._nodes + nodes) > MAX_NODES:
            message = f"With {name}, the model would have {total:,} nodes, and the limit is {MAX_NODES:,}."
            raise self._statements[name][0].place.error(message) if self._statements.get(name) else InputError(message)
        if nodes > 1_000_000:
            require_memory(total * _BYTES_A_NODE, f"A model of {total:,} nodes", "Fit a part of the data.")

    def _unroll(self, statement: Statement) -> tuple[Evaluator, list[Value | None]] | None:
        """The turns of a statement and the indices on its left, or None if its loops are empty."""
        turns, target = Turns((), {}), statement.target
        for loop in statement.loops:
            turns = self._enter(turns, loop.counter, loop.values, target.name)
            if not turns.size:
                return None
        # The grid's axes follow the left side's, so that the result needs no transposing.
        counters = list(turns.counters)
        order = [index.name for index in target.indices or () if isinstance(index, Name) and index.name in counters]
        if len(turns.shape) == len(counters) and sorted(order) == sorted(counters):
            axes = [counters.index(name) for name in order]
            turns = Turns(
                tuple(turns.shape[a] for a in axes), {n: c.transpose(axes) for n, c in turns.counters.items()}
            )
        evaluator = Evaluator(self.variables, turns)
        indices = [evaluator.settled(index) if index else None for index in target.indices or ()]
        if target.name not in self.variables and not (indices and all(indices)):
            event = iter(_event_on_the_right(statement, evaluator))
            sizes = (
                [next(event, 1) if index is None or index.event else 0 for index in indices] if indices else list(event)
            )
            whole = [np.arange(1, size + 1).reshape((1,) * len(turns.shape) + (size,)) for size in sizes]
            indices = [
                index or Value(constant(full), full.shape[-1:])
                for index, full in zip(indices or [None] * len(sizes), whole, strict=True)
            ]
        return evaluator, indices

    def _enter(self, turns: Turns, counter: str, through: Expression, name: str) -> Turns:
        evaluator, listed = Evaluator(self.variables, turns), None
        if isinstance(through, Call) and through.function == ":":
            start, length = evaluator.ends(through)
        else:
            vector = evaluator.settled(through)
            if len(vector.event) > 1:
                raise through.place.error("A loop runs through a vector, but this is a matrix.")
            listed = vector.constant.reshape(*vector.leading, -1)
            start, length = np.zeros(vector.leading), compact(values.length(vector).constant.astype(np.int64))
        self._count(int(length.sum(dtype=float) * (turns.size // length.size)), name)
        if length.size == 1:
            steps = np.arange(length.item())
            counters = {other: array[..., None] for other, array in turns.counters.items()}
            return Turns(
                (*turns.shape, len(steps)), counters | {counter: start[..., None] + steps if listed is None else listed}
            )
        lengths = np.broadcast_to(length, turns.shape).ravel()
        outer = np.repeat(np.arange(turns.size), lengths)
        steps = np.arange(len(outer)) - (np.cumsum(lengths) - lengths)[outer]
        if listed is None:
            inner = np.broadcast_to(start, turns.shape).ravel()[outer] + steps
        else:
            inner = np.broadcast_to(listed, turns.shape + listed.shape[-1:]).reshape(turns.size, -1)[outer, steps]
        return Turns(outer.shape, turns.at(outer).counters | {counter: inner})

    def _relate(self, statement: Statement, evaluator: Evaluator, indices: list[Value | None]) -> Iterator[Relation]:
        variable, turns = self.variables[statement.target.name], evaluator.turns
        reference = evaluator.locate(statement.target, variable, indices)
        self._nodes += turns.size
        if reference.mask is None:
            cells = np.broadcast_to(reference.cells, turns.shape + reference.event)
            yield Relation(statement, Evaluator(self.variables, turns), variable, cells)
            return
        masks = np.broadcast_to(reference.mask, turns.shape + reference.event).reshape(turns.size, -1)
        shapes, codes = np.unique(masks, axis=0, return_inverse=True)
        if len(shapes) > MAX_SHAPES:
            raise statement.place.error(
                f"The left side takes {len(shapes)} shapes over the loop. The limit is {MAX_SHAPES}."
            )
        for code in range(len(shapes)):
            part = Evaluator(self.variables, turns.at(np.flatnonzero(codes == code)))
            yield from self._relate(
                statement, part, [part.settled(index) if index else None for index in statement.target.indices or ()]
            )

    def _fold(self, relation: Relation) -> bool:
        """Compute the turns that have become known. Returns whether there were any."""
        statement, turns, variable = relation.statement, relation.turns, relation.variable
        if relation.folded.all():
            return False
        evaluator = Evaluator(self.variables, turns)
        if not (ready := evaluator.known(statement.value) & ~relation.folded).any():
            return False
        chosen = turns.choose(ready)
        value = (evaluator if ready.all() else Evaluator(self.variables, turns.at(chosen))).value(statement.value)
        relation.conform(value.event)
        cells = relation.cells_at(chosen)
        results = np.broadcast_to(value.constant, cells.shape)
        if (clashes := variable.known[cells] & (variable.values[cells] != results)).any():
            cell = cells.flat[clashes.argmax()]
            found = f"{variable.label(cell)} is {variable.values[cell]:g} in the data"
            found += f", but {results.flat[clashes.argmax()]:g} here"
            raise statement.place.error(f"{found}. Remove one of the two definitions.")
        variable.values[cells], variable.known[cells] = results, True
        variable.from_data |= any(reference.variable.from_data for reference in evaluator.references(statement.value))
        relation.folded |= ready
        return True


def explain_undecided(name: Name, cell: str | None) -> InputError:
    if cell is None:
        return name.place.error(f"{name.name} depends on itself: its definition is part of a cycle.")
    return name.place.error(
        f"A range, or an index on the left, must be known from the data, but {cell} is not. Give it as data; to sum a "
        "random number of terms, multiply them by step()."
    )


def _in_order_of_need(statements: dict[str, list[Statement]], tree: Tree, data: Data) -> list[str]:
    """The names that the model uses, each after those that it reads unless they form a cycle."""
    reads = {name: [read for s in own for read in s.names_read()] for name, own in statements.items()}
    for declaration in tree.declarations:
        if declaration.name in reads or any(read.name == declaration.name for own in reads.values() for read in own):
            sizes = [part for part in walk(declaration) if isinstance(part, Name) and part is not declaration]
            reads[declaration.name] = reads.get(declaration.name, []) + sizes
    for read in [read for own in reads.values() for read in own]:
        if read.name not in statements and read.name not in data:
            error = unknown_name("node or data entry", read.name, [*statements, *data])
            raise read.place.error(f"{error} Define it in the model, or give it as data.")
        reads.setdefault(read.name, [])
    for statement in tree.statements:
        if (call := statement.distribution) and family_name(call.function) not in FAMILIES:
            raise call.place.error(str(unknown_name("supported distribution", call.function, FAMILIES)))
        if call and statement.in_data_block:
            raise statement.place.error(
                "A stochastic node in a data block is not supported. Simulate the data beforehand."
            )
    needs = {name: [read.name for read in own] for name, own in reads.items()}
    return [name for component in ordered_components(needs) for name in component]


def _event_on_the_right(statement: Statement, evaluator: Evaluator) -> Shape:
    call = statement.distribution
    if call is None or (name := family_name(call.function)) in OBSERVABLE_FUNCTIONS:
        return evaluator.value(statement.value).event
    if not FAMILIES[name].rank:
        return ()
    arguments = [evaluator.value(argument) for argument in call.arguments]
    with pointing_at(call.place):
        return event_of(name, shaped_arguments(name, arguments))


def _extent(name: str, placed: list[tuple[Statement, Evaluator, list]]) -> Shape:
    """The least shape that holds every cell on the left of these statements."""
    if not placed:
        return (0,)
    if len(counts := {len(indices) for _, _, indices in placed}) > 1:
        raise placed[-1][0].place.error(f"{name} is defined with different numbers of indices: {listing(counts)}.")
    tops = [[np.nanmax(index.constant, initial=1) for index in indices] for _, _, indices in placed]
    return tuple(int(min(top, 1e18)) for top in np.max(tops, 0))


def _refuse_overlap(relations: list[Relation], variable: Variable) -> None:
    if not relations:
        return
    counts = np.bincount(np.concatenate([relation.cells.ravel() for relation in relations]))
    if counts[cell := int(counts.argmax())] > 1:
        *earlier, last = (relation.statement for relation in relations if (relation.cells == cell).any())
        where = f"on line {earlier[0].place.line} too" if earlier else "at several turns of its loops"
        remedy = "Remove one." if earlier else "Give it an index for each loop, or move it out."
        raise last.place.error(f"{variable.label(cell)} is defined twice: {where}. {remedy}")
