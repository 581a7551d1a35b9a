"""Users' data as plain arrays, and the mapping through which a model's functions read them."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from jax import Array

from jaxbugs.errors import InputError, unknown_name

Data = dict[str, np.ndarray]


class FileData(Data):
    """Data from files, where an R data frame gives both a matrix under its own name and an entry a column."""

    def __init__(self, entries: Data, frames: dict[str, list[str]]) -> None:
        super().__init__(entries)
        self.frames = frames  # for each such matrix, the entries that are there only as its columns


def without_frames(data: Any, keep: Collection[str]) -> Any:
    """The data less the matrix of each data frame that `keep` does not name."""
    if not isinstance(data, FileData):
        return data
    return {name: value for name, value in data.items() if name in keep or name not in data.frames}


def as_data(data: Any) -> Data:
    """Copies of a mapping's or a DataFrame's entries, as float64, int64, bool or text. Missing numbers are NaN."""
    if data is None:
        return {}
    if not hasattr(data, "items"):
        raise InputError(f"The data must be a mapping from names to arrays, or a DataFrame, not {type(data).__name__}.")
    arrays = {}
    for name, value in data.items():
        if str(name) in arrays:
            raise InputError(f"The data have two entries named {name!r}.")
        arrays[str(name)] = as_array(str(name), value)
    return arrays


def as_array(name: str, value: Any) -> np.ndarray:
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        value = np.where(value.mask, None, value.data)
    elif hasattr(value, "isna") and value.isna().to_numpy().any():
        value = value.to_numpy(dtype=object, na_value=None)
    try:
        array = np.array(value)
    except ValueError:
        raise InputError(f"The rows of {name!r} differ in length. Fill the short ones with NaN.") from None
    if array.dtype.kind == "U" and isinstance(value, list | tuple):
        array = np.array(value, object)  # or a NaN among labels would become the label "nan"
    if array.dtype == object:
        absent = np.fromiter(map(_is_absent, array.flat), bool).reshape(array.shape)
        if all(isinstance(cell, int | float | np.number | np.bool_) for cell in array[~absent]):
            array = np.array(np.where(absent, np.nan, array).tolist())
        else:
            array = np.where(absent, "", array)
    if array.dtype.kind == "c":
        raise InputError(f"{name!r} holds complex numbers.")
    kinds: dict[str, type] = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}
    array = array.astype(kinds.get(array.dtype.kind, str), copy=False)
    if array.dtype.kind == "f":
        array[np.isnan(array)] = np.nan  # R's NA is a signalling NaN, of which NumPy would warn at every use
    return array


def _is_absent(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ == "NAType"  # pandas's NA, without the time to import pandas


def is_text(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind == "U"


def misused_text(name: str, array: np.ndarray) -> InputError:
    words = (str(cell) for cell in array.flat if cell and not cell.lstrip("+-").replace(".", "", 1).isdigit())
    example = next(words, str(array.flat[0]) if array.size else "")
    return InputError(
        f"The model needs numbers in {name!r}, but it holds text such as {example!r}. Labels can serve only as an "
        "index, which picks each group's value."
    )


def require_numbers(name: str, array: Array) -> Array:
    if is_text(array):
        raise misused_text(name, array)
    return array


def levels_entry(name: str) -> str:
    """Where a factor's labels lie, in data that hold it as codes."""
    return f"levels of {name}"


class NotCoded(InputError):
    """The model reads an entry as a factor. Binding answers by turning it into codes."""

    def __init__(self, message: str, entry: str = "") -> None:
        super().__init__(message)
        self.entry = entry


class Lookup(Mapping[str, Array]):
    """A read-only mapping that explains a missing name, and remembers which names were asked for."""

    def __init__(self, kind: str, entries: Mapping[str, Array]) -> None:
        self._kind = kind
        self._entries = entries
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Array:
        if name not in self._entries:
            raise unknown_name(self._kind, name, self._entries)
        self.read.add(name)
        if is_text(array := self._entries[name]):
            raise NotCoded(str(misused_text(name, array)), name)
        return array

    def levels(self, name: str) -> np.ndarray:
        """The distinct labels of a grouping factor, in order. The entry itself then holds places among them."""
        if levels_entry(name) not in self._entries:
            self[name]
            raise NotCoded(f"The model does not use {name!r} as a factor, so it has no levels.", name)
        return self._entries[levels_entry(name)]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._entries else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
