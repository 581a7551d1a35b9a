"""What only a real card can show. JAXBUGS_TEST_DEVICE=cpu runs the same calls without one, as a trial."""

import os
import sys
import warnings

import jax
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import checks, dist
from oracles.examples import ROOT
from oracles.processes import run_process
from tests.examples.test_references import assert_matches
from tests.helpers import COUNTS, assert_follows, assert_mean, example, surveys

DEVICE = os.environ.get("JAXBUGS_TEST_DEVICE", "gpu")
ON_DEVICE = {"device": DEVICE, "vectorize": True, "seed": 1}

pytestmark = pytest.mark.skipif(jax.default_backend() != DEVICE, reason="JAX finds no GPU")

RATE = "model { rate ~ dgamma(2, 1); for (i in 1:N) { y[i] ~ dpois(rate) } }"
# The gradient of effect[site] adds thousands of terms into each cell, which a GPU may do in any order.
GROUPED = jb.Model(
    params={"effect": dist.Normal(0, 1, shape=5)},
    likelihood=lambda p, data: {"y": dist.Normal(p["effect"][data["site"]], 1)},
)


def grouped_data(seed):
    random = np.random.default_rng(seed)
    return {"site": random.integers(5, size=20_000), "y": random.normal(size=20_000)}


@pytest.mark.parametrize("name", ["dugongs", "raptors"])
def test_a_python_model_matches_its_reference(name):
    model, data, _ = example(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jb.DataWarning)
        fit = jb.sample(model, data, **ON_DEVICE)
    assert fit.run.device == DEVICE
    assert_matches(name, fit)


def test_bugs_text_matches_its_reference():
    _, data, reference = example("rats_conjugate")
    monitor = [label.partition("[")[0] for label in reference["reference"]["nodes"]]
    model = jb.from_bugs(ROOT / "models" / "rats_conjugate" / "model.bug")
    assert_matches("rats_conjugate", jb.sample(model, data, monitor=monitor, **ON_DEVICE), rename=str)


@pytest.mark.parametrize("kernel", ["nuts", "hmc", "slice"])
def test_each_kernel_finds_a_conjugate_posterior(kernel):
    fit = jb.sample(jb.from_bugs(RATE), {"N": 3, "y": [1, 0, 4]}, kernel=kernel, **ON_DEVICE)
    assert fit.kernel == kernel
    assert_follows(fit.draws["rate"], stats.gamma(7, scale=1 / 4))


def test_summed_states_are_drawn_back():
    text = "model { psi ~ dunif(0, 1); for (i in 1:2) { z[i] ~ dbern(psi); y[i] ~ dbin(z[i] / 2, 1) } }"
    fit = jb.sample(jb.from_bugs(text), {"y": [1, 0]}, monitor=["psi", "z"], **ON_DEVICE)
    assert_mean(fit.draws["psi"], 5 / 8)
    assert_mean(fit.draws["z"][..., 1], 1 / 2)


def test_a_ragged_batch_finds_every_exact_posterior():
    random = np.random.default_rng(0)
    counts = {number: random.poisson(3, random.integers(3, 30)) for number in range(200)}
    fits = jb.sample_batch(jb.from_bugs(RATE), {n: {"N": len(y), "y": y} for n, y in counts.items()}, **ON_DEVICE)
    for number, y in counts.items():
        assert fits[number].run.device == DEVICE
        assert_follows(fits[number].draws["rate"], stats.gamma(2 + y.sum(), scale=1 / (1 + len(y))), comparisons=800)


def test_the_same_seed_gives_the_same_draws():
    first, second = (jb.sample(GROUPED, grouped_data(0), draws=500, **ON_DEVICE) for _ in range(2))
    assert np.array_equal(first.draws["effect"], second.draws["effect"])


def test_another_process_gives_the_same_draws_of_a_batch():
    script = (
        "import sys; sys.path.insert(0, 'tests/device'); from test_gpu import *\n"
        "fits = jb.sample_batch(GROUPED, {n: grouped_data(n) for n in range(3)}, draws=500, **ON_DEVICE)\n"
        "print([fit.draws['effect'].sum().hex() for fit in fits.values()])"
    )
    first, second = (run_process([sys.executable, "-c", script], JAXBUGS_CACHE="")[1] for _ in range(2))
    assert "0x" in first and first == second


def test_checks_on_the_device_equal_scipy():
    data = surveys()["bird 1"]
    fit = jb.sample(COUNTS, data, **ON_DEVICE)
    rates = np.exp(fit.draws["a"][..., None] + fit.draws["b"][..., None] * data["x"])
    assert checks.log_likelihood(fit)["y"] == pytest.approx(stats.poisson.logpmf(data["y"], rates), rel=1e-10)


@pytest.mark.skipif(DEVICE != "gpu", reason="it needs two kinds of device")
def test_a_fit_on_the_cpu_takes_no_memory_on_the_card():
    script = (
        "import sys; sys.path.insert(0, 'tests/device'); from test_gpu import *\n"
        "fit = jb.sample(GROUPED, grouped_data(0), inits={'effect': np.zeros(5)}, device='cpu')\n"
        "jb.sample(jb.from_bugs(RATE), {'N': 2, 'y': [1, 2]}, device='cpu')\n"
        "print(jax.local_devices()[0].memory_stats()['num_allocs'])"
    )
    assert run_process([sys.executable, "-c", script])[1].strip() == "0"
