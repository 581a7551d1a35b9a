"""The members of a batch never share their checks' random numbers."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import checks
from tests.helpers import COUNTS, survey_fits


def twins():
    """Two members with the same draws and data, so that only their random numbers can differ."""
    first, second = survey_fits()["bird 1"], survey_fits()["bird 3"]
    return first, dataclasses.replace(first, state=second.state, run=second.run)


CHECKS = {
    "derive": lambda fit, seed: checks.derive(fit, lambda p, d, key: {"u": jax.random.normal(key)}, seed=seed).draws[
        "u"
    ],
    "replicate": lambda fit, seed: checks.replicate(fit, seed=seed)["y"],
    "predict": lambda fit, seed: checks.predict(fit, seed=seed).sd,
    "p_value": lambda fit, seed: checks.p_value(fit, "mean", seed=seed).replicated,
}


@pytest.mark.parametrize("name", CHECKS)
def test_a_stream_depends_on_the_data_set_and_the_seed_and_survives_saving(name, tmp_path):
    check, (first, second) = CHECKS[name], twins()
    first.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc", COUNTS)
    for seed in (None, 7):
        assert np.mean(check(first, seed) == check(second, seed)) < 0.5
        np.testing.assert_array_equal(check(loaded, seed), check(first, seed))
    assert np.mean(check(first, None) == check(first, 7)) < 0.5


def test_a_member_is_checked_alike_inside_and_outside_its_batch():
    def total(y, p, data):
        return y.sum()

    table = checks.p_value(survey_fits(), total, seed=7)
    assert table.loc["bird 1", "value"] == checks.p_value(survey_fits()["bird 1"], total, seed=7).value
