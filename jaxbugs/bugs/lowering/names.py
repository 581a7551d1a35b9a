"""The names of a program's inputs and outputs."""

import enum

from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.symbols import Symbol

# The two sources of random numbers. No node can have such a name.
KEY = Symbol((), is_array=False, name="#key", declared_range=Range())  # for jax.random
SEED = Symbol((), name="#seed", declared_range=Range())  # for jaxbugs.noise


class Output(enum.StrEnum):
    """An output's key is one of these and a name."""

    PRIOR = enum.auto()  # of a parameter: a distribution, or a bare support if its prior is among the other terms
    GUIDE = enum.auto()  # for such a parameter, the distribution by which its starts are scattered
    LIKELIHOOD = enum.auto()  # a distribution, or pointwise log-likelihoods
    OTHER_TERMS = enum.auto()  # the rest of the log density
    DERIVED = enum.auto()
    DRAWN = enum.auto()  # a block of states that are integrated out, given the data
    UPDATED = enum.auto()  # a block of sampled states, after one transition
    SCATTERED = enum.auto()  # a block of states that are integrated out, at random, for the guides
    ALARM = enum.auto()

    def __repr__(self) -> str:
        return self.name


type Outputs = dict[tuple[Output, str], Symbol]


class Names:
    """Gives each block and each entry of the likelihood a name of its own, and keeps its place in the text."""

    def __init__(self) -> None:
        self.places: dict[str, str] = {}

    def take(self, piece: Piece, kind: str = "") -> str:
        """Its variable's, if it is all of that; and otherwise one that no node can have."""
        name = piece.variable.name
        is_its_variable = piece.is_whole() and piece.cells.shape == piece.variable.shape
        if kind or not is_its_variable or name in self.places:
            stem = f"{name} ({kind or f'line {piece.statement.place.line}'}"
            name = f"{stem})"
            part = 1
            while name in self.places:
                part += 1
                name = f"{stem}, part {part})"
        self.places[name] = str(piece.statement.place)
        return name
