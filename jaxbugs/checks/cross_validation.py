"""K-fold cross-validation, with all the folds fitted as one batch."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from jaxbugs.batch.sampling import sample_batch
from jaxbugs.checks.elpd import Elpd, Units
from jaxbugs.checks.groups import By
from jaxbugs.checks.posterior import Fitted, posterior_of
from jaxbugs.checks.streaming import LogSum, reduce_draws
from jaxbugs.errors import ConvergenceWarning, DataWarning, InputError, listing, require_count
from jaxbugs.model.values import Data

_LEAST_WEIGHT = 10  # effective draws behind a held-out unit's density


def kfold(
    fit: Fitted, folds: int = 10, *, var: str | None = None, by: By = None, seed: int | None = None, **options: Any
) -> Elpd:
    """The log density of each unit under a refit without its fold: for where LOO's Pareto k is too high.

    With `by`, a group is left out whole. The folds depend only on `seed` and the number of units, so that models
    can be compared unit by unit. Further options go to `jb.sample_batch`.
    """
    posterior = posterior_of(fit, seed)
    posterior = replace(posterior, bound=posterior.bound.unpadded or posterior.bound)
    units, bound = Units(posterior, var, by, "Cross-validation"), posterior.bound
    if unnamed := [name for name in units.names if name not in bound.arrays.observed]:
        raise InputError(f"Cross-validation must blank observations, so name the likelihood {unnamed[0]!r} after them.")
    if require_count("folds", folds, 2) > len(units.kept):
        raise InputError(f"There are {len(units.kept)} units, too few for {folds} folds.")
    fold_of = np.random.default_rng(0 if seed is None else seed).permutation(len(units.kept)) % folds
    data_sets = {f"fold {fold + 1}": _without(units, units.kept[fold_of == fold]) for fold in range(folds)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataWarning)
        fits = sample_batch(bound.structure.model, data_sets, seed=posterior.seed, **options)
    if fits.interrupted:
        raise KeyboardInterrupt
    if fits.failed:
        raise InputError(f"The model cannot be fitted with observations left out. {fits.warnings[0]}")

    elpd, weight = np.empty((2, len(units.kept)))
    for fold, refit in enumerate(fits.values()):
        draws = {name: refit.draws[name].reshape(-1, *array.shape[1:]) for name, array in posterior.draws.items()}
        mean, square = _log_moments(Units(replace(posterior, draws=draws), var, by, "Cross-validation"))
        held = fold_of == fold
        elpd[held], weight[held] = mean[held], (refit.stats["lp"].size * np.exp(2 * mean - square))[held]
    doubts = [f"{listing(fits.unconverged)} did not converge."] * bool(fits.unconverged)
    if (rough := weight < _LEAST_WEIGHT).any():
        doubts.append(
            f"The density of {rough.sum()} held-out units rests on under {_LEAST_WEIGHT} draws each (worst: "
            f"{units.label(int(weight.argmin()))}), so it is probably too low. Refit with more draws."
        )
    return units.result("K-fold", elpd, _log_moments(units)[0], None, " ".join(doubts))


def _without(units: Units, held: np.ndarray) -> Data:
    bound, codes = units.posterior.bound, units.groups.codes
    blanked = np.isin(np.arange(len(codes)) if units.by is None else codes, held)
    # The model stays as it was compiled for all the data, so that every fold has the same parameters.
    data = bound.structure.constants | bound.unfilled.inputs | bound.arrays.observed
    for name, present in units.present.items():
        own, blanked = blanked[: present.size].reshape(present.shape), blanked[present.size :]
        data[name] = bound.arrays.observed[name].copy()
        data[name][own] = np.nan
    return data


def _log_moments(units: Units) -> np.ndarray:
    """The log of the mean likelihood of each unit, and of its mean square."""
    sums = reduce_draws(lambda: (np.vstack([chunk, 2 * chunk]) for chunk in units.chunks()), lambda: [LogSum()])
    return sums.reshape(2, -1)[:, units.kept] - np.log(units.posterior.count)
