"""Finds the structure of a model and its data, by tracing the model's functions."""

import contextlib
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import Jaxpr

from jaxbugs.errors import InputError, listing
from jaxbugs.model.centring import can_recentre
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.foreign import Foreign
from jaxbugs.model.factors import Codes
from jaxbugs.model.fingerprint import digest
from jaxbugs.model.graph import DISTRIBUTION, PARAMETERS, Graph, input_label, observed_label, parameter_label
from jaxbugs.model.indexing import find_factors
from jaxbugs.model.likelihood import make_term
from jaxbugs.model.model import Model, derive
from jaxbugs.model.special import is_traced
from jaxbugs.model.structure import Block, Observed, Structure
from jaxbugs.model.supports import Integers, Interval, Shape, Support
from jaxbugs.model.values import Lookup, is_text, levels_entry
from jaxbugs.model.walker import has_foreign_rule, nested

DENSE_LIMIT = 160  # a dense metric costs its size squared at every step


def outline(model: Model, data: dict[str, np.ndarray]) -> Structure:
    factors = [name for name in data if levels_entry(name) in data]
    if not factors:
        return _with_fewest_constants(model, data, factors)
    structure = _with_fewest_constants(model, data, factors)
    # Only concrete codes can notice that they are compared with a label.
    trace(model, data | {name: data[name].view(Codes) for name in factors}, [*structure.constants, *factors])
    quantities = dict(zip(structure.blocks, structure.density_outputs[::2], strict=False))
    quantities |= zip(structure.derived, structure.derived_outputs, strict=True)
    return replace(
        structure,
        constants=structure.constants | {entry: data[entry] for entry in map(levels_entry, factors)},
        factors=find_factors(structure.graph, data, quantities),
    )


def _with_fewest_constants(model: Model, data: dict[str, np.ndarray], factors: list[str]) -> Structure:
    """Factors are always traced, so that their uses can be followed."""
    numeric = [name for name, array in data.items() if not is_text(array) and name not in factors]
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
    except (TypeError, ValueError) as error:
        if isinstance(error, jax.errors.JAXTypeError) or "concrete values" in str(error):
            counting = f" The number of groups in {listing(factors)} is len(data.levels(name))." * bool(factors)
            raise InputError(
                f"The model uses a parameter{' or a factor' * bool(factors)} in NumPy, in math, in a shape or in a "
                f"Python `if`. Use jax.numpy functions and jnp.where instead.{counting} JAX said: "
                f"{str(error).splitlines()[0]}"
            ) from error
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
        distributions = found["distributions"] = []
        for name in model.params:
            support, prior, reads_parameters = model.declare(name, p, view)
            # Without its name, one parameter of a shape could not be told from another.
            free = checkpoint_name(jnp.broadcast_to(origin, support.free_shape), parameter_label(name))
            distributions.append(prior)
            p[name] = support.constrain(free)
            outputs += [p[name], support.log_jacobian(free) if prior is None else prior.free_log_prob(free, p[name])]
            centred = reads_parameters and prior is not None and can_recentre(prior)
            found["blocks"][name] = (support.shape, support.free_shape, centred, type(prior).__name__)
        outputs.append(model.extra_log_density(p, view))
        for name, entry in model.likelihood_entries(p, view).items():
            with jax.named_scope(DISTRIBUTION):
                term = make_term(name, entry, {**dict(zip(numeric, observations, strict=True)), **text})
            distributions.append(term.distribution)
            outputs.append(term.pointwise)
            found["observed"][name] = Observed(
                unit_shape=term.pointwise.shape,
                in_data=term.values is not None,
                family=type(entry).__name__ if term.distribution else None,
                fixed_support=_fixed_part(term.distribution.support) if term.distribution else None,
                allows_gaps=bool(term.distribution and term.distribution.allows_gaps),
            )
        drawn = model.states.draw(p, view, jax.random.key(0)) if model.states else {}
        derived = derive(model.derived, p | drawn, view, lambda: jax.random.key(0))
        found["derived"] = {name: value.shape for name, value in derived.items()}
        if model.states:
            outputs += drawn.values()
            outputs += model.states.update(p, view, jnp.zeros((), np.uint64)).values()
        if model.alarms:
            outputs += model.alarms(p, view).values()
        for guide in model.guides.values():
            _note_reads(guide, p, view)
        return [*outputs, *derived.values()]

    arguments = (
        jax.ShapeDtypeStruct((), float),
        [jax.ShapeDtypeStruct(data[name].shape, data[name].dtype) for name in traced],
        [jax.ShapeDtypeStruct(data[name].shape, float) for name in numeric],
    )
    labels = [PARAMETERS, *map(input_label, traced), *map(observed_label, numeric)]
    graph = Graph(jax.make_jaxpr(run)(*arguments), labels)
    read = found["view"].read
    input_names = tuple(name for name in traced if name in read)
    context = (
        found["blocks"],
        [(name, entry[:3]) for name, entry in found["observed"].items()],
        found["derived"],
        model.traits._replace(places=(), alarms=tuple(alarm.name for alarm in model.traits.alarms)),  # type: ignore[misc]
        model.states and list(model.states.blocks.items()),
        [(name, data[name].shape, data[name].dtype.kind) for name in input_names],
    )
    programs = [graph.jaxpr]
    if not model.traits.is_checked:  # a compiled model holds no code of a user's
        programs += _programs_beside(graph.jaxpr, run, arguments, found)
    digests = [digest(program, labels) for program in programs]
    blocks, dense_size = _lay_out(found["blocks"])
    return Structure(
        fingerprint=hashlib.sha256(repr((context, digests)).encode()).hexdigest(),
        model=model,
        graph=graph,
        constants={name: value for name, value in constants.items() if name in read},
        input_names=input_names,
        blocks=blocks,
        observed=found["observed"],
        derived=found["derived"],
        dense_size=dense_size,
    )


def _programs_beside(
    jaxpr: Jaxpr, run: Callable[..., list[Array]], arguments: tuple[Any, ...], found: dict[str, Any]
) -> Iterator[Jaxpr]:
    """Traces of a user's code that gets compiled but that the density never calls: derivative rules and samplers."""
    first_derived = len(jaxpr.outvars) - len(found["derived"])

    def gradient(outputs: slice) -> Callable[..., Array]:
        return jax.grad(lambda *inputs: sum((jnp.sum(output) for output in run(*inputs)[outputs]), 0.0))

    def of_foreign(method: Callable[[Distribution], Array | None]) -> Callable[..., Any]:
        def function(*inputs: Any) -> list[Array | None]:
            run(*inputs)
            return [method(distribution) for distribution in found["distributions"] if _is_foreign(distribution)]

        return function

    functions: list[Callable[..., Any]] = []
    if any(has_foreign_rule(equation) for equation, _ in nested(jaxpr.eqns)):
        functions += [gradient(slice(first_derived)), gradient(slice(first_derived, None))]
    if any(map(_is_foreign, found["distributions"])):
        functions += [of_foreign(lambda own: own.sample(jax.random.key(0))), of_foreign(_mean_if_any)]
    for function in functions:
        with contextlib.suppress(Exception):  # what cannot be traced is never compiled
            yield jax.make_jaxpr(function)(*arguments)


def _is_foreign(part: Any) -> bool:
    """Whether it is a distribution that a user wrote, or is built on one."""
    if not isinstance(part, Distribution):
        return False
    is_ours = type(part).__module__.startswith("jaxbugs.") and not isinstance(part, Foreign)
    return not is_ours or any(map(_is_foreign, vars(part).values()))


def _mean_if_any(distribution: Distribution) -> Array | None:
    try:
        return distribution.mean
    except (InputError, NotImplementedError):
        return None


def _note_reads(guide: Callable[..., Any], p: dict[str, Array], view: Lookup) -> None:
    """Let `view` see which data a guide needs. It is traced apart, since it is no part of what the model computes."""

    def call(seed: Array) -> None:
        guide(p, view, seed)

    jax.eval_shape(call, jax.ShapeDtypeStruct((), np.uint64))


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
