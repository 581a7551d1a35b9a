"""The log density of each piece, and the entries of the model's likelihood."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from jaxbugs.bugs import functions
from jaxbugs.bugs.distributions import Joined
from jaxbugs.bugs.families import FAMILIES, both_sides
from jaxbugs.bugs.lowering import Cells
from jaxbugs.bugs.program import Node, constant, defer
from jaxbugs.bugs.roles import Piece, Role
from jaxbugs.bugs.selection import REARRANGEMENTS, broadcast, flatten, select
from jaxbugs.bugs.stochastic import Law
from jaxbugs.latent.gibbs import lenient_log_prob
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.special import Array


def present(piece: Piece) -> np.ndarray:
    """Which turns count: all but the missing responses."""
    known = piece.variable.known[piece.cells].reshape(*piece.chosen.shape, -1).all(-1)
    return known | (piece.role != Role.OBSERVED or piece.family == "dloglik")


def term_of(piece: Piece, law: Law, cells: Cells, is_lenient: bool) -> Node:
    """The log density at each turn."""
    shape, own = piece.chosen.shape, law.cells_of(piece)
    if piece.family == "dloglik":
        return broadcast(law.arguments[0].node, shape)
    if piece.role == Role.CENSORED:
        bounds = [bound.node for bound in law.censoring if bound]
        return defer(_log_mass, [law.shaped(shape, is_censored=False), *bounds], shape, tuple(map(bool, law.censoring)))
    value = (
        constant(piece.variable.values[own]) if piece.role == Role.OBSERVED else cells.read_fully(piece.variable, own)
    )
    mask = [] if (counted := present(piece)).all() else [constant(counted)]
    return defer(
        _log_prob,
        [law.shaped(own.shape), value, *mask],
        shape,
        is_lenient,
        len(own.shape) - len(shape) - FAMILIES[piece.family].rank,
    )


def counted_terms(pieces: Sequence[Piece], terms: dict[Piece, Node]) -> Node:
    """Flat, without the missing responses."""
    places = [np.flatnonzero(present(piece)) for piece in pieces]
    return flatten([broadcast(select(terms[p], own), own.shape) for p, own in zip(pieces, places, strict=True)])


def _log_prob(
    is_lenient: bool, summed_axes: int, distribution: Distribution, value: Array, counted: Array = None
) -> Array:
    distribution = distribution if counted is None else distribution.detach(~counted)
    density = lenient_log_prob(distribution, value) if is_lenient else distribution.log_prob(value)
    density = density.sum(tuple(range(-summed_axes, 0))) if summed_axes else density  # as of a dsum of vectors
    return density if counted is None else jnp.where(counted, density, 0.0)


def _log_mass(sides: tuple[bool, bool], distribution: Distribution, *bounds: Array) -> Array:
    return jnp.broadcast_to(distribution.log_mass(*both_sides(sides, bounds)), distribution.shape)


def trick_of(piece: Piece, law: Law) -> str | None:
    """Whether these are dummy data: their value is in the text, or their parameter is shifted or scaled by hand."""
    if piece.family == "dloglik":
        return "dloglik"
    if piece.family not in ("dpois", "dbern") or not np.all(
        piece.variable.values[piece.cells] == (piece.family == "dbern")
    ):
        return None
    node = law.arguments[0].node
    while node.operation in REARRANGEMENTS:
        node = node.inputs[0]
    function = node.options[0] if node.operation is functions.call else None
    if piece.family == "dpois":
        by_hand = function == "neg" or (function in ("+", "-") and any(_is_one_number(part) for part in node.inputs))
    else:
        by_hand = function == "/" and _is_one_number(node.inputs[1])
    is_written = not piece.variable.from_data
    return ("zeros trick" if piece.family == "dpois" else "ones trick") if by_hand or is_written else None


def _is_one_number(node: Node) -> bool:
    return node.constant is not None and node.constant.size == 1


def entry_of(pieces: Sequence[Piece], laws: dict[Piece, Law]) -> tuple[Node, np.ndarray]:
    """The distribution of a variable that these pieces describe, and its observed values."""
    variable, shaped = pieces[0].variable, [laws[piece].shaped(piece.shape) for piece in pieces]
    if len(pieces) == 1 and (pieces[0].relation.event or (pieces[0].is_whole() and pieces[0].shape == variable.shape)):
        return shaped[0], variable.values[pieces[0].cells]
    cells = np.concatenate([piece.cells.ravel() for piece in pieces])
    places, seen = np.full(len(variable.known), len(cells)), np.full(len(variable.known), np.nan)
    places[cells], seen[cells] = np.arange(len(cells)), variable.values[cells]
    inputs = [constant(places.reshape(variable.shape)), *shaped, *(constant(piece.cells) for piece in pieces)]
    return defer(_join, inputs, None), seen.reshape(variable.shape)


def _join(places: Array, *parts: Array) -> Distribution:
    return Joined(parts[: len(parts) // 2], parts[len(parts) // 2 :], places)
