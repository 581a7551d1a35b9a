"""Two constraints that BUGS writes as cycles or as observed functions, turned into ordinary relations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.relations import Relation
from jaxbugs.bugs.analysis.vertices import Vertices
from jaxbugs.bugs.language.families import Observable
from jaxbugs.bugs.language.syntax import Call, Expression, Name, Statement


class Solutions(NamedTuple):
    relations: list[Relation]  # each computes one term of a sum from the others
    solved: np.ndarray  # the vertices of those terms, and of the sums


def untie_bounds(vertices: Vertices) -> list[Relation]:
    """OpenBUGS orders nodes by a[k] ~ ... I(a[k - 1], a[k + 1]). An upper bound that repeats a lower one goes."""

    def with_bound(relation: Relation, bound: Expression | None) -> set[tuple[int, int]]:
        if not isinstance(bound, Name):
            return set()
        return set(zip(vertices.of(relation).tolist(), vertices.named_by(relation, bound).tolist(), strict=True))

    limits_of = {relation: relation.statement.limits for relation in vertices.relations}
    censored = {relation: limits for relation, limits in limits_of.items() if limits and not limits.is_truncation}
    in_order = {
        (below, above) for relation, limits in censored.items() for above, below in with_bound(relation, limits.lower)
    }
    untied = {}
    for relation, limits in censored.items():
        by_upper_bound = with_bound(relation, limits.upper)
        if by_upper_bound and by_upper_bound <= in_order:
            lower_only = limits._replace(upper=None) if limits.lower else None
            untied[relation] = replace(relation, statement=replace(relation.statement, limits=lower_only))
    return [untied.get(relation, relation) for relation in vertices.relations]


def is_sum(relation: Relation) -> bool:
    return relation.family is not None and relation.family.observable is Observable.SUM


def solve_sums(vertices: Vertices) -> Solutions:
    """An observed sum fixes its last unknown term, which keeps its density. The change of variables has Jacobian 1."""
    relations = []
    solved = np.zeros(0, int)
    for total in (relation for relation in vertices.relations if is_sum(relation) and not relation.event):
        terms = total.statement.arguments
        is_unsolved = total.known_cells().all(1)
        for place in reversed(range(len(terms))):
            named = vertices.named_by(total, terms[place])
            is_shared = np.bincount(named + 1)[named + 1] > 1
            chosen = np.flatnonzero(is_unsolved & (named >= 0) & ~is_shared & ~np.isin(named, solved))
            if len(chosen):
                relations.append(_solution(total, place, chosen))
                solved = np.concatenate([solved, named[chosen], vertices.of(total)[chosen]])
                is_unsolved[chosen] = False
    return Solutions(relations, solved)


def _solution(total: Relation, place: int, chosen: np.ndarray) -> Relation:
    """term <- total - sum(other terms), for the chosen instances of the total."""
    statement = total.statement
    term = statement.arguments[place]
    assert isinstance(term, Name)
    others = (*statement.arguments[:place], *statement.arguments[place + 1 :])
    value: Expression = statement.target
    if others:
        value = Call("-", (statement.target, Call("sum", others, term.place)), term.place)
    evaluator = total.evaluator.at(chosen)
    reference = evaluator.reference(term)
    return Relation(
        statement=Statement(term, value),
        evaluator=evaluator,
        variable=reference.variable,
        cells=np.broadcast_to(reference.cells, chosen.shape),
        folded=np.zeros(chosen.shape, bool),
    )
