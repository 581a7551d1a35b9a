"""Unrolls the loops around a statement into arrays of their counters."""

from collections.abc import Callable, Mapping

import numpy as np

from jaxbugs.bugs.analysis.evaluator import Evaluator
from jaxbugs.bugs.analysis.variables import ONCE, Instances, Variable
from jaxbugs.bugs.language.syntax import Call, Loop, Name, Statement
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.selection import compact


def unroll(statement: Statement, variables: Mapping[str, Variable], allow: Callable[[int], None]) -> Instances | None:
    """Its instances, or None if its loops are empty. `allow` may refuse their number before they are made."""
    instances = ONCE
    for loop in statement.loops:
        instances = _enter(loop, Evaluator(variables, instances), allow)
        if not instances.size:
            return None
    return _in_order_of(statement.target, instances)


def _enter(loop: Loop, evaluator: Evaluator, allow: Callable[[int], None]) -> Instances:
    """The instances inside a loop, from those around it."""
    outer = evaluator.instances
    listed = None  # (outer instance..., step), if the loop runs through a vector rather than a range
    if isinstance(loop.values, Call) and loop.values.function == ":":
        start, length = evaluator.ends(loop.values)
    else:
        vector = evaluator.settled(loop.values)
        if len(vector.event) > 1:
            raise loop.values.place.error("A loop runs through a vector, but this is a matrix.")
        listed = vector.constant.reshape(*vector.leading, -1)
        start = np.zeros(vector.leading)
        length = compact(values.length(vector).constant.astype(np.int64))
    allow(int(length.sum(dtype=float) * (outer.size // length.size)))

    if length.size == 1:  # the grid gains an axis
        steps = np.arange(length.item())
        counters = {name: array[..., None] for name, array in outer.counters.items()}
        counters[loop.counter] = start[..., None] + steps if listed is None else listed
        return Instances((*outer.shape, len(steps)), counters)

    lengths = np.broadcast_to(length, outer.shape).ravel()
    around = np.repeat(np.arange(outer.size), lengths)  # for each inner instance, its outer one
    first_inner = np.cumsum(lengths) - lengths
    steps = np.arange(len(around)) - first_inner[around]
    if listed is None:
        counter = np.broadcast_to(start, outer.shape).ravel()[around] + steps
    else:
        counter = np.broadcast_to(listed, outer.shape + listed.shape[-1:]).reshape(outer.size, -1)[around, steps]
    return Instances(around.shape, outer.at(around).counters | {loop.counter: counter})


def _in_order_of(target: Name, instances: Instances) -> Instances:
    """With the axes of a grid in the order of the indices on the left, so that the result needs no transposing."""
    counters = list(instances.counters)
    order = [index.name for index in target.indices or () if isinstance(index, Name) and index.name in counters]
    if instances.rank != len(counters) or sorted(order) != sorted(counters):
        return instances
    axes = [counters.index(name) for name in order]
    shape = tuple(instances.shape[axis] for axis in axes)
    return Instances(shape, {name: array.transpose(axes) for name, array in instances.counters.items()})
