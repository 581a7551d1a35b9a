"""One short fit and one lock-step batch, against exact answers, on the versions that the GPU host has."""

import sys

import jax
import numpy as np

import jaxbugs as jb

assert sys.version_info[:2] == (3, 12) and jax.__version__ == "0.11.2"


def require_mean(fit: jb.Fit, name: str, exact: float) -> None:
    columns, rows = fit.summary_rows(name)
    row = dict(zip(columns, rows[0], strict=True))
    assert fit.converged and abs(row["mean"] - exact) < 4 * row["mcse_mean"], (row, exact)


occupancy = jb.from_bugs("model { psi ~ dunif(0, 1); for (i in 1:2) { z[i] ~ dbern(psi); y[i] ~ dbin(z[i] / 2, 1) } }")
require_mean(jb.sample(occupancy, {"y": [1, 0]}, seed=1), "psi", 5 / 8)

counts = jb.from_bugs("model { rate ~ dgamma(2, 1); for (i in 1:N) { y[i] ~ dpois(rate) } }")
data_sets = {size: {"N": size, "y": np.arange(size)} for size in (4, 5, 6)}
for size, fit in jb.sample_batch(counts, data_sets, seed=1, vectorize=True).items():
    require_mean(fit, "rate", (2 + np.arange(size).sum()) / (1 + size))
print("The checkout samples on Python 3.12 with JAX 0.11.2.")
