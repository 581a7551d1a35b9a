"""Exact updates of discrete states that cannot be summed out. States that share no factor are updated together."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs import noise
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Interval

PENALTY = 1e8  # in place of an infinite one, so that updates can find their way from an impossible start
_FEW_VALUES = 12


class Colouring(NamedTuple):
    colours: Array  # (state,)
    owners: Array  # (colour, factor): the state of that colour in each factor, or one past the last state
    lower: Array
    upper: Array


def lenient_log_prob(distribution: Distribution, value: Array) -> Array:
    """The log density; or, where that is -inf, a penalty that grows with the distance from the support."""
    density, support = distribution.log_prob(value), distribution.support
    distance: Array = 0.0
    if isinstance(support, Interval):
        distance += 0.0 if support.lower is None else jnp.maximum(support.lower - value, 0)
        distance += 0.0 if support.upper is None else jnp.maximum(value - support.upper, 0)
    elif support.is_discrete:
        distance = jnp.maximum(-value, 0).sum(-1)
    return jnp.where(density > -PENALTY, density, -PENALTY * (1 + jax.lax.stop_gradient(distance)))


def sweep(factors: Callable[[Array], Array], colouring: Colouring, states: Array, seed: Array, rounds: int) -> Array:
    """Gibbs updates for states with two values, and Metropolis updates for the others."""
    count, (colours, owners, lower, upper) = len(states), colouring
    spread, counters = upper - lower, jax.lax.iota(np.int64, count)

    def update(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (states, current), colour = carry, turn % len(owners)
        pick, boldness, chance = (noise.uniform(noise.branch(seed, 3 * turn + part), counters) for part in range(3))

        def reach(states: Array) -> Array:
            """A count's spread given its neighbours is rarely more than its root, and often far less."""
            return jnp.ceil(jnp.sqrt(jnp.abs(states) + 1) * 2.5 * boldness**1.5)

        jump = jnp.sign(pick - 0.5) * jnp.ceil(abs(2 * pick - 1) * reach(states))
        other = states + jnp.ceil(pick * spread)
        is_few = spread < _FEW_VALUES
        proposal = jnp.where(is_few, jnp.where(other > upper, other - spread - 1, other), states + jump)
        back = jnp.where(abs(jump) <= reach(proposal), reach(states) / reach(proposal), 0.0)
        is_tried = (colours == colour) & (proposal >= lower) & (proposal <= upper) & (turn >= 0)
        proposed, owner = factors(jnp.where(is_tried, proposal, states)), jnp.asarray(owners)[colour]
        ratio = jnp.exp(jax.ops.segment_sum(proposed - current, owner, count))
        accepted = is_tried & (
            chance < jnp.where(spread == 1, 1 - 1 / (1 + ratio), ratio * jnp.where(is_few, 1.0, back))
        )
        is_new = jnp.append(accepted, False)[owner] | (turn < 0)
        return jnp.where(accepted, proposal, states), jnp.where(is_new, proposed, current)

    # The turn before the first only evaluates the factors, which are then compiled once.
    return jax.lax.fori_loop(-1, rounds * len(owners), update, (states, jnp.zeros(owners.shape[1])))[0]
