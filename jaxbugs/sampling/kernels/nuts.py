"""The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial selection (Betancourt, 2017).

Subtrees are built by iteration, with checkpoints indexed by the bits of the leaf's number (Phan et al., 2019).
U-turns are judged from positions, as in the original paper, and the step size is jittered in place of Stan's extra
tests across subtree joins. Both keep the work at each leaf small.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.model.special import Array
from jaxbugs.sampling.kernels.base import (
    Chance,
    Info,
    State,
    Target,
    Tuning,
    choose,
    diverges,
    energy,
    inner,
    leapfrog,
    set_row,
)

MAX_DEPTH = 10
_ZERO, _NO = np.float64(0), np.False_


class _End(NamedTuple):
    state: State
    momentum: Array  # pointing away from the trajectory


class _Subtree(NamedTuple):
    leaves: Array
    end: _End
    proposal: State
    weight: Array
    acceptance: Array
    positions: Array  # of the first leaf of each open subtree
    momenta: Array
    divergent: Array
    stopped: Array


class _Trajectory(NamedTuple):
    depth: Array
    steps: Array
    near: _End
    far: _End
    subtree: _Subtree
    weight: Array
    stopped: Array


@dataclass(frozen=True)
class Nuts:
    name = "nuts"

    def __call__(self, chance: Chance, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
        size = state.position.shape[0]
        momentum = noise.normals(chance.seed, size)
        initial_energy = energy(state, momentum)
        step_size = tuning.step_size * (0.8 + 0.4 * chance.jitter)

        def add_leaf(tree: _Subtree, counter: Array) -> _Subtree:
            end = _End(*leapfrog(*tree.end, target, step_size))
            gain = initial_energy - energy(*end)
            divergent = diverges(gain)
            weight = lax.select(divergent, _ZERO, lax.exp(lax.min(gain, 700.0)))
            total = tree.weight + weight
            take = noise.uniform(chance.seed, counter + tree.leaves) * total < weight

            # An even leaf opens subtrees; an odd one closes as many as its number has trailing ones.
            top = lax.population_count(tree.leaves >> 1)
            closing = lax.population_count(tree.leaves ^ (tree.leaves + 1)) - 1
            row = top + lax.min(closing, np.int64(1))  # an odd leaf writes to a row that is free
            positions = set_row(tree.positions, end.state.position, row)
            momenta = set_row(tree.momenta, end.momentum, row)

            def test_turn(progress: tuple[Array, Array]) -> tuple[Array, Array]:
                span = end.state.position - _get_row(positions, progress[0])
                return progress[0] - 1, (inner(span, end.momentum) < 0) | (
                    inner(span, _get_row(momenta, progress[0])) < 0
                )

            _, stopped = lax.while_loop(lambda at: (at[0] > top - closing) & ~at[1], test_turn, (top, divergent))
            return _Subtree(
                leaves=tree.leaves + 1,
                end=end,
                proposal=choose(take, end.state, tree.proposal),
                weight=total,
                acceptance=tree.acceptance + lax.min(weight, 1.0),
                positions=positions,
                momenta=momenta,
                divergent=divergent,
                stopped=stopped,
            )

        def double(path: _Trajectory) -> _Trajectory:
            counter = 2 * path.depth
            near, far = choose(noise.uniform(chance.seed, counter) < 0.5, (path.near, path.far), (path.far, path.near))
            tree = lax.while_loop(
                lambda tree: (tree.leaves < (1 << path.depth)) & ~tree.stopped,
                lambda tree: add_leaf(tree, 2 * MAX_DEPTH + path.steps),
                path.subtree._replace(leaves=np.int64(0), end=near, weight=_ZERO),
            )
            take = ~tree.stopped & (noise.uniform(chance.seed, counter + 1) * path.weight < tree.weight)
            span = tree.end.state.position - far.state.position
            turned = (inner(span, tree.end.momentum) < 0) | (inner(span, far.momentum) > 0)
            return _Trajectory(
                depth=path.depth + 1,
                steps=path.steps + tree.leaves,
                near=tree.end,
                far=far,
                subtree=tree._replace(proposal=choose(take, tree.proposal, path.subtree.proposal)),
                weight=path.weight + tree.weight,
                stopped=tree.stopped | turned,
            )

        start, checkpoints = _End(state, momentum), jnp.zeros((MAX_DEPTH + 1, size))
        root = _Subtree(np.int64(0), start, state, _ZERO, _ZERO, checkpoints, checkpoints, _NO, _NO)
        path = lax.while_loop(
            lambda path: (path.depth < tuning.max_depth) & ~path.stopped,
            double,
            _Trajectory(np.int64(0), np.int64(0), start, _End(state, -momentum), root, np.float64(1), _NO),
        )
        tree = path.subtree
        return tree.proposal, Info(tree.acceptance / path.steps, path.steps, tree.divergent, initial_energy)


def _get_row(rows: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(rows, index, 0, keepdims=False, allow_negative_indices=False)
