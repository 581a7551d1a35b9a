"""The functions that are compiled, each written for one lane. All that warm-up changes is an argument."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.model import density
from jaxbugs.model.centring import Centring
from jaxbugs.model.model import SAMPLED, Values, derive
from jaxbugs.model.special import Array
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.sampling.ascent import Start, ascend
from jaxbugs.sampling.hoisting import hoist
from jaxbugs.sampling.kernels.base import Chance, Kernel, State, Target, Tuning, set_row
from jaxbugs.sampling.metric import Metric

TARGET_ACCEPTANCE = 0.85
STATISTICS = ("lp", "acceptance_rate", "n_steps", "diverging", "energy", "step_size")
_GOLDEN_SECTION = (np.sqrt(5) - 1) / 2


class Setting(NamedTuple):
    """What the chains of one data set share."""

    arrays: Arrays
    centring: Centring
    metric: Metric
    tuning: Tuning


class Walker(NamedTuple):
    """One chain, between calls."""

    state: State  # whitened, relative to the origin
    origin: Array
    discrete: dict[str, Array]
    seed: Array
    iteration: Array
    step_size: Array
    adapted: Array  # transitions since the step size began to adapt; infinite to hold it


class Trace(NamedTuple):
    positions: Array
    gradients: Array
    statistics: Array  # the last axis follows STATISTICS
    discrete: dict[str, Array]


Walked = tuple[State, dict[str, Array], Array, Trace]  # where a chain stands, its step size, and what it visited


def _target(
    structure: Structure, arrays: Arrays, centring: Centring, with_gradient: bool, discrete: Values
) -> Callable[[Array, Values], tuple[Array, Array]]:
    """Of a position and of discrete states shaped like these."""

    def log_density(point: Array, discrete: Values) -> Array:
        return density.free_log_prob(structure, arrays.with_states(discrete), point, centring)

    def target(point: Array, discrete: Values) -> tuple[Array, Array]:
        if with_gradient:
            return jax.value_and_grad(log_density)(point, discrete)
        return log_density(point, discrete), jnp.zeros_like(point)

    # XLA hoists by itself only what is no larger than the data, which the tables of summed states are.
    return hoist(target, np.zeros(structure.size), discrete) if structure.model.traits.has_states else target


def walk(structure: Structure, kernel: Kernel, capacity: int, setting: Setting, lane: tuple[Walker, Array]) -> Walked:
    """Up to `capacity` transitions."""
    walker, count = lane
    metric = setting.metric._replace(scale=setting.metric.scale[0], stretch=setting.metric.stretch[0])

    def target_given(discrete: dict[str, Array]) -> Target:
        def target(whitened: Array) -> tuple[Array, Array]:
            log_density, gradient = unwhitened(walker.origin + metric.colour(whitened), discrete)
            return log_density, metric.whiten_scores(gradient)

        return target

    unwhitened = _target(structure, setting.arrays, setting.centring, kernel.name != "slice", walker.discrete)

    def transition(row: Array, carry: Walked) -> Walked:
        state, discrete, step_size, trace = carry
        iteration = walker.iteration + row
        phase = iteration * _GOLDEN_SECTION
        chance = Chance(noise.branch(walker.seed, iteration), phase - lax.floor(phase))
        if structure.model.sweep:
            arrays = setting.arrays.with_states(discrete)
            p = density.unpack(
                structure, arrays, walker.origin + metric.colour(state.position), setting.centring
            ).values
            discrete = {SAMPLED: structure.model.sweep(p, structure.view(arrays), ~chance.seed)}
            state = State(state.position, *target_given(discrete)(state.position))
        state, info = kernel(chance, state, target_given(discrete), setting.tuning._replace(step_size=step_size))
        statistics = jnp.array([state.log_density, *info, step_size], float)
        visited = Trace(state.position, state.gradient, statistics, discrete)
        trace = jax.tree.map(lambda rows, values: set_row(rows, values, row), trace, visited)
        # Robbins-Monro on the log step size. Unlike dual averaging it has no memory to clear between windows.
        gain = 2 / lax.sqrt(walker.adapted + row + 1)
        return state, discrete, lax.min(step_size * lax.exp(gain * (info.acceptance - TARGET_ACCEPTANCE)), 4.0), trace

    rows = jnp.zeros((capacity, structure.size))
    empty = Trace(
        rows,
        rows,
        jnp.zeros((capacity, len(STATISTICS))),
        {name: jnp.zeros((capacity, len(own))) for name, own in walker.discrete.items()},
    )
    return lax.fori_loop(np.int64(0), count, transition, (walker.state, walker.discrete, walker.step_size, empty))


class Evaluation(NamedTuple):
    state: State
    effects: Array  # the recentred parameters, on their own unconstrained scale
    effect_scores: Array  # the score of all that lies below each
    log_spread: Array  # of each coordinate, after an ascent


def evaluate(
    structure: Structure, with_gradient: bool, shared: tuple[Arrays, Centring, Centring], row: tuple[Start, Values]
) -> Evaluation:
    """A position of the old centring, evaluated under the new one. Where the two are the same, it may ascend first.

    One program serves both ends, since compiling the density is most of a small fit's time.
    """
    (arrays, old, new), (start, discrete) = shared, row
    arrays, no_nudge = arrays.with_states(discrete), jnp.zeros(structure.centring_size)
    position, effects = start.position, no_nudge
    if structure.centring_size:
        position, effects = density.change_centring(structure, arrays, position, old, new)

    def log_density(point: Array, nudge: Array) -> Array:
        return density.free_log_prob(structure, arrays, point, new, nudge)

    def at(point: Array) -> tuple[State, Array]:
        if not with_gradient:
            return State(point, log_density(point, None), jnp.zeros_like(point)), no_nudge
        height, (gradient, scores) = jax.value_and_grad(log_density, (0, 1))(point, no_nudge)
        return State(point, height, gradient), scores

    at_once = hoist(at, np.zeros(structure.size)) if structure.model.traits.has_states else at
    state, scores, log_spread = ascend(at_once, no_nudge, start._replace(position=position))
    return Evaluation(state, effects, scores, log_spread)


def generate(
    structure: Structure, names: tuple[str, ...], shared: tuple[Arrays, Centring], draw: tuple[Array, Values, Array]
) -> list[Array]:
    """The named parameters and derived quantities at one draw."""
    (arrays, centring), (position, discrete, seed) = shared, draw
    arrays = arrays.with_states(discrete)
    p = density.unpack(structure, arrays, position, centring).values
    values = p | derive(structure.model.derived, p, structure.view(arrays), lambda: noise.as_key(seed))
    return [values[name] for name in names]
