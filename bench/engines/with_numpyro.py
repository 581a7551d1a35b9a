"""NumPyro's NUTS with a "diagonal" or a "dense" metric. One compiled program serves warm-up and sampling."""

import time
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from bench.engines.density import Density
from bench.problem import DRAWS, WARMUP, Problem, Sampler


def prepare(problem: Problem, variant: str) -> Sampler:
    density, began = Density(problem), time.perf_counter()
    initialise, transition = hmc(lambda position: -density.log_prob(position), algo="NUTS")

    def step(state: Any, _: None) -> Any:
        state = transition(state)
        return state, (state.z, state.num_steps, state.diverging)

    begin = jax.jit(lambda key, start: initialise(start, WARMUP, dense_mass=variant == "dense", rng_key=key))
    state = begin(jax.random.PRNGKey(0), np.zeros(density.size))
    advance = jax.jit(lambda state: jax.lax.scan(step, state, length=WARMUP)).lower(state).compile()
    compiling = time.perf_counter() - began

    def warm_up(key: Any, start: np.ndarray) -> Any:
        state, (_, steps, _) = advance(begin(key, start))
        return state, np.sum(np.asarray(steps))

    def sample(state: Any) -> Any:
        parts = []
        for _ in range(DRAWS // WARMUP):
            state, part = advance(state)
            parts.append(part)
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    return lambda seed: density.run_chains(seed, warm_up, sample, compiling)
