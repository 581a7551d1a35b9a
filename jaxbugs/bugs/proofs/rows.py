"""Finds, in a model's text, the data that have a value for each row of a response."""

from collections.abc import Collection, Iterator

from jaxbugs.bugs.language.syntax import Call, Expression, Name, Statement, Tree, walk
from jaxbugs.model.values import Data

type Axis = tuple[str, int]

_SUMMARIES = frozenset({"sum", "prod", "mean", "sd", "max", "min", "length", "dim", "inprod", "ranked", "interp.lin"})


def row_covariates(tree: Tree, data: Data, response: str, given: Collection[str]) -> list[str]:
    """The data that run in step with the rows of the `given` covariates, on the way to the response."""
    defined = {statement.target.name for statement in tree.statements}
    found: set[str] = set()
    for axis in range(data[response].ndim if response in data else 0):
        axes = _in_step_with(tree, (response, axis))
        if any((name, 0) in axes for name in given):
            found |= {name for name, _ in axes if name in data and name not in defined and data[name].ndim}
    return sorted(found)


def _in_step_with(tree: Tree, start: Axis) -> set[Axis]:
    reached, waiting = set(), [start]
    while waiting:
        name, axis = waiting.pop()
        reached.add((name, axis))
        for statement in tree.statements:
            if statement.target.name == name:
                waiting += set(_read_along(statement, axis)) - reached
    return reached


def _read_along(statement: Statement, axis: int) -> Iterator[Axis]:
    """The axes that a statement reads as it moves along one axis of its target."""
    counters = {loop.counter for loop in statement.loops}
    indices = statement.target.indices
    if indices is not None and axis >= len(indices):
        return
    if indices is None or _is_slice(indices[axis]):
        rank = axis if indices is None else _slices(statement.target).index(axis)
        for root in statement.right_side():
            yield from _sliced_along(root, rank)
        return
    moving = _names_outside_brackets(indices[axis]) & counters
    for read in statement.names_read():
        for place, index in enumerate(read.indices or ()):
            if _names_outside_brackets(index) & moving:
                yield read.name, place


def _sliced_along(part: Expression, rank: int) -> Iterator[Axis]:
    """In a statement about whole slices, the axes that become the one of this `rank` among the result's."""
    if isinstance(part, Call) and part.function == "%*%":
        yield from _sliced_along(part.arguments[min(rank, 1)], rank)
    elif isinstance(part, Call) and part.function not in _SUMMARIES:
        for argument in part.arguments:
            yield from _sliced_along(argument, rank)
    elif isinstance(part, Name) and part.indices is None:
        yield part.name, rank
    elif isinstance(part, Name):
        yield from ((part.name, axis) for axis in _slices(part)[rank : rank + 1])


def _is_slice(index: Expression | None) -> bool:
    return index is None or any(isinstance(part, Call) and part.function == ":" for part in walk(index))


def _slices(name: Name) -> list[int]:
    return [axis for axis, index in enumerate(name.indices or ()) if _is_slice(index)]


def _names_outside_brackets(index: Expression | None) -> set[str]:
    if isinstance(index, Call):
        return {name for argument in index.arguments for name in _names_outside_brackets(argument)}
    return {index.name} if isinstance(index, Name) and index.indices is None else set()
