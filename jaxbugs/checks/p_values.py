"""Bayesian p-values: how often a statistic of the replicates reaches that of the observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.checks.groups import By, Groups, find_groups, labelled, require_axis
from jaxbugs.checks.posterior import Fitted, Posterior, posterior_of
from jaxbugs.checks.quantities import names_read
from jaxbugs.checks.replicates import replicated_cells
from jaxbugs.checks.statistics import built_in, takes_mean
from jaxbugs.errors import InputError
from jaxbugs.model.values import Lookup, is_text

MISFIT = 0.025  # in either tail
_BATCHES = 40  # whose means give the Monte Carlo error
_TIE = 1e-12  # the same values in another order may round differently
_KEPT_VALUES = 2**23


@dataclass(frozen=True)
class PValue:
    """Each figure is a Series where groups were asked for."""

    statistic: str
    value: Any  # P(T(yrep) >= T(y))
    at_most: Any  # P(T(yrep) <= T(y))
    mcse: Any
    misfit: Any  # whether either is below 0.025, which ties alone never cause
    # T(y) and T(yrep) as (draw,) or (draw, group); None beyond 8 million values.
    observed: np.ndarray | None = field(repr=False)
    replicated: np.ndarray | None = field(repr=False)
    warnings: list[str]


class _Layout:
    """Which cells each group's statistic sees. Groups of one size are computed together."""

    def __init__(self, posterior: Posterior, name: str, by: By, sum_over: int | None) -> None:
        self.seen = ~np.isnan(posterior.bound.arrays.observed[name])
        self.axis = None if sum_over is None else require_axis("sum_over", sum_over, name, self.seen.shape)
        present = self.seen if self.axis is None else self.seen.any(self.axis)
        self.shape, self.by = present.shape, by
        self.groups: Groups = find_groups(by, {name: present}, posterior.bound)
        self.is_whole = by is None and bool(present.all())
        cells = np.flatnonzero(present)
        cells = cells[np.argsort(self.groups.codes[cells], kind="stable")]
        sizes = np.bincount(self.groups.codes[cells])
        members = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        self.buckets = [
            (own, cells[(np.cumsum(sizes) - sizes)[own, None] + np.arange(sizes[own[0]])]) for own in members
        ]

    def totals(self, flat: np.ndarray) -> np.ndarray:
        """(draw, cell), summed over the axis if there is one."""
        if self.axis is None:
            return flat
        return np.where(self.seen, flat.reshape(-1, *self.seen.shape), 0).sum(self.axis + 1).reshape(len(flat), -1)

    def apply(self, statistic: Callable[[np.ndarray], Array]) -> np.ndarray:
        """(draw, group), from a function of (group, cell) indices."""
        with np.errstate(all="ignore"):
            parts = [np.asarray(statistic(cells), float) for _, cells in self.buckets]
        return np.concatenate(parts, 1)[:, np.argsort(np.concatenate([own for own, _ in self.buckets]))]

    def pick(self, flat: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return flat[:, None] if self.is_whole else flat[:, cells]


class _UserStatistic:
    """T(y, p, data) across draws and groups. Entries of p and data shaped like y are cut to the same cells."""

    def __init__(self, function: Callable[..., Array], posterior: Posterior, layout: _Layout) -> None:
        assert posterior.fit is not None
        self.function, self.layout, self.data = function, layout, posterior.fit.data
        self.draws = {name: array.reshape(-1, *array.shape[2:]) for name, array in posterior.fit.draws.items()}
        self.columns = {name: a.ravel() for name, a in self.data.items() if a.shape == layout.shape and not is_text(a)}
        first = {name: array[:1] for name, array in self.draws.items()}
        blank, cells = np.zeros((1, int(np.prod(layout.shape)))), layout.buckets[0][1]
        read = names_read(lambda seen: self._evaluate(blank, blank, first, cells, seen))
        self.draws = {name: self.draws[name] for name in read}

    def __call__(self, y: np.ndarray, mean: np.ndarray, span: slice, cells: np.ndarray) -> Array:
        y = np.broadcast_to(y, (span.stop - span.start, y.shape[1]))
        p = {name: array[span] for name, array in self.draws.items()}
        return self._evaluate(y, mean if takes_mean(self.function) else y, p, cells, lambda p: Lookup("quantity", p))

    def _evaluate(
        self, y: np.ndarray, mean: np.ndarray, p: dict[str, Array], cells: np.ndarray, wrap: Callable[..., Any]
    ) -> Array:
        layout = self.layout

        def at(y: Array, mean: Array, p: dict[str, Array], cells: Array, columns: dict[str, Array]) -> Array:
            def cut(array: Array) -> Array:
                return array.reshape(layout.shape) if layout.is_whole else array.ravel()[cells]

            own = {name: cut(array) if array.shape == layout.shape else array for name, array in p.items()}
            extra = {"mean": cut(mean)} if takes_mean(self.function) else {}
            value = self.function(cut(y), wrap(own), Lookup("data entry", self.data | columns), **extra)
            if jnp.shape(value) != ():
                raise InputError(f"A statistic must return one number, but returned shape {jnp.shape(value)}.")
            return value

        # Not jitted: so the data stay concrete, and may serve as masks and sizes.
        across_draws = jax.vmap(at, (0, 0, 0, None, None))
        if len(cells) == 1:
            columns = {} if layout.is_whole else {name: array[cells[0]] for name, array in self.columns.items()}
            return across_draws(y, mean, p, cells[0], columns)[:, None]
        columns = {name: array[cells] for name, array in self.columns.items()}
        return jax.vmap(across_draws, (None, None, None, 0, 0), 1)(y, mean, p, cells, columns)


def p_value(
    fit: Fitted,
    statistic: str | Callable[..., Array],
    *,
    var: str | None = None,
    by: By = None,
    sum_over: int | None = None,
    q: float = 0.5,
    seed: int | None = None,
) -> PValue:
    """P(T(yrep) >= T(y)), with ties counted as in BUGS.

    Args:
        statistic: a JAX function `T(y, p, data)`, which also gets the expected values if it takes `mean`; or one of
            mean, sd, cv, min, max, quantile, zeros, sum_of_squares, chi_squared and freeman_tukey.
        by: a data entry's name, an array of labels, or an axis. Each group gets its own p-value.
        sum_over: an axis of y to total first, such as the visits to each site.
        q: the probability of "quantile".
    """
    [result] = p_values(posterior_of(fit, seed), [statistic], var, by, sum_over, q)
    if isinstance(result, InputError):
        raise result
    return result


def p_values(
    posterior: Posterior,
    statistics: Sequence[Any],
    var: str | None,
    by: By,
    sum_over: int | None = None,
    q: float = 0.5,
) -> list[PValue | InputError]:
    """From one pass over the replicates, which take most of the time. A statistic that fails gives its error."""
    posterior = posterior.given_states()
    name = posterior.variable(var, "A p-value")
    layout = _Layout(posterior, name, by, sum_over)
    tallies = [_Tally(statistic, q, posterior, name, layout) for statistic in statistics]
    with_mean, size = any(takes_mean(tally.function) for tally in tallies), layout.seen.size
    y, span = layout.totals(posterior.bound.arrays.observed[name].reshape(1, -1)), slice(0, 0)
    errors: dict[_Tally, InputError] = {}
    for chunk in posterior.chunks(replicated_cells, (name,), with_mean):
        span, rows = slice(span.stop, span.stop + chunk.shape[1]), np.ascontiguousarray(chunk.T)
        replicates, mean = layout.totals(rows[:, :size]), layout.totals(rows[:, size:]) if with_mean else y
        for tally in (tally for tally in tallies if tally not in errors):
            try:
                tally.add(y, replicates, mean, span)
            except InputError as error:
                errors[tally] = error
        if len(errors) == len(tallies):
            break
    return [errors.get(tally) or tally.counter.result(posterior.cautions()) for tally in tallies]


class _Tally:
    """Computes one statistic of the observations and of the replicates, a chunk at a time."""

    def __init__(self, statistic: Any, q: float, posterior: Posterior, name: str, layout: _Layout) -> None:
        is_built_in = isinstance(statistic, str)
        self.function = built_in(statistic, q) if is_built_in else statistic
        if not callable(self.function):
            raise InputError(f"A statistic is a name or a function T(y, p, data), not {statistic!r}.")
        self.title = statistic if is_built_in else getattr(statistic, "__name__", "T").replace("<lambda>", "T")
        self.own = None if is_built_in else _UserStatistic(self.function, posterior, layout)
        self.name = name
        self.layout = layout
        self.counter = Counter(self.title, posterior.count, layout.groups, layout.by)

    def add(self, y: np.ndarray, replicates: np.ndarray, mean: np.ndarray, span: slice) -> None:
        observed, replicated = np.broadcast_arrays(*(self._of(values, mean, span) for values in (y, replicates)))
        _refuse_nan(self.title, self.name, observed, replicated, self.layout.groups, self.layout.by)
        self.counter.add(observed, replicated, span)

    def _of(self, y: np.ndarray, mean: np.ndarray, span: slice) -> np.ndarray:
        layout, own = self.layout, self.own
        if own:
            return layout.apply(lambda cells: own(y, mean, span, cells))
        arrays = (y, mean) if takes_mean(self.function) else (y,)
        return layout.apply(lambda cells: self.function(*(layout.pick(array, cells) for array in arrays)))


class Counter:
    """How often a statistic of the replicates lies above and below that of the observations, in `count` draws."""

    def __init__(self, title: str, count: int, groups: Groups, by: By) -> None:
        self.title = title
        self.groups = groups
        self.by = by
        size = len(groups.labels)
        self.batch = np.arange(count) * min(_BATCHES, count) // count
        self.above = np.zeros((self.batch[-1] + 1, size))
        self.below = np.zeros(size)
        self.kept = np.empty((2, count, size)) if count * size <= _KEPT_VALUES else None

    def add(self, observed: np.ndarray, replicated: np.ndarray, span: slice) -> None:
        """The statistics, as (draw, group), of the draws in `span`."""
        tied = np.isclose(replicated, observed, rtol=_TIE, atol=0)
        np.add.at(self.above, self.batch[span], tied | (replicated > observed))
        self.below += np.sum(tied | (replicated < observed), 0)
        if self.kept is not None:
            self.kept[:, span] = observed, replicated

    def result(self, warnings: list[str]) -> PValue:
        count, groups, by = len(self.batch), self.groups, self.by
        value, at_most = self.above.sum(0) / count, self.below / count
        spread = np.var(self.above / np.bincount(self.batch)[:, None], 0) / max(len(self.above) - 1, 1)
        pairs = (None, None) if self.kept is None else self.kept[..., 0 if by is None else slice(None)]
        return PValue(
            statistic=self.title,
            value=labelled(value, groups, by),
            at_most=labelled(at_most, groups, by),
            mcse=labelled(np.sqrt(np.maximum(spread, np.maximum(value * (1 - value), 1 / count) / count)), groups, by),
            misfit=labelled(np.minimum(value, at_most) < MISFIT, groups, by),
            observed=pairs[0],
            replicated=pairs[1],
            warnings=warnings,
        )


def _refuse_nan(title: str, name: str, observed: np.ndarray, replicated: np.ndarray, groups: Groups, by: By) -> None:
    for values, source in ((observed, "the observed"), (replicated, "a replicate of")):
        if (undefined := np.isnan(values).any(0)).any():
            where = "" if by is None else f" in group {groups.labels[undefined.argmax()]}"
            raise InputError(
                f"The statistic {title!r} is NaN for {source} {name!r}{where}, so it has no p-value. Look for 0 / 0, "
                "such as the CV of all zeros or the sd of one value, or for the root of a negative number."
            )
