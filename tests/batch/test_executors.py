"""Workers in other processes give the same results, even if one is killed."""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import jaxbugs as jb
from jaxbugs import dist
from tests.helpers import command, survey_fits, surveys


def fatal_once(marker):
    """COUNTS, which kills the first worker to evaluate it."""
    parent = os.getpid()

    def likelihood(p, data):
        if os.getpid() != parent and not marker.exists():
            marker.touch()
            psutil.Process().kill()
        return {"y": dist.Poisson(log_rate=p["a"] + p["b"] * data["x"])}

    return jb.Model({"a": dist.Normal(0, 5), "b": dist.Normal(0, 5)}, likelihood=likelihood)


def assert_nothing_lost(fits):
    assert list(fits) == list(surveys()) and fits.converged
    for name, fit in fits.items():
        np.testing.assert_allclose(fit.draws["b"], survey_fits()[name].draws["b"], atol=1e-6)


def test_a_process_pool(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        fits = jb.sample_batch(fatal_once(tmp_path), surveys(), seed=1, executor=pool)
        assert_nothing_lost(fits)
        assert not fits.notes
        with pytest.warns(jb.SpeedWarning, match="fitted in this process"):
            assert_nothing_lost(jb.sample_batch(fatal_once(tmp_path / "killed"), surveys(), seed=1, executor=pool))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_forking_pool_is_refused(tmp_path):
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
        pytest.raises(jb.InputError, match="spawn"),
    ):
        jb.sample_batch(fatal_once(tmp_path), surveys(), executor=pool)


def test_a_dask_cluster(tmp_path):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        fits = jb.sample_batch(fatal_once(tmp_path / "killed"), surveys(), seed=1, executor=client)
        assert (tmp_path / "killed").exists() and not fits.notes
        assert_nothing_lost(fits)

        pd.DataFrame({"flock": ["a", "a", "b", "b"], "y": [1, 2, 30, 40]}).to_csv(tmp_path / "t.csv", index=False)
        status, printed, message = command(
            "batch", "models/ticks_simple", tmp_path / "t.csv", "--by", "flock", "--seed", 1, "--json",
            "--scheduler", cluster.scheduler_address,
        )  # fmt: skip
        assert status == 0 and json.loads(printed)["fits"]["b"]["nodes"]["lambda"]["mean"] == pytest.approx(35, abs=1)
        assert "asks for no key" in message
