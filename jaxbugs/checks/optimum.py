"""Maximises a function of a model's parameters, by Optax's L-BFGS in coordinates whitened by the Hessian."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.model import Values
from jaxbugs.model.structure import Arrays, Structure

Objective = Callable[..., Array]  # (structure, arrays, p, *options) to the height

_HESSIAN_LIMIT = 2000  # parameters
_STEPS, _ROUNDS = 300, 8
_GAIN = 1e-9  # in height, that a Newton step may still promise at an optimum


class Optimum(NamedTuple):
    position: np.ndarray
    height: float
    settled: bool
    curvature: np.ndarray | None  # minus the Hessian


class Maximiser:
    """Made once for each structure and objective, so that new data compile nothing."""

    def __init__(self, structure: Structure, objective: Objective, options: tuple) -> None:
        def values(position: Array, arrays: Arrays) -> Values:
            return density.unpack(structure, arrays, position).values

        def depth(position: Array, arrays: Arrays) -> Array:
            height = objective(structure, arrays, values(position, arrays), *options)
            return jnp.where(jnp.isfinite(height), -height, jnp.inf)

        def hessian(position: Array, arrays: Arrays) -> Array:
            _, along = jax.linearize(lambda point: jax.grad(depth)(point, arrays), position)
            return jax.lax.map(along, jnp.eye(structure.size), batch_size=max(1, 2**20 // structure.widest))

        self.is_small = structure.size <= _HESSIAN_LIMIT
        self.values, self.sensitivities = jax.jit(values), jax.jit(jax.jacobian(values))
        self._hessian, self._descend = jax.jit(hessian), jax.jit(functools.partial(_descend, depth))

    def __call__(self, bound: BoundModel, start: np.ndarray, held: int | None = None) -> Optimum:
        """The nearest optimum, with the coordinate `held` left where it starts."""
        free = np.arange(len(start)) != held
        root, position, curvature = np.diag(free * 1.0) if self.is_small else free * 1.0, start, None
        for attempt in range(_ROUNDS):
            position, depth, gradient = jax.device_get(self._descend(position, root, bound.arrays))
            if self.is_small and np.isfinite(depth) and free.any():
                curvature = np.nan_to_num(self._hessian(position, bound.arrays))
                root[np.ix_(free, free)] = _inverse_root(curvature[np.ix_(free, free)])
            promise = np.sum((gradient @ root if self.is_small else gradient * root) ** 2) / 2
            if (settled := bool(promise < _GAIN * max(1, 1e-3 * abs(depth)) and np.isfinite(depth))) and attempt:
                break
        return Optimum(position, -float(depth), settled, curvature)


maximiser = functools.lru_cache(maxsize=32)(Maximiser)


def _inverse_root(curvature: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-20))
    values, vectors = np.linalg.eigh(curvature / np.outer(scale, scale))
    return vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), 1e-14))


def _descend(depth: Callable[[Array, Arrays], Array], origin: Array, root: Array, arrays: Arrays) -> tuple[Array, ...]:
    import optax

    def place(whitened: Array) -> Array:
        return origin + (root @ whitened if root.ndim == 2 else root * whitened)

    def function(whitened: Array) -> Array:
        return depth(place(whitened), arrays)

    optimiser = optax.lbfgs(
        linesearch=optax.scale_by_backtracking_linesearch(40, decrease_factor=0.5, increase_factor=4)
    )

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        point, state, best, lowest, stalls, turn = carry
        value, gradient = jax.value_and_grad(function)(point)
        update, state = optimiser.update(gradient, state, point, value=value, grad=gradient, value_fn=function)
        better = value < lowest
        stalls = jnp.where(value < lowest - 1e-13 * jnp.abs(value), 0, stalls + 1)
        return point + update, state, jnp.where(better, point, best), jnp.fmin(value, lowest), stalls, turn + 1

    zero = jnp.zeros_like(origin)
    carry = zero, optimiser.init(zero), zero, jnp.inf, 0, 0
    position = place(jax.lax.while_loop(lambda carry: (carry[4] < 3) & (carry[5] < _STEPS), step, carry)[2])
    return position, *jax.value_and_grad(depth)(position, arrays)
