"""The discrete states of a compiled model, as the rest of jaxbugs sees them: typed blocks, and a few pure functions.

A model's functions find the values of its states in `p`, beside the parameters.
"""

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jaxbugs.model.supports import Shape

type _Values = Mapping[str, jax.Array]

_COUNT_FACTORS = (1.0, 0.5, 2.0)  # by which the counts of the first chains start from a typical one


class StateBlock(NamedTuple):
    shape: Shape
    dtype: str  # of whole numbers, or float64 for the real values of animals that were never seen
    is_sampled: bool  # so a chain holds it. Otherwise the density is free of it, and it is drawn afresh for each draw.

    @property
    def is_real(self) -> bool:
        return self.dtype == "float64"


@dataclass(frozen=True, eq=False)
class States:
    blocks: Mapping[str, StateBlock]
    # (p, data, key) to the blocks that are not sampled, drawn jointly given the data and everything in p.
    draw: Callable[[_Values, _Values, jax.Array], dict[str, jax.Array]]
    # (p, data, seed) to the sampled blocks, after a transition that keeps their distribution given the parameters.
    update: Callable[[_Values, _Values, jax.Array], dict[str, jax.Array]]


class Severity(enum.IntEnum):
    NOTE = enum.auto()
    FAULT = enum.auto()  # the fit is not to be trusted
    WIDEN = enum.auto()  # a fault that wider windows for the counts will cure


class Alarm(NamedTuple):
    """Something that a model looks for in every draw. Whether it was found is a statistic of the sampler."""

    name: str
    severity: Severity
    warning: str


def needs_wider_windows(alarms: Iterable[Alarm], statistics: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each data set, from statistics (data set..., chain, draw)."""
    flags = [statistics[alarm.name] for alarm in alarms if alarm.severity is Severity.WIDEN]
    return np.any(flags, (0, -2, -1)) if flags else np.zeros(statistics["lp"].shape[:-2], bool)


class StateRange(NamedTuple):
    """The values that a block of sampled states may take in one data set."""

    lower: np.ndarray
    upper: np.ndarray  # may be infinite
    typical_count: float  # of the data below the states
    is_real: bool = False

    def start(self, chain: int, generator: np.random.Generator) -> np.ndarray:
        """Chains start far apart, so that states which cannot move show as a disagreement.

        Chain 0 has everything present or alive, and counts like the data, which most models allow. Chain 1 is low,
        chain 2 high or, for two values, mixed, and the others are random. The first updates lead on from there.
        """
        if self.is_real:
            return generator.uniform(self.lower, self.upper)
        factor = _COUNT_FACTORS[chain] if chain < len(_COUNT_FACTORS) else 2 ** generator.uniform(-1, 1)
        if_unbounded = np.ceil(factor * self.typical_count)

        is_bounded = np.isfinite(self.upper)
        highest = np.where(is_bounded, self.upper, self.lower)
        at_random = self.lower + np.floor(generator.random(self.lower.shape) * (highest - self.lower + 1))
        high = np.where(highest - self.lower > 1, highest, at_random)
        if_bounded = (1.0, self.lower, high, at_random)[min(chain, 3)]
        return np.clip(np.where(is_bounded, if_bounded, if_unbounded), self.lower, self.upper)


def variable_of(block: str) -> str:
    """A block of parameters or states that is not simply a BUGS variable is named like `beta (line 7)`."""
    return block.partition(" (")[0]
