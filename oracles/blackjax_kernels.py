"""BlackJAX's NUTS and HMC in the shape of our kernels: the yardstick for ours, in speed and in the tests."""

from dataclasses import dataclass

import blackjax
import jax
import jax.numpy as jnp

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import Info, Randomness, State, Target, Tuning


@dataclass(frozen=True)
class BlackjaxKernel:
    name: str  # nuts or hmc

    def __call__(self, randomness: Randomness, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        log_density = jax.custom_vjp(lambda position: target(position)[0])
        log_density.defvjp(target, lambda gradient, cotangent: (cotangent * gradient,))
        common = noise.as_key(randomness.seed), blackjax.mcmc.hmc.HMCState(*state[:3]), log_density
        unit = jnp.ones_like(state.position)
        if self.name == "nuts":
            moved, info = blackjax.nuts.build_kernel()(*common, tuning.step_size, unit)
        else:
            time = tuning.length * (0.5 + randomness.jitter)
            steps = jnp.ceil(time / tuning.step_size).astype(int)
            moved, info = blackjax.hmc.build_kernel()(*common, time / steps, unit, steps)
        return State(*moved), Info(info.acceptance_rate, info.num_integration_steps, info.is_divergent, info.energy)
