"""Summaries over draws, for each of many cells, that see a chunk of draws at a time and hold little."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np

from jaxbugs.errors import require_probability, unknown_name
from jaxbugs.results.diagnostics import hdi_width, shortest_interval
from jaxbugs.threads import thread_map

_HELD_VALUES = 2**26  # beyond this, cells are taken in several passes
_BLOCK_VALUES = 2**16  # small enough to stay in cache
_RUN_DRAWS, _RUN_VALUES = 48, 2**22
INTERVALS = ("equal_tailed", "hdi")


class Reducer(Protocol):
    def add(self, values: np.ndarray) -> None:
        """Take in (cell, draw)."""

    def result(self) -> np.ndarray:
        """As (cell, figure)."""


def reduce_draws(
    chunks: Callable[[], Iterable[np.ndarray]], make: Callable[[], list[Reducer]], held: int = 1
) -> np.ndarray:
    """The figures of all the reducers that `make` gives, as (figure, cell). They hold `held` values a cell."""

    def feed(task: tuple[list[np.ndarray], list[Reducer]]) -> None:
        values = np.ascontiguousarray(np.concatenate(task[0], 1))
        with np.errstate(all="ignore"):
            for reducer in task[1]:
                reducer.add(values)

    def finish(reducers: list[Reducer]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.hstack([reducer.result() for reducer in reducers])

    results: list[np.ndarray] = []
    done, cells = 0, math.inf
    while done < cells:
        blocks: list[tuple[slice, list[Reducer]]] = []
        for run in _runs(chunks()):
            if not blocks:
                cells = len(run[0])
                end = min(cells, done + max(1, _HELD_VALUES // held))
                step = max(1, _BLOCK_VALUES // max(len(run) * run[0].shape[1], held // 8))
                blocks = [(slice(first, min(first + step, end)), make()) for first in range(done, end, step)]
            thread_map(feed, [([chunk[span] for chunk in run], reducers) for span, reducers in blocks])
        results += thread_map(finish, [reducers for _, reducers in blocks])
        done = blocks[-1][0].stop
    return np.concatenate(results).T


def _runs(chunks: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Wide chunks hold few draws, along which NumPy is slow, so several are taken together."""
    remaining = iter(chunks)
    for first in remaining:
        yield [first, *itertools.islice(remaining, min(_RUN_DRAWS // first.shape[1], _RUN_VALUES // first.size))]


class Moments:
    """The mean, and the variance with n - 1."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def add(self, values: np.ndarray) -> None:
        count, mean = values.shape[1], values.mean(1)
        offsets, gap = values - mean[:, None], mean - self.mean
        self.squares += np.vecdot(offsets, offsets) + gap**2 * (self.count * count / (self.count + count))
        self.count += count
        self.mean += gap * (count / self.count)

    def result(self) -> np.ndarray:
        return np.column_stack([self.mean, self.squares / np.float64(self.count - 1)])


class LogSum:
    """The log of the sum of exp."""

    def __init__(self) -> None:
        self.total = np.array([-np.inf])

    def add(self, values: np.ndarray) -> None:
        top = values.max(1)
        scaled = values - top[:, None]
        self.total = np.logaddexp(self.total, top + np.log(np.exp(scaled, out=scaled).sum(1)))

    def result(self) -> np.ndarray:
        return self.total[:, None]


class Largest:
    """The `keep` largest values, in order. The others go to `rest`."""

    def __init__(self, keep: int, rest: Reducer | None = None) -> None:
        self.keep, self.rest = keep, rest
        self.buffer, self.filled = np.empty((0, 0)), 0

    @staticmethod
    def held(keep: int) -> int:
        return keep + keep // 2 + 8

    def add(self, values: np.ndarray) -> None:
        if not self.buffer.size:
            self.buffer = np.empty((len(values), max(self.held(self.keep), self.keep + values.shape[1])))
        if self.filled + values.shape[1] > self.buffer.shape[1]:
            self._evict()
        if (room := self.buffer.shape[1] - self.filled) < values.shape[1]:
            self.add(values[:, :room])
            self.add(values[:, room:])
            return
        # Negated, so that a partition leaves the kept ones at the front.
        np.negative(values, out=self.buffer[:, self.filled : self.filled + values.shape[1]])
        self.filled += values.shape[1]

    def _evict(self) -> None:
        if self.filled > self.keep:
            self.buffer[:, : self.filled].partition(self.keep - 1)
            if self.rest:
                self.rest.add(-self.buffer[:, self.keep : self.filled])
            self.filled = self.keep

    def result(self) -> np.ndarray:
        self._evict()
        return np.sort(-self.buffer[:, : self.filled])


class Band:
    """The ends of an interval that holds `probability` of `count` draws."""

    def __init__(self, count: int, probability: float, interval: str) -> None:
        if interval not in INTERVALS:
            raise unknown_name("interval", interval, INTERVALS)
        self.is_hdi = interval == "hdi"
        self.place = (1 - require_probability("probability", probability)) / 2 * (count - 1)
        keep = count - hdi_width(count, probability) if self.is_hdi else math.ceil(self.place) + 1
        self.low, self.high, self.held = Largest(keep), Largest(keep), 2 * Largest.held(keep)

    def add(self, values: np.ndarray) -> None:
        self.low.add(-values)
        self.high.add(values)

    def result(self) -> np.ndarray:
        lowest, highest = -self.low.result()[:, ::-1], self.high.result()
        if self.is_hdi:
            return shortest_interval(lowest, highest)
        inner, outer = math.ceil(self.place), math.floor(self.place)
        ends = (lowest, highest[:, ::-1])
        return np.column_stack([end[:, outer] + self.place % 1 * (end[:, inner] - end[:, outer]) for end in ends])


def mean_and_band(
    chunks: Callable[[], Iterable[np.ndarray]], count: int, probability: float, interval: str
) -> np.ndarray:
    """The mean, variance, lower end and upper end of each cell."""
    held = Band(count, probability, interval).held
    return reduce_draws(chunks, lambda: [Moments(), Band(count, probability, interval)], held)
