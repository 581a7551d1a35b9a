import numpy as np
import pandas as pd
import pytest

import jaxbugs as jb
from jaxbugs.data.readers import read_long_table
from jaxbugs.files import read_text
from jaxbugs.model.values import as_array

EXPECTED = {
    "site": np.array(["a", "\N{LATIN SMALL LETTER E WITH ACUTE}"]),
    "x": np.array([1.5, np.nan]),
    "y": np.array([3, 4]),
}


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return jb.read_data(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", "site,x,y\na,1.5,3\né,NA,4\n"),
        ("excel.csv", "\ufeffsite;x;y\r\na;1,5;3\r\né;;4\r\n;;\r\n"),
        ("titled.csv", "Survey of 2020,,\n\nsite,x,y\na,1.5,3\n\né,,4"),
        ("from_r.csv", '"","site","x","y"\n"1","a",1.5,3\n"2","é",NA,4\n'),
        ("macos.csv", "site,x,y\na\u00a0,1.5,3\ne\u0301,,4\n"),
        ("tabs.tsv", "site\tx\ty\na\t1.5\t3\né\t\t4\n"),
        ("tabs.txt", "Species list (2020)\nsite\tx\ty\na\t1,5\t3\né\t\t4\n"),
        ("write_table.txt", '"site" "x" "y"\n"1" "a" 1.5 3\n"2" "é" NA 4\n'),
        ("aligned.dat", "site    x   y \n   a  1.5   3 \n   é   NA   4 \n"),
        ("old_mac.csv", "site,x,y\ra,1.5,3\ré,,4\r"),
        ("plain.json", '{"site": ["a", "é"], "x": [1.5, null], "y": [3, 4]}'),
        ("jsonlite.json", '\ufeff{"site": ["a", "é"], "x": [1.5, "NA"], "y": [3, 4]}'),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, name, text):
    np.testing.assert_equal(read(tmp_path, name, text), EXPECTED)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "x;y\n1.234;2\n", "thousands separator"),
        ("d.csv", "x,y\n1,2\n1,5,2\n3,4\n", "Line 3"),
        ("d.txt", "x\ty\n0,5\t1.500\n2\t3\n", "1.500 could have"),
        ("d.csv", "x,y\ncm,\n1.5,2\n3,4\n", "Line 2 of .* units"),
        ("d.csv", "x,x\n1,2\n", "two columns"),
        ("d.csv", "1,2\n3,4\n", "should name the columns"),
        ("d.csv", "site,y\na,1\nb,2\nTotal,3\n", "summary row"),
        ("d.json", '{"y": [1, 2}', "not valid JSON"),
        ("d.json", '{"y": 1, "y": 2}', "twice"),
        pytest.param("d.json", '{"y": ' + "9" * 5000 + "}", "not valid JSON", id="a long number"),
        pytest.param("d.json", '{"y": ' + "[" * 900 + "]" * 900 + "}", "nested too deeply|differ in length", id="deep"),
        ("d.xlsx", "x,y\n1,2\n", "not a workbook"),
        ("d.csv", "y,z\n3,1\n,\n4,0\n", "Line 3 of .* is empty"),
        ("d.csv", "Title;\ny;z\n;\n4;0\n", "Line 3 of .* is empty"),
        ("d.csv", "y\n3\n4\n\n5\n", "Line 4 of .* is empty"),
        ("d.csv", "y\0,\0z\0\n\0001\0,\0002\0", "not plain text"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(jb.InputError, match=message):
        read(tmp_path, name, text)


def test_files_merge_unless_they_conflict(tmp_path):
    for name, text in (("a.json", '{"n": 2}'), ("b.csv", "y\n1\n2\n"), ("c.json", '{"n": 3}')):
        (tmp_path / name).write_text(text)
    assert set(jb.read_data(tmp_path / "a.json", tmp_path / "b.csv")) == {"n", "y"}
    with pytest.raises(jb.InputError, match="different values for 'n'"):
        jb.read_data(tmp_path / "a.json", tmp_path / "c.json")


@pytest.mark.parametrize("columns", [["y"], ["y", "z"]])
@pytest.mark.parametrize("options", [{"quoting": 1}, {"na_rep": "NA"}, {"quoting": 1, "sep": ";"}])
def test_rows_that_are_marked_as_missing_keep_their_places(tmp_path, columns, options):
    written = {name: [np.nan, 3, np.nan, 4, np.nan] for name in columns}
    pd.DataFrame(written).to_csv(tmp_path / "counts.csv", index=False, **options)
    np.testing.assert_equal(jb.read_data(tmp_path / "counts.csv"), written)


def test_a_long_table_may_have_gaps_between_its_data_sets(tmp_path):
    (tmp_path / "long.csv").write_text("plot,y\n007,1\n007,\n,\n7,2\n")
    np.testing.assert_equal(
        read_long_table(tmp_path / "long.csv", "plot"), {"plot": ["007", "007", "7"], "y": [1, np.nan, 2]}
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_and_long_texts_keep_their_letters(tmp_path, encoding):
    words = ["Mésange", "Šumava", "é", "Œil", "±2°C", "€5", "£", "“µg”", "a"]
    forms = ["{}", "site,y\n{},1\n", "# {}\ny <- 1\n", "#\n" + "1;2\n" * 2000 + "{};3\n"]
    for text in (form.format(word) for form in forms for word in words):
        (tmp_path / "text").write_text(text, encoding, newline="\r\n")
        assert read_text(tmp_path / "text") == text


def test_unicode_text_as_excel_saves_it(tmp_path):
    (tmp_path / "counts.txt").write_text("site\tx\ty\na\t1.5\t3\né\t\t4\n", "utf-16", newline="\r\n")
    np.testing.assert_equal(jb.read_data(tmp_path / "counts.txt"), EXPECTED)


@pytest.mark.parametrize("absent", [None, np.nan, pd.NA])
def test_a_missing_value_in_a_list_is_neither_a_label_nor_text(absent):
    assert as_array("site", ["a", absent]).tolist() == ["a", ""]
    np.testing.assert_equal(as_array("y", [[1, absent]]), [[1, np.nan]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("french.csv", "x;y\n1\u202f234,5;1,125\n2\u00a0000;0,5\n"),
        ("german.txt", "x\ty\n1.234,5\t1,125\n2000\t0,5\n"),
        ("english.csv", 'x,y\n"1,234.5",1.125\n2000,0.5\n'),
    ],
)
def test_thousands_separators_that_leave_no_doubt(tmp_path, name, text):
    np.testing.assert_equal(read(tmp_path, name, text), {"x": [1234.5, 2000], "y": [1.125, 0.5]})
