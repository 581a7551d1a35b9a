"""The nodes that sum discrete states out, and that draw them back."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.bugs import functions
from jaxbugs.bugs.likeness import Likeness, distinct, mix
from jaxbugs.bugs.lowering import Cells
from jaxbugs.bugs.program import Node, apply, constant, defer
from jaxbugs.bugs.roles import Piece
from jaxbugs.bugs.selection import assemble, broadcast, reshape, select
from jaxbugs.bugs.states import Group
from jaxbugs.bugs.tables import Table, tabulate
from jaxbugs.bugs.units import find_units
from jaxbugs.latent import chains
from jaxbugs.latent.elimination import Plan, Stage
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Shape

_WORTHWHILE = 0.8  # the share of distinct chains or factors below which the copies are dropped
_EDGE_SHARE = 0.15  # of a count's window: a draw in that top part asks for a wider one


class Delivery(NamedTuple):
    """Factors on their way into a stage's table."""

    node: Node
    shape: Shape  # the stage's, with 1 for each state that they lack
    rows: np.ndarray  # in the node
    strides: np.ndarray  # (factor, axis of the stage): the step in the node for one value of that state
    places: np.ndarray  # among the stage's states, flat
    hashes: np.ndarray


class Sums(NamedTuple):
    pointwise: Node  # the log-likelihood of each independent unit
    drawn: Node  # the states
    at_cutoff: Node | None


def sum_out(group: Group, plan: Plan, cells: Cells, terms: Mapping[Piece, Node], states: Node, key: Node) -> Sums:
    """`terms` are the factors' log densities, which depend on `states`. Chains that are alike are summed once."""
    sizes, lower = group.each("size"), group.each("lower")
    stage_of, place_of = np.empty((2, group.count), int)
    for number, stage in enumerate(plan.stages):
        used = np.flatnonzero(stage.states >= 0)
        stage_of[stage.states.flat[used]], place_of[stage.states.flat[used]] = number, used
    inboxes: list[list[Delivery]] = [[] for _ in plan.stages]

    def send(table: Table) -> None:
        """Each factor goes to the table of the first of its states to be summed out."""
        factors = np.flatnonzero((table.scope >= 0).any(1))
        scope = table.scope[factors]
        first = scope[np.arange(len(scope)), np.where(scope >= 0, plan.rank[scope], group.count).argmin(1)]
        matches = (plan.cliques[first, :, None] == scope[:, None]) & (scope[:, None] >= 0)  # (factor, its axis, ours)
        kinds = stage_of[first] << 32 | matches.any(2) @ (1 << np.arange(matches.shape[1]))
        strides = matches @ np.array([math.prod(table.node.shape[axis + 1 :]) for axis in range(scope.shape[1])])
        for kind in np.unique(kinds).tolist():
            own, stage = kinds == kind, plan.stages[kind >> 32]
            shape = tuple(size if kind >> axis & 1 else 1 for axis, size in enumerate(stage.shape))
            hashes = mix(table.hashes[factors[own]], *strides[own].T)
            parts = table.rows[factors[own]], strides[own, : len(shape)], place_of[first[own]], hashes
            inboxes[kind >> 32].append(Delivery(table.node, shape, *parts))

    (units, loose), likeness = find_units(group, plan), Likeness(cells, group)
    unit_count, totals = 1 + max(int(own.max()) for own in (units, *loose.values())), []
    for piece in group.factors:
        table, turns = tabulate(piece, terms[piece], group, cells, likeness, states)
        send(table)
        if len(free := np.flatnonzero((table.scope < 0).all(1))):
            places = loose[piece][turns[free]] if piece in loose else 0 * free
            totals.append(_accumulate(table.node, table.rows[free], places, (unit_count,)))
    filtered = []
    for stage, inbox in zip(plan.stages, inboxes, strict=True):
        table_node, kept, columns, hashes = _gather_stage(stage, inbox)
        is_active, ends = [constant(stage.states[:, kept] >= 0)] * bool((stage.states < 0).any()), stage.states[-1]
        pair = defer(_sum_stage, [table_node, *is_active], None, stage.links)
        filtered.append((pair, constant(columns)))
        message = defer(_first, [pair], (*stage.shape[1:], len(kept)))
        if len(stage.shape) > 1:
            send(Table(message, plan.cliques[ends, 1 : len(stage.shape)], columns, hashes))
        else:
            totals.append(_accumulate(message, columns, units[ends], (unit_count,)))

    drawn = defer(jnp.zeros, [], (group.count,), group.count, int)
    for number, stage in reversed(list(enumerate(plan.stages))):
        neighbours = plan.cliques[stage.states[-1], 1 : len(stage.shape)].T
        sources = np.where(stage_of == number, place_of, -1)
        inputs = [*filtered[number], drawn, constant(neighbours), constant(sources), key]
        drawn = defer(_draw_stage, inputs, drawn.shape, stage.links, number)
    edge = np.where(group.each("is_cut_off"), (1 - _EDGE_SHARE) * sizes, np.inf)
    kind = np.int8 if (lower + sizes).max() < 128 and np.isinf(edge).all() else np.int32
    return Sums(
        pointwise=_add(totals, (unit_count,)),
        drawn=defer(_shift, [drawn, constant(lower)], drawn.shape, kind),
        at_cutoff=None if np.isinf(edge).all() else defer(_any_beyond, [states, constant(lower + edge)], ()),
    )


def _gather_stage(stage: Stage, inbox: list[Delivery]) -> tuple[Node, np.ndarray, np.ndarray, np.ndarray]:
    """The table of the chains that are kept; which those are; and for every chain, its column and its hash."""
    length, width = stage.states.shape
    hashes = mix(stage.states >= 0, np.arange(length)[:, None], hash((stage.shape, stage.links))).sum(0)
    for delivery in inbox:
        np.add.at(hashes, delivery.places % width, mix(delivery.hashes, delivery.places // width))
    kept, columns = distinct(hashes, _WORTHWHILE)
    parts = []
    for node, shape, rows, strides, places, own_hashes in inbox:
        is_kept = kept[columns[places % width]] == places % width
        places = (places // width * len(kept) + columns[places % width])[is_kept]
        if is_kept.any():
            first, copies = distinct(mix(places, own_hashes[is_kept]), _WORTHWHILE)
            index = rows[is_kept][first] + np.tensordot(np.indices(shape), strides[is_kept][first], (0, 1))
            parts.append(_accumulate(node, index, places[first], (length, len(kept)), np.bincount(copies)))
    return _add(parts, (*stage.shape, length, len(kept))), kept, columns, hashes


def _accumulate(
    node: Node, index: np.ndarray, places: np.ndarray, shape: Shape, times: np.ndarray | None = None
) -> Node:
    """Add the cells `index` (..., row) of a node into the flat `places` of an array of this shape, as (..., *shape)."""
    if times is not None and times.max() > 1:
        node = apply(
            functions.call, [broadcast(select(node, index), index.shape), constant(1.0 * times)], index.shape, "*"
        )
        index = np.arange(index.size).reshape(index.shape)
    size, order = math.prod(shape), np.argsort(places, kind="stable")
    layers = np.arange(len(places)) - np.searchsorted(places[order], places[order])
    leading, depth = index.shape[:-1], int(layers.max()) + 1
    if depth > 1 and depth * size > 3 * len(places):
        picked = broadcast(select(node, index), index.shape)
        return reshape(defer(_segment_sum, [picked, constant(places)], (*leading, size), size), leading + shape)
    rows = np.full((depth, size), -1)
    rows[layers, places[order]] = order
    index = index[..., rows].reshape(*leading, depth, *shape)
    is_gap = np.broadcast_to(rows.reshape(depth, *shape) < 0, index.shape)
    picked = assemble(
        [node, constant(np.zeros(1), is_literal=True)], is_gap.astype(np.int8), np.where(is_gap, 0, index)
    )
    return defer(_sum_axis, [broadcast(picked, index.shape)], leading + shape, len(leading))


def _add(nodes: list[Node], shape: Shape) -> Node:
    total = nodes[0] if nodes else constant(np.zeros((1,) * len(shape)), is_literal=True)
    for node in nodes[1:]:
        total = apply(functions.call, [total, node], np.broadcast_shapes(total.shape, node.shape), "+")
    return broadcast(total, shape)


def _segment_sum(size: int, array: Array, places: Array) -> Array:
    return jnp.zeros((*array.shape[:-1], size)).at[..., places].add(array)


def _sum_axis(axis: int, array: Array) -> Array:
    return array.sum(axis)


def _sum_stage(links: tuple[int, ...], table: Array, is_active: Array = None) -> tuple[Array, Array]:
    return chains.sum_out(links, jnp.moveaxis(table, -2, 0), is_active)


def _first(pair: tuple[Array, Array]) -> Array:
    return pair[0]


def _draw_stage(
    links: tuple[int, ...],
    number: int,
    pair: tuple[Array, Array],
    columns: Array,
    drawn: Array,
    neighbours: Array,
    sources: Array,
    key: Array,
) -> Array:
    own = chains.draw_back(links, pair[1][..., columns], drawn[neighbours], jax.random.fold_in(key, 2**31 - 1 - number))
    return jnp.where(sources >= 0, own.ravel()[sources], drawn)


def _shift(kind: type, drawn: Array, lower: Array) -> Array:
    return (drawn + lower).astype(kind)


def _any_beyond(states: Array, edge: Array) -> Array:
    return jnp.any(states >= edge)
