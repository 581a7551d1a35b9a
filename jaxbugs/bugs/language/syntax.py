"""The tree of a BUGS model, and errors that point into its text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jaxbugs.errors import InputError

MEASURES = ("length", "dim")  # functions that read a shape, and no values
_SHOWN = 100  # characters of a long line


class Place(NamedTuple):
    file: str
    lines: list[str]
    line: int
    column: int

    def __repr__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, message: str) -> InputError:
        """With the line beneath it, and a mark under this place."""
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

    @property
    def is_truncation(self) -> bool:
        return self.kind == "T"

    @property
    def bounds(self) -> list[Expression]:
        return [bound for bound in (self.lower, self.upper) if bound]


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

    @property
    def arguments(self) -> tuple[Expression, ...]:
        """Those of its distribution; or else its value."""
        return self.distribution.arguments if self.distribution else (self.value,)

    def right_side(self) -> list[Expression]:
        return [*self.arguments, *(self.limits.bounds if self.limits else ())]

    def expressions(self) -> Iterator[Expression]:
        """Every part of it, its loops included."""
        for root in (self.target, *self.right_side(), *(loop.values for loop in self.loops)):
            yield from walk(root)

    def names_read(self) -> list[Name]:
        counters = {loop.counter for loop in self.loops}
        names = (part for part in self.expressions() if isinstance(part, Name))
        return [name for name in names if name is not self.target and name.name not in counters]

    def values_read(self, with_loops: bool = True) -> set[str]:
        """The variables that it reads, but for those of which it takes only the length or the dimensions.

        Without `with_loops`, only its right side counts.
        """
        parts = list(self.expressions() if with_loops else (part for side in self.right_side() for part in walk(side)))
        measures = (part for part in parts if isinstance(part, Call) and part.function in MEASURES)
        unread = {self.target, *(inner for call in measures for inner in walk(call))}
        counters = {loop.counter for loop in self.loops}
        return {part.name for part in parts if isinstance(part, Name) and part not in unread} - counters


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
    """The expression and all its parts, from left to right."""
    waiting = [expression]
    while waiting:
        part = waiting.pop()
        yield part
        waiting += reversed(children(part))


def spell(expression: Expression, is_operand: bool = False) -> str:
    """Its text, much as it was written."""
    if isinstance(expression, Number):
        return f"{expression.value:g}"
    if isinstance(expression, Name):
        indices = ", ".join(spell(index) if index else "" for index in expression.indices or ())
        return f"{expression.name}[{indices}]" if expression.indices else expression.name
    if expression.function[0].isalpha() and expression.function != "neg":
        return f"{expression.function}({', '.join(map(spell, expression.arguments))})"
    sign = expression.function.replace("neg", "-")
    operands = [spell(argument, is_operand=True) for argument in expression.arguments]
    text = sign + operands[0] if len(operands) == 1 else (sign if sign == ":" else f" {sign} ").join(operands)
    return f"({text})" if is_operand and expression.is_bracketed else text


def map_children(part: Expression, change: Callable[[Expression], Expression]) -> Expression:
    if isinstance(part, Name) and part.indices:
        return replace(part, indices=tuple(index and change(index) for index in part.indices))
    if isinstance(part, Call):
        return replace(part, arguments=tuple(map(change, part.arguments)))
    return part


def rewritten(tree: Tree, change: Callable[[Expression], Any]) -> Tree:
    """With `change` applied to each whole expression of every statement."""

    def rewrite(statement: Statement) -> Statement:
        value = change(statement.value)
        limits = statement.limits
        if limits:
            limits = Limits(limits.kind, limits.lower and change(limits.lower), limits.upper and change(limits.upper))
        return replace(
            statement,
            target=change(statement.target),
            value=value,
            distribution=value if statement.distribution else None,
            limits=limits,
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
