"""Chains start in the modes that matter, wherever the priors and the data put them. All data are simulated."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.sampling.starts import scattered_starts
from tests.helpers import COUNTS, assert_follows, assert_mean, surveys

ELEVATION = np.linspace(200, 2800, 40)
OPTIMA = np.linspace(0, 3000, 30_001)


def expected_counts(optimum, xp=np):
    return 0.3 + 8 * xp.exp(-0.5 * ((ELEVATION - optimum) / 100) ** 2)


def counts_around(optimum, seed=0):
    return np.random.default_rng(seed).poisson(expected_counts(optimum))


def exact_optimum(y, log_prior=0.0):
    heights = stats.poisson(expected_counts(OPTIMA[:, None])).logpmf(y).sum(1)
    return special.softmax(heights + log_prior) @ OPTIMA


def niche_model(prior):
    counts = "for (i in 1:40) { y[i] ~ dpois(0.3 + 8 * exp(-0.5 * pow((el[i] - opt) / 100, 2))) }"
    return jb.from_bugs(f"model {{ opt ~ {prior}; {counts} }}")


@pytest.mark.parametrize(
    ("prior", "exact_prior"),
    [
        ("dnorm(0, 1.0E-6)", stats.norm(0, 1000)),
        ("dnorm(0, 1.0E-6) T(0, )", stats.norm(0, 1000)),
        ("dunif(0, 10000)", stats.uniform(0, 10_000)),
        ("dgamma(0.001, 0.001)", stats.gamma(0.001, scale=1000)),
    ],
)
def test_a_narrow_optimum_far_from_zero_is_found_under_a_vague_prior(prior, exact_prior):
    y = counts_around(2300)
    fit = jb.sample(niche_model(prior), {"el": ELEVATION, "y": y}, seed=1)
    assert_mean(fit.draws["opt"], exact_optimum(y, exact_prior.logpdf(np.maximum(OPTIMA, 0.1))))


def test_with_no_prior_to_go_by_the_data_give_the_scale():
    def log_density(p, data):
        return dist.Poisson(expected_counts(p["opt"], jnp)).log_prob(data["y"]).sum() - (p["opt"] / 1e4) ** 2 / 2

    y = counts_around(1900)
    fit = jb.sample(jb.Model({"opt": jb.real()}, log_density), {"y": y}, seed=1)
    assert_mean(fit.draws["opt"], exact_optimum(y, stats.norm(0, 1e4).logpdf(OPTIMA)))


@pytest.mark.parametrize("vectorize", [False, True])
def test_each_species_of_a_batch_finds_its_own_optimum(vectorize):
    model = jb.Model(
        {"opt": dist.Normal(0, 1e4)}, likelihood=lambda p, data: {"y": dist.Poisson(expected_counts(p["opt"], jnp))}
    )
    species = {f"near {optimum}": {"y": counts_around(optimum, optimum)} for optimum in (600, 1500, 2500)}
    fits = jb.sample_batch(model, species, seed=1, vectorize=vectorize)
    for name, data in species.items():
        assert_mean(fits[name].draws["opt"], exact_optimum(data["y"], stats.norm(0, 1e4).logpdf(OPTIMA)))


def test_every_optimum_of_a_community_is_found():
    model = jb.Model(
        {"opt": dist.Normal(0, 1e4, shape=12)},
        likelihood=lambda p, data: {"y": dist.Poisson(expected_counts(p["opt"][:, None], jnp))},
    )
    y = counts_around(np.linspace(500, 2600, 12)[:, None])
    fit = jb.sample(model, {"y": y}, seed=1)
    for number, own in enumerate(y):
        assert_mean(fit.draws["opt"][..., number], exact_optimum(own, stats.norm(0, 1e4).logpdf(OPTIMA)))


def test_a_cycle_s_period_is_found_among_its_many_aliases():
    year = np.arange(80.0)
    y = np.random.default_rng(0).normal(np.sin(2 * np.pi * year / 9.6), 0.5)
    model = jb.from_bugs(
        "model { period ~ dunif(2, 100); for (t in 1:80) { y[t] ~ dnorm(sin(6.283185307 * year[t] / period), 4) } }"
    )
    periods = np.linspace(2, 100, 49_001)
    weights = special.softmax(stats.norm(np.sin(2 * np.pi * year / periods[:, None]), 0.5).logpdf(y).sum(1))
    assert_mean(jb.sample(model, {"year": year, "y": y}, seed=1).draws["period"], weights @ periods)


def test_a_change_point_in_calendar_years_is_found():
    year = np.arange(1970.0, 2020)
    y = np.random.default_rng(0).normal(np.where(year < 2004, 0, 2.0))
    model = jb.from_bugs(
        """model {
          change ~ dnorm(0, 1.0E-8); rise ~ dnorm(0, 0.25)
          for (t in 1:50) { y[t] ~ dnorm(rise * step(year[t] - change), 1) }
        }"""
    )
    after = year >= year[1:, None]
    weights = special.softmax([stats.multivariate_normal(cov=np.eye(50) + 4 * np.outer(a, a)).logpdf(y) for a in after])
    assert_mean(jb.sample(model, {"year": year, "y": y}, seed=1).draws["change"], weights @ (year[1:] - 0.5))


def test_a_second_mode_far_from_zero_is_reported():
    model = jb.Model(
        {"x": dist.Normal(0, 1000)},
        lambda p, data: jnp.logaddexp(-(p["x"] ** 2) / 200, -((p["x"] - 600) ** 2) / 200),
    )
    with pytest.warns(jb.ConvergenceWarning, match="about x.*different modes"):
        assert not jb.sample(model, seed=1).converged


def test_vague_priors_raise_no_alarm():
    model = jb.from_bugs(
        "model { mu ~ dnorm(0, 1.0E-6); tau ~ dgamma(0.001, 0.001); for (i in 1:20) { y[i] ~ dnorm(mu, tau) } }"
    )
    y = np.random.default_rng(0).normal(250, 3, 20)
    for seed in range(10):
        fit = jb.sample(model, {"y": y}, seed=seed)
        assert fit.converged and not fit.warnings and fit.run.restarts == 0
    assert_follows(fit.draws["mu"], stats.t(19, y.mean(), stats.sem(y)))


def test_starts_depend_on_the_seed_alone():
    bound = COUNTS.bind(surveys()["bird 1"])
    first, again, other = (scattered_starts(bound, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert len(np.unique(first, axis=0)) == 4
