"""The kernel for a model whose chains hold discrete states."""

from dataclasses import dataclass

from jaxbugs.sampling.kernels.base import Info, JointTarget, Kernel, Randomness, State, Tuning


@dataclass(frozen=True)
class WithStates:
    """Updates the discrete states given the position, and then the position, by `inner`, given the states.

    It is exact because each update keeps its block's conditional distribution, and so the joint one (Tierney, 1994).
    """

    inner: Kernel

    @property
    def name(self) -> str:
        return f"{self.inner.name}+gibbs"

    def __call__(self, randomness: Randomness, state: State, target: JointTarget, tuning: Tuning) -> tuple[State, Info]:
        discrete = target.update_states(~randomness.seed, state.position, state.discrete)
        conditional = target.given(discrete)
        log_density, gradient = conditional(state.position)
        start = State(position=state.position, log_density=log_density, gradient=gradient)
        end, info = self.inner(randomness, start, conditional, tuning)
        return end._replace(discrete=discrete), info
