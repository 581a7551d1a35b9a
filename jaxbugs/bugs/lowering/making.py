"""The cells that are made from others: computed, simulated, or left over from a multinomial's total."""

from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np

from jaxbugs.bugs.analysis.evaluator import Reader
from jaxbugs.bugs.analysis.laws import law_of
from jaxbugs.bugs.analysis.ordering import ordered_components
from jaxbugs.bugs.analysis.pieces import SIMULATED, Piece, Role
from jaxbugs.bugs.analysis.references import Reference
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.syntax import Expression
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.names import KEY
from jaxbugs.bugs.lowering.recurrence import scan_pieces
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.selection import broadcast
from jaxbugs.bugs.symbolic.symbols import Symbol, defer
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.model.distributions.base import Distribution

_MADE = (Role.COMPUTED, Role.LATE, *SIMULATED)


def make_the_rest(roles: Roles, cells: Cells) -> None:
    """Define each of those cells, after the ones that it is made from."""
    pieces = [piece for piece in roles.pieces if piece.role in _MADE or (piece.role == Role.STATE and piece.event)]
    # Missing responses come last, so that padding a data set leaves the other streams of random numbers as they were.
    simulated = sorted(roles.with_role(*SIMULATED), key=lambda piece: piece.variable.in_data)
    streams = {piece: stream for stream, piece in enumerate(simulated)}
    needs = _needs(pieces)

    for members in ordered_components(needs):
        first = members[0]
        if len(members) > 1 or first in needs[first]:

            def make_step(original: Piece, step: Piece, reader: Reader, key: Symbol) -> Symbol:
                return _make(step, reader, key, streams.get(original))[0]

            targets = {piece: _cells_made(piece) for piece in members}
            symbol, positions = scan_pieces(targets, roles.graph, cells.read, make_step)
            for piece in members:
                cells.define(piece.variable, targets[piece], symbol, positions[piece])
            continue
        symbol, made = _make(first, cells.read, KEY, streams.get(first))
        if first.role == Role.STATE:
            cells.define(first.variable, made, symbol)
        else:
            cells.define_described(first, made, symbol)
            cells.computed[first] = symbol


def _cells_made(piece: Piece) -> np.ndarray:
    return piece.cells[..., -1] if piece.role == Role.STATE else piece.cells


def _needs(pieces: Sequence[Piece]) -> dict[Piece, list[Piece]]:
    """For each piece, those among them whose cells it reads."""
    makers: dict[Variable, np.ndarray] = {}  # (cell,): the number of its piece, counted from 1, or 0
    for number, piece in enumerate(pieces, start=1):
        cells = _cells_made(piece)
        makers.setdefault(piece.variable, np.zeros(piece.variable.size, np.int32))[cells] = number
    return {piece: [pieces[number] for number in sorted(set(_makers_read(piece, makers)))] for piece in pieces}


def _makers_read(piece: Piece, makers: Mapping[Variable, np.ndarray]) -> Iterator[int]:
    statement = piece.statement
    if piece.role == Role.STATE:
        references = list(piece.evaluator.references(_total_of(piece)))
    else:
        references = list(piece.evaluator.references(*statement.right_side()))
    if piece.censor:
        references += piece.censor.evaluator().references(piece.censor.cuts)
    for reference in references:
        if reference.variable in makers:
            counts = np.bincount(makers[reference.variable][reference.cells].ravel())
            yield from np.flatnonzero(counts[1:]).tolist()


def _total_of(multinomial: Piece) -> Expression:
    family = multinomial.family
    assert family.trials is not None
    return multinomial.statement.arguments[family.place_of(family.trials)]


def _make(piece: Piece, reader: Reader, key: Symbol, stream: int | None) -> tuple[Symbol, np.ndarray]:
    """The symbol, and the cells that it gives."""
    evaluator = piece.evaluator.reading(reader)
    if piece.role == Role.STATE:
        free = piece.cells[..., :-1]
        others = broadcast(reader(Reference(piece.statement.target, piece.variable, free, free.shape[-1:])), free.shape)
        taken = values.reduce("sum", Value(others, free.shape[-1:]))
        return values.elementwise("-", evaluator.value(_total_of(piece)), taken).symbol, _cells_made(piece)
    if piece.role not in SIMULATED:
        value = evaluator.value(piece.statement.value)
        piece.relation.require_value(value)
        return value.symbol, piece.cells
    if not piece.family.is_proper:
        raise piece.statement.place.error(
            f"{piece.variable.label(piece.cells.flat[0])} has an improper prior and no data below it, so it has no "
            "posterior. Give it a proper prior, or check that the data are named as in the model."
        )
    law = law_of(piece, reader)
    return defer(_draw, [law.for_cells(), key], law.cells.shape, stream, within=Range(may_overflow=True)), law.cells


def _draw(stream: int, distribution: Distribution, key: jax.Array) -> jax.Array:
    return distribution.sample(jax.random.fold_in(key, stream))
