"""R's own binary files: one object from saveRDS, or several from save."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.files import PathLike
from jaxbugs.model.values import Data, as_array


def read_r_binary(path: PathLike) -> list[Data]:
    """Named lists and data frames are opened up. A list of such lists is several sets of values."""
    import rdata

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = (rdata.read_rds if Path(path).suffix.lower() == ".rds" else rdata.read_rda)(Path(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # the parser fails in many ways on a damaged file
        raise InputError(f"{path} is not an R data file, or is damaged: {error}") from None
    if isinstance(content, Mapping) and len(content) == 1 and isinstance(only := next(iter(content.values())), list):
        content = only
    sets = content if isinstance(content, list) else [content]
    if not all(hasattr(one, "keys") for one in sets):
        raise InputError(f"{path} must hold a named list or a data frame, as from saveRDS(list(y = y), ...).")
    return [_flatten(path, one) for one in sets]


def _flatten(path: PathLike, entries: Any) -> Data:
    data: Data = {}
    for name, value in entries.items():
        for own, array in (
            _flatten(path, value)
            if isinstance(value, Mapping) or hasattr(value, "columns")
            else {str(name): as_array(str(name), _plain(value))}
        ).items():
            if own in data:
                raise InputError(f"{path} gives {own!r} twice.")
            data[own] = array.reshape(()) if array.shape == (1,) else array
    return data


def _plain(value: Any) -> Any:
    """A factor becomes its codes, from 1, as in rjags."""
    if (factor := getattr(value, "cat", value)) is not None and hasattr(factor, "codes"):
        return np.ma.masked_equal(np.asarray(factor.codes, int) + 1, 0)
    return value.data if hasattr(value, "dims") else value
