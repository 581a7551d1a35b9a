"""The closed form for N-mixtures equals the plain sum, at any abundance. test_summing.py has the ways to spell one."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.latent import thinning
from tests.helpers import assert_mean

SITES = "for (i in 1:M) {{ N[i] ~ {}; for (j in 1:J) {{ y[i, j] ~ dbin(p, N[i]) }} }}"
POISSON = jb.from_bugs(f"model {{ rate ~ dgamma(1, 0.001); p ~ dunif(0, 1); {SITES.format('dpois(rate)')} }}")


def survey(y):
    return {"y": y, "M": len(y), "J": len(y[0])}


@given(st.lists(st.lists(st.integers(0, 9), min_size=4, max_size=4), min_size=1, max_size=4), st.integers(0, 40))
def test_the_series_is_the_product_of_falling_factorials(counts, beyond):
    counts = np.array(counts)
    largest = counts.max(1)
    coefficients = np.exp(thinning.log_coefficients(counts, 28))

    def series(abundance):
        return np.sum(coefficients * special.perm(abundance, largest + np.arange(28)[:, None]), 0)

    def product(abundance):
        return special.perm(abundance[:, None], counts).prod(1)

    assert series(largest + beyond) / series(largest) == pytest.approx(product(largest + beyond) / product(largest))


@pytest.mark.parametrize(("rate", "p"), [(300, 0.6), (20_000, 0.01), (3, 0.999)])
def test_hundreds_of_animals_a_visit(rate, p):
    y = np.array([[180, 205, 171], [0, 0, 0], [190, 2, 0]])
    abundance = np.arange(60_000)[:, None]
    visits = stats.binom.logpmf(y, abundance[..., None], p).sum(-1)
    exact = special.logsumexp(stats.poisson.logpmf(abundance, rate) + visits, 0).sum()
    found = jax.jit(POISSON.bind(survey(y)).log_prob)({"rate": rate, "p": p})
    assert found == pytest.approx(exact + stats.expon.logpdf(rate, scale=1000), rel=1e-10)


def test_far_along_the_ridge_the_visits_become_independent_poisson_counts():
    model = jb.from_bugs(f"model {{ m ~ dunif(0, 9); p <- m / 1e15; {SITES.format('dpois(1e15)')} }}")
    y = [[3, 1, 4], [0, 2, 2]]
    density, gradient = jax.jit(jax.value_and_grad(model.bind(survey(y)).log_prob))({"m": 2.5})
    assert density == pytest.approx(stats.poisson.logpmf(y, 2.5).sum() - np.log(9), abs=1e-9)
    assert gradient["m"] == pytest.approx(12 / 2.5 - 6)


def test_a_large_abundance_needs_no_second_fit():
    model = jb.from_bugs("model { for (i in 1:2) { N[i] ~ dpois(60000); y[i] ~ dbin(0.00005, N[i]) } }")
    fit = jb.sample(model, {"y": [2, 4]}, seed=1, monitor="N")
    assert fit.run.widening == 0 and "gibbs" not in fit.kernel
    assert_mean(fit.draws["N"][..., 1], 4 + 60_000 - 3)
    assert checks.log_likelihood(fit)["y (N summed out)"][0, 0] == pytest.approx(stats.poisson.logpmf([2, 4], 3))


def test_a_count_too_large_to_store_is_reported():
    with pytest.warns(jb.ConvergenceWarning, match="A count passed 2,147,483,647"):
        jb.sample(jb.from_bugs("model { N ~ dpois(1e10); y ~ dbin(1e-10, N) }"), {"y": 1}, seed=1, draws=200)


def test_species_with_other_counts_share_a_program():
    first, second = (POISSON.bind(survey(y)) for y in ([[3, 1], [0, 0]], [[40, 5], [2, 1]]))
    assert first.structure.fingerprint == second.structure.fingerprint
