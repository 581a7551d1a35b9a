"""Simulation-based calibration (Talts et al., 2018): fits to data from the prior must rank the truth uniformly."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from jaxbugs.batch.sampling import sample_batch
from jaxbugs.checks.replicates import given_parameters, simulate_prior
from jaxbugs.errors import ConvergenceWarning, InputError, ReliabilityWarning, listing, require_count
from jaxbugs.model.binding import bind
from jaxbugs.model.graph import input_label
from jaxbugs.model.model import Model, Request
from jaxbugs.results.fits import Fits

RANKED_DRAWS = 99  # far enough apart to be nearly independent in a converged fit
_FALSE_ALARMS = 0.01  # over all parameters together
_INTERVALS = (50, 90, 95)


@dataclass(frozen=True)
class Calibration:
    calibrated: bool
    table: pd.DataFrame  # for each parameter, the coverage of its intervals and the p-value of uniform ranks
    warnings: list[str]
    ranks: pd.DataFrame = field(repr=False)  # (simulation, parameter): how many of 99 draws lie below the truth
    truth: pd.DataFrame = field(repr=False)
    fits: Fits = field(repr=False)


def calibrate(model: Model, data: Any, *, simulations: int = 200, seed: int = 0, **options: Any) -> Calibration:
    """Simulate data sets from the prior, fit them all, and see whether the posteriors cover the truth as they claim.

    `data` gives the covariates, and the shapes and missing cells of the observed variables, unless those are all
    NaN. A node of a BUGS model that is given keeps its value, unless its prior has unknown parameters: then it is
    evidence about them, and is simulated like a response. Further options go to `jb.sample_batch`.
    """
    bound = bind(model, data)
    count = require_count("simulations", simulations, 10)
    if reused := [name for name in bound.arrays.observed if bound.structure.graph.uses(input_label(name))]:
        raise InputError(f"The model reads the observed values of {reused[0]!r}, so they cannot be simulated.")
    if unused := given_parameters(bound):
        raise InputError(
            f"The data give {listing(unused)}, which the model estimates. To hold a value fixed in a calibration, "
            "take it out of params and read it from the data."
        )
    simulated = simulate_prior(bind(model, data, Request(view="joint")), {}, count, seed)
    names = [name for name in simulated if name not in bound.data or name in bound.structure.blocks]
    gaps = {name: np.isnan(bound.data[name]) for name in simulated if name not in names}
    gaps = {name: gap & ~gap.all() for name, gap in gaps.items()}
    data_sets = {
        place: {name: np.where(gap, np.nan, simulated[name][place].reshape(gap.shape)) for name, gap in gaps.items()}
        for place in range(count)
    }
    shared = {name: array for name, array in bound.data.items() if name not in gaps}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fits = sample_batch(model, data_sets, shared=shared, seed=seed, monitor=names, **options)
    if fits.interrupted:
        raise KeyboardInterrupt
    if not fits:
        raise InputError(f"No simulation could be fitted. {fits.warnings[0]}")

    random = np.random.default_rng(seed)
    truth = np.hstack([simulated[name].reshape(count, -1) for name in names])[list(fits)]
    ranks, shares = np.empty(truth.shape, int), np.empty(truth.shape)
    for row, fit in enumerate(fits.values()):
        gaps_to_truth = fit.elements(names).reshape(truth.shape[1], -1) - truth[row, :, None]
        # Ties, as on the diagonal of a correlation matrix, are broken at random.
        below = np.where(
            ~(abs(gaps_to_truth) > 0), random.random(gaps_to_truth.shape) < random.random(), gaps_to_truth < 0
        )
        ranks[row] = below[:, np.linspace(0, below.shape[1] - 1, RANKED_DRAWS).astype(int)].sum(1)
        shares[row] = below.mean(1)
    labels = fit.labels(names)
    table = pd.DataFrame(
        {f"coverage_{mass}": np.mean(abs(shares - 0.5) <= mass / 200, 0) for mass in _INTERVALS}, labels
    )
    table["p_value"] = _uniformity((ranks + random.random(ranks.shape)) / (RANKED_DRAWS + 1))
    doubts = list(fits.warnings)
    if off := list(table.index[table["p_value"] < _FALSE_ALARMS / len(table)]):
        doubts.insert(0, f"The ranks of {listing(off)} are not uniform, so these posteriors are wrong.")
    for doubt in doubts:
        warnings.warn(doubt, ReliabilityWarning, stacklevel=2)
    ranks, truth = (pd.DataFrame(array, list(fits), labels) for array in (ranks, truth))
    return Calibration(not off, table, doubts, ranks, truth, fits)


def _uniformity(shares: np.ndarray) -> np.ndarray:
    """Kolmogorov's test of the shares, for bias, and of their distance from the middle, for a wrong width."""
    tests = (stats.ks_1samp(values, stats.uniform.cdf).pvalue for values in (shares, 2 * abs(shares - 0.5)))
    return np.minimum(2 * np.minimum(*tests), 1)
