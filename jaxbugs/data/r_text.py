"""Data as text in R's syntax: R's dump, and the lists of OpenBUGS and WinBUGS."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxbugs.data.r_values import MAX_VALUES, NUMBER, parse_numbers, tidy
from jaxbugs.data.rectangular import HEADER, read_rectangular
from jaxbugs.errors import InputError
from jaxbugs.files import PathLike
from jaxbugs.model.values import Data

_MAX_DEPTH = 50
_TOKEN = re.compile(
    rf"""(?:\s|\#[^\n]*)*+(?:(?P<numbers>(?:(?:{NUMBER})\s*,\s*)++)|(?P<number>{NUMBER})|(?P<name>[^\W\d][\w.]*|\.[\w.]+)"""
    r"""|(?P<text>"[^"\n]*"|'[^'\n]*'|`[^`\n]*`)|(?P<sign><-|[^\s])|$)"""
)
_TRUTH = {"TRUE": 1.0, "FALSE": 0.0, "T": 1.0, "F": 0.0}


def read_r_text(path: PathLike, text: str, dialect: str | None) -> list[Data]:
    """Assignments are one set of values. So is each list(...), unless it is a list of lists."""
    bare = re.sub(r"#.*", "", text)
    if HEADER.match(bare.lstrip()):
        return [read_rectangular(path, bare)]
    return _Parser(path, text, dialect).read()


class _Parser:
    def __init__(self, path: PathLike, text: str, dialect: str | None) -> None:
        self.path, self.text, self.dialect = path, text, dialect
        self.token, self.depth, self.count = _TOKEN.match(text), 0, 0
        self.is_dump = False

    def read(self) -> list[Data]:
        assigned: dict[str, Any] = {}
        lists = []
        while self._kind():
            if self._take(";"):
                continue
            if (name := self._label("<-", "=")) is not None:
                self.is_dump = True
                self._put(assigned, name, self._value())
            elif self._word() == "list":
                lists.append(self._value())
            else:
                raise self._error("expected name <- value, or list(name = value, ...)")
        lists += [assigned.pop(name) for name in list(assigned) if isinstance(assigned[name], dict | list)]
        sets = [part for one in lists for part in (one if isinstance(one, list) else [one])]
        if assigned:  # a list among assignments, such as a data frame, adds its entries to them
            for name, value in (pair for one in sets for pair in one.items()):
                self._put(assigned, name, value)
            sets = [assigned]
        if not sets or not all(
            isinstance(one, dict) and all(isinstance(v, np.ndarray) for v in one.values()) for one in sets
        ):
            raise InputError(f"{self.path} must hold named numbers or arrays, as in list(N = 2, y = c(1, 3)).")
        return [{name: tidy(name, value) for name, value in one.items()} for one in sets]

    def _kind(self) -> str | None:
        return self.token.lastgroup if self.token else None

    def _word(self) -> str:
        return self.token[self._kind() or 0].strip() if self.token else ""

    def _advance(self) -> str:
        word = self._word()
        self.token = _TOKEN.match(self.text, self.token.end()) if self.token else None
        return word

    def _take(self, sign: str) -> bool:
        return self._word() == sign and bool(self._advance())

    def _error(self, problem: str) -> InputError:
        end = self.token.start(self._kind() or 0) if self.token else len(self.text)
        found = repr(self._word()[:20]) if self._kind() else "the end"
        return InputError(f"{self.path}, line {self.text.count(chr(10), 0, end) + 1}, at {found}: {problem}.")

    def _put(self, entries: dict[str, Any], name: str, value: Any) -> None:
        if name in entries:
            raise self._error(f"{name!r} is given twice")
        entries[name] = value

    def _label(self, *signs: str) -> str | None:
        before, is_name = self.token, self._kind() in ("name", "text")
        name = self._advance().strip("\"'`")
        if is_name and any(map(self._take, signs)):
            return name
        self.token = before
        return None

    def _counted(self, count: float) -> int:
        self.count += count  # type: ignore[assignment]
        if not 0 <= count <= self.count <= MAX_VALUES:
            raise self._error(f"ranges and repeats may make {MAX_VALUES:,} values")
        return int(count)

    def _value(self) -> Any:
        kind = self._kind()
        if kind == "numbers":  # only c() takes several at once
            self.token = re.compile(rf"(?P<number>{NUMBER})").match(self.text, self.token.start(kind))  # type: ignore[union-attr]
            return self._value()
        if kind == "number":
            start = parse_numbers(self._advance())
            if not self._take(":"):
                return start
            stop = self._value()
            is_number = isinstance(stop, np.ndarray) and stop.dtype == float and stop.shape == (1,)
            if not is_number or not np.isfinite([start, stop]).all():
                raise self._error("a range needs a number at each end")
            gap = stop.item() - start.item()
            return start + np.sign(gap) * np.arange(self._counted(abs(gap) + 1))
        if kind == "text":
            return np.array([self._advance()[1:-1]])
        if kind != "name":
            raise self._error("expected a value")
        if self._word() in _TRUTH or self._word() == "NULL":
            return np.array([_TRUTH[word]] if (word := self._advance()) in _TRUTH else [])
        if (function := self._word()) not in (
            "c",
            "list",
            "structure",
            "rep",
            "as.integer",
            "as.numeric",
            "numeric",
            "integer",
        ):
            raise self._error(
                "only values are read, and no R code is run. In R, write the data with dump() or saveRDS()"
            )
        self._advance()
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise self._error("this is nested too deeply to be data")
        arguments = list(self._arguments(function == "c"))
        self.depth -= 1
        try:
            return self._call(function, arguments)
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
            raise (
                error if isinstance(error, InputError) else self._error(f"the {function}() before this is not valid")
            ) from None

    def _arguments(self, in_bulk: bool) -> Iterator[tuple[str | None, Any]]:
        if not self._take("("):
            raise self._error("expected (")
        while not self._take(")"):
            if in_bulk and self._kind() == "numbers":
                yield None, parse_numbers(self._advance())
                continue
            yield self._label("="), self._value()
            if not self._take(",") and self._word() != ")":
                raise self._error("expected a comma or )")

    def _call(self, function: str, arguments: list[tuple[str | None, Any]]) -> Any:
        values = [value for _, value in arguments]
        if function == "c":
            if len({value.dtype.kind for value in values}) > 1:  # text with NA among it
                values = [
                    value if value.dtype != float else np.where(np.isnan(value), "", value.astype(str))
                    for value in values
                ]
            return np.concatenate([value.ravel("F") for value in values] or [[]])
        if function == "list":
            if not any(name for name, _ in arguments):
                return values or {}
            entries: dict[str, Any] = {}
            for name, value in arguments:
                self._put(entries, name or "", value)
            return entries
        if function == "rep":
            [(_, vector), (how, times)] = arguments
            self._counted(len(vector) * times.item())
            return {None: np.tile, "times": np.tile, "each": np.repeat}[how if how in ("times", "each") else None](
                vector, int(times.item())
            )
        if function in ("numeric", "integer"):
            return np.zeros(self._counted(values[0].item()))
        return self._structure(arguments) if function == "structure" else values[0]

    def _structure(self, arguments: list[tuple[str | None, Any]]) -> Any:
        (label, cells), attributes = arguments[0], dict(arguments[1:])
        if isinstance(cells, list) and ".Names" in attributes:
            return dict(zip(attributes[".Names"].tolist(), cells, strict=True))
        if (sizes := attributes.get(".Dim", attributes.get("dim"))) is None:
            return cells
        if math.prod(shape := tuple(map(int, sizes))) != cells.size:
            raise self._error(f"the array before this has {cells.size} values, but its .Dim needs {math.prod(shape)}")
        # R never writes `.Data =`, and BUGS never reads assignments or `dim =`.
        from_bugs = self.dialect == "openbugs" if self.dialect else label == ".Data" and not self.is_dump
        is_plain = self.is_dump or label == ".Data" or "dim" in attributes or len(attributes) > 1
        if not self.dialect and not is_plain and sum(size > 1 for size in shape) > 1:
            raise self._error(
                "the array before this may fill row by row, as in BUGS, or column by column, as in R. "
                'Set the dialect to "openbugs" or "jags"'
            )
        return cells.reshape(shape, order="C" if from_bugs and not self.is_dump else "F")
