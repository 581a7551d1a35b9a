"""What many tests share: fits of the examples, and comparison with exact answers in Monte Carlo errors."""

import contextlib
import functools
import io
import warnings

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.cli.main import main
from oracles.examples import BORROWED_DATA, SHARED, load_example
from oracles.monte_carlo import QUANTILES, effective_size, errors, tolerance


def example(name):
    """An example's model, the data that its reference describes, and that reference."""
    model, data, reference = load_example(name)
    if name in BORROWED_DATA:
        if not (path := SHARED / "examples" / name / "data.json").exists():
            pytest.skip(f"the published data of {name} are not distributed with jaxbugs")
        data = jb.read_data(path)
    return model, data, reference


@functools.cache
def example_fit(name):
    model, data, _ = example(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jb.DataWarning)
        return jb.sample(model, data, seed=1)


@functools.cache
def survey_fit():
    """Simulated counts at 30 sites on 3 visits, some never made, and a second variable for each site."""
    random = np.random.default_rng(0)
    x = random.normal(size=30)
    y = random.poisson(np.exp(1 + 0.5 * x)[:, None], (30, 3)).astype(float)
    y[::4, 1] = np.nan
    model = jb.Model(
        params={"a": dist.Normal(0, 5), "b": dist.Normal(0, 5)},
        likelihood=lambda p, data: {
            "y": dist.Poisson(log_rate=(p["a"] + p["b"] * data["x"])[:, None]),
            "size": dist.Normal(p["a"], 1),
        },
    )
    return jb.sample(
        model, {"x": x, "y": y, "size": random.normal(1, 1, 30), "habitat": ["bog", "wood", "wood"] * 10}, seed=1
    )


def gaps_from(draws, exact, with_mean=True):
    """The errors of draws (chain, draw) against a frozen SciPy distribution."""
    node = {name: exact.ppf(probability) for name, probability in QUANTILES.items()}
    return errors(draws, node | {"mean": exact.mean() if with_mean else None}, with_mean)


def assert_follows(draws, exact, with_mean=True, comparisons=4):
    gaps = gaps_from(draws, exact, with_mean)
    assert max(map(abs, gaps.values())) < tolerance(comparisons), gaps


def assert_mean(draws, exact, own_error=0.0):
    draws = np.asarray(draws, float)
    error = np.hypot(draws.std() / np.sqrt(effective_size(draws)), own_error)
    assert abs(draws.mean() - exact) <= 4 * error, (draws.mean(), exact, error)


def command(*arguments):
    """The exit status, standard output and standard error of `jaxbugs ARGUMENTS`."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, out.getvalue(), err.getvalue()


COUNTS = jb.Model(
    params={"a": dist.Normal(0, 5), "b": dist.Normal(0, 5)},
    likelihood=lambda p, data: {"y": dist.Poisson(log_rate=p["a"] + p["b"] * data["x"])},
    derived=lambda p, data: {"rate": jnp.exp(p["a"] + p["b"] * data["x"])},
)


def surveys(lengths=(12, 20, 17, 20, 9)):
    """Simulated counts of several species, for COUNTS."""
    random = np.random.default_rng(1)
    covariates = [random.normal(size=length) for length in lengths]
    return {f"bird {n}": {"x": x, "y": random.poisson(np.exp(1 + 0.4 * n * x))} for n, x in enumerate(covariates)}


@functools.cache
def survey_fits():
    return jb.sample_batch(COUNTS, surveys(), seed=1)
