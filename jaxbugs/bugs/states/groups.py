"""Finds the discrete states, and the terms of the density that depend on each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jaxbugs.bugs.analysis.ordering import component_labels, ordered_components
from jaxbugs.bugs.analysis.pieces import SCORED, Piece, Role
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.states.latents import Latent, describe_latent, free_cells, refuse_indices_out_of_range
from jaxbugs.errors import InputError

MAX_DEPENDENCIES = 50_000_000  # between a state and a node


@dataclass(frozen=True, eq=False)
class Group:
    """Pieces of states, whose states are numbered through, with every scored piece that depends on any of them."""

    latents: tuple[Latent, ...]
    scopes: Mapping[Piece, sparse.csr_array]  # (instance, state): whether the instance's term depends on the state

    @property
    def size(self) -> int:
        return sum(latent.cells.size for latent in self.latents)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(latent.piece.variable.name for latent in self.latents))

    def numbers(self) -> dict[Latent, np.ndarray]:
        """Of each latent's states, in the shape of its cells."""
        ends = np.cumsum([latent.cells.size for latent in self.latents])
        return {
            latent: np.arange(end - latent.cells.size, end).reshape(latent.cells.shape)
            for latent, end in zip(self.latents, ends, strict=True)
        }

    def each(self, field: str) -> np.ndarray:
        """A field of the latents, as (state,)."""
        parts = [np.broadcast_to(getattr(latent, field), latent.cells.shape) for latent in self.latents]
        return np.concatenate(parts, None)

    def only(self, latents: Collection[Latent]) -> "Group":
        """The group of these latents, given the others."""
        kept = tuple(latent for latent in self.latents if latent in latents)
        if len(kept) == len(self.latents):
            return self
        numbers = self.numbers()
        columns = np.concatenate([numbers[latent] for latent in kept], None)
        scopes = {piece: scope[:, columns] for piece, scope in self.scopes.items()}
        return Group(kept, {piece: scope for piece, scope in scopes.items() if scope.nnz})

    def components(self) -> np.ndarray:
        """(state,): numbered from 0, and the same for states that a series of shared terms joins."""
        firsts = [np.repeat(as_lists(scope)[:, 0], np.diff(scope.indptr)) for scope in self.scopes.values()]
        partners = [scope.indices for scope in self.scopes.values()]
        return component_labels(np.concatenate(firsts), np.concatenate(partners), self.size)

    def parts(self) -> list["Group"]:
        """The smallest groups that share no scored piece."""
        latent_of_state = np.repeat(np.arange(len(self.latents)), [latent.cells.size for latent in self.latents])
        partners: dict[int, set[int]] = {number: set() for number in range(len(self.latents))}
        for scope in self.scopes.values():
            together = np.flatnonzero(np.bincount(latent_of_state[scope.indices])).tolist()
            for number in together:
                partners[number].update(together)
        return [self.only({self.latents[number] for number in part}) for part in ordered_components(partners)]


def as_lists(scope: sparse.csr_array) -> np.ndarray:
    """(instance, place): each instance's states, padded with -1."""
    lengths = np.diff(scope.indptr)
    lists = np.full((len(lengths), max(lengths.max(), 1)), -1)
    lists[np.arange(lists.shape[1]) < lengths[:, None]] = scope.indices
    return lists


def list_states(roles: Roles) -> Group:
    """All the model's states, without the search for what depends on each. That serves where they are given."""
    return Group(tuple(describe_latent(piece, [], roles, 0) for piece in roles.with_role(Role.STATE)), {})


def find_states(roles: Roles, widening: int) -> Group:
    """All the model's states, as one group."""
    pieces = roles.with_role(Role.STATE)
    if not pieces:
        return Group((), {})
    by_vertex = _reached_by_states(roles, pieces).T.tocsr()
    scopes = _scopes(roles, by_vertex)
    piece_of_state = np.repeat(np.arange(len(pieces)), [free_cells(piece).size for piece in pieces])
    observed = {other: scope for other, scope in scopes.items() if other.role == Role.OBSERVED}
    is_read = {
        other: np.bincount(piece_of_state[scope.indices], minlength=len(pieces)) > 0
        for other, scope in observed.items()
    }
    latents = [
        describe_latent(piece, [other for other in observed if is_read[other][number]], roles, widening)
        for number, piece in enumerate(pieces)
    ]
    refuse_indices_out_of_range(roles, latents)
    group = Group(tuple(latents), scopes)
    marked = (replace(own, is_only_thinned=_is_only_thinned(group, own, roles, by_vertex)) for own in latents)
    return Group(tuple(marked), scopes)


def _is_only_thinned(group: Group, latent: Latent, roles: Roles, by_vertex: sparse.csr_array) -> bool:
    """Whether the density reads these counts, outside their own prior, only as the trials of binomials."""
    if not (latent.piece.family.survives_thinning or latent.piece.family.thins) or not _has_no_bounds(latent.piece):
        return False
    own = group.numbers()[latent].ravel()
    vertices = roles.graph.vertices
    is_reached = np.diff(by_vertex[:, own].indptr) > 0
    for piece, scope in group.scopes.items():
        instances, states = scope[:, own].nonzero()
        if piece is latent.piece or not len(instances):
            continue
        family = piece.family
        if not (family.thins and family.trials and piece.role in (Role.OBSERVED, Role.STATE) and _has_no_bounds(piece)):
            return False
        others = list(piece.statement.arguments)
        trials = others.pop(family.place_of(family.trials))
        named = vertices.named_by(piece.relation, trials)[piece.chosen.ravel()]
        if np.any(named[instances] != latent.piece.vertices.ravel()[states]):
            return False
        # The index of the trials, as in N[site[k]], is known. So only the probability can hide another reading.
        for reference in piece.evaluator.references(*others):
            owners = vertices.unknown_owners(reference.variable, reference.cells)
            if is_reached[owners[owners >= 0]].any():
                return False
    return True


def _has_no_bounds(piece: Piece) -> bool:
    return piece.statement.limits is None and piece.censor is None


def _scopes(roles: Roles, by_vertex: sparse.csr_array) -> dict[Piece, sparse.csr_array]:
    scopes = {}
    for piece in roles.with_role(*SCORED):
        scope = by_vertex[piece.vertices.ravel()]
        if piece.censor:
            scope = scope + by_vertex[piece.censor.vertices.ravel()]
        if scope.nnz:
            scope.sort_indices()
            scopes[piece] = scope
    return scopes


def _reached_by_states(roles: Roles, pieces: Sequence[Piece]) -> sparse.csr_array:
    """(state, vertex): a state's own vertex, and those to which a path leads through computed nodes."""
    graph = roles.graph
    hands_on = roles.of_vertex == Role.COMPUTED
    own_vertices = []
    for piece in pieces:
        hands_on[piece.vertices] = bool(piece.event)  # a multinomial's last cell is computed from its total
        own_vertices.append(np.repeat(piece.vertices.ravel(), free_cells(piece).size // piece.chosen.size))
    vertices = np.concatenate(own_vertices)
    states = np.arange(len(vertices))
    reached = sparse.csr_array((np.ones(len(states), bool), (states, vertices)), (len(states), graph.size))

    needed_children = graph.children.multiply(roles.is_needed[None]).tocsr()
    needed_children.eliminate_zeros()
    child_counts = np.diff(needed_children.indptr)
    frontier = reached
    while frontier.nnz:
        if reached.nnz + child_counts[frontier.indices].sum() > MAX_DEPENDENCIES:
            raise InputError(
                f"The discrete states reach other nodes in over {MAX_DEPENDENCIES:,} ways, which is the limit."
            )
        frontier = frontier @ needed_children
        reached = reached + frontier
        frontier = frontier.multiply(hands_on[None]).tocsr()
        frontier.eliminate_zeros()
    return reached
