"""A model joined to one data set."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.model import density
from jaxbugs.model.model import Model, Values
from jaxbugs.model.special import Array
from jaxbugs.model.structure import Arrays, Structure, outline
from jaxbugs.model.validation import check_indices, check_observed, fill_missing_inputs
from jaxbugs.model.values import as_data


@dataclass(frozen=True, eq=False)
class BoundModel:
    """Its methods are pure functions that jit, grad and vmap accept."""

    structure: Structure
    data: dict[str, np.ndarray]
    arrays: Arrays  # with missing inputs filled in
    unfilled: Arrays
    warnings: list[str]  # about the data

    @property
    def size(self) -> int:
        """The length of the unconstrained position."""
        return self.structure.size

    def log_prob(self, p: Values) -> Array:
        """The log target density at parameters on their natural scale."""
        if absent := [name for name in self.structure.blocks if name not in p]:
            raise InputError(f"There is no value for the parameter {absent[0]!r}.")
        values = {name: jnp.asarray(p[name], float) for name in self.structure.blocks}
        return density.natural_log_prob(self.structure, self._on_device(), values)

    def unconstrained_log_prob(self, position: Array) -> Array:
        """The log density of a flat unconstrained vector, Jacobians included: what BlackJAX takes."""
        return density.free_log_prob(self.structure, self._on_device(), position)

    def constrain(self, position: Array) -> dict[str, Array]:
        return density.unpack(self.structure, self._on_device(), position).values

    def unconstrain(self, p: Values) -> Array:
        return density.pack(self.structure, self._on_device(), p)

    def _on_device(self) -> Arrays:
        return jax.tree.map(jnp.asarray, self.arrays)


def bind(model: Model, data: Any) -> BoundModel:
    arrays = as_data(data)
    return attach(checked_outline(model, arrays), arrays)


def checked_outline(model: Model, data: dict[str, np.ndarray]) -> Structure:
    if not isinstance(model, Model):
        raise InputError(f"The model must be a jb.Model, not {type(model).__name__}.")
    structure = outline(model, data)
    structure.graph.refuse_column_broadcast()
    return structure


def attach(structure: Structure, data: dict[str, np.ndarray]) -> BoundModel:
    """Bind data to a structure that was traced from data of the same shapes and constants."""
    unfilled = structure.arrays(data)
    warnings = check_observed(structure, unfilled)
    arrays = fill_missing_inputs(structure, unfilled)
    check_indices(structure, arrays)
    return BoundModel(structure, data, arrays, unfilled, warnings)
