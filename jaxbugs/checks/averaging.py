"""Predictions and derived quantities, averaged over models."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxbugs.checks.comparison import Models, compare
from jaxbugs.checks.estimates import MaximumLikelihood
from jaxbugs.checks.posterior import posterior_of
from jaxbugs.checks.prediction import source_of, summarise
from jaxbugs.checks.quantities import derive
from jaxbugs.errors import InputError, unknown_name
from jaxbugs.model.model import Values
from jaxbugs.results.fit import Fit


@dataclass(frozen=True)
class Average:
    """A mixture of posteriors, in which each model supplies its weight's share of the draws."""

    weights: pd.Series
    models: Any = field(repr=False)

    def _shares(self) -> dict[str, np.ndarray]:
        """The draws, evenly spaced, that each model supplies."""
        if not all(isinstance(fit, Fit) for fit in self.models.values()):
            raise InputError("Maximum-likelihood estimates have no draws. Use predict, or sample the models.")
        counts = {name: self.models[name].stats["lp"].size for name in self.weights.index}
        taken = np.diff(np.round(self.weights.cumsum() * min(counts.values())).astype(int), prepend=0)
        return {
            name: np.linspace(0, counts[name], share, endpoint=False).astype(int)
            for name, share in zip(counts, taken, strict=True)
            if share
        }

    def draws(self, name: str) -> np.ndarray:
        """A quantity that the models share, as (draw, ...)."""
        shares = self._shares()
        for model, fit in self.models.items():
            if name not in fit.draws:
                raise unknown_name(f"quantity, in the model {model!r}, named", name, fit.draws)
        parts = [np.concatenate(self.models[model].draws[name])[chosen] for model, chosen in shares.items()]
        if len({part.shape[1:] for part in parts}) > 1:
            raise InputError(f"{name!r} differs in shape between the models.")
        return np.concatenate(parts)

    def derive(self, function: Callable[..., Values] | Mapping[str, Callable[..., Values]]) -> "Average":
        """With new quantities, from one function for all models or from a dict with one for each."""
        functions = function if isinstance(function, Mapping) else dict.fromkeys(self.models, function)
        if absent := [name for name in self.models if name not in functions]:
            raise InputError(f"There is no function for the model {absent[0]!r}.")
        return replace(self, models={name: derive(fit, functions[name]) for name, fit in self.models.items()})

    def predict(
        self,
        new: Any = None,
        *,
        var: str | None = None,
        probability: float = 0.95,
        interval: str = "equal_tailed",
        redraw: Iterable[str] = (),
    ) -> Any:
        """As `checks.predict` or, for maximum-likelihood estimates, as their `predict`."""
        if all(isinstance(model, MaximumLikelihood) for model in self.models.values()):
            return sum(weight * self.models[name].predict(new, var=var) for name, weight in self.weights.items())
        sources, count = [], 0
        doubts: list[str] = []
        for number, (name, chosen) in enumerate(self._shares().items()):
            posterior = (
                posterior_of(self.models[name], self.models[name].run.seed ^ number).given_states().subset(chosen)
            )
            own = [effect for effect in redraw if effect in posterior.draws]
            sources.append(source_of(posterior, new, var, own))
            count, doubts = count + len(chosen), doubts + posterior.cautions()
        return summarise(sources, count, probability, interval, doubts)


def average(models: Models, weights: str | Mapping[str, float] | None = None, **options: Any) -> Average:
    """Average by "stacking" (the default for fits), "akaike" (for estimates), or weights of your own.

    Further options go to `compare`.
    """
    if weights is None or isinstance(weights, str):
        table = compare(models, **options)
        known = [name for name in ("stacking", "akaike") if f"{name}_weight" in table]
        if (weights := weights or known[0]) not in known:
            raise unknown_name("kind of weight", weights, known)
        return Average(table[f"{weights}_weight"], dict(models))
    given = pd.Series(weights, dtype=float)
    if set(given.index) != set(models) or not (given >= 0).all() or not 0 < given.sum() < np.inf:
        raise InputError(f"weights must give each of {list(models)} a number that is not negative, but are {weights}.")
    return Average(given / given.sum(), dict(models))
