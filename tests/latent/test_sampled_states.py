"""States that are sampled: their updates, their starts, the easy ones below them, and how their faults show."""

import itertools

import jax
import numpy as np
import pytest
from scipy import sparse, special, stats

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.latent.colouring import colour
from tests.helpers import assert_mean

SELECTION = """model {
  p ~ dunif(0, 1)
  for (k in 1:8) { w[k] ~ dbern(0.5) }
  for (i in 1:40) {
    z[i] ~ dbern(ilogit(inprod(w, x[i, ])))
    for (j in 1:3) { y[i, j] ~ dbern(z[i] * p) }
  }
}"""


def test_no_factor_holds_two_states_of_one_colour():
    scope = np.random.default_rng(0).random((60, 80)) < 0.06
    colours = colour(sparse.csr_array(scope))
    assert all(len(set(colours[row])) == row.sum() for row in scope)


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
def test_easy_states_are_summed_out_given_the_hard_ones(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 8))
    y = random.binomial(1, 0.5 * random.binomial(1, special.expit(x[:, :3].sum(1)))[:, None], (40, 3))
    model, data = jb.from_bugs(SELECTION), {"x": x, "y": y}
    treatments = {entry.name: entry.treatment for entry in jb.explain(model, data).entries}
    assert treatments["w"].startswith("sampled") and treatments["z"].startswith("summed out")

    # Exactly, over every choice of covariates and a fine grid of p, as (choice, p, site).
    choices = np.array(list(itertools.product([0, 1], repeat=8)))
    p = (np.arange(200) + 0.5)[:, None] / 200
    psi, seen = special.expit(choices @ x.T)[:, None], y.sum(1)
    occupied = psi * p**seen * (1 - p) ** (3 - seen)
    sites = occupied + (1 - psi) * (seen == 0)
    weights = special.softmax(np.log(sites).sum(-1))

    jb.sample(model, data, seed=1, monitor=["p", "w", "z"]).save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", model).extend(100)
    assert_mean(fit.draws["p"], weights.sum(0) @ p[:, 0])
    for k in range(8):
        assert_mean(fit.draws["w"][..., k], weights.sum(1) @ choices[:, k])
    empty = np.flatnonzero(seen == 0)[0]
    assert_mean(fit.draws["z"][..., empty], np.sum(weights * (occupied / sites)[..., empty]))
    assert {name: block.dtype for name, block in fit.states.items()} == {"w (states)": "int8", "z (states)": "int8"}
    loo = checks.loo(fit)
    assert len(loo.pointwise) == 40 and "z summed out" in loo.likelihood and "drawn values of w" in loo.likelihood


@pytest.mark.parametrize(
    ("body", "inits", "message"),
    [
        ("w ~ dbern(0.5); for (i in 1:7) { z[i] ~ dbern(w) }", None, "states of w, z never change, and the chains"),
        ("w ~ dbern(0.5); for (i in 1:7) { z[i] ~ dbern(w) }", {"w": 1, "z": 1}, "The states w, z never change"),
        ("z[1] ~ dbern(0.5); for (i in 2:7) { z[i] ~ dbern(z[i - 1]) }", None, "states of z never change"),
    ],
)
def test_states_that_cannot_move_are_reported_even_if_they_are_not_monitored(body, inits, message):
    model = jb.from_bugs(f"model {{ a ~ dnorm(0, 1); {body}; y ~ dnorm(sum(z), 0.01); v ~ dnorm(a, 1) }}")
    with pytest.warns(jb.ConvergenceWarning, match=message):
        jb.sample(model, {"y": 3.5, "v": 0}, seed=1, draws=200, monitor="a", inits=inits)


def test_a_mode_beyond_a_count_s_window_is_found(no_closed_form):
    """With y = 1, the window holds 27 values. It shows no trace of the second mean, 70."""
    text = "model { k ~ dcat(c(1, 1)); for (i in 1:2) { N[i] ~ dpois(mean[k]); y[i] ~ dbin(0.01, N[i]) } }"
    fit = jb.sample(jb.from_bugs(text), {"y": [1, 0], "mean": [5, 70]}, seed=1)
    evidence = stats.poisson.pmf([[1], [0]], [0.05, 0.7]).prod(0)
    assert fit.run.widening > 0
    assert_mean(fit.draws["k"] == 2, evidence[1] / evidence.sum())


@pytest.mark.parametrize(
    ("law", "y"),
    [("dbin(0.5 - 0.47 * w, n)", [2, 1, 3, 2, 0, 2, 1, 3, 2, 2]), ("dnorm(n / (1 + 34 * w), 25)", [2])],
)
def test_a_window_is_too_narrow_where_the_likelihood_still_rises_at_its_top(law, y, no_closed_form):
    """With w = 1 the count is about 70. In the window, that has next to no likelihood."""
    text = f"model {{ w ~ dbern(0.5); n ~ dpois(3 + 67 * w); for (j in 1:{len(y)}) {{ y[j] ~ {law} }} }}"
    bound = jb.from_bugs(text).bind({"y": y})
    model, data = bound.structure.model, bound.structure.view(jax.device_put(bound.arrays))

    def is_at_top(key):
        return model.alarms(model.states.draw({}, data, key), data)["count at cutoff"]

    assert jax.jit(jax.vmap(is_at_top))(jax.random.split(jax.random.key(0), 100)).mean() > 0.2


def test_counts_that_the_data_allow_only_beyond_the_window_are_found():
    fit = jb.sample(jb.from_bugs("model { n ~ dpois(50); y ~ dbern(step(n - 50)) }"), {"y": 1}, seed=1)
    assert_mean(fit.draws["n"], stats.poisson(50).expect(lb=50, conditional=True))


def test_a_summed_state_s_truncation_keeps_its_constant():
    """It is part of the likelihood, which criteria compare between models."""
    bound = jb.from_bugs("model { a ~ dunif(0, 1); n ~ dbin(0.2, 4) T(1, ); y ~ dbin(a, n) }").bind({"y": 1})
    n = np.arange(1, 5)
    exact = stats.binom.pmf(n, 4, 0.2) @ stats.binom.pmf(1, n, 0.6) / (1 - 0.8**4)
    assert jax.jit(bound.log_prob)({"a": 0.6}) == pytest.approx(np.log(exact))


def test_a_density_that_holds_sampled_states_fixed_says_so():
    bound = jb.from_bugs(SELECTION).bind({"x": np.ones((40, 8)), "y": np.ones((40, 3))})
    with pytest.warns(jb.ReliabilityWarning, match=r"w \(states\) cannot be summed out"):
        jax.eval_shape(bound.log_prob, {"p": 0.5})


def test_a_multinomial_s_total_may_come_from_the_one_before():
    text = """model { alive[1] <- 12
        for (t in 1:3) { fate[t, 1:2] ~ dmulti(c(0.3, 0.7), alive[t]); alive[t + 1] <- fate[t, 2] }
        y ~ dbin(0.5, alive[4]) }"""
    fit = jb.sample(jb.from_bugs(text), {"y": 3}, seed=1, monitor="alive")
    unseen = 0.7**3 * 0.5
    assert_mean(fit.draws["alive"][..., 3], 3 + 9 * unseen / (1 - unseen))
