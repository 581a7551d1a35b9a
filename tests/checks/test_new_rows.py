"""What a new row may depend on. The draws are made up, so the right prediction is known without a fit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import checks, dist
from jaxbugs.checks.new_rows import lay_out
from jaxbugs.checks.posterior import Posterior

X = np.array([3.0, 1, 4, 1, 5, 9])
DATA = {"x": X, "w": np.ones(6), "g": np.array([0, 0, 1, 1, 5, 5]), "y": np.ones(6)}


def predict(model, new, data=DATA, **options):
    """With every parameter at 2."""
    bound = model.bind(data)
    draws = {name: np.full((8, *block.shape), 2.0) for name, block in bound.structure.blocks.items()}
    return checks.predict(Posterior(bound, draws, seed=0), new, **options).mean


def python(mean):
    return jb.Model(
        {"b": dist.Normal(), "u": dist.Normal(shape=6)}, likelihood=lambda p, data: {"y": dist.Normal(mean(p, data), 1)}
    )


def bugs(body, before=""):
    return jb.from_bugs(f"model {{ b ~ dnorm(0, 1)\n {before}\n for (i in 1:6) {{ {body} }} }}")


@pytest.mark.parametrize(
    "model",
    [
        python(lambda p, data: p["b"] * data["x"] * data["w"]),
        python(lambda p, data: jnp.where(data["x"] > 100, data["w"], p["b"])),
        bugs("y[i] ~ dnorm(b * x[i] * w[i], 1)"),
        bugs("y[i] ~ dnorm(b * x[i], tau[i])", "for (k in 1:6) { tau[k] <- 1 / w[k] }"),
        bugs("y[i] ~ dbin(ilogit(b * x[i]), w[i])"),
        bugs("y[i] ~ dnorm(mu[i], 1)", "mu[1:6] <- b * x[] + w[1:6]"),
    ],
)
def test_an_omitted_covariate_is_named_even_where_its_values_would_hide_it(model):
    with pytest.raises(jb.InputError, match="new values of w too"):
        predict(model, {"x": [0.0, 0.0]})


@pytest.mark.parametrize(
    ("model", "place"), [(python(lambda p, data: p["b"] * data["x"]), 1), (bugs("y[i] ~ dnorm(b * x[i], 1)"), 2)]
)
def test_a_new_covariate_that_is_missing_is_named_as_its_model_counts(model, place):
    with pytest.raises(jb.InputError, match=rf"x\[{place}\] is nan"):
        predict(model, {"x": [0.0, np.nan]})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (python(lambda p, data: data["x"] * p["u"]), "name u in the redraw option"),
        (
            python(lambda p, data: data["x"] * p["u"][data["g"]]),
            "new values of g too; one number serves for all rows.$",
        ),
        (python(lambda p, data: jnp.cumsum(data["x"])), "beforehand"),
        (python(lambda p, data: jnp.roll(data["x"], 1)), "beforehand"),
        (python(lambda p, data: jnp.sort(data["x"])), "beforehand"),
        (python(lambda p, data: data["x"] * np.arange(6)), "position"),
        (python(lambda p, data: np.asarray(data["x"]) - 1), "jax.numpy"),
        (bugs("y[i] ~ dnorm(b * x[i] * i, 1)"), "position"),
        (bugs("e[i] ~ dnorm(0, 1)\n y[i] ~ dnorm(e[i] * x[i] + b, 1)"), "name e in the redraw option"),
    ],
)
def test_a_row_that_reads_more_than_its_covariates_is_refused(model, message):
    with pytest.raises(jb.InputError, match=message):
        predict(model, {"x": [0.0, 0.0]})


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (python(lambda p, data: jax.jit(lambda x: x - x.mean())(data["x"])), [10 - X.mean(), 20 - X.mean()]),
        # There are as many groups as rows, but their totals are summaries all the same.
        (python(lambda p, data: data["x"] - jax.ops.segment_sum(data["x"], data["g"], 6)[data["g"]]), [5, 6]),
        (python(lambda p, data: data["x"] - jnp.sort(data["x"])[-2] + data["w"].sum()), [11, 21]),
        (bugs("y[i] ~ dnorm(b * x[i] + s, 1)", "for (k in 1:6) { v[k] <- x[k] * w[k] }\n s <- sum(v[])"), [43, 63]),
    ],
)
def test_summaries_are_held_whatever_their_size(model, expected):
    np.testing.assert_allclose(predict(model, {"x": [10.0, 20.0], "g": [1, 5]}), expected)


def test_the_rows_of_a_square_table_are_found_where_the_covariate_goes():
    model = python(lambda p, data: data["x"][None, :] * data["w"][:, None])
    found = predict(model, {"x": [0.0, 7.0]}, DATA | {"y": np.ones((6, 6))})
    np.testing.assert_allclose(found, np.tile([0, 7], (6, 1)))


@pytest.mark.parametrize("base", [dist.Poisson, dist.Normal])
def test_the_loops_inside_a_distribution_keep_the_rows_apart(base):
    model = jb.Model({"b": dist.Normal()}, likelihood=lambda p, data: {"y": dist.Truncated(base(data["x"]), 1)})
    posterior = Posterior(model.bind(DATA), {"b": np.zeros(8)}, seed=0)
    plan = lay_out(posterior, "y", {"x": [1.0]}, ()).plan
    assert plan.axis == 0 and not plan.summaries
