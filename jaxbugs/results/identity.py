"""Tells whether a model and its data are the ones that made a result. No code is saved, so values decide."""

import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.centring import Centring
from jaxbugs.model.model import SAMPLED, Model, Values
from jaxbugs.model.padding import probe
from jaxbugs.model.special import Array
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.results.fit import Fit


def digest(data: Mapping[str, Any]) -> str:
    """Of the values, whatever their order and number type."""
    result = hashlib.sha256()
    for name, array in sorted((name, np.asarray(value)) for name, value in data.items()):
        cells = json.dumps(array.tolist()).encode() if array.dtype.kind == "U" else array.astype(float).tobytes()
        result.update(repr((name, array.shape)).encode() + cells)
    return result.hexdigest()[:24]


def evidence(bound: BoundModel) -> dict[str, list[float]]:
    """What a model is known by, in a form that JSON holds."""
    return {name: array.ravel()[:300].tolist() for name, array in probe(bound).items()}


def model_of(fit: Fit) -> Model:
    if fit.model is None:
        raise InputError(
            "This needs the model that made the fit: jb.load(path, model=model), or --model on the command line."
        )
    return fit.model


def require_same_model(fit: Fit, bound: BoundModel) -> None:
    """A fingerprint changes with JAX's version too, so the last word goes to the density at the chains' ends."""
    structure, state = bound.structure, fit.state
    if structure.fingerprint == fit.run.fingerprint:
        return
    shapes = {name: block.shape for name, block in structure.blocks.items()}
    if shapes == {name: fit.draws[name].shape[2:] for name in fit.run.parameters} and (
        (structure.size, structure.centring_size) == (state["position"].shape[1], len(state["shift"]))
    ):
        centring = Centring(*(state[name] for name in Centring._fields))
        found = _densities(structure, len(state["position"]))(
            bound.arrays, state["position"], {name: state[name] for name in (SAMPLED,) if name in state}, centring
        )
        if np.allclose(found, state["log_density"], rtol=1e-9, atol=1e-7):
            return
    raise InputError(
        "This is not the model that made the fit: it gives the draws another density. Has the model, or a variable "
        "that its functions use, changed since?"
    )


@functools.lru_cache(maxsize=16)
def _densities(structure: Structure, chains: int) -> Callable[..., Array]:
    def at(arrays: Arrays, position: Array, discrete: Values, centring: Centring) -> Array:
        return density.free_log_prob(structure, arrays.with_states(discrete), position, centring)

    return jax.jit(jax.vmap(at, (None, 0, 0, None)))
