"""On default settings, a hard posterior is either right or reported as not converged."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import dist
from tests.helpers import assert_follows, assert_mean

SCHOOLS = {"y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), "se": np.array([15.0, 10, 16, 11, 9, 11, 10, 18])}


def quietly(model, data=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jb.ConvergenceWarning)
        return jb.sample(model, data, seed=1, **options)


def assert_schools_are_right(fit):
    log_tau = np.linspace(-14, 6, 4001)
    heights = [
        stats.multivariate_normal(cov=np.diag(SCHOOLS["se"] ** 2 + tau**2) + 25).logpdf(SCHOOLS["y"])
        for tau in np.exp(log_tau)
    ]
    weights = special.softmax(heights + stats.halfcauchy(scale=5).logpdf(np.exp(log_tau)) + log_tau)
    assert_mean(np.log(fit.draws["tau"]), weights @ log_tau)
    assert_mean(fit.draws["tau"] < 0.2, weights @ (log_tau < np.log(0.2)))


def test_centred_eight_schools_just_work():
    model = jb.Model(
        params={
            "mu": dist.Normal(0, 5),
            "tau": dist.HalfCauchy(5),
            "theta": lambda p, data: dist.Normal(p["mu"], p["tau"], shape=8),
        },
        likelihood=lambda p, data: {"y": dist.Normal(p["theta"], data["se"])},
    )
    assert_schools_are_right(jb.sample(model, SCHOOLS, seed=1))


def test_eight_schools_as_a_plain_density_are_right_or_say_so():
    def log_density(p, data):
        effects = dist.Normal(p["mu"], p["tau"]).log_prob(p["theta"]) + dist.Normal(p["theta"], data["se"]).log_prob(
            data["y"]
        )
        return effects.sum() + dist.Normal(0, 5).log_prob(p["mu"]) + dist.HalfCauchy(5).log_prob(p["tau"])

    fit = quietly(jb.Model({"mu": jb.real(), "tau": jb.positive(), "theta": jb.real(8)}, log_density), SCHOOLS)
    if fit.converged:
        assert_schools_are_right(fit)
    else:
        assert "tau" in fit.warnings[0]


def test_the_funnel_just_works():
    model = jb.Model({"v": dist.Normal(0, 3), "x": lambda p, data: dist.Normal(0, jnp.exp(p["v"] / 2), shape=9)})
    assert_follows(jb.sample(model, seed=1).draws["v"], stats.norm(0, 3))


def test_the_funnel_as_a_plain_density_is_right_or_says_so():
    def log_density(p, data):
        return -(p["v"] ** 2) / 18 - 4.5 * p["v"] - 0.5 * jnp.sum(p["x"] ** 2) * jnp.exp(-p["v"])

    fit = quietly(jb.Model({"v": jb.real(), "x": jb.real(9)}, log_density))
    if fit.converged:
        assert_follows(fit.draws["v"], stats.norm(0, 3))
    else:
        assert "v " in " ".join(fit.warnings)


def test_uncentred_covariates_and_a_vague_gamma_just_work():
    year = np.arange(1990.0, 2020)
    y = 0.3 * (year - 2000) + np.random.default_rng(0).normal(size=30)
    model = jb.Model(
        params={"a": dist.Flat(), "b": dist.Flat(), "tau": dist.Gamma(0.001, 0.001)},
        likelihood=lambda p, data: {"y": dist.Normal(p["a"] + p["b"] * data["year"], p["tau"] ** -0.5)},
    )
    fit, line = jb.sample(model, {"year": year, "y": y}, seed=1), stats.linregress(year, y)
    shape, rate = 14.001, 0.001 + np.sum((y - line.intercept - line.slope * year) ** 2) / 2
    assert_follows(fit.draws["tau"], stats.gamma(shape, scale=1 / rate))
    assert_follows(fit.draws["b"], stats.t(2 * shape, line.slope, np.sqrt(rate / shape / (30 * year.var()))))


def test_bounds_that_depend_on_parameters_and_data_are_right():
    model = jb.Model(
        {"top": lambda p, data: dist.Uniform(0, data["limit"]), "x": lambda p, data: dist.Uniform(0, p["top"])}
    )
    fit = jb.sample(model, {"limit": 3.0}, seed=1)
    assert_follows(fit.draws["top"], stats.uniform(0, 3))
    assert_follows(fit.draws["x"] / fit.draws["top"], stats.uniform())


def test_matrix_and_simplex_parameters_are_right():
    model = jb.Model({"w": dist.Wishart(5, np.eye(2)), "r": dist.LKJ(3, 2), "share": dist.Dirichlet([1, 2, 3])})
    draws = jb.sample(model, seed=1).draws
    assert_follows(draws["w"][..., 1, 1], stats.chi2(5))
    assert_follows(draws["r"][..., 2, 1], stats.beta(2.5, 2.5, -1, 2))
    assert_follows(draws["share"][..., 0], stats.beta(1, 5))


def test_a_density_with_steps_gets_a_slice_kernel():
    time = np.arange(40)
    y = np.random.default_rng(0).normal(np.where(time < 15, 0, 1.5))
    model = jb.Model(
        params={"change": dist.Uniform(0, 39), "rise": dist.Normal(0, 2)},
        likelihood=lambda p, data: {"y": dist.Normal(jnp.where(time < p["change"], 0, p["rise"]), 1)},
    )
    fit = jb.sample(model, {"y": y}, seed=1)
    after = time >= np.arange(1, 40)[:, None]
    weights = special.softmax([stats.multivariate_normal(cov=np.eye(40) + 4 * np.outer(a, a)).logpdf(y) for a in after])
    assert "slice" in fit.kernel and (longer := fit.extend(1000)).kernel == fit.kernel
    for draws in (fit.draws["change"], longer.draws["change"]):
        assert_mean(draws, weights @ (np.arange(39) + 0.5))


def test_many_strongly_correlated_parameters_are_whitened():
    size = 300
    model = jb.Model({"x": jb.real(size)}, lambda p, data: -0.5 * jnp.sum(p["x"] ** 2) - 50 * jnp.sum(p["x"]) ** 2)
    fit = jb.sample(model, seed=1)
    assert_follows(fit.draws["x"].sum(-1), stats.norm(0, np.sqrt(size / (1 + 100 * size))))
    assert fit.stats["n_steps"].mean() < 40


def test_thousands_of_healthy_parameters_and_a_constant_raise_no_alarm():
    model = jb.Model({"x": dist.Normal(shape=2000)}, derived=lambda p, data: {"one": 1.0})
    fit = jb.sample(model, seed=1, draws=500)
    assert fit.converged and not fit.warnings


def test_chains_in_different_modes_never_look_healthy():
    model = jb.Model({"x": jb.real()}, lambda p, data: jnp.logaddexp(-8 * (p["x"] - 5) ** 2, -8 * (p["x"] + 5) ** 2))
    with pytest.warns(jb.ConvergenceWarning, match="about x.*different modes"):
        assert not jb.sample(model, seed=1).converged


def test_drift_to_infinity_never_looks_healthy():
    model = jb.Model(
        {"slope": dist.Flat()}, likelihood=lambda p, data: {"y": dist.Bernoulli(logits=p["slope"] * data["x"])}
    )
    with pytest.warns(jb.ConvergenceWarning, match="slope"):
        assert not jb.sample(model, {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, seed=1).converged
