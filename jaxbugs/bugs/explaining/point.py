"""The terms of the compiled density, with every unobserved stochastic node at a given value."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.dependence import connect
from jaxbugs.bugs.analysis.ordering import reached
from jaxbugs.bugs.analysis.pieces import EVIDENCE, SCORED, Piece, Role
from jaxbugs.bugs.analysis.relations import Layout
from jaxbugs.bugs.analysis.roles import Roles, assign_roles
from jaxbugs.bugs.explaining.causes import Point
from jaxbugs.bugs.inits import values_of
from jaxbugs.bugs.lowering.target import define_nodes
from jaxbugs.bugs.lowering.terms import term_of
from jaxbugs.bugs.states.groups import list_states
from jaxbugs.errors import InputError, listing


class Line(NamedTuple):
    """The terms of one statement."""

    line: int
    node: str
    distribution: str
    kind: str  # "observed", which counts in the deviance, or "prior"
    terms: int
    log_density: float  # NaN if the values that it needs were not all given


class Terms(NamedTuple):
    deviance: float
    lines: list[Line]
    warnings: list[str]  # why each line that is impossible is so


def terms_at(layout: Layout, state: Mapping[str, Any]) -> Terms:
    """As in JAGS, the deviance is -2 times the log density of the observed nodes, and a censored value is a node."""
    roles = assign_roles(connect(layout), integrates_censored=False)
    nodes = define_nodes(roles, list_states(roles), may_sort=False)
    unknowns = [(parameter.name, parameter.piece, parameter.cells) for parameter in nodes.parameters]
    unknowns += [(str(block.name), latent.piece, latent.cells) for latent, block in nodes.blocks.items()]
    inputs = {
        name: values_of(state, piece.variable.name, piece.variable.shape, cells) for name, piece, cells in unknowns
    }
    absent = [(piece, cells[np.isnan(inputs[name])]) for name, piece, cells in unknowns if np.isnan(inputs[name]).any()]
    lacks_a_value = _lacking(roles, absent)

    point = Point(nodes.cells, inputs)
    pieces = roles.with_role(*SCORED)
    log_densities = point.log_densities(term_of(piece, nodes.cells.read, is_normalised=True) for piece in pieces)
    by_line = defaultdict(list)
    warnings = []
    for piece, log_density in zip(pieces, log_densities, strict=True):
        is_lacking = lacks_a_value[piece.vertices] & piece.present
        is_impossible = ~np.isfinite(log_density) & ~is_lacking
        if is_impossible.any():
            more = f" {is_impossible.sum() - 1} more of its terms are not finite." * bool(is_impossible.sum() > 1)
            cause = point.cause(piece, int(is_impossible.argmax()))
            warnings.append(f"{piece.statement.place}: {cause.sentence}{more}")
        place = piece.statement.place
        key = place.line, place.column, piece.variable.name, piece.family.name, piece.role in EVIDENCE
        by_line[key].append(np.where(is_lacking, np.nan, log_density)[piece.present])

    needed = _needed(roles, absent, [piece for piece in pieces if piece.role in EVIDENCE])
    if needed:
        advice = "Give a value to every unobserved stochastic node."
        raise InputError(" ".join([f"The deviance needs values of {listing(needed, 5)}.", advice, *warnings]))
    lines = [
        Line(
            line, node, family, "observed" if is_evidence else "prior", sum(map(len, own)), float(sum(map(np.sum, own)))
        )
        for (line, _, node, family, is_evidence), own in sorted(by_line.items())
    ]
    return Terms(-2.0 * sum(line.log_density for line in lines if line.kind == "observed") + 0.0, lines, warnings)


def _lacking(roles: Roles, absent: Sequence[tuple[Piece, np.ndarray]]) -> np.ndarray:
    """(vertex,): whether its term depends on one of these cells."""
    graph = roles.graph
    is_absent = np.zeros(graph.size, bool)
    for piece, cells in absent:
        is_absent[graph.vertices.owners[piece.variable][cells]] = True
    hands_on = is_absent | (roles.of_vertex == Role.COMPUTED)
    paths = graph.children.multiply(hands_on[:, None]).tocsr()
    paths.eliminate_zeros()
    return reached(paths, is_absent)


def _needed(roles: Roles, absent: Sequence[tuple[Piece, np.ndarray]], evidence: Sequence[Piece]) -> list[str]:
    """The variables, or single cells, without which some observation has no term."""
    labels = []
    for piece, cells in absent:
        is_lacking = _lacking(roles, [(piece, cells)])
        if any((is_lacking[other.vertices] & other.present).any() for other in evidence):
            labels.append(piece.variable.name if cells.size == piece.cells.size else piece.variable.label(cells[0]))
    return list(dict.fromkeys(labels))
