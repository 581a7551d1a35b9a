"""The usual checks of one fit, with a verdict in plain words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbugs.checks.closeness import Accuracy, accuracy
from jaxbugs.checks.deviances import PENALTIES, dic
from jaxbugs.checks.elpd import Elpd, loo, waic
from jaxbugs.checks.groups import By
from jaxbugs.checks.heterogeneity import SPREAD, heterogeneity
from jaxbugs.checks.p_values import MISFIT, PValue
from jaxbugs.checks.p_values import p_values as p_values_of
from jaxbugs.checks.posterior import Fitted, Posterior, posterior_of
from jaxbugs.errors import InputError, listing

_MEANINGS = {
    "sd": "spread",
    "cv": "relative spread",
    "min": "smallest value",
    "max": "largest value",
    "zeros": "share of zeros",
    "quantile": "median",
    "sum_of_squares": "sum_of_squares discrepancy",
    "chi_squared": "chi_squared discrepancy",
    "freeman_tukey": "freeman_tukey discrepancy",
}


@dataclass(frozen=True)
class Review:
    verdict: list[str]
    p_values: dict[str, list[PValue]]  # for each variable
    accuracy: dict[str, Accuracy]
    criteria: list[dict[str, Any]]
    loo: Elpd | None
    warnings: list[str]  # including each check that could not be made, with the reason

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The figures, as rows of plain values."""
        p_values = [
            {"variable": name, "statistic": result.statistic} | row
            for name, results in self.p_values.items()
            for result in results
            for row in _rows(p=result.value, p_at_most=result.at_most, mcse=result.mcse, misfit=result.misfit)
        ]
        near = [
            {"variable": name} | row
            for name, a in self.accuracy.items()
            for row in _rows(
                r2=a.r2, bias=a.bias, coverage=a.coverage, width=a.width, g=a.loss.g, p=a.loss.p, d=a.loss.d
            )
        ]
        return {"p_values": p_values, "accuracy": near, "criteria": self.criteria}


def _rows(**figures: Any) -> list[dict[str, Any]]:
    first = next(iter(figures.values()))
    if np.ndim(first) == 0:
        return [figures]
    return [
        {"group": group} | {name: series[group].item() for name, series in figures.items()} for group in first.index
    ]


def review(
    fit: Fitted, *, var: str | None = None, by: By = None, statistics: list[str] | None = None, seed: int | None = None
) -> Review:
    """P-values for statistics that suit the data and its sites, observed against predicted, DIC, WAIC and LOO."""
    posterior = posterior_of(fit, seed).quietly()
    notes: list[str] = []

    def attempt(check: Any, *arguments: Any, **options: Any) -> Any:
        try:
            result = check(posterior, *arguments, **options)
        except InputError as error:
            notes.append(str(error))
            return None
        notes.extend(result.warnings)
        return result

    given = posterior.given_states()
    names = given.variables(var, "A check") if given.structure.observed or var else ()
    p_values, near = {}, {}
    for name in names:
        if given.structure.observed[name].family is None:
            attempt(accuracy, var=name)
            continue
        detections = None if var else _detections_that_select(given, name)
        if detections:
            notes.append(
                f"{name} was not checked. It is recorded only where {detections} has a detection, so its values are a "
                "selected sample, and its replicates are not."
            )
            continue
        # A mistake in what was asked for is an error, where a check that does not apply is a note.
        near[name] = accuracy(posterior, var=name, by=by)
        results = p_values_of(posterior, statistics or _suitable(given, name), name, by)
        p_values[name] = [result for result in results if isinstance(result, PValue)]
        if (errors := [result for result in results if isinstance(result, InputError)]) and statistics:
            raise errors[0]
        notes += [*map(str, errors), *posterior.cautions()]
        try:
            p_values[name] += [] if statistics else heterogeneity(posterior, name, by)
        except InputError as error:
            notes.append(f"Whether the sites or animals in {name} differ could not be checked. {error}")
    deviances = filter(None, (attempt(dic, penalty, var=var) for penalty in PENALTIES))
    criteria = [{"criterion": f"DIC ({d.penalty})", "value": d.dic, "se": np.nan, "penalty": d.pd} for d in deviances]
    scores = [attempt(check, var=var) for check in (waic, loo)] if names else [None]
    criteria += [{"criterion": s.method, "value": s.ic, "se": 2 * s.se, "penalty": s.p} for s in scores if s]
    return Review(_verdict(posterior, p_values), p_values, near, criteria, scores[-1], list(dict.fromkeys(notes)))


def _detections_that_select(posterior: Posterior, name: str) -> str | None:
    """The variable whose rows of zeros are just the rows in which this one is missing, as with augmented distances."""
    observed = {key: np.atleast_1d(values) for key, values in posterior.bound.arrays.observed.items()}
    values = observed.pop(name)
    is_recorded = np.isfinite(values).reshape(len(values), -1).any(1)
    if is_recorded.all():
        return None
    for other, counts in observed.items():
        rows = counts.reshape(len(counts), -1)
        is_undetected = (rows == 0).any(1) & ~(rows > 0).any(1)
        if np.array_equal(is_undetected, ~is_recorded):
            return other
    return None


def _suitable(posterior: Posterior, name: str) -> list[str]:
    values, entry = posterior.bound.arrays.observed[name], posterior.structure.observed[name]
    if entry.family == "Multinomial":  # its totals are given, so every replicate has the observed mean
        return ["sd", "max", "zeros", "freeman_tukey"]
    support = entry.fixed_support
    if support is None or not support.is_discrete:
        return ["mean", "sd", "min", "max", "sum_of_squares"]
    return ["mean", "freeman_tukey"] if np.nanmax(values) <= 1 else ["mean", "sd", "max", "zeros", "freeman_tukey"]


def _verdict(posterior: Posterior, p_values: dict[str, list[PValue]]) -> list[str]:
    assert posterior.fit is not None
    if not posterior.fit.converged:
        return ["Do not use these results: the sampler did not converge.", *posterior.fit.warnings]
    lines = ["The sampler converged, so the estimates can be trusted for this model."]
    for name, results in p_values.items():
        faults = []
        failed = [result for result in results if np.any(result.misfit)]
        for result in failed:
            meaning = _MEANINGS.get(result.statistic, result.statistic)
            if np.ndim(result.misfit):
                faults.append(f"the {meaning} in group {listing(result.misfit.index[result.misfit], 5)}")
            else:
                side = "larger" if result.value < MISFIT else "smaller"
                faults.append(f"the {meaning} ({side} than in its replicates, p = {result.value:.3f})")
        if faults:
            lines.append(f"The model fails to reproduce, in {name}: {'; '.join(faults)}.")
        elif results:
            lines.append(f"The model reproduces {name} in all {len(results)} statistics that were checked.")
        if any(result.statistic.startswith(SPREAD) for result in failed):
            lines.append(
                f"The sites, animals or occasions in {name} differ more than the model allows, which biases estimates "
                "of occupancy and abundance. Add covariates or a random effect for them."
            )
    return lines if p_values else [*lines, "Whether the model fits the data could not be checked."]
