"""The nodes that sum discrete states out, and that draw them back."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csgraph

from jaxbugs.bugs import functions
from jaxbugs.bugs.ordering import adjacency
from jaxbugs.bugs.program import Node, Program, apply, constant, defer, enclose, run_enclosed
from jaxbugs.bugs.roles import Piece, Role
from jaxbugs.bugs.selection import assemble, broadcast, compact, reshape, select
from jaxbugs.bugs.states import Group, padded
from jaxbugs.latent import chains
from jaxbugs.latent.elimination import Plan, colour
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Shape

_EDGE_SHARE = 0.15  # of a count's window: a draw in that top part asks for a wider one


class Table(NamedTuple):
    """Log weights as (value of a state..., factor)."""

    node: Node
    scope: np.ndarray  # (factor, axis): the state that each axis stands for, or -1


class Sums(NamedTuple):
    pointwise: Node  # the log-likelihood of each independent unit
    drawn: Node  # the states
    at_cutoff: Node | None


def sum_out(group: Group, plan: Plan, terms: Mapping[Piece, Node], states: Node, key: Node) -> Sums:
    """`terms` are the factors' log densities, which depend on `states`."""
    sizes, lower = group.each("size"), group.each("lower")
    stage_of, place_of = np.empty((2, group.count), int)
    for number, stage in enumerate(plan.stages):
        used = np.flatnonzero(stage.states >= 0)
        stage_of[stage.states.flat[used]], place_of[stage.states.flat[used]] = number, used
    inboxes: list[list[Node]] = [[] for _ in plan.stages]

    def send(table: Table) -> None:
        """Add each factor to the table of the first of its states to be summed out."""
        rows = np.flatnonzero((table.scope >= 0).any(1))
        scope = table.scope[rows]
        first = scope[np.arange(len(rows)), np.where(scope >= 0, plan.rank[scope], group.count).argmin(1)]
        matches = (plan.cliques[first, :, None] == scope[:, None]) & (scope[:, None] >= 0)  # (factor, its axis, ours)
        kinds = stage_of[first] << 32 | matches.any(2) @ (1 << np.arange(matches.shape[1]))
        strides = np.array([math.prod(table.node.shape[axis + 1 :]) for axis in range(scope.shape[1])])
        for kind in np.unique(kinds).tolist():
            own, stage = kinds == kind, plan.stages[kind >> 32]
            shape = tuple(size if kind >> axis & 1 else 1 for axis, size in enumerate(stage.shape))
            index = rows[own] + np.tensordot(np.indices(shape), (matches[own] @ strides)[:, : len(shape)], (0, 1))
            inboxes[kind >> 32].append(_accumulate(table.node, index, place_of[first[own]], stage.states.shape))

    units, loose = _find_units(group, plan)
    unit_count = 1 + max(int(own.max()) for own in (units, *loose.values()))
    totals = []
    for piece, scope in group.factors.items():
        table, kept = _tabulate(terms[piece], padded(scope), states, sizes, lower)
        send(table)
        if len(rows := np.flatnonzero((table.scope < 0).all(1))):
            totals.append(
                _accumulate(table.node, rows, loose[piece][kept[rows]] if piece in loose else 0 * rows, (unit_count,))
            )
    filtered = []
    for stage, inbox in zip(plan.stages, inboxes, strict=True):
        (length, width), ends = stage.states.shape, stage.states[-1]
        is_active = [constant(stage.states >= 0)] * bool((stage.states < 0).any())
        filtered.append(defer(_sum_stage, [_add(inbox, (*stage.shape, length, width)), *is_active], None, stage.links))
        message = defer(_first, filtered[-1:], (*stage.shape[1:], width))
        if len(stage.shape) > 1:
            send(Table(message, plan.cliques[ends, 1 : len(stage.shape)]))
        else:
            totals.append(_accumulate(message, np.arange(width), units[ends], (unit_count,)))

    drawn = defer(jnp.zeros, [], (group.count,), group.count, int)
    for number, stage in reversed(list(enumerate(plan.stages))):
        neighbours = plan.cliques[stage.states[-1], 1 : len(stage.shape)].T
        sources = np.where(stage_of == number, place_of, -1)
        inputs = [filtered[number], drawn, constant(neighbours), constant(sources), key]
        drawn = defer(_draw_stage, inputs, drawn.shape, stage.links, number)
    edge = np.where(group.each("is_cut_off"), (1 - _EDGE_SHARE) * sizes, np.inf)
    kind = np.int8 if (lower + sizes).max() < 128 and np.isinf(edge).all() else np.int32
    return Sums(
        pointwise=_add(totals, (unit_count,)),
        drawn=defer(_shift, [drawn, constant(lower)], drawn.shape, kind),
        at_cutoff=None if np.isinf(edge).all() else defer(_any_beyond, [states, constant(lower + edge)], ()),
    )


def _tabulate(
    term: Node, scope: np.ndarray, states: Node, sizes: np.ndarray, lower: np.ndarray
) -> tuple[Table, np.ndarray]:
    """The term at every joint value of its states, added up over loops that share them; and a turn for each row."""
    scope = scope.reshape(*term.shape, -1)
    shared = tuple(axis for axis, size in enumerate(compact(scope).shape[:-1]) if size < term.shape[axis])
    first = tuple(slice(1) if axis in shared else slice(None) for axis in range(len(term.shape)))
    scope, kept = scope[first].reshape(-1, scope.shape[-1]), np.arange(math.prod(term.shape)).reshape(term.shape)[first]
    # States that never meet in a factor can run through their values together.
    axes = np.full(len(sizes) + 1, -1)
    axes[scope] = np.arange(scope.shape[1])
    if not np.array_equal(axes[scope][scope >= 0], np.nonzero(scope >= 0)[1]):
        colours = colour([scope])
        axes[list(colours)] = list(colours.values())
    axes = axes[:-1]
    by_axis = np.full((len(scope), axes.max() + 1), -1)
    by_axis[np.nonzero(scope >= 0)[0], axes[scope[scope >= 0]]] = scope[scope >= 0]
    shape = tuple(int(sizes[axes == axis].max()) for axis in range(by_axis.shape[1]))
    program, outer = enclose([term], [states])
    inputs = [constant(axes), constant(lower), constant(sizes - 1), *outer]
    node = defer(_enumerate, inputs, (*shape, len(scope)), program, states.options[0], shape, shared)
    return Table(node, by_axis), np.ravel(kept)


def _enumerate(
    program: Program,
    name: str,
    shape: Shape,
    shared: tuple[int, ...],
    axes: Array,
    lower: Array,
    last: Array,
    *outer: Array,
) -> Array:
    def at(*picks: Array) -> Array:
        offsets = sum(jnp.where(axes == axis, pick, 0) for axis, pick in enumerate(picks))
        return run_enclosed(program, outer, {name: lower + jnp.minimum(offsets, last)})[0].sum(shared).ravel()

    for axis in reversed(range(len(shape))):
        at = jax.vmap(at, tuple(0 if other == axis else None for other in range(len(shape))))
    return at(*map(np.arange, shape))


def _accumulate(node: Node, index: np.ndarray, places: np.ndarray, shape: Shape) -> Node:
    """Add the cells `index` (..., row) of a node into the flat `places` of an array of this shape, as (..., *shape)."""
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
    drawn: Array,
    neighbours: Array,
    sources: Array,
    key: Array,
) -> Array:
    own = chains.draw_back(links, pair[1], drawn[neighbours], jax.random.fold_in(key, 2**31 - 1 - number))
    return jnp.where(sources >= 0, own.ravel()[sources], drawn)


def _shift(kind: type, drawn: Array, lower: Array) -> Array:
    return (drawn + lower).astype(kind)


def _any_beyond(states: Array, edge: Array) -> Array:
    return jnp.any(states >= edge)


def _find_units(group: Group, plan: Plan) -> tuple[np.ndarray, dict[Piece, np.ndarray]]:
    """The unit of each state, and of each turn of the observed factors.

    States that meet are in one unit. So are observations that agree on every axis along which no unit spreads: an
    animal stays one unit even if known states cut its history into parts.
    """
    linked = np.flatnonzero(plan.cliques[:, 1] >= 0) if plan.cliques.shape[1] > 1 else np.zeros(0, int)
    edges = [(linked, plan.cliques[linked, min(1, plan.cliques.shape[1] - 1)])]
    components = csgraph.connected_components(adjacency(*edges[0], group.count), directed=False)[1]
    starts: dict[Shape, int] = {}
    rows, count = {}, group.count
    by_variable = defaultdict(list)
    for piece in (piece for piece in group.factors if piece.role != Role.STATE):
        by_variable[piece.variable].append(piece)
    for variable, pieces in sorted(by_variable.items(), key=lambda item: -len(item[0].known)):
        states = np.concatenate([padded(group.factors[piece])[:, 0] for piece in pieces])
        cells = np.concatenate([piece.cells.reshape(piece.chosen.size, -1)[:, 0] for piece in pieces])
        axes, owners = (
            np.unravel_index(cells, variable.shape) if variable.shape else (),
            components[states[states >= 0]],
        )
        member = np.zeros(group.count, int)
        member[owners] = np.flatnonzero(states >= 0)
        free = [axis for axis, index in enumerate(axes) if np.array_equal(index[states >= 0], index[member[owners]])]
        shape = tuple(variable.shape[axis] for axis in free)
        if shape not in starts:
            starts[shape], count = count, count + math.prod(shape)
        keys = starts[shape] + (np.ravel_multi_index([axes[axis] for axis in free], shape) if free else 0 * cells)
        edges.append((states[states >= 0], keys[states >= 0]))
        rows |= zip(pieces, np.split(keys, np.cumsum([piece.chosen.size for piece in pieces])[:-1]), strict=True)
    sources, targets = map(np.concatenate, zip(*edges, strict=True))
    labels = csgraph.connected_components(adjacency(sources, targets, count), directed=False)[1]
    real = [keys[piece.variable.known[piece.cells].reshape(len(keys), -1).any(1)] for piece, keys in rows.items()]
    in_order = labels[np.concatenate([np.sort(np.concatenate([*real, np.zeros(0, int)])), np.arange(group.count)])]
    distinct, firsts = np.unique(in_order, return_index=True)
    numbers = np.zeros(count, int)
    numbers[distinct] = np.argsort(np.argsort(firsts))
    return numbers[labels[: group.count]], {piece: numbers[labels[keys]] for piece, keys in rows.items()}
