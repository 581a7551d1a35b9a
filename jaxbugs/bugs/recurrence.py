"""Pieces that are computed from their own earlier nodes, as one scan."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxbugs.bugs.program import Node, Program, constant, defer, enclose, given, run_enclosed
from jaxbugs.bugs.roles import Piece, Roles
from jaxbugs.bugs.variables import Variable
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Shape

KEY = "#key"


def scan_pieces(
    pieces: Sequence[Piece], roles: Roles, make: Callable[[Piece, Node], Node], key: Node
) -> list[tuple[Piece, Node, np.ndarray]]:
    """Each piece with a node, and the position of each of its cells in that node.

    A step of the scan computes all the nodes whose parents are ready, a piece at a time. It sees only as many
    earlier steps as it needs, so the time is linear in their number.
    """
    pieces, steps = _schedule(pieces, roles.graph.children, roles.graph.turn_count)
    length = 1 + max(int(own.max()) for own in steps)
    tables, row = [], 0  # each piece's nodes as (step, lane)
    places: dict[Variable, np.ndarray] = {}  # the step and the column of each cell
    for piece, own in zip(pieces, steps, strict=True):
        order = np.argsort(own, kind="stable")
        lanes = np.empty_like(own)
        lanes[order] = np.arange(len(own)) - np.searchsorted(own[order], own[order])
        table = np.full((length, lanes.max() + 1), -1)
        table[own, lanes] = np.arange(len(own))
        cells, size = piece.cells.reshape(len(own), -1), len(piece.variable.known)
        step, column = places.setdefault(piece.variable, np.full((2, size), -1))
        step[cells], column[cells] = own[:, None], row + lanes[:, None] * cells.shape[1] + np.arange(cells.shape[1])
        tables.append(table)
        row += table.shape[1] * cells.shape[1]

    memory, step_key, reach, outputs = given("#memory", ()), given(KEY, ()), 1, []
    for piece, table in zip(pieces, tables, strict=True):
        laid_out, outer_reader = piece.at(np.maximum(table, 0)), piece.evaluator.reader

        def read(
            variable: Variable, cells: np.ndarray, table: np.ndarray = table, outer: Callable = outer_reader
        ) -> Node:
            nonlocal reach
            if variable not in places or (places[variable][0][cells] < 0).all():
                return outer(variable, cells)
            step, column = places[variable][:, np.broadcast_to(cells, table.shape + cells.shape[2:])]
            trailing = (1,) * (cells.ndim - 2)
            age = np.where(
                (step >= 0) & (table >= 0).reshape(table.shape + trailing),
                np.arange(length).reshape(-1, 1, *trailing) - step,
                0,
            )
            reach = max(reach, int(age.max()))
            inputs = [memory, constant(age * row + np.maximum(column, 0)), constant(step >= 0), outer(variable, cells)]
            return defer(_recall, inputs, step.shape)

        laid_out.evaluator.reader = read
        outputs.append(make(laid_out, step_key))
    programs, outer = zip(*(enclose([node], [memory, step_key]) for node in outputs), strict=True)
    inputs = [key, *(constant(table >= 0) for table in tables), *(node for nodes in outer for node in nodes)]
    events = tuple(piece.relation.event for piece in pieces)
    result = defer(_scan, inputs, (length, row), programs, tuple(map(len, outer)), events, reach, row)
    return [
        (piece, result, np.dot(np.moveaxis(places[piece.variable][:, piece.cells], 0, -1), [row, 1]))
        for piece in pieces
    ]


def _schedule(
    pieces: Sequence[Piece], children: sparse.csr_array, first_hub: int
) -> tuple[list[Piece], list[np.ndarray]]:
    """An order of the pieces, and the earliest step of each one's nodes."""
    members = np.concatenate([piece.vertices.ravel() for piece in pieces])
    hubs = np.unique((below := children[members].indices)[below >= first_hub])
    vertices = np.concatenate([members, hubs])
    graph = children[vertices][:, vertices]
    targets, starts, waiting = (
        graph.indices.tolist(),
        graph.indptr.tolist(),
        np.bincount(graph.indices, minlength=len(vertices)),
    )
    order, waiting = np.flatnonzero(waiting == 0).tolist(), waiting.tolist()
    for vertex in order:
        for child in targets[starts[vertex] : starts[vertex + 1]]:
            waiting[child] -= 1
            order += [child] * (waiting[child] == 0)
    bounds, when = np.cumsum([0, *(piece.chosen.size for piece in pieces)]), np.argsort(order)
    ranks = np.argsort(np.argsort(np.minimum.reduceat(when[: len(members)], bounds[:-1])))
    # The time of a node counts pieces: its step times their number, plus its piece's rank. A hub takes no time.
    rank_of, times = np.repeat(ranks, np.diff(bounds)).tolist(), [0] * len(vertices)
    for vertex in order:
        if is_node := vertex < len(members):
            times[vertex] += (rank_of[vertex] - times[vertex]) % len(pieces)
        for child in targets[starts[vertex] : starts[vertex + 1]]:
            times[child] = max(times[child], times[vertex] + is_node)
    steps = np.split(np.array(times[: len(members)]) // len(pieces), bounds[1:-1])
    return [pieces[place] for place in np.argsort(ranks)], [steps[place] for place in np.argsort(ranks)]


def _recall(memory: tuple[Array, Array], index: Array, is_inside: Array, outside: Array) -> Array:
    cells, is_active = memory
    return _guarded(jnp.where(is_inside, cells[index], outside), is_active)


def _guarded(array: Array, is_active: Array) -> Array:
    """An idle lane computes nonsense, whose gradient must go nowhere."""
    if not jnp.issubdtype(array.dtype, jnp.floating) or array.ndim < 2:
        return array
    return jnp.where(is_active.reshape(is_active.shape + (1,) * (array.ndim - 2)), array, jax.lax.stop_gradient(array))


def _scan(
    programs: tuple[Program, ...],
    counts: tuple[int, ...],
    events: tuple[Shape, ...],
    reach: int,
    row: int,
    key: Array,
    *inputs: Array,
) -> Array:
    length = len(inputs[0])
    is_stepped = [jnp.shape(array)[:1] == (length,) and jnp.ndim(array) >= 2 for array in inputs]

    def step(earlier: Array, turn: tuple[Array, list[Array]]) -> tuple[Array, Array]:
        number, slices = turn[0], iter(turn[1])
        own = [next(slices)[None] if stepped else array for array, stepped in zip(inputs, is_stepped, strict=True)]
        outer = iter(own[len(programs) :])
        done: list[Array] = []
        for program, count, event, is_active in zip(programs, counts, events, own, strict=False):
            cells = jnp.concatenate([*done, jnp.ones(row - sum(map(len, done))), earlier])
            varying = {
                "#memory": (cells, is_active),
                KEY: None if key.dtype == float else jax.random.fold_in(key, number),
            }
            [value] = run_enclosed(program, [_guarded(next(outer), is_active) for _ in range(count)], varying)
            done.append(jnp.broadcast_to(value, is_active.shape + event).ravel())
        return jnp.concatenate([*done, earlier[:-row]]), jnp.concatenate(done)

    turns = jnp.arange(length), [array for array, stepped in zip(inputs, is_stepped, strict=True) if stepped]
    return jax.lax.scan(step, jnp.ones(reach * row), turns)[1]
