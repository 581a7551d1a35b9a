"""What is written about a BUGS model counts from 1, in JAGS's order, and in words that a BUGS user can act on."""

import dataclasses
import functools
import shutil
from pathlib import Path

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import checks, plots
from jaxbugs.results import verdict
from jaxbugs.results.diagnostics import tabulate
from oracles.jags import run_jags
from tests.helpers import survey_fit

TEXT = """model {
    for (i in 1:2) { for (j in 1:3) { b[i, j] ~ dnorm(0, 1e-4); y[i, j] ~ dnorm(b[i, j], 1e4) } }
    for (k in 1:2) { zeta[k] ~ dnorm(0, 1) }
    for (n in 1:3) { w[n] ~ dnorm(zeta[site[n]], 1) }
    only[1] <- b[2, 1]; gap[2] <- b[1, 2]; gap[4] <- b[2, 3]
    endless <- exp(1e4 * zeta[1])
}"""
DATA = {"y": [[11, 12, 13], [21, 22, 23]], "w": [0, 1, 0], "site": ["bog", "wood", "bog"]}
MONITOR = ["zeta", "only", "b", "gap"]


@functools.cache
def bugs_fit():
    return jb.sample(jb.from_bugs(TEXT), DATA, seed=1, monitor=MONITOR)


def test_arviz_labels_elements_as_we_do(tmp_path):
    fit = bugs_fit()
    fit.save(tmp_path / "fit.nc")
    ours = fit.summary(["b", "zeta"])["mean"]
    for tree in (fit.to_arviz(), arviz.from_netcdf(tmp_path / "fit.nc")):
        theirs = arviz.summary(tree, var_names=["b", "zeta"], kind="stats", round_to="none")["mean"]
        assert {label.replace(" ", ""): mean for label, mean in theirs.items()} == pytest.approx(dict(ours))
        assert tree["observed_data"]["y"].sel(y_dim_0=2, y_dim_1=1) == 21
        assert tree["constant_data"]["site"].sel(site_dim_0=2) == "wood"
    np.testing.assert_equal(jb.load(tmp_path / "fit.nc").data, fit.data)


def test_a_file_without_coordinates_gets_them_and_a_python_model_counts_from_0():
    earlier = jb.load(Path(__file__).parent / "saved" / "format-1.nc")
    assert list(earlier.to_arviz()["posterior"]["z_dim_0"]) == [1, 2, 3]
    assert survey_fit().to_arviz()["observed_data"]["y"]["y_dim_0"][0] == 0


@pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")
def test_coda_files_have_the_columns_that_jags_writes(tmp_path):
    theirs = run_jags(TEXT, DATA | {"site": [1, 2, 1]}, MONITOR, draws=50, burn_in=10, chains=1)[1]
    bugs_fit().to_coda(tmp_path / "CODA")
    index = [line.split() for line in (tmp_path / "CODAindex.txt").read_text().splitlines()]
    values = np.loadtxt(tmp_path / "CODAchain2.txt")[:, 1]
    ours = {label: values[int(first) - 1 : int(last)] for label, first, last in index}
    assert list(ours) == ["zeta[bog]", "zeta[wood]", *list(theirs)[2:]]
    for label in list(theirs)[2:]:
        assert round(ours[label].mean()) == round(theirs[label].mean()), label


def test_tables_and_plots_count_from_1():
    fit = bugs_fit()
    assert list(checks.accuracy(fit, var="y", by=1).bias.index) == [1, 2, 3]
    assert round(checks.predict(fit, var="y").to_frame().loc[(2, 1), "mean"]) == 21
    with pytest.raises(jb.InputError, match=r"by\[1,2\] is nan"):
        checks.accuracy(fit, var="y", by=[[1, np.nan, 1], [1, 1, 1]])
    assert plots.rank(fit, "only")[0].get_yticklabels()[0].get_text() == "chain 1"
    plt.close("all")


def test_the_verdict_advises_nothing_of_python():
    run = dataclasses.replace(bugs_fit().run, parameters=("m",))
    draws = np.random.default_rng(0).normal(size=(4, 100)) + np.array([[0], [0], [50], [50]])
    draws[0] = 0
    statistics = {"lp": draws, "diverging": draws > 50, "reached_max_treedepth": np.zeros((4, 100), bool)}
    table = {"m": tabulate({"m": draws[None]})["m"][0]}
    text = " ".join(verdict.judge({"m": draws}, statistics, table, run, True)[1])
    assert "Chain 1 is stuck" in text and "sort()" in text and "T()" in text
    assert "jb." not in text and "support" not in text


def test_checks_that_cannot_be_made_advise_nothing_of_python():
    with pytest.raises(jb.InputError, match="Choose among y, w with the var option"):
        checks.p_value(bugs_fit(), "mean")
    with pytest.raises(jb.InputError, match="the data give no node on the left of a ~"):
        checks.maximum_likelihood(jb.from_bugs("model { m ~ dnorm(0, 1) }"), {})


def test_infinite_and_undefined_nodes_raise_no_numpy_warning(tmp_path):
    fit = checks.derive(bugs_fit(), "endless")
    names = ["gap", "endless"]
    assert np.isinf(fit.draws["endless"]).any() and np.isnan(fit.summary(names, hdi=0.9).loc["gap[1]"]).all()
    fit.correlations(names)
    for plot in (plots.trace, plots.density, plots.autocorrelation, plots.rank, plots.caterpillar, plots.pairs):
        plot(fit, ["gap[1]", "endless"])
    plt.close("all")
