"""Carries out an elimination: stage by stage forwards for the sums, and backwards for the draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.lowering.treatment import Marginal, Materials, Treated
from jaxbugs.bugs.symbolic.selection import select_fully
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, construct, defer, substitute
from jaxbugs.bugs.treatments.accumulation import accumulate, add
from jaxbugs.bugs.treatments.enumeration.duplicates import Distinct, Hashes, distinct, mix
from jaxbugs.bugs.treatments.enumeration.tables import Table, tabulate
from jaxbugs.bugs.treatments.enumeration.windows import cutoff_alarms, with_tails
from jaxbugs.bugs.treatments.units import find_units
from jaxbugs.latent import chains
from jaxbugs.latent.elimination import Elimination, Stage
from jaxbugs.model.supports import Shape

_WORTHWHILE_SHARE = 0.8  # of distinct chains or factors, below which the duplicates are dropped


class _Delivery(NamedTuple):
    """Factors on their way from one table into a stage's."""

    source: Symbol
    shape: Shape  # the stage's, with 1 for each state that they lack
    rows: np.ndarray  # (factor,), in the source
    strides: np.ndarray  # (factor, axis of the stage): the step in the source for one value of that state
    places: np.ndarray  # (factor,): the link of the stage that it goes to, flat
    hashes: np.ndarray


class _Summed(NamedTuple):
    """A stage, once its states are summed out."""

    result: Symbol  # the pair that `chains.sum_out` returns, for the chains that are kept
    columns: np.ndarray  # (chain,): the kept one that stands for it


class _Router:
    """Sends each factor to the table of the first of its states to be summed out."""

    def __init__(self, order: Elimination) -> None:
        self.order = order
        self.inboxes: list[list[_Delivery]] = [[] for _ in order.stages]
        self.stage_of = np.empty(len(order.rank), int)
        self.place_of = np.empty(len(order.rank), int)  # in its stage's array of states, flat
        for number, stage in enumerate(order.stages):
            places = np.flatnonzero(stage.states >= 0)
            self.stage_of[stage.states.flat[places]] = number
            self.place_of[stage.states.flat[places]] = places

    def send(self, table: Table) -> None:
        factors = np.flatnonzero((table.states >= 0).any(1))
        states = table.states[factors]
        ranks = np.where(states >= 0, self.order.rank[states], len(self.order.rank))
        first = states[np.arange(len(states)), ranks.argmin(1)]
        # (factor, axis of the stage, axis of the table): whether the two stand for the same state.
        matches = (self.order.cliques[first, :, None] == states[:, None]) & (states[:, None] >= 0)
        table_strides = [math.prod(table.log_weights.shape[axis + 1 :]) for axis in range(states.shape[1])]
        strides = matches @ np.array(table_strides)
        has_axis = matches.any(2)

        # One delivery for each stage, and each set of its axes that factors have.
        routes = self.stage_of[first] * 2 ** has_axis.shape[1] + has_axis @ 2 ** np.arange(has_axis.shape[1])
        for route in np.unique(routes):
            own = np.flatnonzero(routes == route)
            stage_number = self.stage_of[first[own[0]]]
            stage_shape = self.order.stages[stage_number].shape
            delivery = _Delivery(
                source=table.log_weights,
                shape=tuple(size if has_axis[own[0], axis] else 1 for axis, size in enumerate(stage_shape)),
                rows=table.rows[factors[own]],
                strides=strides[own, : len(stage_shape)],
                places=self.place_of[first[own]],
                hashes=mix(table.hashes[factors[own]], *strides[own].T),
            )
            self.inboxes[stage_number].append(delivery)


def sum_out(materials: Materials) -> Treated:
    group = materials.group
    order: Elimination = materials.scheme
    units = find_units(group, group.components())
    hashes = Hashes(materials)
    router = _Router(order)
    totals = []  # parts of the result, each (unit,)

    tables = {}
    unit_of_instance = {}
    for piece in group.scopes:
        table, members = tabulate(piece, materials, hashes)
        tables[piece] = table
        router.send(table)
        # A factor whose states are all known from the data goes straight into the result.
        any_state = table.states.max(1)
        by_row = units.of_instance[piece][members[:, 0]] if piece in units.of_instance else 0
        unit_of_factor = np.where(any_state >= 0, units.of_state[any_state], by_row)
        stateless = np.flatnonzero(any_state < 0)
        if len(stateless):
            totals.append(
                accumulate(table.log_weights, table.rows[stateless], unit_of_factor[stateless], (units.size,))
            )
        unit_of_instance[piece] = np.empty(piece.chosen.size, int)
        unit_of_instance[piece][members] = unit_of_factor[:, None]

    summed = []
    for stage, inbox in zip(order.stages, router.inboxes, strict=True):
        chain_hashes = _hash_chains(stage, inbox)
        alike = distinct(chain_hashes, _WORTHWHILE_SHARE)
        is_active = [constant(stage.states[:, alike.kept] >= 0)] if (stage.states < 0).any() else []
        result = construct(_sum_stage, [_stage_table(stage, inbox, alike), *is_active], stage.links)
        summed.append(_Summed(result, alike.stand_ins))
        message = defer(_message, [result], (*stage.shape[1:], len(alike.kept)))
        ends = stage.states[-1]
        if len(stage.shape) > 1:
            router.send(Table(message, order.cliques[ends, 1 : len(stage.shape)], alike.stand_ins, chain_hashes))
        else:
            totals.append(accumulate(message, alike.stand_ins, units.of_state[ends], (units.size,)))

    [offsets] = substitute([_draw_back(router, summed, materials.key)], with_tails(materials, tables))
    drawn = defer(jnp.add, [offsets, constant(group.each("lower"))], offsets.shape)
    return Treated(
        values={latent: select_fully(drawn, numbers) for latent, numbers in group.numbers().items()},
        marginal=Marginal(add(totals, (units.size,)), unit_of_instance),
        alarms=cutoff_alarms(materials),
    )


def _hash_chains(stage: Stage, inbox: Sequence[_Delivery]) -> np.ndarray:
    """(chain,): equal for chains that get the same factors at the same links."""
    link_count, chain_count = stage.states.shape
    hashes = mix(stage.states >= 0, np.arange(link_count)[:, None], hash((stage.shape, stage.links))).sum(0)
    for delivery in inbox:
        link, chain = np.divmod(delivery.places, chain_count)
        np.add.at(hashes, chain, mix(delivery.hashes, link))
    return hashes


def _stage_table(stage: Stage, inbox: Sequence[_Delivery], alike: Distinct) -> Symbol:
    """The sum of the factors that each link gets, as (value of a state..., link, kept chain)."""
    link_count, chain_count = stage.states.shape
    shape = (link_count, len(alike.kept))
    parts = []
    for delivery in inbox:
        link, chain = np.divmod(delivery.places, chain_count)
        column = alike.stand_ins[chain]
        factors = np.flatnonzero(alike.kept[column] == chain)
        if not len(factors):
            continue
        places = np.ravel_multi_index((link[factors], column[factors]), shape)
        # Like factors of one link, such as the never-seen animals of a species, are added by multiplying.
        repeated = distinct(mix(places, delivery.hashes[factors]), _WORTHWHILE_SHARE)
        factors = factors[repeated.kept]
        index = delivery.rows[factors] + np.tensordot(np.indices(delivery.shape), delivery.strides[factors], (0, 1))
        parts.append(accumulate(delivery.source, index, places[repeated.kept], shape, np.bincount(repeated.stand_ins)))
    return add(parts, (*stage.shape, *shape))


def _draw_back(router: _Router, summed: Sequence[_Summed], key: Symbol) -> Symbol:
    """(state,): each one's place in its window."""
    order = router.order
    state_count = len(order.rank)
    drawn = defer(jnp.zeros, [], (state_count,), state_count, int)
    for number in reversed(range(len(order.stages))):
        stage = order.stages[number]
        neighbours = order.cliques[stage.states[-1], 1 : len(stage.shape)].T
        places = np.where(router.stage_of == number, router.place_of, -1)
        arrays = [constant(array) for array in (summed[number].columns, neighbours, places)]
        drawn = defer(_draw_stage, [summed[number].result, drawn, key, *arrays], drawn.shape, stage.links, number)
    return drawn


def _sum_stage(
    links: tuple[int, ...], table: jax.Array, is_active: AnyArray | None = None
) -> tuple[jax.Array, jax.Array]:
    return chains.sum_out(links, jnp.moveaxis(table, -2, 0), is_active)


def _message(result: tuple[jax.Array, jax.Array]) -> jax.Array:
    return result[0]


def _draw_stage(
    links: tuple[int, ...],
    number: int,
    result: tuple[jax.Array, jax.Array],
    drawn: jax.Array,
    key: jax.Array,
    columns: AnyArray,
    neighbours: AnyArray,
    places: AnyArray,
) -> jax.Array:
    """`drawn`, with this stage's states drawn too. `places` (state,) are theirs in the stage, and -1 for the others."""
    _, filtered = result
    stage_key = jax.random.fold_in(key, number) if number else key  # most models have one stage, and so compile less
    own = chains.draw_back(links, filtered, drawn[neighbours], stage_key, columns)
    return jnp.where(places >= 0, own.ravel()[places], drawn)
