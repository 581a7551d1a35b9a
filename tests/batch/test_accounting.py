"""However a batch was stopped or damaged, it says which data sets it lacks, and the same call mends it."""

import json
import shutil

import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs.batch import sampling
from jaxbugs.batch.folder import Folder
from tests.helpers import command

TEXT = "model { a ~ dnorm(0, 0.04); for (i in 1:2) { y[i] ~ dpois(exp(a)) }; is_rare <- step(20 - exp(a)) }"
MODEL = jb.from_bugs(TEXT)
DATA = {"kite": {"y": [30, 31]}, "owl": {"y": [28, 33]}, 7: {"y": [28, 33]}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return jb.sample_batch(MODEL, DATA, seed=1, output=tmp_path_factory.mktemp("batch"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.draws["kite"].parents[1], tmp_path / "out")


def stopped(monkeypatch, *arguments, **options):
    """A batch that is stopped before it has fitted anything."""

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sampling, "run_here", stop)
        jb.sample_batch(*arguments, seed=1, **options)


def test_a_batch_that_was_stopped_before_any_result_names_every_data_set_of_every_model(tmp_path, monkeypatch):
    stopped(monkeypatch, {"first": MODEL, "second": MODEL}, DATA, output=tmp_path)
    for title in ("first", "second"):
        fits = jb.load_batch(tmp_path / title)
        assert list(fits.failed) == list(DATA) and fits.interrupted and not fits.converged
    status, printed, _ = command("summary", tmp_path / "second", "--json", "--monitor", "a")
    result = json.loads(printed)
    assert status == 3 and result["interrupted"] and not result["converged"] and len(result["failed"]) == 3
    assert "0 of 3 data sets converged" in command("summary", tmp_path / "second")[1]
    assert "interrupted" in command("summary", tmp_path / "second", "--only", "owl")[2]
    with pytest.raises(jb.InputError, match="several models.*second"):
        jb.load_batch(tmp_path)


def test_ctrl_c_without_a_folder_accounts_for_models_that_never_began(monkeypatch):
    def one_then_stop(*arguments, run_here=sampling.run_here):
        yield next(run_here(*arguments))[:1]
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling, "run_here", one_then_stop)
    with pytest.warns(jb.ConvergenceWarning, match="not done"):
        both = jb.sample_batch({"first": MODEL, "second": MODEL}, DATA, seed=1)
    assert len(both["first"]) == 1 and both["second"].interrupted and list(both["second"].failed) == list(DATA)


def test_a_summary_does_not_outlast_the_batch_that_it_sums_up(folder, monkeypatch):
    stopped(monkeypatch, MODEL, DATA | {"new": {"y": [1, 2]}}, output=folder)
    assert list(jb.load_batch(folder).failed) == ["new"] and not (folder / "summary.csv").exists()
    assert jb.sample_batch(MODEL, DATA, output=folder).converged
    assert jb.load_batch(folder).converged and (folder / "summary.csv").exists()


def test_a_failed_data_set_that_is_dropped_is_forgotten(folder):
    with pytest.warns(jb.ConvergenceWarning):
        jb.sample_batch(MODEL, DATA | {"typo": {"y": [1, -2]}}, output=folder)
    jb.sample_batch(MODEL, DATA, output=folder)
    assert jb.load_batch(folder).converged


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def spoil_its_line(file):
    journal = file.parents[1] / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"name": "owl"', b"\xff\0\0\n[]\n"))


DAMAGE = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "one bit": flip_a_bit,
    "swapped": lambda file: shutil.copy(Folder(file.parents[1]).file_of(7), file),  # whose data are the same
    "journal": spoil_its_line,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_reported_and_mended(original, folder, damage):
    DAMAGE[damage](Folder(folder).file_of("owl"))
    fits = jb.load_batch(folder)
    assert list(fits) == ["kite", 7] and list(fits.failed) == ["owl"] and not fits.converged
    assert command("summary", folder)[0] == 3
    jb.sample_batch(MODEL, DATA, output=folder)
    np.testing.assert_allclose(jb.load_batch(folder)["owl"].draws["a"].mean(), original["owl"].draws["a"].mean(), 1e-4)


def test_a_users_own_file_in_the_folder_is_not_lost(folder):
    file = Folder(folder).file_of("owl")
    jb.checks.derive(jb.load(file), lambda p, data: {"twice": 2 * p["a"]}).save(file, overwrite=True)
    jb.sample_batch(MODEL, DATA, output=folder)
    assert ["twice" in jb.load(path).draws for path in folder.glob("replaced/*")] == [True]


@pytest.mark.parametrize("edit", [("20 -", "19 -"), ("0.04)", "0.04) T(, 50)"), ("step(", "1 - step(")])
def test_an_edit_that_no_draw_would_show_is_refused(folder, edit):
    with pytest.raises(jb.InputError, match="another model"):
        jb.sample_batch(jb.from_bugs(TEXT.replace(*edit)), DATA, output=folder)


def test_comments_and_spacing_are_no_edit(folder):
    journal = (folder / "journal.jsonl").read_bytes()
    assert jb.sample_batch(jb.from_bugs("# Kites\n" + TEXT.replace("; ", "\n\n")), DATA, output=folder).converged
    assert (folder / "journal.jsonl").read_bytes() == journal


def test_one_model_that_is_refused_leaves_the_others_folders_as_they_were(folder, tmp_path):
    for title in ("first", "second"):
        shutil.copytree(folder, tmp_path / "both" / title)
    models = {"first": MODEL, "second": jb.from_bugs(TEXT.replace("20", "50"))}
    with pytest.raises(jb.InputError, match="second was made from another model"):
        jb.sample_batch(models, DATA | {"new": {"y": [1, 2]}}, output=tmp_path / "both")
    assert jb.load_batch(tmp_path / "both" / "first").converged
