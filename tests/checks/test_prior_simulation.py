"""Which of the data a simulation from the prior keeps, and which it draws."""

import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import checks, dist
from tests.helpers import assert_mean

NA = np.nan
ZEROS = [0, 0, 0]
GROUPS = "m ~ dnorm(0, 1); for (i in 1:3) { a[i] ~ dnorm(m, 1); y[i] ~ dnorm(a[i], 1) }"
SERIES = "r ~ dunif(0, 1); y[1] ~ dnorm(0, 1); for (t in 2:3) { m[t] <- r * y[t - 1]; y[t] ~ dnorm(m[t], 1) }"
# The model, its data, and the variables whose values are kept.
CASES = {
    "parameter": ("m ~ dnorm(0, 1); for (i in 1:3) { y[i] ~ dnorm(m, 1) }", {"m": 3, "y": ZEROS}, {"m"}),
    "no response in the data": (GROUPS, {"a": [1, 2, 3]}, {"a"}),
    "hyperparameter": (GROUPS, {"m": 5, "y": ZEROS}, {"m"}),
    "some effects": (GROUPS, {"a": [NA, 2, NA], "y": [1, NA, 1]}, {"a"}),
    "known states": (
        "psi ~ dbeta(2, 2); for (i in 1:3) { z[i] ~ dbern(psi); y[i] ~ dbin(z[i] * 0.5, 4) }",
        {"z": [1, NA, 1], "y": [2, 0, 1]},
        {"z"},
    ),
    "loop bound": ("n ~ dpois(9); for (i in 1:n) { y[i] ~ dnorm(0, 1) }", {"n": 3, "y": ZEROS}, {"n"}),
    "length of the response": (GROUPS.replace("1:3", "1:length(y)"), {"a": [1, 2, 3], "y": ZEROS}, {"a"}),
    "multivariate": ("p[1:3] ~ ddirch(w); y ~ dcat(p)", {"w": [1, 1, 1], "p": [0.5, 0.25, 0.25], "y": 1}, {"p"}),
    "series with replicates": (SERIES + "; for (t in 2:3) { new[t] ~ dnorm(m[t], 1) }", {"y": ZEROS}, set()),
    "series that feed each other": (
        "x[1] ~ dnorm(0, 1); y[1] ~ dnorm(0, 1); for (t in 2:3) { x[t] ~ dnorm(y[t-1], 1); y[t] ~ dnorm(x[t-1], 1) }",
        {"x": ZEROS, "y": ZEROS},
        set(),
    ),
    "censored response": (
        "r ~ dgamma(9, 9); for (i in 1:3) { t[i] ~ dexp(r); late[i] ~ dinterval(t[i], 1) }",
        {"t": [0.5, NA, 0.2], "late": [0, 1, 0]},
        set(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_given_values_are_kept_and_all_else_is_drawn(case):
    text, data, kept = CASES[case]
    simulated = checks.prior_predictive(jb.from_bugs(f"model {{ {text} }}"), data, draws=100)
    assert kept <= set(simulated)
    for name, draws in simulated.items():
        given = np.asarray(data[name], float) if name in kept else np.full(draws.shape[1:], NA)
        defined = ~np.isnan(draws[0])
        assert np.array_equal((draws == given).all(0), ~np.isnan(given)), name
        assert np.array_equal(np.ptp(draws, 0) > 0, np.isnan(given) & defined), name


@pytest.mark.parametrize("language", ["bugs", "python"])
def test_what_lies_below_a_given_value_follows_it_and_what_lies_above_follows_its_prior(language):
    in_python = jb.Model(
        {"m": dist.Normal(0, 1), "a": lambda p, data: dist.Normal(p["m"], 1, shape=3)},
        likelihood=lambda p, data: {"y": dist.Normal(p["a"], 1)},
    )
    model = in_python if language == "python" else jb.from_bugs(f"model {{ {GROUPS} }}")
    simulated = checks.prior_predictive(model, {"a": [NA, 20, NA], "y": ZEROS}, draws=2000)
    y, m = simulated["y"][None], simulated["m"][None]
    assert_mean(y[..., 1], 20)
    assert_mean((y[..., 1] - 20) ** 2, 1)
    assert_mean(y[..., 0] ** 2, 3)
    assert_mean(m**2, 1)


def test_a_python_parameter_that_is_given_needs_no_prior_and_is_not_calibrated():
    model = jb.Model(
        {"m": jb.real(), "s": dist.Gamma(9, 9)}, likelihood=lambda p, d: {"y": dist.Normal(p["m"], p["s"])}
    )
    assert (checks.prior_predictive(model, {"m": 3, "y": ZEROS}, draws=10)["m"] == 3).all()
    with pytest.raises(jb.InputError, match=r"'m' has shape \(\)"):
        checks.prior_predictive(model, {"m": [1, 2], "y": ZEROS})
    with pytest.raises(jb.InputError, match="The data give m, which the model estimates"):
        jb.calibrate(model, {"m": 3, "y": ZEROS})


def test_part_of_a_multivariate_value_is_refused():
    data = {"w": [1, 1, 1], "p": [0.5, NA, NA], "y": 1}
    in_python = jb.Model({"p": dist.Dirichlet(np.ones(3))}, likelihood=lambda p, d: {"y": dist.Categorical(p["p"])})
    for model in (in_python, jb.from_bugs("model { p[1:3] ~ ddirch(w); y ~ dcat(p) }")):
        with pytest.raises(jb.InputError, match="Part of a multivariate"):
            checks.prior_predictive(model, data)


def test_a_calibration_keeps_a_fixed_parameter_and_simulates_a_covariate_that_is_evidence():
    text = "tau ~ dgamma(0.001, 0.001); m ~ dnorm(0, 1); for (i in 1:3) { x[i] ~ dnorm(m, 1); y[i] ~ dnorm(x[i], tau) }"
    data = {"tau": 4, "x": [9, 9, 9], "y": ZEROS}
    result = jb.calibrate(jb.from_bugs(f"model {{ {text} }}"), data, simulations=20, chains=2)
    assert result.calibrated
    assert all(fit.data["tau"] == 4 and (fit.data["x"] != 9).all() for fit in result.fits.values())
