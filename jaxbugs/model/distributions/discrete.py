"""Distributions of counts and categories. Each takes its parameter on the link scale too, which is faster."""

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
    PROBABILITY,
    REAL,
    VECTOR,
    WEIGHTS,
    Distribution,
    event_shape_of,
    one_of,
)
from jaxbugs.model.distributions.variates import draw_binomial, draw_gamma, draw_multinomial, draw_poisson
from jaxbugs.model.special import (
    as_float,
    beta_cdf,
    log_gamma,
    log_rising,
    log_with_flat_zero,
    sigmoid,
    softplus,
    times,
    times_log,
    times_log_complement,
)
from jaxbugs.model.supports import CountVectors, Integers, Shape, ShapeLike, Support

_MANY_CATEGORIES = 32


class Poisson(Distribution):
    """Counts with mean `rate`, or exp(`log_rate`). A fractional count is used as it is."""

    domains = {"rate": NON_NEGATIVE, "log_rate": REAL}

    def __init__(
        self, rate: ArrayLike | None = None, *, log_rate: ArrayLike | None = None, shape: ShapeLike | None = None
    ) -> None:
        one_of("Poisson", rate=rate, log_rate=log_rate)
        super().__init__(shape, rate=rate, log_rate=log_rate)

    @property
    def support(self) -> Support:
        return Integers(0, None, self.shape, fractions=True)

    def _log_prob(self, x: Array) -> Array:
        events = times_log(x, self.rate) if "rate" in self.arguments else times(x, self.log_rate)
        return events - self._mean() - log_gamma(x + 1)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_poisson(key, as_float(self._mean()), shape)

    def _mean(self) -> ArrayLike:
        return self.rate if "rate" in self.arguments else jnp.exp(self.log_rate)

    def _log_cdf(self, x: Array) -> Array:
        return log_with_flat_zero(special.gammaincc(x + 1, self._mean()))

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(special.gammainc(x + 1, self._mean()))


class NegativeBinomial(Distribution):
    """Counts with the given `mean`, or exp(`log_mean`), and variance mean + mean ** 2 / size."""

    domains = {"mu": NON_NEGATIVE, "log_mean": REAL, "size": POSITIVE}

    def __init__(
        self,
        mean: ArrayLike | None = None,
        size: ArrayLike | None = None,
        *,
        log_mean: ArrayLike | None = None,
        shape: ShapeLike | None = None,
    ) -> None:
        one_of("NegativeBinomial", mean=mean, log_mean=log_mean)
        one_of("NegativeBinomial", size=size)
        super().__init__(shape, mu=mean, log_mean=log_mean, size=size)

    @property
    def support(self) -> Support:
        return Integers(0, None, self.shape)

    def _log_prob(self, x: Array) -> Array:
        events = times_log(x, self.mu) if "mu" in self.arguments else times(x, self.log_mean)
        # In this form each term tends to its Poisson limit as the size grows, with nothing left to cancel.
        ways = log_rising(self.size, x) - x * jnp.log(self.size) - log_gamma(x + 1)
        return ways + events - (x + self.size) * jnp.log1p(self._mean() * (1 / self.size))

    def _sample(self, key: Array, shape: Shape) -> Array:
        rate_key, count_key = jax.random.split(key)
        return draw_poisson(count_key, draw_gamma(rate_key, self.size, shape) * self._mean() / self.size, shape)

    def _mean(self) -> ArrayLike:
        return self.mu if "mu" in self.arguments else jnp.exp(self.log_mean)

    def _log_cdf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(self.size, x + 1, self.size / (self.size + self._mean())))

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(x + 1, self.size, self._mean() / (self.size + self._mean())))


class Binomial(Distribution):
    """Successes in `n` trials, each with probability `probs`, or log odds `logits`."""

    domains = {"n": COUNT, "probs": PROBABILITY, "logits": REAL}

    def __init__(
        self,
        n: ArrayLike,
        probs: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        shape: ShapeLike | None = None,
    ) -> None:
        one_of(type(self).__name__, probs=probs, logits=logits)
        super().__init__(shape, n=n, probs=probs, logits=logits)

    @property
    def support(self) -> Support:
        return Integers(0, self.n, self.shape)

    def _chance(self, of_success: bool = True) -> Array:
        if "probs" in self.arguments:
            return self.probs if of_success else 1 - self.probs
        return sigmoid(self.logits if of_success else -self.logits)

    def _log_sequence(self, x: Array) -> Array:
        """The log probability of one particular order of x successes."""
        if "probs" in self.arguments:
            return times_log(x, self.probs) + times_log_complement(self.n - x, self.probs)
        return -times(x, softplus(-self.logits)) - times(self.n - x, softplus(self.logits))

    def _log_prob(self, x: Array) -> Array:
        fewer = jnp.minimum(x, self.n - x)
        return log_rising(self.n - fewer + 1, fewer) - log_gamma(fewer + 1) + self._log_sequence(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_binomial(key, self.n, self._chance(), shape)

    def _mean(self) -> ArrayLike:
        return self.n * self._chance()

    def _log_cdf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(jnp.maximum(self.n - x, 1), x + 1, self._chance(of_success=False)))

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(beta_cdf(x + 1, jnp.maximum(self.n - x, 1), self._chance()))


class Bernoulli(Binomial):
    """1 with probability `probs`, or log odds `logits`; otherwise 0."""

    def __init__(
        self, probs: ArrayLike | None = None, *, logits: ArrayLike | None = None, shape: ShapeLike | None = None
    ) -> None:
        super().__init__(1, probs, logits=logits, shape=shape)

    def _log_prob(self, x: Array) -> Array:
        if "probs" in self.arguments:
            return log_with_flat_zero(jnp.where(x == 1, self.probs, 1 - self.probs))
        return -softplus((1 - 2 * x) * self.logits)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.bernoulli(key, self._chance(), shape)


class BetaBinomial(Distribution):
    """Successes in `n` trials, whose common probability is Beta(`a`, `b`)."""

    domains = {"n": COUNT, "a": POSITIVE, "b": POSITIVE}

    def __init__(self, n: ArrayLike, a: ArrayLike, b: ArrayLike, *, shape: ShapeLike | None = None) -> None:
        super().__init__(shape, n=n, a=a, b=b)

    @property
    def support(self) -> Support:
        return Integers(0, self.n, self.shape)

    def _log_prob(self, x: Array) -> Array:
        return _log_beta_binomial(x, self.n, self.a, self.b)

    def _sample(self, key: Array, shape: Shape) -> Array:
        probability_key, count_key = jax.random.split(key)
        return draw_binomial(count_key, self.n, jax.random.beta(probability_key, self.a, self.b, shape), shape)

    def _mean(self) -> Array:
        return self.n * self.a / (self.a + self.b)

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(_beta_binomial_tail(*jnp.broadcast_arrays(x, self.n, self.a, self.b)))


def _log_beta_binomial(x: Array, n: Array, a: Array, b: Array) -> Array:
    """In rising factorials, which stay precise while large a and b take it to the binomial."""
    ways = log_gamma(n + 1) - log_gamma(x + 1) - log_gamma(n - x + 1)
    return ways + log_rising(a, x) + log_rising(b, n - x) - log_rising(a + b, n)


def _sum_of_tail(x: Array, n: Array, a: Array, b: Array) -> Array:
    """P(X > x), term by term."""

    def add(step: Array, total: Array) -> Array:
        count = x + step
        return total + jnp.where(count <= n, jnp.exp(_log_beta_binomial(jnp.minimum(count, n), n, a, b)), 0.0)

    return jax.lax.fori_loop(1, jnp.nanmax(n - x).astype(int) + 1, add, jnp.zeros(x.shape))


# A loop whose length depends on the data can be differentiated only forwards.
_beta_binomial_tail = jax.custom_jvp(_sum_of_tail)
_beta_binomial_tail.defjvps(
    None,
    None,
    lambda tangent, _, x, n, a, b: tangent * jax.jvp(lambda a: _sum_of_tail(x, n, a, b), (a,), (jnp.ones_like(a),))[1],
    lambda tangent, _, x, n, a, b: tangent * jax.jvp(lambda b: _sum_of_tail(x, n, a, b), (b,), (jnp.ones_like(b),))[1],
)


class _Weighted(Distribution):
    domains = {"n": COUNT, "probs": WEIGHTS, "logits": VECTOR}

    def _chances(self) -> Array:
        if "probs" in self.arguments:
            total = self.probs.sum(-1, keepdims=True)
            return self.probs * (1 / jnp.where(total > 0, total, 1.0))
        return jax.nn.softmax(self.logits)

    def _log_sequence(self, counts: Array) -> Array:
        if "probs" in self.arguments:
            return times_log(counts, self._chances()).sum(-1)
        return times(counts, jax.nn.log_softmax(self.logits)).sum(-1)


class Categorical(_Weighted):
    """A category from 0 to k - 1, with weights `probs` or log weights `logits` along the last axis."""

    first = 0

    def __init__(
        self, probs: ArrayLike | None = None, *, logits: ArrayLike | None = None, shape: ShapeLike | None = None
    ) -> None:
        one_of("Categorical", probs=probs, logits=logits)
        super().__init__(shape, probs=probs, logits=logits)
        self.categories = self.first + np.arange(next(iter(self.arguments.values())).shape[-1], dtype=float)

    @property
    def support(self) -> Support:
        return Integers(self.first, self.categories[-1], self.shape)

    def _log_prob(self, x: Array) -> Array:
        if len(self.categories) > _MANY_CATEGORIES:
            return self._looked_up(x)
        chosen = x[..., None] == self.categories
        if "probs" in self.arguments and self.probs.size > x.size:  # then choosing first takes fewer logs
            return log_with_flat_zero(jnp.where(chosen, self._chances(), 0.0).sum(-1))
        return self._log_sequence(chosen.astype(float))

    def _looked_up(self, x: Array) -> Array:
        """In time that does not grow with the number of categories, as for the pixels of a map."""
        has_logits = "logits" in self.arguments
        table = jax.nn.log_softmax(self.logits) if has_logits else jnp.asarray(self._chances())
        place = jnp.asarray(x - self.first).astype(int)[..., None]
        rank = max(table.ndim, place.ndim)
        table, place = (array.reshape((1,) * (rank - array.ndim) + array.shape) for array in (table, place))
        chosen = jnp.take_along_axis(table, place, -1, mode="clip")[..., 0]
        return chosen if has_logits else log_with_flat_zero(chosen)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.first + jax.random.categorical(key, jnp.log(self._chances()), shape=shape)

    def _mean(self) -> ArrayLike:
        return self._chances() @ self.categories

    def _log_sf(self, x: Array) -> Array:
        return log_with_flat_zero(jnp.sum(self._chances() * (self.categories > x[..., None]), -1))


class Multinomial(_Weighted):
    """Counts of each category in `n` trials, along the last axis."""

    event_ndim = 1

    def __init__(
        self,
        n: ArrayLike,
        probs: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        shape: ShapeLike | None = None,
    ) -> None:
        one_of("Multinomial", probs=probs, logits=logits)
        weights = logits if probs is None else probs
        super().__init__(shape, event_shape_of(weights, 1), n=n, probs=probs, logits=logits)

    @property
    def support(self) -> Support:
        return CountVectors(self.n, self.shape)

    def _log_prob(self, x: Array) -> Array:
        return log_gamma(self.n + 1) - log_gamma(x + 1).sum(-1) + self._log_sequence(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_multinomial(key, self.n, self._chances(), shape)

    def _mean(self) -> ArrayLike:
        return self.n[..., None] * self._chances()
