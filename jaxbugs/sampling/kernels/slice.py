"""Neal's (2003) slice sampler, one whitened coordinate at a time. It needs no gradient."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxbugs import noise
from jaxbugs.model.special import Array
from jaxbugs.sampling.kernels.base import Chance, Info, State, Target, Tuning

_WIDTH = 3.0  # in standard deviations
_MAX_EXPANSIONS = 50


@dataclass(frozen=True)
class Slice:
    name = "slice"

    def __call__(self, chance: Chance, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        from blackjax.mcmc import slice as slicing  # slow to import, and rarely needed

        def log_density(position: Array) -> Array:
            value = target(position)[0]
            return jnp.where(jnp.isfinite(value), value, -jnp.inf)

        sweep = slicing.build_coordinate_kernel(
            interval=slicing.stepping_out,
            coordinate_order=slicing.fixed_order,
            initial_widths=_WIDTH,
            max_expansions=_MAX_EXPANSIONS,
        )
        moved, info = sweep(noise.as_key(chance.seed), slicing.SliceState(*state[:2]), log_density)
        evaluations = (info.num_expansions + info.num_shrink + 2 * state.position.shape[0]).astype(np.int64)
        moved = State(moved.position, moved.logdensity, target(moved.position)[1])
        return moved, Info(np.float64(1), evaluations, np.False_, -moved.log_density)
