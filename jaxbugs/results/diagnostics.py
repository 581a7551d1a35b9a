"""Summaries, ESS and R-hat of many quantities at once, as defined by Vehtari et al. (2021).

Every function takes draws as (quantity, chain, draw).
"""

import functools
import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from jaxbugs.threads import thread_map

COLUMNS = ("mean", "sd", "q2.5", "q50", "q97.5", "mcse_mean", "ess_bulk", "ess_tail", "rhat")
Table = dict[str, np.ndarray]  # for each name, its shape and then COLUMNS

_BLOCK_CELLS = 2**16  # small enough to stay in cache
_DIRECT_LAGS = 32  # beyond these, an FFT is the cheaper way


def tabulate(values: Mapping[str, np.ndarray]) -> Table:
    """The table for draws of shape (data set, chain, draw, ...), with the data sets first."""
    count, chains, draws = next(iter(values.values())).shape[:3]
    width = max(1, _BLOCK_CELLS // (chains * draws))
    flat = {name: array.reshape(count, chains, draws, math.prod(array.shape[3:])) for name, array in values.items()}
    # Each call has a cost of its own, so quantities that are too few to fill one go together.
    few = [name for name, array in flat.items() if count * array.shape[3] < width]
    groups = [[name] for name in flat if name not in few] + [few] * bool(few)
    arrays = [np.concatenate([flat[n] for n in names], 3) if len(names) > 1 else flat[names[0]] for names in groups]
    tables = [np.empty((count, array.shape[3], len(COLUMNS))) for array in arrays]

    def fill(task: tuple[int, slice, slice]) -> None:
        group, data_sets, quantities = task
        block = np.ascontiguousarray(arrays[group][data_sets, :, :, quantities].transpose(0, 3, 1, 2), dtype=float)
        tables[group][data_sets, quantities] = describe(block.reshape(-1, chains, draws)).reshape(*block.shape[:2], -1)

    tasks = []
    for group, array in enumerate(arrays):
        together = max(1, width // max(array.shape[3], 1))
        for first in range(0, count, together):
            tasks += [
                (group, slice(first, first + together), slice(i, i + width)) for i in range(0, array.shape[3], width)
            ]
    thread_map(fill, tasks)
    table: Table = {}
    for names, rows in zip(groups, tables, strict=True):
        table |= zip(
            names, np.split(rows, np.cumsum([flat[name].shape[3] for name in names[:-1]], dtype=int), 1), strict=True
        )
    return {name: table[name].reshape(count, *array.shape[3:], len(COLUMNS)) for name, array in values.items()}


def describe(draws: np.ndarray) -> np.ndarray:
    """COLUMNS for each quantity. One that is constant, or anywhere not finite, has no ESS or R-hat."""
    count, chains, length = draws.shape
    result = np.full((count, len(COLUMNS)), np.nan)
    pooled, halves = draws.reshape(count, -1), split_chains(draws)
    with np.errstate(all="ignore"):
        order, ranked = _sort(halves.reshape(count, -1))
        ordered = np.sort(pooled) if length % 2 else ranked
        result[:, 0] = pooled.mean(1)
        offsets = pooled - result[:, :1]
        result[:, 1] = np.sqrt(np.einsum("qn,qn->q", offsets, offsets) / (chains * length - 1))
        quantiles = sorted_quantiles(ordered, np.array([0.025, 0.5, 0.975, 0.05, 0.95]))
        result[:, 2:5] = np.where(np.isnan(ordered[:, -1:]), np.nan, quantiles[:, :3])
        if length >= 4:
            scores = _normal_scores(order, ranked).reshape(halves.shape)
            # Distances from the median fall and then rise, so a merge sorts them.
            distances = np.abs(ranked - sorted_quantiles(ranked, np.array([0.5])))
            merged = np.argsort(distances, kind="stable") + _row_starts(distances)
            folded = _normal_scores(order.take(merged), distances.take(merged)).reshape(halves.shape)
            low, high = (ess(halves <= quantiles[:, column, None, None]) for column in (3, 4))
            result[:, 5] = result[:, 1] / np.sqrt(ess(halves))
            result[:, 6], result[:, 7], result[:, 8] = (
                ess(scores),
                np.minimum(low, high),
                np.fmax(_rhat(scores), _rhat(folded)),
            )
        size = np.maximum(np.abs(ordered[:, 0]), np.abs(ordered[:, -1]))
        constant = ordered[:, -1] - ordered[:, 0] <= 1e-14 * size  # up to rounding, like the sum of a simplex
    result[constant | ~np.isfinite(size), 5:] = np.nan
    result[constant & np.isfinite(size), 5] = 0
    return result


def split_chains(draws: np.ndarray) -> np.ndarray:
    count, chains, length = draws.shape
    if length % 2 and length > 1:
        draws = np.delete(draws, length // 2, 2)
    return draws.reshape(count, -1, max(length // 2, 1))


def sorted_quantiles(ordered: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """NumPy's default quantiles, of rows that are sorted already."""
    place = probabilities * (ordered.shape[-1] - 1)
    below, above = ordered[..., np.floor(place).astype(int)], ordered[..., np.ceil(place).astype(int)]
    return np.where(below == above, below, below + place % 1 * (above - below))


def hdi_width(count: int, probability: float) -> int:
    """By how many places the ends of an HDI differ among `count` sorted draws."""
    return min(math.floor(probability * count), count - 1)


def shortest_interval(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """The HDI, from its candidates for the lower end and the matching ones for the upper end."""
    best = np.argmin(highest - lowest, -1)[..., None]
    return np.concatenate([np.take_along_axis(ends, best, -1) for ends in (lowest, highest)], -1)


def ess(draws: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence, from chains that are split already."""
    count, chains, length = draws.shape
    means = draws.mean(2)
    offsets = draws - means[..., None]
    last_pair = max((length - 3) // 2, 0)
    within = _autocovariance(offsets, 0)
    total = within + means.var(1, ddof=1) if chains > 1 else within
    result = np.full(count, float(chains * length))  # what a constant indicator gets
    # Most chains forget within a few lags, so lags are computed only for the quantities that still need them.
    pending = np.flatnonzero(total > 0)
    covariances = within[pending, None]
    for lags in (4, 8, 16, _DIRECT_LAGS, length):
        lags = min(lags, 2 * last_pair + 2)
        rows = offsets if len(pending) == count else offsets[pending]
        if lags > _DIRECT_LAGS:
            covariances = autocovariances(rows)[:, :lags]
        else:
            more = [_autocovariance(rows, lag) for lag in range(covariances.shape[1], lags)]
            covariances = np.column_stack([covariances, *more])
        rho = 1 - (within[pending, None] * length / (length - 1) - covariances) / total[pending, None]
        rho[:, 0] = 1
        pairs = rho[:, 0::2] + rho[:, 1::2]
        stops = (pairs <= 0) | (np.arange(pairs.shape[1]) == last_pair)
        stop, index = stops.argmax(1), np.arange(len(pending))
        body = np.sum(np.minimum.accumulate(pairs, 1) * (np.arange(pairs.shape[1]) < stop[:, None]), 1)
        end = np.where(pairs[index, stop] >= 0, rho[index, 2 * stop], np.maximum(rho[index, 2 * stop], 0))
        result[pending] = chains * length / np.maximum(2 * body - 1 + end, 1 / np.log10(chains * length))
        unfinished = ~stops.any(1)
        if not unfinished.any():
            break
        pending, covariances = pending[unfinished], covariances[unfinished]
    return result


def autocovariances(offsets: np.ndarray) -> np.ndarray:
    """At every lag, averaged over chains, of draws that are centred on their chain's mean."""
    length = offsets.shape[2]
    padded = 2 ** math.ceil(math.log2(2 * length))
    spectrum = np.fft.rfft(offsets, padded)
    return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1), padded)[:, :length] / length


def _autocovariance(offsets: np.ndarray, lag: int) -> np.ndarray:
    _, chains, length = offsets.shape
    return np.vecdot(offsets[..., lag:], offsets[..., : length - lag]).sum(1) / (chains * length)


def _rhat(draws: np.ndarray) -> np.ndarray:
    length = draws.shape[2]
    means = draws.mean(2)
    within = np.maximum(np.mean(np.vecdot(draws, draws) - length * means**2, 1), 0) / (length - 1)
    between = means.var(1, ddof=1)
    return np.where(within + between > 1e-12, np.sqrt((length - 1) / length + between / within), np.nan)


def _row_starts(rows: np.ndarray) -> np.ndarray:
    return np.arange(0, rows.size, rows.shape[1])[:, None]


def _sort(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices that sort each row, and the sorted rows."""
    order = np.argsort(rows) + _row_starts(rows)
    return order, rows.take(order)


@functools.lru_cache(maxsize=8)
def _score_table(size: int) -> np.ndarray:
    """The normal score of every whole and half rank."""
    shares = (np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def _normal_scores(order: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Rank-normalised values in their original order. Ties, which every rejected move makes, share their mean rank."""
    size = ranked.shape[1]
    table = _score_table(size)
    scores = np.tile(table[::2], len(ranked))
    repeats = np.zeros(ranked.shape, bool)
    np.equal(ranked[:, 1:], ranked[:, :-1], out=repeats[:, 1:])
    if len(tied := np.flatnonzero(repeats)):
        opens = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
        lengths = np.diff(opens, append=len(tied))
        first = tied[opens] - 1
        scores[first] = table[2 * (first % size) + lengths]
        scores[tied] = np.repeat(scores[first], lengths)
    result = np.empty(ranked.size)
    result[order.ravel()] = scores
    return result
