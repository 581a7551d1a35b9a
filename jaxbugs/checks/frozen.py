"""Evaluates a traced function at new rows of its covariates, with every summary of the rows held as fitted.

A summary is whatever is computed from the covariates and has lost their axis of rows: a mean, a maximum, a first
value. The new rows come in blocks of the fitted length, so that constants such as n keep their values too.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.extend.core import Literal

from jaxbugs.model.special import Array
from jaxbugs.model.walker import Evaluator

Inputs = Mapping[str, Array]


def with_summaries_held(
    function: Callable[[Inputs], list[Array]], fitted: Inputs, new: Inputs, rows: int
) -> list[Array]:
    """`function(new)`, where each output that the new rows do not reach is None."""
    closed = jax.make_jaxpr(function)(dict(fitted))
    jaxpr = closed.jaxpr
    old: dict[Any, Array] = dict(zip(jaxpr.constvars, closed.consts, strict=True))
    old |= zip(jaxpr.invars, jax.tree.leaves(dict(fitted)), strict=True)
    changed: dict[Any, Array] = dict(zip(jaxpr.invars, jax.tree.leaves(dict(new)), strict=True))

    def is_changed(variable: Any) -> bool:
        return not isinstance(variable, Literal) and variable in changed

    for equation in jaxpr.eqns:
        inputs = [variable.val if isinstance(variable, Literal) else old[variable] for variable in equation.invars]
        old |= zip(equation.outvars, Evaluator().step(equation, inputs), strict=True)
        has_rows = any(size % rows == 0 for output in equation.outvars for size in getattr(output.aval, "shape", ()))
        if has_rows and any(map(is_changed, equation.invars)):
            inputs = [changed[v] if is_changed(v) else value for v, value in zip(equation.invars, inputs, strict=True)]
            changed |= zip(equation.outvars, Evaluator().step(equation, inputs), strict=True)
    return [changed[v] if is_changed(v) else None for v in jaxpr.outvars]
