"""A result is checked, extended or resumed only with the model that made it, and 0.1.0's results are set against it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.checks.posterior import posterior_of
from jaxbugs.results.audit import audited
from jaxbugs.sampling.checkpoint import Checkpoint, Job
from jaxbugs.sampling.options import check_options
from tests.helpers import COUNTS, command, survey_fits, surveys

OLD = Path(__file__).parent / "saved" / "0.1.0"


def with_a_wall(height):
    """COUNTS, but for values of `a` above this."""
    return replace(COUNTS, log_density=lambda p, data: jnp.where(p["a"] > height, -1.0, 0.0))


def with_model(fit, model, **run):
    return replace(fit, model=model, run=replace(fit.run, **run))


def test_an_edit_far_from_every_draw_is_refused_by_checks_extend_and_checkpoints(tmp_path):
    fit = survey_fits()["bird 1"]
    with pytest.raises(jb.InputError, match="priors or its likelihood differ"):
        posterior_of(with_model(fit, with_a_wall(40)))
    with pytest.raises(jb.InputError, match="priors or its likelihood differ"):
        with_model(fit, with_a_wall(40)).extend(10)

    def checkpoint(height):
        return Checkpoint(tmp_path / "fit.nc", Job(with_a_wall(height).bind(fit.data), check_options(seed=1)))

    first = checkpoint(40)
    with first.opened(False):
        first.once("step", 0, lambda: np.array(1))
        first.flush()
    with pytest.raises(jb.InputError, match="another model"), checkpoint(41).opened(False):
        pass
    again = checkpoint(40)
    with again.opened(False):
        assert again.once("step", 0, lambda: np.array(2)) == 1


def test_a_batch_is_refused_for_an_edit_that_touches_one_data_set(tmp_path):
    def model(factor):
        return replace(COUNTS, derived=lambda p, data: {"c": p["a"] * (factor if len(data["x"]) == 9 else 1.0)})

    data = surveys((20, 9))
    with pytest.warns(jb.SpeedWarning):
        jb.sample_batch(model(2.0), data, seed=1, output=tmp_path, keep_draws=False)
    with pytest.raises(jb.InputError, match="another model"):
        jb.sample_batch(model(3.0), data, seed=1, output=tmp_path, keep_draws=False)


def test_other_derived_quantities_serve_for_checks_but_not_for_more_draws():
    fit = survey_fits()["bird 1"]
    other = with_model(fit, replace(COUNTS, derived=lambda p, data: {"rate": jnp.ones(20) * p["a"]}))
    assert posterior_of(other).count == fit.stats["lp"].size
    with pytest.raises(jb.InputError, match="derived quantities differ"):
        other.extend(10)
    with pytest.raises(jb.InputError, match="other values of rate"):
        with_model(other, other.model, fingerprint_scope="another JAX").extend(10)


def test_after_an_upgrade_of_jax_every_draw_must_have_its_density():
    fit = survey_fits()["bird 1"]
    upgraded = {"fingerprint": "a", "density_fingerprint": "b", "fingerprint_scope": "another JAX"}
    assert posterior_of(with_model(fit, COUNTS, **upgraded)).count == fit.stats["lp"].size
    second_highest = np.unique(fit.draws["a"])[-2]
    with pytest.raises(jb.InputError, match="another density"):
        posterior_of(with_model(fit, with_a_wall(second_highest + 1e-6), **upgraded))


def test_draws_that_rounding_puts_on_a_bound_raise_no_alarm():
    model = jb.Model({"p": dist.Beta(0.05, 0.05)})
    fit = jb.sample(model, seed=1)
    assert (fit.draws["p"] == 1).any() and audited(fit, model) is fit


PARTS = """model {
  for (i in 1:3) { y[i] ~ dnorm(b[1] + shift, 1) }
  shift <- b[2] * 2
  b[1] ~ dnorm(0, 1)
  b[2] ~ dunif(0, 1)
}"""


def test_a_bugs_model_may_gain_comments_and_derived_nodes():
    fit = jb.sample(jb.from_bugs(PARTS), {"y": [1, 2, 3]}, seed=1)
    assert "b (line 4)" in fit.draws
    commented = with_model(fit, jb.from_bugs("# A comment moves the lines.\n" + PARTS))
    np.testing.assert_array_equal(commented.extend(10).draws["b (line 5)"][:, :-10], fit.draws["b (line 4)"])
    gained = jb.from_bugs(PARTS.replace("{\n", "{\nnew ~ dnorm(shift, 1)\nis_up <- ifelse(b[1] > 0, 1, 0)\n", 1))
    derived = jb.checks.derive(with_model(fit, gained), "is_up")
    np.testing.assert_array_equal(derived.draws["is_up"], fit.draws["b"][..., 0] > 0)
    with pytest.raises(jb.InputError, match="priors or its likelihood differ"):
        posterior_of(with_model(fit, jb.from_bugs(PARTS.replace("* 2", "* 2 + step(b[1] - 40)"))))


@pytest.mark.parametrize(
    ("text", "edit"),
    [
        ("data { z <- 0 } model { a ~ dnorm(0, 1); z ~ dpois(a^2) }", ("^2", "^4")),
        ("model { a ~ dnorm(0, 1); z <- 0; z ~ dpois(exp(a)) }", ("<- 0", "<- 1")),
        ("model { a ~ dnorm(0, 1); z ~ dloglik(-a * a) }", ("* a", "* a * 2")),
        ("var x[2]; model { a ~ dnorm(sum(x), 1) }", ("x[2]", "x[3]")),
        ("model { for (i in 1:2) { a[i] ~ dnorm(0, 1) } }", ("1:2", "1:3")),
        ("model { a ~ dnorm(sum(x[1, ]), 1) }", ("1, ]", ", 1]")),
        ("model { a ~ dnorm(0, 1) T(0, ) }", ("T(0, )", "T(, 0)")),
        ("model { a ~ dnorm(0, 1) T(0, ) }", ("T(", "I(")),
    ],
)
def test_the_digest_of_a_density_misses_no_part_of_it(text, edit):
    before, after = (jb.from_bugs(own).source_digest(frozenset("a")) for own in (text, text.replace(*edit)))
    assert before != after


def test_the_dialect_counts_where_it_changes_the_reading():
    def digests(text):
        return {jb.from_bugs(text, dialect=dialect).source_digest() for dialect in (None, "jags", "openbugs")}

    assert len(digests("model { a ~ dnorm(0, 1) }")) == 1
    assert len(digests("model { a ~ dnorm(0, 1); b <- trunc(a) }")) == 3


def test_an_old_fit_with_a_wrong_density_says_so_and_opens_whole(tmp_path):
    saved = jb.load(OLD / "ragged.nc")
    with pytest.warns(jb.ConvergenceWarning, match="another density.*0.1.0"):
        fit = jb.load(OLD / "ragged.nc", jb.from_bugs(OLD / "ragged.bug"))
    assert saved.converged and not fit.converged and "another density" in fit.warnings[0]
    np.testing.assert_equal(fit.draws, saved.draws)
    with pytest.raises(jb.InputError, match="another density"):
        fit.extend(10)
    saved.save(tmp_path / "copy.nc")  # which does not make it a fit of this release
    status, printed, message = command("summary", tmp_path / "copy.nc", "--model", OLD / "ragged.bug", "--json")
    assert status == 3 and not json.loads(printed)["converged"] and "another density" in message


def test_an_old_fit_opens_with_a_model_that_is_now_refused():
    with pytest.warns(jb.ConvergenceWarning, match="refused with the fit's data"):
        assert not jb.load(OLD / "ragged.nc", jb.from_bugs("model { alive[1] ~ dbern(p); p ~ dunif(0, 1) }")).converged


def test_an_old_fit_with_summed_and_sampled_states_raises_no_alarm():
    fit = jb.load(OLD / "states.nc", jb.from_bugs(OLD / "states.bug"))
    assert fit.warnings == jb.load(OLD / "states.nc").warnings and fit.run.release == "0.1.0"
    assert fit.run.kernel == "nuts+gibbs" and fit.draws["w"].shape == (2, 30, 30)
    np.testing.assert_array_equal(jb.checks.derive(fit, "occupied").draws["occupied"], fit.draws["z"].sum(-1))


def test_an_old_batch_opens_whole_and_is_set_against_its_model():
    text = (OLD / "counts.bug").read_text()
    fits = jb.load_batch(OLD / "counts", jb.from_bugs(text))
    assert list(fits) == ["kite", "owl"] and fits.converged and fits["owl"].draws["a"].shape == (2, 600)
    for edit, finding in ((("0.1", "0.2"), "another density"), (("- 4", "- 6"), "other values of is_common")):
        with pytest.warns(jb.ConvergenceWarning, match=finding):
            fits = jb.load_batch(OLD / "counts", jb.from_bugs(text.replace(*edit)))
        assert list(fits.unconverged) == ["kite", "owl"] and finding in fits["owl"].warnings[0]
        assert not fits["owl"].converged and not fits.summary()["converged"].any()


def test_an_old_batch_is_not_resumed_and_shows_when_it_is_incomplete(tmp_path):
    folder = shutil.copytree(OLD / "counts", tmp_path / "counts")
    data = {name: fit.data for name, fit in jb.load_batch(folder).items()}
    with pytest.raises(jb.InputError, match="0.1.0.*cannot be resumed"):
        jb.sample_batch(jb.from_bugs(OLD / "counts.bug"), data, chains=2, draws=600, output=folder)
    kite, owl = sorted(folder.glob("fits/*"))
    shutil.copy(kite, owl)
    assert list(jb.load_batch(folder).failed) == ["owl"]
    journal = folder / "journal.jsonl"
    journal.write_text(next(line for line in journal.read_text().splitlines() if "kite" in line))
    assert jb.load_batch(folder).interrupted and command("summary", folder)[0] == 3
    (folder / "summary.csv").unlink()
    assert "may lack data sets" in jb.load_batch(folder).warnings[0]
