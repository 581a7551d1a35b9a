"""BlackJAX's NUTS with window adaptation of a "diagonal" or a "dense" metric."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import blackjax
import jax
import numpy as np
from blackjax.adaptation.base import get_filter_adapt_info_fn

from bench.engines.density import Density
from bench.problem import DRAWS, WARMUP, Problem, Sampler


def prepare(problem: Problem, variant: str) -> Sampler:
    density, began = Density(problem), time.perf_counter()

    def warm_up(key: Any, start: Any) -> Any:
        own_key, key = jax.random.split(key)
        (state, tuned), record = blackjax.window_adaptation(
            blackjax.nuts,
            density.log_prob,
            is_mass_matrix_diagonal=variant != "dense",
            adaptation_info_fn=get_filter_adapt_info_fn(info_keys={"num_integration_steps"}),
        ).run(own_key, start, WARMUP)
        return (key, state, tuned), record.info.num_integration_steps.sum()

    def sample(warmed: Any) -> Any:
        key, state, tuned = warmed

        def step(state: Any, key: Any) -> Any:
            state, info = blackjax.nuts(density.log_prob, **tuned).step(key, state)
            return state, (state.position, info.num_integration_steps, info.is_divergent)

        return jax.lax.scan(step, state, jax.random.split(key, DRAWS))[1]

    lowered = jax.jit(warm_up).lower(jax.random.PRNGKey(0), np.zeros(density.size))
    with ThreadPoolExecutor(1) as pool:  # the two programs compile side by side
        first = pool.submit(lowered.compile)
        programs = jax.jit(sample).lower(lowered.out_info[0]).compile(), first.result()
    compiling = time.perf_counter() - began
    return lambda seed: density.run_chains(seed, programs[1], programs[0], compiling)
