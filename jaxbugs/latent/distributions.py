"""Distributions whose discrete states are summed out, and can be drawn back given the data."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbugs.errors import InputError
from jaxbugs.latent import chains
from jaxbugs.latent.abundance import draw_undetected, log_undetected
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.discrete import Bernoulli, Binomial, Categorical, Poisson
from jaxbugs.model.special import as_float, log_gamma, times_log, times_log_complement
from jaxbugs.model.supports import Integers, Interval, Shape, ShapeLike, Support, Vectors, as_shape, broadcasts_to


class _Histories(Support):
    event_ndim = 1
    is_discrete = True

    def __init__(self, shape: Shape, most: float) -> None:
        super().__init__(shape)
        self.most, self.description = most, "made of 0, 1 and NaN" if most == 1 else "made of whole counts and NaN"

    def contains(self, value: Array) -> Array:
        return ((value != value) | Integers(0, self.most, ()).contains(value)).all(-1)

    def inner_point(self) -> Array:
        return jnp.zeros(self.shape)


def _seen_log_prob(distribution: Distribution, value: Array) -> Array:
    """0 where the value is missing."""
    is_seen = (value == value).all(tuple(range(-distribution.event_ndim, 0)))
    return jnp.where(is_seen, distribution.detach(~is_seen).log_prob(value), 0.0)


def _log_chances(states: Categorical) -> Array:
    """(..., state)."""
    return jnp.moveaxis(states.log_prob(states.categories.reshape(-1, *(1,) * len(states.shape))), 0, -1)


class _Latent(Distribution):
    """Subclasses give `_table`, the log joint density of a value with each state, as (..., state)."""

    allows_gaps = True

    def __init__(self, shape: ShapeLike | None, *shapes: Shape) -> None:
        super().__init__()
        try:
            natural = np.broadcast_shapes(*shapes)
        except ValueError:
            raise InputError(
                f"The shapes of {type(self).__name__}'s arguments do not fit together: {shapes}."
            ) from None
        self.shape = natural if shape is None else as_shape(shape)
        if not self.describes(natural, self.shape):
            raise InputError(f"{type(self).__name__}'s arguments give values of shape {natural}, not {self.shape}.")

    def describes(self, own: Shape, wanted: Shape) -> bool:
        return broadcasts_to(own, wanted)

    def detach(self, unused: Array) -> Self:
        return self  # the NaN in a value mask it

    def log_prob(self, value: ArrayLike) -> Array:
        return chains.log_sum(jnp.moveaxis(self._table(jnp.asarray(value, float)), -1, 0))

    def _log_prob(self, x: Array) -> Array:
        return self.log_prob(x)

    def state_probabilities(self, value: Array) -> Array:
        """Of each state given the value, as (..., state)."""
        return jax.nn.softmax(self._table(jnp.asarray(value, float)))

    def draw_states(self, key: Array, value: Array) -> Array:
        """The states, given the value. For use in `derived`."""
        table = self._table(jnp.asarray(value, float))
        flat = table.reshape(-1, table.shape[-1]).T[None]
        return chains.draw_back((), flat, jnp.zeros((0, flat.shape[-1]), int), key).reshape(table.shape[:-1])

    def _table(self, value: Array) -> Array:
        raise NotImplementedError


class Mixture(_Latent):
    """One of the `components`, which lie along the last axis of their arguments, with these `weights`."""

    def __init__(self, weights: Array, components: Distribution, *, shape: ShapeLike | None = None) -> None:
        self.choice, self.components, self.event_ndim = Categorical(weights), components, components.event_ndim
        if components.batch_shape[-1:] != self.choice.categories.shape:
            found = f"{len(self.choice.categories)} weights, but its components have shape {components.batch_shape}"
            raise InputError(f"A Mixture has {found}. The last axis must hold one component a weight.")
        event = components.shape[len(components.batch_shape) :]
        super().__init__(shape, self.choice.shape + event, components.batch_shape[:-1] + event)

    @property
    def support(self) -> Support:
        each = self.components.support
        if not isinstance(each, Interval):
            return Vectors(self.shape) if self.event_ndim else Support(self.shape)
        lower, upper = (
            bound if bound is None or not bound.ndim else getattr(bound, extreme)(-1)
            for bound, extreme in ((each.lower, "min"), (each.upper, "max"))
        )
        return (Integers if each.is_discrete else Interval)(lower, upper, self.shape)

    def _table(self, value: Array) -> Array:
        return _log_chances(self.choice) + _seen_log_prob(self.components, jnp.expand_dims(value, -1 - self.event_ndim))

    def _valid_cells(self) -> Array:
        is_usable = self.components.has_valid_arguments() | (self.choice.probs == 0)
        return (self.choice.has_valid_arguments() & is_usable.all(-1))[(..., *(None,) * self.event_ndim)]

    def _weighted(self, weights: Array, values: Array) -> Array:
        weights = weights.reshape(weights.shape + (1,) * self.event_ndim)
        return jnp.where(weights > 0, weights * values, 0.0).sum(-1 - self.event_ndim)

    def _sample(self, key: Array, shape: Shape) -> Array:
        (choice_key, key), split = jax.random.split(key), len(shape) - self.event_ndim
        chosen = self.choice._sample(choice_key, shape[:split])[..., None] == self.choice.categories
        return self._weighted(chosen, self.components._sample(key, chosen.shape + shape[split:]))

    def _mean(self) -> Array:
        return self._weighted(jnp.exp(_log_chances(self.choice)), self.components.mean)


class ZeroInflated(_Latent):
    """0 with probability `zero`, and otherwise a count from `base`. The state is 1 where `base` applies."""

    def __init__(self, base: Distribution, zero: Array, *, shape: ShapeLike | None = None) -> None:
        if not isinstance(base, Distribution) or base.event_ndim or not base.support.is_discrete:
            raise InputError(f"ZeroInflated needs a distribution of counts, such as dist.Poisson, not {base!r}.")
        self.base, self.is_zero = base, Bernoulli(zero)
        super().__init__(shape, base.shape, self.is_zero.shape)

    @property
    def support(self) -> Support:
        return Integers(0, None, self.shape)

    def _table(self, value: Array) -> Array:
        structural = self.is_zero.log_prob(1) + jnp.where((value == 0) | (value != value), 0.0, -jnp.inf)
        return jnp.stack(
            jnp.broadcast_arrays(structural, self.is_zero.log_prob(0) + _seen_log_prob(self.base, value)), -1
        )

    def _valid_cells(self) -> Array:
        return self.is_zero.has_valid_arguments() & self.base.has_valid_arguments()

    def _sample(self, key: Array, shape: Shape) -> Array:
        zero_key, key = jax.random.split(key)
        return jnp.where(self.is_zero._sample(zero_key, shape), 0.0, self.base._sample(key, shape))

    def _mean(self) -> Array:
        return (1 - self.is_zero.mean) * self.base.mean


class Occupancy(_Latent):
    """Detections as (..., visit), each with probability `p` at a site that is occupied with probability `psi`."""

    event_ndim = 1

    def __init__(self, psi: Array, p: Array, *, shape: ShapeLike | None = None) -> None:
        self.presence, self.detection = Bernoulli(psi), Bernoulli(p)
        super().__init__(shape, (*self.presence.shape, 1), self.detection.shape)

    @property
    def support(self) -> Support:
        return _Histories(self.shape, 1)

    def _table(self, value: Array) -> Array:
        absent = self.presence.log_prob(0) + jnp.where((value > 0).any(-1), -jnp.inf, 0.0)
        occupied = self.presence.log_prob(1) + _seen_log_prob(self.detection, value).sum(-1)
        return jnp.stack(jnp.broadcast_arrays(absent, occupied), -1)

    def _valid_cells(self) -> Array:
        return self.presence.has_valid_arguments()[..., None] & self.detection.has_valid_arguments()

    def _sample(self, key: Array, shape: Shape) -> Array:
        site_key, key = jax.random.split(key)
        return self.presence._sample(site_key, shape[:-1])[..., None] & self.detection._sample(key, shape)

    def _mean(self) -> Array:
        return self.presence.mean[..., None] * self.detection.mean


class NMixture(_Latent):
    """Counts as (..., visit) of a Poisson number of animals with mean `rate`, each seen with probability `p`.

    The state is that number. Its sum has no cut-off, but runs until the terms vanish.
    """

    event_ndim = 1

    def __init__(self, rate: Array, p: Array, *, shape: ShapeLike | None = None) -> None:
        self.abundance, self.detection = Poisson(rate), Bernoulli(p)
        super().__init__(shape, (*self.abundance.shape, 1), self.detection.shape)

    @property
    def support(self) -> Support:
        return _Histories(self.shape, np.inf)

    def _parts(self, value: ArrayLike) -> tuple[Array, Array, Array, Array]:
        """The least abundance, its log joint density, the rate of animals never seen, and the counts."""
        value = jnp.asarray(value, float)
        value = jnp.broadcast_to(value, np.broadcast_shapes(value.shape, self.shape))
        counts, p = jnp.nan_to_num(value), jnp.where(value == value, self.detection.probs, 0.0)
        least = counts.max(-1, keepdims=True)
        ways = log_gamma(least + 1) - log_gamma(counts + 1) - log_gamma(least - counts + 1)
        visits = jnp.sum(ways + times_log(counts, p) + times_log_complement(least - counts, p), -1)
        valid = self.support.contains(value) & ((p >= 0) & (p <= 1)).all(-1)
        first = jnp.where(valid, self.abundance.log_prob(least[..., 0]) + visits, -jnp.inf)
        return least[..., 0], first, self.abundance.rate * jnp.prod(1 - p, -1), jnp.moveaxis(counts, -1, 0)

    def log_prob(self, value: ArrayLike) -> Array:
        _, first, unseen, counts = self._parts(value)
        return first + log_undetected(unseen, counts)

    def draw_states(self, key: Array, value: Array) -> Array:
        least, _, unseen, counts = self._parts(value)
        return least + draw_undetected(key, unseen, counts)

    def state_probabilities(self, value: Array) -> Array:
        raise InputError("An abundance has no largest value to list probabilities up to. Use draw_states.")

    def _valid_cells(self) -> Array:
        return self.abundance.has_valid_arguments()[..., None] & self.detection.has_valid_arguments()

    def _sample(self, key: Array, shape: Shape) -> Array:
        site_key, key = jax.random.split(key)
        return Binomial(self.abundance._sample(site_key, shape[:-1])[..., None], self.detection.probs)._sample(
            key, shape
        )

    def _mean(self) -> Array:
        return self.abundance.mean[..., None] * self.detection.mean


class HiddenMarkov(_Latent):
    """Observations as (..., time) of a Markov chain of states, which count from 0.

    Args:
        initial: weights of the states at time `start`, as (..., state).
        transition: weights as (..., time - 1, from, to), or whatever broadcasts to that.
        emission: a distribution of shape (..., time, state), or one that broadcasts to it.
        start: when each chain begins, such as at an animal's first capture. Earlier observations must be NaN.
    """

    event_ndim = 1

    def __init__(
        self,
        initial: Array,
        transition: Array,
        emission: Distribution,
        *,
        start: ArrayLike = 0,
        shape: ShapeLike | None = None,
    ) -> None:
        self.initial, self.transition, self.start = Categorical(initial), Categorical(transition), as_float(start)
        count = self.initial.categories.shape
        if not isinstance(emission, Distribution) or emission.event_ndim or emission.shape[-1:] != count:
            raise InputError(
                f"HiddenMarkov's emission must be a scalar distribution whose last axis has {count[0]} states."
            )
        if self.transition.probs.shape[-2:] != count * 2:
            raise InputError(
                f"HiddenMarkov has {count[0]} states, but transitions of shape {self.transition.probs.shape}."
            )
        self.emission = emission
        batches = self.initial.shape, self.transition.shape[:-2], self.start.shape
        super().__init__(shape, emission.shape[:-1], *((*batch, 1) for batch in batches))

    @property
    def support(self) -> Support:
        return _Histories(self.shape, np.inf) if self.emission.support.is_discrete else Vectors(self.shape)

    def _steps(self, shape: Shape) -> tuple[Array, Array]:
        """Log chances of the first state, (state, chain); and of each move and one more, (time, from, to, chain)."""
        (*batch, length), count = shape, len(self.initial.categories)
        stay = np.where(np.eye(count, dtype=bool), 0.0, -np.inf)
        moves = jnp.broadcast_to(_log_chances(self.transition), (*batch, length - 1, count, count))
        moves = jnp.where((np.arange(length - 1) < self.start[..., None])[..., None, None], stay, moves)
        moves = jnp.concatenate([moves, jnp.broadcast_to(stay, (*batch, 1, count, count))], -3)
        first = jnp.broadcast_to(_log_chances(self.initial), (*batch, count)).reshape(-1, count).T
        return first, jnp.moveaxis(moves.reshape(-1, length, count, count), 0, -1)

    def _filter(self, value: ArrayLike, shift: ArrayLike = 0.0) -> tuple[Array, Array, Shape]:
        value = jnp.asarray(value, float)
        value = jnp.broadcast_to(value, np.broadcast_shapes(value.shape, self.shape))
        first, moves = self._steps(value.shape)
        seen = _seen_log_prob(self.emission, value[..., None]) + shift
        own = jnp.moveaxis(seen.reshape(-1, *seen.shape[-2:]), 0, -1).at[0].add(first)
        return *chains.sum_out((0,), own[:, :, None] + moves), value.shape

    def log_prob(self, value: ArrayLike) -> Array:
        last, _, shape = self._filter(value)
        return chains.log_sum(last).reshape(shape[:-1])

    def state_probabilities(self, value: Array) -> Array:
        shift = jnp.zeros((*np.broadcast_shapes(jnp.shape(value), self.shape), len(self.initial.categories)))
        return jax.grad(lambda shift: chains.log_sum(self._filter(value, shift)[0]).sum())(shift)

    def draw_states(self, key: Array, value: Array) -> Array:
        (last, filtered, shape), keys = self._filter(value), jax.random.split(key)
        end = chains.draw_back((), last[None], jnp.zeros((0, math.prod(shape[:-1])), int), keys[0])
        return chains.draw_back((0,), filtered, end, keys[1]).T.reshape(shape)

    def _valid_cells(self) -> Array:
        """Transitions before a chain's start are never made, so they may be anything."""
        *batch, length = self.shape
        count = len(self.initial.categories)
        is_valid_move = jnp.broadcast_to(self.transition.has_valid_arguments(), (*batch, length - 1, count)).all(-1)
        is_unused = np.arange(length - 1) < self.start[..., None]
        is_valid_chain = self.initial.has_valid_arguments() & (is_valid_move | is_unused).all(-1)
        is_valid_emission = jnp.broadcast_to(self.emission.has_valid_arguments(), (*self.shape, count)).all(-1)
        return is_valid_chain[..., None] & is_valid_emission

    def _sample(self, key: Array, shape: Shape) -> Array:
        state_key, key = jax.random.split(key)
        states = self.draw_states(state_key, np.full(shape, np.nan))
        each = self.emission._sample(key, (*shape, len(self.initial.categories)))
        return jnp.take_along_axis(each, states[..., None], -1)[..., 0]

    def _mean(self) -> Array:
        return jnp.sum(self.state_probabilities(np.full(self.shape, np.nan)) * self.emission.mean, -1)
