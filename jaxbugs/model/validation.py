"""Checks of data against a model before sampling, and the search for what makes a density infinite."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.errors import InputError, first_offender
from jaxbugs.model import density
from jaxbugs.model.graph import IndexUse, input_label, refuse_bad_index
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.supports import Integers


def check_observed(structure: Structure, arrays: Arrays) -> list[str]:
    """Refuse observations that no parameter value could explain. Returns warnings about the rest."""
    notes = []
    for name, values in arrays.observed.items():
        entry = structure.observed[name]
        missing, events = np.isnan(values), tuple(range(len(entry.unit_shape), values.ndim))
        absent = missing.all(events)
        if not entry.allows_gaps and np.any(partial := missing.any(events) & ~absent):
            found = first_offender(name, values, partial)
            raise InputError(f"{found}. A {entry.family} observation must be whole, or missing altogether.")
        if (support := entry.fixed_support) is None:
            continue
        if np.any(outside := ~support.contains(values) & ~absent):
            found = first_offender(name, values, outside)
            raise InputError(f"{found}, but a {entry.family} observation must be {support.description}.")
        if isinstance(support, Integers) and np.any(fractional := (values != np.floor(values)) & ~absent):
            found = first_offender(name, values, fractional)
            notes.append(
                f"{found}, which is not a whole count. The {entry.family} density uses such values as they are."
            )
    return notes


@functools.lru_cache(maxsize=64)
def _index_program(structure: Structure) -> tuple[list[IndexUse], Callable[[dict[str, Array]], list[Array]]]:
    uses = [] if structure.model.traits.is_checked else structure.graph.index_uses()
    return uses, jax.jit(functools.partial(structure.graph.evaluate, [use.variable for use in uses]))


def check_indices(structure: Structure, arrays: Arrays) -> None:
    uses, evaluate = _index_program(structure)
    if uses:
        indices = evaluate({input_label(name): array for name, array in arrays.inputs.items()})
        for use, values in zip(uses, indices, strict=True):
            refuse_bad_index(use, np.asarray(values))


def explain_infinite(structure: Structure, arrays: Arrays, position: np.ndarray) -> str:
    """Why the density or its gradient is not finite at a position."""
    arrays, traits = jax.tree.map(jnp.asarray, arrays), structure.model.traits
    offender, places = functools.partial(first_offender, first=traits.first_index), dict(traits.places)

    def at(name: str) -> str:
        return f"{places[name]}: " if name in places else ""

    try:
        unpacked = density.unpack(structure, arrays, jnp.asarray(position))
        terms = density.terms(structure, arrays, unpacked.values)
    except InputError as error:  # concrete arguments are checked as each distribution is built
        return str(error)
    for name, log_prior in unpacked.log_priors.items():
        if not np.isfinite(log_prior):
            return f"{at(name)}The prior or the bounds of {name!r} give a log density of {float(log_prior)}."
    for name, term in terms.items():
        if np.any(bad := ~np.isfinite(term.pointwise)):
            if term.distribution is None:
                return f"{at(name)}The log-likelihood {offender(name, term.pointwise, bad)}."
            if np.any(outside := bad & ~term.distribution.support.contains(jnp.asarray(term.values))):
                found, support = offender(name, term.values, outside), term.distribution.support
                family = structure.observed[name].family
                return f"{at(name)}{found}, but a {family} observation must be {support.description}."
            return f"{at(name)}{offender(name, term.values, bad)}, which its distribution gives no finite log density."
    extra = structure.model.extra_log_density(unpacked.values, structure.view(arrays))
    if not np.isfinite(extra) and traits.is_checked:
        return f"The log density is {float(extra)}. Check that no prior allows values that the model cannot take."
    if not np.isfinite(extra):
        return f"log_density returns {float(extra)}. Check that each parameter's declared support is the right one."
    gradient = jax.grad(lambda point: density.free_log_prob(structure, arrays, point))(position)
    names = [name for name, block in structure.blocks.items() if not np.isfinite(gradient[block.span]).all()]
    choice = "ifelse()" if traits.is_checked else "a jnp.where"
    return (
        f"The gradient with respect to {', '.join(names)} is not finite. Look for sqrt or a power at 0, or for NaN in "
        f"the unused branch of {choice}; or use the slice kernel."
    )
