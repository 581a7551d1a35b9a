"""The species workload in each engine, from data in memory to a table of means and sds, compile included.

Arguments: output path, engine, likelihood, number of species, and how the engine is set up.
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bench.harness import peak_gigabytes
from bench.species.accuracy import CHECKED
from oracles.species import jaxbugs_model, log_density_of, simulate

WARMUP, DRAWS, CHAINS = 300, 1000, 4
JAGS_MODEL = """model {
  for (k in 1:4) { beta[k] ~ dnorm(0, 0.04) }
  for (i in 1:length(y)) { log(mu[i]) <- inprod(X[i, ], beta) %s }
  %s
}"""
JAGS_PARTS = {
    "poisson": ("\ny[i] ~ dpois(mu[i])", ""),
    "negative_binomial": (
        "\ny[i] ~ dnegbin(size / (size + mu[i]), size)",
        "log_size ~ dnorm(0, 1 / 2.25)\nsize <- exp(log_size)",
    ),
}


def map_chains(chain: Callable[..., Any], likelihood: str, counts: np.ndarray, layout: str) -> np.ndarray:
    """Every chain of every species: under `lax.map` in blocks on all cores, or under one vmap."""
    import jax

    lanes = np.repeat(counts.astype(float), CHAINS, 0)
    starts = np.random.default_rng(0).uniform(-0.1, 0.1, (len(lanes), 4 + (likelihood != "poisson")))
    starts[:, 0] += np.log(lanes.mean(1) + 0.01)
    arguments = jax.random.split(jax.random.PRNGKey(0), len(lanes)), lanes, starts
    if layout == "vmap":
        draws = np.asarray(jax.jit(jax.vmap(chain))(*arguments))
    else:
        width = np.gcd(len(lanes), 40)
        blocks = [[array[first : first + width] for array in arguments] for first in range(0, len(lanes), width)]
        compiled = jax.jit(lambda block: jax.lax.map(lambda lane: chain(*lane), block)).lower(blocks[0]).compile()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            draws = np.concatenate(list(pool.map(lambda block: np.asarray(compiled(block)), blocks)))
    return draws.reshape(len(counts), CHAINS, DRAWS, -1)


def with_blackjax(likelihood: str, design: np.ndarray, counts: np.ndarray, layout: str) -> np.ndarray:
    import blackjax
    import jax
    from blackjax.adaptation.base import get_filter_adapt_info_fn

    log_density = log_density_of(likelihood, design)

    def chain(key: Any, y: Any, start: Any) -> Any:
        warmup_key, sampling_key = jax.random.split(key)
        target = lambda position: log_density(y, position)  # noqa: E731
        warmup = blackjax.window_adaptation(
            blackjax.nuts, target, is_mass_matrix_diagonal=False, adaptation_info_fn=get_filter_adapt_info_fn()
        )
        (state, tuned), _ = warmup.run(warmup_key, start, WARMUP)

        def step(state: Any, key: Any) -> Any:
            state, _ = blackjax.nuts(target, **tuned).step(key, state)
            return state, state.position

        return jax.lax.scan(step, state, jax.random.split(sampling_key, DRAWS))[1]

    return map_chains(chain, likelihood, counts, layout)


def with_numpyro(likelihood: str, design: np.ndarray, counts: np.ndarray, layout: str) -> np.ndarray:
    import jax
    from numpyro.infer.hmc import hmc

    log_density = log_density_of(likelihood, design)

    def chain(key: Any, y: Any, start: Any) -> Any:
        initialise, transition = hmc(lambda position: -log_density(y, position), algo="NUTS")

        def step(state: Any, _: None) -> Any:
            state = transition(state)
            return state, state.z

        state = initialise(start, WARMUP, dense_mass=True, rng_key=key)
        return jax.lax.scan(step, state, length=WARMUP + DRAWS)[1][WARMUP:]

    return map_chains(chain, likelihood, counts, layout)


def with_nutpie(likelihood: str, design: np.ndarray, counts: np.ndarray, layout: str) -> np.ndarray:
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        y, mean = pm.Data("y", counts[0]), pm.math.exp(design @ pm.Normal("beta", 0, 5, shape=4))
        if likelihood == "poisson":
            pm.Poisson("counts", mean, observed=y)
        else:
            pm.NegativeBinomial("counts", mu=mean, alpha=pm.math.exp(pm.Normal("log_size", 0, 1.5)), observed=y)
    compiled, fits = nutpie.compile_pymc_model(model), []
    COMPILED.append(time.perf_counter())
    for y in counts:
        trace = nutpie.sample(compiled.with_data(y=y), draws=DRAWS, chains=CHAINS, seed=1, progress_bar=False)
        fits.append(np.dstack([trace.posterior[variable.name] for variable in model.free_RVs]))
    return np.stack(fits)


def with_jags(likelihood: str, design: np.ndarray, counts: np.ndarray, layout: str) -> np.ndarray:
    from oracles.jags import run_jags

    text, names = JAGS_MODEL % JAGS_PARTS[likelihood], ["beta", *["log_size"] * (likelihood != "poisson")]
    COMPILED.append(time.perf_counter())
    runs = (run_jags(text, {"X": design, "y": y}, names, draws=DRAWS, burn_in=500, glm=layout == "glm") for y in counts)
    return np.stack([np.dstack(list(draws.values())) for _, draws in runs])


def with_jaxbugs(likelihood: str, design: np.ndarray, counts: np.ndarray, layout: str) -> dict[str, np.ndarray]:
    import jaxbugs as jb

    data_sets = {f"species {number}": {"y": y} for number, y in enumerate(counts)}
    with tempfile.TemporaryDirectory() as folder:
        output = folder if layout == "folder" else None
        vectorize = True if layout == "vmap" else None
        fits = jb.sample_batch(
            jaxbugs_model(likelihood), data_sets, shared={"X": design}, seed=1, output=output, vectorize=vectorize
        )
        table = fits.summary().groupby("data_set", sort=False)
        FINISHED.append(time.perf_counter())
        first = [np.moveaxis(fits[name].elements(), 0, -1)[:, :DRAWS] for name in list(data_sets)[:CHECKED]]
    return {
        "ess": table["ess_bulk"].min().to_numpy(),
        "converged": table["converged"].all().to_numpy(),
        "first": np.stack(first),
    }


COMPILED: list[float] = []  # when an engine that is timed on a subset had done what it does only once
FINISHED: list[float] = []

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, engine, likelihood, species, layout = sys.argv[1:]
    design, counts = simulate(int(species))
    import jaxbugs.results.diagnostics as diagnostics  # imports are not timed

    for module in {"BlackJAX": ["blackjax"], "NumPyro": ["numpyro"], "nutpie": ["nutpie", "pymc"]}.get(engine, []):
        __import__(module)
    began = time.perf_counter()
    cpu_began = time.process_time()
    result = globals()[f"with_{engine.lower()}"](likelihood, design, counts, layout)
    cpu_seconds = time.process_time() - cpu_began
    if isinstance(result, np.ndarray):
        draws, result = result, {"first": result[:CHECKED], "means": result.mean((1, 2)), "sds": result.std((1, 2))}
        FINISHED.append(time.perf_counter())  # the peers get their ESS and R-hat for nothing
        table = diagnostics.tabulate({"all": draws})["all"]
        ess, tail, rhat = (table[..., diagnostics.COLUMNS.index(name)] for name in ("ess_bulk", "ess_tail", "rhat"))
        result |= {
            "ess": np.nan_to_num(ess.min(1)),
            "converged": np.all((np.minimum(ess, tail) >= 400) & (rhat < 1.01), 1),
        }
    once = COMPILED[0] - began if COMPILED else 0.0
    peak = peak_gigabytes()
    np.savez(path, seconds=FINISHED[0] - began, cpu_seconds=cpu_seconds, once=once, gigabytes=peak, **result)
