"""What the gradient-based peers share: the density that jaxbugs samples, and the way back to named draws."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from bench.problem import CHAINS, NotApplicable, Outcome, Problem
from jaxbugs.errors import element_label
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request
from jaxbugs.sampling.programs import generate
from jaxbugs.threads import core_count


class Density:
    """None of this is counted in a peer's time."""

    def __init__(self, problem: Problem) -> None:
        bound = bind(problem.model, problem.data, Request(problem.monitor))
        if bound.structure.sampled_states:
            raise NotApplicable("it has discrete states that cannot be summed out")
        self.size, self.log_prob = bound.size, bound.unconstrained_log_prob
        self._names, self._first = problem.monitor, bound.structure.model.traits.first_index
        shared = jax.device_put(bound.unfilled), None
        self._generate = jax.jit(jax.vmap(lambda *draw: generate(bound.structure, self._names, shared, draw)))
        self._is_finite = jax.jit(lambda point: jax.numpy.isfinite(self.log_prob(point)))

    def start(self, random: np.random.Generator) -> np.ndarray:
        """Uniform between -2 and 2, as all the peers begin, and tried again until the density is finite."""
        return next(point for point in random.uniform(-2, 2, (100, self.size)) if self._is_finite(point))

    def label(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        rows = positions.reshape(-1, self.size)
        values = self._generate(rows, {}, np.random.default_rng(0).integers(0, 2**64, len(rows), np.uint64))
        return {
            element_label(name, cell, self._first): array[:, *cell].reshape(positions.shape[:2])
            for name, array in zip(self._names, map(np.asarray, values), strict=True)
            for cell in np.ndindex(array.shape[1:])
        }

    def run_chains(
        self, seed: int, warm_up: Callable[..., Any], sample: Callable[..., Any], compiling: float
    ) -> Outcome:
        """A thread a core, which is the quickest way that a JAX peer has on a CPU.

        `warm_up(key, start)` gives a state and its gradients; `sample(state)` positions, gradients and divergences.
        """
        random = np.random.default_rng(seed)
        lanes = [(key, self.start(random)) for key in jax.random.split(jax.random.PRNGKey(seed), CHAINS)]
        with ThreadPoolExecutor(core_count()) as pool:
            began = time.perf_counter()
            states, spent = zip(*pool.map(lambda lane: jax.block_until_ready(warm_up(*lane)), lanes), strict=True)
            warmed = time.perf_counter()
            positions, steps, diverged = zip(
                *pool.map(lambda state: jax.device_get(sample(state)), states), strict=True
            )
            ended = time.perf_counter()
        gradients = np.sum(spent) + np.sum(steps)
        draws = self.label(np.stack(positions))
        return Outcome(draws, warmed - began, ended - warmed, compiling, gradients, np.sum(diverged))
