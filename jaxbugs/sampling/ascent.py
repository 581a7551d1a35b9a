"""A noisy ascent of a log density, which carries a start to the nearest mode.

Rprop (Riedmiller and Braun, 1993) follows only the sign of the gradient, so scale does not matter to it. Each
gradient is taken about one conditional standard deviation from the centre, which keeps random effects from collapsing
into a spike. Importing and tracing Optax's Rprop would add a tenth to a small model's first fit.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import State, select

FIRST_LOG_SPREAD = -2.0
_FIRST_STEP = 0.1
_LEAST_STEP = 1e-10
_MOST_STEP = 1e7
_GROWTH = 0.2  # of a step, while the gradient keeps its sign
_SHRINKAGE = 0.5  # when the sign changes


class Start(NamedTuple):
    """Where one ascent begins. On the host, each field has leading axes of data sets and rows."""

    position: jax.Array  # (size,)
    source: jax.Array  # (size,): what each number in `position` means, as one of the codes in `scatter`
    scale: jax.Array  # (size,): of the first moves, where 1 is usual and 0 holds a coordinate
    seed: jax.Array
    evaluations: jax.Array  # to make: 1 evaluates the start itself, and 0 does nothing


class Ascent(NamedTuple):
    """An ascent under way. The vectors have one number a coordinate."""

    point: jax.Array  # the next to be evaluated
    centre: jax.Array  # which Rprop moves
    log_spread: jax.Array  # of points about the centre: a rough conditional standard deviation, at most 1
    step: jax.Array
    direction: jax.Array  # of the last step, or 0 after a reversal
    state: State  # the last that was finite; its log density is -inf if none was
    extra: jax.Array  # whatever else the last evaluation gave


def ascend(evaluate: Callable[[jax.Array], tuple[State, jax.Array]], blank_extra: jax.Array, start: Start) -> Ascent:
    size = len(start.position)
    movable = lax.sign(start.scale)

    def iterate(iteration: jax.Array, ascent: Ascent) -> Ascent:
        state, extra = evaluate(ascent.point)
        is_finite = lax.is_finite(state.log_density + lax.reduce_sum(state.gradient, (0,)))
        last_finite = select(is_finite, state, ascent.state)

        # After a step into an impossible region, go back, and count it as a reversal so that the steps shrink.
        uphill = lax.select(is_finite, lax.sign(state.gradient), -ascent.direction)
        agreement = uphill * ascent.direction
        agrees = lax.max(agreement, 0.0)
        reverses = -lax.min(agreement, 0.0)
        step = lax.clamp(_LEAST_STEP, ascent.step * (1 + _GROWTH * agrees - _SHRINKAGE * reverses), _MOST_STEP)
        direction = uphill * (1 - reverses)
        centre = lax.select(is_finite, ascent.centre + movable * direction * step, last_finite.position)

        # One standard deviation from a Gaussian's mean, the gradient is the reciprocal of that standard deviation.
        log_steepness = lax.log(lax.max(lax.abs(state.gradient), 1.0))
        suggested = lax.select(is_finite, -log_steepness, ascent.log_spread - 3)
        log_spread = 0.8 * ascent.log_spread + 0.2 * suggested

        counters = lax.iota(np.int64, size) + (iteration + 1) * size
        unit_noise = (2 * noise.uniform(start.seed, counters) - 1) * np.sqrt(3)
        return Ascent(
            point=centre + movable * lax.exp(log_spread) * unit_noise,
            centre=centre,
            log_spread=log_spread,
            step=step,
            direction=direction,
            state=last_finite,
            extra=extra,
        )

    zeros = jnp.zeros(size)
    scale = start.scale + (1 - movable)
    initial = Ascent(
        point=start.position,
        centre=start.position,
        log_spread=FIRST_LOG_SPREAD + lax.log(scale),
        step=_FIRST_STEP * scale,
        direction=zeros,
        state=State(position=start.position, log_density=np.float64(-np.inf), gradient=zeros),
        extra=blank_extra,
    )
    return lax.fori_loop(np.int64(0), start.evaluations, iterate, initial)
