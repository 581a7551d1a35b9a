"""Lengthens data sets so that they share a program, where that is proved to change nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbugs.errors import listing
from jaxbugs.model.binding import Binder, BoundModel
from jaxbugs.model.equivalence import changed_by_padding, lengthen
from jaxbugs.model.model import Lengths
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.values import Data


class Padding(NamedTuple):
    shapes: Mapping[str, Sequence[int]]  # of the entries whose shape varies
    counts: Mapping[str, int]  # entries such as N, which may state a length


def varying_lengths(data_sets: Sequence[Data]) -> Lengths:
    axes = {}
    for name in data_sets[0]:
        for axis, sizes in enumerate(zip(*(data[name].shape for data in data_sets), strict=True)):
            if len(set(sizes)) > 1:
                axes[name, axis] = sizes
    scalars = (name for name, array in data_sets[0].items() if array.ndim == 0)
    values = {name: tuple(data[name].item() for data in data_sets) for name in scalars}
    return Lengths(axes, {name: sizes for name, sizes in values.items() if sizes in axes.values()})


def common_padding(data_sets: Sequence[Data]) -> Padding:
    """The least that holds them all."""
    lengths = varying_lengths(data_sets)
    shapes = {name: list(data_sets[0][name].shape) for name, _ in lengths.axes}
    for (name, axis), sizes in lengths.axes.items():
        shapes[name][axis] = max(sizes)
    return Padding(shapes, {name: int(max(sizes)) for name, sizes in lengths.counts.items()})


def pad(binder: Binder, bound: BoundModel, padding: Padding | None) -> BoundModel:
    """New responses are missing, and new covariates are copies of the last row."""
    if padding is None:
        return bound
    if _is_compiled(bound):
        data = _lengthen(bound.data, padding, bound.model.defined_among(bound.data))
        return replace(binder(data | _counts(bound, padding, bound.data)), unpadded=bound)
    # The data are checked already. A count stays as it is unless the model needs it for a shape.
    responses = bound.arrays.observed
    data = _lengthen(bound.data, padding, ()) | _counts(bound, padding, bound.structure.constants)
    observed = _lengthen(responses, padding, responses)
    return replace(
        bound,
        structure=binder.structure_of(data),
        data=data | observed,
        arrays=Arrays(_lengthen(bound.arrays.inputs, padding, ()), observed),
        unfilled=Arrays(_lengthen(bound.unfilled.inputs, padding, responses), observed),
        unpadded=bound,
    )


def _is_compiled(bound: BoundModel) -> bool:
    """Whether the model is made anew for each data set, with the data folded in where no trace can see them."""
    return bound.structure.model.traits.is_checked


def _lengthen(data: Data, padding: Padding, responses: Collection[str]) -> Data:
    names = (name for name, shape in padding.shapes.items() if name in data and data[name].shape != tuple(shape))
    return data | {
        name: lengthen(data[name], padding.shapes[name], np.nan if name in responses else None) for name in names
    }


def _counts(bound: BoundModel, padding: Padding, among: Collection[str]) -> Data:
    return {name: np.array(count, bound.data[name].dtype) for name, count in padding.counts.items() if name in among}


def obstacle_to_padding(binder: Binder, bounds: Sequence[BoundModel]) -> str | None:
    """Why these data sets cannot be padded to one length, if they cannot.

    A compiled model gives a proof from its text. One in Python is proved once for each shape, from its trace.
    """
    data_sets = [bound.data for bound in bounds]
    padding = common_padding(data_sets)
    if _is_compiled(bounds[0]):
        reported = {name for bound in bounds for name in bound.structure.derived}
        reason = binder.model.obstacle_to_padding(data_sets[0], varying_lengths(data_sets), reported)
        if reason:
            return reason
    try:
        pairs = dict.fromkeys((bound.structure, pad(binder, bound, padding).structure) for bound in bounds)
    except Exception as error:  # the model's own code may fail in any way on longer data
        return f"the model fails on padded data: {error}"
    common = next(iter(pairs))[1]
    for own, padded in pairs:
        resized = _resized(own, common) or _resized(own, padded)
        if resized:
            return f"the shape of {resized[-1]!r} depends on the data"
    if any(padded != common for _, padded in pairs):
        return "the model depends on their values, and not only on their lengths"
    for own, _ in () if _is_compiled(bounds[0]) else pairs:
        changed = changed_by_padding(own, common) if own != common else []
        if changed:
            return f"padding changes {listing(changed, 3)}"
    return None


def _resized(own: Structure, padded: Structure) -> list[str]:
    """The parameters and states that the two do not share, and what only one of them computes."""
    parameters = [name for name in own.blocks | padded.blocks if own.blocks.get(name) != padded.blocks.get(name)]
    states = [name for name in {**own.states, **padded.states} if own.states.get(name) != padded.states.get(name)]
    others = (own.derived.keys() ^ padded.derived.keys()) | (own.observed.keys() ^ padded.observed.keys())
    return [*sorted(others), *states, *parameters]
