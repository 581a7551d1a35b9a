"""Hamiltonian Monte Carlo (Duane et al., 1987; Neal, 2011)."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import (
    Info,
    PhasePoint,
    Randomness,
    State,
    Target,
    Tuning,
    diverges,
    energy,
    leapfrog,
    select,
)


@dataclass(frozen=True)
class Hmc:
    """Proposes the end of one trajectory, whose integration time is jittered so that it cannot resonate.

    It is exact because leapfrog steps are reversible and preserve volume, so Metropolis's acceptance probability is
    min(1, exp(initial energy - final energy)), and because the number of steps does not depend on the state.
    """

    name = "hmc"

    def __call__(self, randomness: Randomness, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        momentum = noise.normals(randomness.seed, len(state.position))
        start = PhasePoint(state=state, momentum=momentum)

        integration_time = tuning.length * (0.5 + randomness.jitter)
        most_steps = (1 << tuning.max_depth) - 1.0
        steps = lax.clamp(1.0, lax.ceil(integration_time / tuning.step_size), most_steps)
        step_size = lax.min(integration_time / steps, tuning.step_size)
        steps = steps.astype(np.int64)

        def step(_: jax.Array, point: PhasePoint) -> PhasePoint:
            return leapfrog(point, target, step_size)

        proposal = lax.fori_loop(np.int64(0), steps, step, start)

        initial_energy = energy(start)
        log_ratio = initial_energy - energy(proposal)
        divergent = diverges(log_ratio)
        acceptance = lax.select(divergent, np.float64(0), lax.exp(lax.min(log_ratio, 0.0)))
        is_accepted = noise.uniform(randomness.seed, 0) < acceptance
        info = Info(acceptance=acceptance, steps=steps, divergent=divergent, energy=initial_energy)
        return select(is_accepted, proposal.state, state), info
