"""Hashes that are equal where two nodes compute the same thing, so that like animals or sites are summed only once.

They follow from what each node reads, never from values at a trial point, which can agree by accident.
"""

import numpy as np

from jaxbugs import noise
from jaxbugs.bugs.lowering import Cells
from jaxbugs.bugs.program import names_given
from jaxbugs.bugs.roles import Piece, Role
from jaxbugs.bugs.states import Group
from jaxbugs.bugs.syntax import Call, Name
from jaxbugs.bugs.variables import Variable
from jaxbugs.model.model import SUMMED


def mix(*parts: np.ndarray | int) -> np.ndarray:
    """A hash of several arrays of whole numbers, which broadcast."""
    result = np.ones(1, np.uint64)
    for part in parts:
        result = noise.branch(noise.branch(result, 1), np.asarray(part))
    return result.reshape(np.broadcast_shapes(*map(np.shape, parts)))


def distinct(hashes: np.ndarray, worthwhile: float) -> tuple[np.ndarray, np.ndarray]:
    """The first item of each kind, in order, and each item's kind. Unless few enough are left, all are kept."""
    _, first, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    if len(first) > worthwhile * len(hashes):
        return np.arange(len(hashes)), np.arange(len(hashes))
    return np.sort(first), np.argsort(np.argsort(first))[kinds]


def _bits(values: np.ndarray) -> np.ndarray:
    return np.array(values, float).view(np.uint64)


class Likeness:
    def __init__(self, cells: Cells, group: Group) -> None:
        self._group = group
        self._hashes: dict[Variable, np.ndarray] = {}
        computed = {piece: node for piece, node in cells.made.items() if piece.role == Role.COMPUTED}
        self._following = [piece for piece, node in computed.items() if SUMMED in names_given([node])]
        self._update(list(computed))

    def of_factor(self, piece: Piece, axes: np.ndarray) -> np.ndarray:
        """For each turn, where a state is known only by its values and by the axis along which it takes them."""
        states, start = mix(axes, _bits(self._group.each("lower")), self._group.each("size")), 0
        for latent in self._group.latents:
            self._of(latent.piece.variable)[latent.cells.ravel()] = states[start : (start := start + latent.cells.size)]
        self._update(self._following)
        own = self._fold(self._of(piece.variable)[piece.cells], piece.chosen.ndim)
        if piece.role == Role.OBSERVED:  # missing responses are all alike
            return np.where(
                piece.variable.known[piece.cells].reshape(*own.shape, -1).all(-1) | (piece.family == "dloglik"),
                mix(own, self._of_right_side(piece)),
                0,
            )
        return mix(own, self._of_right_side(piece))

    def _of(self, variable: Variable) -> np.ndarray:
        if variable not in self._hashes:
            unique = mix(len(self._hashes) + 1, np.arange(len(variable.known)))
            self._hashes[variable] = np.where(variable.known, mix(0, _bits(variable.values)), unique)
        return self._hashes[variable]

    def _update(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            turns, event = self._of_right_side(piece), piece.relation.event
            places = np.arange(np.prod(event, dtype=int)).reshape(event)
            self._of(piece.variable)[piece.cells] = mix(turns.reshape(turns.shape + (1,) * len(event)), places)

    def _of_right_side(self, piece: Piece) -> np.ndarray:
        evaluator, depth, place = piece.evaluator, piece.chosen.ndim, piece.statement.place
        result = mix(np.full(piece.chosen.shape, place.line), place.column, piece.vertices if piece.censor else 0)
        waiting = piece.statement.right_side()
        while waiting:
            part = waiting.pop()
            if isinstance(part, Call):
                waiting += part.arguments
            elif isinstance(part, Name) and part.name in evaluator.turns.counters:
                result = mix(result, _bits(evaluator.turns.counters[part.name]))
            elif isinstance(part, Name):
                reference = evaluator.reference(part)
                read = mix(
                    self._of(reference.variable)[reference.cells], 1 if reference.mask is None else reference.mask
                )
                result = mix(result, self._fold(read, depth))
                waiting += reference.open_indices
        return result

    @staticmethod
    def _fold(hashes: np.ndarray, depth: int) -> np.ndarray:
        flat = hashes.reshape(*hashes.shape[:depth], -1)
        return np.asarray(mix(flat, np.arange(flat.shape[-1])).sum(-1))
