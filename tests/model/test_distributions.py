import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.model.distributions.variates import binomial_quantile, draw_multinomial, poisson_quantile

COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
LOC = np.array([1.0, -2.0, 0.5])
SHARES = np.array([0.2, 0.5, 0.3])

SCALARS = {
    "normal": (dist.Normal(1, 2), stats.norm(1, 2)),
    "t": (dist.StudentT(4.5, 1, 2), stats.t(4.5, 1, 2)),
    "cauchy": (dist.Cauchy(1, 2), stats.cauchy(1, 2)),
    "laplace": (dist.Laplace(1, 2), stats.laplace(1, 2)),
    "logistic": (dist.Logistic(1, 2), stats.logistic(1, 2)),
    "uniform": (dist.Uniform(-1, 3), stats.uniform(-1, 4)),
    "gamma": (dist.Gamma(2.5, 4), stats.gamma(2.5, scale=0.25)),
    "chi-squared": (dist.ChiSquared(3), stats.chi2(3)),
    "exponential": (dist.Exponential(4), stats.expon(scale=0.25)),
    "beta": (dist.Beta(0.7, 3), stats.beta(0.7, 3)),
    "log-normal": (dist.LogNormal(0.3, 0.6), stats.lognorm(0.6, scale=np.exp(0.3))),
    "weibull": (dist.Weibull(1.7, 2), stats.weibull_min(1.7, scale=2)),
    "pareto": (dist.Pareto(3.5, 2), stats.pareto(3.5, scale=2)),
    "half-normal": (dist.HalfNormal(2), stats.halfnorm(scale=2)),
    "half-cauchy": (dist.HalfCauchy(2), stats.halfcauchy(scale=2)),
    "truncated": (dist.Truncated(dist.Normal(1, 2), 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2)),
    "far tail": (dist.Truncated(dist.Normal(), lower=12), stats.truncnorm(12, np.inf)),
    "upper only": (dist.Truncated(dist.Normal(), upper=-1), stats.truncnorm(-np.inf, -1)),
    "bernoulli": (dist.Bernoulli(0.3), stats.bernoulli(0.3)),
    "bernoulli logits": (dist.Bernoulli(logits=np.log(3)), stats.bernoulli(0.75)),
    "binomial": (dist.Binomial(12, 0.3), stats.binom(12, 0.3)),
    "binomial logits": (dist.Binomial(12, logits=np.log(3)), stats.binom(12, 0.75)),
    "beta-binomial": (dist.BetaBinomial(12, 1.5, 4), stats.betabinom(12, 1.5, 4)),
    "poisson": (dist.Poisson(3.2), stats.poisson(3.2)),
    "poisson large": (dist.Poisson(log_rate=np.log(2e4)), stats.poisson(2e4)),
    "negative binomial": (dist.NegativeBinomial(6, 2), stats.nbinom(2, 0.25)),
    "categorical": (dist.Categorical(10 * SHARES), stats.rv_discrete(values=([0, 1, 2], SHARES))()),
    "truncated count": (
        dist.Truncated(dist.Binomial(3, 0.5), 1, 2),
        stats.rv_discrete(values=([1, 2], [0.5, 0.5]))(),
    ),
}
MULTIVARIATE = {
    "dirichlet": (dist.Dirichlet([0.8, 2, 5]), stats.dirichlet([0.8, 2, 5])),
    "multinomial": (dist.Multinomial(9, SHARES), stats.multinomial(9, SHARES)),
    "normal": (dist.MultivariateNormal(LOC, COV), stats.multivariate_normal(LOC, COV)),
    "precision": (dist.MultivariateNormal(LOC, precision=np.linalg.inv(COV)), stats.multivariate_normal(LOC, COV)),
    "factor": (dist.MultivariateNormal(LOC, scale_tril=np.linalg.cholesky(COV)), stats.multivariate_normal(LOC, COV)),
    "t": (dist.MultivariateT(7, LOC, COV), stats.multivariate_t(LOC, COV, 7)),
    "wishart": (dist.Wishart(5.5, COV), stats.wishart(5.5, COV)),
}


def log_density(exact, value):
    return exact.logpmf(value) if hasattr(exact, "logpmf") else exact.logpdf(value)


@pytest.mark.parametrize("name", SCALARS)
def test_a_scalar_distribution_agrees_with_scipy(name):
    ours, exact = SCALARS[name]
    points, count = exact.ppf([0.001, 0.1, 0.45, 0.8, 0.999]), 20_000
    density, below, above, mean, draws = jax.jit(
        lambda x, key: (ours.log_prob(x), ours.log_cdf(x), ours.log_sf(x), ours.mean, ours.sample(key, count))
    )(points, jax.random.key(0))
    np.testing.assert_allclose(density, log_density(exact, points), rtol=1e-9)
    np.testing.assert_allclose(np.exp([below, above]), [exact.cdf(points), exact.sf(points)], rtol=1e-7, atol=1e-14)
    np.testing.assert_allclose(mean, exact.mean(), rtol=1e-6)
    share = np.clip(exact.cdf(points), 0, 1)
    gaps = np.abs((np.asarray(draws)[:, None] <= points).mean(0) - share)
    assert np.all(gaps <= 4 * np.sqrt(share * (1 - share) / count) + 1e-12)


@pytest.mark.parametrize("name", MULTIVARIATE)
def test_a_multivariate_distribution_agrees_with_scipy(name):
    ours, exact = MULTIVARIATE[name]
    count = 20_000
    draws = np.asarray(jax.jit(lambda key: ours.sample(key, count))(jax.random.key(0)))
    np.testing.assert_allclose(jax.jit(ours.log_prob)(draws[:5]), [log_density(exact, x) for x in draws[:5]], rtol=1e-9)
    assert np.all(np.abs(draws.mean(0) - ours.mean) < 4 * draws.std(0) / np.sqrt(count))
    theirs = exact.rvs(count, random_state=0)
    products = [sample.reshape(count, -1)[:, 0] * sample.reshape(count, -1)[:, 1] for sample in (draws, theirs)]
    assert abs(stats.ttest_ind(*products).statistic) < 4


def test_lkj_has_beta_margins_and_integrates_to_one():
    draws = jax.jit(lambda key: dist.LKJ(4, 2.0).sample(key, 5000))(jax.random.key(0))
    for row, column in ((1, 0), (3, 2)):
        assert stats.kstest((draws[:, row, column] + 1) / 2, stats.beta(3, 3).cdf).pvalue > 1e-4
    # The 3 x 3 correlation matrices have volume pi^2 / 2.
    assert dist.LKJ(3).log_prob(np.eye(3)) == pytest.approx(-np.log(np.pi**2 / 2))


def test_censoring_gives_a_bound_the_whole_tail():
    censored, whole = dist.Censored(dist.Normal(1, 2), 0, 4), stats.norm(1, 2)
    density, mean = jax.jit(lambda x: (censored.log_prob(x), censored.mean))(np.array([0.0, 2, 4, 5]))
    np.testing.assert_allclose(density, [whole.logcdf(0), whole.logpdf(2), whole.logsf(4), -np.inf])
    assert mean == pytest.approx(whole.expect(lambda x: x, lb=0, ub=4) + 4 * whole.sf(4))


@pytest.mark.parametrize("count", [0, 3, 10**6])
@pytest.mark.parametrize(("mean", "size"), [(1e-8, 1e-6), (5, 1e15), (1e6, 1e9), (1e9, 0.01)])
def test_negative_binomial_is_right_at_extremes(count, mean, size):
    with mpmath.workdps(60):
        m, r = mpmath.mpf(mean), mpmath.mpf(size)
        ways = mpmath.loggamma(count + r) - mpmath.loggamma(r) - mpmath.loggamma(count + 1)
        exact = ways + r * mpmath.log(r / (r + m)) + count * mpmath.log(m / (r + m))
    assert dist.NegativeBinomial(mean, size).log_prob(count) == pytest.approx(float(exact), rel=1e-8, abs=1e-13)


def test_other_densities_are_right_at_extremes():
    with mpmath.workdps(60):
        p = mpmath.mpf(2e-12)
        binomial = mpmath.log(mpmath.binomial(10**12, 3) * p**3 * (1 - p) ** (10**12 - 3))
    assert dist.Binomial(1e12, 2e-12).log_prob(3) == pytest.approx(float(binomial), rel=1e-9)
    assert dist.StudentT(1e15).log_prob(1.5) == pytest.approx(stats.norm.logpdf(1.5), rel=1e-12)
    assert dist.Bernoulli(logits=800.0).log_prob(0) == -800
    assert dist.Normal().log_sf(40.0) == pytest.approx(stats.norm.logsf(40), rel=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: dist.NegativeBinomial(3.0, x).log_prob(7),
        lambda x: dist.Truncated(dist.BetaBinomial(9, x, 2 * x), 1).log_prob(4),
        lambda x: dist.Beta(x, 2 * x).log_prob(0.3),
        lambda x: dist.Gamma(x, 2.0).log_prob(0.3),
        lambda x: dist.Truncated(dist.StudentT(x, x), 0, 3).log_prob(1.0),
        lambda x: dist.Censored(dist.Weibull(x, 2.0), upper=3).log_prob(jnp.array([1.0, 3.0])).sum(),
    ],
)
def test_custom_derivatives_match_differences(function):
    value_and_slope = jax.jit(jax.value_and_grad(function))
    (low, _), (_, slope), (high, _) = (value_and_slope(1.3 + step) for step in (-1e-5, 0.0, 1e-5))
    assert slope == pytest.approx(float(high - low) / 2e-5, rel=1e-6)


def test_certain_events_have_zero_log_density_and_finite_gradients():
    for make in (dist.Poisson, dist.Bernoulli, lambda p: dist.Binomial(4, p)):
        value, slope = jax.value_and_grad(lambda x, make=make: make(x).log_prob(0))(0.0)
        assert value == pytest.approx(0, abs=1e-12) and np.isfinite(slope)
        assert make(0.0).log_prob(1) == -np.inf


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dist.Normal(0, [1, -2]), r"scale\[1\] is -2"),
        (lambda: dist.Poisson(1, log_rate=0), "exactly one"),
        (lambda: dist.Normal(np.zeros(3), np.ones(4)), "do not fit"),
        (lambda: dist.MultivariateNormal(np.zeros(2), [[1, 2], [2, 1]]), "positive-definite"),
        (lambda: dist.Flat().sample(jax.random.key(0)), "improper"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()


@pytest.mark.parametrize(("rate", "error"), [(0.0, 1e-11), (0.001, 1e-11), (29.9, 1e-11), (30, 1e-5), (1e4, 1e-9)])
def test_poisson_variates_have_the_right_distribution_function(rate, error):
    exact = stats.poisson(rate)
    counts = np.unique(exact.ppf(np.linspace(1e-4, 1 - 1e-4, 999)))
    assert (poisson_quantile(rate, exact.cdf(counts) - error) == counts).all()
    assert (poisson_quantile(rate, exact.cdf(counts - 1) + error) == counts).all()


@pytest.mark.parametrize(
    ("trials", "chance", "error"),
    [(0, 0.3, 1e-11), (7, 0.0, 1e-11), (7, 0.5, 1e-11), (119, 0.5, 1e-11), (1e12, 2e-11, 1e-11)]
    + [(120, 0.5, 1e-5), (143, 0.3, 1e-5), (3031, 0.01, 1e-5), (1e6, 0.2, 1e-9)],
)
def test_binomial_variates_have_the_right_distribution_function(trials, chance, error):
    exact = stats.binom(trials, chance)
    counts = np.unique(exact.ppf(np.linspace(1e-4, 1 - 1e-4, 999)))
    for shares in (exact.cdf(counts) - error, exact.cdf(counts - 1) + error):
        assert (binomial_quantile(float(trials), chance, shares) == counts).all()


def test_multinomial_variates_use_every_trial_and_no_empty_category():
    chances, count = np.array([0.0, 0.7, 0.1, 0.2, 0.0]), 20_000
    draws = np.asarray(draw_multinomial(jax.random.key(0), 3.0, chances, (count, 5)))
    outcomes, frequencies = np.unique(draws, axis=0, return_counts=True)
    assert stats.chisquare(frequencies, count * stats.multinomial.pmf(outcomes, 3, chances)).pvalue > 1e-3


@pytest.mark.parametrize("concentration", [0.05, 1.0, 7.0, 1e9])
def test_gamma_variates_have_the_right_distribution(concentration):
    draws = dist.Gamma(concentration).sample(jax.random.key(0), 200_000)
    assert stats.kstest(draws, stats.gamma(concentration).cdf).pvalue > 1e-4


@pytest.mark.parametrize("argument", ["probs", "logits"])
def test_one_of_many_categories_is_looked_up(argument):
    weights = np.random.default_rng(0).dirichlet(np.ones(50), 2)
    law = dist.Categorical(**{argument: weights if argument == "probs" else np.log(weights)})
    assert law.log_prob(np.array([[0, 49], [7, 7]])) == pytest.approx(np.log(weights[[0, 1], [[0, 49], [7, 7]]]))
    assert np.all(law.log_prob(np.array([[-1, 50], [0.5, 1e30]])) == -np.inf)
