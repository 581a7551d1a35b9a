"""What became of each variable of a BUGS model, in words."""

from collections import defaultdict

from jaxbugs.bugs.families import OBSERVABLE_FUNCTIONS
from jaxbugs.bugs.likelihood import present, trick_of
from jaxbugs.bugs.roles import Piece, Role
from jaxbugs.bugs.syntax import Name, walk
from jaxbugs.bugs.target import Target
from jaxbugs.model.structure import Structure

_WORDS = {
    Role.COMPUTED: ("derived", "computed at each draw"),
    Role.LATE: ("derived", "computed after sampling"),
    Role.PARTIAL: ("observed", "likelihood, with its missing values sampled"),
    Role.SOLVED: ("parameter", "fixed by an observed sum"),
    Role.CENSORED: ("observed", "censored: integrated out, then drawn back"),
    Role.GENERATED: ("simulated", "simulated after sampling"),
}


def describe(target: Target, structure: Structure) -> list[tuple]:
    """Rows of name, kind, cells, definition, treatment and parents."""
    pieces, groups = target.roles.pieces, defaultdict(list)
    shown = {piece.variable.name for piece in pieces}
    for piece in pieces:
        groups[piece.variable.name, piece.family, *_treatment(target, structure, piece)].append(piece)
    rows = []
    for (name, family, kind, treatment), own in groups.items():
        cells = sum(int(present(piece).sum()) * piece.cells.size // piece.chosen.size for piece in own)
        lines = sorted({piece.statement.place.line for piece in own})
        parts = (part for piece in own for side in piece.statement.right_side() for part in walk(side))
        counters = {counter for piece in own for counter in piece.evaluator.turns.counters}
        parents = dict.fromkeys(part.name for part in parts if isinstance(part, Name) and part.name in shown - counters)
        where = f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"
        rows.append((name, kind, cells, f"{family or '<-'}, {where}", treatment, tuple(parents)))
    return rows


def _treatment(target: Target, structure: Structure, piece: Piece) -> tuple[str, str]:
    if piece.role == Role.OBSERVED:
        return "observed", "constraint" if piece.family in OBSERVABLE_FUNCTIONS else trick_of(
            piece, target.laws[piece]
        ) or "likelihood"
    if piece.role == Role.STATE:
        if (latent := next((latent for latent in target.summed.latents if latent.piece is piece), None)) is None:
            return "state", "sampled by Gibbs or Metropolis updates"
        window = f" over {latent.size} values, or more if the draws need them" * latent.is_cut_off
        return "state", f"summed out{window}, then drawn back"
    if piece.role == Role.PARAMETER:
        name = next(name for name, own in target.parameters.items() if own is piece)
        is_centred = structure.blocks[name].centring_span is not None
        return "parameter", "by gradient" + ", with learned centring" * is_centred
    return _WORDS[piece.role]
