"""One table over several models of the same data."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from jaxbugs.checks.batches import Rows, each_data_set, posteriors_of
from jaxbugs.checks.closeness import accuracy
from jaxbugs.checks.cross_validation import kfold
from jaxbugs.checks.deviances import dic
from jaxbugs.checks.elpd import Elpd, loo, standard_error, waic
from jaxbugs.checks.estimates import MaximumLikelihood
from jaxbugs.checks.groups import By
from jaxbugs.checks.posterior import Fitted, Posterior, posterior_of, require_same_data
from jaxbugs.errors import InputError, ReliabilityWarning, listing, unknown_name
from jaxbugs.results.fits import Fits

Models = Mapping[str, Fitted] | Mapping[str, Fits] | Mapping[str, MaximumLikelihood]


def compare(
    models: Models, *, criterion: str | None = None, var: str | None = None, by: By = None, penalty: str = "plug_in"
) -> pd.DataFrame:
    """One row a model, best first. `attrs["warnings"]` lists the reasons for doubt.

    Args:
        models: fits, or maximum-likelihood estimates, by name. Batches are compared data set by data set, with the
            warnings in a column.
        criterion: what ranks them and gives the Akaike weights: "loo" (the default), "waic", "dic" or "kfold" for
            fits; "aic" (the default), "aicc" or "bic" for estimates.
        by: groups that WAIC and LOO leave out whole.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('compare takes a dict of fits by name, such as {"linear": fit1, "quadratic": fit2}.')
    batches = {name: model for name, model in models.items() if isinstance(model, Fits)}
    if len(batches) == len(models):
        posteriors = {name: posteriors_of(fits) for name, fits in batches.items()}
        first, *_ = batches.values()

        def compute(data_set: Hashable) -> Rows:
            if absent := [name for name, fits in batches.items() if data_set not in fits]:
                raise InputError(f"There is no fit of {absent[0]} to {data_set}.")
            return _table({name: of(data_set) for name, of in posteriors.items()}, criterion, var, by, penalty)

        names = dict.fromkeys(name for fits in batches.values() for name in fits)
        return each_data_set(list(names), first.by, compute)
    table, doubts = _table(models, criterion, var, by, penalty)
    table.attrs["warnings"] = doubts
    for doubt in doubts:
        warnings.warn(doubt, ReliabilityWarning, stacklevel=2)
    return table


def _table(models: Models, criterion: str | None, var: str | None, by: By, penalty: str) -> Rows:
    estimates = {name: model for name, model in models.items() if isinstance(model, MaximumLikelihood)}
    if 0 < len(estimates) < len(models):
        raise InputError("compare takes fits or maximum-likelihood estimates, but not both at once.")
    criteria = ("aic", "aicc", "bic") if estimates else ("loo", "waic", "dic", "kfold")
    if (criterion := (criterion or criteria[0]).lower()) not in criteria:
        raise unknown_name("criterion", criterion, criteria)
    if estimates:
        table, doubts = _estimate_table(estimates)
    else:
        table, doubts = _fit_table(
            {name: posterior_of(fit) for name, fit in models.items()}, criterion, var, by, penalty
        )
    for name in criteria:
        if name in table and f"delta_{name}" not in table:
            table.insert(table.columns.get_loc(name) + 1, f"delta_{name}", table[name] - table[name].min())
    delta = table[f"delta_{criterion}"].to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        table["akaike_weight"], table["evidence_ratio"] = special.softmax(-delta / 2), np.exp(delta / 2)
    table = table.sort_values(criterion, kind="stable").rename_axis("model")
    table.attrs = {"criterion": criterion}
    return table, [f"{name}: {doubt}" for name in doubts for doubt in doubts[name]]


def _estimate_table(estimates: dict[str, MaximumLikelihood]) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    require_same_data({name: estimate.point for name, estimate in estimates.items()})
    columns = ("deviance", "unknowns", "aic", "aicc", "bic")
    rows = [[getattr(estimate, column) for column in columns] for estimate in estimates.values()]
    return pd.DataFrame(rows, list(estimates), columns), {
        name: estimate.warnings for name, estimate in estimates.items()
    }


def _criteria_row(
    posterior: Posterior, var: str | None, by: By, penalty: str, criterion: str
) -> tuple[dict[str, Any], dict[str, Elpd], list[str]]:
    """One model's figures, its pointwise criteria, and the reasons to doubt them."""
    posterior = posterior.quietly()
    deviance, scores = (
        dic(posterior, "half_variance" if posterior.structure.samples_discrete_states else penalty, var=var),
        {"waic": waic(posterior, var=var, by=by), "loo": loo(posterior, var=var, by=by)},
    )
    if criterion == "kfold":
        scores["kfold"] = kfold(posterior, var=var, by=by)
    row = {
        "mean_deviance": deviance.mean_deviance,
        "pd": deviance.pd,
        "unknowns": posterior.structure.size,
        "dic": deviance.dic,
    }
    figures = [np.nan] * 6
    given = posterior.given_states()
    if all(given.structure.observed[name].family for name in given.variables(var, "A comparison")):
        near = accuracy(posterior, var=var)
        figures = [near.loss.g, near.loss.p, near.loss.d, near.r2, near.coverage, near.width]
    row |= zip(("g", "p", "d", "r2", "coverage", "width"), figures, strict=True)
    for name, score in scores.items():
        row |= {name: score.ic, f"se_{name}": 2 * score.se}
    # WAIC is doubtful far more often than LOO, which says nothing of a ranking that does not use it.
    doubts = deviance.warnings + scores.get(criterion, scores["loo"]).warnings
    return row, scores, list(dict.fromkeys(doubts))


def _fit_table(
    posteriors: dict[str, Posterior], criterion: str, var: str | None, by: By, penalty: str
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    require_same_data(posteriors, var)
    rows, scores, doubts = zip(
        *(_criteria_row(posterior, var, by, penalty, criterion) for posterior in posteriors.values()),
        strict=True,
    )
    table = pd.DataFrame(rows, list(posteriors))
    if len({len(score["loo"].pointwise) for score in scores}) > 1:
        units = listing(
            f"{name} has {len(score['loo'].pointwise)}" for name, score in zip(posteriors, scores, strict=True)
        )
        raise InputError(
            f"The models leave out different units: {units}. Group the observations alike with the by option."
        )
    pointwise = {name: np.stack([score[name].pointwise for score in scores]) for name in scores[0]}
    for name, elpd in pointwise.items():
        gaps, place = -2 * (elpd - elpd[elpd.sum(1).argmax()]), table.columns.get_loc(f"se_{name}") + 1
        table.insert(place, f"se_delta_{name}", list(map(standard_error, gaps)))
        table.insert(place, f"delta_{name}", gaps.sum(1))
    table["stacking_weight"] = stacking_weights(pointwise.get(criterion, pointwise["loo"]))
    return table, dict(zip(posteriors, doubts, strict=True))


def stacking_weights(elpd: np.ndarray) -> np.ndarray:
    """The mixture of models, from (model, unit), that predicts held-out units best (Yao et al., 2018)."""
    densities, count = np.exp(elpd - elpd.max(0)), len(elpd)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # The penalty on the total puts the optimum on the simplex, so bounds alone suffice.
        mixture = weights @ densities
        return weights.sum() - np.log(mixture).mean(), 1 - (densities / mixture).mean(1)

    options = {"ftol": 1e-15, "gtol": 1e-10}
    weights = optimize.minimize(
        loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, None)] * count, options=options
    ).x
    weights = np.where(weights > 1e-11, weights, 0)
    return weights / weights.sum()
