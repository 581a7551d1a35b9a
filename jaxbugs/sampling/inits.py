"""Starting values that the user gives."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.errors import InputError, first_offender, unknown_name
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.model import Values
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.supports import Support
from jaxbugs.model.values import Data, as_array, require_numbers


def check_inits(structure: Structure, given: Mapping[str, Any]) -> Data:
    """One chain's inits as arrays of the parameters' shapes, with NaN where a value is left open."""
    values = {name: given[name] for name in structure.sampled_states if name in given}
    for name in [name for name in given if name not in values]:
        if name not in structure.blocks:
            raise unknown_name("parameter for the inits of", name, structure.blocks)
        value = require_numbers(name, as_array(name, given[name]))
        shape = structure.blocks[name].shape
        if value.size != 1 and value.shape != shape:
            raise InputError(f"The inits of {name!r} have shape {value.shape}, but the parameter has {shape}.")
        values[name] = np.broadcast_to(value.squeeze() if value.size == 1 else value, shape).astype(float)
    return values


def _supports(structure: Structure, arrays: Arrays, position: jax.Array) -> dict[str, Support]:
    values = density.unpack(structure, arrays, position).values
    return {name: structure.model.declare(name, values, structure.view(arrays)).support for name in structure.blocks}


@functools.partial(jax.jit, static_argnums=0)
def _pack_inits(structure: Structure, arrays: Arrays, given: Values, fallback: jax.Array) -> tuple[jax.Array, Values]:
    """The position, and for each name which of its values lie outside the support."""
    position = density.pack(structure, arrays, given, fallback)
    supports = _supports(structure, arrays, position)
    outside = {}
    for name, value in given.items():
        event_axes = tuple(range(-supports[name].event_ndim, 0))
        is_given = ~jnp.isnan(value).any(event_axes)
        outside[name] = is_given & ~supports[name].contains(value)
    return position, outside


def place_inits(bound: BoundModel, given: Mapping[str, Any], fallback: np.ndarray, chain: int) -> np.ndarray:
    """The position (size,) of one chain's inits, with `fallback` where they leave it open."""
    position, outside = jax.device_get(_pack_inits(bound.structure, bound.arrays, given, fallback))
    for name in bound.structure.blocks:
        if name in given and outside[name].any():
            first = bound.structure.model.traits.first_index
            found = first_offender(name, given[name], outside[name], first)
            support = _supports(bound.structure, jax.device_put(bound.arrays), position)[name]
            raise InputError(f"In the inits of chain {chain + first}, {found}, but it must be {support.description}.")
    return position
