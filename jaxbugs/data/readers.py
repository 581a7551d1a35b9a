"""Data and inits from files, by their extension."""

import json
import re
from pathlib import Path
from typing import Any

from jaxbugs.data.delimited import split_cells
from jaxbugs.data.r_objects import are_equal
from jaxbugs.data.r_text import is_r_text, read_r_text
from jaxbugs.data.tables import as_columns
from jaxbugs.errors import InputError
from jaxbugs.files import PathLike, read_text
from jaxbugs.model.values import Data, FileData, as_array

_WORKBOOK = re.compile(r"(?P<file>.*\.(?:xlsx|xlsm|xlsb|xls|ods))(?:#(?P<sheet>[^/\\]+))?", re.IGNORECASE)


def read_data(*paths: PathLike, dialect: str | None = None) -> Data:
    """The entries of one or more data files, merged. Missing values become NaN.

    `dialect` says how the arrays in a list(...) are filled, "openbugs" by row and "jags" by column, where the file
    does not show it. One sheet of a workbook is named as in "counts.xlsx#Visits".
    """
    merged = FileData({}, frames={})
    origins: dict[str, PathLike] = {}
    for path in paths:
        data = _only_one(path, _read(path, dialect))
        if isinstance(data, FileData):
            merged.frames |= data.frames
        for name, array in data.items():
            if name in merged and not are_equal(merged[name], array):
                raise InputError(f"{origins[name]} and {path} give different values for {name!r}.")
            merged[name] = array
            origins[name] = path
    return merged


def read_inits(*paths: PathLike, dialect: str | None = None) -> list[Data]:
    """One set of starting values a chain. A file may hold one set or a list of them."""
    return [values for path in paths for values in _read(path, dialect)]


def read_long_table(path: PathLike, by: str, dialect: str | None = None) -> Data:
    """The table of a batch. The names in its column `by` stay as they are written, so 007 is not 7."""
    return _only_one(path, _read(path, dialect, by))


def _only_one(path: PathLike, sets: list[Data]) -> Data:
    if len(sets) != 1:
        raise InputError(
            f"{path} holds {len(sets)} sets of values, as inits do. Data are one set, such as one named list."
        )
    return sets[0]


def _read(path: PathLike, dialect: str | None, by: str | None = None) -> list[Data]:
    suffix = Path(path).suffix.lower()
    if workbook := _WORKBOOK.fullmatch(str(path)):
        from jaxbugs.data.workbooks import read_sheet

        return [as_columns(read_sheet(workbook["file"], workbook["sheet"]), by)]
    if suffix in (".rds", ".rdata", ".rda"):
        from jaxbugs.data.r_binary import read_r_binary  # rdata loads pandas and xarray

        return read_r_binary(path)
    if suffix == ".json":
        return _read_json(path)
    if suffix == ".odc":
        raise InputError(f"{path} is not a format that jaxbugs reads. Save it as plain text.")
    text = read_text(path)
    if suffix in (".csv", ".tsv"):
        return [as_columns(split_cells(path, text), by)]
    if suffix in (".txt", ".tab", ".dat") and not is_r_text(text):
        return [as_columns(split_cells(path, text, may_use_spaces=True), by)]
    return read_r_text(path, text, dialect)


def _read_json(path: PathLike) -> list[Data]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := {name: _without_na(value) for name, value in pairs}) < len(pairs):
            names = [name for name, _ in pairs]
            raise InputError(f"{path} gives {next(name for name in entries if names.count(name) > 1)!r} twice.")
        return entries

    text = read_text(path)
    try:
        content = json.loads(text, object_pairs_hook=unique)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be data.") from None
    sets = content if isinstance(content, list) else [content]
    if not all(isinstance(entries, dict) for entries in sets):
        raise InputError(f'{path} must hold an object of named values, such as {{"y": [1, 2]}}.')
    return [{name: as_array(name, value) for name, value in entries.items()} for entries in sets]


def _without_na(value: Any) -> Any:
    """R's jsonlite writes a missing number as "NA"."""
    if isinstance(value, list):
        return [_without_na(item) for item in value] if {list, str} & set(map(type, value)) else value
    return None if value == "NA" else value
