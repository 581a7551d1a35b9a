"""Neither a kill, nor Ctrl-C, nor a full disk loses work, and a resumed run gives the draws of an unbroken one."""

import errno
import gc
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import jaxbugs as jb
from jaxbugs import checks, dist, memory
from jaxbugs.batch import scheduling
from jaxbugs.sampling import checkpoint
from jaxbugs.sampling.engine import Engine
from oracles.examples import ROOT
from tests.helpers import COUNTS, command, surveys

DATA = surveys()["bird 1"]
LONG = "run", ROOT / "models" / "dugongs", "--seed", 1, "--draws", 3000, "--thin", 70


FIRST_DRAWS = 7  # the compiled call that follows the six of warm-up


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def unbroken():
    return jb.sample(COUNTS, DATA, seed=1, draws=1200, thin=2)


@pytest.fixture
def calls(monkeypatch):
    """Counts the compiled calls, and runs `calls.at[number]` after that call."""

    class Calls:
        count, at = 0, {}

    def counted(*arguments, run=Engine._run_segment):
        segment = run(*arguments)
        Calls.count += 1
        Calls.at.pop(Calls.count, lambda: None)()
        return segment

    monkeypatch.setattr(Engine, "_run_segment", counted)
    return Calls


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def sample_to(path, model=COUNTS, data=DATA, **options):
    return jb.sample(model, data, output=path, **{"seed": 1, "draws": 1200, "thin": 2} | options)


def assert_same(fit, other):
    np.testing.assert_equal((fit.draws, fit.stats, fit.state), (other.draws, other.stats, other.state))
    assert (fit.run, fit.converged, fit.warnings) == (other.run, other.converged, other.warnings)


def test_an_extended_fit_is_a_longer_run(tmp_path):
    short, whole = (jb.sample(COUNTS, DATA, seed=1, draws=draws, thin=2) for draws in (1000, 1500))
    short.save(tmp_path / "fit.nc")
    assert_same(jb.load(tmp_path / "fit.nc", COUNTS).extend(500), whole)
    assert short.draws["a"].shape == (4, 1000)
    with pytest.warns(UserWarning, match="lacks twice"):
        assert_same(checks.derive(short, lambda p, data: {"twice": 2 * p["a"]}).extend(500), whole)
    other = jb.Model(COUNTS.params | {"a": dist.Normal(0, 1)}, likelihood=COUNTS.likelihood, derived=COUNTS.derived)
    for model, message in ((None, "needs the model"), (other, "not the model")):
        with pytest.raises(jb.InputError, match=message):
            jb.load(tmp_path / "fit.nc", model).extend(10)


def test_a_fit_of_the_first_format_extends_from_the_shell(tmp_path):
    saved = ROOT / "tests" / "results" / "saved"
    arguments = "--model", saved / "model.bug", "--draws", 1500, "-o", tmp_path / "longer.nc"
    assert command("extend", saved / "format-1.nc", *arguments)[0] == 0
    before, after = jb.load(saved / "format-1.nc"), jb.load(tmp_path / "longer.nc")
    assert after.draws["z"].shape == (2, 1520, 3) and after.run.warmup == before.run.warmup
    np.testing.assert_equal({name: array[:, :20] for name, array in after.draws.items()}, before.draws)


def test_ctrl_c_keeps_the_draws_and_the_same_call_resumes(unbroken, tmp_path, calls):
    calls.at[FIRST_DRAWS + 1] = press_ctrl_c
    with pytest.warns(jb.ConvergenceWarning, match="interrupted after"):
        partial = sample_to(path := tmp_path / "fit.nc")
    drawn, before = partial.draws["a"].shape[1], calls.count
    assert partial.run.interrupted and 0 < drawn < 1200 and before == FIRST_DRAWS + 1
    np.testing.assert_array_equal(jb.load(path).draws["a"], partial.draws["a"])
    np.testing.assert_allclose(partial.draws["a"], unbroken.draws["a"][:, :drawn], rtol=1e-12)
    assert_same(sample_to(path, seed=None), unbroken)
    assert_same(jb.load(path), unbroken)
    resumed = calls.count
    sample_to(None)
    assert resumed == calls.count - resumed and list(tmp_path.iterdir()) == [path]  # no call was made twice
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.fixture
def broken(tmp_path, calls):
    """The output of a run that was stopped in warm-up."""
    calls.at[4] = press_ctrl_c
    with pytest.raises(KeyboardInterrupt):
        sample_to(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_warm_up_resumes_too_but_only_for_the_same_run(unbroken, broken):
    other = jb.Model(COUNTS.params | {"a": dist.Normal(0, 4)}, likelihood=COUNTS.likelihood, derived=COUNTS.derived)
    for changes, message in (
        ({"seed": 2}, "its seed"),
        ({"data": DATA | {"y": DATA["y"] + 1}}, "its data"),
        ({"model": other}, "another model"),
    ):
        with pytest.raises(jb.InputError, match=message):
            sample_to(broken, **changes)
    assert_same(sample_to(broken), unbroken)


def test_a_damaged_checkpoint_is_named_and_another_run_may_overwrite_it(broken):
    part = Path(f"{broken}.checkpoint", "part-00000000.npz")
    part.write_bytes(part.read_bytes()[:500])
    with pytest.raises(jb.InputError, match="damaged from part-00000000"):
        sample_to(broken)
    assert sample_to(broken, seed=2, overwrite=True).run.seed == jb.load(broken).run.seed == 2


def test_a_result_is_replaced_only_on_request_and_only_by_a_whole_one(unbroken, tmp_path, calls):
    unbroken.save(path := tmp_path / "fit.nc")
    for output, message in ((path, "exists already"), (tmp_path / "absent" / "fit.nc", "Cannot write")):
        with pytest.raises(jb.InputError, match=message):
            sample_to(output)
    assert calls.count == 0 and list(tmp_path.iterdir()) == [path]
    calls.at[FIRST_DRAWS + 1] = press_ctrl_c
    with pytest.warns(jb.ConvergenceWarning):
        sample_to(path, seed=2, overwrite=True)
    assert_same(jb.load(path), unbroken)


def test_two_runs_cannot_share_an_output(unbroken, tmp_path, calls):
    def intrude():
        with pytest.raises(jb.InputError, match="Another run"):
            sample_to(tmp_path / "fit.nc")

    calls.at[2] = intrude
    assert_same(sample_to(tmp_path / "fit.nc"), unbroken)
    assert not calls.at


def test_a_full_disk_stops_nothing_and_damages_nothing(unbroken, tmp_path, calls, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "fit.nc").write_text("an earlier result")
    monkeypatch.setattr(checkpoint, "_LEAST_WAIT", 0.0)
    with monkeypatch.context() as patch:
        calls.at[FIRST_DRAWS + 1] = lambda: patch.setattr(os, "fsync", full)
        with pytest.warns(UserWarning, match="The run goes on"), pytest.raises(jb.SaveError, match="No space") as error:
            sample_to(path, overwrite=True)
    assert_same(error.value.fit, unbroken)
    assert path.read_text() == "an earlier result" and not list(tmp_path.rglob("*.partial"))
    whole = calls.count
    assert_same(sample_to(path, overwrite=True), unbroken)
    assert calls.count - whole == whole - FIRST_DRAWS


def start(*arguments, **environment):
    words = [sys.executable, "-m", "jaxbugs", *map(str, arguments)]
    return subprocess.Popen(words, cwd=ROOT, env=os.environ | environment, stdout=-1, stderr=-1, text=True)


def wait_for(process, file):
    while not file.exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_the_same_command_resumes_after_kill_and_after_ctrl_c(tmp_path):
    path, folder = tmp_path / "fit.nc", tmp_path / "fit.nc.checkpoint"
    wait_for(process := start(*LONG, "-o", path), folder / "part-00000000.npz")
    process.kill()
    process.communicate()
    assert not path.exists()
    wait_for(process := start(*LONG, "-o", path), folder / f"part-{len(list(folder.glob('part-*'))):08}.npz")
    process.send_signal(signal.SIGINT)
    printed, message = process.communicate()
    assert process.returncode == 130 and "interrupted after" in printed and "resumes" in message
    assert jb.load(path).run.interrupted
    assert command(*LONG, "-o", path)[0] == command(*LONG, "-o", tmp_path / "whole.nc")[0] == 0
    assert_same(jb.load(path), jb.load(tmp_path / "whole.nc"))


def test_processes_share_a_cache_and_need_no_home_folder(tmp_path):
    (blocked := tmp_path / "file").touch()  # nothing can be made beneath a file, even by root
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "JAXBUGS_CACHE"), str(blocked / "home"))
    shared = homeless | {"JAXBUGS_CACHE": str(tmp_path / "cache")}
    arguments = "run", shutil.copytree(ROOT / "models" / "ticks_simple", tmp_path / "ticks"), "--seed", 1
    processes = [start(*arguments, **environment) for environment in (shared, shared, homeless)]
    results = [(*process.communicate(), process.returncode) for process in processes]
    assert results == [(results[0][0], "", 0)] * 3 and list(tmp_path.glob("cache/*/*"))


def test_an_interrupted_batch_returns_what_is_done(monkeypatch):
    def first_only(binder, chunks, *rest):
        yield scheduling.fit_chunk(binder, chunks[0], True, scheduling.threading.Event())[:1]
        raise KeyboardInterrupt

    monkeypatch.setattr("jaxbugs.batch.sampling.run_here", first_only)
    with pytest.warns(jb.ConvergenceWarning, match="interrupted"):
        fits = jb.sample_batch(COUNTS, surveys(), seed=1)
    assert fits.interrupted and len(fits) == 1 and len(fits.failed) == 4


def test_draws_beyond_a_cluster_jobs_memory_are_foreseen(tmp_path, monkeypatch, calls):
    (tmp_path / "job" / "step").mkdir(parents=True)
    for file, text in (("job/memory.max", "2000000000\n"), ("job/step/memory.max", "max\n"), ("own", "0::/job/step\n")):
        (tmp_path / file).write_text(text)
    for name, value in (("_GROUPS", tmp_path), ("_MEMBERSHIP", tmp_path / "own")):
        monkeypatch.setattr(memory, name, value)
    monkeypatch.setattr(memory, "memory_limit", memory.memory_limit.__wrapped__)
    with pytest.raises(jb.InputError, match=r"there is 2\.0 GB.*thin.*monitor"):
        jb.sample(COUNTS, DATA, draws=2_000_000)
    assert calls.count == 0


def test_two_hundred_fits_in_a_loop_keep_memory_flat():
    random, sizes = np.random.default_rng(0), []
    for seed in range(200):
        model = jb.Model(COUNTS.params, likelihood=lambda p, data: COUNTS.likelihood(p, data), derived=COUNTS.derived)
        assert jb.sample(model, DATA | {"y": random.poisson(5, 20)}, seed=seed, monitor="a").converged
        if seed in (49, 199):
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss)
    assert sizes[1] - sizes[0] < 15e6  # keeping each fit would add 60 MB
