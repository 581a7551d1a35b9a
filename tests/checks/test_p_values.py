import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import checks, dist
from tests.helpers import example_fit, survey_fit

STATISTICS = {
    "mean": lambda y, e: y.mean(-1),
    "sd": lambda y, e: y.std(-1, ddof=1),
    "cv": lambda y, e: y.std(-1, ddof=1) / y.mean(-1),
    "min": lambda y, e: y.min(-1),
    "max": lambda y, e: y.max(-1),
    "quantile": lambda y, e: np.quantile(y, 0.8, -1),
    "zeros": lambda y, e: np.mean(y == 0, -1),
    "sum_of_squares": lambda y, e: np.sum((y - e) ** 2, -1),
    "chi_squared": lambda y, e: np.sum((y - e) ** 2 / e, -1),
    "freeman_tukey": lambda y, e: np.sum((y**0.5 - e**0.5) ** 2, -1),
}


def arrays():
    """The observations, their replicates and their means, with NaN where a visit was not made."""
    fit = survey_fit()
    a, b = (fit.draws[name].reshape(-1, 1) for name in "ab")
    gaps = 0 * fit.data["y"]
    return (
        fit.data["y"],
        np.concatenate(checks.replicate(fit)["y"]) + gaps,
        np.exp(a + b * fit.data["x"])[..., None] + gaps,
    )


@pytest.mark.parametrize("name", STATISTICS)
def test_a_built_in_statistic_sees_the_observed_cells(name):
    y, replicates, means = (array[..., ~np.isnan(survey_fit().data["y"])] for array in arrays())
    observed, replicated = (STATISTICS[name](values, means) for values in (y, replicates))
    result = checks.p_value(survey_fit(), name, var="y", q=0.8)
    np.testing.assert_allclose(result.replicated, replicated)
    assert result.value == np.mean(replicated >= observed - 1e-13)
    assert result.at_most == np.mean(replicated <= observed + 1e-13)
    assert 0 < result.mcse < 0.02


@pytest.mark.parametrize("axis", [0, 1])
def test_sums_over_an_axis_leave_out_missing_visits(axis):
    y, replicates, means = (np.nansum(array, axis - 2) for array in arrays())
    result = checks.p_value(survey_fit(), "freeman_tukey", var="y", sum_over=axis)
    np.testing.assert_allclose(result.observed, STATISTICS["freeman_tukey"](y, means))
    np.testing.assert_allclose(result.replicated, STATISTICS["freeman_tukey"](replicates, means))


@pytest.mark.parametrize("by", [None, "habitat", 0, 1])
def test_a_function_of_ones_own_agrees_with_the_built_in(by):
    own = checks.p_value(survey_fit(), lambda y, p, data, mean: jnp.sum((y - mean) ** 2), var="y", by=by)
    np.testing.assert_allclose(own.value, checks.p_value(survey_fit(), "sum_of_squares", var="y", by=by).value)


def test_groups_see_their_own_cells_of_y_and_of_the_data():
    fit = survey_fit()
    result = checks.p_value(fit, lambda y, p, data: jnp.sum(y * data["x"]) - p["a"], var="size", by="habitat")
    bog = fit.data["habitat"] == "bog"
    np.testing.assert_allclose(
        result.observed[:, 0], fit.data["size"][bog] @ fit.data["x"][bog] - fit.draws["a"].ravel()
    )
    assert list(result.value.index) == ["bog", "wood"]


def test_ties_alone_raise_no_flag():
    result = checks.p_value(example_fit("ticks_simple"), "min")
    assert result.value == 1 and not result.misfit
    assert checks.p_value(example_fit("ticks_simple"), "cv").misfit


def test_a_nan_statistic_is_an_error():
    model = jb.Model({"rate": dist.Gamma(1, 1)}, likelihood=lambda p, data: {"y": dist.Poisson(p["rate"])})
    with pytest.raises(jb.InputError, match="NaN for a replicate"):
        checks.p_value(jb.sample(model, {"y": [0, 1, 0]}, seed=1), "cv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "mean"}, "Choose among y, size"),
        ({"statistic": "maen", "var": "y"}, "Did you mean 'mean'"),
        ({"statistic": lambda y, p, data: y, "var": "y"}, "one number"),
        ({"statistic": "mean", "var": "y", "by": [1, 2]}, "one axis"),
        ({"statistic": "mean", "var": "y", "sum_over": 2}, "not an axis"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(jb.InputError, match=message):
        checks.p_value(survey_fit(), **options)


def test_a_review_of_multinomial_counts_uses_statistics_that_can_fail():
    model = jb.Model(
        {"p": dist.Dirichlet(np.ones(3))}, likelihood=lambda p, data: {"y": dist.Multinomial(data["n"], p["p"])}
    )
    fit = jb.sample(model, {"y": [[20, 0, 0], [0, 10, 10]] * 3, "n": np.full(6, 20)}, seed=1, draws=500)
    assert all(result.misfit for result in checks.review(fit).p_values["y"])


def test_a_review_does_not_blame_distances_for_being_those_of_the_animals_seen():
    text = """model {
        sigma ~ dunif(0, 2)
        for (i in 1:60) { x[i] ~ dunif(0, 1); y[i] ~ dbern(exp(-pow(x[i] / sigma, 2) / 2)) }
    }"""
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 60)
    y = random.binomial(1, np.exp(-((x / 0.3) ** 2) / 2))
    review = checks.review(jb.sample(jb.from_bugs(text), {"x": np.where(y, x, np.nan), "y": y}, seed=1))
    assert list(review.p_values) == ["y"]
    assert any("recorded only where y has a detection" in warning for warning in review.warnings)
