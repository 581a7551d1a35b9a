"""The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial selection (Betancourt, 2017).

A trajectory doubles, forwards or backwards at random, until it makes a U-turn. The new half is a subtree, and is
discarded if it diverges or if any of its own subtrees makes a U-turn. So every point of the final trajectory would
have built the same one with the same probability, and it is exact to choose among them by their weights,
exp(-energy). The choice favours the newer half, in a way that keeps those weights invariant (Betancourt, A.3.2).

Subtrees are built by iteration, with checkpoints indexed by the bits of the leaf's number (Phan et al., 2019).
U-turns are judged from positions, as in the original paper, and the step size is jittered in place of Stan's extra
tests across subtree joins. Both keep the work at each leaf small.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import (
    Info,
    PhasePoint,
    Randomness,
    State,
    Target,
    Tuning,
    diverges,
    energy,
    get_row,
    inner,
    leapfrog,
    select,
    set_row,
)

MAX_DEPTH = 10
_MAX_LOG_WEIGHT = 700.0  # exp of this is near the largest float


class _Dynamics(NamedTuple):
    """What stays fixed through one transition."""

    target: Target
    step_size: jax.Array
    initial_energy: jax.Array
    seed: jax.Array  # each doubling takes two of its first 2 * MAX_DEPTH counters, and each leaf one of the rest


class _Checkpoints(NamedTuple):
    """The first leaf of each subtree that is still open, outermost first."""

    positions: jax.Array  # (MAX_DEPTH + 1, size)
    momenta: jax.Array


class _Subtree(NamedTuple):
    """The half that a doubling adds."""

    leaves: jax.Array
    end: PhasePoint  # the newest leaf
    proposal: State  # one of the leaves, drawn by weight
    weight: jax.Array  # of all leaves, where the initial state has 1
    total_acceptance: jax.Array  # summed over the leaves of the whole trajectory
    checkpoints: _Checkpoints
    divergent: jax.Array
    stopped: jax.Array  # by a divergence or a U-turn


class _Trajectory(NamedTuple):
    """The momentum at each end points away from the trajectory, so that steps always go forwards in time."""

    depth: jax.Array
    steps: jax.Array
    newer_end: PhasePoint
    older_end: PhasePoint
    subtree: _Subtree  # the last one, but with the whole trajectory's proposal
    weight: jax.Array
    stopped: jax.Array


@dataclass(frozen=True)
class Nuts:
    name = "nuts"

    def __call__(self, randomness: Randomness, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        momentum = noise.normals(randomness.seed, len(state.position))
        start = PhasePoint(state=state, momentum=momentum)
        dynamics = _Dynamics(
            target=target,
            step_size=tuning.step_size * (0.8 + 0.4 * randomness.jitter),
            initial_energy=energy(start),
            seed=randomness.seed,
        )
        trajectory = lax.while_loop(
            lambda trajectory: (trajectory.depth < tuning.max_depth) & ~trajectory.stopped,
            lambda trajectory: _double(dynamics, trajectory),
            _single_point(start),
        )
        info = Info(
            acceptance=trajectory.subtree.total_acceptance / trajectory.steps,
            steps=trajectory.steps,
            divergent=trajectory.subtree.divergent,
            energy=dynamics.initial_energy,
        )
        return trajectory.subtree.proposal, info


def _single_point(start: PhasePoint) -> _Trajectory:
    blank = jnp.zeros((MAX_DEPTH + 1, len(start.momentum)))
    empty = _Subtree(
        leaves=np.int64(0),
        end=start,
        proposal=start.state,
        weight=np.float64(0),
        total_acceptance=np.float64(0),
        checkpoints=_Checkpoints(positions=blank, momenta=blank),
        divergent=np.False_,
        stopped=np.False_,
    )
    return _Trajectory(
        depth=np.int64(0),
        steps=np.int64(0),
        newer_end=start,
        older_end=start._replace(momentum=-start.momentum),
        subtree=empty,
        weight=np.float64(1),
        stopped=np.False_,
    )


def _double(dynamics: _Dynamics, trajectory: _Trajectory) -> _Trajectory:
    """Grow a subtree of 2 ** depth leaves from a random end."""
    counter = 2 * trajectory.depth
    ends = trajectory.newer_end, trajectory.older_end
    keeps_direction = noise.uniform(dynamics.seed, counter) < 0.5
    growing_end, fixed_end = select(keeps_direction, ends, ends[::-1])

    subtree = lax.while_loop(
        lambda subtree: (subtree.leaves < (1 << trajectory.depth)) & ~subtree.stopped,
        lambda subtree: _add_leaf(dynamics, subtree, 2 * MAX_DEPTH + trajectory.steps),
        trajectory.subtree._replace(leaves=np.int64(0), end=growing_end, weight=np.float64(0)),
    )

    # The subtree's proposal is accepted with probability min(1, its weight / the older half's weight).
    wins = noise.uniform(dynamics.seed, counter + 1) * trajectory.weight < subtree.weight
    proposal = select(~subtree.stopped & wins, subtree.proposal, trajectory.subtree.proposal)

    span = subtree.end.state.position - fixed_end.state.position
    is_u_turn = (inner(span, subtree.end.momentum) < 0) | (inner(span, fixed_end.momentum) > 0)
    return _Trajectory(
        depth=trajectory.depth + 1,
        steps=trajectory.steps + subtree.leaves,
        newer_end=subtree.end,
        older_end=fixed_end,
        subtree=subtree._replace(proposal=proposal),
        weight=trajectory.weight + subtree.weight,
        stopped=subtree.stopped | is_u_turn,
    )


def _add_leaf(dynamics: _Dynamics, subtree: _Subtree, first_counter: jax.Array) -> _Subtree:
    """Take one leapfrog step. The new leaf becomes the proposal with its share of the subtree's weight."""
    leaf = leapfrog(subtree.end, dynamics.target, dynamics.step_size)
    log_ratio = dynamics.initial_energy - energy(leaf)
    divergent = diverges(log_ratio)
    weight = lax.select(divergent, np.float64(0), lax.exp(lax.min(log_ratio, _MAX_LOG_WEIGHT)))
    total_weight = subtree.weight + weight
    is_proposed = noise.uniform(dynamics.seed, first_counter + subtree.leaves) * total_weight < weight

    # An even leaf opens subtrees; an odd one closes as many as its number has trailing ones.
    number = subtree.leaves
    innermost = lax.population_count(number >> 1)
    closed = lax.population_count(number ^ (number + 1)) - 1
    row = innermost + lax.min(closed, np.int64(1))  # an odd leaf writes to a row that is free
    checkpoints = _Checkpoints(
        positions=set_row(subtree.checkpoints.positions, leaf.state.position, row),
        momenta=set_row(subtree.checkpoints.momenta, leaf.momentum, row),
    )
    return _Subtree(
        leaves=number + 1,
        end=leaf,
        proposal=select(is_proposed, leaf.state, subtree.proposal),
        weight=total_weight,
        total_acceptance=subtree.total_acceptance + lax.min(weight, 1.0),
        checkpoints=checkpoints,
        divergent=divergent,
        stopped=_must_stop(leaf, checkpoints, innermost, closed, divergent),
    )


def _must_stop(
    leaf: PhasePoint, checkpoints: _Checkpoints, innermost: jax.Array, closed: jax.Array, divergent: jax.Array
) -> jax.Array:
    """Whether the leaf diverged, or ends a U-turn in one of the `closed` subtrees from row `innermost` outwards."""

    def has_more(progress: Any) -> jax.Array:
        row, stopped = progress
        return (row > innermost - closed) & ~stopped

    def test_subtree(progress: Any) -> tuple[jax.Array, jax.Array]:
        row, _ = progress
        span = leaf.state.position - get_row(checkpoints.positions, row)
        first_momentum = get_row(checkpoints.momenta, row)
        is_u_turn = (inner(span, leaf.momentum) < 0) | (inner(span, first_momentum) < 0)
        return row - 1, is_u_turn

    _, stopped = lax.while_loop(has_more, test_subtree, (innermost, divergent))
    return stopped
