"""Sorts the ends of a search into modes, and shares the chains among them."""

import numpy as np

from jaxbugs.sampling.search import Ends, Search

_ALONG_SEGMENT = (0.1, 0.3, 0.5, 0.7, 0.9)  # where a valley between two ends is looked for
_VALLEY = 2.0  # in log density; chains cross a shallower one by themselves


def negligible(size: int) -> float:
    """A shortfall in log mass that the noise in a rough estimate of it cannot explain."""
    return 12 + 4 * np.sqrt(size)


def choose_ends(search: Search, ends: Ends, near_zero: int, chains: int) -> Ends:
    """One end for each chain, (data set, chain, ...), with the best first. The first `near_zero` rows began there.

    Each mode whose mass may matter gets a chain, largest first, so that R-hat sees it. The chains left over take ends
    in the largest mode that lie far apart. Those that began near zero are preferred, as the least likely to be extreme.
    """
    height = ends.state.log_density
    data_sets = np.arange(len(height))
    margin = negligible(search.structure.size)
    has_mass = ends.log_mass >= ends.log_mass.max(1, keepdims=True) - margin
    is_high = height >= height.max(1, keepdims=True) - margin
    is_plausible = (has_mass | is_high) & np.isfinite(height)
    began_near_zero = np.broadcast_to(np.arange(height.shape[1]) < near_zero, height.shape)

    mode = _label_modes(search, ends, is_plausible, chains)
    best = ends.pick(ends.log_mass.argmax(1)[:, None])
    points = ends.state.position / np.exp(best.log_spread)
    distance = np.full(height.shape, np.inf)  # to the nearest end that is chosen
    uses = np.zeros(height.shape, int)
    chosen = np.empty((len(height), chains), int)
    for chain in range(chains):
        in_new_mode = is_plausible & (mode == chain)
        is_spare = (mode == 0) & (uses == 0)
        preferences = [
            in_new_mode & began_near_zero & has_mass,
            in_new_mode,
            is_spare & is_plausible & began_near_zero,
            is_spare & is_plausible,
            is_spare & began_near_zero,  # an ascent that had not arrived yet
            is_plausible,
        ]
        preference = np.select(preferences, range(len(preferences)), len(preferences))
        remoteness = np.where(is_spare & is_plausible, distance, 0)
        pick = np.lexsort((-ends.log_mass, -remoteness, uses, preference), 1)[:, 0]
        chosen[:, chain] = pick
        uses[data_sets, pick] += 1
        distance = np.minimum(distance, np.abs(points - points[data_sets, pick, None]).max(-1))
    return ends.pick(chosen)


def _label_modes(search: Search, ends: Ends, is_plausible: np.ndarray, most: int) -> np.ndarray:
    """The mode of each end, (data set, row), numbered from the largest. It is -1 outside the `most` largest.

    The largest end that has no mode yet founds one. Another end joins it unless a valley crosses the segment between.
    One that is not plausible must also lie on the founder's slope, and not on a plateau beside it.
    """
    height = ends.state.log_density
    mode = np.full(height.shape, -1)
    for number in range(most):
        may_found = is_plausible & (mode < 0)
        if not may_found.any():
            break
        row = np.where(may_found, ends.log_mass, -np.inf).argmax(1)[:, None]
        founder = ends.pick(row)
        is_founder = may_found & (np.arange(height.shape[1]) == row)
        joins = may_found.any(1, keepdims=True) & (mode < 0) & np.isfinite(height) & ~is_founder
        lower_end = np.minimum(height, founder.state.log_density)
        with np.errstate(invalid="ignore"):
            shortfall = np.where(joins & ~is_plausible, founder.state.log_density - lower_end, 0)
        shares = np.array(_ALONG_SEGMENT)[:, None]
        floors = lower_end[:, None] + (1 - shares) * shortfall[:, None] / 2 - _VALLEY
        joins &= np.all(_heights_between(search, founder, ends, joins) > floors, 1)
        mode[joins | is_founder] = number
    return mode


def _heights_between(search: Search, founder: Ends, ends: Ends, wanted: np.ndarray) -> np.ndarray:
    """(data set, share, row): the log density along the segment from the founder to each `wanted` end."""
    offsets = ends.state.position - founder.state.position
    between = np.concatenate([founder.state.position + share * offsets for share in _ALONG_SEGMENT], 1)
    found = search.evaluate(between, founder.chain, np.tile(wanted, len(_ALONG_SEGMENT)))
    return found.state.log_density.reshape(len(wanted), len(_ALONG_SEGMENT), -1)
