"""Lets any object with `log_prob` and `sample` serve as a distribution."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.supports import Interval, Shape, Support, Vectors


class Foreign(Distribution):
    """Wraps an object with `log_prob(value)` and `sample(key)`. It may also have `mean` and `support`."""

    def __init__(self, wrapped: Any, observed_shape: Shape | None) -> None:
        super().__init__()
        self.wrapped = wrapped
        self.drawn_shape = self.shape = jax.eval_shape(lambda: jnp.asarray(wrapped.sample(jax.random.key(0)))).shape
        self.is_prior = observed_shape is None
        probed = jax.ShapeDtypeStruct(self.shape if observed_shape is None else observed_shape, float)
        self.event_ndim = max(probed.ndim - jax.eval_shape(wrapped.log_prob, probed).ndim, 0)

    @property
    def support(self) -> Support:
        declared = getattr(self.wrapped, "support", None)
        if isinstance(declared, Support) and declared.shape == self.shape:
            return declared
        if isinstance(declared, Interval):
            return Interval(declared.lower, declared.upper, self.shape)
        # NumPyro's constraints name their bounds like this.
        lower, upper = getattr(declared, "lower_bound", None), getattr(declared, "upper_bound", None)
        bounded = (lower is not None or upper is not None) and not getattr(declared, "is_discrete", False)
        if bounded and self.is_prior:
            return Interval(lower, upper, self.shape)
        if self.is_prior and declared is not None and not str(declared).startswith("Real"):
            raise InputError(
                f"The support of {type(self.wrapped).__name__} is not one that jaxbugs knows. Declare the parameter "
                "with a support such as jb.simplex(3), and add the prior's log_prob to log_density."
            )
        return Vectors(self.shape) if self.event_ndim == 1 else Support(self.shape)

    def log_prob(self, value: ArrayLike) -> Array:
        return self.wrapped.log_prob(value)

    def _log_prob(self, x: Array) -> Array:
        return self.wrapped.log_prob(x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        repeats = shape[: len(shape) - len(self.drawn_shape)]
        if repeats + self.drawn_shape != shape:
            raise InputError(f"{type(self.wrapped).__name__}.sample gives shape {self.drawn_shape}, not {shape}.")
        return jax.vmap(self.wrapped.sample)(jax.random.split(key, math.prod(repeats))).reshape(shape)

    def _mean(self) -> ArrayLike:
        mean = getattr(self.wrapped, "mean", None)
        if mean is None:
            raise InputError(f"This needs the distribution's mean: add a `mean` to {type(self.wrapped).__name__}.")
        return mean() if callable(mean) else mean


def as_distribution(name: str, candidate: Any, observed_shape: Shape | None = None) -> Distribution | None:
    """`candidate` as a Distribution, or None if it does not look like one."""
    if isinstance(candidate, Distribution):
        return candidate
    if not hasattr(candidate, "log_prob"):
        return None
    if not hasattr(candidate, "sample"):
        raise InputError(
            f"The distribution of {name!r} has log_prob but no sample(key). Add that method, or give the array of "
            "log-likelihoods itself."
        )
    return Foreign(candidate, observed_shape)
