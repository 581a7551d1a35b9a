import dataclasses
import shutil
import subprocess

import arviz
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import checks, dist
from jaxbugs.checks import posterior, streaming
from tests.helpers import example_fit, survey_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")


@pytest.mark.parametrize("name", ["dugongs", "ticks_hierarchical"])
@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_loo_agrees_with_arviz(name):
    fit = example_fit(name)
    tree = dataclasses.replace(fit, draws={key: fit.draws[key] for key in fit.run.parameters}).to_arviz()
    tree["log_likelihood"] = xr.Dataset({"y": (("chain", "draw", "unit"), checks.log_likelihood(fit)["y"])})
    ours, theirs = checks.loo(fit), arviz.loo(tree, pointwise=True)
    np.testing.assert_allclose(ours.pointwise, theirs.elpd_i, rtol=1e-9)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-8)
    assert (ours.elpd, ours.p) == pytest.approx((theirs.elpd, theirs.p))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with the loo package")
def test_waic_and_loo_agree_with_r(tmp_path):
    fit = example_fit("ticks_hierarchical")
    np.savetxt(tmp_path / "l.txt", np.concatenate(checks.log_likelihood(fit)["y"]))
    script = (
        "l <- as.matrix(read.table('l.txt')); cat(format(c(loo::waic(l)$estimates, loo::loo(l)$estimates), digits=15))"
    )
    printed = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    waic, loo = np.array(printed.split(), float).reshape(2, 6)
    ours = checks.waic(fit)
    np.testing.assert_allclose([ours.elpd, ours.p, ours.ic, ours.se], waic[:4], rtol=1e-10)
    # R rounds the tail's length up, where ArviZ rounds it down.
    count = fit.stats["lp"].size
    ours = checks.loo(fit, r_eff=9 * count / (np.ceil(3 * count**0.5) + 0.5) ** 2)
    np.testing.assert_allclose([ours.elpd, ours.p, ours.ic, ours.se], loo[:4], rtol=1e-7)


def test_results_do_not_depend_on_chunks_or_passes(monkeypatch):
    fit = example_fit("dugongs")

    def figures():
        prediction = checks.predict(fit, interval="hdi")
        return np.hstack([checks.loo(fit).pointwise, checks.waic(fit).pointwise, prediction.lower, prediction.sd])

    whole = figures()
    monkeypatch.setattr(posterior, "_CALL_DRAWS", 37)
    monkeypatch.setattr(streaming, "_HELD_VALUES", 8000)
    np.testing.assert_allclose(figures(), whole, rtol=1e-10)


def test_several_variables_missing_cells_and_groups_are_handled():
    fit = survey_fit()
    data, p = fit.data, {name: np.concatenate(draws) for name, draws in fit.draws.items()}
    counts = stats.poisson(np.exp(p["a"][:, None] + p["b"][:, None] * data["x"])[..., None]).logpmf(data["y"])
    sizes = stats.norm(p["a"][:, None], 1).logpdf(data["size"])
    units = np.hstack([sizes, counts[:, ~np.isnan(data["y"])]])
    np.testing.assert_allclose(checks.deviance(fit).ravel(), -2 * units.sum(1))

    def expected(pointwise):
        return special.logsumexp(pointwise, 0, 1 / len(pointwise)) - pointwise.var(0, ddof=1)

    np.testing.assert_allclose(checks.waic(fit).pointwise, expected(units))
    by_site = checks.waic(fit, by=0)
    np.testing.assert_allclose(by_site.pointwise, expected(sizes + np.nansum(counts, -1)))
    assert list(checks.loo(fit, var="y", by="habitat").to_frame().index) == ["bog", "wood"]
    assert "y[0,1]" not in checks.loo(fit).to_frame().index


def test_doubtful_criteria_warn():
    with pytest.warns(jb.ReliabilityWarning, match=r"Pareto k.*y\["):
        checks.loo(example_fit("ticks_hierarchical"))
    with pytest.warns(jb.ReliabilityWarning, match="did not converge"):
        checks.waic(dataclasses.replace(example_fit("ticks_simple"), converged=False))


def test_a_negative_pd_is_reported():
    model = jb.Model({"m": dist.Normal(0, 10)}, likelihood=lambda p, data: {"y": dist.Cauchy(p["m"])})
    with pytest.warns(jb.ReliabilityWarning, match="pD is negative"):
        assert checks.dic(jb.sample(model, {"y": [-4.0, 4.0]}, seed=1)).pd < 0


def test_a_check_that_cannot_be_made_says_what_to_add():
    with pytest.raises(jb.InputError, match="bare array.*distribution"):
        checks.predictive_loss(example_fit("outliers_mixture"))
    plain = jb.sample(jb.Model({"m": jb.real()}, lambda p, data: -jnp.square(p["m"])), seed=1)
    with pytest.raises(jb.InputError, match="needs a likelihood"):
        checks.waic(plain)


def test_a_loaded_fit_needs_its_own_model(tmp_path):
    fit = example_fit("ticks_hierarchical")
    # Another version of JAX gives another fingerprint.
    run = dataclasses.replace(fit.run, fingerprint="a", density_fingerprint="b", fingerprint_scope="another JAX")
    dataclasses.replace(fit, run=run).save(path := tmp_path / "fit.nc")
    assert checks.waic(jb.load(path, fit.model)).elpd == checks.waic(fit).elpd
    with pytest.raises(jb.InputError, match="needs the model"):
        checks.waic(jb.load(path))
    other = dataclasses.replace(fit.model, likelihood=lambda p, data: {"y": dist.Poisson(1.01 * p["lambda"])})
    with pytest.raises(jb.InputError, match="not the model that made the fit"):
        checks.waic(jb.load(path, other))
