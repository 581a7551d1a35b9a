"""An output folder loses nothing, and is resumed only by the job that made it."""

import csv
import shutil

import pandas as pd
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.batch import scheduling
from jaxbugs.batch.folder import Folder
from tests.helpers import COUNTS, surveys

NAMES = ["../escape/attempt", "=1+1", "CON", "con", "Grèbe huppé " * 30]
DATA = dict(zip(NAMES, surveys().values(), strict=True))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch") / "out"
    return folder, jb.sample_batch(COUNTS, DATA, seed=1, output=folder)


def test_any_name_is_safe_as_a_file_and_in_a_spreadsheet(finished):
    folder, fits = finished
    assert len({path.name.lower() for path in folder.glob("fits/*.nc")}) == len(list(folder.parent.rglob("*.nc"))) == 5
    with (folder / "summary.csv").open(encoding="utf-8-sig") as file:
        assert {row["data_set"] for row in csv.DictReader(file)} == {*NAMES, "'=1+1"} - {"=1+1"}
    loaded = jb.load_batch(folder, COUNTS)
    assert list(loaded) == NAMES  # whichever finished first
    assert loaded["=1+1"].summary().equals(fits["=1+1"].summary()) and loaded["con"].model is COUNTS
    assert loaded.summary().groupby("data_set")["mean"].sum().equals(fits.summary().groupby("data_set")["mean"].sum())


def test_an_interrupted_run_resumes_with_only_the_rest(finished, tmp_path, monkeypatch):
    write, fit_chunk, fitted = Folder.write, scheduling.fit_chunk, []

    def write_then_stop(self, outcomes, bounds):
        write(self, outcomes[:2], bounds)
        if outcomes:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "write", write_then_stop)
        jb.sample_batch(COUNTS, DATA, seed=1, output=tmp_path)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('\n{"name": "CON", "conver')
    done = set(jb.load_batch(tmp_path))
    monkeypatch.setattr(
        scheduling,
        "fit_chunk",
        lambda binder, chunk, *rest: fitted.extend(chunk.data_sets) or fit_chunk(binder, chunk, *rest),
    )
    resumed = jb.sample_batch(COUNTS, DATA, output=tmp_path)
    assert len(done) == 2 and set(fitted) == set(NAMES) - done and len(jb.load_batch(tmp_path)) == 5
    pd.testing.assert_frame_equal(resumed.summary(), finished[1].summary(), rtol=1e-4)


def test_a_data_set_that_failed_can_be_mended_and_new_ones_added(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "out")
    with pytest.warns(jb.ConvergenceWarning):
        jb.sample_batch(COUNTS, DATA | {"new": {"y": [1]}}, output=folder)
    assert list(jb.load_batch(folder).failed) == ["new"]
    assert jb.sample_batch(COUNTS, DATA | {"new": DATA["con"]}, output=folder).converged
    assert not jb.load_batch(folder).failed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"model": jb.Model(COUNTS.params | {"a": dist.Normal(0, 4)}, None, COUNTS.likelihood, COUNTS.derived)},
            "another model",
        ),
        ({"model": jb.Model(COUNTS.params, None, COUNTS.likelihood)}, "another model"),
        ({"data": DATA | {"con": DATA["CON"]}}, "other data for con"),
        ({"data": surveys()}, "other data"),
        ({"seed": 2}, "setting of seed"),
        ({"draws": 500}, "setting of draws"),
    ],
)
def test_another_job_is_refused_and_changes_nothing(finished, changes, message):
    before = {path: path.read_bytes() for path in finished[0].rglob("[!.]*.*")}
    with pytest.raises(jb.InputError, match=message):
        jb.sample_batch(**{"model": COUNTS, "data": DATA, "output": finished[0]} | changes)
    assert before == {path: path.read_bytes() for path in finished[0].rglob("[!.]*.*")}


def test_a_folder_in_other_use_is_refused(tmp_path):
    with Folder(tmp_path).claimed(), pytest.raises(jb.InputError, match="Another run"):
        jb.sample_batch(COUNTS, DATA, output=tmp_path)
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(jb.InputError, match="other files"):
        jb.sample_batch(COUNTS, DATA, output=tmp_path)
