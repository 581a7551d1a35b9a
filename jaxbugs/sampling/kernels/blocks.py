"""Kernels compose: each updates its own coordinates of the state, which may be whole numbers, with the rest held."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import Info, Kernel, Randomness, State, Target, Tuning


@dataclass(frozen=True)
class Sweep:
    """Applies each kernel to its coordinates, in a fixed order. The first one's acceptance tunes the step size.

    It is exact because a kernel that keeps a block's conditional distribution keeps the joint one (Tierney, 1994).
    """

    blocks: tuple[tuple[Kernel, tuple[int, ...]], ...]

    @property
    def name(self) -> str:
        return "+".join(kernel.name for kernel, _ in self.blocks)

    def __call__(self, randomness: Randomness, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        infos = []
        for number, (kernel, coordinates) in enumerate(self.blocks):
            own = randomness._replace(seed=noise.branch(randomness.seed, number))
            state, info = _update_block(kernel, np.array(coordinates), own, state, target, tuning)
            infos.append(info)
        steps = jnp.asarray(sum(info.steps for info in infos))
        divergent = jnp.asarray(sum(info.divergent for info in infos) > 0)
        return state, infos[0]._replace(steps=steps, divergent=divergent)


def _update_block(
    kernel: Kernel, coordinates: np.ndarray, randomness: Randomness, state: State, target: Target, tuning: Tuning
) -> tuple[State, Info]:
    def conditional(block: jax.Array) -> tuple[jax.Array, jax.Array]:
        log_density, gradient = target(state.position.at[coordinates].set(block))
        return log_density, gradient[coordinates]

    start = state._replace(position=state.position[coordinates], gradient=state.gradient[coordinates])
    end, info = kernel(randomness, start, conditional, tuning)
    position = state.position.at[coordinates].set(end.position)
    log_density, gradient = target(position)  # the other coordinates' gradient has changed too
    return State(position=position, log_density=log_density, gradient=gradient), info
