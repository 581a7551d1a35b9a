"""The graph of the model's nodes: which unknown each one reads."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from jaxbugs.bugs.expressions import Evaluator, Reference
from jaxbugs.bugs.layout import Layout, Relation
from jaxbugs.bugs.ordering import adjacency, reached
from jaxbugs.bugs.syntax import Call, Expression, Name, Statement
from jaxbugs.errors import listing


class Graph:
    """A vertex for each turn of each relation. After those come hubs, through which many turns read one slice."""

    def __init__(self, layout: Layout, supplied: Collection[str]) -> None:
        """The cells of `supplied` data are not folded in, but are no gaps either."""
        self.relations, self._supplied = layout.relations, supplied
        self.count = 0
        for relation in self.relations:
            self._number(relation)
        self._untie_bounds()
        self.solved = self._solve_sums()
        self.turn_count = self.count
        self._edges: list[tuple[np.ndarray, np.ndarray]] = [(np.zeros(0, int), np.zeros(0, int))]
        self._gaps: list[tuple[Relation, Reference, np.ndarray, np.ndarray]] = []
        for relation in self.relations:
            for reference, turns in self._reads(relation):
                self._link(relation, reference, turns)
        sources, targets = map(np.concatenate, zip(*self._edges, strict=True))
        del self._edges
        self.children = adjacency(sources, targets, self.count)
        self.parents = self.children.T.tocsr()
        self._refuse_cycles()

    def ancestors(self, seeds: np.ndarray) -> np.ndarray:
        return reached(self.parents, seeds)

    def descendants(self, seeds: np.ndarray) -> np.ndarray:
        return reached(self.children, seeds)

    def relation_of(self, vertex: int) -> Relation:
        return next(relation for relation in self.relations if relation.start <= vertex < relation.span.stop)

    def label(self, vertex: int) -> str:
        relation = self.relation_of(vertex)
        return relation.variable.label(relation.cells_at(np.array(vertex - relation.start)).flat[0])

    def direct_parents(self, relation: Relation, argument: Expression) -> np.ndarray:
        """For each turn, the stochastic scalar that an argument simply names; or -1."""
        parents = np.full(relation.turns.shape, -1)
        if isinstance(argument, Name) and argument.name not in relation.turns.counters:
            reference = relation.evaluator.reference(argument)
            if not reference.trailing:
                owners = np.where(reference.variable.known, -1, reference.variable.owner)[reference.cells]
                for other in self.relations:
                    if other.variable is reference.variable and other.family and not other.event:
                        parents = np.where((owners >= other.start) & (owners < other.span.stop), owners, parents)
        return parents.ravel()

    def _number(self, relation: Relation) -> None:
        relation.start, self.count = self.count, self.count + relation.turns.size
        variable, unfolded = relation.variable, np.flatnonzero(~relation.folded)
        cells = relation.cells_at(unfolded)
        taken = variable.owner[cells] >= 0
        if (wrong := taken | (variable.known[cells] & (relation.family is None))).any():
            label = variable.label(cells.flat[wrong.argmax()])
            raise relation.statement.place.error(
                f"{label} is defined twice: by ~, and by <- from something that is not data. Remove one."
                if taken.any()
                else f"{label} is computed here, so it cannot be given as data too. Remove it, or make it NA."
            )
        if relation.statement.in_data_block and len(unfolded) and not self._supplied:
            relation.evaluator.settled(relation.statement.value)
        variable.owner[cells] = (relation.start + unfolded).reshape(-1, *(1,) * len(relation.event))

    def _untie_bounds(self) -> None:
        """OpenBUGS orders nodes by a[k] ~ ... I(a[k - 1], a[k + 1]). Each upper bound repeats a lower one."""
        censored = [(r, limits) for r in self.relations if (limits := r.statement.limits) and limits.kind != "T"]

        def pairs(relation: Relation, bound: Expression | None) -> set[tuple[int, int]]:
            parents = self.direct_parents(relation, bound).tolist() if isinstance(bound, Name) else []
            return set(zip(range(relation.start, relation.span.stop), parents, strict=False))

        ordered = {(below, above) for relation, limits in censored for above, below in pairs(relation, limits.lower)}
        for relation, limits in censored:
            if (own := pairs(relation, limits.upper)) and own <= ordered:
                relation.statement = replace(relation.statement, limits=limits.lower and limits._replace(upper=None))  # type: ignore[arg-type]

    def _solve_sums(self) -> np.ndarray:
        """An observed dsum fixes one of its terms, which then keeps its density. Returns those, and the sums."""
        solved = [np.zeros(0, int)]
        for relation in [r for r in self.relations if r.family in ("dsum", "sum")]:
            statement, call = relation.statement, relation.statement.distribution
            assert call is not None
            waiting = relation.variable.known[relation.cells].ravel()
            for place in range(len(call.arguments) - 1, -1, -1) if not relation.event else ():
                parents = self.direct_parents(relation, term := call.arguments[place])
                parents[np.isin(parents, np.concatenate(solved))] = -1
                parents[np.bincount(parents + 1)[parents + 1] > 1] = -1
                if not len(chosen := np.flatnonzero(waiting & (parents >= 0))):
                    continue
                assert isinstance(term, Name)
                others = Call("sum", (*call.arguments[:place], *call.arguments[place + 1 :]), call.place)
                value = (
                    Call("-", (replace(statement.target), others), call.place) if others.arguments else statement.target
                )
                evaluator = Evaluator(relation.evaluator.variables, relation.turns.at(chosen))
                reference = evaluator.reference(term)
                reference.variable.owner[reference.cells] = -1
                cells = np.broadcast_to(reference.cells, chosen.shape)
                self.relations.append(Relation(Statement(term, value), evaluator, reference.variable, cells))
                self._number(self.relations[-1])
                solved += [parents[chosen], relation.start + chosen]
                waiting[chosen] = False
        return np.concatenate(solved)

    def _reads(self, relation: Relation) -> Iterator[tuple[Reference, np.ndarray]]:
        """Each reference, with the turns at which it counts."""
        statement, evaluator, turns = relation.statement, relation.evaluator, ~relation.folded
        is_solved = np.isin(np.arange(relation.start, relation.span.stop), self.solved).reshape(turns.shape)
        if relation.family in ("dsum", "sum"):
            turns = turns & ~is_solved
        elif is_solved.any():
            yield Reference(statement.target, relation.variable, relation.cells, (), None, ()), is_solved
        arguments = statement.distribution.arguments if statement.distribution else [statement.value]
        for reference in evaluator.references(*arguments) if turns.any() else ():
            yield reference, turns
        if statement.limits:
            unobserved = ~relation.variable.known[relation.cells].reshape(*turns.shape, -1).all(-1)
            for reference in evaluator.references(*filter(None, statement.limits[1:])):
                yield reference, turns if statement.limits.kind == "T" else unobserved

    def _link(self, relation: Relation, reference: Reference, turns: np.ndarray) -> None:
        variable, shape = reference.variable, relation.turns.shape
        known, leading = variable.known[reference.cells], reference.cells.shape[: len(shape)]
        owners = np.where(known, -1, variable.owner[reference.cells]) if not known.all() else None
        gaps = np.isnan(variable.values[reference.cells]) & (True if owners is None else owners < 0)
        if gaps.any() and variable.name not in self._supplied:
            self._gaps.append((relation, reference, gaps, turns))
        if owners is None or owners.max() < 0:
            return
        vertices, width = (
            np.arange(relation.start, relation.span.stop).reshape(shape),
            owners.size // math.prod(leading),
        )
        owners = owners.reshape(*leading, width)
        if width > 1 and leading != shape:
            hubs = np.arange(self.count, self.count + math.prod(leading)).reshape(*leading, 1)
            self.count += hubs.size
            self._add_edges(owners, hubs, owners >= 0)
            owners = np.where((owners >= 0).any(-1, keepdims=True), hubs, -1)
        self._add_edges(owners, vertices[..., None], (owners >= 0) & turns[..., None])

    def _add_edges(self, sources: np.ndarray, targets: np.ndarray, used: np.ndarray) -> None:
        sources, targets, used = np.broadcast_arrays(sources, targets, used)
        self._edges.append((sources[used].astype(np.int32), targets[used].astype(np.int32)))

    def _refuse_cycles(self) -> None:
        components, labels = csgraph.connected_components(self.children, connection="strong")
        looped = self.children.diagonal()
        if components < self.count or looped.any():
            first = int((looped | (np.bincount(labels)[labels] > 1)).argmax())
            members = np.flatnonzero(labels[: self.turn_count] == labels[first])[:6]
            through = f", through {listing(map(self.label, members[1:]), 4)}" if len(members) > 1 else ""
            raise self.relation_of(first).statement.place.error(
                f"{self.label(first)} depends on itself{through}. A model may have no cycles."
            )

    def refuse_gaps(self, needed: np.ndarray) -> None:
        """A cell that nothing defines may not be read. One that is NA may, but not on the way to any data."""
        for relation, reference, gaps, turns in self._gaps:
            variable = reference.variable
            undefined = ~variable.known[reference.cells] & (not variable.in_data)
            layout = (*turns.shape, *(1,) * len(reference.trailing))
            wrong = gaps & turns.reshape(layout) & (undefined | needed[relation.span].reshape(layout))
            if wrong.any():
                cell = np.broadcast_to(reference.cells, wrong.shape).flat[wrong.argmax()]
                if variable.known[cell]:
                    fault = "is not a number: look for the log or root of a negative, or 0 / 0, in its definition."
                elif variable.in_data:
                    fault = "is NA and has no prior. Give it a value, or a distribution."
                else:
                    fault = "is never defined. Define it, or narrow the index."
                raise reference.name.place.error(
                    f"{variable.label(cell)} is used{relation.turns.describe(wrong)}, but it {fault}"
                )
