"""The linear map from whitened coordinates to positions, and how warm-up fits it to draws and scores.

The fitted covariance is the geometric mean of the draws' covariance and the inverse of the scores' covariance
(Seyboldt, Carlson and Carpenter's Fisher adaptation). It is exact for a Gaussian after very few draws. Every array
here has a leading axis of data sets, so draws and scores are (data set, row, coordinate).
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxbugs.model.special import namespace

type Array = np.ndarray | jax.Array  # on the host, or in a compiled program, which has no axis of data sets

RANK = 32
_RIDGES = (1e-10, 1e-3, 0.03, 0.3, 10.0)  # from the full matrix to nearly its diagonal
_SPAN = 128  # directions of draws, and of scores, among which the low-rank ones are sought


class Metric(NamedTuple):
    """A low-rank stretch, then a dense matrix on the leading coordinates and a scale on each of the others."""

    dense: Array  # (k, k)
    scale: Array  # (1, size): the diagonal fit, of which the first k only serve the next fit
    basis: Array  # (rank, size), with orthonormal rows; the rank may be 0
    stretch: Array  # (1, rank)

    def colour(self, whitened: Array) -> Array:
        """Whitened coordinates to offsets in position."""
        stretched = self._stretch(whitened, 1)
        return _rescale(stretched, self.dense, self.scale, transposed=True)

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `colour`."""
        rescaled = _rescale(offsets, np.linalg.inv(self.dense), 1 / self.scale, transposed=True)
        return self._stretch(rescaled, -1)

    def whiten_scores(self, scores: Array) -> Array:
        """Gradients by position to gradients by whitened coordinate: the transpose of `colour`."""
        rescaled = _rescale(scores, self.dense, self.scale)
        return self._stretch(rescaled, 1)

    def colour_scores(self, scores: Array) -> Array:
        """The inverse of `whiten_scores`."""
        shrunk = self._stretch(scores, -1)
        return _rescale(shrunk, np.linalg.inv(self.dense), 1 / self.scale)

    def _stretch(self, rows: Array, power: int) -> Array:
        if not self.basis.size:
            return rows
        components = _times_transpose(rows, self.basis)
        return rows + (components * (self.stretch**power - 1)) @ self.basis


def _rescale(rows: Array, matrix: Array, scale: Array, transposed: bool = False) -> Array:
    """The leading coordinates of each row times `matrix`, and the others times `scale`."""
    dense_size = matrix.shape[-1]
    if dense_size == 0:
        return rows * scale
    head = rows[..., :dense_size]
    head = _times_transpose(head, matrix) if transposed else head @ matrix
    if dense_size == rows.shape[-1]:
        return head
    tail = (rows * scale)[..., dense_size:]
    return namespace(rows).concatenate([head, tail], -1)


def _times_transpose(rows: Array, matrix: Array) -> Array:
    # For the one vector of a compiled step, XLA would copy the matrix to transpose it.
    return matrix @ rows if rows.ndim == 1 else rows @ matrix.mT


def diagonal_metric(scale: np.ndarray, dense_size: int, rank: int = 0) -> Metric:
    """From standard deviations (data set, 1, coordinate)."""
    count, _, size = scale.shape
    dense = scale[..., :dense_size] * np.eye(dense_size)
    return Metric(dense=dense, scale=scale, basis=np.zeros((count, rank, size)), stretch=np.ones((count, 1, rank)))


def fit_metric(draws: np.ndarray, scores: np.ndarray, previous: Metric, rough: np.ndarray) -> Metric:
    """Fit the dense and diagonal parts to centred draws and scores.

    The scores say nothing of `rough` coordinates, where the density has steps. If only some are rough, those stay
    uncorrelated with the rest, so that a kernel can move either set alone.
    """
    with np.errstate(all="ignore"):
        spread = np.sqrt(_mean_square(draws))
        steepness = np.sqrt(_mean_square(scores))
        scale = np.where(rough | (steepness == 0), spread, np.sqrt(spread / steepness))
    has_moved = np.isfinite(scale) & (scale > 0)  # where nothing did, the scale was too large
    scale = np.clip(np.where(has_moved, scale, previous.scale / 10), 1e-100, 1e100)

    dense_size = previous.dense.shape[-1]
    metric = diagonal_metric(scale, dense_size, rank=previous.basis.shape[1])
    joint = np.flatnonzero(rough.all() | ~rough[:dense_size])
    if len(joint) < 2:
        return metric
    joint_scale = scale[..., joint]
    unit_draws = _tame(draws[..., joint] / joint_scale)
    unit_scores = _tame(scores[..., joint] * joint_scale)
    root = _shrunken_root(unit_draws) if rough.all() else _cross_validated_root(unit_draws, unit_scores)
    dense = np.array(metric.dense)
    dense[:, joint[:, None], joint] = joint_scale.mT * root
    return metric._replace(dense=dense)


def add_low_rank(metric: Metric, draws: np.ndarray, scores: np.ndarray) -> Metric:
    """Stretch the directions that `metric` fits worst. Half of the rows find them, and the other half measure them."""
    half = [draws.shape[1] // 2]
    early_draws, late_draws = np.split(_tame(metric.whiten(draws)), half, 1)
    early_scores, late_scores = np.split(_tame(metric.whiten_scores(scores)), half, 1)

    leading = [np.linalg.svd(rows, full_matrices=False).Vh[:, :_SPAN] for rows in (early_draws, early_scores)]
    span = np.linalg.qr(np.concatenate(leading, 1).mT).Q
    root = _geometric_root(_second_moment(early_draws @ span), _second_moment(early_scores @ span), 1e-4)
    directions = span @ np.linalg.svd(root).U

    draws_variance = _mean_square(late_draws @ directions) + 1e-12
    scores_variance = _mean_square(late_scores @ directions) + 1e-12
    stretch = (draws_variance / scores_variance) ** 0.25
    worst = np.argsort(-np.abs(np.log(stretch)), -1)[..., :RANK]
    basis = np.take_along_axis(directions, worst, -1).mT
    return metric._replace(basis=basis, stretch=np.take_along_axis(stretch, worst, -1))


def _tame(rows: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(rows), -1e50, 1e50)


def _mean_square(rows: np.ndarray) -> np.ndarray:
    return np.einsum("bni,bni->bi", rows, rows)[:, None] / rows.shape[1]


def _second_moment(rows: np.ndarray) -> np.ndarray:
    return rows.mT @ rows / rows.shape[1]


def _ridge_root(moment: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """The Cholesky factor, after the diagonal has grown by the share `ridge`. A zero on it becomes 1."""
    diagonal = np.diagonal(moment, axis1=1, axis2=2)[:, None]
    growth = ridge * np.where(diagonal > 0, diagonal, 1 / ridge)
    return np.linalg.cholesky(moment + growth * np.eye(moment.shape[-1]))


def _shrunken_root(draws: np.ndarray) -> np.ndarray:
    """A square root of the draws' covariance, shrunk towards its diagonal where the rows are few."""
    _, rows, size = draws.shape
    ridge = (size / rows) ** 2
    return _ridge_root(_second_moment(draws), max(ridge, 1e-10)) / np.sqrt(1 + ridge)


def _geometric_root(draws_moment: np.ndarray, scores_moment: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """A square root of the geometric mean, from one SVD, so that the condition number is never squared."""
    draws_root = _ridge_root(draws_moment, ridge)
    scores_root = _ridge_root(scores_moment, ridge)
    _, singular, right = np.linalg.svd(scores_root.mT @ draws_root)
    singular = np.maximum(singular, 1e-15 * singular[:, :1])
    return draws_root @ right.mT / np.sqrt(singular)[:, None]


def _cross_validated_root(draws: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """With few rows for its size, the matrix is shrunk by as much as serves held-out rows best."""
    _, rows, size = draws.shape
    ridge = _RIDGES[0] if rows >= 10 * size else _best_ridge(draws, scores)
    return _geometric_root(_second_moment(draws), _second_moment(scores), ridge)


def _best_ridge(draws: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(data set, 1, 1): the one that whitens held-out rows best, by their Fisher divergence from a normal."""
    split = 3 * draws.shape[1] // 4
    draws_moment = _second_moment(draws[:, :split])
    scores_moment = _second_moment(scores[:, :split])
    losses = []
    for ridge in _RIDGES:
        root = _geometric_root(draws_moment, scores_moment, ridge)
        held_out = np.concatenate([draws[:, split:] @ np.linalg.inv(root).mT, scores[:, split:] @ root], 1)
        losses.append(_mean_square(held_out).sum((1, 2)))
    return np.take(_RIDGES, np.argmin(losses, 0))[:, None, None]
