"""Decides what each node is to the sampler, and cuts each relation into pieces whose nodes are alike."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxbugs.bugs.dependence import Graph
from jaxbugs.bugs.expressions import Evaluator
from jaxbugs.bugs.families import FAMILIES, OBSERVABLE_FUNCTIONS
from jaxbugs.bugs.layout import MAX_SHAPES, Relation
from jaxbugs.bugs.syntax import Name, Statement, walk
from jaxbugs.bugs.variables import Variable
from jaxbugs.model.supports import Shape


class Role(enum.IntEnum):
    NONE = 0  # known from the data, or stood in for by another node
    COMPUTED = enum.auto()
    LATE = enum.auto()  # computed from something that is simulated after sampling
    PARAMETER = enum.auto()
    STATE = enum.auto()  # discrete and unobserved, with data below it
    OBSERVED = enum.auto()
    PARTIAL = enum.auto()  # multivariate and partly observed
    SOLVED = enum.auto()  # fixed by an observed sum
    CENSORED = enum.auto()  # known only to lie between bounds, and integrated out
    GENERATED = enum.auto()  # with no data below it


SCORED = (Role.PARAMETER, Role.STATE, Role.OBSERVED, Role.PARTIAL, Role.SOLVED, Role.CENSORED)
MADE = (Role.COMPUTED, Role.LATE, Role.CENSORED, Role.GENERATED)  # whose values are made from their parents'


@dataclass(eq=False)
class Piece:
    relation: Relation
    role: Role
    chosen: np.ndarray  # its turns among the relation's
    evaluator: Evaluator
    censor: tuple[Relation, np.ndarray] | None = None  # the dinterval or dround that bounds it, with its turns
    stream: int = 0  # of random numbers, if it is simulated

    def __post_init__(self) -> None:
        self.cells = self.relation.cells_at(self.chosen)

    @property
    def statement(self) -> Statement:
        return self.relation.statement

    @property
    def variable(self) -> Variable:
        return self.relation.variable

    @property
    def family(self) -> str:
        return self.relation.family or ""

    @property
    def vertices(self) -> np.ndarray:
        return self.relation.start + self.chosen

    @property
    def shape(self) -> Shape:
        return self.cells.shape

    def is_whole(self) -> bool:
        """Whether it is its variable, cell for cell."""
        return self.cells.size == len(self.variable.known) and bool(np.all(np.diff(self.cells.ravel()) == 1))

    def at(self, places: np.ndarray) -> "Piece":
        chosen = self.chosen.ravel()[places]
        evaluator = Evaluator(self.evaluator.variables, self.relation.turns.at(chosen), self.evaluator.reader)
        censor = self.censor and (self.censor[0], self.censor[1].ravel()[places])
        return Piece(self.relation, self.role, chosen, evaluator, censor, self.stream)


class Roles:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        stochastic, discrete, observed, partial, limited = np.zeros((5, graph.count), bool)
        self._censors = np.full(graph.count, -1)  # the vertex that bounds each
        for relation in graph.relations:
            if relation.family:
                known = relation.variable.known[relation.cells].reshape(relation.turns.size, -1)
                span, is_function = relation.span, relation.family in OBSERVABLE_FUNCTIONS
                observed[span] = known.all(1) | (relation.family == "dloglik")
                partial[span] = known.any(1) & ~observed[span]
                stochastic[span] = observed[span] if is_function else True
                discrete[span] = FAMILIES[relation.family].is_discrete
                limited[span] = ~observed[span] & is_censored(relation)
        for relation in graph.relations:
            if relation.family in ("dinterval", "dround"):
                self._find_censored(relation, observed, discrete)
        bounded = self._censors >= 0
        solved, absorbed = np.zeros((2, graph.count), bool)
        solved[graph.solved] = absorbed[self._censors[bounded]] = True
        absorbed |= solved & observed

        self.needed = graph.ancestors(observed | partial | limited | solved)
        graph.refuse_gaps(self.needed)
        uses = graph.children @ self.needed.astype(np.int64) - bounded
        censored = (bounded | limited) & (uses == 0) & ~solved
        generated = stochastic & ~self.needed
        late = graph.descendants(generated | censored)
        rules = {
            Role.NONE: absorbed,
            Role.OBSERVED: observed,
            Role.PARTIAL: partial,
            Role.SOLVED: solved,
            Role.CENSORED: censored,
            Role.GENERATED: generated,
            Role.STATE: stochastic & discrete,
            Role.PARAMETER: stochastic,
            Role.LATE: late,
        }
        self.of = np.select(list(rules.values()), list(rules), Role.COMPUTED).astype(np.int8)
        self._has_late_parent = graph.parents @ late
        self.pieces = [piece for relation in graph.relations for piece in self._cut(relation)]
        # Missing responses come last, so that padding a data set leaves the other streams as they were.
        simulated = (piece for piece in self.pieces if piece.role in (Role.CENSORED, Role.GENERATED))
        for stream, piece in enumerate(sorted(simulated, key=lambda piece: piece.variable.in_data)):
            piece.stream = stream

    def _find_censored(self, relation: Relation, observed: np.ndarray, discrete: np.ndarray) -> None:
        arguments = relation.statement.distribution.arguments  # type: ignore[union-attr]
        if len(arguments) == 2 and not relation.event:
            parents = self.graph.direct_parents(relation, arguments[0])
            usable = observed[relation.span] & (parents >= 0) & ~discrete[parents] & (self._censors[parents] < 0)
            chosen = np.flatnonzero(usable)[np.unique(parents[usable], return_index=True)[1]]
            self._censors[parents[chosen]] = relation.start + chosen

    def _cut(self, relation: Relation) -> Iterator[Piece]:
        turns = relation.turns
        roles = np.where(relation.folded.ravel(), Role.NONE, self.of[relation.span])
        for role in map(Role, np.flatnonzero(np.bincount(roles))):
            mask = roles == role
            if role == Role.OBSERVED:  # a missing response stays, masked, so that the slices stay whole
                mask |= (roles == Role.GENERATED) & ~self._has_late_parent[relation.span]
            if role == Role.NONE:
                continue
            kinds = self._kinds(relation, role)
            for kind in np.unique(kinds[mask]) if kinds is not None else [None]:
                chosen = turns.choose((mask if kind is None else mask & (kinds == kind)).reshape(turns.shape))
                is_all = chosen.size == turns.size
                evaluator = relation.evaluator if is_all else Evaluator(relation.evaluator.variables, turns.at(chosen))
                censors = self._censors[relation.start + chosen]
                censor = self.graph.relation_of(censors.flat[0]) if censors.flat[0] >= 0 else None
                yield Piece(relation, role, chosen, evaluator, censor and (censor, censors - censor.start))  # type: ignore[arg-type]

    def _kinds(self, relation: Relation, role: Role) -> np.ndarray | None:
        """A code for each turn, where turns of one role must still be kept apart."""
        statement, size = relation.statement, relation.turns.size
        if role == Role.PARAMETER and size <= MAX_SHAPES and _bounds_itself(statement, relation.family):
            return np.arange(size)
        if relation.family == "ddirch" and (zeros := structural_zeros(relation.evaluator, statement)) is not None:
            rows = np.broadcast_to(zeros, relation.cells.shape).reshape(size, -1)
            return np.unique(rows, axis=0, return_inverse=True)[1]
        censors = self._censors[relation.span]
        if censors.max() < 0:
            return None
        kinds = np.zeros(size, int)
        for number, other in enumerate(self.graph.relations):
            if (own := (censors >= other.start) & (censors < other.span.stop)).any():
                kinds[own] = 4 * (number + 1)
                if other.family == "dinterval":
                    bins = other.variable.values[other.cells_at(censors[own] - other.start)]
                    last = np.prod(other.evaluator.value(other.statement.right_side()[1]).event)
                    kinds[own] += (bins == 0) + 2 * (bins == last)
        return kinds


def is_censored(relation: Relation) -> np.ndarray:
    """For each turn, whether I() or C() says something of the parameters. With none, it only truncates."""
    statement = relation.statement
    if not statement.limits or statement.limits.kind == "T":
        return np.zeros(relation.turns.size, bool)
    return np.broadcast_to(~relation.evaluator.known(*statement.right_side()), relation.turns.shape).ravel()


def structural_zeros(evaluator: Evaluator, statement: Statement) -> np.ndarray | None:
    """Where a Dirichlet's weights are 0 by the data, if any are."""
    arguments = statement.right_side()
    if len(arguments) == 1 and evaluator.known(*arguments).all():
        zeros = evaluator.value(arguments[0]).constant == 0
        return zeros if zeros.any() else None
    return None


def _bounds_itself(statement: Statement, family: str | None) -> bool:
    """As in a[k] ~ dunif(a[k - 1], 10), where each node needs a transform of its own."""
    sides = statement.right_side()
    bounds = sides if family in ("dunif", "dpar") else [side for side in sides if side in (statement.limits or ())]
    return any(
        isinstance(part, Name) and part.name == statement.target.name for bound in bounds for part in walk(bound)
    )
