"""Checks over batches, and those that are built on batches."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import checks, dist, plots
from tests.helpers import COUNTS, survey_fits, surveys

pytestmark = pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
MEAN = jb.Model({"mu": dist.Normal(0, 3)}, likelihood=lambda p, data: {"y": dist.Normal(p["mu"], 1)})


def test_a_batch_gives_what_its_fits_give_one_by_one():
    fits, one = survey_fits(), survey_fits()["bird 4"]
    assert checks.loo(fits).loc["bird 4", "elpd"] == pytest.approx(checks.loo(one).elpd)
    assert checks.dic(fits).loc["bird 4", "pd"] == pytest.approx(checks.dic(one).pd)
    for statistic in ("sd", lambda y, p, data: jnp.sum((y - p["rate"]) ** 2)):
        row, alone = checks.p_value(fits, statistic).loc["bird 4"], checks.p_value(one, statistic)
        assert abs(row["value"] - alone.value) < 4 * np.hypot(row["mcse"], alone.mcse)


def test_a_data_set_that_cannot_be_checked_says_why():
    data = surveys((20, 20)) | {"absent": {"x": np.linspace(-1, 1, 20), "y": np.zeros(20)}}
    fits = jb.sample_batch(COUNTS, data, shared={"half": np.arange(20) % 2}, seed=1)
    table = checks.p_value(fits, "cv")
    assert table["value"].isna().tolist() == [False, False, True] and "NaN" in table.loc["absent", "warnings"]
    assert checks.accuracy(fits, by="half").index.names == ["data_set", "half"]


def test_several_models_are_compared_species_by_species():
    flat = jb.Model({"a": dist.Normal(0, 5)}, likelihood=lambda p, data: {"y": dist.Poisson(log_rate=p["a"])})
    table = checks.compare(jb.sample_batch({"flat": flat, "slope": COUNTS}, surveys(), seed=1))
    assert table.loc["bird 3"].index[0] == "slope" and table.loc[("bird 3", "slope"), "akaike_weight"] > 0.99
    assert table.loc[("bird 4", "slope"), "loo"] == pytest.approx(checks.loo(survey_fits()["bird 4"]).ic)


def test_a_caterpillar_across_species():
    for probability in (0.95, 0.5):
        ax = plots.caterpillar(survey_fits(), "b", probability=probability)
        assert ax.get_yticklabels()[-1].get_text() == "bird 0" and f"{probability:.0%}" in ax.get_xlabel()
    with pytest.raises(jb.InputError, match="the one element"):
        plots.caterpillar(survey_fits())


@pytest.mark.parametrize("by", [None, np.arange(8) // 2])
def test_leaving_out_every_unit_gives_the_exact_predictive_densities(by):
    y = np.array([0.3, -1.2, 0.8, 1.9, np.nan, 0.1, -0.4, 1.0])
    seen, exact = ~np.isnan(y), []
    for unit in np.unique((labels := np.arange(8) if by is None else by)[seen]):
        held, rest = y[seen & (labels == unit)], y[seen & (labels != unit)]
        variance = 1 / (1 / 9 + len(rest))
        exact.append(
            stats.multivariate_normal([variance * rest.sum()] * len(held), np.eye(len(held)) + variance).logpdf(held)
        )
    result = checks.kfold(jb.sample(MEAN, {"y": y}, seed=1), len(exact), by=by)
    # A likelihood's relative sd here is under 1, and each fold has over 1,000 effective draws.
    np.testing.assert_allclose(result.pointwise, exact, atol=4 / np.sqrt(1000))
    assert result.p > 0


def test_models_are_ranked_by_cross_validation():
    fit = survey_fits()["bird 1"]
    assert checks.compare({"only": fit}, criterion="kfold").loc["only", "kfold"] == pytest.approx(checks.kfold(fit).ic)


def test_the_engine_is_calibrated_on_a_hierarchical_model():
    model = jb.Model(
        {
            "mu": dist.Normal(0, 2),
            "tau": dist.HalfNormal(1),
            "theta": lambda p, data: dist.Normal(p["mu"], p["tau"], shape=4),
        },
        likelihood=lambda p, data: {"y": dist.Binomial(10, logits=p["theta"])},
    )
    result = jb.calibrate(model, {"y": np.full(4, np.nan)}, simulations=150)
    assert result.calibrated and result.ranks.shape == (150, 6)
    assert (abs(result.table["coverage_90"] - 0.9) < 4 * np.sqrt(0.09 / 150)).all()


def test_calibration_catches_a_density_that_disagrees_with_its_sampler():
    class Overconfident(dist.Normal):
        def _standard_log_prob(self, z):
            return -2 * z**2

    model = jb.Model(MEAN.params, likelihood=lambda p, data: {"y": Overconfident(p["mu"], 1)})
    with pytest.warns(jb.ReliabilityWarning, match="ranks of mu are not uniform"):
        assert not jb.calibrate(model, {"y": np.zeros(5)}, simulations=100).calibrated
