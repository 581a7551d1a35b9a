"""Keeps invalid values out of the gradient.

A value that is thrown away, by ifelse, a zero or an impossible state, sends back a gradient of 0. But where that value
is NaN or infinite, so are the derivatives that the 0 is multiplied by, and the product is NaN. So each operation that
may meet such a value has its inputs cut off from the gradient in just those cells. Where the value is not thrown
away the density is invalid, and its gradient does not matter.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language import functions
from jaxbugs.bugs.symbolic.symbols import Operation, Symbol, defer, names_given
from jaxbugs.model.special import is_traced


class Guarded(NamedTuple):
    """An operation, with the number of axes that make one value of each input and of its result."""

    operation: Operation
    options: tuple[Any, ...]
    input_ranks: tuple[int, ...]
    result_rank: int
    needs_finite_inputs: bool  # false for max and min, which may choose a finite value from beside an infinite one


def guarded(inner: Guarded, *arrays: AnyArray) -> AnyArray:
    if not is_traced(*arrays):
        return inner.operation(*inner.options, *arrays)
    frozen = [jax.lax.stop_gradient(array) if is_traced(array) else array for array in arrays]
    is_usable = _is_far_from_overflow(inner.result_rank, inner.operation(*inner.options, *frozen))
    if inner.needs_finite_inputs:
        for array, rank in zip(frozen, inner.input_ranks, strict=True):
            is_usable = is_usable & _is_far_from_overflow(rank, array)
    inputs = [
        jnp.where(is_usable.reshape(is_usable.shape + (1,) * rank), array, cut_off) if is_traced(array) else array
        for array, cut_off, rank in zip(arrays, frozen, inner.input_ranks, strict=True)
    ]
    return inner.operation(*inner.options, *inputs)


def guard_density(log_density: Symbol) -> Symbol:
    """The same values, with all that their distribution is built from cut off wherever they are NaN or overflow."""
    is_usable = defer(_is_far_from_overflow, [log_density], log_density.shape, 0)

    def guard(symbol: Symbol) -> Symbol:
        if not symbol.is_array:
            return replace(symbol, inputs=tuple(map(guard, symbol.inputs)))
        if not names_given([symbol]):
            return symbol
        rank = len(log_density.shape)
        shape = np.broadcast_shapes(symbol.shape[:rank], log_density.shape) + symbol.shape[rank:]
        return defer(_cut_off_unless, [symbol, is_usable], shape)

    return replace(log_density, inputs=tuple(map(guard, log_density.inputs)))


def _cut_off_unless(array: AnyArray, is_usable: jax.Array) -> jax.Array:
    is_usable = is_usable.reshape(is_usable.shape + (1,) * (array.ndim - is_usable.ndim))
    return jnp.where(is_usable, array, jax.lax.stop_gradient(array))


def function_called(symbol: Symbol) -> str | None:
    """The name of the function whose result this is, whether it is guarded or not."""
    operation, options = symbol.operation, symbol.options
    if operation is guarded:
        operation, options = options[0].operation, options[0].options
    if operation is not functions.call:
        return None
    return "*" if options[0] == functions.ABSORBING_PRODUCT else options[0]


def _is_far_from_overflow(rank: int, array: AnyArray) -> jax.Array:
    """A slope can overflow a little before the value does. NaN is not far either."""
    return (jnp.abs(array) < 1e300).all(tuple(range(-rank, 0)))
