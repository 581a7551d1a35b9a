"""Looks for better modes along lines through the best point so far, one coordinate at a time.

Few random starts fall in a narrow basin, but with the other parameters already fitted, a scan of one coordinate shows
it as a peak. A posterior with one mode pays for one coarse scan of each line. Arrays are (data set, row, ...).
"""

from typing import NamedTuple

import numpy as np

from jaxbugs.model.structure import Structure
from jaxbugs.sampling.cohort import put, take
from jaxbugs.sampling.scatter import COORDINATE, PRIOR, VALUE
from jaxbugs.sampling.search import Ends, Search, has_many_effects, join, logit, stream, uniform

_MAX_ROUNDS = 4
_FIRST_LINES = 40
_FIRST_LINES_A_PARAMETER = 8
_FIRST_LINES_OF_EFFECTS = 2  # of many random effects, which are alike
_LINES_A_PARAMETER = 128  # once one of its lines has shown another peak

# A scan has this many points at all distances from the base, as many through the prior, and as many through the data.
_POINTS = 16
_IN_PRIOR = slice(_POINTS, 2 * _POINTS)
_IN_DATA = slice(2 * _POINTS, 3 * _POINTS)
_FINE_SCANS = 40  # of a line with several peaks
_FINE_LINES = 4

_PEAKS = 8  # from which ascents run, in one round
_PROBES = 24  # likewise
_SCALE_AT_A_PEAK = 1e-3  # of the first moves, so that they cannot leave a narrow one
_SHALLOWEST_VALLEY = 0.1  # in log density
_CLEAR_CHANGE = 3.0  # in log density
_FAR_FROM_ZERO = 10.0  # on a parameter's natural scale


class _Points(NamedTuple):
    """Points that each differ from the base in one coordinate."""

    coordinate: np.ndarray
    value: np.ndarray  # of that coordinate
    log_density: np.ndarray  # -inf in rows that hold no point


class _Line(NamedTuple):
    """The points of one line from which an ascent is worth its cost."""

    peaks: _Points  # highest first
    probes: _Points


def follow_lines(search: Search, ends: Ends) -> Ends:
    """`ends`, and those of ascents from the lines through the best. It repeats while that finds a much better mode."""
    searching = np.isfinite(ends.log_mass).any(1)
    base = ends.pick(ends.log_mass.argmax(1)[:, None])
    noise_in_height = 2 + 2 * np.sqrt(search.structure.size)
    for number in range(_MAX_ROUNDS):
        if not searching.any():
            break
        seeds = stream(search.seeds, 2, number)
        lines = _scan_lines(search, base, searching, stream(seeds, 0))
        if not any(np.isfinite(points.log_density).any() for line in lines for points in line):
            break
        found = _ascend_from_lines(search, base, lines, stream(seeds, 1))
        ends = join([ends, found])
        highest = found.pick(found.state.log_density.argmax(1)[:, None])
        searching = highest.state.log_density[:, 0] > base.state.log_density[:, 0] + noise_in_height
        if number == 0:  # among many peaks, the best may show only from another base
            searching |= np.any([_is_rugged(line.peaks) for line in lines], 0)
        base = highest
    return ends


def _scan_lines(search: Search, base: Ends, searching: np.ndarray, seeds: np.ndarray) -> list[_Line]:
    """More effort goes where a first look finds other peaks: to more of that parameter, and to finer scans."""
    lines = []
    fine_lines = np.zeros(len(searching), int)
    for first, others in _lines_by_parameter(search.structure):
        has_peak = np.zeros(len(searching), bool)
        for coordinate in (*first, *others):
            wanted = searching if coordinate in first else has_peak
            if not wanted.any():
                break
            points, data_values = _scan(search, base, coordinate, wanted, stream(seeds, coordinate, 0))
            peaks = _other_peaks(base, coordinate, points)
            has_peak = has_peak | np.isfinite(peaks.log_density).any(1)
            is_rugged = _is_rugged(peaks) & (fine_lines < _FINE_LINES)
            if is_rugged.any():
                fine_lines += is_rugged
                scans = [
                    _scan(search, base, coordinate, is_rugged, stream(seeds, coordinate, number))[0]
                    for number in range(1, _FINE_SCANS)
                ]
                finer = _other_peaks(base, coordinate, join([points, *scans]))
                peaks = put(peaks, is_rugged, take(finer, is_rugged))
            lines.append(_Line(peaks=peaks, probes=_probes(base, points, data_values)))
    return lines


def _is_rugged(peaks: _Points) -> np.ndarray:
    return np.isfinite(peaks.log_density).sum(1) > 1


def _lines_by_parameter(structure: Structure) -> list[tuple[range, range]]:
    """For each parameter: the coordinates that are always scanned, and those that may follow."""
    lines = []
    left = _FIRST_LINES
    for block in sorted(structure.blocks.values(), key=lambda block: block.span.start):
        coordinates = range(block.span.start, block.span.stop)
        most = _FIRST_LINES_OF_EFFECTS if has_many_effects(block) else _FIRST_LINES_A_PARAMETER
        first = coordinates[: min(left, most)]
        lines.append((first, coordinates[len(first) : _LINES_A_PARAMETER]))
        left -= len(first)
    return lines


def _scan(
    search: Search, base: Ends, coordinate: int, wanted: np.ndarray, seeds: np.ndarray
) -> tuple[_Points, np.ndarray]:
    """Stratified points on one line, and the natural values of those in the data's range, or 0 if there is none."""
    shares = (np.arange(_POINTS) + uniform(stream(seeds, 0), 3, 1)) / _POINTS
    around_base = base.state.position[..., coordinate] + np.sinh(1.5 * logit(shares[:, 0]))
    in_prior = logit(shares[:, 1])
    data_values = search.within_data(uniform(stream(seeds, 1), _POINTS), shares[:, 2])
    has_data_scale = search.has_data_scale[:, None]
    in_data = np.where(has_data_scale, data_values, logit(shares[:, 2]))

    position = np.repeat(base.state.position, 3 * _POINTS, 1)
    position[..., coordinate] = np.concatenate([around_base, in_prior, in_data], 1)
    source = np.full(position.shape, COORDINATE)
    source[:, _IN_PRIOR, coordinate] = PRIOR
    source[:, _IN_DATA, coordinate] = np.where(has_data_scale, VALUE, PRIOR)
    state = search.run(position, source, 0.0, base.chain, wanted[:, None], stream(seeds, 2)).state
    points = _Points(
        coordinate=np.full(state.log_density.shape, coordinate),
        value=state.position[..., coordinate].copy(),
        log_density=state.log_density,
    )
    return points, data_values


def _other_peaks(base: Ends, coordinate: int, points: _Points) -> _Points:
    """The highest local maxima of a line that lie beyond a valley from the base, or far above it."""
    points = _reorder(points, np.argsort(points.value, 1, kind="stable"))
    height = points.log_density
    beside = np.pad(height, ((0, 0), (1, 1)), constant_values=-np.inf)
    is_maximum = (height > beside[:, :-2]) & (height >= beside[:, 2:])

    is_right = points.value > base.state.position[..., coordinate]
    lowest_on_right = np.minimum.accumulate(np.where(is_right, height, np.inf), 1)
    lowest_on_left = np.minimum.accumulate(np.where(is_right, np.inf, height)[:, ::-1], 1)[:, ::-1]
    lowest_between = np.where(is_right, lowest_on_right, lowest_on_left)
    lower_end = np.minimum(height, base.state.log_density)
    rounding = 1e-9 * np.abs(lower_end)
    is_beyond_valley = lowest_between < lower_end - _SHALLOWEST_VALLEY - rounding

    is_far_above = height > base.state.log_density + _CLEAR_CHANGE
    is_peak = is_maximum & (is_beyond_valley | is_far_above)
    return _highest(points._replace(log_density=np.where(is_peak, height, -np.inf)), _PEAKS)


def _probes(base: Ends, points: _Points, data_values: np.ndarray) -> _Points:
    """Points in the data's range, if at the base the data hardly tell this coordinate's values apart.

    That is the mark of a term that is switched off, as by a change point outside the years. The parameters that go
    with it are then arbitrary, so its true place shows no peak until they are fitted there.
    """
    in_prior = _Points._make(array[:, _IN_PRIOR] for array in points)
    in_data = _Points._make(array[:, _IN_DATA] for array in points)
    is_as_good = in_prior.log_density > base.state.log_density - _CLEAR_CHANGE
    is_switched_off = is_as_good.mean(1, keepdims=True) > 0.25
    is_supported = in_data.value != 0  # which `scatter` gives for a value outside the support
    lowest = in_prior.value.min(1, keepdims=True)
    highest = in_prior.value.max(1, keepdims=True)
    is_within_prior = is_supported & (in_data.value > lowest) & (in_data.value < highest)
    is_probe = is_switched_off & is_within_prior & (np.abs(data_values) > _FAR_FROM_ZERO)
    return in_data._replace(log_density=np.where(is_probe, in_data.log_density, -np.inf))


def _ascend_from_lines(search: Search, base: Ends, lines: list[_Line], seeds: np.ndarray) -> Ends:
    """Ascents with the moved coordinates held, and from peaks also with all free.

    At a step, such as a change point, the gradient is the prior's alone, and a free ascent would leave the peak.
    """
    peaks = _highest(join([line.peaks for line in lines]), _PEAKS)
    singly = _positions(base, peaks)
    together = _best_of_every_line(base, lines)
    moves_several = (together != base.state.position).sum(-1) > 1
    from_peaks = np.concatenate([singly, together], 1)
    has_peak = np.concatenate([np.isfinite(peaks.log_density), moves_several], 1)

    probes = _evenly_chosen(join([line.probes for line in lines]), _PROBES)
    from_all = np.concatenate([from_peaks, _positions(base, probes)], 1)
    has_point = np.concatenate([has_peak, np.isfinite(probes.log_density)], 1)

    scale = np.where(from_peaks == base.state.position, 1.0, _SCALE_AT_A_PEAK)
    free = search.ascend(from_peaks, scale, base.chain, has_peak, stream(seeds, 0))
    held = search.ascend(from_all, from_all == base.state.position, base.chain, has_point, stream(seeds, 1))
    return join([free, held])


def _positions(base: Ends, points: _Points) -> np.ndarray:
    is_moved = points.coordinate[..., None] == np.arange(base.state.position.shape[-1])
    return np.where(is_moved, points.value[..., None], base.state.position)


def _best_of_every_line(base: Ends, lines: list[_Line]) -> np.ndarray:
    """(data set, 1, coordinate): the base with every gain at once, which mends many independent coordinates."""
    position = base.state.position.copy()
    for line in lines:
        gains = line.peaks.log_density[:, 0] > base.state.log_density[:, 0]
        position[gains, 0, line.peaks.coordinate[gains, 0]] = line.peaks.value[gains, 0]
    return position


def _highest(points: _Points, count: int) -> _Points:
    return _reorder(points, np.argsort(-points.log_density, 1, kind="stable")[:, :count])


def _evenly_chosen(points: _Points, count: int) -> _Points:
    """At most `count` points, spread over the lines and along them, whatever their heights."""
    is_point = np.isfinite(points.log_density)
    lots = (np.cumsum(is_point, 1) * (np.sqrt(5) - 1) / 2) % 1
    return _reorder(points, np.argsort(np.where(is_point, lots, np.inf), 1, kind="stable")[:, :count])


def _reorder(points: _Points, order: np.ndarray) -> _Points:
    return _Points._make(np.take_along_axis(array, order, 1) for array in points)
