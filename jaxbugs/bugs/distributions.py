"""Distributions that exist for the sake of the BUGS language's own constructs."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import POSITIVE, REAL, Distribution
from jaxbugs.model.distributions.discrete import Categorical
from jaxbugs.model.distributions.limited import Truncated
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Integers, Interval, Ordered, Shape, Support, Vectors


class CategoricalFromOne(Categorical):
    first = 1


class Restricted(Truncated):
    """`base` between two bounds, but not renormalised: censoring, or a truncation whose constant does not matter."""

    def _log_prob(self, x: Array) -> Array:
        return self.base._log_prob(x)


class Exact(Distribution):
    """All the mass on one value."""

    domains = {"value": REAL}

    def __init__(self, value: Array) -> None:
        super().__init__(value=value)

    def _log_prob(self, x: Array) -> Array:
        return jnp.where(abs(x - self.value) < 1e-8, 0.0, -jnp.inf)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jnp.broadcast_to(self.value, shape)

    def _mean(self) -> Array:
        return self.value


class OrderedWithin(Ordered):
    def __init__(self, interval: Interval) -> None:
        super().__init__(interval.shape)
        self.interval = interval

    def constrain(self, free: Array) -> Array:
        return jnp.sort(self.interval.constrain(super().constrain(free)))

    def log_jacobian(self, free: Array) -> Array:
        return super().log_jacobian(free) + self.interval.log_jacobian(super().constrain(free))

    def unconstrain(self, value: Array) -> Array:
        return super().unconstrain(jnp.sort(self.interval.unconstrain(value)))


class SumsToZero(Vectors):
    """By a reflection, which keeps lengths."""

    description = "a vector that sums to 0"

    @property
    def free_shape(self) -> Shape:
        return (*self.shape[:-1], self.shape[-1] - 1)

    def constrain(self, free: Array) -> Array:
        total, root = free.sum(-1, keepdims=True), np.sqrt(self.shape[-1])
        return jnp.concatenate([free - total / (root * (root + 1)), -total / root], -1)

    def unconstrain(self, value: Array) -> Array:
        value = value - value.mean(-1, keepdims=True)
        return value[..., :-1] - value[..., -1:] / (np.sqrt(self.shape[-1]) + 1)


class IntrinsicCar(Distribution):
    """Normal differences between the two areas of each pair, with `precision` times the pair's weight."""

    domains = {"precision": POSITIVE}
    event_ndim = 1

    def __init__(self, size: int, precision: Array, pairs: Array, weights: Array, rank: Array) -> None:
        super().__init__(None, (size,), precision=precision)
        self.pairs, self.weights, self.rank = pairs, weights, rank

    @property
    def support(self) -> Support:
        return SumsToZero(self.shape)

    def stand_in(self) -> tuple[Array, Array] | None:
        return None if self.precision.ndim else (jnp.zeros(()), self.precision * self.weights.sum() / self.shape[-1])

    def _log_prob(self, x: Array) -> Array:
        squares = jnp.sum(self.weights * (x[..., self.pairs[0]] - x[..., self.pairs[1]]) ** 2, -1)
        return self.rank / 2 * jnp.log(self.precision) - self.precision * squares / 2

    def _sample(self, key: Array, shape: Shape) -> Array:
        raise InputError("car.normal is improper and cannot be simulated, so it needs data below it.")


class Joined(Distribution):
    """An array whose cells several statements describe."""

    def __init__(self, parts: Sequence[Distribution], cells: Sequence[Array], places: Array) -> None:
        """`cells` are each part's in the flat array. `places` are each cell's among the parts', or one past them."""
        super().__init__(places.shape)
        self.parts, self.cells, self.places = list(parts), cells, places

    @property
    def support(self) -> Support:
        is_discrete = all(part.support.is_discrete for part in self.parts)
        return Integers(0, None, self.shape, fractions=True) if is_discrete else Support(self.shape)

    def _join(self, function: Callable[[int, Distribution], Array], elsewhere: float) -> Array:
        results = [jnp.broadcast_to(function(number, part), part.shape) for number, part in enumerate(self.parts)]
        return jnp.concatenate([*map(jnp.ravel, results), np.array([elsewhere])])[self.places]

    def detach(self, unused: Array) -> Self:
        detached = copy.copy(self)
        detached.parts = [part.detach(unused.ravel()[own]) for part, own in zip(self.parts, self.cells, strict=True)]
        return detached

    def log_prob(self, value: Array) -> Array:
        return self._join(lambda number, part: part.log_prob(jnp.ravel(value)[self.cells[number]]), 0.0)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self._join(lambda number, part: part.sample(jax.random.fold_in(key, number)), np.nan)

    def _mean(self) -> Array:
        return self._join(lambda number, part: part.mean, np.nan)
