"""A mapping of data sets, or a long table, as one dict of arrays for each name."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jaxbugs.errors import InputError, unknown_name
from jaxbugs.model.values import Data, as_data, is_text

_NUMBER = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?)?")


def split(data: Any, by: str | None, shared: Any, count: str | None) -> dict[Hashable, Data | str]:
    """Each data set with the shared entries added, or the reason why it cannot be read."""
    if by is None and count is not None:
        raise InputError("The count option is for a long table. In a mapping, give each data set its own length.")
    common, data_sets = as_data(shared), _from_mapping(data) if by is None else _from_table(as_data(data), by, count)
    if not data_sets:
        raise InputError("There are no data sets.")
    if len(set(map(str, data_sets))) < len(data_sets):
        raise InputError("Two data sets have names that read alike, such as 1 and '1'.")
    for name, own in data_sets.items():
        if not isinstance(own, str) and (both := common.keys() & own.keys()):
            raise InputError(f"{min(both)!r} is both in the shared data and in data set {name!r}. Keep one of them.")
    return {name: own if isinstance(own, str) else common | own for name, own in data_sets.items()}


def _from_mapping(data: Any) -> dict[Hashable, Data | str]:
    if not isinstance(data, Mapping) or (data and not any(hasattr(own, "keys") for own in data.values())):
        raise InputError('Give a dict of data sets by name, or a long table with by=, such as by="species".')
    data_sets: dict[Hashable, Data | str] = {}
    for name, own in data.items():
        try:
            data_sets[name] = as_data(own)
        except InputError as error:
            data_sets[name] = str(error)
    return data_sets


def _from_table(table: Data, by: str, count: str | None) -> dict[Hashable, Data | str]:
    if by not in table:
        raise unknown_name("column", by, table)
    if count in table:
        raise InputError(f"The table has a column {count!r} already, so the number of rows needs another name.")
    labels = table.pop(by)
    for name, column in table.items():
        if labels.ndim != 1 or column.shape[:1] != labels.shape:
            raise InputError(
                f"{name!r} has shape {column.shape}, but {by!r} has {labels.shape}. What is not a column of the table "
                "goes in the shared data."
            )
    if (blank := labels == "" if is_text(labels) else np.isnan(labels)).any():
        raise InputError(f"Row {blank.argmax() + 1} of the table has no {by!r}, so it belongs to no data set.")
    names, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {
        names[code].item(): {name: _own_cells(column, members[code]) for name, column in table.items()}
        | ({count: np.array(len(members[code]))} if count else {})
        for code in np.argsort(first)
    }


def _own_cells(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One stray word makes a whole column text, but should fail only the data set that it is in."""
    cells = column[rows]
    if is_text(cells) and all(map(_NUMBER.fullmatch, cells.flat)) and (cells != "").any():
        return np.where(cells == "", "nan", cells).astype(float)
    return cells
