"""Whether sites or animals differ more than a model of counts or detections allows.

A statistic of single cells cannot tell: any mixture of Bernoulli variables is Bernoulli. Differences show in each
site's total over its visits, and only against replicates in which the site's latent state is drawn afresh.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxbugs.checks.groups import By, Groups, find_groups
from jaxbugs.checks.p_values import MISFIT, Counter, PValue
from jaxbugs.checks.posterior import Posterior
from jaxbugs.checks.replicates import derived_cells, replicated_cells
from jaxbugs.errors import InputError
from jaxbugs.model.binding import bind

SPREAD = "spread of"  # how the title of each statistic begins
_LEAST_SITES = 10
_MOST_DRAWS, _FEWEST_DRAWS = 2000, 200
_HELD_TOTALS = 2**23


def heterogeneity(posterior: Posterior, name: str, by: By) -> list[PValue]:
    """P-values of the spread of the sites' totals about their expected values, for each way to form sites.

    The spread of all totals finds differences in abundance. That of the totals above zero finds differences in
    detection, which the zeros of empty sites would swamp. Only too much spread counts as misfit, at a level that is
    shared among the ways to form sites.
    """
    posterior = posterior.given_states()
    observed = posterior.bound.arrays.observed[name]
    seen = ~np.isnan(observed)
    ways = dict(_ways_to_form_sites(posterior, name, seen))
    if not ways or np.ptp(observed[seen]) == 0:
        return []
    groups = find_groups(by, {name: seen}, posterior.bound)
    sites = {title: _Sites(labels, groups) for title, labels in ways.items()}
    affordable = _HELD_TOTALS // sum(len(own.group) for own in sites.values())
    count = min(posterior.count, int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS)))
    thinned = posterior.subset(np.linspace(0, posterior.count, count, endpoint=False).astype(int))

    # The observed data set comes first.
    parts = {title: [own.totals(observed.reshape(-1, 1))] for title, own in sites.items()}
    for chunk in _fresh_replicates(thinned, name):
        if not np.isfinite(chunk[seen.ravel()]).all():
            raise InputError("Some replicates are undefined.")
        for title, own in sites.items():
            parts[title].append(own.totals(chunk))

    results = []
    for title in sites:
        totals = np.hstack(parts[title])
        counted = {f"{SPREAD} {title}": np.ones(totals.shape, bool)}
        if (totals[:, 0] == 0).any():
            counted[f"{SPREAD} nonzero {title}"] = totals > 0
        for statistic, mask in counted.items():
            spread = sites[title].spread(totals, mask)
            counter = Counter(statistic, count, groups, by)
            of_observed, of_replicates = np.broadcast_arrays(spread[:1], spread[1:])
            counter.add(of_observed, of_replicates, slice(0, count))
            result = counter.result([])
            results.append(replace(result, misfit=result.value < MISFIT / len(ways)))
    return results


def _ways_to_form_sites(posterior: Posterior, name: str, seen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A title, and a label for each cell. Nothing in a model marks its sites, so each likely index is taken."""
    entry, bound = posterior.structure.observed[name], posterior.bound
    if entry.fixed_support is None or not entry.fixed_support.is_discrete:
        return
    places = np.indices(seen.shape)
    candidates = {}
    if seen.ndim == 1:
        has_states = entry.allows_gaps or bool(posterior.structure.states)
        if has_states and np.any(bound.arrays.observed[name] > 1):  # the visits may have been added up already
            candidates["counts"] = places[0]
        for index in (*bound.factors, *bound.model.index_names()):  # as in a table with a row for each visit
            labels = bound.data.get(index, np.zeros(0))
            if index != name and labels.shape == seen.shape and len(np.unique(labels[seen])) < seen.sum():
                candidates[f"totals by {index}"] = labels
    elif seen.ndim == 2:
        candidates = {"row totals": places[0], "column totals": places[1]}
    elif seen.ndim > 2:
        candidates = {f"totals by index {axis + 1}": places[axis] for axis in range(seen.ndim)}
        cells = np.arange(seen.size).reshape(seen.shape)
        for axis in np.argsort(seen.shape, kind="stable")[:-1]:  # the longest axis is not that of the visits
            candidates[f"totals over index {axis + 1}"] = np.broadcast_to(cells.take([0], axis), seen.shape)
    for title, labels in candidates.items():
        if len(np.unique(labels[seen])) >= _LEAST_SITES:
            yield title, labels


def _fresh_replicates(posterior: Posterior, name: str) -> Iterator[np.ndarray]:
    """As (cell, draw). Distributions such as `dist.Occupancy` draw their states afresh by themselves."""
    bound = posterior.bound
    if bound.structure.states:
        longer = bind(bound.model, bound.data, bound.request._replace(view="replicate", monitor=(name,)))
        replicate = longer.structure.model.traits.reported
        if replicate:
            return replace(posterior, bound=longer).chunks(derived_cells, replicate, shared=longer.unfilled)
    return posterior.chunks(replicated_cells, (name,), False)


class _Sites:
    """The observed cells that share a label and a group. Visits that were not made are left out of replicates too."""

    def __init__(self, labels: np.ndarray, groups: Groups) -> None:
        cells = np.flatnonzero(groups.codes >= 0)
        codes = np.unique(labels.ravel()[cells], return_inverse=True)[1]
        distinct, site = np.unique(codes * len(groups.labels) + groups.codes[cells], return_inverse=True)
        self.group = distinct % len(groups.labels)
        self._cells = _membership(site, cells, (len(distinct), labels.size))
        self._members = _membership(self.group, np.arange(len(distinct)), (len(groups.labels), len(distinct)))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """(site, data set), from (cell, data set)."""
        return self._cells @ values

    def spread(self, totals: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """The sd of the counted totals about their sites' means, as (data set, group).

        Those means allow for covariates and for the number of visits. They are taken over all the data sets, the
        observed one included, so that it is treated exactly as a replicate is.
        """
        expected = (totals * counted).sum(1) / np.maximum(counted.sum(1), 1)
        residuals = (totals - expected[:, None]) * counted
        sizes = np.maximum(self._members @ counted.astype(float), 1)
        centred = (residuals - (self._members @ residuals / sizes)[self.group]) * counted
        return np.sqrt(self._members @ centred**2 / sizes).T


def _membership(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
