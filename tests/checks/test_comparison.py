import dataclasses

import numpy as np
import pytest
from scipy import optimize

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.checks.comparison import stacking_weights
from tests.helpers import example_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")


@pytest.fixture
def ticks():
    return {name: example_fit(f"ticks_{name}") for name in ("simple", "hierarchical")}


def test_the_table_gathers_each_check(ticks):
    table = checks.compare(ticks)
    simple, gaps = (
        table.loc["simple"],
        checks.loo(ticks["hierarchical"]).pointwise - checks.loo(ticks["simple"]).pointwise,
    )
    assert list(table.index) == ["hierarchical", "simple"] and list(table["unknowns"]) == [62, 1]
    assert [simple.dic, simple.d, simple.waic] == pytest.approx(
        [checks.dic(ticks["simple"]).dic, checks.predictive_loss(ticks["simple"]).d, checks.waic(ticks["simple"]).ic]
    )
    assert [simple.delta_loo, simple.se_delta_loo] == pytest.approx(
        [2 * gaps.sum(), 2 * np.sqrt(60 * gaps.var(ddof=1))]
    )
    assert [simple.evidence_ratio, 1 / simple.akaike_weight - 1] == pytest.approx([np.exp(gaps.sum())] * 2)
    assert any(doubt.startswith("hierarchical: Pareto k") for doubt in table.attrs["warnings"])


def test_stacking_finds_the_best_mixture():
    elpd = np.random.default_rng(0).normal(size=(2, 200)) + [[0.1], [0]]
    best = optimize.minimize_scalar(lambda w: -np.log([w, 1 - w] @ np.exp(elpd)).sum(), bounds=(0, 1)).x
    assert stacking_weights(np.vstack([elpd, elpd[0] - 3])) == pytest.approx([best, 1 - best, 0], abs=1e-4)


def test_fits_to_different_data_are_refused(ticks):
    other = dataclasses.replace(ticks["simple"], data={"y": ticks["simple"].data["y"][::-1]})
    with pytest.raises(jb.InputError, match="different data"):
        checks.compare({"one": ticks["simple"], "other": other})


def test_averages_mix_the_posteriors(ticks):
    average = checks.average(ticks, {"simple": 3, "hierarchical": 1})
    means = [checks.predict(fit).mean for fit in ticks.values()]
    spread = ticks["hierarchical"].draws["lambda"].std((0, 1))
    assert np.all(np.abs(average.predict().mean - 0.75 * means[0] - 0.25 * means[1]) < spread / np.sqrt(400))
    functions = {"simple": lambda p, data: {"one": 1.0}, "hierarchical": lambda p, data: {"one": 0.0}}
    assert average.derive(functions).draws("one").mean() == 0.75
