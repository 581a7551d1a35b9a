"""What became of each variable of a BUGS model, in words."""

from collections import defaultdict
from typing import NamedTuple

from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.language.syntax import Name, walk
from jaxbugs.bugs.lowering.likelihood import kind_of
from jaxbugs.bugs.lowering.target import Target
from jaxbugs.model.structure import Structure


class Row(NamedTuple):
    name: str
    kind: str
    cells: int
    definition: str
    treatment: str
    parents: tuple[str, ...]


_WORDS = {
    Role.COMPUTED: ("derived", "computed at each draw"),
    Role.LATE: ("derived", "computed after sampling"),
    Role.PARTIAL: ("observed", "likelihood, with its missing values sampled"),
    Role.SOLVED: ("parameter", "fixed by an observed sum"),
    Role.CENSORED: ("observed", "censored: integrated out, then drawn back"),
    Role.GENERATED: ("simulated", "simulated after sampling"),
}


def describe(target: Target, structure: Structure) -> list[Row]:
    """One row for the pieces of a variable that are written and treated alike."""
    alike = defaultdict(list)
    for piece in target.roles.pieces:
        family = piece.relation.family
        alike[piece.variable.name, family.name if family else "<-", *_treatment(target, structure, piece)].append(piece)
    shown = {piece.variable.name for piece in target.roles.pieces}
    rows = []
    for (name, sign, kind, treatment), pieces in alike.items():
        cells = sum(int(piece.present.sum()) * piece.cells.size // piece.chosen.size for piece in pieces)
        lines = sorted({piece.statement.place.line for piece in pieces})
        where = f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"
        parts = (part for piece in pieces for side in piece.statement.right_side() for part in walk(side))
        counters = {counter for piece in pieces for counter in piece.evaluator.instances.counters}
        parents = dict.fromkeys(part.name for part in parts if isinstance(part, Name) and part.name in shown - counters)
        rows.append(Row(name, kind, cells, f"{sign}, {where}", treatment, tuple(parents)))
    return rows


def _treatment(target: Target, structure: Structure, piece: Piece) -> tuple[str, str]:
    if piece.role == Role.OBSERVED:
        return "observed", "constraint" if piece.family.observable else kind_of(target.terms[piece]) or "likelihood"
    if piece.role == Role.STATE:
        latent = next(latent for latent in target.plan.states.latents if latent.piece is piece)
        return "state", target.plan.treatment_of(latent).describe(latent)
    if piece.role == Role.PARAMETER:
        name = next(parameter.name for parameter in target.nodes.parameters if parameter.piece is piece)
        is_centred = structure.blocks[name].centring_span is not None
        return "parameter", "by gradient, with learned centring" if is_centred else "by gradient"
    return _WORDS[piece.role]
