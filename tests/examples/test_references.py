"""Every worked example matches its reference posterior on default settings."""

import numpy as np
import pytest

from oracles.examples import EXAMPLES, HEAVY_TAILED, from_zero
from oracles.monte_carlo import errors, tolerance
from tests.helpers import assert_mean, example, example_fit


def assert_matches(name, fit, rename=from_zero):
    draws, gaps = dict(zip(fit.labels(), fit.elements(), strict=True)), {}
    for label, node in example(name)[2]["reference"]["nodes"].items():
        if label != "deviance":
            found = errors(draws[rename(label)], node, with_mean=label not in HEAVY_TAILED.get(name, ()))
            gaps |= {(label, figure): abs(gap) for figure, gap in found.items()}
    worst = max(gaps, key=gaps.get)
    assert fit.converged and gaps[worst] < tolerance(len(gaps)), (worst, gaps[worst])


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_python_model_matches_its_reference(name):
    assert_matches(name, example_fit(name))


def test_the_long_tail_of_the_ticks_is_visited():
    checks, draws = example("ticks_hierarchical")[2]["checks"], example_fit("ticks_hierarchical").draws
    assert_mean(np.log(draws["a"]), checks["transformed"]["log(a)"]["mean"])
    assert_mean(draws["mean_rate"], checks["transformed"]["a/b"]["mean"])
