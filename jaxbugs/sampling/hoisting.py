"""Moves the costly terms that depend only on data, such as the log-gamma of counts, out of the sampler's loop."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal

from jaxbugs.model.graph import evaluate_equation, primitives_of
from jaxbugs.model.special import Array

_COSTLY = frozenset({"lgamma", "log", "log1p", "exp", "pow", "gather", "cumsum", "dot_general", "igamma"})
_LEAST_CELLS = 8


def hoist(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function`, with what does not depend on its arguments computed now."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    jaxpr, varying = closed.jaxpr, set(closed.jaxpr.invars)
    wanted: set[Any] = set()
    for equation in jaxpr.eqns:
        if equation.effects or varying.intersection(_variables(equation.invars)):
            varying.update(equation.outvars)
    early, late = [], []
    for equation in reversed(jaxpr.eqns):
        is_hoisted = not varying.intersection(equation.outvars) and (
            wanted.intersection(equation.outvars)
            or (
                any(math.prod(getattr(output.aval, "shape", ())) >= _LEAST_CELLS for output in equation.outvars)
                and primitives_of(equation) & _COSTLY
            )
        )
        if is_hoisted:
            early.append(equation)
            wanted.update(_variables(equation.invars))
        # A hoisted broadcast would turn a constant into traffic to memory, so it is done in both places.
        if not is_hoisted or not primitives_of(equation) & _COSTLY:
            late.append(equation)
    known = _run(early[::-1], dict(zip(jaxpr.constvars, closed.consts, strict=True)))

    def rest(*arguments: Any) -> Any:
        values = _run(late[::-1], known | dict(zip(jaxpr.invars, jax.tree.leaves(arguments), strict=True)))
        return jax.tree.unflatten(jax.tree.structure(shapes), [_read(values, output) for output in jaxpr.outvars])

    return rest


def _variables(atoms: list[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def _read(values: dict[Any, Array], atom: Any) -> Array:
    return atom.val if isinstance(atom, Literal) else values[atom]


def _run(equations: list[Any], values: dict[Any, Array]) -> dict[Any, Array]:
    for equation in equations:
        outputs = evaluate_equation(equation, [_read(values, atom) for atom in equation.invars])
        values.update(zip(equation.outvars, outputs, strict=True))
    return values
