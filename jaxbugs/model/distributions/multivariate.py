"""Continuous distributions of vectors and matrices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from jax.typing import ArrayLike

from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import POSITIVE, Distribution, Domain, event_shape_of, one_of
from jaxbugs.model.distributions.real_line import LOG_SQRT_TWO_PI
from jaxbugs.model.special import is_traced, log_beta, log_gamma, log_rising, namespace, times_log
from jaxbugs.model.supports import Correlation, Covariance, Shape, ShapeLike, Simplex, Support, Vectors


def _is_covariance(matrix: Array) -> Array | bool:
    # For a traced matrix, the Cholesky factor turns to NaN instead, at no extra cost.
    return True if is_traced(matrix) else Covariance(matrix.shape).contains(matrix)


MATRIX = Domain(Covariance.description, _is_covariance, 2)
_FACTOR = Domain(
    "lower triangular with a positive diagonal",
    lambda x: (x.diagonal(0, -2, -1) > 0).all(-1) & (namespace(x).triu(x, 1) == 0).all((-1, -2)),
    2,
)


def _log_diagonal(factor: Array) -> Array:
    return jnp.log(jnp.diagonal(factor, axis1=-2, axis2=-1)).sum(-1)


def _solve_lower(factor: Array, right: Array) -> Array:
    batch = np.broadcast_shapes(factor.shape[:-2], right.shape[:-2])
    factor, right = (jnp.broadcast_to(matrix, batch + matrix.shape[-2:]) for matrix in (factor, right))
    return jax.lax.linalg.triangular_solve(factor, right, left_side=True, lower=True)


class Dirichlet(Distribution):
    """Shares that sum to 1 along the last axis."""

    domains = {"concentration": Domain("a vector of positive numbers", lambda x: (x > 0).all(-1), 1)}
    event_ndim = 1

    def __init__(self, concentration: ArrayLike, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, event_shape_of(concentration, 1), concentration=concentration)

    @property
    def support(self) -> Simplex:
        return Simplex(self.shape)

    def _constant(self) -> Array:
        return log_gamma(self.concentration.sum(-1)) - log_gamma(self.concentration).sum(-1)

    def _log_prob(self, x: Array) -> Array:
        return self._constant() + times_log(self.concentration - 1, x).sum(-1)

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        return jnp.sum(self._constant() + (self.concentration * self.support.log_constrain(free)).sum(-1))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.dirichlet(key, self.concentration, shape[:-1])

    def _mean(self) -> ArrayLike:
        return self.concentration / self.concentration.sum(-1, keepdims=True)


class Elliptical(Distribution):
    """loc + factor @ z, where subclasses describe a spherical z."""

    domains = {
        "loc": Domain("a vector", None, 1),
        "df": POSITIVE,
        "cov": MATRIX,
        "precision": MATRIX,
        "scale_tril": _FACTOR,
    }
    event_ndim = 1

    def __init__(self, loc: ArrayLike, df: ArrayLike, shape: ShapeLike | None, **matrices: ArrayLike) -> None:
        kind = type(self).__name__
        one_of(kind, **matrices)
        square = event_shape_of(next(matrix for matrix in matrices.values() if matrix is not None), 2)
        if event_shape_of(loc, 1) == ():
            loc = loc * np.ones(square[-1:])
        if square != event_shape_of(loc, 1) * 2:
            raise InputError(f"{kind}'s loc has length {event_shape_of(loc, 1)[0]}, but its matrix is {square}.")
        super().__init__(shape, square[-1:], loc=loc, df=df, **matrices)

    @property
    def support(self) -> Support:
        return Vectors(self.shape)

    def factor(self) -> Array:
        """The lower Cholesky factor of the scale matrix."""
        if "scale_tril" in self.arguments:
            return self.scale_tril
        return jnp.linalg.cholesky(self.cov if "cov" in self.arguments else jnp.linalg.inv(self.precision))

    def _distance_and_log_scale(self, x: Array) -> tuple[Array, Array]:
        offset = x - self.loc
        if "precision" in self.arguments:
            root = jnp.linalg.cholesky(self.precision)
            return jnp.sum((offset[..., None, :] @ root) ** 2, (-1, -2)), -_log_diagonal(root)
        factor = self.factor()
        if factor.ndim == 2:  # one solve serves every vector
            whitened = _solve_lower(factor, offset.reshape(-1, offset.shape[-1]).T).T.reshape(offset.shape)
        else:
            whitened = _solve_lower(factor, offset[..., None])[..., 0]
        return jnp.sum(whitened**2, -1), _log_diagonal(factor)

    def _correlated_normals(self, key: Array, shape: Shape) -> Array:
        return (self.factor() @ jax.random.normal(key, shape)[..., None])[..., 0]


class MultivariateNormal(Elliptical):
    """Mean `loc`, with one of a covariance matrix, its inverse, or its lower Cholesky factor."""

    def __init__(
        self,
        loc: ArrayLike,
        cov: ArrayLike | None = None,
        *,
        precision: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
        shape: ShapeLike | None = None,
    ) -> None:
        super().__init__(loc, None, shape, cov=cov, precision=precision, scale_tril=scale_tril)

    def _log_prob(self, x: Array) -> Array:
        distance, log_scale = self._distance_and_log_scale(x)
        return -0.5 * distance - log_scale - self.shape[-1] * LOG_SQRT_TWO_PI

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.loc + self._correlated_normals(key, shape)

    def _mean(self) -> ArrayLike:
        return self.loc


class MultivariateT(Elliptical):
    """Student's t in several dimensions. `cov` is its scale matrix: the covariance is cov * df / (df - 2)."""

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike,
        cov: ArrayLike | None = None,
        *,
        precision: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
        shape: ShapeLike | None = None,
    ) -> None:
        super().__init__(loc, df, shape, cov=cov, precision=precision, scale_tril=scale_tril)

    def _log_prob(self, x: Array) -> Array:
        distance, log_scale = self._distance_and_log_scale(x)
        half = self.shape[-1] / 2
        constant = log_rising(self.df / 2, half) - half * jnp.log(self.df * np.pi) - log_scale
        return constant - (self.df / 2 + half) * jnp.log1p(distance / self.df)

    def _sample(self, key: Array, shape: Shape) -> Array:
        normal_key, scale_key = jax.random.split(key)
        spread = jnp.sqrt(self.df / jax.random.chisquare(scale_key, self.df, shape[:-1]))
        return self.loc + spread[..., None] * self._correlated_normals(normal_key, shape)

    def _mean(self) -> ArrayLike:
        return jnp.where(self.df[..., None] > 1, self.loc, jnp.nan)


class Wishart(Distribution):
    """Positive-definite matrices with mean `df` * `scale`."""

    domains = {"df": POSITIVE, "scale": MATRIX}
    event_ndim = 2

    def __init__(self, df: ArrayLike, scale: ArrayLike, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, event_shape_of(scale, 2), df=df, scale=scale)
        if not is_traced(self.df) and np.any(self.df <= self.shape[-1] - 1):
            raise InputError(f"Wishart's df must be above {self.shape[-1] - 1} for matrices of this size, not {df}.")

    @property
    def support(self) -> Covariance:
        return Covariance(self.shape)

    def _valid(self) -> Array:
        return self.df > self.shape[-1] - 1

    def _factor_log_prob(self, factor: Array) -> Array:
        order, root = self.shape[-1], jnp.linalg.cholesky(self.scale)
        constant = self.df * (order / 2 * np.log(2) + _log_diagonal(root)) + special.multigammaln(self.df / 2, order)
        trace = jnp.sum(_solve_lower(root, factor) ** 2, (-1, -2))
        return (self.df - order - 1) * _log_diagonal(factor) - trace / 2 - constant

    def _log_prob(self, x: Array) -> Array:
        return self._factor_log_prob(jnp.linalg.cholesky(x))

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        return jnp.sum(self._factor_log_prob(self.support.factor(free))) + self.support.log_jacobian(free)

    def _sample(self, key: Array, shape: Shape) -> Array:
        normal_key, diagonal_key = jax.random.split(key)
        squares = jax.random.chisquare(diagonal_key, self.df[..., None] - np.arange(shape[-1]), shape[:-1])
        bartlett = jnp.tril(jax.random.normal(normal_key, shape), -1) + jnp.sqrt(squares)[..., None] * np.eye(shape[-1])
        factor = jnp.linalg.cholesky(self.scale) @ bartlett
        return factor @ factor.mT

    def _mean(self) -> ArrayLike:
        return self.df[..., None, None] * self.scale


class LKJ(Distribution):
    """`order` x `order` correlation matrices, with density proportional to det ** (concentration - 1)."""

    domains = {"concentration": POSITIVE}
    event_ndim = 2

    def __init__(self, order: int, concentration: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, (int(order), int(order)), concentration=concentration)

    @property
    def support(self) -> Correlation:
        return Correlation(self.shape)

    def _partial_shapes(self) -> Array:
        """The canonical partial correlations are independent symmetric betas on (-1, 1), with these shapes."""
        return self.concentration[..., None] + (self.shape[-1] - 2 - self.support.below[1]) / 2

    def _constant(self) -> Array:
        shapes = self._partial_shapes()
        return -jnp.sum((2 * shapes - 1) * np.log(2) + log_beta(shapes, shapes), -1)

    def _log_prob(self, x: Array) -> Array:
        return self._constant() + 2 * (self.concentration - 1) * _log_diagonal(jnp.linalg.cholesky(x))

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        return jnp.sum(self._constant() + jnp.sum(self._partial_shapes() * Correlation.log_unexplained(free), -1))

    def _sample(self, key: Array, shape: Shape) -> Array:
        support, shapes = Correlation(shape), self._partial_shapes()
        return support.constrain(jnp.arctanh(2 * jax.random.beta(key, shapes, shapes, support.free_shape) - 1))

    def _mean(self) -> ArrayLike:
        return np.eye(self.shape[-1])
