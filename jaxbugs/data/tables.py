"""A table's rows of text, from a delimited file or a workbook, as named columns."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np

from jaxbugs.errors import InputError, listing
from jaxbugs.model.values import Data

_MISSING = frozenset({"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A"})
_TRUTH = {"TRUE": 1, "FALSE": 0, "True": 1, "False": 0, "true": 1, "false": 0}
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_LIKE_A_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?([.,]?\d|inf)", re.IGNORECASE)
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# 1 500, or 1,500.25 and 1.500,25
_SURELY_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?:(?:(?P<space>[ \u202f])\d{3})+(?:[.,]\d+)?"
    r"|(?P<mark>[.,])\d{3}(?:(?P=mark)\d{3})*(?!(?P=mark))[.,]\d+)"
)


class Row(NamedTuple):
    number: int  # from 1, as the user's editor or spreadsheet shows it
    cells: list[str]
    is_blank: bool


class Sheet(NamedTuple):
    source: str
    row_word: str  # "Line" or "Row"
    rows: list[Row]
    delimiter: str  # which tells the decimal mark

    def place(self, row: Row) -> str:
        return f"{self.row_word} {row.number} of {self.source}"


def clean(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)  # macOS may write an accent apart from its letter
    return composed.replace("\N{NO-BREAK SPACE}", " ")


def as_columns(sheet: Sheet, by: str | None = None) -> Data:
    """One array a column: numbers where every cell is one or is missing, and otherwise text.

    `by` is the column that names the data sets of a long table. It stays text.
    """
    header = _find_header(sheet)
    body = _find_body(sheet, header, is_long=by is not None)
    names = header.cells
    if sheet.delimiter in "\t " and _has_row_names(names, body):
        names = ["", *names]
    _check_body(sheet, names, body)
    decimal_mark = _decimal_mark(sheet.delimiter, body)
    columns = {}
    for index, name in enumerate(names):
        cells = [row.cells[index] for row in body]
        if name in columns:
            raise InputError(f"{sheet.source} has two columns named {name!r}.")
        if name:
            columns[name] = np.array(cells) if name == by else _convert(sheet.source, name, cells, decimal_mark)
        elif index > 0 and any(cells):  # a first column with no name holds R's row names
            raise InputError(f"Column {index + 1} of {sheet.source} has values but no name.")
    return columns


def _find_header(sheet: Sheet) -> Row:
    """The first row that is not a title or a comment."""
    rows = [row for row in sheet.rows if not row.is_blank]
    if len(rows) < 2:
        raise InputError(f"{sheet.source} needs a row of column names and at least one row of values.")
    used = max(sum(map(bool, row.cells)) for row in rows[:200])

    def is_title(cells: list[str]) -> bool:
        is_comment = cells[0].startswith(("#", "sep="))
        return is_comment or (used > 1 and not any(cells[1:])) or 2 * sum(map(bool, cells)) < used

    header = next((row for row in rows[:-1] if not is_title(row.cells)), rows[0])
    if all(name in _MISSING or _is_number(name) for name in header.cells):
        raise InputError(f"{sheet.place(header)} should name the columns, but holds {listing(header.cells, 5)}.")
    return header


def _find_body(sheet: Sheet, header: Row, is_long: bool) -> list[Row]:
    """The observations. A blank row among them is refused if it could be one, since dropping it moves the rest up."""
    last = next(row for row in reversed(sheet.rows) if not row.is_blank)
    rows = [row for row in sheet.rows if header.number < row.number <= last.number]
    for row in rows:
        # An observation has all its delimiters, and in a long table the name of its data set.
        could_be_observation = max(len(row.cells), 1) >= len(header.cells) and not is_long
        if row.is_blank and could_be_observation:
            raise InputError(
                f"{sheet.place(row)} is empty. If its values are missing, write NA in it. If it is a gap, remove it."
            )
    return [row for row in rows if not row.is_blank]


def _has_row_names(names: list[str], body: list[Row]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    if not all(len(row.cells) == len(names) + 1 for row in body) or not any(row.cells[-1] for row in body):
        return False
    return len({row.cells[0] for row in body}) == len(body)


def _check_body(sheet: Sheet, names: list[str], body: list[Row]) -> None:
    for row in body:
        if len(row.cells) < len(names) or any(row.cells[len(names) :]):
            [(usual, _)] = Counter(len(row.cells) for row in body).most_common(1)
            hint = "Decimal commas need semicolons between cells." if len(row.cells) > usual else "Remove any notes."
            raise InputError(f"{sheet.place(row)} has {len(row.cells)} cells, but there are {len(names)} names. {hint}")
    if _is_units_row(body):
        raise InputError(
            f"{sheet.place(body[0])} holds {listing(filter(None, body[0].cells), 5)} above columns of numbers. "
            "If it gives units or more names, remove it."
        )
    label = next(filter(None, body[-1].cells), "")
    if _TOTAL.fullmatch(label) and sum(label in row.cells for row in body) == 1:
        raise InputError(
            f"{sheet.place(body[-1])} looks like a summary row ({label!r}), not an observation. Remove it."
        )


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+", cell))


def _is_units_row(body: list[Row]) -> bool:
    """Whether the first row has no number, and has words above a column of numbers."""
    if len(body) < 3 or any(map(_LIKE_A_NUMBER.match, body[0].cells)):
        return False
    for index, word in enumerate(body[0].cells):
        if word not in _MISSING and word not in _TRUTH:
            below = {row.cells[index] for row in body[1:] if index < len(row.cells)} - _MISSING
            if below and all(map(_is_number, below)):
                return True
    return False


def _decimal_mark(delimiter: str, body: list[Row]) -> str | None:
    """The mark that the table most likely uses, or None where a comma cannot be one.

    A semicolon goes with a decimal comma. A tab goes with either, so there a number such as 2,5 decides.
    """
    if delimiter == ",":
        return None
    cells = (cell for row in body for cell in row.cells if "," in cell)
    shows_comma = delimiter == ";" or any(
        _COMMA_DECIMAL.fullmatch(cell) and not _GROUPED.fullmatch(cell) for cell in cells
    )
    return "," if shows_comma else "."


def _parse_number(cell: str, has_decimal_commas: bool) -> float:
    """Thousands separators are dropped only where they cannot be anything else. Text is a ValueError."""
    try:
        return float(_TRUTH.get(cell, cell))
    except ValueError:
        pass
    word = cell.replace("\N{MINUS SIGN}", "-")
    if grouped := _SURELY_GROUPED.fullmatch(word):
        word = word.replace(grouped["space"] or grouped["mark"], "")
        has_decimal_commas = True
    return float(word.replace(",", ".") if has_decimal_commas and _COMMA_DECIMAL.fullmatch(word) else word)


def _convert(source: str, name: str, cells: list[str], decimal_mark: str | None) -> np.ndarray:
    distinct = set(cells) - _MISSING
    if decimal_mark is not None:
        doubtful = "." if decimal_mark == "," else ","
        marked = [cell for cell in distinct if doubtful in cell and not _SURELY_GROUPED.fullmatch(cell)]
        if marked and all(_GROUPED.fullmatch(cell) for cell in marked):
            raise InputError(
                f"In column {name!r} of {source}, {min(marked)} could have a decimal mark or a thousands separator. "
                "Save the table with commas between cells, decimal points, and no thousands separators."
            )
    try:
        if any("_" in cell for cell in distinct):
            raise ValueError("Python would read 1_2 as 12")
        numbers = {cell: _parse_number(cell, decimal_mark is not None) for cell in distinct}
    except ValueError:
        return np.array(["" if cell in _MISSING else cell for cell in cells])
    values = np.array([numbers.get(cell, np.nan) for cell in cells])
    return values.astype(np.int64) if np.all((values == np.round(values)) & (np.abs(values) < 2**53)) else values
