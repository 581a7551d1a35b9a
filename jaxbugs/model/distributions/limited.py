"""Truncation and censoring of any scalar distribution that has a distribution function."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import REAL, Distribution
from jaxbugs.model.special import namespace
from jaxbugs.model.supports import Integers, Interval, Shape, ShapeLike, as_bound

_BISECTIONS = 64
_FREE_RANGE = 700.0  # exp of this is near the largest float
_SUM_TERMS = 2048


class _Limited(Distribution):
    domains = {"lower": REAL, "upper": REAL}

    def __init__(
        self,
        base: Distribution,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        shape: ShapeLike | None = None,
    ) -> None:
        if not isinstance(base, Distribution) or base.event_ndim:
            raise InputError(f"{type(self).__name__} needs a scalar distribution from jaxbugs.dist, not {base!r}.")
        super().__init__(shape, lower=as_bound(lower), upper=as_bound(upper))
        if shape is None:
            self.shape = np.broadcast_shapes(self.shape, base.shape)
        if not self.describes(base.shape, self.shape):
            raise InputError(f"A distribution of shape {base.shape} does not fit the shape {self.shape}.")
        self.base = base

    @property
    def limits(self) -> tuple[Array | None, Array | None]:
        return self.arguments.get("lower"), self.arguments.get("upper")

    @property
    def support(self) -> Interval:
        lower, upper = self.limits
        whole = self.base.support
        if isinstance(whole, Interval):
            lower, upper = _tighter("maximum", lower, whole.lower), _tighter("minimum", upper, whole.upper)
        if whole.is_discrete:
            return Integers(namespace(lower).ceil(lower), upper, self.shape)
        return Interval(lower, upper, self.shape)

    def detach(self, unused: Array) -> Self:
        detached = super().detach(unused)
        detached.base = self.base.detach(unused)
        return detached

    def _valid(self) -> Array | bool:
        return self.base._valid()

    def has_valid_arguments(self) -> Array:
        is_valid = super().has_valid_arguments() & self.base.has_valid_arguments()
        support = self.support
        if support.lower is None or support.upper is None:
            return is_valid
        return is_valid & (support.lower <= support.upper)

    def quantile(self, below: Array | float, above: Array | float) -> Array:
        """The value with these two tail probabilities, by bisection on the unconstrained scale."""
        support = self.support
        line = Interval(support.lower - 1, None, self.shape) if support.is_discrete else support
        unbounded = line.lower is None and line.upper is None
        direction = -1 if line.lower is None and not unbounded else 1

        def value_at(free: Array) -> Array:
            return jnp.sinh(free) if unbounded else line.constrain(direction * free)

        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (bracket[0] + bracket[1]) / 2
            value = value_at(middle)
            reached = jnp.where(
                below < 0.5, self.log_cdf(value) >= jnp.log(below), self.log_sf(value) <= jnp.log(above)
            )
            return jnp.where(reached, bracket[0], middle), jnp.where(reached, middle, bracket[1])

        edge = jnp.full(np.broadcast_shapes(jnp.shape(below), self.shape), _FREE_RANGE)
        value = value_at(jax.lax.fori_loop(0, _BISECTIONS, halve, (-edge, edge))[1])
        return jnp.round(value) if support.is_discrete else value

    def _mean(self) -> ArrayLike:
        if self.support.is_discrete:
            # The sum of the survival function, which is exact unless the range needs a stride above 1.
            first, last = self.quantile(1e-12, 1.0), self.quantile(1.0, 1e-12)
            stride = jnp.ceil((last - first + 1) / _SUM_TERMS)

            def add(term: Array, total: Array) -> Array:
                return total + stride * jnp.exp(self.log_sf(first + (term + 0.5) * stride))

            return jax.lax.fori_loop(0, _SUM_TERMS, add, first)
        return self._continuous_mean()

    def _continuous_mean(self) -> Array:
        raise NotImplementedError


class Truncated(_Limited):
    """`base` given that it lies between `lower` and `upper`, ends included. The density is renormalised."""

    def stand_in(self) -> tuple[Array, Array] | None:
        """The base's, where a trimmed tail leaves the unconstrained scale much as it was."""
        own, whole = self.support, self.base.support
        if not isinstance(whole, Interval) or whole.upper is None or (stand_in := self.base.stand_in()) is None:
            return None
        inner = jnp.clip((whole.constrain(stand_in[0]) - own.lower) / (own.upper - own.lower), 1e-3, 1 - 1e-3)
        return jnp.log(inner / (1 - inner)), stand_in[1]

    def _log_prob(self, x: Array) -> Array:
        return self.base._log_prob(x) - self.base.log_mass(*self.limits)

    def _sample(self, key: Array, shape: Shape) -> Array:
        share = jax.random.uniform(key, shape, minval=np.finfo(float).tiny)
        return self.quantile(share, 1 - share)

    def _continuous_mean(self) -> Array:
        # The integral of the quantile function by the tanh-sinh rule, which copes with its infinite ends.
        nodes = np.arange(-24, 25).reshape(-1, *(1,) * len(self.shape)) / 8
        below, above = (1 / (1 + np.exp(sign * np.pi * np.sinh(nodes))) for sign in (-1, 1))
        weights = np.cosh(nodes) * below * above
        mean = jnp.sum(weights / weights.sum() * self.quantile(below, above), 0)
        bounded = self.support.lower is not None and self.support.upper is not None
        return mean if bounded else jnp.where(jnp.isfinite(self.base.mean), mean, self.base.mean)

    def _log_cdf(self, x: Array) -> Array:
        return self.base.log_mass(self.limits[0], x) - self.base.log_mass(*self.limits)

    def _log_sf(self, x: Array) -> Array:
        beyond = x + 1 if self.support.is_discrete else x
        return self.base.log_mass(beyond, self.limits[1]) - self.base.log_mass(*self.limits)


class Censored(_Limited):
    """`base`, recorded as the bound whenever it falls beyond one. A value on a bound gets the whole tail's mass."""

    def _log_prob(self, x: Array) -> Array:
        lower, upper = self.limits
        density = self.base._log_prob(x)
        # The tails are taken at x, which equals the bound where they count and is finite where they do not.
        if lower is not None:
            density = jnp.where(x <= lower, self.base.detach(x > lower).log_mass(None, x), density)
        if upper is not None:
            density = jnp.where(x >= upper, self.base.detach(x < upper).log_mass(x, None), density)
        return density

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        raise InputError("Censored describes how data were recorded, and cannot be a prior. Did you mean Truncated?")

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jnp.clip(self.base._sample(key, shape), *self.limits)

    def _continuous_mean(self) -> Array:
        lower, upper = self.limits
        mean = jnp.exp(self.base.log_mass(lower, upper)) * Truncated(self.base, lower, upper).mean
        for bound, log_tail in ((lower, self.base.log_cdf), (upper, self.base.log_sf)):
            if bound is not None:
                mean = mean + jnp.where(jnp.isfinite(bound), bound, 0) * jnp.exp(log_tail(bound))
        return mean

    def _log_cdf(self, x: Array) -> Array:
        return self.base.log_cdf(x)

    def _log_sf(self, x: Array) -> Array:
        return self.base.log_sf(x)


def _tighter(extreme: str, first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return second if first is None else first
    return getattr(namespace(first, second), extreme)(first, second)
