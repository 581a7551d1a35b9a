import numpy as np
import pytest

import jaxbugs as jb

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
        ("d.csv", "x,x\n1,2\n", "two columns"),
        ("d.csv", "1,2\n3,4\n", "should name the columns"),
        ("d.csv", "site,y\na,1\nb,2\nTotal,3\n", "summary row"),
        ("d.json", '{"y": [1, 2}', "not valid JSON"),
        ("d.json", '{"y": 1, "y": 2}', "twice"),
        pytest.param("d.json", '{"y": ' + "9" * 5000 + "}", "not valid JSON", id="a long number"),
        pytest.param("d.json", '{"y": ' + "[" * 900 + "]" * 900 + "}", "nested too deeply|differ in length", id="deep"),
        ("d.xlsx", "", "Save it as CSV"),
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
