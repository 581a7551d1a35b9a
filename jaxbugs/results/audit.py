"""Sets what a fit stores of every draw against what a model gives there.

A disagreement shows that the fit is not this model's: the model was edited, or an earlier release compiled it wrongly.
An agreement shows that every stored figure is this model's, and nothing about places where the chains never went.
"""

import functools
from collections.abc import Callable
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
from jaxbugs.model.model import INTERNAL, SAMPLED, Model, Request, Values, derive
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.results.fit import Fit

_TOLERANCE = 1e-6  # of a log density, and relative for a derived quantity
_JITTER = 1e-10  # relative; far more than the rounding of a stored draw

type Setting = tuple[Arrays, Centring]


def variable_of(parameter: str) -> str:
    """A part of a BUGS variable is named like `beta (line 7)`."""
    return parameter.partition(" (")[0]


def request_for(fit: Fit) -> Request:
    """What was asked of the model when the fit was made."""
    monitor = tuple(name for name in fit.run.reported if name not in fit.run.added)
    return Request(monitor or None, widening=fit.run.widening)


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
    """The fit with the model's names for its parameters, whose line numbers may have moved; None if they differ."""
    structure, state = bound.structure, fit.state
    stored = [(variable_of(name), fit.draws[name].shape[2:]) for name in fit.run.parameters]
    wanted = [(variable_of(name), block.shape) for name, block in structure.blocks.items()]
    stored_states = state[SAMPLED].shape[1:] if SAMPLED in state else None
    wanted_states = bound.arrays.inputs[SAMPLED].shape if SAMPLED in bound.arrays.inputs else None
    stored_sizes = state["position"].shape[1], len(state["shift"]), stored_states
    if sorted(stored) != sorted(wanted) or stored_sizes != (structure.size, structure.centring_size, wanted_states):
        return None
    if set(fit.run.parameters) == set(structure.blocks):
        return fit
    old_names = sorted(fit.run.parameters, key=variable_of)
    names = dict(zip(old_names, sorted(structure.blocks, key=variable_of), strict=True))
    draws = {names.get(name, name): array for name, array in fit.draws.items()}
    return replace(fit, draws=draws, run=replace(fit.run, parameters=tuple(structure.blocks)), table={})


def _flat_draws(fit: Fit, names: list[str]) -> dict[str, np.ndarray]:
    """Those of these quantities that the fit holds, as (draw, ...)."""
    count = fit.stats["lp"].size
    return {name: fit.draws[name].reshape(count, *fit.draws[name].shape[2:]) for name in names if name in fit.draws}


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
    states = {name: np.concatenate([state[name], kept]) for name, kept in _flat_draws(fit, [SAMPLED]).items()}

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
    return density.free_log_prob(structure, arrays.with_states(states), position, centring)


def _differing_quantities(fit: Fit, bound: BoundModel) -> list[str]:
    """The stored quantities that the model derives otherwise. Random ones cannot be compared."""
    structure = bound.structure
    names = [name for name in fit.draws if name not in (*structure.blocks, *INTERNAL, *fit.run.added)]
    if not names:
        return []
    stored = _flat_draws(fit, names)
    found = _each(_fixed_quantities, structure, bound.unfilled, _flat_draws(fit, [*structure.blocks, SAMPLED]))

    def differs(name: str) -> bool:
        if structure.derived.get(name) != stored[name].shape[1:]:
            return True
        return name in found and not np.allclose(found[name], stored[name], _TOLERANCE, 1e-9, equal_nan=True)

    return [name for name in names if differs(name)]


def _fixed_quantities(structure: Structure, arrays: Arrays, draw: Values) -> dict[str, Array]:
    """The derived quantities into which no random number flows."""

    def quantities(key: Array) -> dict[str, Array]:
        p = {name: draw[name] for name in structure.blocks}
        return derive(structure.model.derived, p, structure.view(arrays.with_states(draw)), lambda: key)

    key = jax.random.key(0)
    graph = Graph(jax.make_jaxpr(quantities)(key), ["key"])
    values = quantities(key)
    outputs = zip(sorted(values), graph.jaxpr.outvars, strict=True)  # JAX flattens a dict in the order of its keys
    return {name: values[name] for name, output in outputs if not graph.sources(output)}
