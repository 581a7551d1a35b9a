"""Finds the discrete states, what depends on each, and which of them can be summed out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxbugs.bugs.families import FAMILIES
from jaxbugs.bugs.ordering import ordered_components
from jaxbugs.bugs.roles import SCORED, Piece, Role, Roles
from jaxbugs.bugs.stochastic import law_of
from jaxbugs.bugs.syntax import Name
from jaxbugs.bugs.values import Value
from jaxbugs.errors import InputError
from jaxbugs.latent import elimination

MAX_DEPENDENCIES = 50_000_000  # between a state and a node
_MAX_SCOPE = 5  # states in one factor, for them to be summed out
_MAX_TERMS = 30_000_000  # of all tables, at each gradient
_MAX_WINDOW = 2048  # values of a count
_COUNT_FROM = 12  # values, for a binomial


class Latent(NamedTuple):
    """A piece of states."""

    piece: Piece
    cells: np.ndarray  # of its variable: all but the last of each multinomial, which the others fix
    lower: np.ndarray  # flat
    upper: np.ndarray
    typical: float  # of the data just below it
    size: int  # of the window of values that a sum would cover
    is_cut_off: bool


@dataclass(frozen=True)
class Group:
    """Pieces of states that get one treatment, numbered through, with the factors that depend on them."""

    latents: list[Latent]
    factors: dict[Piece, sparse.csr_array]  # (turn, state)

    @property
    def count(self) -> int:
        return sum(latent.cells.size for latent in self.latents)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(latent.piece.variable.name for latent in self.latents))

    def each(self, field: str) -> np.ndarray:
        """One value a state."""
        return np.concatenate([np.broadcast_to(getattr(latent, field), latent.cells.size) for latent in self.latents])

    def is_count(self) -> np.ndarray:
        flags = [latent.piece.family != "dcat" and latent.size > _COUNT_FROM for latent in self.latents]
        return np.repeat(flags, [latent.cells.size for latent in self.latents])


def padded(scope: sparse.csr_array) -> np.ndarray:
    """(turn, place), with -1 after each turn's last state."""
    lengths = np.diff(scope.indptr)
    result = np.full((len(lengths), max(lengths.max(), 1)), -1)
    result[np.arange(result.shape[1]) < lengths[:, None]] = scope.indices
    return result


def find_states(roles: Roles, widening: int) -> tuple[Group, Group, elimination.Plan | None]:
    """Those to sum out, those to sample, and the plan for the sums. `widening` doubles each cut-off so many times."""
    pieces = [piece for piece in roles.pieces if piece.role == Role.STATE]
    if not pieces:
        return Group([], {}), Group([], {}), None
    cells = [piece.cells[..., :-1] if piece.relation.event else piece.cells for piece in pieces]
    vertices = [
        np.repeat(piece.vertices.ravel(), own.size // piece.chosen.size)
        for piece, own in zip(pieces, cells, strict=True)
    ]
    scopes = _scopes(roles, np.concatenate(vertices), pieces)
    owner = np.repeat(np.arange(len(pieces)), list(map(len, vertices)))
    touched = {factor: np.unique(owner[scope.indices]).tolist() for factor, scope in scopes.items()}
    latents = [
        _describe(piece, own, [factor for factor in scopes if number in touched[factor]], roles, widening)
        for number, (piece, own) in enumerate(zip(pieces, cells, strict=True))
    ]

    def group(numbers: list[int]) -> Group:
        columns = np.flatnonzero(np.isin(owner, numbers))
        factors = {factor: scope[:, columns] for factor, scope in scopes.items() if touched[factor][0] in numbers}
        return Group([latents[number] for number in numbers], factors)

    mates = {
        number: [other for own in touched.values() if number in own for other in own] for number in range(len(pieces))
    }
    summed, sampled = [], []
    for numbers in map(sorted, ordered_components(mates)):
        if plan := _plan_sums(group(numbers)):
            summed.append((numbers, plan))
        else:
            sampled += numbers
    all_summed = group(sorted(number for numbers, _ in summed for number in numbers))
    plan = summed[0][1] if len(summed) == 1 else _plan(all_summed) if summed else None
    return all_summed, group(sorted(sampled)), plan


def _plan(group: Group) -> elimination.Plan:
    return elimination.plan(group.each("size"), group.is_count(), list(map(padded, group.factors.values())))


def _plan_sums(group: Group) -> elimination.Plan | None:
    if any(latent.piece.relation.event or latent.size > elimination.MAX_PAIR_TABLE for latent in group.latents):
        return None
    if any(latent.is_cut_off and latent.size > _MAX_WINDOW for latent in group.latents):
        return None
    logs = np.log(group.each("size"))
    if any(np.diff(scope.indptr).max() > _MAX_SCOPE for scope in group.factors.values()):
        return None
    if sum(scope.shape[0] * math.exp((scope @ logs).max()) for scope in group.factors.values()) > _MAX_TERMS:
        return None
    try:
        return _plan(group)
    except elimination.TooCostly:
        return None


def _scopes(roles: Roles, vertices: np.ndarray, latents: list[Piece]) -> dict[Piece, sparse.csr_array]:
    """For each scored piece that depends on any state, which states each of its turns depends on."""
    graph = roles.graph
    passes = roles.of == Role.COMPUTED
    for piece in latents:
        passes[piece.vertices] = bool(piece.relation.event)  # a multinomial's last cell follows its total
    children = graph.children.multiply(roles.needed[None]).tocsr()
    total = sparse.csr_array(
        (np.ones(len(vertices), bool), (np.arange(len(vertices)), vertices)), (len(vertices), graph.count)
    )
    frontier, fan_out = total, np.diff(children.indptr)
    while frontier.nnz:
        if total.nnz + fan_out[frontier.indices].sum() > MAX_DEPENDENCIES:
            raise InputError(
                f"The discrete states reach other nodes in over {MAX_DEPENDENCIES:,} ways, which is the limit."
            )
        frontier = frontier @ children
        total = total + frontier
        frontier = frontier.multiply(passes[None]).tocsr()
        frontier.eliminate_zeros()
    total.eliminate_zeros()
    by_vertex, scopes = total.T.tocsr(), {}
    for piece in (piece for piece in roles.pieces if piece.role in SCORED):
        scope = by_vertex[piece.vertices.ravel()]
        if piece.censor:
            scope = scope + by_vertex[piece.censor[0].start + piece.censor[1].ravel()]
        if scope.nnz:
            scope.sort_indices()
            scopes[piece] = scope
    return scopes


def _describe(piece: Piece, cells: np.ndarray, factors: list[Piece], roles: Roles, widening: int) -> Latent:
    family, law = FAMILIES[piece.family], law_of(piece)
    known = {title: value.constant for title, value in zip(family.arguments, law.arguments, strict=True)}
    widest = law.arguments[0].event[0] if piece.family == "dcat" else known.get(family.upper, family.upper)  # type: ignore[arg-type]

    def end(bound: Value | None, otherwise: Any) -> np.ndarray:
        array = np.asarray(otherwise if bound is None or bound.constant is None else bound.constant, float)
        return np.broadcast_to(array.reshape(array.shape + (1,) * family.rank), cells.shape).ravel()

    lower, upper = (
        np.ceil(end(law.bounds[0], family.lower)),
        np.floor(end(law.bounds[1], np.inf if widest is None else widest)),
    )
    below = [factor.variable.values[factor.cells].ravel() for factor in factors if factor.role == Role.OBSERVED]
    seen = np.concatenate([*below, [0.0]])
    seen = seen[seen >= 0]
    for factor in factors:  # a binomial's size is at least its count
        if (
            factor.role == Role.OBSERVED
            and factor.family == "dbin"
            and isinstance(size := factor.statement.right_side()[1], Name)
        ):
            parents = roles.graph.direct_parents(factor.relation, size)[factor.chosen.ravel()]
            own = np.isin(parents, piece.vertices) & (not family.rank)
            places = np.searchsorted(piece.vertices.ravel(), parents[own])
            np.maximum.at(lower, places, np.nan_to_num(factor.variable.values[factor.cells].ravel()[own]))
    # Windows come in few sizes, so that the species of a batch share their programs.
    window = math.ceil(8 * 1.5 ** math.ceil(math.log((2 * seen.max() + 20) / 8, 1.5))) * 2**widening
    needed = max((upper - lower).max() + 1, 1)
    is_cut_off = piece.family != "dcat" and bool(needed > window)
    return Latent(
        piece,
        cells,
        lower,
        upper,
        float(np.median(seen[seen > 0])) if seen.any() else 1.0,
        window if is_cut_off else int(needed),
        is_cut_off,
    )
