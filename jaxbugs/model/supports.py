"""The sets that values live in, each with its map from unconstrained real space."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbugs.errors import InputError, first_offender
from jaxbugs.model.special import as_float, is_traced, namespace, sigmoid, softplus

type Shape = tuple[int, ...]
type ShapeLike = int | tuple[int, ...] | list[int]

_TOLERANCE = 1e-6  # for sums to one and for symmetry, in values typed to a few decimals


def as_shape(shape: Any) -> Shape:
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    if any(size != int(size) or size < 0 for size in sizes):
        raise InputError(f"A shape is made of whole numbers that are not negative, but got {shape!r}.")
    return tuple(int(size) for size in sizes)


class Support:
    """A set of arrays of one shape. The last `event_ndim` axes are constrained together."""

    event_ndim = 0
    is_discrete = False
    description = "a finite number"

    def __init__(self, shape: ShapeLike = ()) -> None:
        self.shape = as_shape(shape)
        if len(self.shape) < self.event_ndim or 0 in self.shape[len(self.shape) - self.event_ndim :]:
            raise InputError(f"Shape {self.shape} cannot hold {self.description}.")

    @property
    def free_shape(self) -> Shape:
        return self.shape

    def constrain(self, free: Array) -> Array:
        return free

    def log_jacobian(self, free: Array) -> Array:
        return jnp.zeros(())

    def unconstrain(self, value: Array) -> Array:
        """The inverse of `constrain`: infinite on the edge of the set."""
        return value

    def contains(self, value: Array) -> Array:
        """One truth value an event. Edges count as inside."""
        return namespace(value).isfinite(value)

    def inner_point(self) -> Array:
        """Some value inside, to stand in for a missing one."""
        return self.constrain(jnp.zeros(self.free_shape))


class Interval(Support):
    """Numbers between two bounds, either of which may be absent."""

    def __init__(
        self, lower: ArrayLike | None = None, upper: ArrayLike | None = None, shape: ShapeLike | None = None
    ) -> None:
        self.lower, self.upper = as_bound(lower), as_bound(upper)
        shapes = [bound.shape for bound in (self.lower, self.upper) if bound is not None]
        super().__init__(np.broadcast_shapes(*shapes) if shape is None else shape)
        if not all(broadcasts_to(bound, self.shape) for bound in shapes):
            raise InputError(f"Bounds of shape {' and '.join(map(str, shapes))} do not fit the shape {self.shape}.")
        if len(shapes) == 2 and not is_traced(self.lower, self.upper) and np.any(empty := self.lower > self.upper):
            raise InputError(f"A lower bound is above its upper bound: {first_offender('lower', self.lower, empty)}.")

    @property
    def description(self) -> str:  # type: ignore[override]
        def show(bound: Array, name: str) -> str:
            return f"its {name} bound" if is_traced(bound) or bound.size > 1 else f"{bound.item():g}"

        limits = [f"at least {show(self.lower, 'lower')}"] if self.lower is not None else []
        limits += [f"at most {show(self.upper, 'upper')}"] if self.upper is not None else []
        return ("a whole number, " if self.is_discrete else "") + (" and ".join(limits) or "finite")

    def constrain(self, free: Array) -> Array:
        if self.lower is None:
            return free if self.upper is None else self.upper - jnp.exp(free)
        if self.upper is None:
            return self.lower + jnp.exp(free)
        return self.lower + (self.upper - self.lower) * sigmoid(free)

    def log_jacobian(self, free: Array) -> Array:
        if self.lower is None or self.upper is None:
            return jnp.zeros(()) if self.lower is self.upper else jnp.sum(free)
        return jnp.sum(jnp.log(self.upper - self.lower) + free - 2 * softplus(free))

    def unconstrain(self, value: Array) -> Array:
        if self.lower is None:
            return value if self.upper is None else jnp.log(self.upper - value)
        above = jnp.log(value - self.lower)
        return above if self.upper is None else above - jnp.log(self.upper - value)

    def contains(self, value: Array) -> Array:
        inside = super().contains(value)
        if self.lower is not None:
            inside = inside & (value >= self.lower)
        return inside if self.upper is None else inside & (value <= self.upper)


class Integers(Interval):
    """Whole numbers between two bounds. With `fractions`, the numbers between them pass too."""

    is_discrete = True

    def __init__(
        self, lower: ArrayLike | None, upper: ArrayLike | None, shape: ShapeLike, fractions: bool = False
    ) -> None:
        super().__init__(lower, upper, shape)
        self.fractions = fractions

    def contains(self, value: Array) -> Array:
        return super().contains(value) & (self.fractions | (value == namespace(value).floor(value)))

    def inner_point(self) -> Array:
        return self.lower


class CountVectors(Support):
    event_ndim = 1
    is_discrete = True
    description = "a vector of whole, non-negative counts that sum to the total"

    def __init__(self, total: ArrayLike, shape: ShapeLike) -> None:
        super().__init__(shape)
        self.total = total

    def contains(self, value: Array) -> Array:
        counts = (value >= 0) & (value == namespace(value).floor(value))
        return counts.all(-1) & (value.sum(-1) == self.total)

    def inner_point(self) -> Array:
        return jnp.zeros(self.shape)


class Vectors(Support):
    event_ndim = 1
    description = "a vector of finite numbers"

    def contains(self, value: Array) -> Array:
        return super().contains(value).all(-1)


class Ordered(Support):
    event_ndim = 1

    def __init__(self, shape: ShapeLike, lower: float | None = None) -> None:
        self.first = Interval(lower, None, ())
        self.description = "a vector in increasing order" + ("" if lower is None else f", {self.first.description}")
        super().__init__(shape)

    def constrain(self, free: Array) -> Array:
        return jnp.cumsum(jnp.concatenate([self.first.constrain(free[..., :1]), jnp.exp(free[..., 1:])], -1), -1)

    def log_jacobian(self, free: Array) -> Array:
        return self.first.log_jacobian(free[..., :1]) + jnp.sum(free[..., 1:])

    def unconstrain(self, value: Array) -> Array:
        return jnp.concatenate([self.first.unconstrain(value[..., :1]), jnp.log(jnp.diff(value))], -1)

    def contains(self, value: Array) -> Array:
        return self.first.contains(value).all(-1) & (value[..., 1:] >= value[..., :-1]).all(-1)


class Simplex(Support):
    event_ndim = 1
    description = "a vector of non-negative numbers that sum to 1"

    @property
    def free_shape(self) -> Shape:
        return (*self.shape[:-1], self.shape[-1] - 1)

    def log_constrain(self, free: Array) -> Array:
        return jax.nn.log_softmax(jnp.concatenate([free, jnp.zeros((*free.shape[:-1], 1))], -1))

    def constrain(self, free: Array) -> Array:
        return jnp.exp(self.log_constrain(free))

    def log_jacobian(self, free: Array) -> Array:
        return jnp.sum(self.log_constrain(free))

    def unconstrain(self, value: Array) -> Array:
        logs = jnp.log(jnp.where(value == 0, _TOLERANCE, value))
        return logs[..., :-1] - logs[..., -1:]

    def contains(self, value: Array) -> Array:
        return (value >= 0).all(-1) & (abs(value.sum(-1) - 1) < _TOLERANCE)


class Covariance(Support):
    """Free values are the log diagonal of the Cholesky factor, then its other entries over their row's diagonal."""

    event_ndim = 2
    description = "a symmetric, positive-definite matrix"

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(shape)
        if self.shape[-1] != self.shape[-2]:
            raise InputError(f"Shape {self.shape} cannot hold {self.description}: it is not square.")
        self.order = self.shape[-1]
        self.below = np.tril_indices(self.order, -1)

    @property
    def free_shape(self) -> Shape:
        return (*self.shape[:-2], math.comb(self.order + 1, 2))

    def fill_below(self, entries: Array) -> Array:
        # A gather, as a scatter would stop XLA from making the sampler's loop a single kernel.
        source = np.full((self.order, self.order), entries.shape[-1])
        source[self.below] = np.arange(entries.shape[-1])
        return jnp.concatenate([entries, jnp.zeros((*entries.shape[:-1], 1))], -1)[..., source]

    def factor(self, free: Array) -> Array:
        unit = self.fill_below(free[..., self.order :]) + np.eye(self.order)
        return jnp.exp(free[..., : self.order, None]) * unit

    def constrain(self, free: Array) -> Array:
        factor = self.factor(free)
        return factor @ factor.mT

    def log_jacobian(self, free: Array) -> Array:
        return jnp.sum(np.log(2) + (self.order + 1) * free[..., : self.order])

    def unconstrain(self, value: Array) -> Array:
        factor = jnp.linalg.cholesky(value)
        diagonal = jnp.diagonal(factor, axis1=-2, axis2=-1)
        return jnp.concatenate([jnp.log(diagonal), (factor / diagonal[..., None])[..., *self.below]], -1)

    def contains(self, value: Array) -> Array:
        xp = namespace(value)
        size = xp.abs(value).max((-1, -2), keepdims=True)
        symmetric = (xp.abs(value - value.mT) <= _TOLERANCE * size).all((-1, -2))
        return symmetric & (xp.linalg.eigvalsh(xp.nan_to_num(value))[..., 0] > 0)


class Correlation(Covariance):
    """Free values are the inverse tanh of the canonical partial correlations."""

    description = "a correlation matrix"

    @property
    def free_shape(self) -> Shape:
        return (*self.shape[:-2], math.comb(self.order, 2))

    @staticmethod
    def log_unexplained(free: Array) -> Array:
        """log(1 - tanh(free)^2)."""
        return 2 * (np.log(2) + free - softplus(2 * free))

    def factor(self, free: Array) -> Array:
        log_shares = self.fill_below(self.log_unexplained(free))
        remaining = jnp.exp(0.5 * (jnp.cumsum(log_shares, -1) - log_shares))
        return (self.fill_below(jnp.tanh(free)) + np.eye(self.order)) * remaining

    def constrain(self, free: Array) -> Array:
        return jnp.where(np.eye(self.order, dtype=bool), 1.0, super().constrain(free))

    def log_jacobian(self, free: Array) -> Array:
        return jnp.sum((self.order - self.below[1]) / 2 * self.log_unexplained(free))

    def unconstrain(self, value: Array) -> Array:
        factor = jnp.linalg.cholesky(value)
        remaining = 1 - jnp.cumsum(factor**2, -1) + factor**2
        return jnp.arctanh(factor[..., *self.below] / jnp.sqrt(remaining[..., *self.below]))

    def contains(self, value: Array) -> Array:
        diagonal = namespace(value).diagonal(value, axis1=-2, axis2=-1)
        return super().contains(value) & (abs(diagonal - 1) < _TOLERANCE).all(-1)


def as_bound(value: ArrayLike | None) -> Any:
    """A bound as an array, or None where it is absent or infinite throughout."""
    if value is None:
        return None
    value = as_float(value)
    return None if not is_traced(value) and value.size and np.isinf(value).all() else value


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def real(shape: ShapeLike = ()) -> Support:
    """Any real numbers."""
    return Support(shape)


def positive(shape: ShapeLike = ()) -> Support:
    """Numbers above zero."""
    return Interval(0.0, None, shape)


def interval(lower: ArrayLike | None = None, upper: ArrayLike | None = None, shape: ShapeLike | None = None) -> Support:
    """Numbers between `lower` and `upper`. Leave a bound out for a half-line."""
    return Interval(lower, upper, shape)


def simplex(shape: ShapeLike) -> Support:
    """Positive numbers that sum to 1 along the last axis."""
    return Simplex(shape)


def ordered(shape: ShapeLike, lower: float | None = None) -> Support:
    """Numbers that increase along the last axis, from above `lower` if that is given."""
    return Ordered(shape, lower)


def covariance(shape: ShapeLike) -> Support:
    """Symmetric positive-definite matrices in the last two axes. A single number k means k x k."""
    sizes = as_shape(shape)
    return Covariance(sizes * 2 if len(sizes) == 1 else sizes)
