import dataclasses
from pathlib import Path

import arviz
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs.results import storage
from tests.helpers import example_fit


@pytest.fixture
def fit():
    return example_fit("dugongs")


def test_the_summary_gives_hdi_and_correlations_on_request(fit):
    gamma = fit.draws["gamma"].ravel()
    ordered = np.sort(gamma)
    width = int(0.9 * gamma.size)
    start = np.argmin(ordered[width:] - ordered[:-width])
    assert list(fit.summary(hdi=0.9).loc["gamma", ["hdi_lower", "hdi_upper"]]) == list(ordered[[start, start + width]])
    assert fit.correlations().loc["alpha", "gamma"] == pytest.approx(
        np.corrcoef(fit.draws["alpha"].ravel(), gamma)[0, 1]
    )


def test_a_fit_survives_saving_whatever_its_names(fit, tmp_path):
    odd = {"a/b": fit.draws["alpha"], "chain": fit.draws["beta"] > 1, "_x": np.zeros((*fit.stats["lp"].shape, 2, 0))}
    data = {"sp\N{LATIN SMALL LETTER E WITH GRAVE}ce": np.array(["=1+1", ""]), "gap": np.array([1, np.nan])}
    fit = dataclasses.replace(fit, draws=fit.draws | odd, data=fit.data | data)
    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    for part in ("draws", "stats", "data", "state"):
        np.testing.assert_equal(getattr(loaded, part), getattr(fit, part))
    assert (loaded.run, loaded.converged, loaded.warnings) == (fit.run, fit.converged, fit.warnings)
    np.testing.assert_array_equal(arviz.from_netcdf(tmp_path / "fit.nc").posterior["gamma"], fit.draws["gamma"])


def test_a_failed_save_leaves_the_earlier_file(fit, tmp_path, monkeypatch):
    fit.save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    with pytest.raises(jb.InputError, match="exists already"):
        fit.save(path)

    def fill_the_disk(path, *contents):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("jaxbugs.results.netcdf.write", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path, overwrite=True)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_files_that_are_not_fits_are_explained(fit, tmp_path, monkeypatch):
    (tmp_path / "text.nc").write_text("not netCDF")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        fit.save(tmp_path / "future.nc")
    for name, message in (("text.nc", "not a saved fit"), ("future.nc", "newer jaxbugs"), ("none.nc", "no such file")):
        with pytest.raises(jb.InputError, match=message):
            jb.load(tmp_path / name)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/*.nc")), ids=lambda path: path.stem)
def test_a_fit_of_each_format_opens_whole(path):
    fit = jb.load(path, jb.from_bugs(path.with_name("model.bug")))
    assert fit.draws["z"].shape == (2, 20, 3) and fit.labels("z")[0] == "z[1]" and fit.data["site"][1] == "Grèbe"
    assert fit.stats["diverging"].dtype == bool and fit.run.seed == 1 and fit.warnings and not fit.converged
    np.testing.assert_allclose(jb.checks.deviance(fit), fit.draws["deviance"])
