"""Lanes in lock step all pay for the slowest, so spare ones must never be that. Work is counted in leapfrog steps."""

from collections import OrderedDict

import numpy as np
import pytest
from scipy import special

import jaxbugs as jb
from jaxbugs.batch import buckets, work
from jaxbugs.sampling import engine, placement
from jaxbugs.sampling.programs import STATISTICS, Segment
from tests.helpers import COUNTS, assert_mean, surveys


@pytest.fixture
def calls(monkeypatch):
    """For each compiled call of a kernel, its steps as (lane, transition), and how many of the lanes are real."""
    recorded = []

    def compile_with_record(*arguments, compile_program=placement._compile):
        compiled = compile_program(*arguments)

        def call(shared, lanes, common, used):
            results = compiled(shared, lanes, common, used)
            if isinstance(results, Segment):
                steps = np.asarray(results.trace.statistics)[:, : common[0], STATISTICS.index("n_steps")]
                recorded.append((steps, used))
            return results

        return call

    monkeypatch.setattr(engine, "_programs", OrderedDict())
    monkeypatch.setattr(placement, "_compile", compile_with_record)
    return recorded


def test_spare_lanes_keep_no_lane_waiting_and_lock_step_does_at_most_three_times_the_work_of_threads(calls):
    species = surveys([20] * 3)
    jb.sample_batch(COUNTS, species, seed=1, vectorize=False)
    on_threads = sum(steps[:used].sum() for steps, used in calls)
    calls.clear()

    fits = jb.sample_batch(COUNTS, species, seed=1, vectorize=True)
    assert all(fits[name].converged for name in species)
    assert any(used < len(steps) for steps, used in calls)
    assert all(np.array_equal(steps.max(0), steps[:used].max(0)) for steps, used in calls)
    assert sum(len(steps) * steps.max(0).sum() for steps, _ in calls) < 3 * on_threads


MEAN_COUNT = jb.Model(
    params={"a": jb.dist.Normal(0, 10)}, likelihood=lambda p, data: {"y": jb.dist.Poisson(log_rate=p["a"])}
)


def test_stragglers_leave_the_wide_call_and_are_as_right_as_the_rest(monkeypatch, calls):
    def as_on_a_gpu(devices, vectorize, chains, data_sets, cost):
        on_cores = placement.place(devices, False, chains, data_sets, cost)
        return placement.Placement(devices, True, chains * data_sets, True, chains, on_cores)

    monkeypatch.setattr(work, "place", as_on_a_gpu)
    monkeypatch.setattr(buckets, "core_count", lambda: 1)
    random = np.random.default_rng(0)
    data_sets = {rate: {"y": random.poisson(rate, 30)} for rate in range(24)}  # zeros alone make a cliff beside a plain
    fits = jb.sample_batch(MEAN_COUNT, data_sets, seed=1)

    wide = [(steps, used) for steps, used in calls if len(steps) == 96]
    assert 0 < len(wide) < len(calls) and all(used > 24 for _, used in wide)
    assert sum(steps.max(0).sum() for steps, _ in wide) < 10 * 1250  # steps that the slowest lane makes all wait for
    grid = np.linspace(-60, 5, 65_001)
    for rate, data in data_sets.items():
        weights = special.softmax(data["y"].sum() * grid - 30 * np.exp(grid) - grid**2 / 200)
        assert_mean(fits[rate].draws["a"], weights @ grid)
