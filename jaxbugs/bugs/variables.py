"""A model's arrays, cell by cell, and the turns of its loops."""

import math
from dataclasses import dataclass, field

import numpy as np

from jaxbugs.bugs.selection import compact
from jaxbugs.errors import element_label
from jaxbugs.model.supports import Shape

MAX_NODES = 200_000_000


class Undecided(Exception):
    """Something is needed that the data have not settled, or not yet."""


@dataclass(eq=False)
class Variable:
    name: str
    shape: Shape
    in_data: bool
    from_data: bool = False  # its values come from the data, if only through other nodes
    span: tuple[float, float] | None = None  # of the values of its discrete states
    # Each of these is flat.
    values: np.ndarray = field(init=False)
    known: np.ndarray = field(init=False)  # from the data alone
    owner: np.ndarray = field(init=False)  # the number of the relation that defines the cell, or -1

    def __post_init__(self) -> None:
        size = math.prod(self.shape)
        self.values, self.known, self.owner = np.full(size, np.nan), np.zeros(size, bool), np.full(size, -1, np.int32)

    def label(self, cell: int) -> str:
        return element_label(self.name, np.unravel_index(cell, self.shape), 1)

    def all_cells(self) -> np.ndarray:
        return np.arange(len(self.known)).reshape(self.shape)


@dataclass(frozen=True)
class Turns:
    """Of a nest of loops: a grid where the bounds allow, and otherwise a flat list."""

    shape: Shape
    counters: dict[str, np.ndarray]  # each broadcasts to the shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, chosen: np.ndarray) -> "Turns":
        """The turns at these flat positions, in their shape."""
        index = np.unravel_index(chosen, self.shape) if self.shape else ()
        return Turns(
            chosen.shape,
            {
                name: compact(np.asarray(np.broadcast_to(array, self.shape)[index]))
                for name, array in self.counters.items()
            },
        )

    def choose(self, mask: np.ndarray) -> np.ndarray:
        """The flat positions where the mask holds: as a grid if they form one."""
        mask = np.broadcast_to(mask, self.shape)
        used = [mask.any(tuple(other for other in range(mask.ndim) if other != axis)) for axis in range(mask.ndim)]
        grid = tuple(int(along.sum()) for along in used)
        chosen = np.flatnonzero(mask)
        return chosen.reshape(grid) if math.prod(grid) == len(chosen) else chosen

    def describe(self, offends: np.ndarray) -> str:
        """` where i = 3`, for the first turn at which a mask over the turns, and any further axes, holds."""
        first = np.unravel_index(offends.argmax(), offends.shape)[: len(self.shape)]
        settings = [f"{name} = {np.broadcast_to(array, self.shape)[first]:g}" for name, array in self.counters.items()]
        return f" where {' and '.join(settings)}" if settings else ""
