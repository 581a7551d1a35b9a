"""Distributions that JAGS or OpenBUGS has, and that few models need."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from jax.typing import ArrayLike

from jaxbugs.model.distributions.base import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    VECTOR,
    WEIGHTS,
    Distribution,
    event_shape_of,
)
from jaxbugs.model.distributions.bounded import ChiSquared, Gamma, HalfLine
from jaxbugs.model.distributions.discrete import Poisson
from jaxbugs.model.distributions.real_line import Normal, StudentT
from jaxbugs.model.distributions.variates import draw_gamma, draw_poisson
from jaxbugs.model.special import beta_cdf, log_beta, log_gamma, log_with_flat_zero, power_with_flat_zero, times_log
from jaxbugs.model.supports import CountVectors, Integers, Shape, Support

_OFFSETS = np.arange(-80.0, 81.0)  # of the terms of a sum or an integral, about the largest


class F(HalfLine):
    """The ratio of two chi-squared variables, each over its degrees of freedom."""

    domains = {"n": POSITIVE, "m": POSITIVE}

    def __init__(self, n: ArrayLike, m: ArrayLike) -> None:
        super().__init__(n=n, m=m)

    def _log_prob(self, x: Array) -> Array:
        a, b, ratio = self.n / 2, self.m / 2, self.n / self.m
        return a * jnp.log(ratio) + times_log(a - 1, x) - (a + b) * jnp.log1p(ratio * x) - log_beta(a, b)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.f(key, self.n, self.m, shape)

    def _mean(self) -> ArrayLike:
        return self.m / jnp.maximum(self.m - 2, 0)

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(self.m / 2, self.n / 2, self.m / (self.m + self.n * x)))


class GeneralisedGamma(HalfLine):
    """(rate * x) ** power is gamma with this concentration."""

    domains = {"concentration": POSITIVE, "rate": POSITIVE, "power": POSITIVE}

    def __init__(self, concentration: ArrayLike, rate: ArrayLike, power: ArrayLike) -> None:
        super().__init__(concentration=concentration, rate=rate, power=power)

    def _log_prob(self, x: Array) -> Array:
        scaled, constant = self.rate * x, jnp.log(self.power * self.rate) - log_gamma(self.concentration)
        return (
            constant + times_log(self.power * self.concentration - 1, scaled) - power_with_flat_zero(scaled, self.power)
        )

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_gamma(key, self.concentration, shape) ** (1 / self.power) / self.rate

    def _mean(self) -> ArrayLike:
        return jnp.exp(log_gamma(self.concentration + 1 / self.power) - log_gamma(self.concentration)) / self.rate

    def _log_sf(self, x: Array) -> Array:
        return Gamma(self.concentration)._log_sf((self.rate * x) ** self.power)


class ScaledGamma(HalfLine):
    """The precision whose standard deviation is half-t with this scale."""

    domains = {"scale": POSITIVE, "df": POSITIVE}

    def __init__(self, scale: ArrayLike, df: ArrayLike) -> None:
        super().__init__(scale=scale, df=df)

    def _whole(self) -> StudentT:
        return StudentT(self.df, 0.0, self.scale)

    def _log_prob(self, x: Array) -> Array:
        positive = jnp.where(x > 0, x, 1.0)
        return jnp.where(x > 0, self._whole()._log_prob(positive**-0.5) - 1.5 * jnp.log(positive), -jnp.inf)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self._whole()._sample(key, shape) ** -2

    def _mean(self) -> ArrayLike:
        return jnp.inf

    def _log_cdf(self, x: Array) -> Array:
        return np.log(2) + self._whole()._log_sf(x**-0.5)

    def _log_sf(self, x: Array) -> Array:
        return jnp.log1p(-jnp.exp(self._log_cdf(x)))


class NoncentralChiSquared(HalfLine):
    """Chi-squared with df + 2 j degrees of freedom, where j is Poisson with mean `shift` / 2."""

    domains = {"df": POSITIVE, "shift": NON_NEGATIVE}

    def __init__(self, df: ArrayLike, shift: ArrayLike) -> None:
        super().__init__(df=df, shift=shift)

    def _mixture(self, centre: Array) -> tuple[Array, ChiSquared]:
        """Log weights and components about j = `centre`. Terms that change slowly can be sampled with a stride."""
        centre = jax.lax.stop_gradient(jnp.round(centre))[..., None]
        stride = jnp.ceil(jnp.sqrt(centre + 1) / 8)
        turns = centre + stride * _OFFSETS
        weights = Poisson(self.shift[..., None] / 2).log_prob(turns) + jnp.log(stride)
        return weights, ChiSquared(self.df[..., None] + 2 * jnp.maximum(turns, 0))

    def _log_prob(self, x: Array) -> Array:
        positive = jnp.where(x > 0, x, 1.0)
        weights, parts = self._mixture((jnp.sqrt(self.df**2 / 4 + self.shift * positive) - self.df / 2) / 2)
        at_zero = ChiSquared(self.df)._log_prob(jnp.zeros(())) - self.shift / 2  # only j = 0 counts there
        return jnp.where(x > 0, special.logsumexp(weights + parts._log_prob(positive[..., None]), -1), at_zero)

    def _log_sf(self, x: Array) -> Array:
        weights, parts = self._mixture(self.shift / 2)
        return log_with_flat_zero(
            jnp.sum(jnp.exp(weights) * special.gammaincc(parts.concentration, x[..., None] / 2), -1)
        )

    def _sample(self, key: Array, shape: Shape) -> Array:
        count_key, key = jax.random.split(key)
        return 2 * draw_gamma(key, self.df / 2 + draw_poisson(count_key, self.shift / 2, shape), shape)

    def _mean(self) -> ArrayLike:
        return self.df + self.shift


class NoncentralT(Distribution):
    """A normal over s, where df * s ** 2 is chi-squared."""

    domains = {"loc": REAL, "scale": POSITIVE, "df": POSITIVE}

    def __init__(self, loc: ArrayLike, scale: ArrayLike, df: ArrayLike) -> None:
        super().__init__(loc=loc, scale=scale, df=df)

    def _mixture(self, mode: Array, curvature: Array) -> tuple[Array, Normal]:
        """Log weights and components, by the trapezoid rule in log s, with wider steps in its long left tail."""
        mode, width = (jax.lax.stop_gradient(array)[..., None] for array in (mode, curvature**-0.5))
        grid = _OFFSETS / 8
        s = mode * jnp.exp(width * (grid + (1 - np.exp(-grid / 2.5)) / 2))
        steps = width * (1 + np.exp(-grid / 2.5) / 5) / 8
        half = self.df[..., None] / 2
        weights = Gamma(half, half)._log_prob(s**2) + jnp.log(2 * s**2 * steps)
        return weights, Normal(self.loc[..., None] / s, self.scale[..., None] / s)

    def _log_prob(self, x: Array) -> Array:
        square, cross = self.df + (x / self.scale) ** 2, x * self.loc / self.scale**2
        mode = (cross + jnp.sqrt(cross**2 + 4 * square * (self.df + 1))) / (2 * square)
        weights, parts = self._mixture(mode, square * mode**2 + self.df + 1)
        return special.logsumexp(weights + parts._log_prob(x[..., None]), -1)

    def _log_sf(self, x: Array) -> Array:
        weights, parts = self._mixture(jnp.ones(()), 2 * self.df)
        return special.logsumexp(weights + parts._log_sf(x[..., None]), -1)

    def _sample(self, key: Array, shape: Shape) -> Array:
        normal_key, key = jax.random.split(key)
        spread = jnp.sqrt(2 * draw_gamma(key, self.df / 2, shape) / self.df)
        return Normal(self.loc, self.scale)._sample(normal_key, shape) / spread

    def _mean(self) -> ArrayLike:
        ratio = jnp.exp(log_gamma((self.df - 1) / 2) - log_gamma(self.df / 2))
        return jnp.where(self.df > 1, self.loc * jnp.sqrt(self.df / 2) * ratio, jnp.nan)


class Hypergeometric(Distribution):
    """Fisher's: the white balls among `drawn`, with these `odds` for white. `counts` lists all possible values."""

    domains = {"white": COUNT, "black": COUNT, "drawn": COUNT, "odds": POSITIVE, "counts": VECTOR}

    def __init__(
        self, white: ArrayLike, black: ArrayLike, drawn: ArrayLike, odds: ArrayLike, counts: ArrayLike
    ) -> None:
        super().__init__(white=white, black=black, drawn=drawn, odds=odds, counts=counts)

    @property
    def support(self) -> Support:
        return Integers(jnp.maximum(self.drawn - self.black, 0), jnp.minimum(self.white, self.drawn), self.shape)

    def _log_chances(self) -> Array:
        white, black, drawn, odds = (array[..., None] for array in (self.white, self.black, self.drawn, self.odds))
        cells = self.counts, white - self.counts, drawn - self.counts, black - drawn + self.counts
        ways = -sum(jnp.where(cell >= 0, log_gamma(jnp.maximum(cell, 0) + 1), jnp.inf) for cell in cells)
        return jax.nn.log_softmax(ways + self.counts * jnp.log(odds))

    def _log_prob(self, x: Array) -> Array:
        return jnp.where(x[..., None] == self.counts, self._log_chances(), 0).sum(-1)

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(jnp.sum(jnp.exp(self._log_chances()) * (self.counts > x[..., None]), -1))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.categorical(key, self._log_chances(), shape=shape)

    def _mean(self) -> ArrayLike:
        return jnp.sum(jnp.exp(self._log_chances()) * self.counts, -1)


class Subset(Distribution):
    """Indicators of `size` items, where a set's probability is proportional to the product of its weights."""

    domains = {"weights": WEIGHTS, "size": COUNT}
    event_ndim = 1

    def __init__(self, weights: ArrayLike, size: ArrayLike) -> None:
        super().__init__(None, event_shape_of(weights, 1), weights=weights, size=size)

    @property
    def support(self) -> Support:
        return CountVectors(self.size, self.shape)

    def _totals(self, weights: Array) -> Array:
        """(..., item, k): the total weight of the sets of k among the items up to this one."""

        def add(totals: Array, weight: Array) -> tuple[Array, Array]:
            totals = totals.at[..., 1:].add(weight[..., None] * totals[..., :-1])
            return totals, totals

        empty = jnp.zeros((*weights.shape[:-1], weights.shape[-1] + 1)).at[..., 0].set(1)
        return jnp.moveaxis(jax.lax.scan(add, empty, jnp.moveaxis(weights, -1, 0))[1], 0, -2)

    def _scaled(self) -> Array:
        return jnp.asarray(self.weights / self.weights.mean(-1, keepdims=True))

    def _log_total(self, weights: Array) -> Array:
        chosen = self.size[..., None] == np.arange(self.shape[-1] + 1)
        return jnp.log(jnp.sum(self._totals(weights)[..., -1, :] * chosen, -1))

    def _log_prob(self, x: Array) -> Array:
        return jnp.where((x <= 1).all(-1), times_log(x, self._scaled()).sum(-1), -jnp.inf) - self._log_total(
            self._scaled()
        )

    def _sample(self, key: Array, shape: Shape) -> Array:
        def choose(left: Array, item: tuple[Array, ...]) -> tuple[Array, Array]:
            totals, earlier, share = item
            with_it, without = (jnp.take_along_axis(array, left[..., None], -1)[..., 0] for array in (totals, earlier))
            taken = share * with_it >= without
            return left - taken, taken

        totals = jnp.moveaxis(self._totals(jnp.broadcast_to(self._scaled(), shape)), -2, 0)
        earlier = jnp.concatenate([jnp.zeros_like(totals[:1]).at[..., 0].set(1), totals[:-1]])
        left, shares = jnp.broadcast_to(self.size, shape[:-1]).astype(int), jax.random.uniform(key, totals.shape[:-1])
        return jnp.moveaxis(jax.lax.scan(choose, left, (totals, earlier, shares), reverse=True)[1], 0, -1)

    def _mean(self) -> ArrayLike:
        weights = jnp.broadcast_to(self._scaled(), self.shape)
        return weights * jax.grad(lambda weights: self._log_total(weights).sum())(weights)
