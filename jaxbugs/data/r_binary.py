"""R's own binary files: one object from saveRDS, or several from save.

rdata parses the file. Its conversion to pandas and xarray is not used, since that loses the NAs of a labelled array
and fails on tables.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from rdata.conversion import convert_char
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType, parse_data

from jaxbugs.data.r_objects import RList, RValue, as_sets, not_an_array
from jaxbugs.errors import InputError
from jaxbugs.files import PathLike, read_bytes
from jaxbugs.model.values import Data

_NUMBERS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)
_NOT_DATA = (RObjectType.NILVALUE, RObjectType.CLO, RObjectType.BUILTIN, RObjectType.SPECIAL)


def read_r_binary(path: PathLike) -> list[Data]:
    content = read_bytes(path)
    # rdata cuts a falling sequence such as 5:1 short, and reads a converted NA as a word.
    compact_forms = dict(DEFAULT_ALTREP_MAP)
    compact_forms[b"compact_intseq"] = _expand_sequence
    compact_forms[b"deferred_string"] = _expand_strings
    compact_forms[b"wrap_list"] = compact_forms[b"wrap_real"]
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parse_data(content, altrep_constructor_dict=compact_forms, extension=Path(path).suffix)
            value = _convert(parsed.object, parsed.extra.encoding or "utf-8")
    except Exception as error:  # the parser fails in many ways on a damaged file
        raise InputError(f"{path} is not an R data file, or is damaged: {error!s:.200}") from None
    return as_sets(path, value)


def _expand_sequence(state: RObject) -> tuple[RObjectInfo, np.ndarray]:
    length, start, step = state.value.astype(np.int64)
    return replace(state.info, type=RObjectType.INT), start + step * np.arange(length)


def _expand_strings(state: RObject) -> tuple[RObjectInfo, list[RObject]]:
    """as.character() of numbers, which R puts off until the text is needed."""
    info, strings = DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    is_missing = np.isnan(_numbers(state.value[0], ()))
    for place in np.flatnonzero(is_missing):
        strings[place].value = None
    return info, strings


def _convert(node: RObject, encoding: str) -> RValue:
    kind = node.info.type
    if kind in _NOT_DATA:
        return None
    if kind is RObjectType.LIST:
        return RList([(name, _convert(value, encoding)) for name, value in _pairs(node, encoding)])
    if kind not in (*_NUMBERS, RObjectType.STR, RObjectType.VEC):
        return not_an_array("object that is not a plain array")

    attributes = dict(_pairs(node.attributes, encoding))
    classes = tuple(_strings(attributes["class"], encoding)) if "class" in attributes else ()
    if kind is RObjectType.VEC:
        names = _strings(attributes["names"], encoding) if "names" in attributes else [""] * len(node.value)
        return RList(
            [(name, _convert(value, encoding)) for name, value in zip(names, node.value, strict=True)], classes
        )
    cells = np.array(_strings(node, encoding), str) if kind is RObjectType.STR else _numbers(node, classes)
    if "dim" in attributes:
        return cells.reshape(attributes["dim"].value.tolist(), order="F")
    return cells


def _numbers(node: RObject, classes: tuple[str, ...]) -> np.ndarray:
    """A vector's cells, with NaN for NA. A factor is its codes from 1, as in rjags."""
    cells = node.value
    if "integer64" in classes:  # bit64 keeps each integer in the bits of a double
        cells = np.ma.masked_equal(cells.view(np.int64), np.iinfo(np.int64).min)
    if np.ma.is_masked(cells):
        return cells.astype(float).filled(np.nan)
    return np.asarray(cells, np.int64 if cells.dtype.kind == "i" else None)


def _strings(node: RObject, encoding: str) -> list[str]:
    """A character vector, with "" for NA."""
    return [_text(string, encoding) for string in node.value]


def _text(string: RObject, encoding: str) -> str:
    text = convert_char(string, default_encoding=encoding) or ""
    return text.decode("utf-8", "backslashreplace") if isinstance(text, bytes) else text


def _pairs(node: RObject | None, encoding: str) -> Iterator[tuple[str, RObject]]:
    """The names and values of a pairlist, which is how R stores attributes and a workspace."""
    while node is not None and node.info.type is RObjectType.LIST:
        symbol = node.tag and (node.tag.referenced_object or node.tag)
        yield (_text(symbol.value, encoding) if symbol else ""), node.value[0]
        node = node.value[1]
