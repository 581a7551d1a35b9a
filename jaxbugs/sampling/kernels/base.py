"""The contract of a kernel, and the pieces of Hamiltonian dynamics that several kernels share.

A kernel makes one transition of one chain, and leaves the target distribution invariant. It sees whitened
coordinates, so its mass matrix is the identity and it knows nothing of the metric.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
from jax import lax

type Target = Callable[[jax.Array], tuple[jax.Array, jax.Array]]  # a position to its log density and gradient
type Blocks = dict[str, jax.Array]  # of discrete states

_DIVERGENCE = 100.0  # a tenth of the usual limit on energy error, which lets funnels pass unseen


class State(NamedTuple):
    """A position, with the target's value there. On the host, each field has leading axes of data sets and chains."""

    position: jax.Array  # (size,)
    log_density: jax.Array  # ()
    gradient: jax.Array  # (size,)
    discrete: Blocks = {}  # the sampled states. Only `WithStates` moves them, and it hides them from the kernel within.


class JointTarget(NamedTuple):
    """The target of a model with sampled states."""

    given: Callable[[Blocks], Target]
    # From a seed, a position and the states, to the states after a transition given the position.
    update_states: Callable[[jax.Array, jax.Array, Blocks], Blocks]


class Tuning(NamedTuple):
    """Scalars that warm-up sets. They are traced, so a new value needs no new program."""

    step_size: jax.Array
    length: jax.Array  # HMC's mean integration time
    max_depth: jax.Array  # a transition takes at most 2 ** max_depth - 1 leapfrog steps


class Randomness(NamedTuple):
    """All that is random in one transition. It is independent of the state."""

    seed: jax.Array  # for `jaxbugs.noise`, and this chain's own
    jitter: jax.Array  # in [0, 1), and the same for all chains, so that those in lock step do equal work


class Info(NamedTuple):
    """Scalars that describe one transition."""

    acceptance: jax.Array  # the mean acceptance probability, which tunes the step size
    steps: jax.Array  # evaluations of the target
    divergent: jax.Array
    energy: jax.Array  # at the start


class Kernel(Protocol):
    """Hashable, since it is part of the key of a compiled program."""

    @property
    def name(self) -> str: ...

    def __hash__(self) -> int: ...

    def __call__(self, randomness: Randomness, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]: ...


class PhasePoint(NamedTuple):
    state: State
    momentum: jax.Array  # (size,)


def leapfrog(point: PhasePoint, target: Target, step_size: jax.Array) -> PhasePoint:
    """One step of the integrator, which is reversible and preserves volume."""
    momentum = point.momentum + (0.5 * step_size) * point.state.gradient
    position = point.state.position + step_size * momentum
    log_density, gradient = target(position)
    momentum = momentum + (0.5 * step_size) * gradient
    state = State(position=position, log_density=log_density, gradient=gradient)
    return PhasePoint(state=state, momentum=momentum)


def energy(point: PhasePoint) -> jax.Array:
    """The Hamiltonian: kinetic energy less the log density."""
    return 0.5 * inner(point.momentum, point.momentum) - point.state.log_density


def diverges(log_ratio: jax.Array) -> jax.Array:
    """Whether the integrator failed, given the initial energy less the present one."""
    return ~((log_ratio > -_DIVERGENCE) & lax.is_finite(log_ratio))


def inner(first: jax.Array, second: jax.Array) -> jax.Array:
    return lax.reduce_sum(first * second, (0,))


def select[Tree](condition: jax.Array, if_true: Tree, if_false: Tree) -> Tree:
    """`lax.select` on every array of two like records."""
    return jax.tree.map(lambda first, second: lax.select(condition, first, second), if_true, if_false)


def get_row(rows: jax.Array, index: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(rows, index, 0, keepdims=False, allow_negative_indices=False)


def set_row(rows: jax.Array, values: jax.Array, index: jax.Array) -> jax.Array:
    return lax.dynamic_update_index_in_dim(rows, values, index, 0, allow_negative_indices=False)
