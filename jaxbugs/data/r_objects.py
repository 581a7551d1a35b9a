"""R's lists and data frames, from text or from a binary file, as sets of named arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.files import PathLike
from jaxbugs.model.values import Data, FileData


@dataclass(frozen=True)
class RList:
    """A list, a data frame, or the objects of a workspace. An entry with no name has the name ""."""

    entries: list[tuple[str, "RValue"]]
    classes: tuple[str, ...] = ()

    @property
    def is_frame(self) -> bool:
        return "data.frame" in self.classes

    @property
    def is_named(self) -> bool:
        return all(name for name, _ in self.entries)

    @property
    def is_plain(self) -> bool:
        """Whether it is just named values, unlike a data frame or a fitted model."""
        return self.is_named and set(self.classes) <= {"list"}


type RValue = np.ndarray | RList | None  # None is NULL, or a function


def not_an_array(kind: str) -> np.ndarray:
    """Stands for an object that no model can read. As text, it is an error only in a model that uses its name."""
    return np.array(f"an R {kind}")


def as_sets(path: PathLike, content: RValue) -> list[Data]:
    """One set of values for a named list or a data frame, and several for a list of lists, as inits are."""
    if content is None:  # what rjags takes for "no inits"
        return [{}]
    if not isinstance(content, RList):
        raise InputError(f"{path} must hold a named list or a data frame, as from saveRDS(list(y = y), ...).")
    values = [value for _, value in content.entries if value is not None]
    if values and not content.is_frame and all(isinstance(value, RList) and not value.is_frame for value in values):
        return [one for value in values for one in as_sets(path, value)]
    if len(values) == 1 and isinstance(values[0], RList) and not content.is_named:
        return as_sets(path, values[0])
    if not content.is_named:
        raise InputError(f"{path} has a value with no name. Name each one, as in list(N = 2, y = c(1, 3)).")
    arrays = _open_list(path, content)
    # R has no scalars, only vectors of length one.
    arrays.update({name: array.reshape(()) for name, array in arrays.items() if array.shape == (1,)})
    return [arrays]


def _open_list(path: PathLike, content: RList) -> FileData:
    """A list's arrays. Those of a list inside it are added, and a data frame is both a matrix and its columns."""
    arrays: Data = {}
    frames: dict[str, Data] = {}

    def add(name: str, array: np.ndarray) -> None:
        if name in arrays and not are_equal(arrays[name], array):
            raise InputError(f"{path} gives {name!r} twice, with different values.")
        arrays[name] = array

    for name, value in _spread(path, content):
        if isinstance(value, np.ndarray):
            add(name, value)
        elif value.is_frame:
            frames[name] = _open_list(path, RList([entry for entry in value.entries if entry[0]], value.classes))
        else:
            add(name, not_an_array("list"))

    is_lone_frame = len(frames) == 1 and not arrays
    matrices = {name: columns for name, columns in frames.items() if not (is_lone_frame and name in columns)}
    for name, columns in matrices.items():
        add(name, _as_matrix(columns))
    only_columns = {name: [column for column in columns if column not in arrays] for name, columns in matrices.items()}
    return FileData(_unambiguous_columns(list(frames.values())) | arrays, only_columns)


def _spread(path: PathLike, content: RList) -> Iterator[tuple[str, np.ndarray | RList]]:
    """A list's entries, with each plain named list among them replaced by its own."""
    for name, value in content.entries:
        if isinstance(value, RList) and value.is_plain and not content.is_frame:
            if "init" in name.lower():
                raise InputError(f"{path} holds the list {name!r} beside other values. Give inits a file of their own.")
            yield from _spread(path, value)
        elif value is not None:
            yield name, value


def _as_matrix(columns: Data) -> np.ndarray:
    """A data frame as rjags passes it to JAGS: shape (rows, columns)."""
    if not columns or any(column.dtype.kind == "U" or column.ndim not in (1, 2) for column in columns.values()):
        return not_an_array("data frame with a column that is not numbers")
    return np.column_stack(list(columns.values()))


def _unambiguous_columns(frames: list[Data]) -> Data:
    """The columns of data frames, but for the names that two of them give different values."""
    columns = {name: column for frame in frames for name, column in frame.items()}
    for frame in frames:
        for name, column in frame.items():
            if not are_equal(columns[name], column):
                columns[name] = not_an_array("column that differs between two data frames")
    return columns


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    are_numbers = "U" not in (first.dtype.kind, second.dtype.kind)
    return np.array_equal(first, second, equal_nan=are_numbers)
