"""Sets what a fit stores of every draw against what a model gives there.

A disagreement shows that the fit is not this model's: the model was edited, or an earlier release compiled it wrongly.
An agreement shows that every stored figure is this model's, and nothing about places where the chains never went.
"""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.errors import listing
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel, bind
from jaxbugs.model.centring import Centring
from jaxbugs.model.graph import Graph
from jaxbugs.model.model import Model, Request, Values, derive
from jaxbugs.model.states import variable_of
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.results.fit import Fit

_TOLERANCE = 1e-6  # of a log density, and relative for a derived quantity
_JITTER = 1e-10  # relative; far more than the rounding of a stored draw

type Setting = tuple[Arrays, Centring]


def request_for(fit: Fit) -> Request:
    """What was asked of the model when the fit was made."""
    monitor = tuple(name for name in fit.run.reported if name not in fit.run.added)
    return Request(monitor or None, widening=fit.run.widening, methods=fit.run.methods or None)


def audited(fit: Fit, model: Model) -> Fit:
    """The fit; if it is not this model's, as not converged and with the reason first among its warnings."""
    try:
        bound = bind(model, fit.data, request_for(fit))
    except Exception as error:  # the model's own code may fail in any way, and the fit must open all the same
        fault: str | None = _explained(fit, f"it is refused with the fit's data ({error})")
    else:
        fault = fault_in(fit, bound, with_derived=True)
    if fault is None:
        return fit
    others = [warning for warning in fit.warnings if warning != fault]
    return replace(fit, converged=False, warnings=[fault, *others])


def fault_in(fit: Fit, bound: BoundModel, with_derived: bool) -> str | None:
    """Why the fit is not this model's, if its draws show that."""
    renamed = with_parameters_of(fit, bound)
    if renamed is None:
        return _explained(fit, "it has other unknowns than the fit")
    if not _has_same_density(renamed, bound):
        return _explained(fit, "it gives the draws another density than they were sampled from")
    if with_derived and (names := _differing_quantities(renamed, bound)):
        return _explained(fit, f"it gives other values of {listing(names, 3)} than the fit holds")
    return None


def _explained(fit: Fit, finding: str) -> str:
    if fit.run.is_current:
        return f"This is not the model that made the fit: {finding}. Use the model as it was, or sample again."
    return (
        f"The fit is not to be trusted as a fit of this model: {finding}. Either jaxbugs {fit.run.release}, which made "
        "it, got the model wrong, or this is not the model that made the fit. Refit it."
    )


def with_parameters_of(fit: Fit, bound: BoundModel) -> Fit | None:
    """The fit with the model's names for its unknowns, whose line numbers may have moved; None if they differ."""
    structure = bound.structure
    stored = [(variable_of(name), fit.draws[name].shape[2:]) for name in fit.run.parameters]
    wanted = [(variable_of(name), block.shape) for name, block in structure.blocks.items()]
    stored_sizes = fit.state["position"].shape[1], len(fit.state["shift"])
    if sorted(stored) != sorted(wanted) or stored_sizes != (structure.size, structure.centring_size):
        return None
    if set(fit.run.parameters) != set(structure.blocks):
        old_names = sorted(fit.run.parameters, key=variable_of)
        names = dict(zip(old_names, sorted(structure.blocks, key=variable_of), strict=True))
        draws = {names.get(name, name): array for name, array in fit.draws.items()}
        fit = replace(fit, draws=draws, run=replace(fit.run, parameters=tuple(structure.blocks)), table={})
    return _with_states_of(fit, structure)


def _with_states_of(fit: Fit, structure: Structure) -> Fit | None:
    """The fit with its states cut into the model's blocks. Sampled states, and the others, each keep their order."""
    shapes = {name: block.shape for name, block in structure.states.items()}
    held = {name: fit.state[name] for name in fit.states if name in fit.state}
    if {name: array.shape[2:] for name, array in fit.states.items()} == shapes:
        return fit if held.keys() == structure.sampled_states.keys() else None

    def recut(stored: list[np.ndarray], leading: int, is_sampled: bool) -> dict[str, np.ndarray]:
        blocks = {name: block for name, block in structure.states.items() if block.is_sampled == is_sampled}
        sizes = [math.prod(block.shape) for block in blocks.values()]
        flat = [array.reshape(*array.shape[:leading], -1) for array in stored]
        if sum(array.shape[-1] for array in flat) != sum(sizes):
            raise ValueError("The numbers of states differ.")
        parts = np.split(np.concatenate(flat, -1), np.cumsum(sizes)[:-1], -1) if flat else []
        return {
            name: part.reshape(part.shape[:-1] + block.shape).astype(block.dtype)
            for (name, block), part in zip(blocks.items(), parts, strict=True)
        }

    try:
        states = recut([fit.states[name] for name in held], 2, is_sampled=True)
        states |= recut([array for name, array in fit.states.items() if name not in held], 2, is_sampled=False)
    except ValueError:
        return None
    state = {name: array for name, array in fit.state.items() if name not in held} | recut(list(held.values()), 1, True)
    return replace(fit, states=states, state=state, run=replace(fit.run, states=tuple(structure.states)))


def _flat_draws(fit: Fit, names: Iterable[str]) -> dict[str, np.ndarray]:
    """These quantities or blocks of states, as (draw, ...)."""
    stored = fit.draws | fit.states
    return {name: stored[name].reshape(fit.stats["lp"].size, *stored[name].shape[2:]) for name in names}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _each(function: Callable[..., Any], structure: Structure, shared: Any, rows: Any) -> Any:
    """`function(structure, shared, row)` for one row after another, which takes the memory of one."""
    return jax.lax.map(functools.partial(function, structure, shared), rows)


def _has_same_density(fit: Fit, bound: BoundModel) -> bool:
    """Whether the sampler's log density is the model's, at the chains' ends and at every kept draw.

    The ends are stored as positions, exactly. The draws are stored as parameters, from which rounding may keep the
    position from being recovered. So each is allowed the change in density that a small jitter of it makes.
    """
    structure, state = bound.structure, fit.state
    setting = bound.arrays, Centring(*(state[name] for name in Centring._fields))
    chains = len(state["position"])
    draws = _flat_draws(fit, list(structure.blocks))
    states = {
        name: np.concatenate([state[name], kept]) for name, kept in _flat_draws(fit, structure.sampled_states).items()
    }

    def log_densities(draws: Values) -> tuple[np.ndarray, np.ndarray]:
        """The log density, and whether the position is known: of the ends, and then of the draws."""
        positions, is_recovered = _each(_position, structure, setting, draws)
        positions = np.concatenate([state["position"], positions])
        found = _each(_log_density, structure, setting, (positions, states))
        return np.asarray(found), np.concatenate([np.ones(chains, bool), is_recovered])

    stored = np.concatenate([state["log_density"], fit.stats["lp"].ravel()])
    found, is_known = log_densities(draws)
    differs = is_known & ~np.isclose(found, stored, rtol=1e-9, atol=_TOLERANCE)
    if not differs.any():
        return True

    random = np.random.default_rng(0)
    jittered = {name: array * (1 + _JITTER * random.normal(size=array.shape)) for name, array in draws.items()}
    nearby, is_known = log_densities(jittered)
    with np.errstate(invalid="ignore"):
        is_rounding = np.isfinite(found) & (np.abs(found - stored) <= np.abs(found - nearby))
    return not (differs & is_known & ~is_rounding).any()


def _position(structure: Structure, setting: Setting, p: Values) -> tuple[Array, Array]:
    """The sampler's position at these parameters, and whether it leads back to them, as one on a bound does not."""
    arrays, centring = setting
    uncentred = density.pack(structure, arrays, p)
    position, _ = density.change_centring(structure, arrays, uncentred, None, centring)
    back = density.unpack(structure, arrays, position, centring).values
    agreements = [jnp.allclose(back[name], p[name], rtol=_TOLERANCE, atol=0) for name in p]
    return position, jnp.all(jnp.array(agreements))


def _log_density(structure: Structure, setting: Setting, row: tuple[Array, Values]) -> Array:
    arrays, centring = setting
    position, states = row
    return density.free_log_prob(structure, arrays, position, centring, discrete=states)


def _differing_quantities(fit: Fit, bound: BoundModel) -> list[str]:
    """The stored quantities that the model derives otherwise. Random ones cannot be compared."""
    structure = bound.structure
    names = [name for name in fit.draws if name not in (*structure.blocks, *fit.run.added)]
    if not names:
        return []
    stored = _flat_draws(fit, names)
    found = _each(
        _fixed_quantities, structure, bound.unfilled, _flat_draws(fit, [*structure.blocks, *structure.states])
    )

    def differs(name: str) -> bool:
        if structure.derived.get(name) != stored[name].shape[1:]:
            return True
        return name in found and not np.allclose(found[name], stored[name], _TOLERANCE, 1e-9, equal_nan=True)

    return [name for name in names if differs(name)]


def _fixed_quantities(structure: Structure, arrays: Arrays, draw: Values) -> dict[str, Array]:
    """The derived quantities into which no random number flows."""

    def quantities(key: Array) -> dict[str, Array]:
        return derive(structure.model.derived, draw, structure.view(arrays), lambda: key)

    key = jax.random.key(0)
    graph = Graph(jax.make_jaxpr(quantities)(key), ["key"])
    values = quantities(key)
    outputs = zip(sorted(values), graph.jaxpr.outvars, strict=True)  # JAX flattens a dict in the order of its keys
    return {name: values[name] for name, output in outputs if not graph.sources(output)}
