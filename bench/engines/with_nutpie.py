"""nutpie, with its "diag" or "low_rank" adaptation, calling the JAX density as its own JAX backend does.

That call costs more than a density compiled by Numba would, so its figures per gradient say more than its times.
"""

import time

import jax
import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bench.engines.density import Density
from bench.problem import CHAINS, DRAWS, Outcome, Problem, Sampler


def prepare(problem: Problem, variant: str) -> Sampler:
    density, began = Density(problem), time.perf_counter()
    compiled = jax.jit(jax.value_and_grad(density.log_prob)).lower(np.zeros(density.size)).compile()
    compiling = time.perf_counter() - began

    def log_density(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = compiled(position)
        return float(value), np.asarray(gradient)

    model = from_pyfunc(
        density.size,
        lambda: log_density,
        lambda *seeds: lambda position: {"position": position.copy()},
        [np.dtype(float)],
        [(density.size,)],
        ["position"],
        make_initial_point_fn=lambda seed: density.start(np.random.default_rng(seed)),
    )

    def sample(seed: int) -> Outcome:
        began = time.perf_counter()
        trace = nutpie.sample(
            model, draws=DRAWS, chains=CHAINS, cores=1, seed=seed, adaptation=variant or "diag", progress_bar=False
        )  # more threads only contend for Python's lock
        seconds = time.perf_counter() - began
        early, late = (float(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats"))
        share, divergences = early / (early + late), float(trace["sample_stats"]["diverging"].sum())
        draws = density.label(trace["posterior"]["position"].to_numpy())
        return Outcome(draws, share * seconds, (1 - share) * seconds, compiling, early + late, divergences)

    return sample
