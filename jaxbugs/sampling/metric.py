"""The linear map from whitened coordinates to positions, and how warm-up fits it to draws and scores.

The fitted covariance is the geometric mean of the draws' covariance and the inverse of the scores' covariance
(Seyboldt, Carlson and Carpenter's Fisher adaptation). It is exact for a Gaussian after very few draws. Every array
here has a leading axis of data sets, and draws are rows.
"""

from typing import NamedTuple

import numpy as np

from jaxbugs.model.special import Array, namespace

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
        return self._block(self._stretch(whitened, 1), self.dense, self.scale, transposed=True)

    def whiten_scores(self, scores: Array) -> Array:
        return self._stretch(self._block(scores, self.dense, self.scale), 1)

    def colour_scores(self, scores: Array) -> Array:
        return self._block(self._stretch(scores, -1), np.linalg.inv(self.dense), 1 / self.scale)

    def whiten(self, offsets: Array) -> Array:
        return self._stretch(self._block(offsets, np.linalg.inv(self.dense), 1 / self.scale, transposed=True), -1)

    def _stretch(self, rows: Array, power: int) -> Array:
        return (
            rows + (_times_transpose(rows, self.basis) * (self.stretch**power - 1)) @ self.basis
            if self.basis.size
            else rows
        )

    @staticmethod
    def _block(rows: Array, matrix: Array, scale: Array, transposed: bool = False) -> Array:
        k = matrix.shape[-1]
        if k == 0:
            return rows * scale
        head = _times_transpose(rows[..., :k], matrix) if transposed else rows[..., :k] @ matrix
        return head if k == rows.shape[-1] else namespace(rows).concatenate([head, (rows * scale)[..., k:]], -1)


def _times_transpose(rows: Array, matrix: Array) -> Array:
    # For the one vector of a compiled step, XLA would copy the matrix to transpose it.
    return matrix @ rows if rows.ndim == 1 else rows @ matrix.mT


def diagonal_metric(scale: np.ndarray, dense_size: int, rank: int = 0) -> Metric:
    count, _, size = scale.shape
    dense = scale[..., :dense_size] * np.eye(dense_size)
    return Metric(dense, scale, np.zeros((count, rank, size)), np.ones((count, 1, rank)))


def fit_metric(draws: np.ndarray, scores: np.ndarray, previous: Metric, rough: np.ndarray) -> Metric:
    """Fit the dense and diagonal parts to centred draws and scores.

    The scores say nothing of `rough` coordinates, where the density has steps. If only some are rough, those stay
    uncorrelated with the rest, so that a kernel can move either set alone.
    """
    with np.errstate(all="ignore"):
        spread, steepness = (np.sqrt(_mean_square(rows)) for rows in (draws, scores))
        scale = np.where(rough | (steepness == 0), spread, np.sqrt(spread / steepness))
    # Where nothing moved, the scale was too large.
    scale = np.clip(np.where(np.isfinite(scale) & (scale > 0), scale, previous.scale / 10), 1e-100, 1e100)
    k = previous.dense.shape[-1]
    metric = diagonal_metric(scale, k, previous.basis.shape[1])
    joint = np.flatnonzero(rough.all() | ~rough[:k]) if k else np.arange(0)
    if len(joint) > 1:
        part = scale[..., joint]
        x, g = (_tame(rows) for rows in (draws[..., joint] / part, scores[..., joint] * part))
        root = _shrunken_root(x) if rough.all() else _cross_validated_root(x, g)
        metric.dense[:, joint[:, None], joint] = part.mT * root
    return metric


def add_low_rank(metric: Metric, draws: np.ndarray, scores: np.ndarray) -> Metric:
    """Stretch the directions that `metric` fits worst. Half of the rows find them, and the other half measure them."""
    x, g = _tame(metric.whiten(draws)), _tame(metric.whiten_scores(scores))
    half = x.shape[1] // 2
    leading = [np.linalg.svd(rows[:, :half], full_matrices=False)[2][:, :_SPAN] for rows in (x, g)]
    span = np.linalg.qr(np.concatenate(leading, 1).mT)[0]
    root = _geometric_root(_second_moment(x[:, :half] @ span), _second_moment(g[:, :half] @ span), 1e-4)
    directions = span @ np.linalg.svd(root)[0]
    stretch = (
        (_mean_square(x[:, half:] @ directions) + 1e-12) / (_mean_square(g[:, half:] @ directions) + 1e-12)
    ) ** 0.25
    worst = np.argsort(-np.abs(np.log(stretch)), -1)[..., :RANK]
    return metric._replace(
        basis=np.take_along_axis(directions, worst, -1).mT, stretch=np.take_along_axis(stretch, worst, -1)
    )


def _tame(rows: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(rows), -1e50, 1e50)


def _mean_square(rows: np.ndarray) -> np.ndarray:
    return np.einsum("bni,bni->bi", rows, rows)[:, None] / rows.shape[1]


def _second_moment(rows: np.ndarray) -> np.ndarray:
    return rows.mT @ rows / rows.shape[1]


def _ridge_root(moment: np.ndarray, ridge: Array) -> np.ndarray:
    diagonal = np.diagonal(moment, axis1=1, axis2=2)[:, None]
    return np.linalg.cholesky(moment + ridge * np.where(diagonal > 0, diagonal, 1 / ridge) * np.eye(moment.shape[-1]))


def _shrunken_root(x: np.ndarray) -> np.ndarray:
    ridge = (x.shape[2] / x.shape[1]) ** 2
    return _ridge_root(_second_moment(x), max(ridge, 1e-10)) / np.sqrt(1 + ridge)


def _geometric_root(draws_moment: np.ndarray, scores_moment: np.ndarray, ridge: Array) -> np.ndarray:
    """A square root of the geometric mean, from one SVD, so that the condition number is never squared."""
    draws_root = _ridge_root(draws_moment, ridge)
    _, singular, right = np.linalg.svd(_ridge_root(scores_moment, ridge).mT @ draws_root)
    return draws_root @ right.mT / np.sqrt(np.maximum(singular, 1e-15 * singular[:, :1]))[:, None]


def _cross_validated_root(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    """With few rows for its size, the matrix is shrunk by as much as serves held-out rows best."""
    ridge: Array = _RIDGES[0]
    if x.shape[1] < 10 * x.shape[2]:
        split = 3 * x.shape[1] // 4
        fitted = _second_moment(x[:, :split]), _second_moment(g[:, :split])
        losses = []
        for candidate in _RIDGES:
            root = _geometric_root(*fitted, candidate)
            held_out = np.concatenate([x[:, split:] @ np.linalg.inv(root).mT, g[:, split:] @ root], 1)
            losses.append(_mean_square(held_out).sum((1, 2)))
        ridge = np.take(_RIDGES, np.argmin(losses, 0))[:, None, None]
    return _geometric_root(_second_moment(x), _second_moment(g), ridge)
