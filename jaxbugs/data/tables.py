"""Delimited tables, as spreadsheets and R save them."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from jaxbugs.errors import InputError, listing
from jaxbugs.files import PathLike, read_text

_DELIMITERS = "\t;,|"
_MISSING = frozenset({"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A"})
_TRUTH = {"TRUE": 1, "FALSE": 0, "True": 1, "False": 0, "true": 1, "false": 0}
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]  # a line number and its cells


def read_table(path: PathLike, text_columns: Collection[str] = ()) -> dict[str, np.ndarray]:
    """One array a column: numbers where every cell is one or is missing, and otherwise text."""
    text = unicodedata.normalize("NFC", read_text(path))  # macOS may write an accent apart from its letter
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    try:
        delimiter = _find_delimiter(text)
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table: {error}. Look for an unclosed quotation mark.") from None
    names, body = _split_header(path, rows)
    columns = {}
    for index, name in enumerate(names):
        cells = [row[index] for _, row in body]
        if name in columns:
            raise InputError(f"{path} has two columns named {name!r}.")
        if name:
            columns[name] = np.array(cells) if name in text_columns else _convert(path, name, cells, delimiter)
        elif index > 0 and any(cells):  # a first column with no name holds R's row names
            raise InputError(f"Column {index + 1} of {path} has values but no name.")
    return columns


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    stripped = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return (row for row in stripped if any(row[1]))


def _find_delimiter(text: str) -> str:
    """The one that gives most rows the same number of cells. Commas come late, as they may be decimal marks."""

    def regularity(delimiter: str) -> int:
        widths = Counter(len(cells) for _, cells in itertools.islice(_rows(text, delimiter, strict=False), 200))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(_DELIMITERS, key=regularity)


def _split_header(path: PathLike, rows: list[Row]) -> tuple[list[str], list[Row]]:
    if len(rows) < 2:
        raise InputError(f"{path} needs a row of column names and at least one row of values.")
    width = Counter(len(cells) for _, cells in rows[1:]).most_common(1)[0][0]
    used = max(sum(map(bool, cells)) for _, cells in rows[:200])

    def is_title(cells: list[str]) -> bool:
        return (
            cells[0].startswith(("#", "sep=")) or (used > 1 and not any(cells[1:])) or 2 * sum(map(bool, cells)) < used
        )

    start = next((index for index, (_, cells) in enumerate(rows[:-1]) if not is_title(cells)), 0)
    (line, names), body = rows[start], rows[start + 1 :]
    if all(name in _MISSING or _is_number(name) for name in names):
        raise InputError(f"Line {line} of {path} should name the columns, but holds {listing(names, 5)}.")
    for line, cells in body:
        if len(cells) < len(names) or any(cells[len(names) :]):
            hint = "Decimal commas need semicolons between cells." if len(cells) > width else "Remove any notes."
            raise InputError(f"Line {line} of {path} has {len(cells)} cells, but there are {len(names)} names. {hint}")
    line, last = body[-1]
    if _TOTAL.fullmatch(label := next(filter(None, last))) and sum(label in cells for _, cells in body) == 1:
        raise InputError(f"Line {line} of {path} looks like a summary row ({label!r}), not an observation. Remove it.")
    return names, body


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+", cell))


def _convert(path: PathLike, name: str, cells: list[str], delimiter: str) -> np.ndarray:
    distinct = set(cells) - _MISSING
    spelling = {cell: cell.replace("\N{MINUS SIGN}", "-") for cell in distinct}
    if delimiter != ",":
        # A semicolon goes with a decimal comma, so there "1.234" is the doubtful one.
        doubtful = "." if delimiter == ";" else ","
        marked = [cell for cell in distinct if doubtful in cell]
        if marked and all(_GROUPED.fullmatch(cell) for cell in marked):
            raise InputError(
                f"In column {name!r} of {path}, {min(marked)} could have a decimal mark or a thousands separator. "
                "Save the table with commas between cells, decimal points, and no thousands separators."
            )
        spelling = {
            cell: word.replace(",", ".") if _COMMA_DECIMAL.fullmatch(word) else word for cell, word in spelling.items()
        }
    try:
        if any("_" in cell for cell in distinct):
            raise ValueError("Python would read 1_2 as 12")
        numbers = {cell: float(_TRUTH.get(cell, word)) for cell, word in spelling.items()}
    except ValueError:
        return np.array(["" if cell in _MISSING else cell for cell in cells])
    values = np.array([numbers.get(cell, np.nan) for cell in cells])
    return values.astype(np.int64) if np.all((values == np.round(values)) & (np.abs(values) < 2**53)) else values
