"""Every function and distribution gives what JAGS gives."""

import shutil

import jax
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs.bugs.language import functions
from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request, derive
from oracles.jags import run_jags
from oracles.monte_carlo import tolerance

pytestmark = pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")

DATA = {"v": [0.3, 0.9, 0.3, 0.1], "k": [1, 2, 4, 8], "m": [[2, 0.5], [0.5, 1]], "r": [[1, 2, 3], [4, 5, 7]]}
# A value and the arguments. `one` is a parameter that is nearly 1, so that nothing is folded.
SCALAR = {
    "norm": (0.3, "one, 4"),
    "t": (-0.4, "one, 4, 5"),
    "nt": (1.4, "one, 4, 5"),
    "dexp": (0.3, "one, 4"),
    "logis": (0.3, "one, 4"),
    "unif": (1.3, "one, 4"),
    "beta": (0.3, "2 * one, 4"),
    "lnorm": (1.3, "one, 4"),
    "gamma": (0.3, "2 * one, 4"),
    "exp": (0.3, "2 * one"),
    "chisqr": (2.3, "3 * one"),
    "nchisqr": (5.3, "3 * one, 4"),
    "f": (1.3, "3 * one, 14"),
    "gen.gamma": (0.6, "2 * one, 3, 1.5"),
    "weib": (0.6, "2 * one, 3"),
    "par": (2.6, "7 * one, 2"),
    "bern": (1, "0.3 * one"),
    "bin": (2, "0.3 * one, 9"),
    "betabin": (2, "1.5 * one, 4, 9"),
    "pois": (2, "3 * one"),
    "negbin": (2, "0.4 * one, 2.5"),
    "hyper": (3, "7, 9, 6, 2 * one"),
}
OTHERS = {
    "cat": (2, "v * one"),
    "scaled.gamma": (0.7, "2 * one, 5"),
    "multi": ([1, 0, 2, 1], "v * one, 4"),
    "sample": ([1, 0, 0, 1], "v * one, 2"),
    "dirch": ([0.1, 0.2, 0.3, 0.4], "k * one"),
    "mnorm": ([0.1, -0.7], "v[1:2] * one, m"),
    "mnorm.vcov": ([0.1, -0.7], "v[1:2], m * one"),
    "mt": ([0.1, -0.7], "v[1:2], m * one, 6"),
    "wish": ([[1.5, -0.2], [-0.2, 3]], "m * one, 4"),
}
NO_TWIN_IN_JAGS: set[str] = set()  # families with a density, which have tests of their own
NOT_IN_JAGS = {"!", "neg", "floor", "nearly", "pmax", "pmin"}
EXPRESSIONS = [
    *(
        f"{name}({1.3 if name in ('acosh', 'arccosh') else 0.3} * one)"
        for name, (_, count, *_) in functions.ELEMENTWISE.items()
        if count == 1 and name not in NOT_IN_JAGS
    ),
    *(f"(k * round(one)) {sign} 2" for sign in ["+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!=", "&&", "||"]),
    *"""-2^2 * one; 2^3^(2 * one); 1:3 * one + 1; round(c(2.5, -2.5, 0.4) * round(one))
    trunc(-1.5 * one); step(0 * one)
    equals(0.1 + 0.2 * round(one), 0.3); equals(round(one), 1 + 1e-14); pow(-v * one, 3); ifelse(v > 0.2 * one, k, 0)
    c(r * one, 5, v); inprod(v * one, k); inprod(r, r * one); interp.lin(3 * one, k, v); interp.lin(9 * one, k, v)
    logdet(m * one); max(r * one, 2); min(v, one); mean(r * one); prod(v * one); sd(v * one); sum(v, k * one, 1)
    inverse(m * one); rank(v * one); order(v * one); sort(v * one); t(r * one); m %*% (r * one); v %*% (k * one)
    (one * m) %*% v[1:2]; v[1:2] %*% (r * one); rep(v * one, 2); rep(v * one, k); length(r) * one; dim(r) * one
    dinterval(2 * round(one), k); dround(1.234 * one, 2); v[c(4, 1)] * one; k[order(v * one)[1]]""".replace(
        "\n", ";"
    ).split(";")[:-1],
    *(
        f"{kind}{name}({x}, {arguments})"
        for name, (x, arguments) in SCALAR.items()
        for kind in "dp"
        if name not in ("bern", "unif")
    ),
    *(f"q{name}(0.3, {arguments})" for name, (_, arguments) in SCALAR.items() if name not in ("bern", "unif")),
    *(f"logdensity.{name}({x}, {arguments})" for name, (x, arguments) in SCALAR.items()),
]
ONE = "one ~ dunif(0.9999999, 1); seen ~ dnorm(one, 1)"


def ours(text, data, names):
    """The nodes at one point, by label."""
    bound = bind(jb.from_bugs(text, dialect="jags"), data, Request(monitor=tuple(names)))

    @jax.jit
    def evaluate(arrays):
        p = bound.constrain(jax.numpy.zeros(bound.size))
        return derive(bound.structure.model.derived, p, bound.structure.view(arrays), lambda: jax.random.key(0))

    return evaluate(bound.unfilled)


@pytest.mark.parametrize("part", range(4))
def test_functions(part):
    expressions = {f"f{number}": text for number, text in enumerate(EXPRESSIONS[part::4])}
    body = "\n".join(f"{name} <- {text}" for name, text in expressions.items())
    text, data = f"model {{ {ONE}\n{body} }}", DATA | {"seen": 1}
    expected = run_jags(text, data, list(expressions), draws=1, burn_in=1, chains=1)[1]
    compiled, folded = (
        ours(text, data, expressions),
        ours(f"model {{ {body} }}", DATA | {"one": 1}, expressions) if part == 0 else {},
    )
    for name, value in (*compiled.items(), *folded.items()):
        theirs = [draws.item() for label, draws in expected.items() if label.partition("[")[0] == name]
        np.testing.assert_allclose(np.ravel(value, "F"), theirs, rtol=2e-5, atol=1e-9, err_msg=expressions[name])


@pytest.mark.parametrize("name", [*SCALAR, *OTHERS])
def test_a_density(name):
    value, arguments = (SCALAR | OTHERS)[name]
    limits = {"norm": "T(0, 2)", "pois": "T(2, 5)", "betabin": "T(1, )", "gamma": "T(, 1)"}.get(name, "")
    text = f"model {{ {ONE}\n y ~ d{name}({arguments}); bounded ~ d{name}({arguments}) {limits} }}"
    data = DATA | {"seen": 1, "y": value, "bounded": value}
    expected = run_jags(text, data, ["deviance"], draws=1, burn_in=1, chains=1, glm=True)[1]["deviance"].item()
    assert ours(text, data, ["deviance"])["deviance"] == pytest.approx(expected, rel=2e-5, abs=1e-5)


def test_simulated_nodes():
    """JAGS's own dsample draws do not follow its density, so that one is left to the test of its mean."""
    cases = {name: arguments for name, (_, arguments) in (SCALAR | OTHERS).items() if name != "sample"}
    text = "model {\n" + "\n".join(f"y.{name} ~ d{name}({arguments})" for name, arguments in cases.items()) + "}"
    count, data = 2000, DATA | {"one": 1}
    theirs = run_jags(text, data, [f"y.{name}" for name in cases], draws=count, burn_in=1, chains=1, glm=True)[1]
    simulated = jb.checks.prior_predictive(jb.from_bugs(text), data, draws=count)
    for label, draws in theirs.items():
        name, _, index = label.rstrip("]").partition("[")
        own = simulated[name][:, *(int(place) - 1 for place in index.split(",") if place)]
        for cut in np.quantile(draws, [0.1, 0.5, 0.9], method="lower"):
            shares = np.mean(own <= cut), np.mean(draws <= cut)
            error = np.sqrt(2 * np.mean(shares) * (1 - np.mean(shares)) / count)
            assert abs(shares[0] - shares[1]) <= tolerance(3 * len(theirs)) * error, label


def test_draws_of_a_subset_have_its_mean():
    subset = FAMILIES["dsample"].build(np.array(DATA["v"]), 2)
    draws = subset.sample(jax.random.key(0), 10_000)
    assert (draws.sum(1) == 2).all() and np.abs(draws.mean(0) - subset.mean).max() < 4 * 0.5 / 100


def test_every_distribution_of_jags_is_covered():
    densities = {family.name for family in FAMILIES.values() if family.is_density}
    assert {f"d{name}" for name in SCALAR | OTHERS} == densities - NO_TWIN_IN_JAGS
