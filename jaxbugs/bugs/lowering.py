"""Gives every cell of the model its node: from a parameter, from a state, or made from other cells."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from jaxbugs.bugs import families
from jaxbugs.bugs.ordering import ordered_components
from jaxbugs.bugs.program import Node, constant, defer, given
from jaxbugs.bugs.recurrence import KEY, scan_pieces
from jaxbugs.bugs.roles import MADE, Piece, Role, Roles
from jaxbugs.bugs.selection import assemble, broadcast, positions
from jaxbugs.bugs.stochastic import censor_evaluator, law_of
from jaxbugs.bugs.variables import Variable

_FOR_DRAWS = (Role.CENSORED, Role.GENERATED)


class Cells:
    """Where the value of each cell comes from."""

    def __init__(self, roles: Roles, supplied: Collection[Variable]) -> None:
        self.roles = roles
        self.made: dict[Piece, Node] = {}  # each after its parents, without those that a scan makes
        self._nodes: dict[Variable, list[Node]] = {}
        self._places: dict[Variable, np.ndarray] = {}  # for each cell, a node and a position in it
        for variable in supplied:
            self.define(variable, variable.all_cells(), given(variable.name, variable.shape))
        for piece in roles.pieces:
            piece.evaluator.reader = self.read

    def define(self, variable: Variable, cells: np.ndarray, node: Node, index: np.ndarray | None = None) -> None:
        sources, places = self._table(variable)
        sources[cells], places[cells] = (
            len(self._nodes[variable]),
            positions(node, cells.shape) if index is None else index,
        )
        self._nodes[variable].append(node)

    def read(self, variable: Variable, cells: np.ndarray) -> Node:
        sources, places = self._table(variable)
        return assemble(self._nodes[variable], sources[cells], places[cells])

    def read_afresh(self, variable: Variable, cells: np.ndarray) -> Node:
        """As `read`, but a few cells of a large computed piece are computed alone."""
        owners = variable.owner[cells]
        for piece, node in self.made.items():
            if piece.variable is variable and piece.role == Role.COMPUTED and not piece.relation.event:
                places = np.minimum(np.searchsorted(vertices := piece.vertices.ravel(), owners), len(vertices) - 1)
                if 2 * cells.size <= math.prod(node.shape) and np.array_equal(vertices[places], owners):
                    few = piece.at(places)
                    few.evaluator.reader = self.read_afresh
                    return few.evaluator.value(piece.statement.value).node
        return self.read(variable, cells)

    def read_fully(self, variable: Variable, cells: np.ndarray) -> Node:
        return broadcast(self.read(variable, cells), cells.shape)

    def _table(self, variable: Variable) -> np.ndarray:
        if variable not in self._places:
            values, places = variable.values, np.arange(len(variable.values))
            if not variable.in_data:  # constants from the text tend to repeat, and then need no axis
                values, places = np.unique(values, return_inverse=True)
            self._nodes[variable], self._places[variable] = [constant(values)], np.stack([0 * places, places])
        return self._places[variable]

    def define_piece(self, piece: Piece, cells: np.ndarray, node: Node) -> None:
        """Components that its distribution leaves out are 0."""
        if cells.size < piece.cells.size and piece.role != Role.PARTIAL:
            self.define(piece.variable, piece.cells, constant(np.zeros((1,) * piece.cells.ndim), is_literal=True))
        self.define(piece.variable, cells, node)

    def make_the_rest(self) -> None:
        """Every computed and simulated piece, each after its parents."""
        pieces = [piece for piece in self.roles.pieces if piece.role in MADE]
        maker = np.full(self.roles.graph.count + 1, -1)
        for number, piece in enumerate(pieces):
            maker[piece.vertices] = number
        needs = {number: set(self._makers_read(piece, maker)) for number, piece in enumerate(pieces)}
        for numbers in ordered_components(needs):
            members = [pieces[number] for number in numbers]
            if len(numbers) > 1 or numbers[0] in needs[numbers[0]]:
                key = given(KEY, ()) if any(piece.role in _FOR_DRAWS for piece in members) else constant(0.0, True)
                for piece, node, index in scan_pieces(members, self.roles, lambda *pair: self._make(*pair)[0], key):
                    self.define(piece.variable, piece.cells, node, index)
            else:
                node, cells = self._make(members[0], given(KEY, ()))
                self.define_piece(members[0], cells, node)
                self.made[members[0]] = node

    @staticmethod
    def _makers_read(piece: Piece, maker: np.ndarray) -> Iterator[int]:
        references = list(piece.evaluator.references(*piece.statement.right_side()))
        if piece.censor:
            references += censor_evaluator(piece).references(piece.censor[0].statement.right_side()[1])
        for reference in references:
            variable = reference.variable
            if not (known := variable.known[reference.cells]).all():
                yield from np.flatnonzero(np.bincount(maker[variable.owner[reference.cells][~known]] + 1)[1:]).tolist()

    @staticmethod
    def _make(piece: Piece, key: Node) -> tuple[Node, np.ndarray]:
        if piece.role not in _FOR_DRAWS:
            value = piece.evaluator.value(piece.statement.value)
            piece.relation.conform(value.event)
            return value.node, piece.cells
        if piece.family in ("dflat", "car.normal"):
            raise piece.statement.place.error(
                f"{piece.variable.label(piece.cells.flat[0])} has an improper prior and no data below it, so it has no "
                "posterior. Give it a proper prior, or check that the data are named as in the model."
            )
        law = law_of(piece)
        cells = law.cells_of(piece)
        return defer(families.draw, [law.shaped(cells.shape), key], cells.shape, piece.stream), cells
