"""The tree of a BUGS model, and errors that point into its text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jaxbugs.errors import InputError

_SHOWN = 100  # characters of a long line


class Place(NamedTuple):
    file: str
    lines: list[str]
    line: int
    column: int

    def __repr__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, message: str) -> InputError:
        start = max(0, self.column - _SHOWN + 20)
        text = self.lines[self.line - 1].replace("\t", " ")[start : start + _SHOWN]
        return InputError(f"{self}: {message:.700}\n    {text}\n    {' ' * (self.column - 1 - start)}^")


@dataclass(frozen=True, eq=False)
class Number:
    value: float
    place: Place
    depth = 0


@dataclass(frozen=True, eq=False)
class Name:
    name: str
    indices: "tuple[Expression | None, ...] | None"  # None where there are no brackets, or the index is empty
    place: Place
    depth: int = 0


@dataclass(frozen=True, eq=False)
class Call:
    """A function, an operator or a distribution."""

    function: str
    arguments: "tuple[Expression, ...]"
    place: Place
    depth: int = 0
    is_bracketed: bool = False


type Expression = Number | Name | Call


class Loop(NamedTuple):
    counter: str
    values: Expression


class Limits(NamedTuple):
    kind: str  # T truncates; I and C censor
    lower: Expression | None
    upper: Expression | None


@dataclass(frozen=True, eq=False)
class Statement:
    target: Name
    value: Expression  # with the inverse of any link applied
    distribution: Call | None = None  # the value, if the statement is stochastic
    limits: Limits | None = None
    loops: tuple[Loop, ...] = ()
    in_data_block: bool = False

    @property
    def place(self) -> Place:
        return self.target.place

    def right_side(self) -> list[Expression]:
        parts = self.distribution.arguments if self.distribution else (self.value,)
        return [*parts, *filter(None, self.limits[1:] if self.limits else ())]

    def expressions(self) -> Iterator[Expression]:
        """Every part of it, its loops included."""
        for root in (self.target, *self.right_side(), *(loop.values for loop in self.loops)):
            yield from walk(root)

    def names_read(self) -> list[Name]:
        counters = {loop.counter for loop in self.loops}
        names = (part for part in self.expressions() if isinstance(part, Name))
        return [name for name in names if name is not self.target and name.name not in counters]


@dataclass(frozen=True)
class Tree:
    statements: tuple[Statement, ...]
    declarations: tuple[Name, ...] = ()  # from a var block
    marks: frozenset[str] = field(default_factory=frozenset)  # spellings that tell the dialects apart


def children(expression: Expression) -> list[Expression]:
    if isinstance(expression, Call):
        return list(expression.arguments)
    return list(filter(None, expression.indices or ())) if isinstance(expression, Name) else []


def walk(expression: Expression) -> Iterator[Expression]:
    waiting = [expression]
    while waiting:
        yield (part := waiting.pop())
        waiting += reversed(children(part))


def map_children(part: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(part, Name):
        return replace(part, indices=part.indices and tuple(map(change, part.indices)))
    return replace(part, arguments=tuple(map(change, part.arguments))) if isinstance(part, Call) else part


def rewritten(tree: Tree, change: Callable[[Any], Any]) -> Tree:
    """With `change` applied to each whole expression of every statement, and to None for an absent one."""

    def rewrite(statement: Statement) -> Statement:
        value, limits = change(statement.value), statement.limits
        return replace(
            statement,
            target=change(statement.target),
            value=value,
            distribution=statement.distribution and value,
            limits=limits and Limits(limits.kind, change(limits.lower), change(limits.upper)),
            loops=tuple(Loop(loop.counter, change(loop.values)) for loop in statement.loops),
        )

    return replace(tree, statements=tuple(map(rewrite, tree.statements)))


def needed_for(tree: Tree, names: Iterable[str]) -> Tree:
    """The statements and declarations of these variables, and of all that they read."""
    reads: dict[str, set[str]] = defaultdict(set)
    for statement in tree.statements:
        reads[statement.target.name].update(name.name for name in statement.names_read())
    for declared in tree.declarations:
        reads[declared.name].update(part.name for part in walk(declared) if isinstance(part, Name))
    needed, waiting = set(), list(names)
    while waiting:
        name = waiting.pop()
        if name not in needed:
            needed.add(name)
            waiting.extend(reads[name])
    return Tree(
        statements=tuple(statement for statement in tree.statements if statement.target.name in needed),
        declarations=tuple(declared for declared in tree.declarations if declared.name in needed),
    )
