"""Lengthens data sets so that they share a program, and shows that this changes nothing."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.errors import listing
from jaxbugs.model import density
from jaxbugs.model.binding import Binder, BoundModel
from jaxbugs.model.model import derive
from jaxbugs.model.special import Array
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.validation import probe_positions
from jaxbugs.model.values import Data


class Padding(NamedTuple):
    shapes: Mapping[str, Sequence[int]]  # of the entries whose shape varies
    counts: Mapping[str, int]  # entries such as N, which state a length


def common_padding(data_sets: Sequence[Data], spare: int = 0) -> Padding:
    """The least that holds them all, plus `spare` along every axis that varies."""
    shapes: dict[str, list[int]] = {}
    lengths: dict[tuple[int, ...], int] = {}  # from each data set's own to the common one
    for name in data_sets[0]:
        sizes = np.array([data[name].shape for data in data_sets], int)
        if (varies := (sizes != sizes[0]).any(0)).any():
            shapes[name] = (sizes.max(0) + spare * varies).tolist()
            lengths |= {tuple(sizes[:, axis].tolist()): shapes[name][axis] for axis in np.flatnonzero(varies)}
    scalars = (name for name, array in data_sets[0].items() if array.ndim == 0)
    values = {name: tuple(data[name].item() for data in data_sets) for name in scalars}
    return Padding(shapes, {name: lengths[counts] for name, counts in values.items() if counts in lengths})


def _lengthen(data: Data, observed: Collection[str], padding: Padding, copied: int) -> Data:
    """New observations are missing, and new covariates are copies of one row."""
    padded = data | {name: np.array(count, data[name].dtype) for name, count in padding.counts.items()}
    for name, shape in padding.shapes.items():
        array = data[name]
        if name in observed:
            padded[name] = np.full(shape, np.nan)
            padded[name][tuple(map(slice, array.shape))] = array
        else:
            places = [
                np.where(np.arange(n) < own, np.arange(n), copied) for own, n in zip(array.shape, shape, strict=True)
            ]
            padded[name] = array[np.ix_(*places)]
    return padded


def pad(binder: Binder, bound: BoundModel, padding: Padding | None, copied: int = -1) -> BoundModel:
    if padding is None:
        return bound
    return replace(binder(_lengthen(bound.data, bound.arrays.observed, padding, copied)), unpadded=bound)


@functools.partial(jax.jit, static_argnums=0)
def _probe(structure: Structure, arrays: Arrays, unfilled: Arrays) -> tuple[Array, dict[str, Array]]:
    def at(position: Array) -> tuple[Array, dict[str, Array]]:
        p = density.unpack(structure, arrays, position).values
        derived = derive(structure.model.derived, p, structure.view(unfilled), lambda: jax.random.key(0))
        return density.free_log_prob(structure, arrays, position), p | derived

    return jax.vmap(at)(jnp.asarray(probe_positions(structure)))


def probe(bound: BoundModel) -> dict[str, np.ndarray]:
    """The density, parameters and derived quantities at a few fixed points: what a model is known by."""
    log_density, values = jax.device_get(_probe(bound.structure, bound.arrays, bound.unfilled))
    shapes = (bound.unpadded or bound).structure.derived
    return {"the density": log_density} | {
        name: array[:, *map(slice, shapes.get(name, ()))] for name, array in values.items()
    }


def differences(first: Mapping[str, Array], second: Mapping[str, Array]) -> list[str]:
    """The names whose probes do not agree."""
    return [
        name
        for name in {**first, **second}
        if name not in first
        or name not in second
        or np.shape(first[name]) != np.shape(second[name])
        or not np.allclose(first[name], second[name], rtol=1e-11, atol=1e-11, equal_nan=True)
    ]


def obstacle_to_padding(binder: Binder, bounds: Sequence[BoundModel]) -> str | None:
    """Why these data sets, shortest first, cannot be padded to one length, if they cannot.

    The shortest is compared with its unpadded self. To spare a compile for each length, every other one is compared
    with itself padded further, and with other values.
    """
    data_sets = [bound.data for bound in bounds]
    padding, further = common_padding(data_sets), common_padding(data_sets, spare=1)
    try:
        padded = [pad(binder, bound, padding) for bound in bounds]
        if resized := [
            name
            for name, block in padded[0].structure.blocks.items()
            if any(block != bound.structure.blocks.get(name) for bound in bounds)
        ]:
            return f"the shape of {resized[-1]!r} depends on the data"
        if any(other.structure != padded[0].structure for other in padded):
            return "the model needs some of their values as constants"
        for place, (bound, longer) in enumerate(zip(bounds, padded, strict=True)):
            found = probe(longer)
            if not np.isfinite(found["the density"]).any():
                return "the density is not finite at the points where it was compared"
            for twin in [bound] * (place == 0) + [pad(binder, bound, further, copied=0)]:
                if changed := differences(found, probe(twin)):
                    return f"padding changes {listing(changed, 3)}"
    except Exception as error:  # the model's own code may fail in any way on longer data
        return f"the model fails on padded data: {error}"
    return None
