"""What every distribution shares: checked arguments, shapes, and the guard around its support."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbugs.errors import InputError, first_offender
from jaxbugs.model.special import as_float, is_traced, log1mexp, namespace
from jaxbugs.model.supports import Interval, Shape, ShapeLike, Support, as_shape, broadcasts_to


class Domain(NamedTuple):
    """The values that an argument may take. `holds` gives one truth value for each event of `event_ndim` axes."""

    description: str
    holds: Callable[[Array], Array | bool] | None
    event_ndim: int = 0


REAL = Domain("a number", None)
POSITIVE = Domain("positive", lambda x: x > 0)
NON_NEGATIVE = Domain("zero or more", lambda x: x >= 0)
PROBABILITY = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
COUNT = Domain("a whole number, zero or more", lambda x: (x >= 0) & (x == namespace(x).floor(x)))
VECTOR = Domain("a vector", None, 1)
WEIGHTS = Domain("a vector of non-negative weights", lambda x: (x >= 0).all(-1) & (x.sum(-1) > 0), 1)


class Distribution:
    """A distribution over arrays of `shape`, whose last `event_ndim` axes form one event.

    Subclasses list their arguments in `domains`, and write `_log_prob` for values inside the support, `_sample`
    and `_mean`. Those with `_log_cdf` and `_log_sf` can be truncated and censored.
    """

    domains: ClassVar[dict[str, Domain]] = {}
    event_ndim = 0
    allows_gaps = False  # an event may be partly missing, and `log_prob` then sees its NaN

    def __init__(self, shape: ShapeLike | None = None, event_shape: Shape = (), **arguments: ArrayLike | None) -> None:
        self.arguments = {name: as_float(value) for name, value in arguments.items() if value is not None}
        kind = type(self).__name__
        batches = []
        for name, value in self.arguments.items():
            domain = self.domains[name]
            if value.ndim < domain.event_ndim:
                raise InputError(f"{kind}'s {name} must be {domain.description}, but has shape {value.shape}.")
            batches.append(value.shape[: value.ndim - domain.event_ndim])
            if domain.holds and not is_traced(value):
                missing = np.isnan(value).any(tuple(range(-domain.event_ndim, 0)))
                if np.any(invalid := ~domain.holds(value) & ~missing):
                    found = first_offender(name, value, invalid)
                    raise InputError(f"{kind}'s {name} must be {domain.description}, but {found}.")
        try:
            natural = (*np.broadcast_shapes(*batches), *event_shape)
        except ValueError:
            found = ", ".join(f"{name} {value.shape}" for name, value in self.arguments.items())
            raise InputError(f"The shapes of {kind}'s arguments do not fit together: {found}.") from None
        self.shape = natural if shape is None else as_shape(shape)
        if not self.describes(natural, self.shape):
            raise InputError(f"{kind}'s arguments give values of shape {natural}, which does not fit {self.shape}.")

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["arguments"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in self.arguments.items())})"

    def describes(self, own: Shape, wanted: Shape) -> bool:
        """Whether repeating events of shape `own` gives `wanted`."""
        events = self.event_ndim
        return broadcasts_to(own, wanted) and own[len(own) - events :] == wanted[len(wanted) - events :]

    @property
    def batch_shape(self) -> Shape:
        return self.shape[: len(self.shape) - self.event_ndim]

    @property
    def support(self) -> Support:
        return Support(self.shape)

    def expand(self, shape: Shape) -> Self:
        """The same distribution, repeated independently to fill `shape`."""
        expanded = copy.copy(self)
        expanded.shape = shape
        return expanded

    def detach(self, unused: Array) -> Self:
        """Stop gradients at `unused` events, where an invalid argument would otherwise send back NaN."""
        detached = copy.copy(self)
        detached.arguments = dict(self.arguments)
        for name, value in self.arguments.items():
            events = self.domains[name].event_ndim
            if is_traced(value) and value.ndim > events:
                cells = unused.reshape(unused.shape + (1,) * events)
                detached.arguments[name] = jnp.where(cells, jax.lax.stop_gradient(value), value)
        return detached

    def log_prob(self, value: ArrayLike) -> Array:
        """The log density of each event, constants included; -inf outside the support or for invalid arguments."""
        value = jnp.asarray(value, dtype=float)
        support = self.support
        inside = support.contains(value)
        safe = jnp.where(inside.reshape(inside.shape + (1,) * self.event_ndim), value, support.inner_point())
        density = jnp.where(inside & self._valid(), self._log_prob(safe), -jnp.inf)
        return jnp.broadcast_to(density, np.broadcast_shapes(density.shape, self.batch_shape))

    def free_log_prob(self, free: Array, value: Array) -> Array:
        """The total log density of `free`, the unconstrained form of `value`."""
        total = self._free_log_prob(free, value)
        valid = self._valid()
        return total if valid is True else jnp.where(jnp.all(valid), total, -jnp.inf)

    def sample(self, key: Array, sample_shape: ShapeLike = ()) -> Array:
        """Draws of shape `sample_shape + self.shape`, as floats; NaN where the arguments are invalid."""
        draws = jnp.asarray(self._sample(key, as_shape(sample_shape) + self.shape), dtype=float)
        return self._undefined_where_invalid(draws)

    @property
    def mean(self) -> Array:
        return self._undefined_where_invalid(jnp.broadcast_to(self._mean(), self.shape))

    def has_valid_arguments(self) -> Array:
        """For each event, whether all the arguments are numbers within their domains."""
        is_valid = self._valid()
        for name, value in self.arguments.items():
            is_valid = is_valid & (value == value).all(tuple(range(-self.domains[name].event_ndim, 0)))
        return namespace(is_valid).asarray(is_valid)

    def log_cdf(self, value: ArrayLike) -> Array:
        """log P(X <= value)."""
        return self._tail(self._log_cdf, value, below=-jnp.inf, above=0.0)

    def log_sf(self, value: ArrayLike) -> Array:
        """log P(X > value)."""
        return self._tail(self._log_sf, value, below=0.0, above=-jnp.inf)

    def log_mass(self, lower: ArrayLike | None = None, upper: ArrayLike | None = None) -> Array:
        """log P(lower <= X <= upper): also the log-likelihood of an interval-censored value."""
        if lower is None:
            return jnp.zeros(()) if upper is None else self.log_cdf(upper)
        lower = jnp.ceil(lower) - 1 if self.support.is_discrete else lower
        if upper is None:
            return self.log_sf(lower)
        # Subtract within whichever tail is smaller, where the precision is.
        upper_tail = self.log_cdf(lower) > np.log(0.5)
        larger = jnp.where(upper_tail, self.log_sf(lower), self.log_cdf(upper))
        smaller = jnp.where(upper_tail, self.log_sf(upper), self.log_cdf(lower))
        return larger + log1mexp(smaller - larger)

    def stand_in(self) -> tuple[Array, Array] | None:
        """Location and precision of a Gaussian like this distribution on the unconstrained scale, if there is one."""
        return None

    def _valid(self) -> Array | bool:
        valid: Array | bool = True
        for name, value in self.arguments.items():
            if (holds := self.domains[name].holds) and is_traced(value):
                valid = valid & holds(value)
        return valid

    def _valid_cells(self) -> Array:
        """`has_valid_arguments`, in a shape that broadcasts to that of a value."""
        return self.has_valid_arguments()[(..., *(None,) * self.event_ndim)]

    def _undefined_where_invalid(self, values: Array) -> Array:
        is_valid = self._valid_cells()
        return values if not is_traced(is_valid) and is_valid.all() else jnp.where(is_valid, values, jnp.nan)

    def _tail(self, function: Callable[[Array], Array], value: ArrayLike, below: float, above: float) -> Array:
        support = self.support
        lower, upper = (support.lower, support.upper) if isinstance(support, Interval) else (None, None)
        lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
        value = jnp.floor(as_float(value)) if support.is_discrete else jnp.asarray(value, dtype=float)
        under, over = value < lower if support.is_discrete else value <= lower, value >= upper
        inside = function(jnp.where(under | over, support.inner_point(), value))
        return jnp.where(under, below, jnp.where(over, above, inside))

    def _free_log_prob(self, free: Array, value: Array) -> Array:
        return jnp.sum(jnp.broadcast_to(self._log_prob(value), self.batch_shape)) + self.support.log_jacobian(free)

    def _log_prob(self, x: Array) -> Array:
        raise NotImplementedError

    def _sample(self, key: Array, shape: Shape) -> Array:
        raise NotImplementedError

    def _mean(self) -> ArrayLike:
        raise NotImplementedError

    def _log_cdf(self, x: Array) -> Array:
        return log1mexp(self._log_sf(x))

    def _log_sf(self, x: Array) -> Array:
        raise InputError(f"{type(self).__name__} has no distribution function, so it cannot be truncated or censored.")


def one_of(kind: str, **choices: ArrayLike | None) -> None:
    """Insist that exactly one of several alternative arguments was given."""
    if sum(value is not None for value in choices.values()) != 1:
        raise InputError(f"{kind} takes exactly one of {', '.join(choices)}.")


def event_shape_of(argument: ArrayLike, event_ndim: int) -> Shape:
    return as_float(argument).shape[-event_ndim:]
