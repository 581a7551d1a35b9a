"""A noisy ascent of a log density, which finds starting points."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.model.special import Array
from jaxbugs.sampling.kernels.base import State, choose

_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 0.1, 1e-10, 1e7


class Start(NamedTuple):
    position: Array
    free: Array  # 1 for coordinates that may move, 0 for those that the user set
    seed: Array
    turns: Array  # 1 only evaluates the position


def ascend(evaluate: Callable[[Array], tuple[State, Any]], blank: Any, start: Start) -> tuple[State, Any, Array]:
    """The last state that had a finite density, what else was last evaluated, and a log scale for each coordinate.

    Rprop follows only the sign of the gradient, so scale does not matter to it. Each gradient is taken about one
    conditional standard deviation from the centre, which keeps random effects from collapsing into a spike.
    Importing and tracing Optax's Rprop would add a tenth to a small model's first fit.
    """
    size = len(start.position)

    def climb(turn: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        point, centre, log_spread, step, heading, last, _ = carry
        state, extra = evaluate(point)
        finite = lax.is_finite(state.log_density + lax.reduce_sum(state.gradient, (0,)))
        last = choose(finite, state, last)
        # After a step into an impossible region, go back, and count it as a reversal so that the steps shrink.
        uphill = lax.select(finite, lax.sign(state.gradient), -heading)
        agreement = uphill * heading
        change = 1 + 0.2 * lax.max(agreement, 0.0) + 0.5 * lax.min(agreement, 0.0)
        step, heading = lax.clamp(_LEAST_STEP, step * change, _MOST_STEP), uphill * (1 + lax.min(agreement, 0.0))
        centre = lax.select(finite, centre + start.free * heading * step, last.position)
        wanted = lax.select(finite, -lax.log(lax.max(lax.abs(state.gradient), 1.0)), log_spread - 3)
        log_spread = 0.8 * log_spread + 0.2 * wanted
        shake = (2 * noise.uniform(start.seed, lax.iota(np.int64, size) + (turn + 1) * size) - 1) * np.sqrt(3)
        return centre + start.free * lax.exp(log_spread) * shake, centre, log_spread, step, heading, last, extra

    zeros = jnp.zeros(size)
    nowhere = State(start.position, np.float64(-np.inf), zeros)
    initial = (start.position, start.position, zeros - 2, zeros + _FIRST_STEP, zeros, nowhere, blank)
    _, _, log_spread, _, _, last, extra = lax.fori_loop(np.int64(0), start.turns, climb, initial)
    return last, extra, log_spread
