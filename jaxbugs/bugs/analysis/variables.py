"""A model's arrays, cell by cell, and the instances of its statements."""

import math
from dataclasses import dataclass

import numpy as np

from jaxbugs.bugs.language.syntax import Name
from jaxbugs.bugs.symbolic.selection import compact
from jaxbugs.errors import InputError, element_label
from jaxbugs.model.supports import Shape

MAX_NODES = 200_000_000


@dataclass(frozen=True, eq=False)
class Variable:
    """A named array. Its cells are numbered from 0, last index fastest."""

    name: str
    shape: Shape
    in_data: bool
    from_data: bool  # it is in the data, or is computed from something that is
    values: np.ndarray  # (cell,): NaN unless known. A known NaN is the result of an invalid operation.
    known: np.ndarray  # (cell,): whether the data alone give it

    @property
    def size(self) -> int:
        return len(self.known)

    def label(self, cell: int) -> str:
        return element_label(self.name, np.unravel_index(cell, self.shape), 1)

    def all_cells(self) -> np.ndarray:
        return np.arange(self.size).reshape(self.shape)


@dataclass(frozen=True)
class Instances:
    """The runs of a statement through its loops: a grid where the bounds allow, and otherwise a flat list."""

    shape: Shape
    counters: dict[str, np.ndarray]  # each broadcasts to the shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def at(self, chosen: np.ndarray) -> "Instances":
        """The instances at these flat positions, in their shape."""
        index = np.unravel_index(chosen, self.shape) if self.shape else ()
        counters = {
            name: compact(np.asarray(np.broadcast_to(array, self.shape)[index]))
            for name, array in self.counters.items()
        }
        return Instances(chosen.shape, counters)

    def choose(self, mask: np.ndarray) -> np.ndarray:
        """The flat positions where the mask holds: as a grid if they form one."""
        mask = np.broadcast_to(mask, self.shape)
        axes = range(mask.ndim)
        is_used = [mask.any(tuple(other for other in axes if other != axis)) for axis in axes]
        grid = tuple(int(along.sum()) for along in is_used)
        chosen = np.flatnonzero(mask)
        return chosen.reshape(grid) if math.prod(grid) == len(chosen) else chosen

    def describe(self, offends: np.ndarray) -> str:
        """` where i = 3`, for the first instance at which a mask over them, and any further axes, holds."""
        first = np.unravel_index(offends.argmax(), offends.shape)[: self.rank]
        settings = [f"{name} = {np.broadcast_to(array, self.shape)[first]:g}" for name, array in self.counters.items()]
        return f" where {' and '.join(settings)}" if settings else ""


ONCE = Instances((), {})  # of a statement outside any loop


class Undecided(InputError):
    """Something is needed that the data have not settled. While a model is laid out, they may yet do so."""

    def __init__(self, name: Name, cell: str | None = None) -> None:
        """`cell` is the label of the value that is unknown. Without it, the variable has no shape yet."""
        self.has_shape = cell is not None
        if cell is None:
            message = f"{name.name} depends on itself: its definition is part of a cycle."
        else:
            message = (
                f"A range, or an index on the left, must be known from the data, but {cell} is not. Give it as data; "
                "to sum a random number of terms, multiply them by step()."
            )
        super().__init__(*name.place.error(message).args)

    def __reduce__(self) -> tuple[type, tuple]:
        return InputError, self.args
