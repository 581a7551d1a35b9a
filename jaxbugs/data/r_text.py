"""Data as text in R's syntax: R's dump and dput, and the lists and tables of OpenBUGS and WinBUGS."""

import math
import re
from typing import Any, Literal

import numpy as np

from jaxbugs.data.r_functions import Arguments, Functions, InvalidCall
from jaxbugs.data.r_objects import RList, RValue, as_sets
from jaxbugs.data.r_values import NUMBER, parse_numbers, tidy
from jaxbugs.data.rectangular import HEADER, read_rectangular
from jaxbugs.errors import InputError, unknown_name
from jaxbugs.files import PathLike
from jaxbugs.model.values import Data

type _Order = Literal["C", "F"]  # by row or by column, in NumPy's letters

_ORDERS: dict[str, _Order] = {"jags": "F", "openbugs": "C", "winbugs": "C"}
_MAX_DEPTH = 50
_ONE_NUMBER = re.compile(rf"(?P<number>{NUMBER})")
_TOKEN = re.compile(
    rf"""(?:\s|\#[^\n]*)*+ (?:
        (?P<hexadecimal> -?0[xX][0-9a-fA-F]+ (?:\.[0-9a-fA-F]*)? (?:[pP][-+]?\d{{1,3}})? L? )
        | (?P<numbers> (?:(?:{NUMBER})\s*,\s*)++ )
        | (?P<number> {NUMBER} )
        | (?P<name> [^\W\d][\w.]* | \.[\w.]+ )
        | (?P<text> "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' | `[^`\n]*` )
        | (?P<sign> <- | \S )
        | $
    )""",
    re.VERBOSE,
)
_CONSTANTS: dict[str, RValue] = {
    "TRUE": np.ones(1),
    "T": np.ones(1),
    "FALSE": np.zeros(1),
    "F": np.zeros(1),
    "NA_character_": np.array([""]),
    "NULL": None,
}
_SHAPING = ("", ".data", ".dim", "dim", ".names", "names", "class")  # the arguments of structure() that matter
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_TABLE = re.compile(rf"^[ \t]*{HEADER.pattern}", re.MULTILINE)
_STATEMENT = re.compile(
    r"""^[ \t]*(?:["'`]?[\w.]+["'`]?\s*(?:<-|=)|(?:list|structure|data\.frame)\s*\()""", re.MULTILINE
)


def is_r_text(text: str) -> bool:
    return bool(_STATEMENT.search(text) or _TABLE.search(text))


def read_r_text(path: PathLike, text: str, dialect: str | None) -> list[Data]:
    """Assignments are one set of values, and so is each list(...). A BUGS table may follow them."""
    if dialect is not None and str(dialect).lower() not in _ORDERS:
        raise unknown_name("dialect", dialect, _ORDERS)
    order = _ORDERS.get(str(dialect).lower())
    table = _TABLE.search(text)
    end = table.start() if table else len(text)
    statements = _Parser(path, text[:end], order).read_statements()
    if table:
        columns = read_rectangular(path, re.sub(r"#.*", "", text[end:]))
        if not statements:
            return [columns]
        statements += columns.items()
    if not statements:
        raise InputError(f"{path} must hold named numbers or arrays, as in list(N = 2, y = c(1, 3)).")
    sets = as_sets(path, _gather(statements))
    for one in sets:
        one.update({name: tidy(name, value) for name, value in one.items()})
    return sets


def _gather(statements: Arguments) -> RList:
    """The file as one list. A bare list among named values adds its entries to them."""
    if not any(name for name, _ in statements):
        return RList(statements)
    entries: Arguments = []
    for name, value in statements:
        entries += value.entries if isinstance(value, RList) and not name else [(name, value)]
    return RList(entries)


def _unquote(word: str) -> str:
    def unescape(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    return _ESCAPE.sub(unescape, word[1:-1])


class _Parser:
    def __init__(self, path: PathLike, text: str, dialect_order: _Order | None) -> None:
        self.path = path
        self.text = text
        self.dialect_order = dialect_order
        self.functions = Functions()
        self.token = _TOKEN.match(text)
        self.depth = 0
        self.is_assigning = False
        self.dim_text = ""  # how the last .Dim was spelled

    def read_statements(self) -> Arguments:
        statements: Arguments = []
        while self._kind():
            if self._take(";"):
                continue
            name = self._label("<-", "=")
            if not name and self._word() not in ("list", "structure", "data.frame"):
                raise self._error("expected name <- value, or list(name = value, ...)")
            self.is_assigning = bool(name)
            statements.append((name, self._value()))
        return statements

    def _kind(self) -> str | None:
        return self.token.lastgroup if self.token else None

    def _word(self) -> str:
        return self.token[self._kind() or 0].strip() if self.token else ""

    def _position(self) -> int:
        return self.token.start(self._kind() or 0) if self.token else len(self.text)

    def _advance(self) -> str:
        word = self._word()
        self.token = _TOKEN.match(self.text, self.token.end()) if self.token else None
        return word

    def _take(self, sign: str) -> bool:
        return self._word() == sign and bool(self._advance())

    def _error(self, problem: str) -> InputError:
        line = self.text.count("\n", 0, self._position()) + 1
        found = repr(self._word()[:20]) if self._kind() else "the end"
        return InputError(f"{self.path}, line {line}, at {found}: {problem}.")

    def _code_error(self) -> InputError:
        return self._error("only values are read, and no R code is run. In R, write the data with dump() or saveRDS()")

    def _label(self, *signs: str) -> str:
        """The name before one of `signs`, or "" where there is none."""
        before, kind = self.token, self._kind()
        if kind in ("name", "text"):
            word = self._advance()
            if any(map(self._take, signs)):
                return word if kind == "name" else _unquote(word)
        self.token = before
        return ""

    def _value(self) -> RValue:
        value = self._term()
        if self._take(":"):
            ends = [value, self._term()]
            if not all(isinstance(end, np.ndarray) and end.dtype == float and end.size == 1 for end in ends):
                raise self._error("a range needs a number at each end")
            start, stop = np.ravel(np.concatenate(ends, axis=None)).tolist()
            if not math.isfinite(stop - start):
                raise self._error("a range needs a number at each end")
            try:
                value = self.functions.colon(start, stop)
            except InvalidCall as error:
                raise self._error(str(error)) from None
        if self._word() in ("+", "-", "*", "/", "^", "$", "["):
            raise self._code_error()
        return value

    def _term(self) -> RValue:
        if self._kind() == "numbers":  # only c() takes several at once
            self.token = _ONE_NUMBER.match(self.text, self._position())
        match self._kind():
            case "number":
                return parse_numbers(self._advance())
            case "hexadecimal":
                return np.array([float.fromhex(self._advance().removesuffix("L")[:30])])
            case "text" if not self._word().startswith("`"):
                return np.array([_unquote(self._advance())])
            case "name" if self._word() in _CONSTANTS:
                return _CONSTANTS[self._advance()]
            case "name" if self._word() in self.functions or self._word() == "structure":
                return self._call(self._advance())
            case "name":
                raise self._code_error()
        raise self._error("expected a value")

    def _call(self, function: str) -> RValue:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise self._error("this is nested too deeply to be data")
        arguments = self._arguments(function)
        self.depth -= 1
        try:
            with np.errstate(all="ignore"):
                return (
                    self._structure(arguments) if function == "structure" else self.functions.call(function, arguments)
                )
        except InvalidCall as error:
            raise self._error(str(error)) from None
        except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError):
            raise self._error(f"the {function}() before this is not valid") from None

    def _arguments(self, function: str) -> Arguments:
        if not self._take("("):
            raise self._error("expected (")
        arguments: Arguments = []
        while not self._take(")"):
            if function == "c" and self._kind() == "numbers":
                arguments.append(("", parse_numbers(self._advance())))
                continue
            name = self._label("=")
            start = self._position()
            if function == "structure" and name.lower() not in _SHAPING:
                self._skip_argument()
                arguments.append((name, None))
            else:
                arguments.append((name, self._value()))
            if name == ".Dim":
                self.dim_text = re.sub(r"#.*", "", self.text[start : self._position()])
            if not self._take(",") and self._word() != ")":
                raise self._error("expected a comma or )")
        return arguments

    def _skip_argument(self) -> None:
        """Pass over an attribute that leaves the values as they are. It may be code, like the call of an xtabs."""
        depth = 0
        while self._kind() and (depth or self._word() not in (",", ")")):
            if self._kind() == "numbers" and not depth:  # which would swallow the comma
                self.token = _ONE_NUMBER.match(self.text, self._position())
            word = self._advance()
            depth += (word == "(") - (word == ")")

    def _structure(self, arguments: Arguments) -> RValue:
        place = next((place for place, (name, _) in enumerate(arguments) if name in ("", ".Data")), None)
        if place is None:
            raise InvalidCall("the structure() before this has no .Data")
        label, content = arguments.pop(place)
        attributes: dict[str, Any] = dict(arguments)
        if isinstance(content, RList):
            names, values = [name for name, _ in content.entries], [value for _, value in content.entries]
            names = _attribute(attributes, ".Names", "names") or names
            classes = _attribute(attributes, "class") or content.classes
            return RList(list(zip(map(str, names), values, strict=True)), tuple(classes))
        shape = tuple(map(int, _attribute(attributes, ".Dim", "dim")))
        if content is None or not shape:
            if any(name.lower() in ("", ".dim", "dim", ".dims", "dims") for name in attributes):
                raise InvalidCall("the size of the array before this should be .Dim = c(rows, columns)")
            return content
        if math.prod(shape) != content.size:
            raise InvalidCall(f"the array before this has {content.size} values, but its .Dim needs {math.prod(shape)}")
        if sum(size > 1 for size in shape) < 2:
            return content.reshape(shape, order="F")
        return content.ravel("F").reshape(shape, order=self._fill_order(label, list(attributes)))

    def _fill_order(self, label: str, attributes: list[str]) -> _Order:
        """The order that the array's own spelling shows, and only otherwise the dialect's.

        R never writes `.Data =`. BUGS reads no assignment, no attribute but `.Dim`, and no 2L or 2:3.
        """
        if self.is_assigning:
            return "F"
        shows_bugs = label == ".Data"
        shows_r = attributes != [".Dim"] or bool(re.search(r"[L:]|as\.integer", self.dim_text))
        if shows_bugs != shows_r:
            return "C" if shows_bugs else "F"
        if self.dialect_order is None:
            raise InvalidCall(
                "the array before this may fill row by row, as in BUGS, or column by column, as in R. "
                'Set the dialect to "openbugs" or "jags"'
            )
        return self.dialect_order


def _attribute(attributes: dict[str, Any], *spellings: str) -> list[Any]:
    """The cells of an attribute under any of its spellings, or none."""
    return next((attributes[name].tolist() for name in spellings if attributes.get(name) is not None), [])
