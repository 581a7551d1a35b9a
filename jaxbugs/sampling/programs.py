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
from jaxbugs.sampling.hoisting import hoist
from jaxbugs.sampling.kernels.base import Chance, Kernel, State, Target, Tuning, choose, set_row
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
    structure: Structure, arrays: Arrays, centring: Centring | None, with_gradient: bool, discrete: Values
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


class Climb(NamedTuple):
    start: Array
    free: Array  # 1 for coordinates that may move, 0 for those that the user set
    seed: Array
    count: Array


def climb(structure: Structure, with_gradient: bool, arrays: Arrays, lane: Climb) -> tuple[State, Array]:
    """A noisy ascent: the last point with a finite density, and a rough scale for each coordinate.

    Rprop follows only the sign of the gradient, so scale does not matter to it. Each gradient is taken about one
    conditional standard deviation from the centre, which keeps random effects from collapsing into a spike.
    """
    import optax

    target = _target(structure, arrays, None, with_gradient, {})
    optimiser = optax.scale_by_rprop(0.1, min_step_size=1e-10, max_step_size=1e7)
    counters = lax.iota(np.int64, structure.size)

    def ascend(turn: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        centre, log_spread, steps, last = carry
        shake = (2 * noise.uniform(lane.seed, counters + turn * structure.size) - 1) * np.sqrt(3) * (turn > 0)
        point = centre + lane.free * lax.exp(log_spread) * shake
        state = State(point, *target(point, {}))
        finite = lax.is_finite(state.log_density + jnp.sum(state.gradient))
        last = choose(finite, state, last)
        # After a step into an impossible region, go back, and report a reversal so that the steps shrink.
        _, steps = optimiser.update(lax.select(finite, lax.sign(state.gradient), -steps.prev_updates), steps)
        centre = lax.select(finite, centre + lane.free * steps.prev_updates, last.position)
        wanted = lax.select(finite, -lax.log(lax.max(lax.abs(state.gradient), 1.0)), log_spread - 3)
        return centre, 0.8 * log_spread + 0.2 * wanted, steps, last

    nowhere = State(lane.start, np.float64(-np.inf), jnp.zeros_like(lane.start))
    initial = (lane.start, jnp.full_like(lane.start, -2.0), optimiser.init(lane.start), nowhere)
    _, log_spread, _, last = lax.fori_loop(np.int64(0), lane.count, ascend, initial)
    return last, log_spread


class Evaluation(NamedTuple):
    state: State
    effects: Array  # the recentred parameters, on their own unconstrained scale
    effect_scores: Array  # the score of all that lies below each


def evaluate(structure: Structure, shared: tuple[Arrays, Centring, Centring], row: tuple[Array, Values]) -> Evaluation:
    """A position of the old centring with its discrete states, evaluated under the new one."""
    (arrays, old, new), position = shared, row[0]
    arrays = arrays.with_states(row[1])
    position, effects = density.change_centring(structure, arrays, position, old, new)
    log_density, (gradient, scores) = jax.value_and_grad(
        lambda point, nudge: density.free_log_prob(structure, arrays, point, new, nudge), (0, 1)
    )(position, jnp.zeros_like(effects))
    return Evaluation(State(position, log_density, gradient), effects, scores)


def generate(
    structure: Structure, names: tuple[str, ...], shared: tuple[Arrays, Centring], draw: tuple[Array, Values, Array]
) -> list[Array]:
    """The named parameters and derived quantities at one draw."""
    (arrays, centring), (position, discrete, seed) = shared, draw
    arrays = arrays.with_states(discrete)
    p = density.unpack(structure, arrays, position, centring).values
    values = p | derive(structure.model.derived, p, structure.view(arrays), lambda: noise.as_key(seed))
    return [values[name] for name in names]
