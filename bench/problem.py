"""What a model gives to a comparison of engines, and what an engine gives back."""

import importlib
import runpy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import jaxbugs as jb
from oracles.monte_carlo import Node

CHAINS, WARMUP, DRAWS = 4, 500, 1000  # of the peers


class JagsJob(NamedTuple):
    text: str
    inits: Mapping[str, Any] | None = None
    burn_in: int = 1000
    iterations: int = 10_000  # a chain, after that


@dataclass(frozen=True)
class Problem:
    model: jb.Model
    data: Mapping[str, Any]
    reference: Mapping[str, Node]  # by label, counted as the model counts
    heavy_tailed: Collection[str] = ()  # labels whose moments are not compared
    also_timed: Collection[str] = ()  # labels that have no reference, but count for the least ESS
    inits: Sequence[Mapping[str, Any]] = ()  # for jaxbugs
    jags: JagsJob | None = None

    @property
    def labels(self) -> list[str]:
        return [*self.reference, *self.also_timed]

    @property
    def monitor(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label.partition("[")[0] for label in self.labels))


class Outcome(NamedTuple):
    draws: Mapping[str, np.ndarray]  # by label, as (chain, draw)
    warmup: float  # seconds, as are the next two
    sampling: float
    compile: float = 0.0
    gradients: float = np.nan  # of all chains, warm-up included
    divergences: float = np.nan
    converged: bool | None = None  # the engine's own verdict, if it gives one
    gigabytes: float | None = None  # if it runs outside this process


Sampler = Callable[[int], Outcome]  # of a seed


class NotApplicable(Exception):
    """An engine cannot run this kind of model."""


def load(source: str) -> dict[str, Any]:
    """The names in a Python file or a module."""
    return runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
