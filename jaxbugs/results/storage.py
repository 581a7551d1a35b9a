"""Fits as netCDF files in ArviZ's layout. They hold arrays and JSON only, so opening one runs no code."""

import dataclasses
import json
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from jaxbugs.errors import ConvergenceWarning, InputError
from jaxbugs.files import PathLike, replacing
from jaxbugs.model.factors import Labeller
from jaxbugs.model.model import Model
from jaxbugs.results import netcdf
from jaxbugs.results.audit import audited
from jaxbugs.results.fit import Fit
from jaxbugs.results.run import Run

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
_GROUPS = ("posterior", "sample_stats", "sampler_state", "discrete_states", "observed_data", "constant_data")
# netCDF forbids some characters in a name, and a variable cannot share its name with a dimension.
_UNSAFE = re.compile(r"[%/\x00-\x1f]|^[.\s]|^(?=(chain|draw|.*_dim_\d+)$).|^_")

type _Groups = dict[str, dict[str, np.ndarray]]


def _file_name(name: str) -> str:
    return _UNSAFE.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), name) or "%"


def _own_name(stored: str) -> str:
    return "" if stored == "%" else unquote(stored)


def _dimension(name: str, axis: int) -> str:
    return f"{_file_name(name)}_dim_{axis}"


def _group(
    arrays: Mapping[str, np.ndarray], leading: tuple[str, ...] = (), labeller: Labeller | None = None
) -> netcdf.Group:
    """With a `labeller`, each array's own axes get coordinates under which ArviZ labels elements as we do."""
    sizes = next(iter(arrays.values())).shape if leading else ()
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        axis: ((axis,), np.arange(size)) for axis, size in zip(leading, sizes, strict=False)
    }
    for name, array in arrays.items():
        shape = array.shape[len(leading) :]
        dimensions = [_dimension(name, axis) for axis in range(len(shape))]
        for axis, dimension in enumerate(dimensions):
            coordinate = _coordinate(labeller, name, axis, shape[axis]) if labeller else None
            if coordinate is not None:
                variables[dimension] = (dimension,), coordinate
        variables[_file_name(name)] = (*leading, *dimensions), array
    return variables


def _coordinate(labeller: Labeller, name: str, axis: int, size: int) -> np.ndarray | None:
    """A factor's labels, or numbers from 1; or None where xarray's own count from 0 is right."""
    if labeller.levels(name, axis):
        return np.array(labeller.along(name, axis, range(size)))
    return np.arange(labeller.first, labeller.first + size, dtype=np.int32) if labeller.first else None


def _contents(fit: Fit) -> tuple[dict[str, Any], dict[str, netcdf.Group]]:
    record = {"run": dataclasses.asdict(fit.run), "converged": fit.converged, "warnings": fit.warnings}
    observed = {name: array for name, array in fit.data.items() if name in fit.run.observed}
    constant = {name: array for name, array in fit.data.items() if name not in observed}
    labeller = fit.run.labeller
    return {"inference_library": "jaxbugs", "jaxbugs_format": FORMAT_VERSION, "jaxbugs": json.dumps(record)}, {
        "posterior": _group(fit.draws, ("chain", "draw"), labeller),
        "sample_stats": _group(fit.stats, ("chain", "draw")),
        "sampler_state": _group(fit.state),
        "discrete_states": _group(fit.states, ("chain", "draw") if fit.states else ()),
        "observed_data": _group(observed, labeller=labeller),
        "constant_data": _group(constant, labeller=labeller),
    }


def to_tree(fit: Fit) -> "xr.DataTree":
    import xarray as xr

    attributes, groups = _contents(fit)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes)} | {n: xr.Dataset(g) for n, g in groups.items()})


def save(fit: Fit, path: PathLike, overwrite: bool) -> None:
    with replacing(path, overwrite) as scratch:
        netcdf.write(scratch, *_contents(fit))


def load(path: PathLike, model: Model | None = None) -> Fit:
    """Open a saved fit. Checks need the `model` that made it.

    A fit from another release is set against that model. If they disagree, a warning says so and it is not `converged`.
    """
    saved = read(path, model)
    fit = saved if model is None or saved.run.is_current else audited(saved, model)
    if fit is not saved:
        warnings.warn(f"{path}: {fit.warnings[0]}", ConvergenceWarning, stacklevel=2)
    return fit


def read(path: PathLike, model: Model | None = None) -> Fit:
    """A saved fit, as it was saved."""
    try:
        attributes, groups = netcdf.read(Path(path))
        version = attributes.get("jaxbugs_format")
        if version is None:
            raise InputError(f"{path} is a netCDF file, but not a fit saved by jaxbugs.")
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, from a newer jaxbugs. Upgrade to open it.")
        record, groups = _migrated(json.loads(attributes["jaxbugs"]), groups, version)
        draws, stats, state, states, observed, constant = (
            {_own_name(name): array for name, array in groups[title].items()} for title in _GROUPS
        )
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"Cannot read {path}: there is no such file.") from None
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a saved fit, or is damaged: {error}") from None
    run: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in record["run"].items()
    }
    return Fit(
        draws=draws,
        stats=stats,
        data=observed | constant,
        run=Run(**run),
        converged=record["converged"],
        warnings=record["warnings"],
        state=state,
        model=model,
        states={name: states[name] for name in run["states"]},
    )


def _migrated(record: dict[str, Any], groups: _Groups, version: int) -> tuple[dict[str, Any], _Groups]:
    """The contents of a file of any format, in the present one."""
    if version < 2:
        # Its fingerprint left out a BUGS model's constants and a Python model's derivative rules.
        record["run"] |= {"release": "0.1.0", "fingerprint": "", "density_fingerprint": "", "fingerprint_scope": ""}
        # It kept the states among the draws, as one flat block of each kind.
        flat_blocks = [name for name in ("summed states", "sampled states") if name in groups["posterior"]]
        groups["discrete_states"] = {name: groups["posterior"].pop(name) for name in flat_blocks}
        record["run"] |= {"states": flat_blocks, "methods": ["enumeration", "gibbs"]}
    return record, groups


def is_interrupted(path: PathLike) -> bool:
    """Whether this is a fit that Ctrl-C cut short."""
    try:
        return read(path).run.interrupted
    except InputError:
        return False
