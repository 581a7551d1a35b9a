"""The values that each piece of discrete states can take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxbugs.bugs.analysis.laws import law_of
from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.language.syntax import Name
from jaxbugs.bugs.symbolic.values import Value

_COUNT_FROM = 12  # values, from which a state that is no category is treated as a count


@dataclass(frozen=True, eq=False)
class Latent:
    """A piece of states. The arrays have one shape."""

    piece: Piece
    cells: np.ndarray  # of its variable
    lower: np.ndarray
    upper: np.ndarray  # may be infinite
    typical: float  # the median of the positive data just below it
    window: int  # the number of values, from `lower` up, that a sum over it covers
    is_cut_off: bool  # its values go on beyond the window
    is_only_thinned: bool = False  # a Poisson, negative binomial or binomial count, read only as binomials' trials

    @property
    def is_real(self) -> bool:
        """Whether its values fill the interval between its bounds. Then it has no window, and can only be sampled."""
        return not self.piece.family.is_discrete

    @property
    def is_count(self) -> bool:
        return not self.piece.family.is_categorical and self.window > _COUNT_FROM

    @property
    def dtype(self) -> str:
        if self.is_real:
            return "float64"
        fits_a_byte = self.piece.family.is_categorical and self.upper.max() <= np.iinfo(np.int8).max
        return "int8" if fits_a_byte else "int32"


def free_cells(piece: Piece) -> np.ndarray:
    """All but the last of each multinomial, which its total and the others fix."""
    return piece.cells[..., :-1] if piece.event else piece.cells


def describe_latent(piece: Piece, observed_below: Sequence[Piece], roles: Roles, widening: int) -> Latent:
    """`widening` doubles the window of a count so many times."""
    cells = free_cells(piece)
    lower_bound, upper_bound = law_of(piece).bounds
    lower = _limit(lower_bound, 0, cells, piece)
    upper = _limit(upper_bound, 1, cells, piece)
    if not piece.family.is_discrete:
        return Latent(piece=piece, cells=cells, lower=lower, upper=upper, typical=1.0, window=0, is_cut_off=False)
    lower, upper = np.ceil(lower), np.floor(upper)
    if not piece.event:
        lower = np.maximum(lower, _most_successes(piece, observed_below, roles))

    data_below = np.concatenate([[0.0], *(other.variable.values[other.cells].ravel() for other in observed_below)])
    positive = data_below[data_below > 0]
    window = rounded_up(2 * positive.max(initial=0) + 20) * 2**widening
    value_count = max((upper - lower).max() + 1, 1)
    is_cut_off = not piece.family.is_categorical and bool(value_count > window)
    return Latent(
        piece=piece,
        cells=cells,
        lower=lower,
        upper=upper,
        typical=float(np.median(positive)) if positive.size else 1.0,
        window=window if is_cut_off else int(value_count),
        is_cut_off=is_cut_off,
    )


def _limit(bound: Value | None, side: int, cells: np.ndarray, piece: Piece) -> np.ndarray:
    """The furthest that a lower (0) or an upper (1) bound can lie."""
    if bound is None:
        return np.full(cells.shape, (-np.inf, np.inf)[side])
    if bound.constant is None:
        return np.full(cells.shape, float(bound.symbol.range[side]))
    return np.broadcast_to(bound.constant.reshape(bound.leading + (1,) * len(piece.event)), cells.shape)


def _most_successes(piece: Piece, observed_below: Sequence[Piece], roles: Roles) -> np.ndarray:
    """A state that is the number of trials of observed counts is at least the largest of them."""
    most = np.full(piece.chosen.size, -np.inf)
    for counts in observed_below:
        family = counts.family
        if not family.trials or family.rank:
            continue
        trials = counts.statement.arguments[family.place_of(family.trials)]
        named = roles.graph.vertices.named_by(counts.relation, trials)[counts.chosen.ravel()]
        is_ours = np.isin(named, piece.vertices)
        places = np.searchsorted(piece.vertices.ravel(), named[is_ours])
        np.fmax.at(most, places, counts.variable.values[counts.cells].ravel()[is_ours])
    return most.reshape(piece.shape)


def rounded_up(length: float) -> int:
    """Windows and series come in few lengths, so that the species of a batch share their programs."""
    wanted = max(length, 8)
    return math.ceil(8 * 1.5 ** math.ceil(math.log(wanted / 8, 1.5)))


def refuse_indices_out_of_range(roles: Roles, latents: Sequence[Latent]) -> None:
    """A category that is used as an index must fit it. z[i] ~ dbern(psi), with p[z[i]], is a common slip."""
    spans: dict[str, tuple[float, float]] = {}
    for latent in (latent for latent in latents if latent.piece.family.is_categorical):
        name = latent.piece.variable.name
        lowest, highest = spans.get(name, (np.inf, np.inf))
        # Of several pieces the narrowest counts, since the index may read only that one.
        spans[name] = min(lowest, latent.lower.min()), min(highest, latent.upper.max())
    for piece in roles.pieces if spans else ():
        for reference in piece.evaluator.references(*piece.statement.right_side()):
            sizes = reference.cells.shape[len(piece.shape) :]
            for index, size in zip(reference.open_indices, sizes, strict=False):
                if not isinstance(index, Name) or index.name not in spans:
                    continue
                lowest, highest = spans[index.name]
                if lowest < 1 or highest > size:
                    raise index.place.error(
                        f"{index.name} runs from {lowest:g} to {highest:g}, but this index of {reference.name.name} "
                        f"runs from 1 to {size}."
                    )
