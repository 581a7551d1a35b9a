"""The three functions that are compiled: `run_chain` for one chain, and `evaluate` and `generate` for one row.

All that warm-up changes is an argument, so each is compiled once for a structure.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.model import density
from jaxbugs.model.centring import Centring
from jaxbugs.model.model import Values, derive
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.sampling.ascent import Start, ascend
from jaxbugs.sampling.hoisting import hoist
from jaxbugs.sampling.kernels.base import Blocks, JointTarget, Kernel, Randomness, State, Target, Tuning, set_row
from jaxbugs.sampling.kernels.states import WithStates
from jaxbugs.sampling.metric import Metric
from jaxbugs.sampling.scatter import locate

TARGET_ACCEPTANCE = 0.85
STATISTICS = ("lp", "acceptance_rate", "n_steps", "diverging", "energy", "step_size")
_MAX_STEP_SIZE = 4.0
_GOLDEN_SECTION = (np.sqrt(5) - 1) / 2  # whose multiples spread most evenly over [0, 1)


class Setting(NamedTuple):
    """What the chains of one data set share."""

    arrays: Arrays
    centring: Centring
    metric: Metric
    tuning: Tuning


class Chain(NamedTuple):
    """One chain, between calls."""

    state: State  # whitened, relative to the origin
    origin: jax.Array  # (size,)
    seed: jax.Array
    iteration: jax.Array  # the number of its next transition
    step_size: jax.Array
    adapted: jax.Array  # transitions since the step size began to adapt; infinite to hold it


class Trace(NamedTuple):
    """One row for each transition of a call."""

    positions: jax.Array  # (capacity, size), whitened
    gradients: jax.Array | None  # the same; the host drops them after warm-up
    statistics: jax.Array  # (capacity, len(STATISTICS))
    discrete: Blocks  # (capacity, ...)


class Segment(NamedTuple):
    """Where a chain stands after some transitions, and what it visited."""

    state: State
    step_size: jax.Array
    trace: Trace


def run_chain(
    structure: Structure, kernel: Kernel, capacity: int, setting: Setting, chain: Chain, count: jax.Array
) -> Segment:
    """Make `count` transitions, which fill the first of the trace's `capacity` rows."""
    metric = setting.metric._replace(scale=setting.metric.scale[0], stretch=setting.metric.stretch[0])
    unwhitened_target = _target(structure, setting, kernel.name != "slice", chain.state.discrete)

    def unwhiten(whitened: jax.Array) -> jax.Array:
        return chain.origin + metric.colour(whitened)

    def target_given(discrete: Blocks) -> Target:
        def target(whitened: jax.Array) -> tuple[jax.Array, jax.Array]:
            log_density, gradient = unwhitened_target(unwhiten(whitened), discrete)
            return log_density, metric.whiten_scores(gradient)

        return target

    def update_states(seed: jax.Array, whitened: jax.Array, discrete: Blocks) -> Blocks:
        assert structure.model.states is not None
        p = density.unpack(structure, setting.arrays, unwhiten(whitened), setting.centring).values
        return structure.model.states.update(p | discrete, structure.view(setting.arrays), seed)

    def transition(row: jax.Array, segment: Segment) -> Segment:
        state, step_size, trace = segment
        randomness = _randomness(chain.seed, chain.iteration + row)
        tuning = setting.tuning._replace(step_size=step_size)
        if structure.sampled_states:
            state, info = WithStates(kernel)(randomness, state, JointTarget(target_given, update_states), tuning)
        else:
            state, info = kernel(randomness, state, target_given({}), tuning)

        statistics = [state.log_density, info.acceptance, info.steps, info.divergent, info.energy, step_size]
        visited = Trace(
            positions=state.position,
            gradients=state.gradient,
            statistics=jnp.array(statistics, float),
            discrete=state.discrete,
        )
        return Segment(
            state=state,
            step_size=_adapt_step_size(step_size, info.acceptance, chain.adapted + row),
            trace=jax.tree.map(lambda rows, values: set_row(rows, values, row), trace, visited),
        )

    blank = jnp.zeros((capacity, structure.size))
    empty_trace = Trace(
        positions=blank,
        gradients=blank,
        statistics=jnp.zeros((capacity, len(STATISTICS))),
        discrete={name: jnp.zeros((capacity, *own.shape), own.dtype) for name, own in chain.state.discrete.items()},
    )
    initial = Segment(state=chain.state, step_size=chain.step_size, trace=empty_trace)
    return lax.fori_loop(np.int64(0), count, transition, initial)


def _target(
    structure: Structure, setting: Setting, with_gradient: bool, discrete: Values
) -> Callable[[jax.Array, Values], tuple[jax.Array, jax.Array]]:
    """The log density and its gradient, as a function of a position and of discrete states shaped like these."""

    def log_density(position: jax.Array, discrete: Values) -> jax.Array:
        return density.free_log_prob(structure, setting.arrays, position, setting.centring, discrete=discrete)

    def target(position: jax.Array, discrete: Values) -> tuple[jax.Array, jax.Array]:
        if with_gradient:
            return jax.value_and_grad(log_density)(position, discrete)
        return log_density(position, discrete), jnp.zeros_like(position)

    # XLA hoists by itself only what is no larger than the data, which the tables of summed states are.
    return hoist(target, np.zeros(structure.size), discrete) if structure.states else target


def _randomness(seed: jax.Array, iteration: jax.Array) -> Randomness:
    """It depends on the iteration alone, so draws do not depend on how a run is cut into calls."""
    phase = iteration * _GOLDEN_SECTION
    return Randomness(seed=noise.branch(seed, iteration), jitter=phase - lax.floor(phase))


def _adapt_step_size(step_size: jax.Array, acceptance: jax.Array, adapted: jax.Array) -> jax.Array:
    """Robbins and Monro (1951), on the log step size. Unlike dual averaging it has no memory to clear between windows.

    With `adapted` infinite the gain is 0, so kept draws come from a fixed kernel.
    """
    gain = 2 / lax.sqrt(adapted + 1)
    return lax.min(step_size * lax.exp(gain * (acceptance - TARGET_ACCEPTANCE)), _MAX_STEP_SIZE)


class Evaluation(NamedTuple):
    """On the host, each field has leading axes of data sets and rows."""

    state: State
    effects: jax.Array  # (centring size,): the recentred parameters, on their own unconstrained scale
    effect_scores: jax.Array  # (centring size,): the score of all that lies below each
    log_spread: jax.Array  # (size,): of each coordinate, after an ascent


def evaluate(
    structure: Structure, with_gradient: bool, shared: tuple[Arrays, Centring, Centring], row: tuple[Start, Values]
) -> Evaluation:
    """A start under the old centring, evaluated under the new one. Where the two are the same, it may ascend first.

    One program serves both ends, since compiling the density is most of a small fit's time.
    """
    arrays, old_centring, new_centring = shared
    start, discrete = row
    no_effects = jnp.zeros(structure.centring_size)

    position = locate(structure, arrays, start, discrete)
    effects = no_effects
    if structure.centring_size:
        position, effects = density.change_centring(structure, arrays, position, old_centring, new_centring)

    def log_density(point: jax.Array, nudge: jax.Array | None) -> jax.Array:
        return density.free_log_prob(structure, arrays, point, new_centring, nudge, discrete)

    def state_and_scores(point: jax.Array) -> tuple[State, jax.Array]:
        if not with_gradient:
            state = State(position=point, log_density=log_density(point, None), gradient=jnp.zeros_like(point))
            return state, no_effects
        value, (gradient, scores) = jax.value_and_grad(log_density, (0, 1))(point, no_effects)
        return State(position=point, log_density=value, gradient=gradient), scores

    at_point = hoist(state_and_scores, np.zeros(structure.size)) if structure.states else state_and_scores
    ascent = ascend(at_point, no_effects, start._replace(position=position))
    return Evaluation(state=ascent.state, effects=effects, effect_scores=ascent.extra, log_spread=ascent.log_spread)


class Generated(NamedTuple):
    values: list[jax.Array]  # of the names asked for
    states: Blocks
    alarms: dict[str, jax.Array]


def generate(
    structure: Structure,
    names: tuple[str, ...],
    shared: tuple[Arrays, Centring],
    draw: tuple[jax.Array, Blocks, jax.Array],
) -> Generated:
    """The named parameters and derived quantities at one draw: a position, its sampled states and a seed."""
    arrays, centring = shared
    position, states, seed = draw
    model = structure.model
    data = structure.view(arrays)
    p = density.unpack(structure, arrays, position, centring).values
    if model.states:
        states = states | model.states.draw(p | states, data, noise.as_key(seed))
    values = p | derive(model.derived, p | states, data, lambda: noise.as_key(seed))
    alarms = dict(model.alarms(p | states, data)) if model.alarms else {}
    return Generated([values[name] for name in names], states, alarms)
