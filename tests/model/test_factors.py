"""Text serves as a grouping factor and names the output, and no other use of it passes in silence."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbugs as jb
from jaxbugs import checks, dist, plots
from tests.helpers import assert_mean

LEVELS = ["Dark wood", "bog [wet]", "étang"]
TABLE = pd.DataFrame({"site": [LEVELS[i] for i in (2, 0, 1, 0, 2, 1)], "y": [30, 1, 9, 3, 34, 11], "note": "n/a"})
EXACT = np.array([5, 21, 65]) / 2.1  # of each site's rate
PYTHON = jb.Model(
    params={"rate": lambda p, data: dist.Gamma(1, 0.1, shape=len(data.levels("site"))), "other": dist.Normal(shape=3)},
    likelihood=lambda p, data: {"y": dist.Poisson(p["rate"][data["site"]])},
    derived=lambda p, data: {"logged": jnp.log(p["rate"])},
)
BUGS = """model {
  for (j in 1:max(site[])) { rate[j] ~ dgamma(1, 0.1); logged[j] <- log(rate[j]) }
  for (k in 1:3) { other[k] ~ dnorm(0, 1) }
  for (i in 1:length(site)) { y[i] ~ dpois(rate[site[i]]) }
}"""


@functools.cache
def fit_in(language):
    return jb.sample(PYTHON if language == "python" else jb.from_bugs(BUGS), TABLE, seed=1)


@pytest.mark.parametrize("language", ["python", "bugs"])
def test_labels_name_the_right_values_wherever_they_are_shown(language, tmp_path):
    fit_in(language).save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", fit_in(language).model)
    assert fit.labels(["rate", "logged"]) == [f"{name}[{level}]" for name in ("rate", "logged") for level in LEVELS]
    assert fit.labels("other")[0] == f"other[{int(language == 'bugs')}]" and fit.run == fit_in(language).run
    for level, exact in zip(LEVELS, EXACT, strict=True):
        assert_mean(fit.to_arviz().posterior["rate"].sel(rate_dim_0=level), exact)
    assert plots.trace(fit, "rate[bog [wet]]")[0].get_title() == "rate[bog [wet]]"
    predicted = checks.predict(fit, {"site": ["étang", "Dark wood"]}).to_frame().set_index("site")["mean"]
    np.testing.assert_allclose(predicted[LEVELS[::2]], fit.draws["rate"].mean((0, 1))[::2])
    with pytest.raises(jb.InputError, match="Did you mean 'étang'"):
        checks.predict(fit, {"site": "etang"})
    each = checks.derive(fit, lambda p, data: {"each": p["rate"][data["site"]]}).draws["each"]
    np.testing.assert_array_equal(each[..., 0], fit.draws["rate"][..., 2])


def model_of(mean, sizes=("site",)):
    table = {"a": lambda p, data: dist.Normal(shape=[len(data.levels(name)) for name in sizes])}
    return jb.Model(table, likelihood=lambda p, data: {"y": dist.Normal(mean(p["a"], data))})


DATA = dict(TABLE.items()) | {"year": [2021, 2019] * 3, "height": [1.0, 2.0, 3.0], "away": ["bog", "fen", "rock"] * 2}


def test_numbers_and_several_factors_may_index_one_table():
    bound = model_of(lambda a, data: a[data["site"], data["year"]], ("site", "year")).bind(DATA)
    assert bound.factors == {
        "site": {"levels": LEVELS, "axes": {"a": [0]}},
        "year": {"levels": ["2019", "2021"], "axes": {"a": [1]}},
    }
    a = np.arange(6.0).reshape(3, 2)
    expected = jax.scipy.stats.norm.logpdf(np.r_[a.ravel(), TABLE["y"] - np.array([5, 0, 3, 0, 5, 2])]).sum()
    assert bound.log_prob({"a": a}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mean", "changes", "message"),
    [
        (lambda a, data: a[0] * data["site"], {}, "only as an index"),
        (lambda a, data: a[data["site"] - 1], {}, "only as an index"),
        (lambda a, data: a[data["site"] + 1], {}, "only as an index"),
        (lambda a, data: a[0] * data["x"], {"x": ["1", "2", "n.d.", "4", "5", "6"]}, "such as 'n.d.'"),
        (lambda a, data: a[data["site"]] * (data["site"] == "étang"), {}, "codes and not labels"),
        (lambda a, data: jnp.zeros(data["site"].max() + 1)[data["site"]], {}, "data.levels"),
        (lambda a, data: (a * data["height"])[data["site"]], {}, "which value goes with which label"),
        (lambda a, data: a[data["site"]] - a[data["away"]], {}, "only one of them has the label"),
        (lambda a, data: a[data["site"]], {"site": ["a", "b", None, "a", "b", "c"]}, r"site\[2\] is missing"),
    ],
)
def test_a_python_model_cannot_misread_text(mean, changes, message):
    with pytest.raises(jb.InputError, match=message):
        model_of(mean).bind(DATA | changes)


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        ("rate[1] * site[i]", "only as an index"),
        ("rate[site[i]] * height[site[i]]", "which value goes with which label"),
        ("rate[site[i]] / rate[away[i]]", "only one of them has the label"),
    ],
)
def test_a_bugs_model_cannot_misread_text(mean, message):
    with pytest.raises(jb.InputError, match=message):
        jb.from_bugs(BUGS.replace("rate[site[i]]", mean)).bind(DATA)


def test_each_data_set_of_a_batch_has_its_own_labels():
    renamed = TABLE.assign(site=TABLE["site"].replace("étang", "A"), species="rail")
    summary = jb.sample_batch(PYTHON, pd.concat([TABLE.assign(species="coot"), renamed]), by="species", seed=1).summary(
        "rate"
    )
    highest = summary[summary["mean"] > 25]
    assert list(zip(highest["species"], highest["node"], strict=True)) == [("coot", "rate[étang]"), ("rail", "rate[A]")]


def test_a_label_that_was_typed_in_two_ways_is_pointed_out():
    typed = TABLE.assign(site=["Bog", "bog.", "fen", "fen", "fen", "fen"])
    for model in (PYTHON, jb.from_bugs(BUGS)):
        assert "both 'Bog' and 'bog.'" in model.bind(typed).warnings[0]
