"""Pieces: the instances of a relation that play one role, and so are compiled together."""

import enum
import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.evaluator import Evaluator
from jaxbugs.bugs.analysis.relations import Relation
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.families import Family
from jaxbugs.bugs.language.syntax import Expression, Statement
from jaxbugs.model.supports import Shape


class Role(enum.IntEnum):
    NONE = 0  # known from the data, or stood in for by another node
    COMPUTED = enum.auto()
    LATE = enum.auto()  # computed from something that is simulated after sampling
    PARAMETER = enum.auto()
    STATE = enum.auto()  # unobserved, with data below it, and discrete or else a value of an animal never seen
    OBSERVED = enum.auto()
    PARTIAL = enum.auto()  # multivariate and partly observed
    SOLVED = enum.auto()  # fixed by an observed sum
    CENSORED = enum.auto()  # known only to lie between bounds, and integrated out
    GENERATED = enum.auto()  # with no data below it


EVIDENCE = (Role.OBSERVED, Role.PARTIAL, Role.CENSORED)  # whose terms make the likelihood
SCORED = (Role.PARAMETER, Role.STATE, Role.SOLVED, *EVIDENCE)  # that have a term in the density
SIMULATED = (Role.CENSORED, Role.GENERATED)  # whose values are drawn after sampling


class Censor(NamedTuple):
    """The observed dinterval or dround that bounds each node of a piece."""

    relation: Relation
    chosen: np.ndarray  # its instances, in the shape of the piece's
    vertices: np.ndarray

    @property
    def cuts(self) -> Expression:
        """The cut points, or the number of digits."""
        return self.relation.statement.arguments[1]

    def evaluator(self) -> Evaluator:
        return self.relation.evaluator.at(self.chosen)


@dataclass(frozen=True, eq=False)
class Piece:
    relation: Relation
    role: Role
    chosen: np.ndarray  # the flat positions of its instances among the relation's, as a grid if they form one
    vertices: np.ndarray  # in the same shape
    evaluator: Evaluator
    censor: Censor | None = None

    def __repr__(self) -> str:
        return f"<{self.role.name.lower()} {self.variable.name} {self.cells.shape}, line {self.statement.place.line}>"

    @property
    def statement(self) -> Statement:
        return self.relation.statement

    @property
    def variable(self) -> Variable:
        return self.relation.variable

    @property
    def family(self) -> Family:
        """Of a stochastic piece."""
        family = self.relation.family
        assert family is not None
        return family

    @property
    def shape(self) -> Shape:
        """Of its instances."""
        return self.chosen.shape

    @property
    def event(self) -> Shape:
        return self.relation.event

    @functools.cached_property
    def cells(self) -> np.ndarray:
        """(instance..., event...)."""
        return self.relation.cells_at(self.chosen)

    @functools.cached_property
    def present(self) -> np.ndarray:
        """(instance...): whether its term counts. All do but those of missing responses."""
        if self.role != Role.OBSERVED or self.family.is_log_likelihood:
            return np.ones(self.shape, bool)
        return self.variable.known[self.cells].reshape(*self.shape, -1).all(-1)

    @property
    def is_response(self) -> bool:
        """Whether it is evidence with a density, as opposed to an observed function, which only constrains."""
        return self.role in EVIDENCE and not self.family.observable

    def is_whole(self) -> bool:
        """Whether it is its variable, cell for cell."""
        return self.cells.size == self.variable.size and bool(np.all(np.diff(self.cells.ravel()) == 1))

    def at(self, places: np.ndarray) -> "Piece":
        """Its instances at these flat positions, in their shape."""
        chosen = self.chosen.ravel()[places]
        censor = self.censor
        if censor:
            censor = Censor(censor.relation, censor.chosen.ravel()[places], censor.vertices.ravel()[places])
        evaluator = self.relation.evaluator.at(chosen)
        return replace(self, chosen=chosen, vertices=self.vertices.ravel()[places], evaluator=evaluator, censor=censor)
