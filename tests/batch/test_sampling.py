"""Each data set of a batch gets its own right answer."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import dist, noise
from jaxbugs.sampling.driver import Driver
from oracles.examples import ROOT
from oracles.species import jaxbugs_model, simulate
from tests.helpers import COUNTS, assert_follows, survey_fits, surveys

RATE = jb.Model({"rate": dist.Gamma(2, 1)}, likelihood=lambda p, data: {"y": dist.Poisson(p["rate"])})


def rates(count):
    random = np.random.default_rng(0)
    return {number: {"y": random.poisson(number, random.integers(1, 30))} for number in range(count)}


def assert_exact(fits, data_sets):
    assert list(fits) == list(data_sets) and fits.converged
    for name, data in data_sets.items():
        exact = stats.gamma(2 + data["y"].sum(), scale=1 / (1 + len(data["y"])))
        assert_follows(fits[name].draws["rate"], exact, comparisons=4 * len(fits))


@pytest.mark.parametrize("vectorize", [False, True])
def test_data_sets_of_different_lengths_get_their_exact_posteriors(vectorize):
    assert_exact(jb.sample_batch(RATE, rates(20), seed=1, vectorize=vectorize), rates(20))


def test_lanes_are_sharded_over_several_devices():
    script = (
        "from tests.batch.test_sampling import *\n"
        "fits = jb.sample_batch(RATE, rates(7), seed=1, vectorize=True)\n"
        "assert_exact(fits, rates(7))\n"
        "print(fits[0].run.device)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "3"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == "cpu x 3", done.stderr


def test_a_member_is_an_ordinary_fit_with_no_trace_of_padding(tmp_path):
    fit, data = survey_fits()["bird 4"], surveys()["bird 4"]
    assert fit.draws["rate"].shape == (4, 1000, 9) and fit.data["y"].tolist() == data["y"].tolist()
    fit.save(tmp_path / "fit.nc")
    assert len(jb.checks.loo(jb.load(tmp_path / "fit.nc", COUNTS)).pointwise) == 9
    table = survey_fits().summary().set_index(["data_set", "node"])
    pd.testing.assert_frame_equal(table.loc["bird 4"].drop(columns="converged"), fit.summary(), check_names=False)
    assert len(survey_fits().summary(["a", "rate[0]"])) == 10


def test_draws_depend_on_the_seed_and_the_name_but_not_on_order_or_company():
    data = surveys()
    again = jb.sample_batch(
        COUNTS, {"twin": data["bird 1"], "bird 3": data["bird 3"], "bird 1": data["bird 1"]}, seed=1
    )
    np.testing.assert_allclose(again["bird 1"].draws["a"], survey_fits()["bird 1"].draws["a"], atol=1e-6)
    assert abs(np.corrcoef(again["twin"].draws["a"].ravel(), again["bird 1"].draws["a"].ravel())[0, 1]) < 0.1


def test_a_long_table_is_split_in_its_own_order():
    table = pd.concat(pd.DataFrame(data).assign(species=name) for name, data in reversed(surveys().items()))
    fits = jb.sample_batch(COUNTS, table.sort_index(kind="stable"), by="species", count="N", shared={"k": 1}, seed=1)
    assert list(fits) == list(reversed(surveys())) and fits.summary().columns[0] == "species"
    assert fits["bird 2"].data["N"] == 17
    np.testing.assert_allclose(fits["bird 2"].draws["b"], survey_fits()["bird 2"].draws["b"], atol=1e-6)


def test_bad_data_sets_fail_alone(monkeypatch):
    good = surveys()["bird 1"]
    bad = {
        "negative": good | {"y": good["y"] - 9},
        "gap": good | {"x": np.where(np.arange(20) == 3, np.nan, good["x"])},
        "no x": {"y": good["y"]},
        "infinite": good | {"x": good["x"] * np.inf},
        "crash": good,
    }
    run = Driver.run
    unlucky = noise.stream(1, "crash").bit_generator.state

    def crash(self):
        if any(generator.bit_generator.state == unlucky for generator in self.generators):
            raise np.linalg.LinAlgError("singular")
        return run(self)

    monkeypatch.setattr(Driver, "run", crash)
    with pytest.warns(jb.ConvergenceWarning, match="5 failed"):
        fits = jb.sample_batch(COUNTS, {"good": good, "also good": good} | bad, seed=1)
    assert list(fits) == ["good", "also good"] and not fits.converged and not fits.unconverged
    for name, reason in zip(bad, ("y[0] is", "x[3] is missing", "'x'", "not finite", "LinAlgError"), strict=True):
        assert reason in fits.failed[name]
    with pytest.raises(KeyError, match="is missing"):
        fits["gap"]


def test_a_hard_data_set_gets_more_work_and_its_own_verdict():
    model = jb.Model({"b": dist.Flat()}, likelihood=lambda p, data: {"y": dist.Bernoulli(logits=p["b"] * data["x"])})
    data_sets = {"mixed": {"y": [0, 1, 0, 1, 0, 1]}, "separated": {"y": [0, 0, 0, 1, 1, 1]}}
    with pytest.warns(jb.ConvergenceWarning, match="separated"):
        fits = jb.sample_batch(model, data_sets, shared={"x": np.linspace(-1, 1, 6)}, seed=1)
    assert list(fits.unconverged) == ["separated"]
    assert fits["separated"].run.evaluations > 3 * fits["mixed"].run.evaluations


@pytest.mark.parametrize("likelihood", ["poisson", "negative_binomial"])
def test_species_seen_once_or_twice_converge(likelihood):
    design, _ = simulate(1)
    random = np.random.default_rng(0)
    rare = {n: {"y": np.bincount(random.integers(0, 95, 1 + n % 2), minlength=95)} for n in range(8)}
    assert jb.sample_batch(jaxbugs_model(likelihood), rare, shared={"X": design}, seed=1).converged


def test_summaries_only():
    fits = jb.sample_batch(COUNTS, surveys(), seed=1, keep_draws=False)
    pd.testing.assert_frame_equal(fits.summary(), survey_fits().summary())
    with pytest.raises(jb.InputError, match="Only summaries"):
        fits["bird 0"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({}, {}, "no data sets"),
        ({"y": [1, 2]}, {}, "long table with by="),
        ({"y": [1, 2], "s": ["a", ""]}, {"by": "s"}, "Row 2"),
        ({"y": [1, 2], "s": ["a", "b"]}, {"by": "species"}, "no column 'species'"),
        ({"y": [1, 2], "s": ["a", "b"], "n": 2}, {"by": "s"}, "shared data"),
        ({"a": {"y": [1]}}, {"shared": {"y": [2]}}, "both in the shared data"),
        ({"a": {"z": [1]}}, {}, "No data set can be fitted"),
        ({"a": {"y": [1]}}, {"executor": 4}, "executor must be"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.sample_batch(RATE, data, **options)
