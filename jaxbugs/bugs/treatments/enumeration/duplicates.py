"""Hashes that are equal where two terms are the same function of their states, so that like animals are summed once.

They follow from what each node reads, never from values at a trial point, which can agree by accident. A covariate is
known by its cell and not by its value, so that what is compiled does not depend on which of its values repeat.
"""

import enum
import math
from typing import NamedTuple

import numpy as np

from jaxbugs import noise
from jaxbugs.bugs.analysis.evaluator import Evaluator
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.syntax import Call, Name, Statement
from jaxbugs.bugs.lowering.treatment import Materials
from jaxbugs.bugs.symbolic.symbols import names_given

_FEWEST_KEPT = 8
_SIZES_A_DOUBLING = 8


class Distinct(NamedTuple):
    kept: np.ndarray  # the items that are computed
    stand_ins: np.ndarray  # (item,): the place among those of one that is like it


def mix(*parts: np.ndarray | int) -> np.ndarray:
    """A hash of several arrays of whole numbers, which broadcast."""
    hashes = np.ones(1, np.uint64)
    for part in parts:
        hashes = noise.branch(noise.branch(hashes, 1), np.asarray(part))
    return hashes.reshape(np.broadcast_shapes(*map(np.shape, parts)))


class Spares(enum.Enum):
    """Duplicates that are kept all the same, so that the number kept comes in few sizes.

    Data sets with other responses can then share the program.
    """

    NONE = enum.auto()
    IDLE = enum.auto()  # they stand for no item, which keeps the others' pattern regular
    USED = enum.auto()  # each stands for itself


def distinct(hashes: np.ndarray, worthwhile_share: float, spares: Spares = Spares.USED) -> Distinct:
    """One item of each kind; or all the items, unless that leaves at most this share of them."""
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    count = len(firsts) if spares is Spares.NONE else _rounded_up(len(firsts))
    items = np.arange(len(hashes))
    if count > worthwhile_share * len(hashes):
        return Distinct(items, items)
    spare_items = np.setdiff1d(items, firsts)[: count - len(firsts)]
    stand_ins = np.searchsorted(np.sort(firsts), firsts[kinds])
    if spares is Spares.USED:
        stand_ins[spare_items] = np.arange(len(firsts), count)
    return Distinct(np.concatenate([np.sort(firsts), spare_items]), stand_ins)


def _rounded_up(count: int) -> int:
    steps = math.ceil(_SIZES_A_DOUBLING * math.log2(max(count, _FEWEST_KEPT)))
    return math.ceil(2 ** (steps / _SIZES_A_DOUBLING))


def _bits(numbers: np.ndarray) -> np.ndarray:
    return np.array(numbers, float).view(np.uint64)


def _mix_trailing(hashes: np.ndarray, rank: int) -> np.ndarray:
    """One hash for each cell of the first `rank` axes."""
    flat = hashes.reshape(*hashes.shape[:rank], -1)
    return np.asarray(mix(flat, np.arange(flat.shape[-1])).sum(-1))


class Hashes:
    """A hash for each cell of the model."""

    def __init__(self, materials: Materials) -> None:
        self._group = materials.group
        self._relations = materials.cells.vertices.relations
        self._hashes: dict[Variable, np.ndarray] = {}
        computed = {piece: symbol for piece, symbol in materials.cells.computed.items() if piece.role == Role.COMPUTED}
        block_names = set(names_given(materials.blocks[latent] for latent in self._group.latents))
        self._below_states = [
            own for own, symbol in computed.items() if block_names.intersection(names_given([symbol]))
        ]
        for piece in computed:
            self._update(piece.statement, piece.evaluator, piece.variable, piece.cells)

    def of_terms(self, piece: Piece, axes: np.ndarray) -> np.ndarray:
        """(instance...). A state is known only by its values, and the table's axis along which it takes them."""
        for latent, numbers in self._group.numbers().items():
            self._of(latent.piece.variable)[latent.cells] = mix(axes[numbers], _bits(latent.lower), latent.window)
        for computed in self._below_states:
            self._update(computed.statement, computed.evaluator, computed.variable, computed.cells)
        left_side = _mix_trailing(self._of(piece.variable)[piece.cells], len(piece.shape))
        right_side = self._of_right_side(piece.statement, piece.evaluator)
        hashes = mix(left_side, right_side, piece.vertices if piece.censor else 0)
        return np.where(piece.present, hashes, 0)  # missing responses are all alike

    def _of(self, variable: Variable) -> np.ndarray:
        """At first each cell is unlike any other, unless it is a known response or state, or the data compute it."""
        if variable in self._hashes:
            return self._hashes[variable]
        hashes = self._hashes[variable] = mix(len(self._hashes) + 1, np.arange(variable.size))
        relations = [relation for relation in self._relations if relation.variable is variable]
        if any(relation.family for relation in relations):
            hashes[variable.known] = mix(0, _bits(variable.values[variable.known]))
            return hashes
        for relation in relations:
            if relation.folded.any():
                folded = relation.at(relation.instances.choose(relation.folded))
                self._update(folded.statement, folded.evaluator, variable, folded.cells)
        return hashes

    def _update(self, statement: Statement, evaluator: Evaluator, variable: Variable, cells: np.ndarray) -> None:
        event = cells.shape[evaluator.instances.rank :]
        by_instance = self._of_right_side(statement, evaluator)
        components = np.arange(math.prod(event)).reshape(event)
        self._of(variable)[cells] = mix(by_instance.reshape(by_instance.shape + (1,) * len(event)), components)

    def _of_right_side(self, statement: Statement, evaluator: Evaluator) -> np.ndarray:
        instances = evaluator.instances
        hashes = mix(np.full(instances.shape, statement.place.line), statement.place.column)
        waiting = statement.right_side()
        while waiting:
            part = waiting.pop()
            if isinstance(part, Call):
                waiting += part.arguments
            elif isinstance(part, Name) and part.name in instances.counters:
                hashes = mix(hashes, _bits(instances.counters[part.name]))
            elif isinstance(part, Name):
                reference = evaluator.reference(part)
                is_real = 1 if reference.mask is None else reference.mask
                read = mix(self._of(reference.variable)[reference.cells], is_real)
                hashes = mix(hashes, _mix_trailing(read, instances.rank))
                waiting += reference.open_indices
        return hashes
