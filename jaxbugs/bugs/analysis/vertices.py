"""Numbers the model's nodes, and finds the node that defines each cell."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxbugs.bugs.analysis.relations import Relation
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.syntax import Expression, Name


@dataclass(frozen=True)
class Vertices:
    """One vertex for each instance of each relation."""

    spans: Mapping[Relation, slice]
    owners: Mapping[Variable, np.ndarray]  # (cell,): the vertex that defines it, or -1
    count: int

    @property
    def relations(self) -> list[Relation]:
        return list(self.spans)

    def of(self, relation: Relation) -> np.ndarray:
        """(instance,), flat."""
        return np.arange(self.spans[relation].start, self.spans[relation].stop)

    def are_in(self, relation: Relation, vertices: np.ndarray) -> np.ndarray:
        return (vertices >= self.spans[relation].start) & (vertices < self.spans[relation].stop)

    def relation_of(self, vertex: int) -> Relation:
        return next(relation for relation, span in self.spans.items() if span.start <= vertex < span.stop)

    def label(self, vertex: int) -> str:
        relation = self.relation_of(vertex)
        instance = np.array(vertex - self.spans[relation].start)
        return relation.variable.label(relation.cells_at(instance).flat[0])

    def unknown_owners(self, variable: Variable, cells: np.ndarray) -> np.ndarray:
        """The vertex behind each cell; or -1 where the data give it, or nothing does."""
        return np.where(variable.known[cells], -1, self.owners[variable][cells])

    def named_by(self, relation: Relation, argument: Expression) -> np.ndarray:
        """(instance,): the unobserved stochastic scalar that an argument simply names, or -1."""
        named = np.full(relation.instances.shape, -1)
        if not isinstance(argument, Name) or argument.name in relation.instances.counters:
            return named.ravel()
        reference = relation.evaluator.reference(argument)
        if reference.trailing:
            return named.ravel()
        owners = self.unknown_owners(reference.variable, reference.cells)
        for other in self.spans:
            if other.variable is reference.variable and other.family and not other.event:
                named = np.where(self.are_in(other, owners), owners, named)
        return named.ravel()


def number_vertices(
    variables: Collection[Variable], relations: Sequence[Relation], overriding: Sequence[Relation] = ()
) -> Vertices:
    """The `overriding` relations take their cells over from the others."""
    owners = {variable: np.full(variable.size, -1, np.int32) for variable in variables}
    spans = {}
    count = 0
    for relation in (*relations, *overriding):
        spans[relation] = slice(count, count + relation.instances.size)
        unfolded = np.flatnonzero(~relation.folded)
        cells = relation.cells_at(unfolded)
        if relation not in overriding:
            _refuse_second_definition(relation, cells, is_taken=owners[relation.variable][cells] >= 0)
        owners[relation.variable][cells] = (count + unfolded).reshape(-1, *(1,) * len(relation.event))
        count += relation.instances.size
    return Vertices(spans, owners, count)


def _refuse_second_definition(relation: Relation, cells: np.ndarray, is_taken: np.ndarray) -> None:
    variable = relation.variable
    place = relation.statement.place
    if is_taken.any():
        label = variable.label(cells.flat[is_taken.argmax()])
        raise place.error(f"{label} is defined twice: by ~, and by <- from something that is not data. Remove one.")
    is_given = variable.known[cells]
    if not relation.family and is_given.any():
        label = variable.label(cells.flat[is_given.argmax()])
        raise place.error(f"{label} is computed here, so it cannot be given as data too. Remove it, or make it NA.")
