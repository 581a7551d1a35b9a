"""Lays the nodes of a recurrence out as the steps of a scan."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jaxbugs.bugs.analysis.dependence import Graph
from jaxbugs.bugs.analysis.pieces import Piece


def schedule(pieces: Sequence[Piece], graph: Graph) -> dict[Piece, np.ndarray]:
    """For each piece, its instances as (step, lane), with -1 in idle lanes.

    Within a step the pieces take turns, in the order of the result. Each node comes at the first turn of its piece by
    which all its parents are ready.
    """
    nodes = np.concatenate([piece.vertices.ravel() for piece in pieces])
    below = graph.children[nodes].indices
    hubs = np.unique(below[below >= graph.vertices.count])
    vertices = np.concatenate([nodes, hubs])
    children = graph.children[vertices][:, vertices]
    order = _parents_first(children)

    sizes = [piece.chosen.size for piece in pieces]
    starts = np.cumsum([0, *sizes[:-1]])
    first_ready = np.minimum.reduceat(np.argsort(order)[: len(nodes)], starts)
    piece_order = np.argsort(first_ready)
    turns = np.repeat(np.argsort(piece_order), sizes)
    steps = _earliest_times(children, order, turns.tolist(), len(pieces)) // len(pieces)
    by_piece = np.split(steps, starts[1:])
    return {pieces[number]: _in_lanes(by_piece[number], steps.max() + 1) for number in piece_order}


def _parents_first(children: sparse.csr_array) -> list[int]:
    targets = children.indices.tolist()
    starts = children.indptr.tolist()
    parents_awaited = np.bincount(children.indices, minlength=children.shape[0]).tolist()
    order = [vertex for vertex, count in enumerate(parents_awaited) if not count]
    for vertex in order:
        for child in targets[starts[vertex] : starts[vertex + 1]]:
            parents_awaited[child] -= 1
            if not parents_awaited[child]:
                order.append(child)
    return order


def _earliest_times(children: sparse.csr_array, order: list[int], turns: list[int], turn_count: int) -> np.ndarray:
    """Of the nodes, as step * turn_count + turn. The hubs, which come after them among the vertices, take no time."""
    targets = children.indices.tolist()
    starts = children.indptr.tolist()
    times = [0] * children.shape[0]
    for vertex in order:
        is_node = vertex < len(turns)
        if is_node:
            times[vertex] += (turns[vertex] - times[vertex]) % turn_count
        for child in targets[starts[vertex] : starts[vertex + 1]]:
            times[child] = max(times[child], times[vertex] + is_node)
    return np.array(times[: len(turns)])


def _in_lanes(steps: np.ndarray, step_count: int) -> np.ndarray:
    instances = np.argsort(steps, kind="stable")
    sorted_steps = steps[instances]
    lanes = np.arange(len(steps)) - np.searchsorted(sorted_steps, sorted_steps)
    table = np.full((step_count, lanes.max() + 1), -1)
    table[sorted_steps, lanes] = instances
    return table
