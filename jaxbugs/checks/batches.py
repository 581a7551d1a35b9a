"""Checks of every data set in a batch. Each is vectorised over its draws, and all share a few compiled programs."""

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbugs.checks import closeness, deviances, elpd, p_values, prediction
from jaxbugs.checks.posterior import Posterior, posterior_of, request_of
from jaxbugs.errors import InputError, ReliabilityWarning, listing
from jaxbugs.model.binding import Binder
from jaxbugs.model.padding import pad
from jaxbugs.results.fits import Fits
from jaxbugs.threads import thread_map

Rows = tuple[pd.DataFrame, list[str]]  # one data set's figures, and the reasons to doubt them


def posteriors_of(fits: Fits, padded: bool = True) -> Callable[[Hashable], Posterior]:
    binder_for = functools.cache(functools.partial(Binder, fits.model))  # type: ignore[arg-type]

    def posterior(name: Hashable) -> Posterior:
        fit = fits[name]
        binder = binder_for(request_of(fit)) if fits.model else None
        bound = pad(binder, binder(fit.data), fits.records[name].padding if padded else None) if binder else None
        return posterior_of(fit, bound=bound).quietly()

    return posterior


def each_data_set(names: Sequence[Hashable], title: str, compute: Callable[[Hashable], Rows]) -> pd.DataFrame:
    """One table. A data set that cannot be checked has no figures, and the reason in its warnings."""

    def attempt(name: Hashable) -> Rows | InputError:
        try:
            return compute(name)
        except InputError as error:
            return error

    results = dict(zip(names, [*map(attempt, names[:1]), *thread_map(attempt, names[1:])], strict=True))
    done = {name: result for name, result in results.items() if not isinstance(result, InputError)}
    if not done:
        raise next(iter(results.values()), InputError("No data set was fitted, so there is nothing to check."))  # type: ignore[misc]
    levels = next(iter(done.values()))[0].index.names
    blank = pd.DataFrame(index=pd.Index([None], name=levels[0]))
    parts = [done.get(name) or (blank, [str(results[name])]) for name in names]
    table = pd.concat([rows for rows, _ in parts])
    lengths = [len(rows) for rows, _ in parts]
    table["warnings"] = np.repeat([" ".join(doubts) for _, doubts in parts], lengths)
    owners = pd.Index(names, name=title, tupleize_cols=False).repeat(lengths)
    table.index = owners if levels == [None] else pd.MultiIndex.from_arrays([owners, table.index])
    if doubtful := [name for name, (_, doubts) in zip(names, parts, strict=True) if doubts]:
        message = f"The checks of {len(doubtful)} data sets are doubtful ({listing(doubtful, 5)}): see their warnings."
        warnings.warn(message, ReliabilityWarning, stacklevel=3)
    return table


def _also_for_batches(check: Callable[..., Any], *figures: str) -> Callable[..., Any]:
    """`check`, which for `Fits` gives a table of these figures with a row for each data set and group."""

    @functools.wraps(check)
    def checked(fit: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(fit, Fits):
            return check(fit, *arguments, **options)
        # A user's own statistic sees the data, which must then be as they were given.
        posterior = posteriors_of(fit, padded=not any(map(callable, (*arguments, *options.values()))))

        def compute(name: Hashable) -> Rows:
            result = check(posterior(name), *arguments, **options)
            columns = {figure: getattr(result, figure) for figure in figures}
            groups = getattr(columns[figures[0]], "index", None)
            index = [0] if groups is None else groups.rename(groups.name or "group")
            return pd.DataFrame({key: np.asarray(value) for key, value in columns.items()}, index), result.warnings

        return each_data_set(list(fit), fit.by, compute)

    return checked


p_value = _also_for_batches(p_values.p_value, "value", "at_most", "mcse", "misfit")
accuracy = _also_for_batches(closeness.accuracy, "r2", "bias", "coverage", "width")
predictive_loss = _also_for_batches(closeness.predictive_loss, "g", "p", "d")
dic = _also_for_batches(deviances.dic, "dic", "pd", "mean_deviance")
waic = _also_for_batches(elpd.waic, "elpd", "se", "p", "ic")
loo = _also_for_batches(elpd.loo, "elpd", "se", "p", "ic")


@functools.wraps(prediction.predict)
def predict(fit: Any, *arguments: Any, **options: Any) -> Any:
    if not isinstance(fit, Fits):
        return prediction.predict(fit, *arguments, **options)
    posterior = posteriors_of(fit, padded=False)

    def compute(name: Hashable) -> Rows:
        result = prediction.predict(posterior(name), *arguments, **options)
        return result.to_frame().reset_index(drop=result.mean.ndim < 2), result.warnings

    return each_data_set(list(fit), fit.by, compute)
