"""On random programs, the compiler agrees with the scalar interpreter, and that with JAGS."""

import pytest

from oracles.programs.comparison import compare
from oracles.programs.generator import generate


@pytest.mark.parametrize("first", [0, 25])
def test_a_slice_of_the_long_run(first):
    programs = [generate(seed) for seed in range(first, first + 25)]
    for program, verdict in zip(programs, compare(programs, xla_every=25), strict=True):
        assert not verdict.disagreements, program.as_source()
