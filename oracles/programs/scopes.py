"""Loops and whole-number expressions whose values are known at every turn, so that generated indices stay in range."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np


class Index(NamedTuple):
    """A whole number that depends only on the data and the loops."""

    text: str
    values: np.ndarray  # (turn,)

    def plus(self, shift: int) -> "Index":
        if shift == 0:
            return self
        if self.text.isdigit() and int(self.text) + shift >= 0:
            return Index(str(int(self.text) + shift), self.values + shift)
        return Index(f"({self.text} {'+' if shift > 0 else '-'} {abs(shift)})", self.values + shift)

    def mirrored(self, size: int) -> "Index":
        return Index(f"({size + 1} - {self.text})", size + 1 - self.values)

    def fits(self, size: int) -> bool:
        return bool(np.all((self.values >= 1) & (self.values <= size)))


class Span(NamedTuple):
    """The slice `first:last`."""

    first: Index
    last: Index

    @property
    def text(self) -> str:
        return f"{self.first.text}:{self.last.text}"

    @property
    def lengths(self) -> np.ndarray:
        return self.last.values - self.first.values + 1

    @property
    def shortest(self) -> int:
        return int(self.lengths.min(initial=99))

    @property
    def reach(self) -> int:
        """The size of the shortest axis that holds it."""
        return int(self.last.values.max(initial=1))

    @property
    def is_ragged(self) -> bool:
        return len(set(self.lengths.tolist())) > 1

    def plus(self, shift: int) -> "Span":
        return Span(self.first.plus(shift), self.last.plus(shift))


class Loop(NamedTuple):
    counter: str
    span: str


@dataclass(frozen=True)
class Scope:
    """The loops around a statement, outermost first, with all their turns in a row."""

    loops: tuple[Loop, ...] = ()
    counters: dict[str, np.ndarray] = field(default_factory=dict)  # (turn,)
    turns: int = 1

    def constant(self, value: int, text: str | None = None) -> Index:
        return Index(text or str(value), np.full(self.turns, value))

    def counter(self, name: str) -> Index:
        return Index(name, self.counters[name])

    def within(self, counter: str, span: Span) -> Self:
        """With one more loop inside, which may run no times."""
        lengths = np.maximum(span.lengths, 0)
        counters = {name: np.repeat(values, lengths) for name, values in self.counters.items()}
        runs = [
            first + step for first, length in zip(span.first.values, lengths, strict=True) for step in range(length)
        ]
        counters[counter] = np.array(runs, int)
        return replace(self, loops=(*self.loops, Loop(counter, span.text)), counters=counters, turns=len(runs))

    def around(self, statement: str) -> str:
        for loop in reversed(self.loops):
            statement = f"for ({loop.counter} in {loop.span}) {{ {statement} }}"
        return statement
