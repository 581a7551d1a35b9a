"""A missing covariate is refused wherever it can reach the density, and allowed wherever it cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import dist

X = np.array([0.5, 1.5, np.nan, 2.5])
DATA = {"x": X, "w": X + 1, "use": np.array([1, 1, 0, 1]), "y": np.array([1.0, 2, 3, 4])}


def bind(mean, data=DATA):
    return jb.Model({"b": dist.Flat()}, likelihood=lambda p, data: {"y": dist.Normal(mean(p["b"], data), 1)}).bind(data)


@pytest.mark.parametrize(
    "mean",
    [
        lambda b, data: jnp.where(b > 30, data["x"], 0.0),
        lambda b, data: jax.lax.cond(b > 30, lambda: data["x"], lambda: jnp.zeros(4)),
        lambda b, data: b * ((data["x"] > 7) & (data["x"] < 8)),
        lambda b, data: jax.lax.scan(lambda level, x: (level + (b > 30) * (x == 9), level), b, data["x"])[1],
        # It tests for NaN in one place, and forgets to in another.
        lambda b, data: jnp.nan_to_num(data["x"]) + b * (data["x"] > 1),
    ],
)
def test_a_nan_that_hides_behind_a_threshold_is_named(mean):
    with pytest.raises(jb.InputError, match=r"x\[2\] is missing"):
        bind(mean)


def test_a_missing_response_excuses_only_its_own_row():
    data = DATA | {"y": [1, 2, np.nan, 4]}
    assert np.isfinite(bind(lambda b, data: b * data["x"], data).arrays.inputs["x"]).all()
    for mean in (lambda b, data: b * jnp.roll(data["x"], 1), lambda b, data: b * (data["x"] - data["x"].mean())):
        with pytest.raises(jb.InputError, match=r"x\[2\] is missing"):
            bind(mean, data)


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        (lambda b, data: b * jnp.where(jnp.isnan(data["x"]), 9, data["x"]), [1, 3, 18, 5]),
        (lambda b, data: jnp.where(data["x"] == data["x"], data["x"], b), [0.5, 1.5, 2, 2.5]),
        (lambda b, data: b * jnp.where(jnp.isfinite(jnp.log(data["x"])), 1, 0), [2, 2, 0, 2]),
        (lambda b, data: b * jnp.nanmedian(data["x"]), [3, 3, 3, 3]),
        (lambda b, data: b * jnp.where(jnp.isnan(data["x"]) | jnp.isnan(data["w"]), 0, data["x"]), [1, 3, 0, 5]),
        (lambda b, data: jnp.where(data["use"] == 1, b * data["x"], 0), [1, 3, 0, 5]),
        (lambda b, data: (b * data["x"])[3 * data["use"]], [5, 5, 1, 5]),
    ],
)
def test_a_nan_that_the_model_tests_for_or_passes_over_is_allowed(mean, expected):
    value, slope = jax.jit(jax.value_and_grad(bind(mean).log_prob))({"b": 2.0})
    assert value == pytest.approx(stats.norm(expected).logpdf(DATA["y"]).sum()) and np.isfinite(slope["b"])


def test_a_covariate_may_be_missing_for_a_visit_that_was_never_made():
    model = jb.Model(
        {"b": dist.Normal()},
        likelihood=lambda p, data: {"y": dist.Occupancy(0.5, jax.nn.sigmoid(p["b"] * data["wind"]))},
    )
    model.bind({"wind": [[1, np.nan], [2, 3]], "y": [[1, np.nan], [0, 0]]})
    with pytest.raises(jb.InputError, match=r"wind\[1, ?0\] is missing"):
        model.bind({"wind": [[1, np.nan], [np.nan, 3]], "y": [[1, np.nan], [0, 0]]})
