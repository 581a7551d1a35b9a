"""Each construct of the language has its meaning, judged against exact answers."""

import numpy as np
import pytest
from scipy import integrate, stats

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request
from tests.helpers import assert_follows, assert_mean, surveys

NA = np.nan


def fit_of(body, data=None, **options):
    return jb.sample(jb.from_bugs(f"model {{ {body} }}"), data, seed=1, **options)


def mean_of(density, lower=-12, upper=12):
    return integrate.quad(lambda x: x * density(x), lower, upper)[0] / integrate.quad(density, lower, upper)[0]


def test_truncation_renormalises_and_censoring_does_not():
    fit = fit_of(
        """for (k in 1:6) { mu[k] ~ dnorm(0, 1) }
        t ~ dnorm(mu[1], 1) T(0, ); i ~ dnorm(mu[2], 1) I(0, ); ignored ~ dnorm(mu[3], 1) C(5, )
        d ~ dnorm(mu[4], 1); above ~ dinterval(d, 0)
        seen ~ dnorm(mu[5], 1) T(0, )
        r ~ dnorm(mu[6], 1); rounded ~ dround(r, 0); child ~ dnorm(r, 1e-8)""",
        {"ignored": 1, "above": 1, "seen": 0.5, "rounded": 1, "child": 0},
    )
    normal, censored = stats.norm(), mean_of(lambda m: stats.norm.pdf(m) * stats.norm.cdf(m))
    truncated = mean_of(lambda m: normal.pdf(m) * normal.pdf(0.5 - m) / normal.cdf(m))
    rounded = mean_of(lambda m: normal.pdf(m) * (normal.cdf(1.5 - m) - normal.cdf(0.5 - m)))
    for place, exact in enumerate([0, censored, 0.5, censored, truncated, rounded]):
        assert_mean(fit.draws["mu"][..., place], exact)
    for name in "id":
        assert_follows(fit.draws[name], stats.halfnorm(scale=np.sqrt(2)))


def test_bounds_that_depend_on_other_nodes():
    fit = fit_of(
        """a[1] ~ dunif(0, 1); for (k in 2:3) { a[k] ~ dunif(a[k - 1], 1) }
        for (k in 1:3) { b0[k] ~ dunif(0, 1) }; b <- sort(b0); y ~ dnorm(a[3] + b[1] + sum(u), 1e-8)
        u[1] ~ dnorm(0, 1) I(, u[2]); u[2] ~ dnorm(0, 1) I(u[1], u[3]); u[3] ~ dnorm(0, 1) I(u[2], )""",
        {"y": 0},
    )
    assert_mean(fit.draws["a"][..., 2], 7 / 8)
    assert_mean(fit.draws["u"][..., 2], 1.5 / np.sqrt(np.pi))  # the largest of three normals
    assert_follows(fit.draws["b"][..., 0], stats.beta(1, 3))
    assert_follows(fit.draws["b0"][..., 0], stats.uniform())


def test_missing_responses_covariates_and_components():
    fit = fit_of(
        """for (i in 1:3) { x[i] ~ dnorm(0, 1); y[i] ~ dnorm(x[i] + offset[i], 1) }
        pair[1:2] ~ dmnorm.vcov(zero[], S[, ])""",
        {
            "x": [1, NA, 2],
            "y": [NA, 3, NA],
            "offset": [0, 0, NA],
            "pair": [2, NA],
            "zero": [0, 0],
            "S": [[1, 0.5], [0.5, 1]],
        },
        monitor=["x", "y", "pair"],
    )
    assert_follows(fit.draws["x"][..., 1], stats.norm(1.5, np.sqrt(0.5)))
    assert_follows(fit.draws["y"][..., 0], stats.norm(1, 1))
    assert_follows(fit.draws["pair"][..., 1], stats.norm(1, np.sqrt(0.75)))
    assert (fit.draws["y"][..., 1] == 3).all() and np.isnan(fit.draws["y"][..., 2]).all()


def test_a_forecast_stays_out_of_the_target_and_is_simulated():
    fit = fit_of(
        "x[1] ~ dnorm(0, 1); for (t in 2:6) { m[t] <- x[t - 1] + 1; x[t] ~ dnorm(m[t], 1) }; "
        "for (t in 1:6) { y[t] ~ dnorm(x[t], 1) }",
        {"y": [2, NA, NA, NA, NA, NA]},
        monitor=["x", "y"],
    )
    assert fit.run.parameters == ("x (line 1)",)
    assert_follows(fit.draws["y"][..., 5], stats.norm(6, np.sqrt(6.5)))


def test_an_observed_sum():
    fit = fit_of(
        "a ~ dpois(3); b ~ dpois(9); n ~ dsum(a, b); u ~ dnorm(0, 1); v ~ dnorm(0, 1); s ~ dsum(u, v)", {"n": 8, "s": 3}
    )
    assert_mean(fit.draws["a"], 2)
    assert_follows(fit.draws["v"], stats.norm(1.5, np.sqrt(0.5)))


def test_a_step_gets_a_kernel_that_can_cross_it():
    fit = fit_of("x ~ dnorm(0, 1); y ~ dbern(0.05 + 0.9 * step(x))", {"y": 1})
    assert "slice" in fit.kernel
    assert_mean(fit.draws["x"] > 0, 0.95)


@pytest.mark.parametrize(
    ("statement", "data", "kind"),
    [
        ("zero[i] <- 0; zero[i] ~ dpois(1000 - ll[i])", {}, "zeros trick"),
        ("zero[i] ~ dpois(phi[i]); phi[i] <- -ll[i] + 1000", {"zero": [0, 0]}, "zeros trick"),
        ("one[i] ~ dbern(exp(ll[i]) / 1000)", {"one": [1, 1]}, "ones trick"),
        ("dummy[i] <- 0; dummy[i] ~ dloglik(ll[i])", {}, "dloglik"),
    ],
)
def test_tricks_are_pointwise_log_likelihoods(statement, data, kind):
    fit = fit_of(
        f"mu ~ dflat(); for (i in 1:2) {{ ll[i] <- -pow(y[i] - mu, 2) / 2; {statement} }}", data | {"y": [1, 2]}
    )
    assert_follows(fit.draws["mu"], stats.norm(1.5, np.sqrt(0.5)))
    assert kind in checks.dic(fit).likelihood and ("constant" in checks.dic(fit).likelihood) == (kind != "dloglik")
    with pytest.raises(jb.InputError, match="needs replicates"):
        checks.replicate(fit)


def test_a_species_that_was_never_seen_is_no_trick():
    model = jb.from_bugs("model { a ~ dnorm(0, 1); for (i in 1:3) { y[i] ~ dpois(exp(a) * 2) } }")
    assert model.bind({"y": [0, 0, 0]}).structure.observed["y"].family == "Poisson"


def test_a_spatial_prior():
    data = {"adj": [2, 1, 3, 2], "w": [1, 1, 1, 1], "num": [1, 2, 1, 0], "y": [2.0, 0, -1, 5]}
    fit = fit_of("s[1:4] ~ car.normal(adj[], w[], num[], 2); for (i in 1:4) { y[i] ~ dnorm(s[i], 1) }", data)
    precision = 2 * np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]) + np.eye(3) + 1e8
    covariance = np.linalg.inv(precision)
    assert_follows(fit.draws["s"][..., 0], stats.norm((covariance @ data["y"][:3])[0], np.sqrt(covariance[0, 0])))
    assert (fit.draws["s"][..., 3] == 0).all()


def test_ragged_multivariate_nodes():
    model = jb.from_bugs(
        "model { p[1:3] ~ ddirch(c(1, 1, 1)); for (t in 1:2) { m[t, t:3] ~ dmulti(p[t:3], sum(m[t, t:3])) } }"
    )
    p = np.array([0.2, 0.3, 0.5])
    exact = np.log(2) + stats.multinomial.logpmf([1, 2, 3], 6, p) + stats.binom.logpmf(4, 5, 0.3 / 0.8)
    assert model.bind({"m": [[1, 2, 3], [NA, 4, 1]]}).log_prob({"p": p}) == pytest.approx(exact)


REGRESSION = """regression <- function() {
    for (i in 1:N) { log(mu[i]) = a + b * (x[i] - CENTRE); y[i] ~ dpois(mu[i]) }
    a ~ dnorm(0, 0.04) %_% T(-20, ); b ~ dnorm(0, 0.04)
}"""


def test_prediction_keeps_the_fitted_mean_and_nodes_can_be_added_later():
    data = surveys()["bird 1"] | {"N": 20}
    fit = jb.sample(jb.from_bugs(REGRESSION.replace("CENTRE", "mean(x[])")), data, seed=1, monitor=["a", "deviance"])
    curve = np.exp(fit.draws["a"] + fit.draws["b"] * (3 - data["x"].mean()))
    assert checks.predict(fit, {"x": [3.0]}).mean == pytest.approx(curve.mean())
    np.testing.assert_allclose(fit.draws["deviance"], checks.deviance(fit))
    later = checks.derive(fit, "mu")
    assert later.labels()[2] == "mu[1]"
    np.testing.assert_allclose(later.draws["mu"].mean((0, 1)), checks.predict(fit).mean)


def test_a_batch_of_different_lengths_shares_one_program():
    data_sets = {name: data | {"N": len(data["y"])} for name, data in surveys().items()}
    model = jb.from_bugs(REGRESSION.replace("CENTRE", "0"))
    fits = jb.sample_batch(model, data_sets, seed=1, monitor=["b", "mu"])
    assert fits.converged and all(record.padding for record in fits.records.values())
    assert fits["bird 4"].draws["mu"].shape[2:] == (9,)
    alone = jb.sample(model, data_sets["bird 4"], seed=2).summary().loc["b"]
    assert_mean(fits["bird 4"].draws["b"], alone["mean"], alone["mcse_mean"])
    assert jb.calibrate(jb.from_bugs("model { p ~ dbeta(2, 2); y ~ dbin(p, 9) }"), {"y": NA}, simulations=60).calibrated


def test_inits_are_given_by_node():
    model = jb.from_bugs("model { b[1] <- 0; for (k in 2:3) { b[k] ~ dexp(1) }; s <- sum(b); y ~ dnorm(s, 1) }")
    fit = jb.sample(model, {"y": 1}, inits={"b": [NA, 2, NA], ".RNG.seed": 1}, seed=1)
    assert fit.converged
    with pytest.raises(jb.InputError, match="is -2, but it must be at least 0"):
        jb.sample(model, {"y": 1}, inits={"b": [NA, -2, 1]})


def constant(expression, dialect=None, before=""):
    model = jb.from_bugs(f"model {{ {before}\n x <- {expression} }}", dialect=dialect)
    target = model.analyse({"v": np.array([1.0, 10, 100]), "k": np.array(3)}, Request(monitor=("x",)))
    return target.roles.graph.layout.variables["x"].values.item(), list(target.warnings)


def test_dialects():
    assert constant("sum(v[2:k-1])", "jags") == (11, []) and constant("sum(v[2:k-1])", "openbugs") == (10, [])
    assert constant("trunc(-1.5)", "openbugs") == (-2, []) and constant("equals(1, 1 + 1e-7)", "openbugs") == (1, [])
    assert constant("sum(v[1:k-1])") == (11, [])  # only one reading is valid
    assert constant("trunc(-1.5) + ranked(v[], 1) + rank(v[], 2)") == (1, []) and constant("trunc(-1.5)^1") == (-1, [])
    value, [warning] = constant("sum(v[2:k-1])")
    assert value == 11 and "line 2" in warning and "JAGS's reading was taken" in warning
    augmented = jb.from_bugs("model { p ~ dunif(0, 1); for (i in 1:n + extra) { y[i] ~ dbern(p) } }")
    [warning] = augmented.bind({"n": 2, "extra": 1, "y": [1, 1, 0]}).warnings  # JAGS would pass over y[1]
    assert "OpenBUGS's reading was taken" in warning


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a ~ dnorm(0, 1", r"line 2: Syntax error at '}'"),
        ("a ~ dnorm(0, 1) b", "Syntax error"),
        ("a \N{TILDE OPERATOR} dnorm(0, 1)", "Word processors"),
        ("if (N > 1) { a <- 1 }", "has no if"),
        ("sqrt(a) <- 1", "cannot stand on the left"),
        ("alpha ~ dnorm(0, 1); y[1] ~ dnorm(alpah, 1)", r"no node or data entry 'alpah'. Did you mean 'alpha'\?"),
        ("a ~ dnrom(0, 1)", "Did you mean 'dnorm'"),
        ("a <- sqr(2)", "Did you mean 'sqrt'"),
        ("a ~ dnorm(0)", r"takes 2 arguments \(mu, tau\)"),
        ("a ~ dnorm(y, 1)", "mu must be one number, but is a vector of 3"),
        ("a <- y + c(1, 2)", "differ in length"),
        ("a[1:2] <- y", "left side is a vector of 2"),
        ("for (i in 1:4) { y[i] ~ dnorm(0, 1) }", "The index of y is 4 where i = 4. y has only 3"),
        ("for (i in 1:3) { a[i] <- y[i - 1] }", "is 0 where i = 1. BUGS counts from 1"),
        ("a <- y[1, 2]", "Index 2 of y is 2"),
        ("a <- sum(y[3:2])", "runs backwards"),
        ("a[1] <- 1\n for (i in 1:2) { a[i] <- 2 }", r"line 3: a\[1\] is defined twice: on line 2"),
        ("for (i in 1:2) { a ~ dnorm(0, 1) }", "several rounds"),
        ("b ~ dnorm(0, 1); a <- b; a ~ dnorm(0, 1)", "defined twice"),
        ("N <- 4", "N is 3 in the data, but 4 here"),
        ("a[1] ~ dnorm(0, 1); a[3] <- 1; y[1] ~ dnorm(sum(a), 1)", r"a\[2\] is used, but it is never defined"),
        ("for (i in 1:3) { y[i] ~ dnorm(x[i], 1) }", r"x\[2\] is used where i = 2, but it is NA"),
        ("a <- log(-1); y[1] ~ dnorm(a, 1)", "not a number"),
        ("a ~ dnorm(b, 1); b <- 2 * a", "a depends on itself, through b"),
        ("a <- b; b <- a", "depends on itself"),
        (
            "p ~ dunif(0, 1); for (i in 1:3) { y[i] ~ dbin(p, 4) }",
            r"y\[3\] is 5, but under dbin it must be a whole number, at least 0 and at most 4",
        ),
        ("y[1] ~ dnorm(0, -1)", "tau must be positive, but is -1"),
        ("n ~ dpois(2); for (i in 1:n) { y[i] ~ dnorm(0, 1) }", "must be known from the data, but n is not"),
        ("z ~ dbern(0.5); y[1] ~ dnorm(y[z], 1)", "z runs from 0 to 1, but this index of y runs from 1 to 3"),
        ("a ~ dflat()", "improper prior and no data"),
        ("a <- cut(N)", r"cut\(\) is not supported"),
        ("for (i in 1:1e12) { a[i] ~ dnorm(0, 1) }", "1,000,000,000,000 values"),
        ("for (i in 1:1e5) { for (j in 1:1e5) { a[i, j] <- 1 } }", "limit is 200,000,000"),
        ("a[1e12] <- 1", "limit is 200,000,000"),
        ("a <- " + "exp(" * 5000 + "1" + ")" * 5000, "may nest"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_points_at_its_cause(body, message):
    with pytest.raises(jb.InputError, match=message) as error:
        bind(jb.from_bugs(f"model {{\n{body} }}"), {"y": [1, 2, 5], "x": [1, NA, 3], "N": 3})
    assert str(error.value).startswith("the model, line") and str(error.value).endswith("^")


def test_rounding_breaks_no_tie_of_replicates_with_the_data():
    model = jb.from_bugs(
        """model { for (k in 1:40) { for (i in 1:60) { copy[k, i] ~ dbin(1, y[k, i]) }
        gap[k] <- mean(copy[k, ]) - mean(y[k, ])
        tied[k] <- step(gap[k]) * step(mean(y[k, ]) - sum(copy[k, ]) / n) * (mean(copy[k, ]) >= mean(y[k, ])) } }"""
    )
    data = {"y": np.random.default_rng(0).poisson(3, (40, 60)), "n": 60}
    assert (jb.sample(model, data, seed=1, monitor="tied").draws["tied"] == 1).all()
