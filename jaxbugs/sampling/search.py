"""Ascents from scattered starts, which look for the modes of each data set's posterior.

All random numbers are hashes of a data set's own seed, so its starts do not depend on the others in the cohort.
Arrays are (data set, row, ...).
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxbugs import noise
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.structure import Block
from jaxbugs.sampling.ascent import FIRST_LOG_SPREAD, Start
from jaxbugs.sampling.cohort import Cohort, take
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.kernels.base import State
from jaxbugs.sampling.scatter import COORDINATE, PRIOR, VALUE

NEAR_ZERO = 2.0  # how far such a start lies from zero, in each unconstrained coordinate
_ASCENT_EVALUATIONS = 100

# For each wide start, the probabilities that a parameter is put near zero, by its prior, or by the data.
_WIDE_STARTS = np.array([[0, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.34, 0.33, 0.33]])
_CANDIDATES = 8  # of which each wide start is the best
_MANY_EFFECTS = 16  # from which random effects follow their prior, and never the data


class Ends(NamedTuple):
    """Where ascents ended. One that found no finite density, or was not run, has a log density of -inf."""

    state: State
    log_spread: np.ndarray  # (data set, row, coordinate)
    chain: np.ndarray  # (data set, row): whose sampled states the density was given

    @property
    def log_mass(self) -> np.ndarray:
        """Of the mode around each end, roughly and up to a constant: its height times its volume."""
        return self.state.log_density + self.log_spread.sum(-1)

    def pick(self, rows: np.ndarray) -> "Ends":
        """For each data set, its own `rows` (data set, row)."""
        data_sets = np.arange(len(rows))[:, None]
        return jax.tree.map(lambda array: array[data_sets, rows], self)


def join[Rows](parts: Sequence[Rows]) -> Rows:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, 1), *parts)


class Search:
    def __init__(
        self, engine: Engine, cohort: Cohort, bounds: Sequence[BoundModel], seeds: np.ndarray, with_gradient: bool
    ) -> None:
        """`seeds` has one for each data set."""
        self.engine = engine
        self.structure = engine.structure
        self.cohort = cohort
        self.seeds = seeds
        self.with_gradient = with_gradient
        self.evaluations = np.zeros(cohort.size, np.int64)  # so far
        self._ranges, self._range_counts = _data_ranges(bounds)
        self.has_data_scale = self._range_counts > 0

    def evaluate(self, position: np.ndarray, chain: np.ndarray, wanted: np.ndarray) -> Ends:
        """The `wanted` rows of `position`, as they stand."""
        return self.run(position, COORDINATE, 0.0, chain, wanted, stream(self.seeds, 0))

    def ascend(
        self, position: np.ndarray, scale: np.ndarray | float, chain: np.ndarray, wanted: np.ndarray, seeds: np.ndarray
    ) -> Ends:
        """Ascents from the `wanted` rows of `position`, with `scale` as in `Start`. They need a gradient to move."""
        can_move = np.broadcast_to(scale, position.shape).any(-1) & self.with_gradient
        evaluations = wanted * np.where(can_move, _ASCENT_EVALUATIONS, 1)
        return self.run(position, COORDINATE, scale, chain, evaluations, seeds)

    def run(
        self,
        position: np.ndarray,
        source: np.ndarray,
        scale: np.ndarray | float,
        chain: np.ndarray,
        evaluations: np.ndarray,
        seeds: np.ndarray,
    ) -> Ends:
        """Ascents from starts with these fields, broadcast to `position`, each given the sampled states of its `chain`.

        Data sets and rows that ask for no evaluations take no lanes.
        """
        shape = position.shape[:2]
        chain = np.broadcast_to(chain, shape)
        starts = Start(
            position=position,
            source=np.broadcast_to(source, position.shape),
            scale=np.broadcast_to(scale, position.shape).astype(float),
            seed=noise.branch(seeds[:, None], np.arange(shape[1])),
            evaluations=np.broadcast_to(evaluations, shape).astype(np.int64),
        )
        self.evaluations += starts.evaluations.sum(1)
        state = State(position=position.copy(), log_density=np.full(shape, -np.inf), gradient=np.zeros(position.shape))
        log_spread = np.full(position.shape, FIRST_LOG_SPREAD)
        data_sets = np.flatnonzero(starts.evaluations.any(1))
        rows = np.flatnonzero(starts.evaluations.any(0))
        if data_sets.size:
            busy = np.ix_(data_sets, rows)
            cohort = take(self.cohort, starts.evaluations.any(1))
            discrete = {
                name: states[data_sets[:, None], chain[busy]] for name, states in self.cohort.state.discrete.items()
            }
            ends = self.engine.ascend(
                cohort, jax.tree.map(lambda array: array[busy], starts), discrete, self.with_gradient
            )
            targets = jax.tree.leaves((state, log_spread))
            for array, found in zip(targets, jax.tree.leaves((ends.state, ends.log_spread)), strict=True):
                array[busy] = found
        return Ends(state=state, log_spread=log_spread, chain=chain)

    def near_zero(self, rows: int, radius: float, seeds: np.ndarray) -> np.ndarray:
        """Positions within `radius` of zero."""
        position = radius * (2 * uniform(seeds, rows, self.structure.size) - 1)
        position[:, 1::2] = -position[:, :-1:2]  # mirrored pairs cannot all fall on one side
        return position

    def ascend_from_afar(self, wanted: np.ndarray) -> Ends:
        """Ascents from wide starts. Each is the best of a few, since most draws from a vague prior are useless."""
        count = len(_WIDE_STARTS)
        seeds = stream(self.seeds, 1)
        position, source = self._draw_widely(np.repeat(_WIDE_STARTS, _CANDIDATES, 0), stream(seeds, 0))
        chain = np.repeat(np.arange(count), _CANDIDATES) % self.cohort.seeds.shape[1]
        candidates = self.run(position, source, 0.0, chain, wanted[:, None], stream(seeds, 1))
        heights = candidates.state.log_density.reshape(-1, count, _CANDIDATES)
        best = candidates.pick(heights.argmax(-1) + _CANDIDATES * np.arange(count))
        is_finite = np.isfinite(best.state.log_density)
        return self.ascend(best.state.position, 1.0, best.chain, is_finite, stream(seeds, 2))

    def _draw_widely(self, probabilities: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions and sources of starts, one a row of `probabilities`. A parameter's cells share a source."""
        rows = len(probabilities)
        blocks = list(self.structure.blocks.values())
        owner = np.empty(self.structure.size, int)
        for number, block in enumerate(blocks):
            owner[block.span] = number
        are_effects = np.array([has_many_effects(block) for block in blocks])

        lots = uniform(stream(seeds, 0), rows, len(blocks))
        is_near_zero = lots < probabilities[:, :1]
        follows_data = (lots > 1 - probabilities[:, 2:]) & ~are_effects & self.has_data_scale[:, None, None]
        source = np.select([is_near_zero, follows_data], [COORDINATE, VALUE], PRIOR)[..., owner]

        shares = uniform(stream(seeds, 1), rows, self.structure.size)
        range_lots = uniform(stream(seeds, 2), rows, len(blocks))[..., owner]
        options = [NEAR_ZERO * (2 * shares - 1), self.within_data(range_lots, shares)]
        return np.select([source == COORDINATE, source == VALUE], options, logit(shares)), source

    def within_data(self, lots: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Values that lie `shares` of the way through a range of the data, which `lots` picks. Both are in (0, 1)."""
        data_sets = np.arange(len(lots)).reshape(-1, *[1] * (lots.ndim - 1))
        ranges = self._ranges[data_sets, (lots * self._range_counts[data_sets]).astype(int)]
        return ranges[..., 0] + shares * (ranges[..., 1] - ranges[..., 0])


def has_many_effects(block: Block) -> bool:
    return block.centring_span is not None and block.span.stop - block.span.start >= _MANY_EFFECTS


def _data_ranges(bounds: Sequence[BoundModel]) -> tuple[np.ndarray, np.ndarray]:
    """The ranges of those arrays of data that extend beyond the starts near zero.

    Returns (data set, range, lower or upper end), padded with zeros, and how many each data set has.
    """
    # What the model computes from its data, or holds itself, counts too. Whole numbers there are mostly indices.
    held = [np.asarray(array) for array in bounds[0].structure.graph.jaxpr.consts if array.dtype == float]
    found = []
    for bound in bounds:
        bound = bound.unpadded or bound
        given = [array for array in bound.data.values() if array.dtype.kind in "iuf"]
        computed = [array for array in bound.unfilled.inputs.values() if array.dtype.kind == "f"]
        numbers = (array[np.isfinite(array)] for array in (*given, *computed, *held))
        extremes = {(float(array.min()), float(array.max())) for array in numbers if array.size}
        found.append(sorted((low, high) for low, high in extremes if low < high and max(-low, high) > NEAR_ZERO))
    counts = np.array([len(ranges) for ranges in found])
    table = np.zeros((len(found), max(counts.max(), 1), 2))
    for rows, ranges in zip(table, found, strict=True):
        rows[: len(ranges)] = np.reshape(ranges, (-1, 2))
    return table, counts


def stream(seeds: np.ndarray, *path: int) -> np.ndarray:
    """New seeds, one a data set, for the purpose that `path` numbers."""
    for number in path:
        seeds = noise.branch(seeds, np.array([number + 1]))
    return seeds


def uniform(seeds: np.ndarray, *shape: int) -> np.ndarray:
    """(data set, *shape), strictly between 0 and 1. `noise.uniform` would compile a program for each shape."""
    bits = noise.branch(seeds[:, None], np.arange(1, 1 + np.prod(shape)))
    return (((bits >> np.uint64(12)) + 0.5) * 2.0**-52).reshape(-1, *shape)


def logit(share: np.ndarray) -> np.ndarray:
    return np.log(share / (1 - share))
