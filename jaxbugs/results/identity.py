"""Tells whether a model and its data are the ones that made a result, from digests of the program and its constants."""

import functools
import hashlib
import json
import platform
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.factors import with_codes
from jaxbugs.model.model import Model
from jaxbugs.model.tracing import outline
from jaxbugs.results import audit
from jaxbugs.results.fit import Fit
from jaxbugs.version import __version__

_CACHED_STRUCTURES = 1024
_density_fingerprints: dict[str, str] = {}  # by the fingerprint of the whole model


class Identity(NamedTuple):
    """What a fit records of its model, as fields of its `Run`. Equal fingerprints mean equal programs."""

    fingerprint: str  # of the whole model
    density_fingerprint: str  # of the model without its derived quantities
    fingerprint_scope: str  # unequal fingerprints mean unequal programs only where this is equal


def digest(data: Mapping[str, Any]) -> str:
    """Of the values, whatever their order and number type."""
    result = hashlib.sha256()
    for name, array in sorted((name, np.asarray(value)) for name, value in data.items()):
        cells = json.dumps(array.tolist()).encode() if array.dtype.kind == "U" else array.astype(float).tobytes()
        result.update(repr((name, array.shape)).encode() + cells)
    return result.hexdigest()[:24]


def fingerprint(bound: BoundModel) -> str:
    """Of the whole model: of its syntax tree if it has one, and otherwise of its trace."""
    return bound.model.source_digest() or bound.structure.fingerprint


def identify(bound: BoundModel) -> Identity:
    whole = fingerprint(bound)
    given = frozenset(bound.data).union(map(audit.variable_of, bound.structure.blocks))
    if density := bound.model.source_digest(given):
        return Identity(whole, density, "syntax tree")
    return Identity(whole, _density_fingerprint(bound), tracing_scope())


@functools.cache
def tracing_scope() -> str:
    """What a Python model's trace depends on besides the model: another computer may round its constants otherwise."""
    computer = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
    libraries = f"jaxbugs {__version__}, JAX {jax.__version__}, NumPy {np.__version__}"
    return f"{libraries}, Python {platform.python_version()}, computer {computer}"


def why_not_same(bound: BoundModel, recorded: str, scope: str) -> str | None:
    """The model of this `recorded` fingerprint, described for a refusal to resume; None if it is certainly this one."""
    if recorded == fingerprint(bound):
        return None
    if bound.model.source_digest() or scope == tracing_scope():
        return "another model"
    return f"another model, or this one traced with other software ({scope}; now {tracing_scope()})"


def _density_fingerprint(bound: BoundModel) -> str:
    whole = bound.structure.fingerprint
    if bound.model.derived is None:
        return whole
    found = _density_fingerprints.get(whole)
    if found is None:
        found = outline(replace(bound.model, derived=None), with_codes(bound.data, sorted(bound.factors))).fingerprint
        if len(_density_fingerprints) >= _CACHED_STRUCTURES:
            _density_fingerprints.clear()
        _density_fingerprints[whole] = found
    return found


def model_of(fit: Fit) -> Model:
    if fit.model is None:
        raise InputError(
            "This needs the model that made the fit. Load the fit with its model: on the command line, give --model."
        )
    return fit.model


def require_same_model(fit: Fit, bound: BoundModel, with_derived: bool = False) -> Fit:
    """The fit, with its parameters named as `bound` names them, provided that `bound` has the density that made it.

    `with_derived` demands the same derived quantities too. Fingerprints decide wherever they can. Where they cannot,
    or another release compiled the model, the model must reproduce what the fit stores of every draw.
    """
    bound = bound.unpadded or bound
    run, now = fit.run, identify(bound)
    is_same = run.fingerprint == now.fingerprint
    has_same_density = is_same or run.density_fingerprint == now.density_fingerprint
    matches = is_same if with_derived else has_same_density

    if not matches and run.fingerprint_scope == now.fingerprint_scope:
        if has_same_density:
            raise InputError(
                "This is not the model that made the fit: its derived quantities differ, so new draws would not match "
                "the earlier ones. Use the model as it was, and derive new quantities afterwards."
            )
        raise InputError(
            "This is not the model that made the fit: its priors or its likelihood differ. Use the model as it was, "
            "or sample again."
        )
    renamed = audit.with_parameters_of(fit, bound)
    if matches and run.is_current and renamed is not None:
        return renamed
    if fault := audit.fault_in(fit, bound, with_derived):
        raise InputError(fault)
    assert renamed is not None
    return renamed
