"""Distributions and supports that exist for the sake of the BUGS language's own constructs."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbugs.arrays import AnyArray
from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import REAL, Distribution
from jaxbugs.model.distributions.discrete import Categorical
from jaxbugs.model.distributions.limited import Truncated
from jaxbugs.model.special import log_with_flat_zero
from jaxbugs.model.supports import Integers, Interval, Ordered, Shape, Support, Vectors

EXACT_WITHIN = 1e-8


class Misfit(InputError):
    """A fault in an expression, which has yet to be given its place in the text."""


def log_weight(weight: AnyArray) -> jax.Array:
    """The log of a likelihood, which may pass 1. A negative one is invalid, and so has zero density."""
    return jnp.where(weight >= 0, log_with_flat_zero(jnp.asarray(weight)), -jnp.inf)


class CategoricalFromOne(Categorical):
    first = 1


class Restricted(Truncated):
    """`base` between two bounds, but not renormalised: censoring, or a truncation whose constant does not matter."""

    def _log_prob(self, x: jax.Array) -> jax.Array:
        return self.base._log_prob(x)


class Exact(Distribution):
    """All the mass on one value."""

    domains = {"value": REAL}

    def __init__(self, value: AnyArray) -> None:
        super().__init__(value=value)

    def _log_prob(self, x: jax.Array) -> jax.Array:
        return jnp.where(abs(x - self.value) < EXACT_WITHIN, 0.0, -jnp.inf)

    def _sample(self, key: jax.Array, shape: Shape) -> jax.Array:
        return jnp.broadcast_to(self.value, shape)

    def _mean(self) -> AnyArray:
        return self.value


class OrderedWithin(Ordered):
    """Increasing numbers in an interval: increasing reals, mapped into it one by one."""

    def __init__(self, interval: Interval) -> None:
        super().__init__(interval.shape)
        self.interval = interval

    def constrain(self, free: jax.Array) -> jax.Array:
        # The map below an upper bound is decreasing, hence the sort.
        return jnp.sort(self.interval.constrain(super().constrain(free)))

    def log_jacobian(self, free: jax.Array) -> jax.Array:
        return super().log_jacobian(free) + self.interval.log_jacobian(super().constrain(free))

    def unconstrain(self, value: jax.Array) -> jax.Array:
        return super().unconstrain(jnp.sort(self.interval.unconstrain(value)))


class SumsToZero(Vectors):
    """By a Householder reflection, which keeps lengths and so has no Jacobian."""

    description = "a vector that sums to 0"

    @property
    def free_shape(self) -> Shape:
        return (*self.shape[:-1], self.shape[-1] - 1)

    def constrain(self, free: jax.Array) -> jax.Array:
        total = free.sum(-1, keepdims=True)
        root = np.sqrt(self.shape[-1])
        return jnp.concatenate([free - total / (root * (root + 1)), -total / root], -1)

    def unconstrain(self, value: jax.Array) -> jax.Array:
        centred = value - value.mean(-1, keepdims=True)
        return centred[..., :-1] - centred[..., -1:] / (np.sqrt(self.shape[-1]) + 1)


class Joined(Distribution):
    """An array whose cells several statements describe."""

    def __init__(self, parts: Sequence[Distribution], cells: Sequence[AnyArray], places: AnyArray) -> None:
        """`cells` are each part's in the flat array. `places` are each cell's among the parts', or one past them."""
        super().__init__(places.shape)
        self.parts = list(parts)
        self.cells = cells
        self.places = places
        self.unused: AnyArray = np.zeros(places.shape, bool)

    @property
    def support(self) -> Support:
        is_discrete = all(part.support.is_discrete for part in self.parts)
        return Integers(0, None, self.shape, fractions=True) if is_discrete else Support(self.shape)

    def _join(self, function: Callable[[int, Distribution], jax.Array], elsewhere: float) -> jax.Array:
        results = [jnp.broadcast_to(function(number, part), part.shape) for number, part in enumerate(self.parts)]
        return jnp.concatenate([*map(jnp.ravel, results), np.array([elsewhere])])[self.places]

    def detach(self, unused: jax.Array) -> Self:
        detached = copy.copy(self)
        detached.parts = [part.detach(unused.ravel()[own]) for part, own in zip(self.parts, self.cells, strict=True)]
        detached.unused = unused
        return detached

    def log_prob(self, value: ArrayLike) -> jax.Array:
        def of_part(number: int, part: Distribution) -> jax.Array:
            # What stands in for a missing value must lie well inside this part's own support.
            own = self.cells[number]
            return part.log_prob(
                jnp.where(jnp.ravel(self.unused)[own], part.support.inner_point(), jnp.ravel(value)[own])
            )

        return self._join(of_part, 0.0)

    def _sample(self, key: jax.Array, shape: Shape) -> jax.Array:
        return self._join(lambda number, part: part.sample(jax.random.fold_in(key, number)), np.nan)

    def _mean(self) -> jax.Array:
        return self._join(lambda number, part: part.mean, np.nan)
