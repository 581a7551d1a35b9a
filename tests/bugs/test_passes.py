"""What the compiler's design promises: checked shapes, pure passes, one registry, and programs that hold no data."""

import ast

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs.bugs import compiler
from jaxbugs.bugs.analysis.dependence import connect
from jaxbugs.bugs.analysis.layout import lay_out
from jaxbugs.bugs.analysis.pieces import Role
from jaxbugs.bugs.analysis.roles import assign_roles
from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.bugs.language.parsing import parse
from jaxbugs.bugs.lowering.treatment import Marginal, Treated, Treatment
from jaxbugs.bugs.states.plan import Offer
from jaxbugs.bugs.symbolic.program import finish
from jaxbugs.bugs.symbolic.symbols import ShapeError, apply, constant, defer, given
from jaxbugs.model.values import as_data
from oracles.examples import ROOT
from tests.helpers import assert_mean

OCCUPANCY = """model {
  a ~ dnorm(0, 1); b ~ dnorm(0, 1); for (k in 1:3) { p[k] ~ dunif(0, 1) }
  for (i in 1:n) {
    z[i] ~ dbern(ilogit(a + b * x[i]))
    for (j in 1:3) { y[i, j] ~ dbern(z[i] * p[observer[i]]) }
  }
}"""


def survey(seed, x, observer):
    random = np.random.default_rng(seed)
    return {"n": 60, "x": x, "observer": observer, "y": random.binomial(1, 0.4, (60, 3))}


def test_an_operation_that_gives_another_shape_than_it_declares_fails():
    with pytest.raises(ShapeError):
        apply(np.sum, [constant(np.ones(3))], (3,))
    program, _ = finish({"": defer(jnp.sum, [given("x", (3,))], (3,))})
    with pytest.raises(ShapeError):
        jax.eval_shape(lambda x: program.run({"x": x}.__getitem__), np.ones(3))


def test_each_pass_can_be_run_alone_and_changes_no_earlier_record():
    layout = lay_out(parse(OCCUPANCY, "model"), as_data(survey(0, np.zeros(60), np.ones(60))))
    assert not any(own.values.flags.writeable or own.known.flags.writeable for own in layout.variables.values())
    first, second = (assign_roles(connect(layout)) for _ in range(2))
    assert repr(first.pieces) == repr(second.pieces)
    assert [piece.variable.name for piece in first.with_role(Role.STATE, Role.OBSERVED)] == ["z", "y"]


def test_only_the_language_knows_a_family_by_name():
    names = set(FAMILIES) - {"sum", "dsum", "df", "dinterval", "dround"}  # which are functions too
    for path in (ROOT / "jaxbugs" / "bugs").rglob("*.py"):
        if path.parent.name != "language":
            strings = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
            assert not strings & names, path


def test_what_is_compiled_does_not_depend_on_which_covariate_values_repeat():
    random = np.random.default_rng(0)
    covariates = [random.normal(size=60), np.tile([-1.0, 1.0], 30), np.repeat([-1.0, 0.0, 1.0], 20), np.zeros(60)]
    observers = [random.integers(1, 4, 60), np.tile([1, 2, 3], 20), np.repeat([1, 2, 3], 20)]
    model = jb.from_bugs(OCCUPANCY)
    surveys = [survey(0, x, observers[0]) for x in covariates] + [survey(0, covariates[0], own) for own in observers]
    assert len({model.bind(data).structure for data in surveys}) == 1


def test_other_responses_and_other_gaps_need_no_other_program():
    model = jb.from_bugs(OCCUPANCY.replace("p[observer[i]]", "p[j] * ilogit(x[i])"))
    surveys = [survey(seed, np.linspace(-1, 1, 60), 1) for seed in range(4)]
    for seed, data in enumerate(surveys):
        is_missed = np.random.default_rng(seed).random((60, 3)) < [0.1 * seed, 0, 0.2 * seed]
        data["y"] = np.where(is_missed, np.nan, data["y"])
    bounds = [model.bind({name: data[name] for name in ("n", "x", "y")}) for data in surveys]
    assert len({bound.structure for bound in bounds}) == 1


def test_a_treatment_is_one_record_in_one_list(monkeypatch):
    """N ~ dpois(rate) with y ~ dbin(p, N) is y ~ dpois(rate * p), and N - y is dpois(rate * (1 - p))."""

    def offer(group):
        return Offer(cost=0) if [piece.family.name for piece in group.scopes] == ["dpois", "dbin"] else None

    def lower(materials):
        [latent] = materials.group.latents
        prior, counts = (materials.terms[piece] for piece in materials.group.scopes)
        seen = constant(counts.piece.variable.values)
        inputs = [prior.law.arguments[0].symbol, counts.law.arguments[0].symbol, seen]
        marginal = defer(lambda rate, p, y: jb.dist.Poisson(rate * p).log_prob(y), inputs, seen.shape)

        def draw(key, rate, p, y):
            return y + jb.dist.Poisson(rate * (1 - p), shape=y.shape).sample(key)

        units = dict.fromkeys(materials.group.scopes, np.arange(seen.shape[0]))
        return Treated({latent: defer(draw, [materials.key, *inputs], seen.shape)}, Marginal(marginal, units))

    thinning = Treatment("thinning", False, offer, lower, describe=lambda latent: "thinned")
    monkeypatch.setattr(compiler, "TREATMENTS", (*compiler.TREATMENTS, thinning))
    text = "model { rate ~ dgamma(2, 0.001); for (i in 1:2) { N[i] ~ dpois(rate); y[i] ~ dbin(0.002, N[i]) } }"
    model, data = jb.from_bugs(text), {"y": [3, 5]}
    assert "thinned" in str(jb.explain(model, data))
    fit = jb.sample(model, data, seed=1)
    exact = stats.gamma(2 + 8, scale=1 / (0.001 + 0.004))
    assert_mean(fit.draws["rate"], exact.mean())
    assert_mean(fit.draws["N"][..., 0], 3 + 0.998 * exact.mean())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"Count": [1, 2, 3]}, "no count, but they have Count"),
        ({"birds": [1, 2, 3]}, "Nothing is observed: the data have no count, and the model does not use birds"),
        ({"COUNT": [1, 2, 3], "mass": [1, 2, 3]}, "no count, but they have COUNT"),
    ],
)
def test_a_misnamed_response_is_refused(data, message):
    text = "model { rate ~ dexp(1); for (i in 1:3) { count[i] ~ dpois(rate); mass[i] ~ dnorm(rate, 1) } }"
    with pytest.raises(jb.InputError, match=message):
        jb.from_bugs(text).bind(data)


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        ({"counts": [1, 2, 3], "mass": [1, 2, 3]}, "So count is taken to be unobserved"),
        ({"birds": [1, 2, 3, 4]}, "Nothing is observed, so the draws are from the prior"),
        ({"count": [1, 2, 3], "site": [1, 2, 3]}, None),
        ({"count": [np.nan] * 3, "site": [1, 2, 3]}, None),
    ],
)
def test_a_response_that_may_be_misnamed_gets_a_warning(data, warning):
    text = "model { rate ~ dexp(1); for (i in 1:3) { count[i] ~ dpois(rate); mass[i] ~ dnorm(rate, 1) } }"
    warnings = jb.from_bugs(text).bind(data).warnings
    assert [warning in found for found in warnings] == [True] * bool(warning)
