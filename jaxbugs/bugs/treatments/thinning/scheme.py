"""Tells whether a group of states is abundances, with their switches and available counts, and how they are seen."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.states.groups import Group, as_lists
from jaxbugs.bugs.states.latents import Latent, rounded_up
from jaxbugs.bugs.states.plan import Offer

_MAX_CELLS = 30_000_000  # of all series
_MAX_PREPARATION = 500_000_000  # steps in working out their coefficients, which is a few seconds


class Scheme(NamedTuple):
    cluster_of_state: np.ndarray  # a cluster is a switch with its counts, or an abundance with its available counts
    trials_of_instance: dict[Piece, np.ndarray]  # of each observed binomial piece, flat: a state, or -1
    visits: dict[Latent, np.ndarray]  # of each latent of abundances, (state, visit): what was observed
    parents: dict[Latent, np.ndarray]  # of each latent of available counts, (state,): its abundance
    largest: np.ndarray  # (state,): the largest count that was observed of it


def offer(group: Group) -> Offer | None:
    counts = [latent for latent in group.latents if latent.is_only_thinned]
    abundances = [latent for latent in counts if latent.piece.family.survives_thinning]
    if not abundances or not all(latent in counts or _is_switch(latent) for latent in group.latents):
        return None
    numbers = {latent: own.ravel() for latent, own in group.numbers().items()}
    is_count = group.each("is_only_thinned")
    is_abundance = np.isin(np.arange(group.size), np.concatenate([numbers[latent] for latent in abundances]))
    cluster_of_state = group.components()
    if np.bincount(cluster_of_state, ~is_count).max() > 1:
        return None

    # Each term may hold one abundance and one available count, which for that count's prior it must.
    lists = {piece: as_lists(scope) for piece, scope in group.scopes.items()}
    for is_kind in (is_abundance, is_count & ~is_abundance):
        if any(np.any((is_kind[own] & (own >= 0)).sum(1) > 1) for own in lists.values()):
            return None
    parents = {latent: _the_one(lists[latent.piece], is_abundance) for latent in counts if latent not in abundances}
    observed = [piece for piece in lists if piece.role == Role.OBSERVED]
    if any(own.min() < 0 for own in parents.values()):
        return None
    trials_of_instance = {piece: _the_one(lists[piece], is_count) for piece in observed}
    trials_of_instance = {piece: own for piece, own in trials_of_instance.items() if own.max() >= 0}

    states, values = _observations(trials_of_instance)
    if np.any(np.bincount(states[~is_abundance[states]]) > 1) or np.any(values != np.abs(np.round(values))):
        return None
    abundance_of_state = np.arange(group.size)
    for latent, own in parents.items():
        abundance_of_state[numbers[latent]] = own
    table = _by_visit(abundance_of_state[states], values, group.size)
    visits = {latent: table[numbers[latent]] for latent in abundances}
    largest = table.max(1)
    np.maximum.at(largest, states, values)

    cells = sum(orders(own) * len(own) for own in visits.values())
    preparation = sum(orders(own) * (own.sum() - own.max(1).sum()) for own in visits.values())
    if cells > _MAX_CELLS or preparation > _MAX_PREPARATION:
        return None
    switch_values = 1 if is_count.all() else 2
    cost = switch_values * (cells + sum(map(len, lists.values())))
    return Offer(cost=cost, scheme=Scheme(cluster_of_state, trials_of_instance, visits, parents, largest))


def orders(visits: np.ndarray) -> int:
    """The length of the series."""
    return 1 if visits.shape[1] == 1 else rounded_up((visits.sum(1) - visits.max(1)).max() + 1)


def _is_switch(latent: Latent) -> bool:
    return latent.piece.family.is_categorical and bool(np.all(latent.upper - latent.lower == 1))


def _the_one(lists: np.ndarray, is_kind: np.ndarray) -> np.ndarray:
    """(instance,): its state of this kind, or -1."""
    return np.where(is_kind[lists], lists, -1).max(1)


def _observations(trials_of_instance: Mapping[Piece, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each visit that was made, the state that it saw a share of, and its count."""
    states, values = [np.zeros(0, int)], [np.zeros(0)]
    for piece, own in trials_of_instance.items():
        is_visit = (own >= 0) & piece.present.ravel()
        states.append(own[is_visit])
        values.append(piece.variable.values[piece.cells].ravel()[is_visit])
    return np.concatenate(states), np.concatenate(values)


def _by_visit(states: np.ndarray, values: np.ndarray, state_count: int) -> np.ndarray:
    """(state, visit), filled up with zeros."""
    order = np.argsort(states, kind="stable")
    rows = states[order]
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    table = np.zeros((state_count, columns.max(initial=0) + 1))
    table[rows, columns] = values[order]
    return table
