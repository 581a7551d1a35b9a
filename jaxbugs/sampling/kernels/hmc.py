"""Hamiltonian Monte Carlo with a jittered integration time, which keeps it from resonating."""

from dataclasses import dataclass

import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import Chance, Info, State, Target, Tuning, choose, diverges, energy, leapfrog


@dataclass(frozen=True)
class Hmc:
    name = "hmc"

    def __call__(self, chance: Chance, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        size = state.position.shape[0]
        momentum = noise.normals(chance.seed, size)
        time = tuning.length * (0.5 + chance.jitter)
        steps = lax.clamp(1.0, lax.ceil(time / tuning.step_size), (1 << tuning.max_depth) - 1.0)
        step_size = lax.min(time / steps, tuning.step_size)
        steps = steps.astype(np.int64)
        end = lax.fori_loop(
            np.int64(0), steps, lambda _, end: leapfrog(end[0], end[1], target, step_size), (state, momentum)
        )
        initial_energy = energy(state, momentum)
        gain = initial_energy - energy(*end)
        divergent = diverges(gain)
        acceptance = lax.select(divergent, np.float64(0), lax.exp(lax.min(gain, 0.0)))
        moved = choose(noise.uniform(chance.seed, 0) < acceptance, end[0], state)
        return moved, Info(acceptance, steps, divergent, initial_energy)
