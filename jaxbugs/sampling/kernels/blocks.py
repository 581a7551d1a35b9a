"""Kernels compose: each updates its own coordinates of the state, which may be whole numbers, with the rest held."""

from dataclasses import dataclass

import numpy as np

from jaxbugs import noise
from jaxbugs.model.special import Array
from jaxbugs.sampling.kernels.base import Chance, Info, Kernel, State, Target, Tuning


@dataclass(frozen=True)
class Sweep:
    """Applies each kernel to its coordinates in turn. The first one's acceptance tunes the step size."""

    blocks: tuple[tuple[Kernel, tuple[int, ...]], ...]

    @property
    def name(self) -> str:
        return "+".join(kernel.name for kernel, _ in self.blocks)

    def __call__(self, chance: Chance, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        infos = []
        for number, (kernel, coordinates) in enumerate(self.blocks):
            own = chance._replace(seed=noise.branch(chance.seed, number))
            state, info = _update_block(kernel, np.array(coordinates), own, state, target, tuning)
            infos.append(info)
        divergent = sum(info.divergent for info in infos) > 0
        return state, infos[0]._replace(steps=sum(info.steps for info in infos), divergent=divergent)


def _update_block(
    kernel: Kernel, coordinates: np.ndarray, chance: Chance, state: State, target: Target, tuning: Tuning
) -> tuple[State, Info]:
    def conditional(block: Array) -> tuple[Array, Array]:
        log_density, gradient = target(state.position.at[coordinates].set(block))
        return log_density, gradient[coordinates]

    start = State(state.position[coordinates], state.log_density, state.gradient[coordinates])
    block, info = kernel(chance, start, conditional, tuning)
    position = state.position.at[coordinates].set(block.position)
    return State(position, *target(position)), info
