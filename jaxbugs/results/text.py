"""Tables as CSV, or as plain aligned text that is never cut to the terminal's width."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from jaxbugs.files import PathLike, write_text


def printable(text: object) -> str:
    """Users' text, without the control characters that would steer a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text))


def format_cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return printable(value)
    if math.isnan(value):
        return "-"
    if column == "rhat":
        return f"{value:.3f}"
    return f"{value:.0f}" if column.startswith("ess") or 1e4 <= abs(value) < 1e9 else f"{value:#.4g}".rstrip(".")


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]], align_text: bool = False) -> str:
    """Columns after the first are aligned to the right, unless they are text that is read from the left."""
    cells = [
        list(map(printable, header)),
        *([format_cell(*pair) for pair in zip(header, row, strict=True)] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    align = str.ljust if align_text else str.rjust
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(align, rest, widths[1:])]).rstrip() for first, *rest in cells
    )


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]], overwrite: bool) -> None:
    """For a spreadsheet: text that it would run as a formula gets an apostrophe in front."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in itertools.chain([header], rows))
    write_text(path, "\N{BYTE ORDER MARK}" + text.getvalue(), overwrite)
