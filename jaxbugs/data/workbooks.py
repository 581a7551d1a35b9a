"""The rows of one sheet of an Excel or OpenDocument workbook."""

import io
from typing import Any

import python_calamine as calamine

from jaxbugs.data.tables import Row, Sheet, clean
from jaxbugs.errors import InputError, listing, unknown_name
from jaxbugs.files import PathLike, read_bytes


def read_sheet(path: PathLike, name: str | None) -> Sheet:
    """The sheet `name`, or else the only visible one that holds numbers, since the others are notes."""
    content = io.BytesIO(read_bytes(path))
    try:
        workbook = calamine.load_workbook(content)
        if name is not None and name not in workbook.sheet_names:
            raise unknown_name(f"sheet in {path} named", name, workbook.sheet_names)
        visible = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet and sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        titles = visible if name is None else [name]
        grids = {title: _grid(workbook.get_sheet_by_name(title, load_merged_cells=True)) for title in titles}
    except calamine.PasswordError:
        raise InputError(f"{path} has a password. Save a copy without one.") from None
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} is not a workbook, or is damaged: {error!s:.200}") from None

    filled = [title for title, grid in grids.items() if grid]
    candidates = [title for title in filled if _has_numbers(grids[title])] or filled
    if not candidates:
        raise InputError(f"{path} has no values{'' if name is None else f' in sheet {name!r}'}.")
    if len(candidates) > 1:
        raise InputError(
            f"{path} has data in several sheets: {listing(candidates)}. Name one after the file, as in "
            f'"{path}#{candidates[0]}".'
        )
    texts = [[_as_text(cell) for cell in row] for row in grids[candidates[0]]]
    rows = [Row(number, cells, is_blank=not any(cells)) for number, cells in enumerate(texts, 1)]
    return Sheet(f"{path} (sheet {candidates[0]!r})", "Row", rows, delimiter=",")


def _grid(sheet: calamine.CalamineSheet) -> list[list[Any]]:
    """Cells from row 1 and the first column in use. A cell merged down several rows gives its value to each."""
    if sheet.start is None:
        return []
    grid: list[list[Any]] = list(sheet.to_python(skip_empty_area=False, preserve_errors=True))
    try:
        merges = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        merges = []
    for (top, column), (bottom, _) in merges:
        for row in grid[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = grid[top][column]
    return [row[sheet.start[1] :] for row in grid]


def _has_numbers(grid: list[list[Any]]) -> bool:
    return any(isinstance(cell, int | float) or _as_text(cell).isdigit() for row in grid for cell in row)


def _as_text(cell: Any) -> str:
    """A cell as a CSV file would hold it. A number keeps all its digits, and a date is written 2020-05-31."""
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return clean(str(cell)).strip()
