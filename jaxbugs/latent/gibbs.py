"""Exact updates of states that cannot be summed out.

The density is a sum of *factors*, each of which depends on a few states. States of one *colour* share no factor, so
given all the others they are independent, and one evaluation of the factors decides a proposal for each of them
(Gonzalez et al., 2011). A sweep visits every colour in turn.

A log density below -PENALTY is replaced by a finite penalty. The chain is exact for that penalised density, which is
the true one wherever that is not negligible. A draw that still has a penalty is reported.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxbugs import noise
from jaxbugs.arrays import AnyArray
from jaxbugs.latent.colouring import colour
from jaxbugs.model.supports import Interval, Support

PENALTY = 1e8  # in place of an infinite one, so that updates can find their way from an impossible start
_FEW_VALUES = 12


class Schedule(NamedTuple):
    """Which states are updated together, and by which factors each is judged."""

    colours: AnyArray  # (state,)
    # (colour, pair): each factor that holds a state of this colour, and that state. Spare pairs point past the ends.
    factors: AnyArray
    states: AnyArray


class Domains(NamedTuple):
    """(state,)."""

    lower: AnyArray
    upper: AnyArray
    is_real: AnyArray  # or else its values are whole


class Proposal(NamedTuple):
    values: jax.Array  # (state,)
    hastings_ratio: jax.Array  # the probability of proposing the move back, over that of proposing this one


def schedule(scope: sparse.csr_array) -> Schedule:
    """`scope` is (factor, state): whether the factor depends on the state."""
    factor_count, state_count = scope.shape
    colours = colour(scope)
    pairs = scope.tocoo()
    order = np.argsort(colours[pairs.col], kind="stable")
    rows = colours[pairs.col][order]
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shape = (colours.max() + 1, columns.max() + 1)
    factors = np.full(shape, factor_count, np.int32)
    states = np.full(shape, state_count, np.int32)
    factors[rows, columns] = pairs.row[order]
    states[rows, columns] = pairs.col[order]
    return Schedule(colours, factors, states)


def penalised(log_density: jax.Array, distance: AnyArray | float = 0.0) -> jax.Array:
    """The log density; or, where the density is 0, a penalty that grows with the distance from the support."""
    return jnp.where(log_density > -PENALTY, log_density, -PENALTY * (1 + distance))


def distance_from(support: Support, value: jax.Array) -> jax.Array:
    """For each event. It has no gradient."""
    shortfalls = []
    if isinstance(support, Interval) and support.lower is not None:
        shortfalls.append(support.lower - value)
    if isinstance(support, Interval) and support.upper is not None:
        shortfalls.append(value - support.upper)
    if support.is_discrete and support.event_ndim:
        shortfalls.append(jnp.maximum(-value, 0).sum(-1))
    return jax.lax.stop_gradient(sum((jnp.fmax(shortfall, 0) for shortfall in shortfalls), jnp.zeros(())))


def sweep(
    log_factors: Callable[[jax.Array], jax.Array],
    plan: Schedule,
    domains: Domains,
    states: jax.Array,
    seed: jax.Array,
    rounds: int,
) -> jax.Array:
    """The states (state,) after `rounds` updates of each. `log_factors` takes them to the factors' values (factor,)."""
    lower, upper, is_real = domains
    has_two_values = (upper - lower == 1) & ~is_real
    colour_count = len(plan.factors)
    counters = jax.lax.iota(np.int64, len(states))

    def update_colour(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        states, current_factors = carry
        colour = step % colour_count
        own_factors = jnp.asarray(plan.factors)[colour]
        own_states = jnp.asarray(plan.states)[colour]
        move_draw, scale_draw, accept_draw = (
            noise.uniform(noise.branch(seed, 3 * step + k), counters) for k in range(3)
        )

        proposal = _propose(states, domains, move_draw, scale_draw)
        is_within_bounds = (proposal.values >= lower) & (proposal.values <= upper)
        is_tried = (plan.colours == colour) & is_within_bounds & (step >= 0)
        proposed_factors = log_factors(jnp.where(is_tried, proposal.values, states))

        # Each factor holds at most one state of this colour, so its change is due to that state alone.
        change = (proposed_factors - current_factors).at[own_factors].get(mode="fill", fill_value=0.0)
        density_ratio = jnp.exp(jax.ops.segment_sum(change, own_states, len(states)))
        acceptance = _acceptance(density_ratio, proposal.hastings_ratio, has_two_values)
        is_accepted = is_tried & (accept_draw < acceptance)

        has_moved = is_accepted.at[own_states].get(mode="fill", fill_value=False)
        is_changed = jnp.full(len(current_factors), step < 0).at[own_factors].max(has_moved, mode="drop")
        return jnp.where(is_accepted, proposal.values, states), jnp.where(is_changed, proposed_factors, current_factors)

    # Step -1 tries nothing, and only evaluates the factors. They are then compiled once.
    unevaluated = jnp.zeros(jax.eval_shape(log_factors, states).shape)
    states, _ = jax.lax.fori_loop(-1, rounds * colour_count, update_colour, (states, unevaluated))
    return states


def _propose(states: jax.Array, domains: Domains, move: jax.Array, scale: jax.Array) -> Proposal:
    """`move` and `scale` are uniform on (0, 1)."""
    lower, upper, is_real = domains
    anywhere = Proposal(lower + move * (upper - lower), jnp.ones(()))
    among_few = _propose_another_value(states, lower, upper, move)
    nearby = _propose_a_step(states, move, scale)
    whole = _either(upper - lower < _FEW_VALUES, among_few, nearby)
    return _either(is_real, anywhere, whole)


def _either(condition: AnyArray, if_true: Proposal, if_false: Proposal) -> Proposal:
    return Proposal(*(jnp.where(condition, one, other) for one, other in zip(if_true, if_false, strict=True)))


def _propose_another_value(states: jax.Array, lower: AnyArray, upper: AnyArray, move: jax.Array) -> Proposal:
    """Any of the others, all equally likely, which is symmetric."""
    other_count = upper - lower
    shifted = states + jnp.ceil(move * other_count)
    wrapped = jnp.where(shifted > upper, shifted - (other_count + 1), shifted)
    return Proposal(wrapped, jnp.ones(()))


def _propose_a_step(counts: jax.Array, move: jax.Array, scale: jax.Array) -> Proposal:
    """Up or down by 1 to `longest_step`, all equally likely. `scale` does not depend on the counts."""

    def longest_step(counts: jax.Array) -> jax.Array:
        # A count's spread given its neighbours is rarely more than its root, and often far less.
        return jnp.ceil(2.5 * jnp.sqrt(jnp.abs(counts) + 1) * scale**1.5)

    longest_out = longest_step(counts)
    length = jnp.ceil(abs(2 * move - 1) * longest_out)
    proposed = counts + jnp.sign(move - 0.5) * length
    longest_back = longest_step(proposed)
    # This move had probability 1 / (2 * longest_out). The move back has 1 / (2 * longest_back), if it can be made.
    return Proposal(proposed, jnp.where(length <= longest_back, longest_out / longest_back, 0.0))


def _acceptance(density_ratio: jax.Array, hastings_ratio: jax.Array, has_two_values: AnyArray) -> jax.Array:
    """Hastings's (1970) rule; or for two values Barker's (1965), which is then a draw from the full conditional."""
    barker = 1 - 1 / (1 + density_ratio)
    return jnp.where(has_two_values, barker, density_ratio * hastings_ratio)
