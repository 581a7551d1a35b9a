"""Moves the costly terms that depend only on data, such as the log-gamma of counts, out of the sampler's loop."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from jaxbugs.model.walker import Atom, Evaluator, Interpreter, needed_for, primitives_of, shape_of

_COSTLY = frozenset(
    {"lgamma", "log", "log1p", "exp", "pow", "gather", "cumsum", "dot_general", "igamma", "concatenate"}
)
_LEAST_CELLS = 8


class _Varying(Interpreter[bool]):
    """Whether each value may change from call to call. It collects the equations whose outputs cannot."""

    def __init__(self) -> None:
        self.fixed: list[JaxprEqn] = []

    def constant(self, value: Any, atom: Atom) -> bool:
        return False

    def step(self, equation: JaxprEqn, operands: list[bool]) -> list[bool]:
        varies = bool(equation.effects) or any(operands)
        if not varies:
            self.fixed.append(equation)
        return [varies] * len(equation.outvars)


def hoist(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function`, with what does not depend on its arguments computed now."""
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    varying = _Varying()
    varying.run(jaxpr, [True] * len(jaxpr.invars))
    worthwhile = [equation for equation in varying.fixed if _is_costly(equation) and _is_large(equation)]
    early = needed_for(jaxpr, [output for equation in worthwhile for output in equation.outvars])
    # A hoisted broadcast would turn a constant into traffic to memory, so what is cheap is done in both places.
    done = {id(equation) for equation in early if _is_costly(equation)}
    late = [equation for equation in jaxpr.eqns if id(equation) not in done]

    evaluator = Evaluator()
    known = evaluator.start(jaxpr, [None] * len(jaxpr.invars))
    evaluator.advance(early, known)

    def rest(*arguments: Any) -> Any:
        values = known | dict(zip(jaxpr.invars, jax.tree.leaves(arguments), strict=True))
        evaluator.advance(late, values)
        return jax.tree.unflatten(jax.tree.structure(shapes), evaluator.read(values, jaxpr.outvars))

    return rest


def _is_costly(equation: JaxprEqn) -> bool:
    return bool(primitives_of([equation]) & _COSTLY)


def _is_large(equation: JaxprEqn) -> bool:
    return any(math.prod(shape_of(output)) >= _LEAST_CELLS for output in equation.outvars)
