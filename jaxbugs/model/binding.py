"""A model joined to one data set."""

import functools
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs import compile_cache
from jaxbugs.errors import InputError, ReliabilityWarning, listing
from jaxbugs.model import density
from jaxbugs.model.factors import Factors, look_alikes, with_codes
from jaxbugs.model.gaps import fill_missing_inputs
from jaxbugs.model.model import Model, Request, Values
from jaxbugs.model.states import StateRange
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.tracing import outline
from jaxbugs.model.validation import check_indices, check_observed
from jaxbugs.model.values import Data, NotCoded, as_data


@dataclass(frozen=True, eq=False)
class BoundModel:
    """Its methods are pure functions that jit, grad and vmap accept."""

    model: Model
    structure: Structure
    data: Data
    arrays: Arrays  # with missing inputs filled in
    unfilled: Arrays
    warnings: list[str]  # about the data
    request: Request
    translate_inits: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    factors: Factors
    methods: tuple[str, ...]  # these three are those of `Specialised`
    state_ranges: Mapping[str, StateRange]
    must_be_numbers: Mapping[str, np.ndarray]
    unpadded: "BoundModel | None" = None  # the data set that this one stands for

    @property
    def size(self) -> int:
        """The length of the unconstrained position."""
        return self.structure.size

    @functools.cached_property
    def conditional(self) -> "BoundModel":
        """The model given its discrete states, under which its observations have plain distributions."""
        if not self.structure.states or self.request.view == "conditional":
            return self
        return bind(self.model, self.data, self.request._replace(monitor=(), view="conditional"))

    def log_prob(self, p: Values) -> Array:
        """The log target density at parameters on their natural scale."""
        if absent := [name for name in self.structure.blocks if name not in p]:
            raise InputError(f"There is no value for the parameter {absent[0]!r}.")
        values = {name: jnp.asarray(p[name], float) for name in self.structure.blocks}
        states = {name: jnp.asarray(p[name]) for name in self.structure.states if name in p}
        self._warn_of_held_states(states)
        return density.natural_log_prob(self.structure, self._on_device(), values | states)

    def unconstrained_log_prob(self, position: Array) -> Array:
        """The log density of a flat unconstrained vector, Jacobians included: what BlackJAX takes."""
        self._warn_of_held_states(())
        return density.free_log_prob(self.structure, self._on_device(), position)

    def constrain(self, position: Array) -> dict[str, Array]:
        return density.unpack(self.structure, self._on_device(), position).values

    def unconstrain(self, p: Values) -> Array:
        return density.pack(self.structure, self._on_device(), p)

    def _warn_of_held_states(self, given: Collection[str]) -> None:
        held = [name for name in self.structure.sampled_states if name not in given]
        if held:
            message = f"{listing(held)} cannot be summed out, so this is the density given their starting values."
            warnings.warn(message, ReliabilityWarning, stacklevel=3)

    def _on_device(self) -> Arrays:
        return jax.tree.map(jnp.asarray, self.arrays)


class _Outlines:
    """The structures of one model, each traced once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.factors: dict[Any, set[str]] = {}
        self._constants: dict[Any, tuple[str, ...]] = {}
        self._structures: dict[Any, Structure] = {}

    def of(self, data: Data) -> Structure:
        model, shapes = self.model, tuple((name, array.shape, array.dtype.kind) for name, array in data.items())

        def key() -> Any:
            return shapes, *((name, data[name].tobytes()) for name in self._constants.get(shapes, ()))

        if (structure := self._structures.get(key())) is None:
            structure = outline(model, data)
            if not model.traits.is_checked:
                structure.graph.refuse_column_broadcast()
            self._constants[shapes] = tuple(structure.constants)
            self._structures[key()] = structure
        return structure


_lasting_outlines = functools.lru_cache(maxsize=64)(_Outlines)


class Binder:
    """Binds one model to many data sets, and traces it once for each set of shapes and constants."""

    def __init__(self, model: Model, request: Request | None = None) -> None:
        if not isinstance(model, Model):
            raise InputError(f"The model must be a jb.Model, not {type(model).__name__}.")
        compile_cache.enable()
        self.model, self.request = model, request or Request()
        self._outlines = functools.cache(_Outlines)

    def __call__(self, data: Data) -> BoundModel:
        specialised = self.model.specialise(data, self.request)
        structure, prepared = self._outline_with_factors(specialised.model, specialised.data)
        unfilled = structure.arrays(prepared)
        notes = specialised.warnings if specialised.model.traits.is_checked else check_observed(structure, unfilled)
        arrays = fill_missing_inputs(structure, unfilled)
        check_indices(structure, arrays)
        factors = specialised.factors | structure.factors
        notes = notes + [note for name, factor in factors.items() for note in look_alikes(name, factor["levels"])]
        return BoundModel(
            model=self.model,
            structure=structure,
            data=data,
            arrays=arrays,
            unfilled=unfilled,
            warnings=notes,
            request=self.request,
            translate_inits=specialised.translate_inits,
            factors=factors,
            methods=specialised.methods,
            state_ranges=specialised.state_ranges,
            must_be_numbers=specialised.must_be_numbers,
        )

    def structure_of(self, data: Data) -> Structure:
        """Of a model in Python, with no check of the data."""
        return self._outline_with_factors(self.model, data)[0]

    def _outline_with_factors(self, model: Model, data: Data) -> tuple[Structure, Data]:
        """The structure, and the data with codes for each entry that the model turns out to read as a factor."""
        # A compiled model is pure. One in Python may read a global that has changed since the last binding.
        outlines = (_lasting_outlines if model.traits.is_checked else self._outlines)(model)
        factors = outlines.factors.setdefault(tuple((name, array.dtype.kind) for name, array in data.items()), set())
        while True:
            try:
                return outlines.of(coded := with_codes(data, tried := sorted(factors))), coded
            except NotCoded as read:
                if read.entry in tried or read.entry not in data:
                    raise
                factors.add(read.entry)


def bind(model: Model, data: Any, request: Request | None = None) -> BoundModel:
    binder = Binder(model, request)
    return binder(as_data(model.select_data(data)))
