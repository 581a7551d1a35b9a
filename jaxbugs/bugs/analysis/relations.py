"""The result of laying a model out: its variables, and each statement in all its instances."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from jaxbugs.bugs.analysis.evaluator import Evaluator
from jaxbugs.bugs.analysis.variables import Instances, Variable
from jaxbugs.bugs.language.families import FAMILIES, Family
from jaxbugs.bugs.language.syntax import Statement, spell
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.model.supports import Shape


@dataclass(frozen=True, eq=False)
class Relation:
    """A statement in all those of its instances whose left sides have one shape. Each instance is a node."""

    statement: Statement
    evaluator: Evaluator
    variable: Variable
    cells: np.ndarray  # of the left side, as (instance..., event...)
    folded: np.ndarray  # (instance...): whether the data alone gave its value

    def __repr__(self) -> str:
        statement = self.statement
        sign = "~" if self.family else "<-"
        text = f"{spell(statement.target)} {sign} {spell(statement.value)}"
        return f"{text}: instances {self.instances.shape}, event {self.event}, {self.folded.sum()} folded"

    @property
    def instances(self) -> Instances:
        return self.evaluator.instances

    @property
    def event(self) -> Shape:
        return self.cells.shape[self.instances.rank :]

    @property
    def family(self) -> Family | None:
        call = self.statement.distribution
        return FAMILIES[call.function] if call else None

    def cells_at(self, chosen: np.ndarray) -> np.ndarray:
        """Of the instances at these flat positions."""
        return self.cells.reshape(self.instances.size, *self.event)[chosen]

    def known_cells(self) -> np.ndarray:
        """(instance, cell), with the instances flat."""
        return self.variable.known[self.cells].reshape(self.instances.size, -1)

    def at(self, chosen: np.ndarray) -> "Relation":
        folded = self.folded.ravel()[chosen]
        return replace(self, evaluator=self.evaluator.at(chosen), cells=self.cells_at(chosen), folded=folded)

    def require_event(self, event: Shape) -> None:
        """Refuse a right side of another shape than the left."""
        if tuple(size for size in event if size != 1) != self.event:
            sides = f"{values.describe(self.event)}, but the right side is {values.describe(event)}"
            raise self.statement.place.error(f"The left side is {sides}.")

    def require_value(self, value: Value) -> None:
        """Likewise for the value of a <-, which may also be ragged."""
        self.require_event(value.event)
        if value.mask is not None:
            raise self.statement.place.error(
                f"The left side is {values.describe(self.event)}, but the right side's length varies with the loop."
            )


@dataclass(frozen=True)
class Layout:
    variables: Mapping[str, Variable]
    relations: tuple[Relation, ...]  # in the order of the text
    supplied: frozenset[str]  # data that give a shape, but whose values come only when the program runs

    def __repr__(self) -> str:
        shapes = (f"{own.name}: shape {own.shape}, {own.known.sum()} cells known" for own in self.variables.values())
        return "\n".join([*shapes, *map(repr, self.relations)])
