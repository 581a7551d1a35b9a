"""Turns a linear predictor that is written term by term into one matrix product, whose gradient is one product too."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language.syntax import Call, Expression
from jaxbugs.bugs.symbolic import ranges, values
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, defer
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.model.special import namespace
from jaxbugs.model.supports import Shape

_LEAST_TERMS = 3
_LEAST_CELLS = 64


class _Summand(NamedTuple):
    sign: int
    value: Value
    # If it is a covariate times a coefficient, and no loop runs over both:
    covariate: Any = None  # a NumPy array, sign included
    coefficient: Symbol | None = None


def add_up(chain: Call, evaluate: Callable[[Expression], Value]) -> Value:
    """The value of a chain of sums and differences."""
    summands = []
    for sign, term in _operands(chain, ("+", "-")):
        factors = [evaluate(factor) for _, factor in _operands(term, ("*",))]
        summands.append(_summand(sign, factors))

    by_shape: dict[Shape, list[int]] = defaultdict(list)
    for place, summand in enumerate(summands):
        if summand.coefficient is not None:
            by_shape[summand.coefficient.shape].append(place)
    merged: set[int] = set()
    products = []
    for shape, places in by_shape.items():
        product = _matrix_product(shape, [summands[place] for place in places])
        if product is not None:
            merged.update(places)
            products.append(_Summand(1, product))

    first, *rest = [summand for place, summand in enumerate(summands) if place not in merged] + products
    total = first.value if first.sign > 0 else values.elementwise("neg", first.value)
    for summand in rest:
        total = values.elementwise("+" if summand.sign > 0 else "-", total, summand.value)
    return total


def _operands(expression: Expression, operators: tuple[str, ...]) -> list[tuple[int, Expression]]:
    """Those of a chain such as a + b - c, each with its sign."""
    from_last = []
    while isinstance(expression, Call) and expression.function in operators:
        from_last.append((-1 if expression.function == "-" else 1, expression.arguments[1]))
        expression = expression.arguments[0]
    return [(1, expression), *reversed(from_last)]


def _summand(sign: int, factors: Sequence[Value]) -> _Summand:
    product = functools.reduce(functools.partial(values.elementwise, "*"), factors)
    unknown = [factor.symbol for factor in factors if factor.constant is None]
    # A matrix product would spread an invalid value to cells in which a zero absorbs it.
    if len(unknown) != 1 or product.event or product.symbol.range.may_be_invalid:
        return _Summand(sign, product)
    known = (factor.constant for factor in factors if factor.constant is not None)
    covariate = functools.reduce(np.multiply, known, np.array(float(sign)))
    shares_a_loop = any(min(lengths) > 1 for lengths in zip(covariate.shape, unknown[0].shape, strict=False))
    return _Summand(sign, product) if shares_a_loop else _Summand(sign, product, covariate, unknown[0])


def _matrix_product(shape: Shape, summands: Sequence[_Summand]) -> Value | None:
    """The sum of summands whose coefficients all have this shape, if one product is worth making for them."""
    if len(summands) < _LEAST_TERMS:
        return None
    design_shape = np.broadcast_shapes((1,) * len(shape), *(summand.covariate.shape for summand in summands))
    whole = np.broadcast_shapes(shape, design_shape)
    if math.prod(design_shape) == 1 or math.prod(whole) < _LEAST_CELLS:
        return None
    design = np.stack([np.broadcast_to(summand.covariate, design_shape) for summand in summands], -1)
    coefficients = [summand.coefficient for summand in summands if summand.coefficient is not None]
    has_atoms = all(summand.value.symbol.range.has_atoms for summand in summands)
    within = ranges.unknown(symbol.range for symbol in coefficients)._replace(has_atoms=has_atoms)
    return Value(defer(_multiply, [constant(design), *coefficients], whole, within=within))


def _multiply(design: AnyArray, *coefficients: AnyArray) -> AnyArray:
    """The sum over the design's last axis, which has one place for each coefficient."""
    xp = namespace(design, coefficients)
    stacked = xp.stack(xp.broadcast_arrays(*coefficients), -1)
    shape = np.broadcast_shapes(design.shape[:-1], stacked.shape[:-1])

    def long_axes(shape: Shape) -> list[int]:
        return [axis for axis, size in enumerate(shape) if size > 1]

    operands = design.squeeze(), long_axes(design.shape), stacked.squeeze(), long_axes(stacked.shape)
    return xp.einsum(*operands, long_axes(shape)).reshape(shape)
