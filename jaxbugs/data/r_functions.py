"""The functions of R that spell out values, such as c, rep and matrix, with R's results. No other code is run."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbugs.data.r_objects import RList, RValue
from jaxbugs.data.r_values import MAX_VALUES

type Arguments = list[tuple[str, RValue]]  # an argument with no name has the name ""

_FUZZ = 1e-10  # what R allows for rounding at the end of a sequence


class InvalidCall(ValueError):
    """A call that R refuses, or whose result is doubtful. The parser adds the place."""


def _match(function: Callable[..., Any], arguments: Arguments) -> dict[str, RValue]:
    """Arguments by parameter, as R matches them: by name or its beginning, and then by position."""
    parameters = list(inspect.signature(function).parameters)
    matched: dict[str, RValue] = {}
    for name, value in arguments:
        if name:
            candidates = [parameter for parameter in parameters if parameter.startswith(name.replace(".", "_"))]
            if not candidates or candidates[0] in matched:
                raise InvalidCall(f"the call before this cannot take the argument {name[:20]!r}")
            matched[min(candidates, key=len)] = value
    unnamed = [value for name, value in arguments if not name]
    free = [parameter for parameter in parameters if parameter not in matched]
    return matched | dict(zip(free[: len(unnamed)], unnamed, strict=True))


def _flat(value: Any) -> np.ndarray:
    return np.zeros(0) if value is None else value.ravel("F")


def _as_text(value: Any) -> np.ndarray:
    cells = _flat(value)
    if cells.dtype.kind == "U":
        return cells
    return np.array(["" if math.isnan(cell) else f"{cell:.15g}" for cell in cells], str)


def _combine(values: list[Any]) -> np.ndarray:
    parts = [_flat(value) for value in values] or [np.zeros(0)]
    has_text = any(part.dtype.kind == "U" for part in parts)
    return np.concatenate([_as_text(part) for part in parts] if has_text else parts)


def _as_numeric(x: Any) -> np.ndarray:
    cells = _flat(x)
    if cells.dtype.kind == "U":
        cells = np.where(np.isin(cells, ["", "NA"]), "nan", cells)
    return cells.astype(float)


def _as_integer(x: Any) -> np.ndarray:
    whole = np.trunc(_as_numeric(x))
    return np.where(np.abs(whole) < 2**31, whole, np.nan)


def _as_logical(x: Any) -> np.ndarray:
    return np.abs(np.sign(_as_numeric(x)))


def _as_matrix(x: Any) -> np.ndarray:
    if isinstance(x, RList):
        return np.column_stack([np.asarray(column) for _, column in x.entries])
    return x if x.ndim == 2 else _flat(x)[:, None]


def _factor(x: Any, levels: Any = None) -> np.ndarray:
    """Codes from 1. Text with no levels stays text, since R would sort it by the rules of the user's language."""
    cells = _flat(x)
    if levels is None:
        if cells.dtype.kind == "U":
            return cells
        levels = np.unique(cells[~np.isnan(cells)])
    codes = {level: code for code, level in enumerate(_as_text(levels), 1) if level}
    return np.array([codes.get(cell, np.nan) for cell in _as_text(cells)], float)


class Functions:
    """The calls of one file, which together may make MAX_VALUES values."""

    def __init__(self) -> None:
        self._made = 0
        self._with_parameters: dict[str, Callable[..., RValue]] = {
            "array": self._array,
            "as.character": lambda x: _as_text(x),
            "as.double": _as_numeric,
            "as.factor": _factor,
            "as.integer": _as_integer,
            "as.logical": _as_logical,
            "as.matrix": _as_matrix,
            "as.numeric": _as_numeric,
            "as.vector": lambda x: _flat(x),
            "character": lambda length=0: np.full(self._reserve(length), ""),
            "double": self._zeros,
            "factor": _factor,
            "integer": self._zeros,
            "logical": self._zeros,
            "matrix": self._matrix,
            "numeric": self._zeros,
            "rep": self._rep,
            "rep.int": self._rep,
            "rep_len": lambda x, length_out: self._rep(x, length_out=length_out),
            "seq": self._seq,
            "seq_len": lambda length_out: np.arange(self._reserve(length_out)) + 1.0,
            "t": lambda x: _as_matrix(x).T,
        }
        self._variadic: dict[str, Callable[[Arguments], RValue]] = {
            "c": lambda arguments: _combine([value for _, value in arguments]),
            "cbind": lambda arguments: np.column_stack(self._equal_lengths(arguments, axis=0)),
            "data.frame": self._data_frame,
            "list": RList,
            "rbind": lambda arguments: np.vstack(self._equal_lengths(arguments, axis=-1)),
        }

    def __contains__(self, name: str) -> bool:
        return name in self._with_parameters or name in self._variadic

    def call(self, name: str, arguments: Arguments) -> RValue:
        if name in self._variadic:
            return self._variadic[name](arguments)
        function = self._with_parameters[name]
        return function(**_match(function, arguments))

    def colon(self, start: float, stop: float) -> np.ndarray:
        return self._steps(start, stop, math.copysign(1, stop - start))

    def _reserve(self, count: Any) -> int:
        """`count`, cut to a whole number as in R, once it is known that there is room for that many values."""
        count = np.asarray(count).item()
        if not count >= 0:
            raise InvalidCall("the length before this is negative or missing")
        if self._made + count > MAX_VALUES:
            raise InvalidCall(f"ranges and repeats may make {MAX_VALUES:,} values")
        self._made += int(count)
        return int(count)

    def _zeros(self, length: Any = 0) -> np.ndarray:
        return np.zeros(self._reserve(length))

    def _steps(self, start: float, stop: float, step: float) -> np.ndarray:
        steps = (stop - start) / step
        if steps < 0:
            raise InvalidCall("the sequence before this steps away from its end")
        return start + step * np.arange(self._reserve(steps + 1 + _FUZZ))

    def _seq(self, from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None) -> np.ndarray:
        start, stop, step = (None if value is None else float(value.item()) for value in (from_, to, by))
        if length_out is None:
            if stop is None:
                return self.colon(1, from_.item()) if by is None else self._steps(from_.item(), 1, by.item())
            start = 1 if start is None else start
            return self.colon(start, stop) if step is None else self._steps(start, stop, step)
        length = self._reserve(np.ceil(length_out))
        if start is not None and stop is not None:
            if step is not None:
                raise InvalidCall("the sequence before this has too many arguments")
            return np.linspace(start, stop, length)
        offsets = np.arange(length) * (1.0 if step is None else step)
        if stop is not None:
            return stop - offsets[::-1]
        return (1 if start is None else start) + offsets

    def _rep(self, x: Any, times: Any = None, length_out: Any = None, each: Any = None) -> np.ndarray:
        """`each` acts first, and `length.out` overrides `times`."""
        cells = _flat(x)
        if each is not None:
            repeats = int(_flat(each)[0])
            self._reserve(len(cells) * repeats)
            cells = np.repeat(cells, repeats)
        if length_out is not None and not np.isnan(length_out):
            return self._recycle(cells, length_out)
        if times is None:
            return cells
        counts = np.trunc(_flat(times))
        if len(counts) == 1:
            return self._recycle(cells, len(cells) * counts.item())
        self._reserve(np.abs(counts).sum())
        return np.repeat(cells, counts.astype(int))

    def _recycle(self, cells: np.ndarray, length: Any) -> np.ndarray:
        length = self._reserve(length)
        return np.resize(cells, length) if len(cells) else np.full(length, np.nan)

    def _fill(self, data: Any, shape: tuple[int, ...], by_row: bool = False) -> np.ndarray:
        """R recycles or drops values that do not fit, but in data that is a slip."""
        cells, size = _flat(data), math.prod(shape)
        if len(cells) and size % len(cells):
            raise InvalidCall(f"the array before this has {len(cells)} values, but its size needs {size}")
        return self._recycle(cells, size).reshape(shape, order="C" if by_row else "F")

    def _array(self, data: Any = None, dim: Any = None, dimnames: Any = None) -> np.ndarray:
        del dimnames
        return _flat(data) if dim is None else self._fill(data, tuple(map(int, dim)))

    def _matrix(
        self, data: Any = None, nrow: Any = None, ncol: Any = None, byrow: Any = False, dimnames: Any = None
    ) -> np.ndarray:
        del dimnames
        size = max(len(_flat(data)), 1)
        if nrow is None:
            columns = 1 if ncol is None else int(ncol.item())
            rows = math.ceil(size / columns)
        else:
            rows = int(nrow.item())
            columns = math.ceil(size / rows) if ncol is None else int(ncol.item())
        return self._fill(data, (rows, columns), by_row=bool(byrow))

    def _equal_lengths(self, arguments: Arguments, axis: int) -> list[np.ndarray]:
        """Vectors recycled to the longest length along `axis`, and matrices as they are."""
        parts: list[Any] = [value for _, value in arguments if value is not None]
        length = max(part.shape[axis] for part in parts)
        return [self._fill(part, (length,)) if part.ndim == 1 and len(part) < length else part for part in parts]

    def _data_frame(self, arguments: Arguments) -> RList:
        options = ("stringsAsFactors", "row.names", "check.names")
        columns = [(name, value) for name, value in arguments if name not in options and value is not None]
        if not all(name for name, _ in columns):
            raise InvalidCall("each column of the data frame before this needs a name")
        names = [name for name, _ in columns]
        return RList(list(zip(names, self._equal_lengths(columns, axis=0), strict=True)), ("data.frame",))
