"""Where the value of each cell comes from, when the program runs."""

import math
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.analysis.references import Reference
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.analysis.vertices import Vertices
from jaxbugs.bugs.symbolic.selection import assemble, broadcast, gather, pool, positions
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, literal


class _Sources(NamedTuple):
    symbols: list[Symbol]  # the first holds the variable's known values
    number: np.ndarray  # (cell,): which of them holds it
    position: np.ndarray  # (cell,): where in that


class Cells:
    """It is filled in order: the supplied data, the parameters, the states, and then what is made of those."""

    def __init__(self, vertices: Vertices) -> None:
        self.vertices = vertices
        self.computed: dict[Piece, Symbol] = {}  # each after its parents, without those that a scan makes
        self._sources: dict[Variable, _Sources] = {}

    def define(self, variable: Variable, cells: np.ndarray, symbol: Symbol, index: np.ndarray | None = None) -> None:
        """The symbol broadcasts to the cells, unless `index` gives the position of each in it."""
        sources = self._sources_of(variable)
        sources.number[cells] = len(sources.symbols)
        sources.position[cells] = positions(symbol, cells.shape) if index is None else index
        sources.symbols.append(symbol)

    def define_described(self, piece: Piece, cells: np.ndarray, symbol: Symbol) -> None:
        """Any components of the piece that its distribution leaves out are 0."""
        if cells.size < piece.cells.size:
            self.define(piece.variable, piece.cells, literal(0, piece.cells.ndim))
        self.define(piece.variable, cells, symbol)

    def read(self, reference: Reference) -> Symbol:
        """The reader for evaluators. Its result broadcasts to the reference's cells."""
        if not reference.is_indexed_by_data:
            return self._assemble(reference.variable, reference.cells)
        sources = self._sources_of(reference.variable)
        return gather(*pool(sources.symbols, sources.number[reference.cells], sources.position[reference.cells]))

    def read_fully(self, variable: Variable, cells: np.ndarray) -> Symbol:
        return broadcast(self._assemble(variable, cells), cells.shape)

    def read_afresh(self, reference: Reference) -> Symbol:
        """For instances that were picked by the data. A few cells of a large computed piece are computed alone."""
        owners = self.vertices.owners[reference.variable][reference.cells]
        for piece, symbol in self.computed.items():
            is_candidate = piece.variable is reference.variable and piece.role == Role.COMPUTED and not piece.event
            if not is_candidate or 2 * owners.size > math.prod(symbol.shape):
                continue
            vertices = piece.vertices.ravel()
            places = np.minimum(np.searchsorted(vertices, owners), len(vertices) - 1)
            if np.array_equal(vertices[places], owners):
                return piece.at(places).evaluator.reading(self.read_afresh).value(piece.statement.value).symbol
        leading = reference.cells.shape[: reference.cells.ndim - len(reference.trailing)]
        return self.read(reference._replace(is_indexed_by_data=math.prod(leading) > 1))

    def _assemble(self, variable: Variable, cells: np.ndarray) -> Symbol:
        sources = self._sources_of(variable)
        return assemble(sources.symbols, sources.number[cells], sources.position[cells])

    def _sources_of(self, variable: Variable) -> _Sources:
        if variable not in self._sources:
            known_values = variable.values
            position = np.arange(variable.size)
            if not variable.from_data:  # constants from the text tend to repeat, and then need no axis
                known_values, position = np.unique(known_values, return_inverse=True)
            has_invalid_cells = bool(np.isnan(variable.values[variable.known]).any())
            known = constant(known_values, has_invalid_cells)
            self._sources[variable] = _Sources([known], np.zeros(variable.size, np.int64), position)
        return self._sources[variable]
