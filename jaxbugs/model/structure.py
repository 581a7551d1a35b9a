"""Everything about a model and its data that a compiled program depends on."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxbugs.model.factors import Factors
from jaxbugs.model.graph import Graph
from jaxbugs.model.model import Model, Values
from jaxbugs.model.states import StateBlock
from jaxbugs.model.supports import Shape, Support
from jaxbugs.model.values import Lookup
from jaxbugs.model.walker import Atom


class Arrays(NamedTuple):
    """The part of the data that is traced, so that new values need no new program."""

    inputs: dict[str, Array]  # what the model's functions read
    observed: dict[str, Array]  # what its likelihood describes, with NaN where missing


class Block(NamedTuple):
    """Where one parameter lies in the flat unconstrained position, and in the flat centring arrays."""

    shape: Shape
    free_shape: Shape
    span: slice
    centring_span: slice | None
    has_prior: bool


class Observed(NamedTuple):
    """One entry of the likelihood."""

    unit_shape: Shape
    in_data: bool
    family: str | None  # the distribution's class; None for bare log-likelihoods
    fixed_support: Support | None  # the part of its support that is known without evaluating the model
    allows_gaps: bool


@dataclass(frozen=True)
class Structure:
    """Two structures are equal if they compute the same thing, whichever `Model` objects they came from."""

    fingerprint: str
    model: Model = field(compare=False)
    graph: Graph = field(compare=False)
    constants: dict[str, Any] = field(compare=False)  # data that the model needs as concrete values
    input_names: tuple[str, ...] = field(compare=False)
    blocks: dict[str, Block] = field(compare=False)
    observed: dict[str, Observed] = field(compare=False)
    derived: dict[str, Shape] = field(compare=False)
    dense_size: int = field(compare=False)  # the position starts with this many coordinates of the smallest parameters
    factors: Factors = field(compare=False, default_factory=dict)

    @functools.cached_property
    def size(self) -> int:
        return max(block.span.stop for block in self.blocks.values())

    @functools.cached_property
    def centring_size(self) -> int:
        return max((block.centring_span.stop for block in self.blocks.values() if block.centring_span), default=0)

    @property
    def states(self) -> Mapping[str, StateBlock]:
        return self.model.states.blocks if self.model.states else {}

    @property
    def sampled_states(self) -> dict[str, StateBlock]:
        """Those that the chains hold."""
        return {name: block for name, block in self.states.items() if block.is_sampled}

    @property
    def samples_discrete_states(self) -> bool:
        return not all(block.is_real for block in self.sampled_states.values())

    @property
    def density_outputs(self) -> list[Atom]:
        """In the graph: each parameter and its log prior, then log_density, then each entry of the likelihood."""
        return self.graph.jaxpr.outvars[: 2 * len(self.blocks) + 1 + len(self.observed)]

    @property
    def derived_outputs(self) -> list[Atom]:
        outputs = self.graph.jaxpr.outvars
        return outputs[len(outputs) - len(self.derived) :]

    @functools.cached_property
    def cost(self) -> int:
        # With states, the terms that depend only on data are hoisted.
        return self.graph.cost(self.density_outputs, with_data_terms=not self.states)

    @functools.cached_property
    def widest(self) -> int:
        return max(self.graph.widest(), self.size)

    def arrays(self, data: dict[str, np.ndarray]) -> Arrays:
        observed = {
            name: data[name].astype(float, copy=False) for name, entry in self.observed.items() if entry.in_data
        }
        return Arrays({name: data[name] for name in self.input_names}, observed)

    def view(self, arrays: Arrays) -> Values:
        """The `data` that the model's functions are given."""
        return Lookup("data entry", {**arrays.inputs, **self.constants})
