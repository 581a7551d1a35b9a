"""The third pass: decides what each node is to the sampler, and cuts each relation into pieces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.dependence import Graph, refuse_gaps
from jaxbugs.bugs.analysis.evaluator import pointing_at
from jaxbugs.bugs.analysis.layout import MAX_SHAPES
from jaxbugs.bugs.analysis.pieces import Censor, Piece, Role
from jaxbugs.bugs.analysis.relations import Relation
from jaxbugs.bugs.analysis.unseen import find_unseen_values
from jaxbugs.bugs.language.families import Family, Observable
from jaxbugs.bugs.language.syntax import Name, walk
from jaxbugs.bugs.symbolic.densities import known_arguments, shaped_arguments


@dataclass(frozen=True)
class Roles:
    graph: Graph
    of_vertex: np.ndarray  # the Role of each
    is_needed: np.ndarray  # (vertex,): whether the density depends on it
    pieces: tuple[Piece, ...]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.pieces))

    def with_role(self, *roles: Role) -> list[Piece]:
        return [piece for piece in self.pieces if piece.role in roles]


class _Facts(NamedTuple):
    """Masks over the vertices, from each node's own statement and data."""

    stochastic: np.ndarray
    discrete: np.ndarray
    observed: np.ndarray
    partial: np.ndarray
    limited: np.ndarray  # unobserved, with an I() or C() that says something of the parameters


def assign_roles(graph: Graph, integrates_censored: bool = True, has_real_states: bool = False) -> Roles:
    """Without `integrates_censored`, a censored value is an unknown like any other.

    With `has_real_states`, the real values of animals that were never seen are states, and not parameters.
    """
    facts = _facts_of(graph)
    censors = _find_censors(graph, facts) if integrates_censored else np.full(graph.size, -1)
    is_bounded = censors >= 0
    is_solved = np.isin(np.arange(graph.size), graph.solved)
    is_absorbed = is_solved & facts.observed  # an observed function whose effect another node carries
    is_absorbed[censors[is_bounded]] = True

    is_needed = graph.ancestors(facts.observed | facts.partial | facts.limited | is_solved)
    refuse_gaps(graph, is_needed)
    other_uses = graph.children @ is_needed.astype(np.int64) - is_bounded
    is_censored = (is_bounded | facts.limited) & (other_uses == 0) & ~is_solved & integrates_censored
    is_generated = facts.stochastic & ~is_needed
    is_late = graph.descendants(is_generated | is_censored)
    first_that_applies = {
        Role.NONE: is_absorbed,
        Role.OBSERVED: facts.observed,
        Role.PARTIAL: facts.partial,
        Role.SOLVED: is_solved,
        Role.CENSORED: is_censored,
        Role.GENERATED: is_generated,
        Role.STATE: facts.stochastic & facts.discrete,
        Role.PARAMETER: facts.stochastic,
        Role.LATE: is_late,
    }
    of_vertex = np.select(list(first_that_applies.values()), list(first_that_applies), Role.COMPUTED).astype(np.int8)
    if has_real_states:
        is_unseen = find_unseen_values(graph, of_vertex == Role.STATE, of_vertex == Role.PARAMETER, is_needed)
        of_vertex[is_unseen & ~is_bounded] = Role.STATE

    # A missing response stays among the observed ones, masked, so that their slices stay whole.
    is_maskable = is_generated & ~(graph.parents @ is_late)
    relations = graph.vertices.relations
    pieces = [piece for relation in relations for piece in _cut(relation, graph, of_vertex, is_maskable, censors)]
    return Roles(graph, of_vertex, is_needed, tuple(pieces))


def _facts_of(graph: Graph) -> _Facts:
    facts = _Facts(*np.zeros((len(_Facts._fields), graph.size), bool))
    for relation, span in graph.vertices.spans.items():
        family = relation.family
        if family is None:
            continue
        known = relation.known_cells()
        is_observed = known.all(1) | family.is_log_likelihood
        facts.stochastic[span] = is_observed if family.observable else True
        facts.discrete[span] = family.is_discrete
        facts.observed[span] = is_observed
        facts.partial[span] = known.any(1) & ~is_observed
        facts.limited[span] = _has_informative_bounds(relation) & ~is_observed
    return facts


def _has_informative_bounds(relation: Relation) -> np.ndarray:
    """(instance,). Where all of the right side is known, I() or C() only truncates."""
    statement = relation.statement
    if not statement.limits or statement.limits.is_truncation:
        return np.zeros(relation.instances.size, bool)
    return np.broadcast_to(~relation.evaluator.known(*statement.right_side()), relation.instances.shape).ravel()


def _is_censor(relation: Relation) -> bool:
    is_recording = relation.family and relation.family.observable in (Observable.INTERVAL, Observable.ROUNDING)
    return bool(is_recording) and len(relation.statement.arguments) == 2 and not relation.event


def _find_censors(graph: Graph, facts: _Facts) -> np.ndarray:
    """(vertex,): the observed dinterval or dround that bounds it, or -1. Any second one stays a plain constraint."""
    vertices = graph.vertices
    censors = np.full(graph.size, -1)
    for relation in filter(_is_censor, vertices.relations):
        named = vertices.named_by(relation, relation.statement.arguments[0])
        is_free = (named >= 0) & ~facts.discrete[named] & (censors[named] < 0)
        usable = np.flatnonzero(facts.observed[vertices.spans[relation]] & is_free)
        bounded, first_use = np.unique(named[usable], return_index=True)
        censors[bounded] = vertices.of(relation)[usable[first_use]]
    return censors


def _cut(
    relation: Relation, graph: Graph, of_vertex: np.ndarray, is_maskable: np.ndarray, censors: np.ndarray
) -> Iterator[Piece]:
    instances = relation.instances
    span = graph.vertices.spans[relation]
    roles = np.where(relation.folded.ravel(), Role.NONE, of_vertex[span])
    for role in map(Role, np.flatnonzero(np.bincount(roles))):
        if role == Role.NONE:
            continue
        has_role = (roles == role) | (is_maskable[span] & (role == Role.OBSERVED))
        kinds = _kinds(relation, role, graph, censors[span])
        for is_member in [has_role] if kinds is None else [has_role & (kinds == k) for k in np.unique(kinds[has_role])]:
            chosen = instances.choose(is_member.reshape(instances.shape))
            yield Piece(
                relation=relation,
                role=role,
                chosen=chosen,
                vertices=span.start + chosen,
                evaluator=relation.evaluator if chosen.size == instances.size else relation.evaluator.at(chosen),
                censor=_censor_of(graph, censors[span.start + chosen]),
            )


def _censor_of(graph: Graph, censor_vertices: np.ndarray) -> Censor | None:
    if censor_vertices.flat[0] < 0:
        return None
    relation = graph.vertices.relation_of(censor_vertices.flat[0])
    return Censor(relation, censor_vertices - graph.vertices.spans[relation].start, censor_vertices)


def _kinds(relation: Relation, role: Role, graph: Graph, censors: np.ndarray) -> np.ndarray | None:
    """(instance,): a code, where instances of one role must still be kept apart."""
    family = relation.family
    size = relation.instances.size
    if family is None:
        return None
    if role == Role.PARAMETER and size <= MAX_SHAPES and _bounds_itself(relation, family):
        return np.arange(size)
    components = _components_described(relation, family)
    if components is not None:
        rows = np.broadcast_to(components, relation.cells.shape).reshape(size, -1)
        return np.unique(rows, axis=0, return_inverse=True)[1]
    return _kinds_of_censoring(graph, censors) if censors.max() >= 0 else None


def _bounds_itself(relation: Relation, family: Family) -> bool:
    """As in a[k] ~ dunif(a[k - 1], 10), where each node needs a transform of its own."""
    statement = relation.statement
    arguments = zip(family.arguments, statement.arguments, strict=False)
    bounds = [argument for title, argument in arguments if title in (family.lower, family.upper)]
    bounds += statement.limits.bounds if statement.limits else []
    return any(isinstance(part, Name) and part.name == statement.target.name for own in bounds for part in walk(own))


def _components_described(relation: Relation, family: Family) -> np.ndarray | None:
    if not family.components or relation.instances.size == 1:
        return None
    statement = relation.statement
    arguments = [relation.evaluator.value(argument) for argument in statement.arguments]
    with pointing_at(statement.value.place):
        components = family.components(known_arguments(family, shaped_arguments(family, arguments)))
    return components if components is not None and components.shape[-1:] == relation.event else None


def _kinds_of_censoring(graph: Graph, censors: np.ndarray) -> np.ndarray:
    """A piece has one relation as its censor, and bounds on the same sides throughout."""
    kinds = np.zeros(len(censors), int)
    for number, (relation, span) in enumerate(graph.vertices.spans.items(), start=1):
        is_its = graph.vertices.are_in(relation, censors)
        if not is_its.any():
            continue
        kinds[is_its] = 4 * number
        if relation.family and relation.family.observable is Observable.INTERVAL:
            intervals = relation.variable.values[relation.cells_at(censors[is_its] - span.start)]
            last = math.prod(relation.evaluator.value(relation.statement.arguments[1]).event)
            kinds[is_its] += (intervals == 0) + 2 * (intervals == last)
    return kinds
