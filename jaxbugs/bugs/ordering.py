"""Puts things after what they need."""

import graphlib
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def adjacency(sources: np.ndarray, targets: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (count, count))


def ordered_components[Item: Hashable](needs: Mapping[Item, Iterable[Item]]) -> list[list[Item]]:
    """Groups of items that need one another, each after the groups that it needs."""
    places = {item: place for place, item in enumerate(needs)}
    edges = np.array([(places[item], places[other]) for item in needs for other in needs[item]], int).reshape(-1, 2)
    labels = csgraph.connected_components(adjacency(edges[:, 0], edges[:, 1], len(places)), connection="strong")[
        1
    ].tolist()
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
    count, starts = len(seeds), np.flatnonzero(seeds).astype(graph.indices.dtype)
    if not len(starts):
        return seeds.copy()
    indices, pointers = np.append(graph.indices, starts), np.append(graph.indptr, graph.nnz + len(starts))
    rooted = sparse.csr_array((np.ones(len(indices)), indices, pointers.astype(indices.dtype)), (count + 1,) * 2)
    result = np.zeros(count + 1, bool)
    result[csgraph.breadth_first_order(rooted, count, return_predecessors=False)] = True
    return result[:count]
