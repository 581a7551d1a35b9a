"""Arrays of symbolic cells, for reasoning about a model cell by cell without choosing values for it.

A cell's `term` is a 64-bit hash of the expression that computes it, so cells with one term are equal whatever the
inputs are (value numbering). A cell may have a `known` value too. Inputs may be marked with numbers, and `first` and
`last` are the least and the greatest mark that reaches a cell.
"""

import functools
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxbugs.model.supports import Shape

type Cells = np.ndarray

_CELL = np.dtype([("term", "u8"), ("value", "f8"), ("first", "i4"), ("last", "i4"), ("known", "?")], align=True)
_NO_FIRST, _NO_LAST = np.iinfo(np.int32).max, -1
_ODD = np.uint64(0x9E3779B97F4A7C15)


def scramble(terms: ArrayLike) -> np.ndarray:
    """The finaliser of SplitMix64, which is one to one."""
    mixed = np.array(terms, np.uint64)
    mixed += _ODD
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def unknown(terms: ArrayLike, first: ArrayLike = _NO_FIRST, last: ArrayLike = _NO_LAST) -> Cells:
    cells = np.zeros(np.shape(terms), _CELL)
    cells["term"] = terms
    cells["first"] = first
    cells["last"] = last
    return cells


def known(values: ArrayLike) -> Cells:
    numbers = np.asarray(values, float)
    cells = unknown(scramble(np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)))
    cells["value"] = numbers
    cells["known"] = True
    return cells


def symbols(name: Hashable, shape: Shape, alike_along: Sequence[int] = ()) -> Cells:
    """An unknown for each index, which is the same in an array of another shape. Along some axes they may repeat."""
    terms = _term_of(name)
    for axis, index in enumerate(np.indices(shape, np.uint64, sparse=True)):
        terms = scramble(terms if axis in alike_along else terms ^ index)
    return unknown(np.broadcast_to(terms, shape))


def marked(cells: Cells, marks: ArrayLike) -> Cells:
    """With these marks in place of their own. A negative one is no mark."""
    result = np.array(cells)
    result["last"] = np.maximum(marks, _NO_LAST)
    result["first"] = np.where(result["last"] < 0, _NO_FIRST, result["last"])
    return result


def is_marked(cells: Cells) -> np.ndarray:
    return cells["last"] >= 0


def is_settled(cells: Cells) -> np.ndarray:
    """Known, and reached by no mark, so that what is computed from it may be known too."""
    return cells["known"] & ~is_marked(cells)


def equals(cells: Cells, value: float) -> np.ndarray:
    return is_settled(cells) & (cells["value"] == value)


def is_nan(cells: Cells) -> np.ndarray:
    return np.isnan(cells["value"])


def with_nan(cells: Cells, where: np.ndarray) -> Cells:
    """Known to be NaN in some places, where the marks stay."""
    if where.any():
        cells = np.array(cells)
        cells["value"] = np.where(where, np.nan, cells["value"])
        cells["known"] |= where
    return cells


def combine(operation: Hashable, *operands: Cells) -> Cells:
    """An unknown function of the operands' cells, which broadcast."""
    terms = _term_of(operation)
    for operand in operands:
        terms = scramble(terms ^ operand["term"])
    first = functools.reduce(np.minimum, (operand["first"] for operand in operands), np.int32(_NO_FIRST))
    last = functools.reduce(np.maximum, (operand["last"] for operand in operands), np.int32(_NO_LAST))
    return unknown(terms, first, last)


def pool(cells: Cells, axes: Sequence[int], terms: np.ndarray) -> Cells:
    """An unknown function of these `terms` along some axes, in any order. The axes stay, with length 1."""
    along = tuple(axes)
    first = cells["first"].min(along, keepdims=True, initial=_NO_FIRST)
    last = cells["last"].max(along, keepdims=True, initial=_NO_LAST)
    return unknown(terms.sum(along, keepdims=True), first, last)


def fold(cells: Cells, axes: Sequence[int]) -> Cells:
    """An unknown function of all the cells along some axes, in their order. The axes stay, with length 1."""
    return pool(cells, axes, scramble(cells["term"] ^ places(cells.shape, axes)["term"]))


def places(shape: Shape, axes: Sequence[int]) -> Cells:
    """Symbols that differ along these axes only."""
    return symbols("place", shape, [axis for axis in range(len(shape)) if axis not in axes])


def _term_of(name: Hashable) -> np.ndarray:
    return np.array(hash(name) % 2**64, np.uint64)
