"""A graph of array operations, in which whatever depends only on data is computed at once, in NumPy.

A symbol's declared shape is the only source of its shape: an operation that returns another one fails, here if it is
computed at once and otherwise when its program is traced.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxbugs.bugs.symbolic import ranges
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.model.supports import Shape

type Operation = Callable[..., Any]  # takes the options and then the inputs


class ShapeError(AssertionError):
    """A fault in jaxbugs, not in the model: an operation has not given the shape that was declared for it."""


@dataclass(frozen=True, eq=False, repr=False)
class Symbol:
    """An array, or some other object such as a distribution, that a program will compute."""

    shape: Shape
    operation: Operation | None = None  # None for a constant, and for an input that is given by name
    options: tuple[Any, ...] = ()
    inputs: tuple["Symbol", ...] = ()
    is_array: bool = True
    name: str | None = None  # of an input
    constant: Any = None  # a NumPy array, if the data alone give it
    is_literal: bool = False  # one number that comes from the model's text alone
    has_invalid_cells: bool = False  # a constant whose NaN come from an invalid operation, not from missing data
    declared_range: Range | None = None

    @functools.cached_property
    def range(self) -> Range:
        return self.declared_range or ranges.of_array(self.constant, self.has_invalid_cells)


def given(name: str, shape: Shape, within: Range | None = None) -> Symbol:
    return Symbol(shape, name=name, declared_range=within or Range())


def constant(array: Any, has_invalid_cells: bool = False) -> Symbol:
    """An array that the program is handed, so that other values need no other program."""
    array = np.asarray(array)
    return Symbol(array.shape, constant=array, has_invalid_cells=has_invalid_cells)


def literal(number: float, rank: int = 0) -> Symbol:
    """A number that is written into the program, with `rank` axes of length 1."""
    array = np.full((1,) * rank, float(number))
    return Symbol(array.shape, constant=array, is_literal=True, has_invalid_cells=number != number)


def apply(
    operation: Operation, inputs: Sequence[Symbol], shape: Shape, *options: Any, within: Range | None = None
) -> Symbol:
    """`operation(*options, *inputs)`, computed now if all the inputs are constants."""
    if any(part.constant is None for part in inputs):
        return defer(operation, inputs, shape, *options, within=within)
    with np.errstate(all="ignore"):
        array = np.asarray(operation(*options, *(part.constant for part in inputs)))
    require_shape(operation, array.shape, shape)
    if array.size == 1 and array.dtype == float and all(part.is_literal for part in inputs):
        return literal(array.item(), array.ndim)
    return constant(array, _has_invalid_cells(array, inputs))


def defer(
    operation: Operation, inputs: Sequence[Symbol], shape: Shape, *options: Any, within: Range | None = None
) -> Symbol:
    """As `apply`, but never computed early."""
    within = within or ranges.unknown(_ranges_of(inputs))
    return Symbol(shape, operation, options, tuple(inputs), declared_range=within)


def construct(operation: Operation, inputs: Sequence[Symbol], *options: Any) -> Symbol:
    """As `defer`, for a result that is not an array."""
    within = ranges.unknown(_ranges_of(inputs))
    return Symbol((), operation, options, tuple(inputs), is_array=False, declared_range=within)


def require_shape(operation: Operation, found: Shape, declared: Shape) -> None:
    if found != declared:
        raise ShapeError(f"{operation.__name__} gives {found} where {declared} is declared. Please report this.")


def ancestry(outputs: Iterable[Symbol], stops: Collection[Symbol] = ()) -> list[Symbol]:
    """All that the outputs need, each after its inputs. The search goes no further back than the `stops`."""
    order: list[Symbol] = []
    seen: set[Symbol] = set()
    waiting = [(symbol, False) for symbol in reversed(list(outputs))]
    while waiting:
        symbol, has_inputs_listed = waiting.pop()
        if has_inputs_listed:
            order.append(symbol)
        elif symbol not in seen:
            seen.add(symbol)
            waiting.append((symbol, True))
            if symbol not in stops:
                waiting += [(part, False) for part in reversed(symbol.inputs)]
    return order


def substitute(outputs: Sequence[Symbol], replacements: Mapping[Symbol, Symbol]) -> list[Symbol]:
    """The outputs, computed from each replacement in place of the symbol that it stands for."""
    new = dict(replacements)
    for symbol in ancestry(outputs, stops=replacements):
        if symbol not in new and any(part in new for part in symbol.inputs):
            new[symbol] = replace(symbol, inputs=tuple(new.get(part, part) for part in symbol.inputs))
    return [new.get(symbol, symbol) for symbol in outputs]


def names_given(outputs: Iterable[Symbol]) -> list[str]:
    """The inputs that the outputs need."""
    return [symbol.name for symbol in ancestry(outputs) if symbol.name is not None]


def _ranges_of(inputs: Sequence[Symbol]) -> Iterable[Range]:
    """Constants that are not floats are indices and masks, which say nothing of a result's validity."""
    return (part.range for part in inputs if part.constant is None or part.constant.dtype == float)


def _has_invalid_cells(result: np.ndarray, inputs: Sequence[Symbol]) -> bool:
    """Whether a constant has any NaN that missing data do not account for."""
    is_nan = result != result
    if not is_nan.any():
        return False
    if any(part.has_invalid_cells for part in inputs):
        return True
    for part in inputs:
        is_missing = part.constant != part.constant
        is_cell_by_cell = len(part.shape) == result.ndim and all(
            own in (1, size) for own, size in zip(part.shape, result.shape, strict=True)
        )
        is_nan = is_nan & ~(is_missing if is_cell_by_cell and len(inputs) > 1 else is_missing.any())
    return bool(is_nan.any())
