"""The second pass: the graph of which unknown nodes each node reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxbugs.bugs.analysis.constraints import is_sum, solve_sums, untie_bounds
from jaxbugs.bugs.analysis.ordering import adjacency, reached
from jaxbugs.bugs.analysis.references import Reference
from jaxbugs.bugs.analysis.relations import Layout, Relation
from jaxbugs.bugs.analysis.vertices import Vertices, number_vertices
from jaxbugs.errors import listing


class Read(NamedTuple):
    relation: Relation
    reference: Reference
    counts: np.ndarray  # (instance...): whether the instance makes this read


class Gap(NamedTuple):
    """A read of cells that neither the data nor the model give."""

    read: Read
    is_missing: np.ndarray  # shaped like the reference's cells

    def in_instances(self) -> np.ndarray:
        """(instance...)."""
        return self.is_missing.any(self.read.reference.trailing) & self.read.counts


@dataclass(frozen=True)
class Graph:
    """After the vertices of the nodes come hubs. Many instances that read one slice do so through one hub."""

    layout: Layout
    vertices: Vertices
    children: sparse.csr_array  # (parent, child), hubs included
    parents: sparse.csr_array  # its transpose
    solved: np.ndarray  # the vertices of observed sums, and of the terms that they fix
    gaps: tuple[Gap, ...]

    def __repr__(self) -> str:
        hubs = self.size - self.vertices.count
        return f"<graph of {self.vertices.count} nodes, {hubs} hubs and {self.children.nnz} edges>"

    @property
    def size(self) -> int:
        return self.children.shape[0]

    def ancestors(self, seeds: np.ndarray) -> np.ndarray:
        """Masks over the vertices, here and in `descendants`. The seeds are included."""
        return reached(self.parents, seeds)

    def descendants(self, seeds: np.ndarray) -> np.ndarray:
        return reached(self.children, seeds)


def connect(layout: Layout) -> Graph:
    variables = layout.variables.values()
    as_written = number_vertices(variables, layout.relations)
    if not layout.supplied:
        _require_settled_data_block(layout)
    solutions = solve_sums(as_written)
    vertices = number_vertices(variables, untie_bounds(as_written), overriding=solutions.relations)

    edges = _Edges(vertices)
    gaps = []
    for relation in vertices.relations:
        for read in _reads(relation, is_solved=np.isin(vertices.of(relation), solutions.solved)):
            reference = read.reference
            is_unknown = ~reference.known
            if not is_unknown.any():
                continue
            owners = vertices.unknown_owners(reference.variable, reference.cells)
            edges.add(read, owners)
            is_missing = is_unknown & (owners < 0)
            if is_missing.any() and reference.variable.name not in layout.supplied:
                gaps.append(Gap(read, is_missing))
    children = edges.as_matrix()
    _refuse_cycles(children, vertices)
    return Graph(layout, vertices, children, children.T.tocsr(), solutions.solved, tuple(gaps))


def _require_settled_data_block(layout: Layout) -> None:
    for relation in layout.relations:
        if relation.statement.in_data_block and not relation.folded.all():
            relation.evaluator.settled(relation.statement.value)


def _reads(relation: Relation, is_solved: np.ndarray) -> Iterator[Read]:
    statement = relation.statement
    is_solved = is_solved.reshape(relation.instances.shape)
    counts = ~relation.folded
    if is_sum(relation):
        counts = counts & ~is_solved
    elif is_solved.any():  # its value comes from the sum
        yield Read(relation, Reference(statement.target, relation.variable, relation.cells), is_solved)
    if counts.any():
        for reference in relation.evaluator.references(*statement.arguments):
            yield Read(relation, reference, counts)
    if statement.limits:
        # Bounds that censor are ignored where the node is observed.
        is_unobserved = ~relation.known_cells().all(1).reshape(relation.instances.shape)
        for reference in relation.evaluator.references(*statement.limits.bounds):
            yield Read(relation, reference, counts if statement.limits.is_truncation else is_unobserved)


class _Edges:
    def __init__(self, vertices: Vertices) -> None:
        self.vertices = vertices
        self.size = vertices.count
        self.sources = [np.zeros(0, np.int32)]
        self.targets = [np.zeros(0, np.int32)]

    def add(self, read: Read, owners: np.ndarray) -> None:
        """`owners` are the vertices behind the cells that are read, or -1."""
        if owners.max() < 0:
            return
        shape = read.relation.instances.shape
        leading = owners.shape[: len(shape)]
        owners = owners.reshape(*leading, -1)
        is_shared_slice = owners.shape[-1] > 1 and leading != shape
        if is_shared_slice:
            hubs = np.arange(self.size, self.size + math.prod(leading)).reshape(*leading, 1)
            self.size += hubs.size
            self._join(owners, hubs, owners >= 0)
            owners = np.where((owners >= 0).any(-1, keepdims=True), hubs, -1)
        readers = self.vertices.of(read.relation).reshape(*shape, 1)
        self._join(owners, readers, (owners >= 0) & read.counts[..., None])

    def as_matrix(self) -> sparse.csr_array:
        return adjacency(np.concatenate(self.sources), np.concatenate(self.targets), self.size)

    def _join(self, sources: np.ndarray, targets: np.ndarray, is_edge: np.ndarray) -> None:
        sources, targets, is_edge = np.broadcast_arrays(sources, targets, is_edge)
        self.sources.append(sources[is_edge].astype(np.int32))
        self.targets.append(targets[is_edge].astype(np.int32))


def _refuse_cycles(children: sparse.csr_array, vertices: Vertices) -> None:
    _, labels = csgraph.connected_components(children, connection="strong")
    is_on_cycle = children.diagonal() | (np.bincount(labels)[labels] > 1)
    if not is_on_cycle.any():
        return
    first = int(is_on_cycle.argmax())
    others = np.flatnonzero(labels[: vertices.count] == labels[first])[1:6]
    through = f", through {listing(map(vertices.label, others), 4)}" if len(others) else ""
    raise vertices.relation_of(first).statement.place.error(
        f"{vertices.label(first)} depends on itself{through}. A model may have no cycles."
    )


def refuse_gaps(graph: Graph, is_needed: np.ndarray) -> None:
    """A cell that nothing defines may not be read. One that is NA may, but not on the way to any data."""
    for (relation, reference, counts), is_missing in graph.gaps:
        variable = reference.variable
        if variable.in_data:
            counts = counts & is_needed[graph.vertices.spans[relation]].reshape(counts.shape)
        is_wrong = is_missing & counts.reshape(counts.shape + (1,) * len(reference.trailing))
        if not is_wrong.any():
            continue
        cell = np.broadcast_to(reference.cells, is_wrong.shape).flat[is_wrong.argmax()]
        if variable.in_data:
            fault = "is NA and has no prior. Give it a value, or a distribution."
        else:
            fault = "is never defined. Define it, or narrow the index."
        where = relation.instances.describe(is_wrong)
        raise reference.name.place.error(f"{variable.label(cell)} is used{where}, but it {fault}")
