import numpy as np
import pytest
from scipy import optimize, stats

import jaxbugs as jb
from jaxbugs import checks, dist
from tests.helpers import example

YEAR = np.arange(1990.0, 2020)
DATA = {"x": YEAR, "y": 0.05 * (YEAR - 2000) + np.random.default_rng(0).normal(size=30)}
LINE = jb.Model(
    {"a": dist.Flat(), "b": dist.Flat(), "sigma": jb.positive()},
    likelihood=lambda p, data: {"y": dist.Normal(p["a"] + p["b"] * data["x"], p["sigma"])},
)
LEVEL = jb.Model(
    {"a": dist.Flat(), "sigma": jb.positive()}, likelihood=lambda p, data: {"y": dist.Normal(p["a"], p["sigma"])}
)


def test_maximum_likelihood_is_least_squares():
    estimate, line = checks.maximum_likelihood(LINE, DATA), stats.linregress(YEAR, DATA["y"])
    variance = np.mean((DATA["y"] - line.intercept - line.slope * YEAR) ** 2)
    assert list(estimate.summary().loc["b"]) == pytest.approx([line.slope, line.stderr * np.sqrt(28 / 30)], rel=1e-5)
    assert estimate.bic == pytest.approx(30 * np.log(2 * np.pi * np.e * variance) + 3 * np.log(30))
    assert estimate.predict({"x": [2030]}) == pytest.approx(line.intercept + 2030 * line.slope, rel=1e-5)


def test_a_profile_gives_the_exact_interval():
    line = stats.linregress(YEAR, DATA["y"])
    half = line.stderr * np.sqrt(28 * np.expm1(stats.chi2(1).ppf(0.95) / 30))
    profile = checks.profile(checks.maximum_likelihood(LINE, DATA), "b")
    assert (profile.lower, profile.upper) == pytest.approx((line.slope - half, line.slope + half), abs=1e-3 * half)


def test_a_profile_is_refused_where_the_bounds_can_move_however_little():
    model = jb.Model(
        {"a": jb.real(), "sd": lambda p, data: jb.interval(1e-9 * p["a"] ** 2, 100.0)},
        likelihood=lambda p, data: {"y": dist.Normal(p["a"], p["sd"])},
    )
    estimate = checks.maximum_likelihood(model, {"y": [0.3, 1.9, -0.8, 1.2]})
    assert checks.profile(estimate, "a").lower < 0.65
    with pytest.raises(jb.InputError, match="bounds of sd depend on other parameters"):
        checks.profile(estimate, "sd")


def test_a_profile_between_fixed_bounds_gives_the_exact_interval():
    text = "model { a ~ dunif(0, 1); p ~ dunif(0, 1); y ~ dbin(p, 20); x ~ dbin(a, 20) }"
    profile = checks.profile(checks.maximum_likelihood(jb.from_bugs(text), {"y": 10, "x": 3}), "p")
    half = np.sqrt(-np.expm1(-stats.chi2(1).ppf(0.95) / 20)) / 2
    assert (profile.lower, profile.upper) == pytest.approx((0.5 - half, 0.5 + half), abs=1e-3)


def test_tests_and_bayes_factors_follow_from_the_deviances():
    level, line = (checks.maximum_likelihood(model, DATA) for model in (LEVEL, LINE))
    statistic = -30 * np.log(1 - stats.linregress(YEAR, DATA["y"]).rvalue ** 2)
    assert checks.likelihood_ratio(level, line).p_value == pytest.approx(stats.chi2(1).sf(statistic))
    assert checks.bayes_factor(line, level) == pytest.approx(np.exp(statistic / 2) / np.sqrt(30))
    weights = checks.compare({"level": level, "line": line})["akaike_weight"]
    expected = weights["level"] * level.values["a"] + weights["line"] * line.predict()
    np.testing.assert_allclose(checks.average({"level": level, "line": line}).predict(), expected)
    with pytest.raises(jb.InputError, match="simpler model comes first"):
        checks.likelihood_ratio(line, level)


def test_the_mode_is_on_the_declared_scale():
    model = jb.Model({"rate": dist.Gamma(2, 1)}, likelihood=lambda p, data: {"y": dist.Poisson(p["rate"])})
    assert checks.posterior_mode(model, {"y": [3, 1, 4]}).values["rate"] == pytest.approx(9 / 4)
    assert checks.maximum_likelihood(model, {"y": [3, 1, 4]}).values["rate"] == pytest.approx(8 / 3)


def test_a_huber_fit_estimates_a_free_scale():
    y = np.r_[DATA["y"], 15.0]

    def loss(point):
        size = np.abs(y - point[0]) / np.exp(point[1])
        return np.sum(np.where(size < 1.345, size**2 / 2, 1.345 * (size - 1.345 / 2)) + point[1])

    assert checks.huber(LEVEL, {"y": y}).values["a"] == pytest.approx(optimize.minimize(loss, [0, 0]).x[0], abs=1e-4)


def test_an_optimum_at_infinity_is_not_trusted():
    model = jb.Model({"b": dist.Flat()}, likelihood=lambda p, data: {"y": dist.Bernoulli(logits=p["b"] * data["x"])})
    with pytest.warns(jb.ConvergenceWarning, match="infinity"):
        assert not checks.maximum_likelihood(model, {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}).converged


def test_random_effects_are_not_counted_as_free_parameters():
    with pytest.raises(jb.InputError, match="random effects in lambda"):
        checks.maximum_likelihood(*example("ticks_hierarchical")[:2])
