"""The first pass: settles every shape, and computes all that the data alone determine.

The two go together, since a loop's bound may itself be computed. So variables are tried in rounds, until a round
settles nothing more.
"""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.evaluator import Evaluator, pointing_at
from jaxbugs.bugs.analysis.form import Form, form_of
from jaxbugs.bugs.analysis.loops import unroll
from jaxbugs.bugs.analysis.references import locate, whole_axis
from jaxbugs.bugs.analysis.relations import Layout, Relation
from jaxbugs.bugs.analysis.variables import MAX_NODES, ONCE, Undecided, Variable
from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.bugs.language.syntax import Call, Number, Statement, Tree
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.densities import event_of, shaped_arguments
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.errors import InputError, listing
from jaxbugs.memory import require_memory
from jaxbugs.model.supports import Shape
from jaxbugs.model.values import Data, require_numbers

MAX_SHAPES = 200  # of a left side whose shape varies with the loop, since each is compiled apart
_SPARE_ROUNDS = 20  # after which what remains of a recurrence in the data is left to the compiled program
_BYTES_A_NODE = 100


class _LeftSide(NamedTuple):
    statement: Statement
    evaluator: Evaluator
    indices: list[Value | None]


def lay_out(tree: Tree, data: Data, supplied: Collection[str] = ()) -> Layout:
    """Data that are `supplied` give their shapes, but their values are not folded in."""
    draft = _Draft(form_of(tree, tuple(data)), data, frozenset(supplied))
    spare_rounds = _SPARE_ROUNDS
    while spare_rounds:
        has_advanced, obstacles = draft.try_every_variable()
        if not obstacles:
            spare_rounds -= 1
        if not has_advanced:
            break
    if obstacles:
        raise max(obstacles, key=lambda obstacle: obstacle.has_shape)
    return draft.finished()


class _Draft:
    """A layout in the making. Nothing else writes into variables and relations."""

    def __init__(self, form: Form, data: Data, supplied: frozenset[str]) -> None:
        self.form = form
        self.data = data
        self.supplied = supplied
        self.variables: dict[str, Variable] = {}
        self.left_sides: dict[Statement, _LeftSide | None] = {}  # None where the loops are empty
        self.relations: dict[str, list[Relation]] = {}
        self.node_count = 0

    def try_every_variable(self) -> tuple[bool, list[Undecided]]:
        """Whether anything was settled, and what is still in the way."""
        progress = self._progress()
        has_folded = False
        obstacles = []
        for name in self.form.order:
            try:
                if name not in self.relations:
                    self.relations[name] = self._relate_variable(name)
                for relation in self.relations[name]:
                    has_folded |= _fold(relation)
            except Undecided as undecided:
                obstacles.append(undecided)
        return has_folded or self._progress() != progress, obstacles

    def finished(self) -> Layout:
        relations = [relation for own in self.relations.values() for relation in own]
        relations.sort(key=lambda relation: (relation.statement.place.line, relation.statement.place.column))
        for variable in self.variables.values():
            variable.values.flags.writeable = False
            variable.known.flags.writeable = False
        return Layout(self.variables, tuple(relations), self.supplied.intersection(self.variables))

    def _progress(self) -> tuple[int, int, int]:
        return len(self.variables), len(self.left_sides), len(self.relations)

    def _relate_variable(self, name: str) -> list[Relation]:
        if name not in self.variables and (name in self.form.declarations or name in self.data):
            self._create(name, self._given_shape(name))
        statements = self.form.statements.get(name, ())
        for statement in statements:
            if statement not in self.left_sides:
                self.left_sides[statement] = self._left_side(statement)
        left_sides = list(filter(None, map(self.left_sides.get, statements)))
        if name not in self.variables:
            self._create(name, _extent(name, left_sides))
        relations = [relation for left_side in left_sides for relation in self._relate(left_side)]
        # A cell may be on the left of both <- and ~, which is how data are transformed.
        _refuse_overlap([relation for relation in relations if not relation.family])
        _refuse_overlap([relation for relation in relations if relation.family])
        return relations

    def _given_shape(self, name: str) -> Shape:
        in_data = require_numbers(name, self.data[name]).shape if name in self.data else None
        declaration = self.form.declarations.get(name)
        if declaration is None:
            return in_data or ()
        if not all(declaration.indices or ()):
            raise declaration.place.error("A declaration gives the length of every axis.")
        evaluator = Evaluator(self.variables, ONCE)
        spans = [Call(":", (Number(1, size.place), size), size.place) for size in declaration.indices or () if size]
        shape = tuple(int(evaluator.ends(span)[1]) for span in spans)
        if in_data is not None and [size for size in in_data if size != 1] != [size for size in shape if size != 1]:
            sizes = f"{values.describe(shape)}, but the data give {values.describe(in_data)}"
            raise declaration.place.error(f"{name} is declared as {sizes}.")
        return shape

    def _create(self, name: str, shape: Shape) -> None:
        self._allow(name, math.prod(shape))
        if name in self.data and name not in self.supplied:
            cell_values = self.data[name].astype(float).ravel()
        else:
            cell_values = np.full(math.prod(shape), np.nan)
        self.variables[name] = Variable(
            name=name,
            shape=shape,
            in_data=name in self.data,
            from_data=name in self.form.from_data,
            values=cell_values,
            known=~np.isnan(cell_values),
        )

    def _allow(self, name: str, nodes: int) -> None:
        """Refuse so many more nodes, if they are too many."""
        total = self.node_count + nodes
        if total > MAX_NODES:
            message = f"With {name}, the model would have {total:,} nodes, and the limit is {MAX_NODES:,}."
            statements = self.form.statements.get(name)
            raise statements[0].place.error(message) if statements else InputError(message)
        if nodes > 1_000_000:
            require_memory(total * _BYTES_A_NODE, f"A model of {total:,} nodes", "Fit a part of the data.")

    def _left_side(self, statement: Statement) -> _LeftSide | None:
        name = statement.target.name
        instances = unroll(statement, self.variables, functools.partial(self._allow, name))
        if instances is None:
            return None
        evaluator = Evaluator(self.variables, instances)
        indices = _indices_on_the_left(statement, evaluator)
        if name not in self.variables and not (indices and all(indices)):
            indices = _completed(indices, _event_on_the_right(statement, evaluator), evaluator)
        return _LeftSide(statement, evaluator, indices)

    def _relate(self, left_side: _LeftSide) -> Iterator[Relation]:
        """One relation for each shape that the left side takes."""
        statement, evaluator, indices = left_side
        variable = self.variables[statement.target.name]
        instances = evaluator.instances
        reference = locate(statement.target, variable, indices, instances)
        self.node_count += instances.size
        if reference.mask is None:
            yield Relation(
                statement=statement,
                evaluator=Evaluator(self.variables, instances),  # with no reference cached from an early round
                variable=variable,
                cells=np.broadcast_to(reference.cells, instances.shape + reference.event),
                folded=np.zeros(instances.shape, bool),
            )
            return
        masks = np.broadcast_to(reference.mask, instances.shape + reference.event).reshape(instances.size, -1)
        shapes, shape_of_instance = np.unique(masks, axis=0, return_inverse=True)
        if len(shapes) > MAX_SHAPES:
            raise statement.place.error(
                f"The left side takes {len(shapes)} shapes over the loop. The limit is {MAX_SHAPES}."
            )
        for number in range(len(shapes)):
            alike = evaluator.at(np.flatnonzero(shape_of_instance == number))
            yield from self._relate(_LeftSide(statement, alike, _indices_on_the_left(statement, alike)))


def _indices_on_the_left(statement: Statement, evaluator: Evaluator) -> list[Value | None]:
    return [evaluator.settled(index) if index else None for index in statement.target.indices or ()]


def _event_on_the_right(statement: Statement, evaluator: Evaluator) -> Shape:
    call = statement.distribution
    if call is None or FAMILIES[call.function].observable:
        return evaluator.value(statement.value).event
    family = FAMILIES[call.function]
    if not family.rank:
        return ()
    arguments = [evaluator.value(argument) for argument in call.arguments]
    with pointing_at(call.place):
        return event_of(family, shaped_arguments(family, arguments))


def _completed(indices: Sequence[Value | None], event: Shape, evaluator: Evaluator) -> list[Value | None]:
    """The indices, with each empty one as long as the right side is along that axis."""
    lengths = iter(event)
    completed: list[Value | None] = []
    for index in indices or [None] * len(event):
        length = next(lengths, 1) if index is None or index.event else 0
        completed.append(index or whole_axis(length, evaluator.instances))
    return completed


def _extent(name: str, left_sides: Sequence[_LeftSide]) -> Shape:
    """The least shape that holds every cell on the left of these statements."""
    if not left_sides:
        return (0,)
    counts = {len(left_side.indices) for left_side in left_sides}
    if len(counts) > 1:
        place = left_sides[-1].statement.place
        raise place.error(f"{name} is defined with different numbers of indices: {listing(counts)}.")
    largest = [[np.nanmax(index.constant, initial=1) for index in side.indices if index] for side in left_sides]
    return tuple(int(min(length, 1e18)) for length in np.max(largest, 0))


def _refuse_overlap(relations: Sequence[Relation]) -> None:
    if not relations:
        return
    definitions = np.bincount(np.concatenate([relation.cells.ravel() for relation in relations]))
    cell = int(definitions.argmax())
    if definitions[cell] <= 1:
        return
    *earlier, last = (relation.statement for relation in relations if (relation.cells == cell).any())
    if earlier:
        fault = f"on line {earlier[0].place.line} too. Remove one."
    else:
        fault = "in several rounds of its loops. Give it an index for each loop, or move it out."
    raise last.place.error(f"{relations[0].variable.label(cell)} is defined twice: {fault}")


def _fold(relation: Relation) -> bool:
    """Compute the instances of a <- whose right sides have become known. Returns whether there were any."""
    if relation.family or relation.folded.all():
        return False
    statement = relation.statement
    variable = relation.variable
    evaluator = Evaluator(relation.evaluator.variables, relation.instances)  # an open index may have been settled
    is_ready = evaluator.known(statement.value) & ~relation.folded
    if not is_ready.any():
        return False
    chosen = relation.instances.choose(is_ready)
    value = (evaluator if is_ready.all() else evaluator.at(chosen)).value(statement.value)
    relation.require_value(value)

    cells = relation.cells_at(chosen)
    results = np.broadcast_to(value.constant, cells.shape)
    clashes = variable.known[cells] & (variable.values[cells] != results)
    if clashes.any():
        cell = cells.flat[clashes.argmax()]
        raise statement.place.error(
            f"{variable.label(cell)} is {variable.values[cell]:g} in the data, but {results.flat[clashes.argmax()]:g} "
            "here. Remove one of the two definitions."
        )
    variable.values[cells] = results
    variable.known[cells] = True
    relation.folded[...] |= is_ready
    return True
