"""Neal's (2003) slice sampler, one whitened coordinate at a time. It needs no gradient."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import Info, Randomness, State, Target, Tuning

_WIDTH = 3.0  # in standard deviations
_MAX_EXPANSIONS = 50


@dataclass(frozen=True)
class Slice:
    """BlackJAX's stepping out and shrinkage.

    It is exact because each update keeps the uniform distribution under the density's graph. Nothing is rejected.
    """

    name = "slice"

    def __call__(self, randomness: Randomness, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        from blackjax.mcmc import slice as slicing  # slow to import, and rarely needed

        def log_density(position: jax.Array) -> jax.Array:
            value, _ = target(position)
            return jnp.where(jnp.isfinite(value), value, -jnp.inf)

        update_coordinates = slicing.build_coordinate_kernel(
            interval=slicing.stepping_out,
            coordinate_order=slicing.fixed_order,
            initial_widths=_WIDTH,
            max_expansions=_MAX_EXPANSIONS,
        )
        start = slicing.SliceState(position=state.position, logdensity=state.log_density)
        end, counts = update_coordinates(noise.as_key(randomness.seed), start, log_density)
        _, gradient = target(end.position)

        interval_ends = 2 * len(state.position)
        evaluations = (counts.num_expansions + counts.num_shrink + interval_ends).astype(np.int64)
        info = Info(acceptance=np.float64(1), steps=evaluations, divergent=np.False_, energy=-end.logdensity)
        return State(position=end.position, log_density=end.logdensity, gradient=gradient), info
