import dataclasses
import json
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import checks, plots
from oracles.examples import ROOT
from tests.helpers import command, example_fit, survey_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
HOSTILE = "<script>$\\oops$&"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def with_hostile_names(fit):
    fit = checks.derive(fit, lambda p, data: {HOSTILE: p["a"], "constant": 1.0})
    return dataclasses.replace(fit, data=fit.data | {"habitat": np.array([HOSTILE, "wood", "wood"] * 10)})


@pytest.mark.parametrize("plot", [plots.trace, plots.density, plots.autocorrelation, plots.rank])
def test_a_plot_of_draws_takes_and_returns_axes(plot):
    figure, axes = plt.subplots(3)
    assert list(plot(with_hostile_names(survey_fit()), ["b", HOSTILE, "constant"], axes=axes)) == list(axes)
    figure.canvas.draw()
    assert axes[0].get_title() == "b" and all(ax.has_data() for ax in axes[:2])


def test_a_caterpillar_and_pairs_show_the_chosen_elements():
    fit = example_fit("ticks_hierarchical")
    ax = plots.caterpillar(fit, ["lambda[3]", "mean_rate"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["lambda[3]", "mean_rate"]
    np.testing.assert_allclose(
        ax.collections[0].get_segments()[1][:, 0], np.quantile(fit.draws["mean_rate"], [0.025, 0.975])
    )
    np.testing.assert_array_equal(plots.pairs(fit, ["a", "b"])[1, 0].lines[0].get_xdata(), fit.draws["a"].ravel())
    with pytest.raises(jb.InputError, match="no element"):
        plots.trace(fit, "lambda[60]")


def test_plots_of_checks_show_their_figures():
    fit = survey_fit()
    for name in ("max", "chi_squared"):
        result = checks.p_value(fit, name, var="y", by="habitat")
        assert plots.p_value(result, group="bog").get_title() == f"bog: p = {result.value['bog']:.3f}"
    near = checks.accuracy(fit, var="y")
    assert f"{near.r2:.2f}, coverage {near.coverage:.0%}" in plots.accuracy(near).get_title()
    assert plots.replicates(fit, var="y").patches[0].get_data().values.sum() == np.isfinite(fit.data["y"]).sum()
    curve = checks.predict(example_fit("dugongs"), {"x": [9, 1, 5]})
    np.testing.assert_array_equal(plots.bands(curve).lines[0].get_ydata(), curve.mean[[1, 2, 0]])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    plots.report({HOSTILE: with_hostile_names(survey_fit())}, tmp_path / "page.html", by="habitat")
    page = Page(tmp_path / "page.html")
    assert "script" not in page.tags and page.text.count(HOSTILE) > 3 and "The sampler converged" in page.text
    assert page.sources and all(source.startswith("data:image/png") for source in page.sources)


def test_the_commands_check_compare_and_report_saved_fits(tmp_path):
    paths, models = [], []
    for name in ("simple", "hierarchical"):
        example_fit(f"ticks_{name}").save(path := tmp_path / f"{name}.nc")
        paths, models = [*paths, path], [*models, "--model", ROOT / "models" / f"ticks_{name}"]
    status, printed, _ = command("check", paths[0], *models[:2], "--json")
    record = json.loads(printed)
    assert status == 0 and "fails to reproduce, in y: the spread (larger" in record["verdict"][1]
    assert record["criteria"][0]["value"] == pytest.approx(checks.dic(example_fit("ticks_simple")).dic)
    assert "freeman_tukey" in command("check", *paths, *models)[1]
    assert list(json.loads(command("compare", *paths, *models, "--json")[1])["models"]) == ["hierarchical", "simple"]
    assert "stacking_weight" in command("compare", *paths, *models)[1]
    assert command("report", *paths, *models)[0] == 0 and "Comparison" in Page(tmp_path / "simple.html").text
    assert command("report", paths[1])[0] == 0 and "Without the model" in Page(tmp_path / "hierarchical.html").text
    status, _, error = command("check", paths[0])
    assert status == 2 and "--model" in error
