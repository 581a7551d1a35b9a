"""Data sets are padded only where that changes nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.batch.buckets import find_buckets
from jaxbugs.model.binding import Binder
from jaxbugs.model.padding import pad
from jaxbugs.model.values import as_data
from tests.helpers import COUNTS, surveys

PRIORS = {"a": dist.Normal(0, 5), "b": dist.Normal(0, 5)}


def regression(predictor, **more):
    return jb.Model(
        PRIORS, likelihood=lambda p, data: {"y": dist.Poisson(log_rate=p["a"] + p["b"] * predictor(data))}, **more
    )


def bucket(model, data_sets):
    binder = Binder(model)
    return binder, *find_buckets(binder, {name: binder(as_data(data)) for name, data in data_sets.items()})


@pytest.mark.parametrize(
    "model",
    [
        COUNTS,
        regression(lambda data: data["x"] / data["x"].max()),
        regression(lambda data: data["x"][: data["n"]]),
        jb.Model(PRIORS, likelihood=lambda p, data: {"y": -((data["y"] - p["a"] - p["b"] * data["x"]) ** 2)}),
    ],
)
def test_padding_changes_neither_density_nor_gradient(model):
    binder, [only], hints = bucket(model, {name: data | {"n": len(data["y"])} for name, data in surveys().items()})
    assert not hints and only.padding.shapes == {"x": [20], "y": [20]}
    for bound in list(only.bounds.values())[:2]:
        exact, padded = (
            jax.value_and_grad(one.unconstrained_log_prob)(jnp.array([0.7, -1.2]))
            for one in (bound, pad(binder, bound, only.padding))
        )
        np.testing.assert_allclose(np.hstack(padded), np.hstack(exact), rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (regression(lambda data: data["x"] - data["x"].mean()), "changes the density"),
        (regression(lambda data: data["x"] / len(data["y"])), "changes the density"),
        (regression(lambda data: data["x"][::-1]), "changes the density"),
        (regression(lambda data: data["x"], derived=lambda p, data: {"sum": data["x"].sum()}), "changes sum"),
        (jb.Model(PRIORS, log_density=lambda p, data: -jnp.sum((data["y"] - p["a"]) ** 2)), "changes the density"),
        (jb.Model({"e": lambda p, data: dist.Normal(shape=len(data["y"]))}), "shape of 'e'"),
    ],
)
def test_what_cannot_be_padded_is_grouped_by_shape_with_a_hint(model, reason):
    _, buckets, [hint] = bucket(model, surveys())
    assert sorted(len(one.bounds) for one in buckets) == [1, 1, 1, 2] and not any(one.padding for one in buckets)
    assert reason in hint


def test_every_data_set_is_compared_and_not_just_the_shortest():
    data_sets = surveys()
    data_sets["bird 4"]["x"] = np.zeros(9)
    assert len(bucket(regression(lambda data: data["x"] - data["x"].mean()), data_sets)[1]) == 4


def test_short_data_sets_are_not_padded_to_a_far_longer_one():
    data_sets = {n: {"x": np.zeros(n), "y": np.ones(n)} for n in (5, 6, 7, 100_000)}
    assert sorted(len(one.bounds) for one in bucket(COUNTS, data_sets)[1]) == [1, 3]
