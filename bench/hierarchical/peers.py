"""The raptors model in each peer. Arguments: output path, engine, form, seeds. Compile time is left out."""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

WARMUP, DRAWS, CHAINS = 500, 1000, 4
UPPER = ("theta.hat", "tau.theta", "theta", "tau.eps", "eps", "tau")
DATA = {name: np.array(value) for name, value in json.loads(Path("models/raptors/data.json").read_text()).items()}
DESIGN = np.column_stack([np.ones(95), DATA["temp"], DATA["wind"], DATA["temp"] * DATA["wind"]])
Sampler = Callable[[int], tuple[float, Any]]  # a seed to the seconds and the draws by name


def numpyro_model(centred: bool) -> Callable[[], None]:
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    numpyro.enable_x64()

    def effect(name: str, loc: Any, precision: Any, shape: tuple[int, ...]) -> Any:
        if centred:
            return numpyro.sample(name, dist.Normal(loc, precision**-0.5).expand(shape))
        value = loc + precision**-0.5 * numpyro.sample(f"z.{name}", dist.Normal().expand(shape))
        return numpyro.deterministic(name, value) if name in UPPER else value

    def model() -> None:
        mean = numpyro.sample("theta.hat", dist.Normal(0, 100).expand([4]))
        precision = numpyro.sample("tau.theta", dist.Gamma(0.01, 0.01).expand([4]))
        theta = effect("theta", mean[:, None], precision[:, None], (4, 15))
        eps = effect("eps", 0.0, numpyro.sample("tau.eps", dist.Gamma(0.01, 0.01)), (4,))
        eta = effect(
            "eta",
            DESIGN @ theta + eps[DATA["month"] - 1, None],
            numpyro.sample("tau", dist.Gamma(0.01, 0.01)),
            (95, 15),
        )
        numpyro.factor("y", jnp.sum(DATA["y"] * eta - jnp.exp(eta) * DATA["effort"][:, None]))

    return model


def on_threads(chain: Callable[[Any], Any]) -> Sampler:
    """One compiled chain, run on all cores: the quickest way that either JAX peer has on a CPU."""
    import jax

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()

    def sample(seed: int) -> tuple[float, Any]:
        keys = list(jax.random.split(jax.random.key(seed), CHAINS))
        began = time.perf_counter()
        with ThreadPoolExecutor(CHAINS) as pool:
            chains = list(pool.map(lambda key: jax.device_get(compiled(key)), keys))
        return time.perf_counter() - began, {name: np.stack([draws[name] for draws in chains]) for name in UPPER}

    return sample


def with_numpyro(centred: bool) -> Sampler:
    from numpyro.infer import MCMC, NUTS

    model = numpyro_model(centred)

    def chain(key: Any) -> Any:
        mcmc = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return {name: mcmc.get_samples()[name] for name in UPPER}

    return on_threads(chain)


def with_blackjax(centred: bool) -> Sampler:
    import blackjax
    import jax
    from blackjax.adaptation.base import get_filter_adapt_info_fn
    from numpyro.infer.util import initialize_model

    model = numpyro_model(centred)

    def chain(key: Any) -> Any:
        start_key, warmup_key, sampling_key = jax.random.split(key, 3)
        start, potential, constrain, _ = initialize_model(start_key, model)
        log_density = lambda position: -potential(position)  # noqa: E731
        warmup = blackjax.window_adaptation(blackjax.nuts, log_density, adaptation_info_fn=get_filter_adapt_info_fn())
        (state, tuned), _ = warmup.run(warmup_key, start.z, WARMUP)

        def step(state: Any, key: Any) -> Any:
            state, _ = blackjax.nuts(log_density, **tuned).step(key, state)
            return state, {name: constrain(state.position)[name] for name in UPPER}

        return jax.lax.scan(step, state, jax.random.split(sampling_key, DRAWS))[1]

    return on_threads(chain)


def with_nutpie(centred: bool) -> Sampler:
    import nutpie
    import pymc as pm

    def effect(name: str, loc: Any, precision: Any, shape: tuple[int, ...]) -> Any:
        if centred:
            return pm.Normal(name, loc, precision**-0.5, shape=shape)
        value = loc + precision**-0.5 * pm.Normal(f"z.{name}", shape=shape)
        return pm.Deterministic(name, value) if name in UPPER else value

    with pm.Model() as model:
        mean, precision = pm.Normal("theta.hat", 0, 100, shape=4), pm.Gamma("tau.theta", 0.01, 0.01, shape=4)
        theta = effect("theta", mean[:, None], precision[:, None], (4, 15))
        eps = effect("eps", 0.0, pm.Gamma("tau.eps", 0.01, 0.01), (4,))
        eta = effect("eta", DESIGN @ theta + eps[DATA["month"] - 1][:, None], pm.Gamma("tau", 0.01, 0.01), (95, 15))
        pm.Potential("y", (DATA["y"] * eta - pm.math.exp(eta) * DATA["effort"][:, None]).sum())
    compiled = nutpie.compile_pymc_model(model)

    def sample(seed: int) -> tuple[float, Any]:
        began = time.perf_counter()
        trace = nutpie.sample(
            compiled, draws=DRAWS, chains=CHAINS, seed=seed + 1, progress_bar=False, save_warmup=False
        )
        return time.perf_counter() - began, trace.posterior

    return sample


def with_jaxbugs(centred: bool) -> Sampler:
    import jaxbugs as jb
    from oracles.examples import load_example

    model, data, _ = load_example("raptors")
    jb.sample(model, data, seed=99)

    def sample(seed: int) -> tuple[float, Any]:
        began = time.perf_counter()
        fit = jb.sample(model, data, seed=seed)
        return time.perf_counter() - began, fit.draws

    return sample


if __name__ == "__main__":
    path, engine, form, *seeds = sys.argv[1:]
    sampler = globals()[f"with_{engine.lower()}"](form == "centred")
    results = {}
    for seed in seeds:
        seconds, draws = sampler(int(seed))
        results |= {f"{seed}/seconds": seconds, **{f"{seed}/{name}": np.asarray(draws[name]) for name in UPPER}}
    np.savez(path, **results)
