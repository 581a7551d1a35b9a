"""Graphs as sparse matrices: what is connected, what can be reached, and what comes after what."""

import graphlib
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def adjacency(sources: np.ndarray, targets: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (count, count))


def component_labels(sources: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """For each vertex, a number that it shares with those to which these edges join it, in either direction."""
    _, labels = csgraph.connected_components(adjacency(sources, targets, count), directed=False)
    return labels


def ordered_components[Item: Hashable](needs: Mapping[Item, Iterable[Item]]) -> list[list[Item]]:
    """Groups of items that need one another, each after the groups that it needs."""
    places = {item: place for place, item in enumerate(needs)}
    edges = np.array([(places[item], places[other]) for item in needs for other in needs[item]], int).reshape(-1, 2)
    graph = adjacency(edges[:, 0], edges[:, 1], len(places))
    labels = csgraph.connected_components(graph, connection="strong")[1].tolist()
    members: dict[int, list[Item]] = {}
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for item, label in zip(needs, labels, strict=True):
        members.setdefault(label, []).append(item)
        sorter.add(label)
    for later, earlier in edges.tolist():
        if labels[later] != labels[earlier]:
            sorter.add(labels[later], labels[earlier])
    return [members[label] for label in sorter.static_order()]


def reached(graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """The vertices of a mask, and all to which a path leads from them."""
    count = len(seeds)
    starts = np.flatnonzero(seeds).astype(graph.indices.dtype)
    if not len(starts):
        return seeds.copy()
    # SciPy searches from one vertex, so a root is added with an edge to each seed.
    targets = np.append(graph.indices, starts)
    row_starts = np.concatenate([graph.indptr, [graph.nnz + len(starts)]], dtype=targets.dtype)
    rooted = sparse.csr_array((np.ones(len(targets)), targets, row_starts), (count + 1, count + 1))
    is_reached = np.zeros(count + 1, bool)
    is_reached[csgraph.breadth_first_order(rooted, count, return_predecessors=False)] = True
    return is_reached[:count]
