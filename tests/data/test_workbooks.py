"""Excel's workbooks, read like the same table in CSV."""

import datetime

import numpy as np
import openpyxl
import pytest

import jaxbugs as jb
from jaxbugs.data.readers import read_long_table

TABLE = [["site", "x", "y"], ["Šumava", 0.1 + 0.125, 3], ["b", None, "NA"], ["b", 1234.567, True]]
EXPECTED = {"site": ["Šumava", "b", "b"], "x": [0.225, np.nan, 1234.567], "y": [3, np.nan, 1]}
NOTES = [["x is the height"], ["y is a count"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Counts #2.XLSX"


@pytest.mark.parametrize(
    "sheets",
    [
        {"Data": TABLE},
        {"Data": [["Survey of 2020"], [], *TABLE, [], [""]]},
        {"Data": [[], *([None, None, *row] for row in TABLE)]},
        {"Notes": NOTES, "Data": TABLE},
    ],
)
def test_a_sheet_is_read_wherever_its_table_lies(path, sheets):
    workbook(**sheets).save(path)
    np.testing.assert_equal(jb.read_data(path), EXPECTED)


def test_one_of_several_sheets_is_chosen_by_name(path):
    book = workbook(Counts=TABLE, Sites=[["area"], [2], [3]])
    book.save(path)
    with pytest.raises(jb.InputError, match=r"several sheets: Counts, Sites.*XLSX#Counts"):
        jb.read_data(path)
    with pytest.raises(jb.InputError, match="Did you mean 'Sites'"):
        jb.read_data(f"{path}#Site")
    np.testing.assert_equal(jb.read_data(f"{path}#Counts", f"{path}#Sites"), EXPECTED | {"area": [2, 3]})
    book["Sites"].sheet_state = "hidden"
    book.save(path)
    np.testing.assert_equal(jb.read_data(path), EXPECTED)


def test_merged_labels_dates_and_errors(path):
    day = datetime.date(2020, 5, 31)
    book = workbook(Data=[["plot", "day", "y", "z"], [7, day, "#N/A", "#DIV/0!"], [None, day, 2, 1]])
    book["Data"].merge_cells("A2:A3")
    book.save(path)
    expected = {"plot": ["7", "7"], "day": ["2020-05-31"] * 2, "y": [np.nan, 2], "z": ["#DIV/0!", "1"]}
    np.testing.assert_equal(read_long_table(path, "plot"), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[], ["y"], [1], [], [2]], r"Row 4 of .*\(sheet 'Data'\) is empty"),
        ([*TABLE, ["Total", 1, 2]], "Row 5 .* summary row"),
        ([], "has no values"),
    ],
)
def test_a_doubtful_sheet_is_refused_by_row(path, rows, message):
    workbook(Data=rows).save(path)
    with pytest.raises(jb.InputError, match=message):
        jb.read_data(path)
