"""What is known of an expression's values before they are computed, by interval arithmetic.

It tells where an invalid value can arise, so that only there the compiled program pays for the rule on such values.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.language.functions import ABSORBING_PRODUCT, ELEMENTWISE, Elementwise


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    has_atoms: bool = True  # some single values have positive probability, as those of data and discrete states do
    may_overflow: bool = False  # it may not be finite, but only at extreme values or where no gradient is taken
    may_be_invalid: bool = False  # it may be NaN or infinite at ordinary values of the parameters
    follows_count: bool = False  # it depends on a count, whose window reaches values far beyond the likely ones

    def may_equal(self, number: float) -> bool:
        """With positive probability."""
        return self.has_atoms and self.low <= number <= self.high

    @property
    def is_finite(self) -> bool:
        return not (self.may_overflow or self.may_be_invalid)


def of_array(array: np.ndarray, has_invalid_cells: bool) -> Range:
    """Missing cells do not count, since the graph shows that no term of the density reads them."""
    present = array[array == array]
    if not present.size:
        return Range(may_be_invalid=has_invalid_cells)
    low, high = float(present.min()), float(present.max())
    return Range(low, high, may_be_invalid=has_invalid_cells or math.isinf(low) or math.isinf(high))


def unknown(operands: Iterable[Range]) -> Range:
    """Of any function that is defined for all finite operands."""
    operands = list(operands)
    return Range(
        may_overflow=any(operand.may_overflow for operand in operands),
        may_be_invalid=any(operand.may_be_invalid for operand in operands),
        follows_count=any(operand.follows_count for operand in operands),
    )


def union(operands: Iterable[Range]) -> Range:
    operands = list(operands)
    return unknown(operands)._replace(
        low=min(operand.low for operand in operands),
        high=max(operand.high for operand in operands),
        has_atoms=any(operand.has_atoms for operand in operands),
    )


def of_call(name: str, *operands: Range) -> Range:
    """Of an elementwise function."""
    function = ELEMENTWISE[name]
    own = _RULES[name](*operands) if name in _RULES else _by_entry(function, operands)
    inherited = unknown(operands)
    explodes = function.is_exponential and operands[-1].follows_count and not own.high < math.inf
    return own._replace(
        low=-math.inf if math.isnan(own.low) else own.low,
        high=math.inf if math.isnan(own.high) else own.high,
        may_overflow=own.may_overflow or inherited.may_overflow,
        may_be_invalid=own.may_be_invalid or inherited.may_be_invalid or explodes,
        follows_count=inherited.follows_count,
    )


def of_reduction(name: str, operand: Range, count: int) -> Range:
    if name == "sum":
        return operand._replace(low=count * operand.low, high=count * operand.high)
    if name == "prod":
        is_share = operand.low >= 0 and operand.high <= 1
        return operand._replace(low=0.0 if operand.low >= 0 else -math.inf, high=1.0 if is_share else math.inf)
    return operand


def _by_entry(function: Elementwise, operands: tuple[Range, ...]) -> Range:
    """From what a function's entry says of its domain and its image."""
    first = operands[0]
    start, end = function.domain
    edges = [edge for edge in function.domain if math.isfinite(edge)]
    low, high = function.image
    if function.is_increasing:
        with np.errstate(all="ignore"):
            low, high = function.compute(np.clip([first.low, first.high], start, end)).tolist()
    is_discrete = function.has_jumps or function.image == (0.0, 1.0) and function.arity == 2
    return Range(
        low,
        high,
        has_atoms=is_discrete or any(operand.has_atoms for operand in operands),
        may_overflow=(function.is_increasing or bool(edges)) and not function.has_jumps and math.isinf(high - low),
        may_be_invalid=first.low < start or first.high > end or any(map(first.may_equal, edges)),
    )


def _sum(first: Range, second: Range) -> Range:
    return Range(first.low + second.low, first.high + second.high, first.has_atoms and second.has_atoms)


def _negative(operand: Range) -> Range:
    return Range(-operand.high, -operand.low, operand.has_atoms)


def _product(first: Range, second: Range) -> Range:
    corners = [one * other if one and other else 0.0 for one in first[:2] for other in second[:2]]
    has_atoms = (first.has_atoms and second.has_atoms) or first.may_equal(0) or second.may_equal(0)
    return Range(min(corners), max(corners), has_atoms)


def _reciprocal(operand: Range) -> Range:
    if operand.low < 0:
        return Range(has_atoms=operand.has_atoms, may_be_invalid=operand.may_equal(0))
    low = 1 / operand.high if operand.high else math.inf
    high = 1 / operand.low if operand.low else math.inf
    return Range(low, high, operand.has_atoms, may_be_invalid=operand.may_equal(0))


def _quotient(first: Range, second: Range) -> Range:
    return _product(first, _reciprocal(second))._replace(may_be_invalid=second.may_equal(0))


def _power(base: Range, exponent: Range) -> Range:
    is_whole = exponent.low == exponent.high and exponent.low.is_integer()
    is_even = is_whole and exponent.low % 2 == 0
    is_share = base.low >= 0 and base.high <= 1 and exponent.low >= 0
    return Range(
        low=0.0 if base.low >= 0 or is_even else -math.inf,
        high=1.0 if is_share else math.inf,
        has_atoms=(base.has_atoms and exponent.has_atoms) or base.may_equal(0) or exponent.may_equal(0),
        may_be_invalid=(base.low < 0 and not is_whole) or (base.may_equal(0) and exponent.low < 0),
    )


def _larger(first: Range, second: Range) -> Range:
    return union([first, second])._replace(low=max(first.low, second.low))


def _smaller(first: Range, second: Range) -> Range:
    return union([first, second])._replace(high=min(first.high, second.high))


_RULES: dict[str, Callable[..., Range]] = {
    "+": _sum,
    "-": lambda first, second: _sum(first, _negative(second)),
    "neg": _negative,
    "*": _product,
    ABSORBING_PRODUCT: _product,
    "/": _quotient,
    "^": _power,
    "pow": _power,
    "ifelse": lambda test, yes, no: union([yes, no]),
    "pmax": _larger,
    "pmin": _smaller,
}
