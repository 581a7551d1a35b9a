import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import checks, dist
from tests.helpers import assert_follows, example_fit, survey_fit

RANDOM = np.random.default_rng(0)
DATA = {"x": RANDOM.normal(5, 2, 12), "w": RANDOM.normal(size=12), "g": np.arange(12) % 3, "y": RANDOM.normal(size=12)}


def line_fit(design):
    model = jb.Model(
        {"b": dist.Normal(shape=3)}, likelihood=lambda p, data: {"y": dist.Normal(design(p["b"], data), 1)}
    )
    fit = jb.sample(model, DATA, seed=1)
    return fit, fit.draws["b"].mean((0, 1))


@pytest.mark.parametrize("ages", [[40.5], [30, 40, 50], [1, 2, 3, 4, 5], np.linspace(30, 60, 13)], ids=len)
def test_the_rats_are_not_centred_on_the_new_ages(ages):
    fit = example_fit("rats_linear")
    curves = fit.draws["beta0"].reshape(-1, 1) + fit.draws["beta1"].reshape(-1, 1) * (np.array(ages) - 22)
    prediction = checks.predict(fit, {"x": ages}, probability=0.9)
    np.testing.assert_allclose(prediction.mean, curves.mean(0))
    np.testing.assert_allclose([prediction.mean_lower, prediction.mean_upper], np.quantile(curves, [0.05, 0.95], 0))


def test_every_kind_of_summary_keeps_its_fitted_value():
    def design(b, data):
        table = jnp.stack([data["x"], data["w"]], 1)
        scaled = (table - table.mean(0)) / table.std(0)
        return scaled @ b[:2] + b[data["g"]] * (data["x"] - jnp.median(data["x"]) - data["x"][0]) / len(data["x"])

    fit, b = line_fit(design)
    x, w = DATA["x"], DATA["w"]
    expected = b[0] * (20 - x.mean()) / x.std() + b[1] * (np.array([0, 1]) - w.mean()) / w.std()
    prediction = checks.predict(fit, {"x": 20, "w": [0, 1], "g": 2})
    np.testing.assert_allclose(prediction.mean, expected + b[2] * (20 - np.median(x) - x[0]) / 12)
    for new, message in (
        ({"x": [1, 2], "g": 0}, "new values of w"),
        ({"x": [1], "w": 0, "g": 3}, "runs from 0 to 2"),
        ({"x": [1], "w": 0, "g": 0.5}, "whole numbers"),
        ({"x": [np.nan], "w": 0, "g": 0}, r"x\[0\] is nan"),
        ({"X": [1]}, "no covariate 'X'"),
    ):
        with pytest.raises(jb.InputError, match=message):
            checks.predict(fit, new)


@functools.cache
def effects_fit(centred):
    model = jb.Model(
        params={
            "b": dist.Normal(),
            "u": lambda p, data: dist.Normal(p["b"] * data["x"] if centred else 0, 2, shape=12),
        },
        likelihood=lambda p, data: {"y": dist.Normal(p["u"] if centred else p["u"] + p["b"] * data["x"], 1)},
    )
    return jb.sample(model, DATA, seed=1)


@pytest.mark.parametrize(("centred", "redraw"), [(True, ()), (False, "u")])
def test_new_rows_get_new_random_effects(centred, redraw):
    fit = effects_fit(centred)
    variance = 5 + 100 * fit.draws["b"].var()
    prediction = checks.predict(fit, {"x": [10.0]}, redraw=redraw)
    assert prediction.sd[0] ** 2 == pytest.approx(variance, rel=4 * np.sqrt(2 / 4000))
    assert prediction.mean[0] == pytest.approx(10 * fit.draws["b"].mean(), abs=4 * 2 / np.sqrt(4000))


def test_an_old_rows_random_effect_is_never_reused_silently():
    with pytest.raises(jb.InputError, match="name u in the redraw option"):
        checks.predict(effects_fit(False), {"x": [10.0]})


def test_a_matrix_is_predicted_along_its_rows():
    fit = survey_fit()
    prediction = checks.predict(fit, {"x": [0, 0]}, var="y")
    np.testing.assert_allclose(prediction.mean, np.full((2, 3), np.exp(fit.draws["a"]).mean()))


def test_accuracy_and_loss_follow_from_the_replicates_by_group():
    fit = survey_fit()
    cells = ~np.isnan(fit.data["y"]) & (fit.data["habitat"] == "wood")[:, None]
    y, replicates = fit.data["y"][cells], np.concatenate(checks.replicate(fit)["y"])[:, cells]
    mean, (lower, upper) = replicates.mean(0), np.quantile(replicates, [0.025, 0.975], 0)
    near, loss = checks.accuracy(fit, var="y", by="habitat"), checks.predictive_loss(fit, var="y", by="habitat")
    g, p = np.sum((y - mean) ** 2), replicates.var(0, ddof=1).sum()
    np.testing.assert_allclose(
        [figure["wood"] for figure in (near.r2, near.bias, near.coverage, near.width, loss.d, loss.d_k(3))],
        [
            np.corrcoef(y, mean)[0, 1] ** 2,
            np.mean(mean - y),
            np.mean((lower <= y) & (y <= upper)),
            np.mean(upper - lower),
            g + p,
            0.75 * g + p,
        ],
    )


def test_a_cell_whose_covariate_is_missing_has_no_replicate():
    model = jb.Model({"b": dist.Normal()}, likelihood=lambda p, data: {"y": dist.Bernoulli(logits=p["b"] * data["x"])})
    fit = jb.sample(model, {"x": [1, 2, np.nan], "y": [1, np.nan, np.nan]}, seed=1)
    assert np.isnan(checks.replicate(fit, draws=10)["y"]).mean((0, 1)).tolist() == [0, 0, 1]
    assert np.isnan(checks.predict(fit).mean).tolist() == [False, False, True]


def test_the_prior_predictive_is_the_marginal():
    model = jb.Model({"m": dist.Normal(1, 3)}, likelihood=lambda p, data: {"y": dist.Normal(p["m"], 4)})
    draws = checks.prior_predictive(model, {"y": np.full(2, np.nan)}, draws=4000)
    assert_follows(draws["y"][None, :, 0], stats.norm(1, 5))
    assert_follows((draws["y"][:, 1] - draws["m"])[None], stats.norm(0, 4))


def test_new_quantities_need_no_refit_and_no_model(tmp_path):
    example_fit("rats_linear").save(tmp_path / "fit.nc")
    fit = checks.derive(
        jb.load(tmp_path / "fit.nc"),
        lambda p, data, key: {"birth": p["beta0"] - p["beta1"] * data["x"].mean(), "noise": jax.random.normal(key)},
    )
    np.testing.assert_allclose(fit.draws["birth"], fit.draws["beta0"] - 22 * fit.draws["beta1"])
    assert_follows(fit.draws["noise"], stats.norm())
    assert "birth" in fit.summary().index
