"""The rows of a table saved as text: CSV, or with semicolons, tabs or spaces between cells."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator

from jaxbugs.data.tables import Row, Sheet, clean
from jaxbugs.errors import InputError
from jaxbugs.files import PathLike

_DELIMITERS = "\t;,|"


def split_cells(path: PathLike, text: str, may_use_spaces: bool = False) -> Sheet:
    if "\0" in text:
        raise InputError(f"{path} is not plain text. Save it again, as CSV or .xlsx.")
    lines = io.StringIO(clean(text)).readlines()
    try:
        delimiter = _find_delimiter(lines, may_use_spaces)
        return Sheet(str(path), "Line", list(_rows(lines, delimiter)), delimiter)
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table: {error}. Look for an unclosed quotation mark.") from None


def _rows(lines: list[str], delimiter: str, strict: bool = True) -> Iterator[Row]:
    trimmed = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for row in reader:
        cells = [cell.strip() for cell in row]
        # A program writes "" to mark a missing value, so such a row is no mere gap.
        is_blank = not any(cells) and '"' not in lines[reader.line_num - 1]
        yield Row(reader.line_num, cells, is_blank)


def _find_delimiter(lines: list[str], may_use_spaces: bool) -> str:
    """The one that gives most rows the same number of cells. Commas come late, as they may be decimal marks."""

    def regularity(delimiter: str) -> int:
        filled = (row for row in _rows(lines, delimiter, strict=False) if any(row.cells))
        widths = Counter(len(row.cells) for row in itertools.islice(filled, 200))
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_DELIMITERS, key=regularity)
    if may_use_spaces and regularity(best) < 2 and regularity(" ") >= 2:
        return " "
    return best
