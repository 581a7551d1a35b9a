"""Everything about a model and its data that a compiled program depends on, found by tracing the model once."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.model.centring import can_recentre
from jaxbugs.model.graph import PARAMETERS, Graph
from jaxbugs.model.likelihood import make_term
from jaxbugs.model.model import SAMPLED, SUMMED, Model, Values, derive
from jaxbugs.model.special import Array, is_traced
from jaxbugs.model.supports import Integers, Interval, Shape, Support
from jaxbugs.model.values import Lookup, is_text

DENSE_LIMIT = 160  # a dense metric costs its size squared at every step


class Arrays(NamedTuple):
    """The part of the data that is traced, so that new values need no new program."""

    inputs: dict[str, Array]  # what the model's functions read
    observed: dict[str, Array]  # what its likelihood describes, with NaN where missing

    def with_states(self, values: Values) -> "Arrays":
        """With the discrete states among `values` in place of its own."""
        names = (name for name in (SUMMED, SAMPLED) if name in self.inputs and name in values)
        return self._replace(inputs=self.inputs | {name: values[name].astype(float) for name in names})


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

    @functools.cached_property
    def size(self) -> int:
        return max(block.span.stop for block in self.blocks.values())

    @functools.cached_property
    def centring_size(self) -> int:
        return max((block.centring_span.stop for block in self.blocks.values() if block.centring_span), default=0)

    @functools.cached_property
    def cost(self) -> int:
        outputs = 2 * len(self.blocks) + 1 + len(self.observed)  # those that the density needs
        return self.graph.cost(outputs, with_data_terms=not self.model.traits.has_states)  # which are hoisted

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


def input_label(name: str) -> str:
    return f"data[{name!r}]"


def outline(model: Model, data: dict[str, np.ndarray]) -> Structure:
    """Trace the model with as few data held constant as it allows."""
    numeric = [name for name, array in data.items() if not is_text(array)]
    sizes = [name for name in numeric if data[name].ndim == 0 and data[name].dtype.kind in "ib"]
    for held in ([], sizes):
        try:
            return _release(model, data, trace(model, data, held))
        except InputError:
            raise
        except Exception:  # a traced value can fail in any way inside NumPy or a user's own code
            continue
    try:
        return _release(model, data, trace(model, data, numeric))
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise InputError(
            "The model uses a parameter in NumPy, in math or in a Python `if`. Use jax.numpy functions and "
            f"jnp.where instead. JAX said: {str(error).splitlines()[0]}"
        ) from error
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError) or "shape" not in str(error):
            raise
        shapes = ", ".join(f"{name} {data[name].shape}" for name in numeric)
        raise InputError(f"Shapes do not fit in the model: {error}\nThe data's shapes are: {shapes}.") from error


def _release(model: Model, data: dict[str, np.ndarray], structure: Structure) -> Structure:
    """Stop holding each constant that the model turns out not to need as one."""
    for name in list(structure.constants) if len(structure.constants) > 1 else []:
        try:
            structure = trace(model, data, set(structure.constants) - {name})
        except Exception:
            continue
    return structure


def trace(model: Model, data: dict[str, np.ndarray], held: Iterable[str]) -> Structure:
    constants = {name: data[name].item() if data[name].ndim == 0 else data[name] for name in held}
    text = {name: array for name, array in data.items() if is_text(array)}
    numeric = sorted(data.keys() - text.keys())
    traced = [name for name in numeric if name not in constants]
    found: dict[str, Any] = {"blocks": {}, "observed": {}}

    def run(origin: Array, inputs: list[Array], observations: list[Array]) -> list[Any]:
        view = found["view"] = Lookup("data entry", {**dict(zip(traced, inputs, strict=True)), **constants, **text})
        p: dict[str, Array] = {}
        outputs = []
        for name in model.params:
            support, prior, reads_parameters = model.declare(name, p, view)
            free = jnp.broadcast_to(origin, support.free_shape)
            p[name] = support.constrain(free)
            outputs += [p[name], support.log_jacobian(free) if prior is None else prior.free_log_prob(free, p[name])]
            centred = reads_parameters and prior is not None and can_recentre(prior)
            found["blocks"][name] = (support.shape, support.free_shape, centred, type(prior).__name__)
        outputs.append(model.extra_log_density(p, view))
        for name, entry in model.likelihood_entries(p, view).items():
            term = make_term(name, entry, {**dict(zip(numeric, observations, strict=True)), **text})
            outputs.append(term.pointwise)
            found["observed"][name] = Observed(
                unit_shape=term.pointwise.shape,
                in_data=term.values is not None,
                family=type(entry).__name__ if term.distribution else None,
                fixed_support=_fixed_part(term.distribution.support) if term.distribution else None,
                allows_gaps=bool(term.distribution and term.distribution.allows_gaps),
            )
        derived = derive(model.derived, p, view, lambda: jax.random.key(0))
        found["derived"] = {name: value.shape for name, value in derived.items()}
        outputs += [model.sweep(p, view, jnp.zeros((), np.uint64))] if model.sweep else []
        return [*outputs, *derived.values()]

    closed = jax.make_jaxpr(run)(
        jax.ShapeDtypeStruct((), float),
        [jax.ShapeDtypeStruct(data[name].shape, data[name].dtype) for name in traced],
        [jax.ShapeDtypeStruct(data[name].shape, float) for name in numeric],
    )
    graph = Graph(closed, [PARAMETERS, *map(input_label, traced), *(f"observed {name!r}" for name in numeric)])
    read = found["view"].read
    input_names = tuple(name for name in traced if name in read)
    context = (
        found["blocks"],
        [(name, entry[:3]) for name, entry in found["observed"].items()],
        found["derived"],
        model.traits._replace(places=()),
        [(name, data[name].shape, data[name].dtype.kind) for name in input_names],
    )
    blocks, dense_size = _lay_out(found["blocks"])
    return Structure(
        fingerprint=graph.digest(repr(context)),
        model=model,
        graph=graph,
        constants={name: value for name, value in constants.items() if name in read},
        input_names=input_names,
        blocks=blocks,
        observed=found["observed"],
        derived=found["derived"],
        dense_size=dense_size,
    )


def _fixed_part(support: Support) -> Support | None:
    if not isinstance(support, Interval):
        return None if is_traced(list(vars(support).values())) else support
    lower, upper = (None if is_traced(bound) else bound for bound in (support.lower, support.upper))
    if isinstance(support, Integers):
        return Integers(lower, upper, support.shape, support.fractions)
    return Interval(lower, upper, support.shape)


def _lay_out(declared: dict[str, tuple[Shape, Shape, bool, str]]) -> tuple[dict[str, Block], int]:
    """Put the smallest parameters first: they are the global ones, which gain most from a dense metric."""
    blocks = {}
    offset = centring_offset = dense_size = 0
    for name in sorted(declared, key=lambda name: math.prod(declared[name][1])):
        shape, free_shape, centred, prior = declared[name]
        size = math.prod(free_shape)
        centring_span = slice(centring_offset, centring_offset + size) if centred else None
        blocks[name] = Block(shape, free_shape, slice(offset, offset + size), centring_span, prior != "NoneType")
        offset += size
        centring_offset += size * centred
        dense_size = offset if offset <= DENSE_LIMIT else dense_size
    if offset == 0:
        raise InputError("The model has nothing to estimate: every parameter is empty.")
    return {name: blocks[name] for name in declared}, dense_size
