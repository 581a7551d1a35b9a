"""Lanes in lock step all pay for the slowest, so spare ones must never be that. Work is counted in leapfrog steps."""

from collections import OrderedDict

import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs.sampling import engine, placement
from jaxbugs.sampling.programs import STATISTICS, Segment
from tests.helpers import COUNTS, surveys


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
