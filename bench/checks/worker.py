"""Times one check in a process of its own, so that its first call and its peak memory are its alone."""

import dataclasses
import sys
import time
import warnings

import numpy as np

import jaxbugs as jb
from bench.harness import peak_gigabytes
from jaxbugs import checks, dist
from jaxbugs.results.identity import identify
from oracles.examples import load_example

CHECKS = {
    "p_value": lambda fit: checks.p_value(fit, "freeman_tukey"),
    "p_value, own statistic": lambda fit: checks.p_value(fit, lambda y, p, data: y.std() / y.mean()),
    "p_value by group": lambda fit: checks.p_value(fit, "sd", by="site"),
    "dic": checks.dic,
    "dic, plummer": lambda fit: checks.dic(fit, "plummer"),
    "predictive_loss": checks.predictive_loss,
    "accuracy": checks.accuracy,
    "predict": lambda fit: checks.predict(fit, {"x": np.linspace(-2, 2, 100)}),
    "replicate": checks.replicate,
    "waic": checks.waic,
    "loo": checks.loo,
}
REGRESSION = jb.Model(
    params={"a": dist.Normal(0, 5), "b": dist.Normal(0, 5)},
    likelihood=lambda p, data: {"y": dist.Poisson(log_rate=p["a"] + p["b"] * data["x"])},
)


def simulated_fit(size: int) -> jb.Fit:
    """The draws of a small fit, set against `size` simulated observations: a check's cost is the same."""
    random = np.random.default_rng(0)
    x = random.normal(size=size)
    data = {"x": x, "y": random.poisson(np.exp(1 + 0.5 * x)), "site": np.arange(size) % 100}
    fit = jb.sample(REGRESSION, {name: array[:5000] for name, array in data.items()}, seed=1, draws=1000)
    run = dataclasses.replace(fit.run, **identify(REGRESSION.bind(data))._asdict())
    return dataclasses.replace(fit, data=data, run=run)


def raptor_loo(engine: str):
    model, data, _ = load_example("raptors")
    fit = jb.sample(model, data, seed=1, draws=1000)
    if engine == "jaxbugs":
        return lambda: checks.loo(fit)
    import arviz
    import xarray

    tree = fit.to_arviz()
    pointwise = checks.log_likelihood(fit)["y"].reshape(4, 1000, -1)  # ArviZ is handed these, and jaxbugs is not
    tree["log_likelihood"] = xarray.Dataset({"y": (("chain", "draw", "cell"), pointwise)})
    return lambda: arviz.loo(tree)


def seconds(function, *arguments) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, job, size = sys.argv[1:]
    if job in CHECKS:
        times = [seconds(CHECKS[job], simulated_fit(int(size)))]
    else:
        loo = raptor_loo(job)
        times = [seconds(loo) for _ in range(4)]
    np.savez(path, seconds=times, gigabytes=peak_gigabytes())
