"""Sums out, in closed form, counts that the data see only as the trials of binomial counts, as in an N-mixture.

Each count may lie below one *switch*, a two-valued state such as a zero-inflation's, which is summed over directly.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.lowering.treatment import Marginal, Materials, Treated, Treatment
from jaxbugs.bugs.states.groups import Group, as_lists
from jaxbugs.bugs.states.latents import Latent, rounded_up
from jaxbugs.bugs.states.plan import Offer
from jaxbugs.bugs.symbolic.selection import flatten, reshape, select_fully
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, construct, defer, substitute
from jaxbugs.bugs.treatments.accumulation import accumulate, add
from jaxbugs.bugs.treatments.units import find_units
from jaxbugs.latent import thinning
from jaxbugs.latent.chains import log_sum
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.states import Alarm, Severity
from jaxbugs.model.supports import Shape

_MAX_CELLS = 30_000_000  # of all series
_MAX_PREPARATION = 500_000_000  # steps in working out their coefficients, which is a few seconds
_LARGEST_COUNT = np.iinfo(np.int32).max
_OVERFLOW = Alarm(
    "counts too large",
    Severity.FAULT,
    f"A count passed {_LARGEST_COUNT:,}, the most that is stored. The data put no limit on it, so firm up its prior.",
)

type Replacements = Mapping[Symbol, Symbol]


class _Scheme(NamedTuple):
    cluster_of_state: np.ndarray  # a cluster is a switch with its counts, or a count on its own
    count_of_instance: dict[Piece, np.ndarray]  # of each binomial piece, flat: the state that is its trials, or -1
    visits: dict[Latent, np.ndarray]  # of each latent of counts, (state, visit): what was observed


def _offer(group: Group) -> Offer | None:
    counts = [latent for latent in group.latents if latent.is_only_thinned]
    if not counts or not all(latent.is_only_thinned or _is_switch(latent) for latent in group.latents):
        return None
    is_count = group.each("is_only_thinned")
    lists = {piece: as_lists(scope) for piece, scope in group.scopes.items()}
    if any(np.any((is_count[own] & (own >= 0)).sum(1) > 1) for own in lists.values()):
        return None
    cluster_of_state = group.components()
    if np.bincount(cluster_of_state, ~is_count).max() > 1:
        return None

    priors = {latent.piece for latent in counts}
    count_of_instance = {piece: np.where(is_count[own], own, -1).max(1) for piece, own in lists.items()}
    count_of_instance = {
        piece: own for piece, own in count_of_instance.items() if piece not in priors and own.max() >= 0
    }
    observed = _visits(count_of_instance, group.size)
    visits = {latent: observed[group.numbers()[latent].ravel()] for latent in counts}

    cells = sum(_orders(own) * len(own) for own in visits.values())
    preparation = sum(_orders(own) * (own.sum() - own.max(1).sum()) for own in visits.values())
    if cells > _MAX_CELLS or preparation > _MAX_PREPARATION or np.any(observed != np.abs(np.round(observed))):
        return None
    switch_values = 1 if is_count.all() else 2
    cost = switch_values * (cells + sum(map(len, lists.values())))
    return Offer(cost=cost, scheme=_Scheme(cluster_of_state, count_of_instance, visits))


def _is_switch(latent: Latent) -> bool:
    return latent.piece.family.is_categorical and bool(np.all(latent.upper - latent.lower == 1))


def _visits(count_of_instance: Mapping[Piece, np.ndarray], state_count: int) -> np.ndarray:
    """(state, visit): the observed counts, filled up with zeros."""
    states, values = [np.zeros(0, int)], [np.zeros(0)]
    for piece, own in count_of_instance.items():
        is_visit = (own >= 0) & piece.present.ravel()
        states.append(own[is_visit])
        values.append(piece.variable.values[piece.cells].ravel()[is_visit])
    order = np.argsort(np.concatenate(states), kind="stable")
    rows = np.concatenate(states)[order]
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    visits = np.zeros((state_count, columns.max(initial=0) + 1))
    visits[rows, columns] = np.concatenate(values)[order]
    return visits


def _orders(visits: np.ndarray) -> int:
    """The length of the series."""
    return 1 if visits.shape[1] == 1 else rounded_up((visits.sum(1) - visits.max(1)).max() + 1)


class _Sums:
    """Builds the symbols. Each method takes `switches`, which say what stands for the blocks of switches."""

    def __init__(self, materials: Materials) -> None:
        self.materials = materials
        self.group = materials.group
        self.scheme: _Scheme = materials.scheme
        self.numbers = self.group.numbers()
        self.cluster_count = int(self.scheme.cluster_of_state.max()) + 1
        self.series = {
            latent: (constant(visits.max(1)), constant(thinning.log_coefficients(visits, _orders(visits))))
            for latent, visits in self.scheme.visits.items()
        }

    def counts_at(self, values: Mapping[Latent, np.ndarray] | float) -> Replacements:
        blocks = {latent: self.materials.blocks[latent] for latent in self.series}
        if isinstance(values, Mapping):
            return {block: constant(values[latent].reshape(block.shape)) for latent, block in blocks.items()}
        return {block: constant(np.full(block.shape, float(values))) for block in blocks.values()}

    def terms(self, switches: Replacements) -> dict[Piece, Symbol]:
        """Flat, of all but the counts' priors, with each count at its largest observation."""
        pieces = [piece for piece in self.group.scopes if all(piece is not latent.piece for latent in self.series)]
        largest = self.counts_at({latent: visits.max(1) for latent, visits in self.scheme.visits.items()})
        terms = [flatten([self.materials.terms[piece].log_density]) for piece in pieces]
        return dict(zip(pieces, substitute(terms, {**largest, **switches}), strict=True))

    def sites(self, latent: Latent, switches: Replacements) -> Symbol:
        """The `thinning.Sites` of a latent of counts."""
        numbers = self.numbers[latent].ravel()
        misses = []
        for piece, states in self.scheme.count_of_instance.items():
            own = np.flatnonzero((states >= numbers[0]) & (states <= numbers[-1]))
            if len(own):
                inputs = [self.materials.terms[piece].law.distribution, constant(piece.present)]
                log_miss = defer(_log_miss, inputs, piece.shape)
                misses.append(accumulate(log_miss, own, states[own] - numbers[0], numbers.shape))
        inputs = [self.materials.terms[latent.piece].law.distribution, add(misses, numbers.shape), *self.series[latent]]
        sites = construct(_sites, inputs, latent.cells.shape)
        return substitute([sites], {**self.counts_at(1), **switches})[0]

    def by_cluster(self, switches: Replacements) -> Symbol:
        """(cluster,): the log density with the counts summed out."""
        parts = [(term, as_lists(self.group.scopes[piece])[:, 0]) for piece, term in self.terms(switches).items()]
        for latent in self.series:
            prior = flatten([self.materials.terms[latent.piece].log_density])
            [at_zero] = substitute([prior], {**self.counts_at(0), **switches})
            marginal = defer(_log_marginal, [self.sites(latent, switches), at_zero], prior.shape)
            parts.append((marginal, self.numbers[latent].ravel()))
        totals = []
        for term, states in parts:
            own = np.flatnonzero(states >= 0)
            totals.append(accumulate(term, own, self.scheme.cluster_of_state[states[own]], (self.cluster_count,)))
        return add(totals, (self.cluster_count,))


def _lower(materials: Materials) -> Treated:
    sums = _Sums(materials)
    group, cluster_of_state = sums.group, sums.scheme.cluster_of_state
    switches = [latent for latent in group.latents if not latent.is_only_thinned]
    values: dict[Latent, Symbol] = {}

    off = {materials.blocks[latent]: constant(latent.lower) for latent in switches}
    by_cluster = sums.by_cluster(off)
    if switches:
        on = {materials.blocks[latent]: constant(latent.upper) for latent in switches}
        has_switch = np.bincount(cluster_of_state, ~group.each("is_only_thinned")) > 0
        both = defer(_both_values, [by_cluster, sums.by_cluster(on), constant(has_switch)], (2, *by_cluster.shape))
        by_cluster = defer(log_sum, [both], by_cluster.shape)
        is_on = defer(_draw_switches, [both, materials.key], by_cluster.shape)
        for latent in switches:
            own = select_fully(is_on, cluster_of_state[sums.numbers[latent]])
            values[latent] = defer(jnp.add, [own, constant(latent.lower)], latent.cells.shape)

    drawn_switches = {materials.blocks[latent]: values[latent] for latent in switches}
    for stream, latent in enumerate(sums.series, 1):
        drawn = defer(_draw_counts, [sums.sites(latent, drawn_switches), materials.key], (latent.cells.size,), stream)
        values[latent] = reshape(drawn, latent.cells.shape)

    units = find_units(group, cluster_of_state)
    unit_of_cluster = np.empty(sums.cluster_count, int)
    unit_of_cluster[cluster_of_state] = units.of_state
    totals = [accumulate(by_cluster, np.arange(sums.cluster_count), unit_of_cluster, (units.size,))]
    unit_of_instance = {}
    terms = sums.terms(off)
    for piece, scope in group.scopes.items():
        states = as_lists(scope)[:, 0]
        unit_of_instance[piece] = np.where(states >= 0, units.of_state[states], units.of_instance.get(piece, 0))
        stateless = np.flatnonzero(states < 0)  # such as the visits to a site whose count the data give
        if len(stateless):
            totals.append(accumulate(terms[piece], stateless, unit_of_instance[piece][stateless], (units.size,)))

    counts = flatten([materials.blocks[latent] for latent in sums.series])
    return Treated(
        values=values,
        marginal=Marginal(add(totals, (units.size,)), unit_of_instance),
        alarms=[(_OVERFLOW, defer(_has_overflowed, [counts], ()))],
    )


def _log_miss(one_trial: Distribution, is_present: AnyArray) -> jax.Array:
    return jnp.where(is_present, one_trial.log_prob(0.0), 0.0)


def _sites(shape: Shape, prior: Distribution, log_miss: jax.Array, *series: AnyArray) -> thinning.Sites:
    mean, size = (
        None if array is None else jnp.broadcast_to(array, shape).ravel()
        for array in (prior.mean, prior.arguments.get("size"))
    )
    assert mean is not None
    return thinning.Sites(mean, size, log_miss, *series)


def _log_marginal(sites: thinning.Sites, prior_at_zero: jax.Array) -> jax.Array:
    """A count can always be 0, unless its prior's arguments are invalid."""
    return jnp.where(prior_at_zero > -jnp.inf, thinning.log_marginal(sites), -jnp.inf)


def _both_values(off: jax.Array, on: jax.Array, has_switch: AnyArray) -> jax.Array:
    return jnp.stack([off, jnp.where(has_switch, on, -jnp.inf)])


def _draw_switches(both: jax.Array, key: jax.Array) -> jax.Array:
    return jax.random.categorical(jax.random.fold_in(key, 0), both, 0)


def _draw_counts(stream: int, sites: thinning.Sites, key: jax.Array) -> jax.Array:
    return jnp.minimum(thinning.draw_abundance(sites, jax.random.fold_in(key, stream)), _LARGEST_COUNT)


def _has_overflowed(counts: jax.Array) -> jax.Array:
    return jnp.any(counts >= _LARGEST_COUNT)


def _describe(latent: Latent) -> str:
    return f"summed out{' in closed form' * latent.is_only_thinned}, then drawn back"


TREATMENT = Treatment(name="thinning", is_sampled=False, offer=_offer, lower=_lower, describe=_describe)
