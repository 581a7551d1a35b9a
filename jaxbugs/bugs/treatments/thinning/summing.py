"""Builds the closed-form sums of a scheme, and the draws of its states given the data."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.lowering.treatment import Marginal, Materials, Treated
from jaxbugs.bugs.states.groups import as_lists
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.bugs.symbolic.selection import flatten, reshape, select_fully
from jaxbugs.bugs.symbolic.symbols import Operation, Symbol, constant, construct, defer, substitute
from jaxbugs.bugs.treatments.accumulation import accumulate, add
from jaxbugs.bugs.treatments.thinning.scheme import Scheme, orders
from jaxbugs.bugs.treatments.units import find_units
from jaxbugs.latent import thinning
from jaxbugs.latent.chains import log_sum
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.states import Alarm, Severity
from jaxbugs.model.supports import Shape

_LARGEST_COUNT = np.iinfo(np.int32).max
_OVERFLOW = Alarm(
    "counts too large",
    Severity.FAULT,
    f"A count passed {_LARGEST_COUNT:,}, the most that is stored. The data put no limit on it, so firm up its prior.",
)

type Replacements = Mapping[Symbol, Symbol]


class _Sums:
    """Each method takes `switches`, which say what stands for the blocks of switches. Results are flat."""

    def __init__(self, materials: Materials) -> None:
        self.materials = materials
        self.group = materials.group
        self.scheme: Scheme = materials.scheme
        self.numbers = {latent: own.ravel() for latent, own in self.group.numbers().items()}
        self.counts = [*self.scheme.visits, *self.scheme.parents]
        self.cluster_count = int(self.scheme.cluster_of_state.max()) + 1
        self.coefficients = {
            latent: constant(thinning.log_coefficients(visits, orders(visits)))
            for latent, visits in self.scheme.visits.items()
        }

    def at(self, symbol: Symbol, values: np.ndarray | float, switches: Replacements) -> Symbol:
        """The symbol, with the counts at these values, of which there is one or one for each state."""
        by_state = np.broadcast_to(values, self.group.size).astype(float)
        blocks = self.materials.blocks
        counts = {blocks[own]: constant(by_state[self.numbers[own]].reshape(own.cells.shape)) for own in self.counts}
        return substitute([symbol], {**counts, **switches})[0]

    def terms(self, switches: Replacements) -> dict[Piece, Symbol]:
        """Of all but the counts' priors, with each count at its largest observation."""
        priors = {latent.piece for latent in self.counts}
        pieces = [piece for piece in self.group.scopes if piece not in priors]
        terms = {piece: flatten([self.materials.terms[piece].log_density]) for piece in pieces}
        return {piece: self.at(term, self.scheme.largest, switches) for piece, term in terms.items()}

    def over_visits(self, latent: Latent, of_one_trial: Operation, switches: Replacements) -> Symbol:
        """(state,): a function of each visit's distribution for one animal, added over the visits that were made."""
        parts = []
        for piece, trials in self.scheme.trials_of_instance.items():
            inputs = [self.materials.terms[piece].law.distribution, constant(piece.present)]
            parts += self.gathered(defer(of_one_trial, inputs, piece.shape), trials, latent)
        return self.at(add(parts, (latent.cells.size,)), 1, switches)

    def gathered(self, values: Symbol, states: np.ndarray, latent: Latent) -> list[Symbol]:
        """The values added into their `states`, as far as those are the latent's; or nothing, if none is."""
        numbers = self.numbers[latent]
        own = np.flatnonzero((states >= numbers[0]) & (states <= numbers[-1]))
        return [accumulate(values, own, states[own] - numbers[0], numbers.shape)] if len(own) else []

    def availability(self, latent: Latent, switches: Replacements) -> Symbol:
        """The `thinning.Availability` of a latent of available counts."""
        prior = self.at(self.materials.terms[latent.piece].law.distribution, 1, switches)
        seen = constant(self.scheme.largest[self.numbers[latent]])
        inputs = [prior, self.over_visits(latent, _detection, switches), seen]
        return construct(_availability, inputs, latent.cells.shape)

    def sites(self, latent: Latent, switches: Replacements) -> Symbol:
        """The `thinning.Sites` of a latent of abundances."""
        misses = [self.over_visits(latent, _log_miss, switches)]
        for available, parents in self.scheme.parents.items():
            log_miss = defer(thinning.log_miss_through, [self.availability(available, switches)], parents.shape)
            misses += self.gathered(log_miss, parents, latent)
        prior = self.at(self.materials.terms[latent.piece].law.distribution, 1, switches)
        largest = constant(self.scheme.largest[self.numbers[latent]])
        inputs = [prior, add(misses, largest.shape), largest, self.coefficients[latent]]
        return construct(_sites, inputs, latent.cells.shape)

    def in_place_of_prior(self, latent: Latent, switches: Replacements) -> Symbol:
        """What the sum over a latent of counts adds to the `terms`."""
        shape = (latent.cells.size,)
        if latent in self.scheme.parents:
            abundances = constant(self.scheme.largest[self.scheme.parents[latent]])
            summed = defer(thinning.log_visit_through, [self.availability(latent, switches), abundances], shape)
        else:
            summed = defer(thinning.log_marginal, [self.sites(latent, switches)], shape)
        at_zero = self.at(flatten([self.materials.terms[latent.piece].log_density]), 0, switches)
        return defer(_if_valid, [summed, at_zero], shape)

    def by_cluster(self, switches: Replacements) -> Symbol:
        """(cluster,): the log density with the counts summed out."""
        parts = [(term, as_lists(self.group.scopes[piece])[:, 0]) for piece, term in self.terms(switches).items()]
        parts += [(self.in_place_of_prior(latent, switches), self.numbers[latent]) for latent in self.counts]
        totals = []
        for term, states in parts:
            own = np.flatnonzero(states >= 0)
            totals.append(accumulate(term, own, self.scheme.cluster_of_state[states[own]], (self.cluster_count,)))
        return add(totals, (self.cluster_count,))

    def draw_counts(self, switches: Replacements) -> dict[Latent, Symbol]:
        drawn: dict[Latent, Symbol] = {}
        for stream, latent in enumerate(self.counts, 1):
            key = construct(_own_key, [self.materials.key], stream)
            if latent in self.scheme.visits:
                drawn[latent] = defer(_draw_abundances, [self.sites(latent, switches), key], (latent.cells.size,))
                continue
            states = np.concatenate([self.numbers[own] for own in self.scheme.visits])
            abundances = flatten([drawn[own] for own in self.scheme.visits])
            parents = select_fully(abundances, np.searchsorted(states, self.scheme.parents[latent]))
            inputs = [self.availability(latent, switches), parents, key]
            drawn[latent] = defer(thinning.draw_available, inputs, parents.shape)
        return {latent: reshape(own, latent.cells.shape) for latent, own in drawn.items()}


def sum_out(materials: Materials) -> Treated:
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
            own = select_fully(is_on, cluster_of_state[group.numbers()[latent]])
            values[latent] = defer(jnp.add, [own, constant(latent.lower)], latent.cells.shape)

    values |= sums.draw_counts({materials.blocks[latent]: values[latent] for latent in switches})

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

    counts = flatten([materials.blocks[latent] for latent in sums.counts])
    return Treated(
        values=values,
        marginal=Marginal(add(totals, (units.size,)), unit_of_instance),
        alarms=[(_OVERFLOW, defer(_has_overflowed, [counts], ()))],
    )


def _log_miss(one_trial: Distribution, is_present: AnyArray) -> jax.Array:
    return jnp.where(is_present, one_trial.log_prob(0.0), 0.0)


def _detection(one_trial: Distribution, is_present: AnyArray) -> jax.Array:
    return jnp.where(is_present, one_trial.mean, 0.0)


def _availability(shape: Shape, one_trial: Distribution, detection: jax.Array, seen: AnyArray) -> thinning.Availability:
    return thinning.Availability(jnp.broadcast_to(one_trial.mean, shape).ravel(), detection, seen)


def _sites(shape: Shape, prior: Distribution, log_miss: jax.Array, *series: AnyArray) -> thinning.Sites:
    mean, size = (
        None if array is None else jnp.broadcast_to(array, shape).ravel()
        for array in (prior.mean, prior.arguments.get("size"))
    )
    assert mean is not None
    return thinning.Sites(mean, size, log_miss, *series)


def _if_valid(log_density: jax.Array, prior_at_zero: jax.Array) -> jax.Array:
    """A count can always be 0, unless its prior's arguments are invalid."""
    return jnp.where(prior_at_zero > -jnp.inf, log_density, -jnp.inf)


def _both_values(off: jax.Array, on: jax.Array, has_switch: AnyArray) -> jax.Array:
    return jnp.stack([off, jnp.where(has_switch, on, -jnp.inf)])


def _draw_switches(both: jax.Array, key: jax.Array) -> jax.Array:
    return jax.random.categorical(jax.random.fold_in(key, 0), both, 0)


def _own_key(stream: int, key: jax.Array) -> jax.Array:
    return jax.random.fold_in(key, stream)


def _draw_abundances(sites: thinning.Sites, key: jax.Array) -> jax.Array:
    return jnp.minimum(thinning.draw_abundance(sites, key), _LARGEST_COUNT)


def _has_overflowed(counts: jax.Array) -> jax.Array:
    return jnp.any(counts >= _LARGEST_COUNT)
