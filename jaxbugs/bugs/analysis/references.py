"""Which cells a name with indices stands for, in every instance of its statement."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.variables import MAX_NODES, Instances, Variable
from jaxbugs.bugs.language.syntax import Expression, Name
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.symbols import constant
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.model.supports import Shape

type Index = Value | Expression | None  # known from the data; open, since it depends on unknowns; or left empty


class Reference(NamedTuple):
    name: Name
    variable: Variable
    cells: np.ndarray  # the axes of the instances, then one for each open index, then the event's
    event: Shape = ()
    mask: np.ndarray | None = None  # of a ragged slice
    open_indices: tuple[Expression, ...] = ()  # each may pick any cell along its axis
    is_indexed_by_data: bool = False  # so that any pattern in its cells is an accident of this data set

    @property
    def trailing(self) -> tuple[int, ...]:
        """The axes of `cells` that one instance reads."""
        return tuple(range(-len(self.event) - len(self.open_indices), 0))

    @property
    def known(self) -> np.ndarray:
        return self.variable.known[self.cells]


def locate(name: Name, variable: Variable, indices: Sequence[Index], instances: Instances) -> Reference:
    """The cells that these indices pick. As in JAGS, an axis of length 1 is dropped."""
    shape = _shape_as_indexed(name, variable, len(indices))
    indices = indices or [None] * len(shape)
    picks = [
        index if isinstance(index, Value) else whole_axis(size, instances)
        for index, size in zip(indices, shape, strict=True)
    ]
    _refuse_too_many(name, picks)
    open_indices = {axis: index for axis, index in enumerate(indices) if index and not isinstance(index, Value)}
    sliced_axes = [axis for axis, pick in enumerate(picks) if axis not in open_indices and math.prod(pick.event) > 1]
    kept_axes = [*open_indices, *sliced_axes]

    cells = np.zeros((1,) * (instances.rank + len(kept_axes)), np.int64)
    mask = None
    for axis, (pick, size) in enumerate(zip(picks, shape, strict=True)):
        if len(pick.event) > 1:
            raise name.place.error("An index is a number or a vector, but this is a matrix.")
        _require_within(name, axis, pick.constant, size, instances)
        along_own_axis = tuple(pick.event[0] if other == axis else 1 for other in kept_axes)
        from_zero = pick.constant.astype(np.int64) - 1
        cells = cells * size + from_zero.reshape(pick.leading + along_own_axis)
        if pick.mask is not None:
            is_real = pick.mask.reshape(pick.mask.shape[: instances.rank] + along_own_axis)
            mask = is_real if mask is None else mask & is_real
    event = cells.shape[instances.rank + len(open_indices) :]
    return Reference(name, variable, cells, event, mask, tuple(open_indices.values()))


def whole_axis(size: int, instances: Instances) -> Value:
    """The index 1:size."""
    return Value(constant(np.arange(1, size + 1).reshape((1,) * instances.rank + (size,))), (size,))


def _shape_as_indexed(name: Name, variable: Variable, count: int) -> Shape:
    """Files do not keep axes of length 1, so those may come and go."""
    shape = variable.shape
    if count in (0, len(shape)):
        return shape
    long_axes = tuple(size for size in shape if size != 1)
    if len(long_axes) == count or (len(long_axes) < count and long_axes == shape[: len(long_axes)]):
        return long_axes + (1,) * (count - len(long_axes))
    raise name.place.error(f"{name.name} is written with {count} indices here, but it is {values.describe(shape)}.")


def _refuse_too_many(name: Name, picks: Sequence[Value]) -> None:
    instances = math.prod(np.broadcast_shapes(*(pick.leading for pick in picks)))
    if instances * math.prod(math.prod(pick.event) for pick in picks) > MAX_NODES:
        raise name.place.error(f"This reads more than {MAX_NODES:,} values over its loops, which is the limit.")


def _require_within(name: Name, axis: int, index: np.ndarray, size: int, instances: Instances) -> None:
    is_wrong = ~((index >= 1) & (index <= size) & (index == np.floor(index)))
    if not is_wrong.any():
        return
    found = index.flat[is_wrong.argmax()]
    if found < 1:
        remedy = "BUGS counts from 1."
    elif found > size:
        remedy = f"{name.name} has only {size} there. Check the loop's bounds against the data."
    else:
        remedy = "An index is a whole number."
    which = f"Index {axis + 1}" if len(name.indices or ()) > 1 else "The index"
    raise name.place.error(f"{which} of {name.name} is {found:g}{instances.describe(is_wrong)}. {remedy}")
