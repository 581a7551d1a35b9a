"""Turns a linear predictor that is written term by term into one matrix product, whose gradient is one product too."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from jaxbugs.bugs import values
from jaxbugs.bugs.program import apply, constant
from jaxbugs.bugs.syntax import Call, Expression
from jaxbugs.bugs.values import Value
from jaxbugs.model.special import Array, namespace

_LEAST_TERMS = 3
_LEAST_CELLS = 64


def _operands(expression: Expression, signs: tuple[str, ...], sign: int = 1) -> Iterator[tuple[int, Expression]]:
    """Those of a chain such as a + b - c, from the last."""
    while isinstance(expression, Call) and expression.function in signs:
        yield -sign if expression.function == "-" else sign, expression.arguments[1]
        expression = expression.arguments[0]
    yield sign, expression


def add_up(chain: Call, evaluate: Callable[[Expression], Value]) -> Value:
    """The value of a chain of sums and differences."""
    product = functools.partial(functools.reduce, functools.partial(values.elementwise, "*"))
    terms, alike = [], defaultdict(list)
    for sign, term in reversed(list(_operands(chain, ("+", "-")))):
        factors = [evaluate(factor) for _, factor in _operands(term, ("*",))][::-1]
        terms.append((sign, product(factors)))
        unknown = [factor for factor in factors if factor.constant is None]
        if len(unknown) == 1 and not terms[-1][1].event:
            weights = functools.reduce(
                np.multiply, (f.constant for f in factors if f.constant is not None), np.array(sign)
            )
            if all(1 in sizes for sizes in zip(weights.shape, unknown[0].leading, strict=False)):
                alike[unknown[0].leading].append((len(terms) - 1, weights, unknown[0].node))
    for shape, group in alike.items():
        design = np.stack(
            np.broadcast_arrays(np.ones((1,) * len(shape)), *(weights for _, weights, _ in group))[1:], -1
        )
        whole = np.broadcast_shapes(shape, design.shape[:-1])
        if len(group) >= _LEAST_TERMS and design.size > len(group) and np.prod(whole) >= _LEAST_CELLS:
            for place, _, _ in group:
                terms[place] = 0, terms[place][1]
            terms.append(
                (1, Value(apply(_multiply, [constant(1.0 * design), *(node for _, _, node in group)], whole), ()))
            )
    (sign, total), *rest = (term for term in terms if term[0])
    total = total if sign > 0 else values.elementwise("neg", total)
    for sign, value in rest:
        total = values.elementwise("+" if sign > 0 else "-", total, value)
    return total


def _multiply(design: Array, *coefficients: Array) -> Array:
    xp = namespace(coefficients)
    stacked = xp.stack(xp.broadcast_arrays(*coefficients), -1)
    shape = np.broadcast_shapes(design.shape[:-1], stacked.shape[:-1])
    operands: list[Array] = []
    for array in (design, stacked):
        axes = [axis for axis, size in enumerate(array.shape) if size > 1]
        operands += [array.squeeze(), axes]
    return xp.einsum(*operands, [axis for axis, size in enumerate(shape) if size > 1]).reshape(shape)
