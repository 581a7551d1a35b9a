"""The checks of each worked example match its reference, and each analysis runs."""

import runpy
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.checks.posterior import posterior_of
from oracles.examples import EXAMPLES, ROOT, load_example
from oracles.monte_carlo import errors, tolerance
from tests.helpers import BORROWED_DATA, SHARED, assert_follows, assert_mean, example, example_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
BLOCKS = 20


def figures(posterior, reference):
    """The criteria, under the reference's names."""
    loss, waic, loo = checks.predictive_loss(posterior), checks.waic(posterior), checks.loo(posterior, r_eff=1)
    found = {"predictive_loss.G": loss.g, "predictive_loss.P": loss.p, "predictive_loss.D": loss.d}
    found |= {"waic.elpd": waic.elpd, "waic.p_waic": waic.p, "psis_loo.elpd": loo.elpd}
    for penalty in ("plug_in", "plummer", "half_variance"):
        dic = checks.dic(posterior, penalty)
        found |= {f"dic.pD.{penalty}": dic.pd, f"dic.DIC.{penalty}": dic.dic, "dic.mean_deviance": dic.mean_deviance}
    near = checks.accuracy(posterior)
    found |= {"R2.squared_correlation": near.r2, "replicates.all.R2": near.r2}
    found |= {"replicates.all.mean_interval_width": near.width}
    return pd.Series({name: value for name, value in found.items() if name in reference})


@pytest.mark.parametrize("name", [name for name in EXAMPLES if "dic" in load_example(name)[2]["checks"]])
def test_criteria_match_the_reference(name):
    reference = pd.json_normalize(example(name)[2]["checks"]).iloc[0]
    if reference.get("psis_loo.n_k_above_0.7", 0) > 0:  # then LOO has no Monte Carlo error, and must warn
        reference = reference.drop("psis_loo.elpd")
        assert "Pareto k" in checks.loo(example_fit(name)).warnings[0]
    posterior = posterior_of(example_fit(name))
    found = figures(posterior, reference)
    blocks = np.arange(posterior.count).reshape(BLOCKS, -1)
    parts = pd.DataFrame(
        figures(posterior_of(posterior.subset(block), seed), reference) for seed, block in enumerate(blocks)
    )
    # The reference's LOO comes from as few draws as ours; its other figures have errors that are small beside ours.
    error = parts.std() / np.sqrt(BLOCKS) * np.where(found.index == "psis_loo.elpd", np.sqrt(2), 1)
    gaps = ((found - reference[found.index]) / error).abs().astype(float)
    assert gaps.max() < stats.t(BLOCKS - 1).isf(stats.norm.sf(tolerance(len(gaps)))), gaps


def dugongs(results, reference):
    curve = checks.derive(
        results["fit"],
        lambda p, data: {"curve": p["alpha"] - p["beta"] * p["gamma"] ** np.array(reference["mean_curve"]["x"])},
    ).draws["curve"]
    np.testing.assert_allclose(results["curve"].mean_lower, np.quantile(curve, 0.025, (0, 1)))
    for place in range(curve.shape[-1]):
        node = {figure: values[place] for figure, values in reference["mean_curve"].items()}
        assert max(map(abs, errors(curve[..., place], node).values())) < 4


def dugongs_logistic(results, reference):
    expected = reference["full_grown_at_age_8"]
    assert max(map(abs, errors(results["fit"].draws["at_8"], expected["posterior"]).values())) < 4
    assert results["plug_in"] == pytest.approx(
        expected["plug_in"], abs=4 * results["fit"].summary().loc["at_8", "mcse_mean"]
    )


def gaussian_mixture(results, reference):
    for place in range(0, 300, 10):
        own_error = reference["largest_mcse_of_those_probabilities"]
        assert_mean(results["first"][..., place], reference["probability_G_is_1"][place], own_error)
    scores = stats.zscore(results["fit"].draws["sigma"], (0, 1))
    assert_mean(scores.prod(-1), reference["correlation_sigma1_sigma2"])


def hemlock_nonlinear(results, reference):
    assert list(results["table"].index) == ["nonlinear", "linear"] and results["table"]["delta_dic"].max() > 40


def outliers_mixture(results, reference):
    assert list(results["outliers"] + 1) == reference["outliers_mean_g_below_half"]
    for name, key in (("least squares", "ols"), ("Huber", "huber")):
        assert results["lines"][name] == pytest.approx({p: reference[key][p] for p in ("theta0", "theta1")}, rel=1e-4)
    log_scales = np.log(results["huber"].point.bound.data["e"]).sum()  # a constant that the reference leaves out
    assert -results["huber"].objective - log_scales == pytest.approx(reference["huber"]["minimum"], rel=1e-5)


def poisson_regression(results, reference):
    for version, nodes in reference.items():
        for name, node in nodes.items():
            assert max(map(abs, errors(results["fits"][version].draws[name], node).values())) < 4


def polynomial_aic(results, reference):
    for table, tests, expected in zip(results["tables"], results["tests"], reference["data_sets"], strict=True):
        for column, key in (("aic", "AIC"), ("aicc", "AICc"), ("akaike_weight", "akaike_weight")):
            np.testing.assert_allclose(table[column], expected[key], rtol=1e-4)
        np.testing.assert_allclose([test.p_value for test in tests], expected["likelihood_ratio_p"], rtol=1e-4)
    np.testing.assert_allclose(results["squared_bias"], reference["expected_squared_bias"], rtol=1e-3)


def raptors(results, reference):
    assert list(results["table"].index) == ["overdispersed", "day effects", "plain"]
    assert results["table"]["d"].is_monotonic_increasing and results["table"].loc["overdispersed", "coverage"] == 1


def raptors_no_overdispersion(results, reference):
    for species in (8, 10):  # one day of the 95 may fall either side of an interval's end
        expected = reference["replicates"][f"species_{species}"]
        assert results["near"].coverage[species] == pytest.approx(expected["coverage"], abs=2.1 / 95)
        assert results["near"].r2[species] == pytest.approx(expected["R2"], abs=0.01)


def rats_conjugate(results, reference):
    for name, exact in results["exact"].items():
        assert exact == pytest.approx((reference[name]["predictive_mean"], reference[name]["predictive_sd"]), rel=1e-4)
        assert_follows(results["fits"][name].draws["y.new"], stats.norm(*exact))


def rats_linear(results, reference):
    band, expected = results["band"], reference["predictive_hdi95"]
    exact = stats.t(
        3, expected["mean"], np.subtract(expected["upper"], expected["lower"]) / (2 * stats.t(3).ppf(0.975))
    )
    size = results["fit"].summary()["ess_tail"].min()
    assert np.abs(exact.cdf(band.upper) - exact.cdf(band.lower) - 0.95).max() < 4 * np.sqrt(0.95 * 0.05 / size)


def ticks(results, reference):
    for name, result in results["p_values"].items():
        expected = reference["p_values"][f"pvalue.{name}"]
        assert abs(result.value - expected["value"]) < 4 * np.hypot(result.mcse, expected["mcse"])


def prints_its_criteria(results, reference):
    """The figures themselves are compared above."""
    assert results["fit"].converged


VERIFIERS = globals() | {"ticks_simple": ticks, "ticks_hierarchical": ticks}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_analysis_reproduces_its_checks(name, tmp_path, monkeypatch):
    published = SHARED / "examples" / name / "data.json"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "argv", ["analysis.py", *[str(published)] * (name in BORROWED_DATA and published.exists())]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jb.DataWarning)
        results = runpy.run_path(str(ROOT / "models" / name / "analysis.py"))
    plt.close("all")
    VERIFIERS.get(name, prints_its_criteria)(results, example(name)[2]["checks"])
