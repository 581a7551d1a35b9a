"""Faults that users of other samplers have reported, where no test of a feature covers them already."""

import gc
import threading
import tracemalloc
from types import SimpleNamespace

import jax
import pytest

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.sampling import engine, placement
from jaxbugs.threads import core_count
from tests.helpers import COUNTS, surveys

DATA = surveys()["bird 1"]


def test_chains_use_every_core_with_no_flag(monkeypatch):
    together, threads = threading.Barrier(min(core_count(), 2), timeout=60), set()

    def trim(*arguments, trim=engine._trim):
        together.wait()  # which never returns if the chains take turns
        threads.add(threading.current_thread())
        return trim(*arguments)

    monkeypatch.setattr(engine, "_trim", trim)
    jb.sample(COUNTS, DATA, seed=1)
    assert len(threads) >= together.parties


def test_a_small_job_stays_off_the_gpu_and_the_fit_says_where_it_ran(monkeypatch):
    assert " on cpu" in repr(jb.sample(COUNTS, DATA, seed=1))
    monkeypatch.setattr(jax, "local_devices", lambda backend: [SimpleNamespace(platform=backend or "gpu")])
    jobs = ("auto", COUNTS.bind(DATA).structure.cost * 4), ("auto", 10**9), ("gpu", 1), ("cpu", 10**9)
    assert [placement.find_devices(*job)[0].platform for job in jobs] == ["cpu", "gpu", "gpu", "cpu"]


def test_no_draws_stay_on_the_device():
    def held():
        gc.collect()
        return sum(array.nbytes for array in jax.live_arrays())

    before, fit = held(), jb.sample(COUNTS, DATA, seed=1, draws=5000)
    assert held() - before < fit.draws["a"].nbytes / 10


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
def test_criteria_never_hold_the_pointwise_log_likelihood():
    fit = jb.sample(COUNTS, surveys([10_000])["bird 0"], seed=1, monitor="a")
    tracemalloc.start()
    try:
        score = checks.waic(fit)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 4000 * 10_000 / 5 and score.p == pytest.approx(2, abs=0.3)


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
def test_criteria_ignore_what_is_monitored_and_no_site_with_a_detection_is_empty():
    model = jb.from_bugs(
        "model { psi ~ dunif(0, 1); p ~ dunif(0, 1); for (i in 1:6) { z[i] ~ dbern(psi); y[i] ~ dbin(p * z[i], 4) } }"
    )
    few, many = (jb.sample(model, {"y": [0, 2, 0, 1, 0, 3]}, seed=1, monitor=names) for names in ("psi", ["p", "z"]))
    assert checks.waic(few).elpd == checks.waic(many).elpd and "z summed out" in checks.waic(few).likelihood
    assert many.draws["z"][..., 1::2].all() and not many.draws["z"][..., ::2].all()
