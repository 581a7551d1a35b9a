"""Programs on which the compiler was once wrong. `python -m bench programs` prints a failure in this form.

Cut a new one down to what fails, and name it for its fault. The right values come from the interpreter and from JAGS.
"""

import numpy as np
import pytest

from oracles.programs.comparison import compare
from oracles.programs.generator import Program

NA = np.nan
PROGRAMS = {
    "a ragged product of cells that are all alike": Program(
        """model {
          s ~ dunif(0, 1)
          for (t in 1:3) { phi[t] <- s }
          for (t in 1:3) { q[t] <- prod(phi[1:t]) }
          for (t in 1:3) { y[t] ~ dbin(q[4 - t], 10) }
        }""",
        data={"y": [1, 3, 6]},
        state={"s": 0.6},
    ),
    "a missing lognormal response in an array that is partly a parameter": Program(
        """model {
          m ~ dunif(0, 3)
          for (i in 1:3) { a[i] ~ dlnorm(m, 2) }
          y ~ dnorm(m, a[1])
        }""",
        data={"y": 1.5, "a": [NA, 2.3, NA]},
        state={"m": 0.5, "a": [1.8, NA, 3.9]},
    ),
    "a truncation so far out that the tail beyond it underflows": Program(
        """model {
          a ~ dgamma(8, 2)
          y ~ dgamma(1 + a, a) T(0.2, 1 + exp(a))
        }""",
        data={"y": 0.9},
        state={"a": 5.5},
    ),
    "a summed count at which a truncation's whole mass underflows": Program(
        """model {
          a ~ dnorm(0, 1)
          z ~ dpois(exp(a))
          y ~ dgamma(1.5, exp(z)) T(0.2, 1 + exp(a))
        }""",
        data={"y": 0.9},
        state={"a": 0.3, "z": 1},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_compiler_agrees(name):
    [verdict] = compare([PROGRAMS[name]], xla_every=1)
    assert not verdict.disagreements
