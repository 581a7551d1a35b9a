"""Microseconds a gradient, inside a compiled loop, of each BUGS example and of its twin in jaxbugs or NumPyro."""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import jaxbugs as jb
from jaxbugs.model import density
from jaxbugs.sampling.placement import Program, place
from oracles.examples import ROOT, load_example


def timer(log_density: Callable[[Any, Any], Any], arrays: Any, size: int) -> Callable[[], float]:
    """Compiled as the sampler's own loop is."""

    def loop(arrays: Any, lane: tuple[Any, Any]) -> Any:
        def step(_: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            value, gradient = jax.value_and_grad(log_density, 1)(arrays, carry[0])
            return carry[0] + 1e-20 * gradient, carry[1] + value

        return jax.lax.fori_loop(0, lane[1], step, (lane[0], 0.0))

    count = 3000 if size > 50 else 50_000
    shared, lanes = (
        jax.tree.map(lambda array: np.asarray(array)[None], arrays),
        (np.full((1, 1, size), 0.1), np.full((1, 1), count)),
    )
    program = Program(place(tuple(jax.devices("cpu")), False, 1), loop, shared, lanes, cost=1).ready()

    def microseconds() -> float:
        began = time.perf_counter()
        program(shared, lanes)
        return 1e6 * (time.perf_counter() - began) / count

    return microseconds


def in_jaxbugs(model: jb.Model, data: dict) -> Callable[[], float]:
    bound = model.bind(data)
    return timer(
        lambda arrays, position: density.free_log_prob(bound.structure, arrays, position), bound.arrays, bound.size
    )


def in_numpyro(name: str, data: dict) -> Callable[[], float]:
    import numpyro
    from numpyro import distributions as d
    from numpyro.infer.util import initialize_model, potential_energy

    from bench.hierarchical.peers import numpyro_model

    def flat(name: str) -> Any:
        return numpyro.sample(name, d.ImproperUniform(d.constraints.real, (), ()))

    def dugongs(data: dict) -> None:
        mean = flat("alpha") - flat("beta") * numpyro.sample("gamma", d.Uniform(0.5, 1)) ** data["x"]
        numpyro.sample("y", d.Normal(mean, numpyro.sample("sigma", d.Uniform(0.01, 100))), obs=data["y"])

    def dugongs_logistic(data: dict) -> None:
        age = jnp.log(data["x"])
        numpyro.sample("z", d.Bernoulli(logits=flat("beta0") + flat("beta1") * (age - age.mean())), obs=data["z"])

    def ticks_hierarchical(data: dict) -> None:
        a, b = (numpyro.sample(name, d.Gamma(0.001, 0.001)) for name in "ab")
        numpyro.sample("y", d.Poisson(numpyro.sample("rate", d.Gamma(a, b).expand([60]))), obs=data["y"])

    def raptors(data: dict) -> None:
        numpyro_model(centred=True)()

    model = locals()[name]
    start, unravel = ravel_pytree(initialize_model(jax.random.key(0), model, model_args=(data,)).param_info.z)
    return timer(lambda data, position: potential_energy(model, (data,), {}, unravel(position)), data, len(start))


if __name__ == "__main__":
    path, rival = sys.argv[1:]
    names = sorted(file.parent.name for file in ROOT.glob("models/*/reference.json"))
    results = {}
    for name in names if rival == "jaxbugs" else ("dugongs", "dugongs_logistic", "ticks_hierarchical", "raptors"):
        twin, data, _ = load_example(name)
        timers = (
            in_jaxbugs(jb.from_bugs(ROOT / "models" / name / "model.bug"), data),
            (in_jaxbugs(twin, data) if rival == "jaxbugs" else in_numpyro(name, data)),
        )
        results[name] = np.min([[measure() for measure in timers] for _ in range(7)], 0)
    np.savez(path, **results)
