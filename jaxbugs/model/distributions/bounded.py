"""Continuous distributions on a half-line or an interval."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from jax.typing import ArrayLike

from jaxbugs.model.distributions.base import POSITIVE, REAL, Distribution
from jaxbugs.model.distributions.real_line import Cauchy, Normal
from jaxbugs.model.distributions.variates import draw_gamma
from jaxbugs.model.special import (
    as_float,
    beta_cdf,
    log_beta,
    log_gamma,
    log_with_flat_zero,
    namespace,
    power_with_flat_zero,
    softplus,
    times_log,
    times_log_complement,
)
from jaxbugs.model.supports import Interval, Shape, ShapeLike, Support


class HalfLine(Distribution):
    domains = {"loc": REAL, "scale": POSITIVE, "concentration": POSITIVE, "rate": POSITIVE}

    @property
    def support(self) -> Support:
        return Interval(0.0, None, self.shape)


class Gamma(HalfLine):
    """Shape `concentration` and `rate`, so that the mean is their ratio."""

    def __init__(self, concentration: ArrayLike, rate: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, concentration=concentration, rate=rate)

    def stand_in(self) -> tuple[Array, Array]:
        return jnp.log(self.concentration / self.rate), self.concentration

    def _constant(self) -> Array:
        return self.concentration * jnp.log(self.rate) - log_gamma(self.concentration)

    def _log_prob(self, x: Array) -> Array:
        return self._constant() + times_log(self.concentration - 1, x) - self.rate * x

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        # A vague gamma has much of its mass where exp(free) underflows.
        return jnp.sum(self._constant() + self.concentration * free - self.rate * value)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_gamma(key, self.concentration, shape) / self.rate

    def _mean(self) -> ArrayLike:
        return self.concentration / self.rate

    def _log_cdf(self, x: Array) -> Array:
        return log_with_flat_zero(special.gammainc(self.concentration, self.rate * x))

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(special.gammaincc(self.concentration, self.rate * x))


class ChiSquared(Gamma):
    """The sum of `df` squared standard normals."""

    def __init__(self, df: ArrayLike, *, shape: ShapeLike | None = None) -> None:
        super().__init__(as_float(df) / 2, 0.5, shape=shape)


class Exponential(HalfLine):
    """Mean 1 / `rate`."""

    def __init__(self, rate: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, rate=rate)

    def _log_prob(self, x: Array) -> Array:
        return jnp.log(self.rate) - self.rate * x

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.exponential(key, shape) / self.rate

    def _mean(self) -> ArrayLike:
        return 1 / self.rate

    def _log_sf(self, x: Array) -> Array:
        return -self.rate * x


class Weibull(HalfLine):
    """Survival function exp(-(x / scale) ** concentration)."""

    def __init__(self, concentration: ArrayLike, scale: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, concentration=concentration, scale=scale)

    def _log_prob(self, x: Array) -> Array:
        hazard = jnp.log(self.concentration / self.scale) + times_log(self.concentration - 1, x / self.scale)
        return hazard + self._log_sf(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.scale * jax.random.exponential(key, shape) ** (1 / self.concentration)

    def _mean(self) -> ArrayLike:
        return self.scale * jnp.exp(log_gamma(1 + 1 / self.concentration))

    def _log_sf(self, x: Array) -> Array:
        return -power_with_flat_zero(x / self.scale, self.concentration)


class LogNormal(HalfLine):
    """The log of the value is normal with mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, loc=loc, scale=scale)

    def _logged(self) -> Normal:
        return Normal(self.loc, self.scale)

    def stand_in(self) -> tuple[Array, Array]:
        return self._logged().stand_in()

    def _log_prob(self, x: Array) -> Array:
        log_x = jnp.log(jnp.where(x > 0, x, 1.0))
        return jnp.where(x > 0, self._logged()._log_prob(log_x) - log_x, -jnp.inf)

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        return jnp.sum(self._logged()._log_prob(free))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jnp.exp(self._logged()._sample(key, shape))

    def _mean(self) -> ArrayLike:
        return jnp.exp(self.loc + self.scale**2 / 2)

    def _log_cdf(self, x: Array) -> Array:
        return self._logged()._log_cdf(jnp.log(x))

    def _log_sf(self, x: Array) -> Array:
        return self._logged()._log_sf(jnp.log(x))


class _Folded(HalfLine):
    """The absolute value of a symmetric distribution centred on zero."""

    whole: type[Normal | Cauchy]
    mean_over_scale: float

    def __init__(self, scale: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, scale=scale)

    def _log_prob(self, x: Array) -> Array:
        return np.log(2) + self.whole(0.0, self.scale)._log_prob(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jnp.abs(self.whole(0.0, self.scale)._sample(key, shape))

    def _mean(self) -> ArrayLike:
        return self.scale * self.mean_over_scale

    def _log_sf(self, x: Array) -> Array:
        return np.log(2) + self.whole(0.0, self.scale)._log_sf(x)


class HalfNormal(_Folded):
    """The absolute value of a normal with mean 0 and standard deviation `scale`."""

    whole = Normal
    mean_over_scale = np.sqrt(2 / np.pi)


class HalfCauchy(_Folded):
    """The absolute value of a Cauchy centred on 0. Its median is `scale`."""

    whole = Cauchy
    mean_over_scale = np.inf


class Pareto(HalfLine):
    """Survival function (scale / x) ** concentration, for x above `scale`."""

    def __init__(self, concentration: ArrayLike, scale: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, concentration=concentration, scale=scale)

    @property
    def support(self) -> Support:
        return Interval(self.scale, None, self.shape)

    def _log_prob(self, x: Array) -> Array:
        return jnp.log(self.concentration / x) + self._log_sf(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.scale * jax.random.pareto(key, self.concentration, shape)

    def _mean(self) -> ArrayLike:
        return self.concentration * self.scale / jnp.maximum(self.concentration - 1, 0)

    def _log_sf(self, x: Array) -> Array:
        return self.concentration * jnp.log(self.scale / x)


class Uniform(Distribution):
    """Constant density between `lower` and `upper`."""

    domains = {"lower": REAL, "upper": REAL}

    def __init__(self, lower: ArrayLike = 0.0, upper: ArrayLike = 1.0, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, lower=lower, upper=upper)

    @property
    def support(self) -> Support:
        return Interval(self.lower, self.upper, self.shape)

    def has_valid_arguments(self) -> Array:
        return namespace(self.lower, self.upper).asarray(self.lower <= self.upper)

    def _log_prob(self, x: Array) -> Array:
        return -jnp.log(self.upper - self.lower)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.uniform(key, shape, minval=self.lower, maxval=self.upper)

    def _mean(self) -> ArrayLike:
        return (self.lower + self.upper) / 2

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero((self.upper - x) / (self.upper - self.lower))


class Beta(Distribution):
    """Density proportional to x ** (a - 1) * (1 - x) ** (b - 1)."""

    domains = {"a": POSITIVE, "b": POSITIVE}

    def __init__(self, a: ArrayLike, b: ArrayLike, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, a=a, b=b)

    @property
    def support(self) -> Support:
        return Interval(0.0, 1.0, self.shape)

    def stand_in(self) -> tuple[Array, Array]:
        return jnp.log(self.a / self.b), self.a * self.b / (self.a + self.b)

    def _log_prob(self, x: Array) -> Array:
        return times_log(self.a - 1, x) + times_log_complement(self.b - 1, x) - log_beta(self.a, self.b)

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        # 1 - value rounds to zero long before the density does.
        return jnp.sum(-self.a * softplus(-free) - self.b * softplus(free) - log_beta(self.a, self.b))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.beta(key, self.a, self.b, shape)

    def _mean(self) -> ArrayLike:
        return self.a / (self.a + self.b)

    def _log_cdf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(self.a, self.b, x))

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(self.b, self.a, 1 - x))
