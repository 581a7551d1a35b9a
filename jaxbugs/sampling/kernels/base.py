"""The one shape that every kernel has. Kernels see whitened coordinates, so none of them knows about the metric."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
from jax import lax

from jaxbugs.model.special import Array

Target = Callable[[Array], tuple[Array, Array]]  # a position to its log density and gradient

_DIVERGENCE = 100.0  # a tenth of the usual limit on energy error, which lets funnels pass unseen


class State(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array


class Tuning(NamedTuple):
    step_size: Array
    length: Array  # HMC's mean integration time
    max_depth: Array  # at most 2 ** max_depth - 1 steps a transition


class Chance(NamedTuple):
    seed: Array  # this chain's, for this transition
    jitter: Array  # in [0, 1), and the same for all chains, so that vmapped chains do equal work


class Info(NamedTuple):
    acceptance: Array
    steps: Array
    divergent: Array
    energy: Array


class Kernel(Protocol):
    """Hashable, since it is part of the key of a compiled program."""

    @property
    def name(self) -> str: ...

    def __call__(self, chance: Chance, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]: ...


def leapfrog(state: State, momentum: Array, target: Target, step_size: Array) -> tuple[State, Array]:
    momentum = momentum + (0.5 * step_size) * state.gradient
    position = state.position + step_size * momentum
    log_density, gradient = target(position)
    return State(position, log_density, gradient), momentum + (0.5 * step_size) * gradient


def inner(first: Array, second: Array) -> Array:
    return lax.reduce_sum(first * second, (0,))


def energy(state: State, momentum: Array) -> Array:
    return 0.5 * inner(momentum, momentum) - state.log_density


def choose[Tree](condition: Array, chosen: Tree, other: Any) -> Tree:
    return jax.tree.map(lambda first, second: lax.select(condition, first, second), chosen, other)


def diverges(energy_lost: Array) -> Array:
    return ~((energy_lost > -_DIVERGENCE) & lax.is_finite(energy_lost))


def set_row(rows: Array, values: Array, index: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, values, index, 0, allow_negative_indices=False)
