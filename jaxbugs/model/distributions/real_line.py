"""Distributions over all real numbers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from jax.typing import ArrayLike

from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import POSITIVE, REAL, Distribution
from jaxbugs.model.special import beta_cdf, log_rising, log_with_flat_zero, softplus
from jaxbugs.model.supports import Shape, ShapeLike

LOG_SQRT_TWO_PI = 0.5 * np.log(2 * np.pi)


class Flat(Distribution):
    """The improper constant density."""

    def __init__(self, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape)

    def _log_prob(self, x: Array) -> Array:
        return jnp.zeros_like(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        raise InputError("A flat prior is improper and cannot be simulated. Give the parameter a proper prior.")

    def _mean(self) -> ArrayLike:
        return jnp.nan


class _Symmetric(Distribution):
    """loc + scale * z, where subclasses describe a z that is symmetric about zero."""

    domains = {"loc": REAL, "scale": POSITIVE, "df": POSITIVE}

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, loc=loc, scale=scale)

    def stand_in(self) -> tuple[Array, Array]:
        return self.loc, 1 / self.scale**2

    def standardise(self, x: Array) -> Array:
        return (x - self.loc) * (1 / self.scale)  # the reciprocal is often one scalar, and its gradient is cheaper

    def _log_prob(self, x: Array) -> Array:
        return self._standard_log_prob(self.standardise(x)) - jnp.log(self.scale)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale * self._standard_sample(key, shape)

    def _mean(self) -> ArrayLike:
        return self.loc

    def _log_cdf(self, x: Array) -> Array:
        return self._standard_log_cdf(self.standardise(x))

    def _log_sf(self, x: Array) -> Array:
        return self._standard_log_cdf(-self.standardise(x))

    def _standard_log_prob(self, z: Array) -> Array:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Array) -> Array:
        raise NotImplementedError

    def _standard_sample(self, key: Array, shape: Shape) -> Array:
        raise NotImplementedError


class Normal(_Symmetric):
    """Mean `loc` and standard deviation `scale`."""

    def _standard_log_prob(self, z: Array) -> Array:
        return -0.5 * z**2 - LOG_SQRT_TWO_PI

    def _standard_log_cdf(self, z: Array) -> Array:
        return special.log_ndtr(z, series_order=8)

    def _standard_sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.normal(key, shape)


class StudentT(_Symmetric):
    """Student's t with `df` degrees of freedom."""

    def __init__(
        self, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, *, shape: ShapeLike | None = None
    ) -> None:
        Distribution.__init__(self, shape, df=df, loc=loc, scale=scale)

    def _mean(self) -> ArrayLike:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _standard_log_prob(self, z: Array) -> Array:
        constant = log_rising(self.df / 2, 0.5) - 0.5 * jnp.log(self.df * np.pi)
        return constant - (self.df + 1) / 2 * jnp.log1p(z**2 / self.df)

    def _standard_log_cdf(self, z: Array) -> Array:
        # The beta form has no usable slope at zero, where the line through it is exact to rounding.
        central = jnp.abs(z) < 1e-4
        tail = 0.5 * beta_cdf(self.df / 2, 0.5, self.df / (self.df + jnp.where(central, 1.0, z) ** 2))
        line = 0.5 + z * jnp.exp(self._standard_log_prob(jnp.zeros(())))
        return log_with_flat_zero(jnp.where(central, line, jnp.where(z < 0, tail, 1 - tail)))

    def _standard_sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.t(key, self.df, shape)


class Cauchy(_Symmetric):
    """Median `loc` and half-width `scale`."""

    def _mean(self) -> ArrayLike:
        return jnp.nan

    def _standard_log_prob(self, z: Array) -> Array:
        return -np.log(np.pi) - jnp.log1p(z**2)

    def _standard_log_cdf(self, z: Array) -> Array:
        return jnp.log(jnp.arctan2(1.0, -z) / np.pi)

    def _standard_sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.cauchy(key, shape)


class Laplace(_Symmetric):
    """The double exponential, with density exp(-|x - loc| / scale) / (2 scale)."""

    def _standard_log_prob(self, z: Array) -> Array:
        return -jnp.abs(z) - np.log(2)

    def _standard_log_cdf(self, z: Array) -> Array:
        return jnp.where(z < 0, z - np.log(2), jnp.log1p(-0.5 * jnp.exp(-jnp.abs(z))))

    def _standard_sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.laplace(key, shape)


class Logistic(_Symmetric):
    """The distribution whose CDF is the inverse logit of (x - loc) / scale."""

    def _standard_log_prob(self, z: Array) -> Array:
        return z - 2 * softplus(z)

    def _standard_log_cdf(self, z: Array) -> Array:
        return -softplus(-z)

    def _standard_sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.logistic(key, shape)
