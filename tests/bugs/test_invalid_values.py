"""An invalid value is thrown away by an untaken branch or an exact zero, and never becomes an ordinary number."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.model.binding import bind
from jaxbugs.model.distributions.base import COUNT
from jaxbugs.model.model import Request, derive
from oracles.programs.in_numpy import in_numpy
from tests.helpers import assert_mean

DATA = {"y": 0.5, "zero": 0, "x": [-1.0, 0.0, 2.0], "on": [0, 0, 1]}
A = -0.7


def bound_to(body, data=DATA, monitor=None):
    return bind(jb.from_bugs(f"model {{ a ~ dnorm(0, 1); {body} }}"), data, Request(monitor))


def density_and_slope(body, data=DATA):
    """Without the prior of a."""
    value, gradient = jax.jit(jax.value_and_grad(bound_to(body, data).log_prob))({"a": A})
    return float(value - stats.norm.logpdf(A)), float(gradient["a"] + A)


def node(expression):
    bound = bound_to(f"y ~ dnorm(a, 1); b <- {expression}", monitor=("b",))

    def evaluate(arrays, p):
        return derive(bound.structure.model.derived, p, bound.structure.view(arrays), lambda: jax.random.key(0))["b"]

    return float(jax.jit(evaluate)(bound.unfilled, {"a": A}))


@pytest.mark.parametrize(
    ("mean", "value", "slope"),
    [
        ("ifelse(a > 0, sqrt(a), 2 * a)", 2 * A, 2),
        ("ifelse(a > 0, a * log(a), a)", A, 1),
        ("ifelse(zero == 0, a, a / zero)", A, 1),
        ("a + step(a) * pow(a, 0.5)", A, 1),
        ("a + zero * (log(zero) - a)", A, 1),
        ("a + zero * exp(a / zero)", A, 1),
        ("sum(on * a * log(x))", A * np.log(2), np.log(2)),
        ("inprod(on, a * sqrt(x))", A * np.sqrt(2), np.sqrt(2)),
        ("a + sqrt(zero * a)", A, 1),
        ("max(a, log(zero))", A, 1),
        ("a + (a > 0) * dgamma(1, a, 1)", A, 1),
        ("a + ifelse(a > 0 && log(a) > 1, 1, 0)", A, 1),
    ],
)
def test_what_is_thrown_away_leaves_no_trace(mean, value, slope):
    found = density_and_slope(f"y ~ dnorm({mean}, 1)")
    assert found == pytest.approx((stats.norm.logpdf(0.5, value), (0.5 - value) * slope))


@pytest.mark.parametrize(
    "expression",
    """step(log(a)); sqrt(a) > 1; equals(log(a), 1); !log(a); ifelse(log(a) > 0, 1, 2); max(1, log(a)); round(sqrt(a))
    sum(sort(c(1, log(a)))); sum(rank(c(1, log(a)))); loggam(a); dnorm(0, 0, a); ppois(1, a); x[a]; logit(a)
    dinterval(log(a), x); (a - a) / (a - a)""".replace("\n", ";").split(";"),
)
def test_every_function_hands_an_invalid_value_on(expression):
    assert np.isnan(node(expression))
    assert not density_and_slope(f"y ~ dnorm({expression}, 1)")[0] > -np.inf


@pytest.mark.parametrize("law", ["dnorm(0, a * (1 - 2 * z))", "dnorm(sqrt(a * (1 - 2 * z)), 1)", "dgamma(2, -a * z)"])
def test_an_invalid_term_drops_out_of_a_sum_over_states(law):
    only_one = density_and_slope(f"y ~ {law}".replace("z", "1"))
    summed = density_and_slope(f"z ~ dbern(0.25); y ~ {law}")
    assert summed == pytest.approx((only_one[0] + np.log(0.25), only_one[1]))


@pytest.mark.parametrize(
    ("body", "data"),
    [
        ("z[i] ~ dbern(0.5); y[i] ~ dbin(a, z[i]); w[i] ~ dnorm(0, 1.1 - z[i] * a)", {"y": [1, 0], "w": [1, 0.3]}),
        ("z[i] ~ dcat(c(1, 1)) T(i, ); y[i] ~ dnorm(w[z[i]] * a, 1)", {"y": [1, 2], "w": [1, 2]}),
        ("z[i] ~ dbern(0.5); y[i] ~ dpois(a * z[i]) T(1, )", {"y": [1, 2]}),
        ("z[i] ~ dbern(0.5); y[i] ~ dunif(0, 5 * a * z[i])", {"y": [1, 2]}),
        ("x[i] <- a * i; y[i] ~ dnorm(ifelse(i == 1, 0, 1 / (x[i] - x[1])), 1)", {"y": [1, 2]}),
        (
            "x[i + 1] <- ifelse(i == 2, a, a * x[i] + log(a - w[i])); y[i] ~ dnorm(x[3], 1)",
            {"x": [1, np.nan, np.nan], "w": [2, 0], "y": [1, 2]},
        ),
    ],
)
def test_the_gradient_is_right_wherever_the_density_is_finite(body, data):
    bound = jb.from_bugs(f"model {{ a ~ dunif(0, 1); for (i in 1:2) {{ {body} }} }}").bind(data)
    evaluate = jax.jit(jax.value_and_grad(lambda a: bound.log_prob({"a": a})))
    difference = float(evaluate(0.600001)[0] - evaluate(0.599999)[0])
    assert float(evaluate(0.6)[1]) == pytest.approx(difference / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    "name", [name for name, own in FAMILIES.items() if name == own.name and own.lower == 0 and not own.rank]
)
def test_a_term_at_the_edge_of_its_support_can_be_thrown_away(name):
    """As a mass of 0 is under a hurdle model's gamma or lognormal."""
    family = FAMILIES[name]
    is_count = [domain is COUNT for domain in family.arguments.values()]

    def thrown_away(argument):
        arguments = [3.0 if own else argument for own in is_count]
        extra = (
            family.constants(dict(zip(family.arguments, arguments, strict=True))).values() if family.constants else ()
        )
        return jax.numpy.where(argument > 1, family.build(*arguments, *extra).log_prob(0.0), 0.0)

    assert in_numpy(jax.grad(thrown_away), 0.5)(0.5) == 0


@pytest.mark.parametrize(
    "law",
    """dgamma(2 + a, 5) T(0.2, 900); dgamma(300 + a, 300) T(1e-9, 2); dbeta(200 + a, 2) T(1e-9, )
    dweib(2, a) T(0.5, 1e9)
    dpois(a) T(1, 900); dbin(a, 900) T(0, 899); dnegbin(a, 2) T(0, 9000); dnorm(a, 1) T(-900, 900); dexp(a) T(0, 1e9)
    dlnorm(a, 1) T(0, 1e99); dt(a, 1, 90) T(-1e9, 1e9); dlogis(a, 1) T(-900, 900); ddexp(a, 1) T(-900, 900)
    dunif(0, 2 + a) T(0, 9); dpar(90 * a, 0.5) T(0.1, 1e9); dchisqr(3 * a) T(0.1, 9000); df(90, 90 * a) T(1e-20, 1e20)
    dgen.gamma(2, a, 3) T(0.1, 90); dcat(c(a, 1, 0)) T(1, 2)""".replace("\n", ";").split(";"),
)
def test_a_bound_may_lie_where_the_tail_underflows(law):
    y = 0.99 if "dbeta" in law else 1
    bound = jb.from_bugs(f"model {{ a ~ dunif(0, 1); y ~ {law} }}").bind({"y": y})
    evaluate = in_numpy(jax.value_and_grad(lambda a: bound.log_prob({"a": a})), 0.6)
    assert evaluate(0.6)[1] == pytest.approx((evaluate(0.60001)[0] - evaluate(0.59999)[0]) / 2e-5, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda bad: dist.Poisson(-bad),
        lambda bad: dist.Bernoulli(1 + bad),
        lambda bad: dist.Binomial(5, -bad),
        lambda bad: dist.Normal(0, -bad),
        lambda bad: dist.Uniform(bad, 0),
        lambda bad: dist.Categorical(bad * np.array([1, -2])),
        lambda bad: dist.Bernoulli(logits=bad * np.nan),
        lambda bad: dist.Truncated(dist.Normal(), bad, 0),
        lambda bad: dist.ZeroInflated(dist.Poisson(-bad), 0.9),
        lambda bad: dist.Occupancy(1 + bad, np.full(2, 0.5)),
        lambda bad: dist.NMixture(-bad, np.full(2, 0.5)),
        lambda bad: dist.Mixture(np.ones(2), dist.Normal(0, bad * np.array([1, -1]))),
    ],
)
def test_nothing_is_simulated_from_invalid_arguments(make):
    assert np.isnan(jax.jit(lambda bad: make(bad).sample(jax.random.key(0)))(1.0)).all()


def test_an_invalid_draw_of_a_monitored_node_is_a_fault_that_names_it():
    text = """model { a ~ dnorm(0, 1); y ~ dnorm(a, 1)
        for (i in 1:2) { gap[i] <- a * x[i]; chance[i] <- a + 8 * (2 - i); next[i] ~ dbern(chance[i] / 20) }
        root <- sqrt(a); used ~ dnorm(ifelse(a > 0, root, 0), 1) }"""
    with pytest.warns(jb.ConvergenceWarning, match=r"no value for next\[2\] \(\d\d\.\d% of draws\)\. A function"):
        fit = jb.sample(jb.from_bugs(text), {"y": 0, "used": 0, "x": [1, np.nan]}, seed=1)
    assert not fit.converged
    assert np.array_equal(np.isnan(fit.draws["next"][..., 1]), fit.draws["a"] < 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "y ~ dnorm(sqrt(x[1]), 1)",
            r"y has no density, since sqrt\(x\[1\]\) on line 1 is not a number where x\[1\] is -1",
        ),
        (
            "for (i in 1:3) { w[i] <- 1 / x[i]; m[i] <- a * w[i] }; y ~ dnorm(sum(m), 1)",
            r"1 / x\[i\] on line 1 is infinite where x\[2\] is 0",
        ),
        ("z ~ dbern(0.5); y ~ dnorm(a + log(x[1] - z), 1)", r"log\(x\[1\] - z\) on line 1 is not a number"),
        ("y ~ dunif(1 + abs(a), 100)", r"y is 0.5, which is impossible under dunif with a = [\d.]+, b = 100"),
    ],
)
def test_a_model_that_cannot_start_names_the_cause(body, message):
    with pytest.raises(jb.InputError, match=message):
        jb.sample(jb.from_bugs(f"model {{ a ~ dnorm(0, 1); {body} }}"), DATA, seed=1)


@pytest.mark.parametrize("law", ["dummy ~ dpois(0.1 - ll)", "dummy ~ dbern(exp(ll) / 0.5)", "dummy ~ dbern(exp(ll))"])
def test_the_constant_of_a_trick_does_not_change_the_density(law):
    """At a = -0.7 the likelihood is 1.76, which none of these constants allows."""
    found = density_and_slope(f"ll <- logdensity.norm(-0.6, a, 25); {law}", {"dummy": float("dbern" in law)})
    constant = {"0.1 - ll": -0.1, "/ 0.5": np.log(2)}
    expected = stats.norm.logpdf(-0.6, A, 0.2) + sum(value for part, value in constant.items() if part in law)
    assert found == pytest.approx((expected, 25 * 0.1))


def test_a_trick_beyond_its_limit_is_noted():
    text = "data { zero <- 0 } model { k ~ dcat(c(1, 1, 1)); zero ~ dpois(pow(k - 2.2, 2) - 0.5) }"
    fit = jb.sample(jb.from_bugs(text), seed=1)
    assert fit.converged and "the zeros trick gave zero[] a rate below 0" in fit.warnings[0]
    assert_mean(fit.draws["k"] == 2, special.softmax(-((np.arange(1, 4) - 2.2) ** 2))[1])


def test_real_data_keep_their_limits():
    assert density_and_slope("for (i in 1:2) { seen[i] ~ dbern(1 - a) }", {"seen": [1, 1]})[0] == -np.inf


@pytest.mark.parametrize(
    "statements",
    [
        "y ~ dweib(1 + 9000 * z, a / 2)",
        "y ~ dweib(1 + 1022 * z, a)",  # the density is still a number, but its slope is not
        "y ~ dgen.gamma(2, 1 + a, 1 + 9000 * z)",
        "log(rate) <- a + 9000 * z; y ~ dpois(rate)",
        "y ~ dnorm(exp(a + 9000 * z), 1)",
        "y ~ dnorm(a * exp(100 * z), a)",
        "y ~ dpois(a * (1 + a)^(100 * z))",
    ],
)
def test_a_term_that_overflows_drops_out_of_a_sum_over_a_count(statements):
    def evaluate(text, data):
        bound = jb.from_bugs(f"model {{ a ~ dunif(0, 1); {text} }}").bind(data)
        return tuple(map(float, jax.jit(jax.value_and_grad(lambda a: bound.log_prob({"a": a})))(0.6)))

    density, slope = evaluate(statements, {"y": 2, "z": 0})
    assert evaluate(f"z ~ dpois(1); {statements}", {"y": 2}) == pytest.approx((density - 1, slope))
