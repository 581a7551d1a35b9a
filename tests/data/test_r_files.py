"""Data as R, JAGS and OpenBUGS write them."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbugs as jb
from jaxbugs.data.r_text import read_r_text
from jaxbugs.model.values import without_frames

TABLE = np.array([[1, 2, 3], [4, np.nan, 6.5]])


@pytest.mark.parametrize(
    "text",
    [
        '"N" <- 2L\n`y` <-\nstructure(c(1, 4, 2, NA, 3, 6.5), .Dim = as.integer(c(2, 3)))',
        "N <- 2; y <- structure(c(1, 4, 2, NA_real_, 3, 65E-1), dim = 2:3, dimnames = list(NULL, c('a', 'b', 'c')))",
        "\ufefflist(N=2, # rows\r\n y = structure(.Data = c(1, 2, 3,\r\n 4, NA, 6.5), .Dim = c(2, 3)))\r\n",
        "list(N = 2, y = structure(c(1, 4, 2, NA, 3, 6.5), dim = c(2L, 3L)))",
        "n[] y[,1] y[,3] y[ , 2]\n1 1 3 2\n1 4 6.5 NA\nEND\n",
    ],
)
def test_each_format_fills_arrays_in_its_own_order(text, tmp_path):
    (tmp_path / "data.txt").write_bytes(text.encode())
    data = jb.read_data(tmp_path / "data.txt")
    np.testing.assert_array_equal(data["y"], TABLE)
    assert data.get("N", np.array(2)).shape == ()


def test_an_order_that_the_file_does_not_show_is_asked_for(tmp_path):
    (path := tmp_path / "data.txt").write_text("list(y = structure(c(1, 2, 3, 4), .Dim = c(2, 2)))")
    with pytest.raises(jb.InputError, match="row by row"):
        jb.read_data(path)
    assert [jb.read_data(path, dialect=dialect)["y"][0, 1] for dialect in ("openbugs", "WinBUGS", "jags")] == [2, 2, 3]
    with pytest.raises(jb.InputError, match="no dialect 'bugs'"):
        jb.read_data(path, dialect="bugs")


@pytest.mark.parametrize("dialect", [None, "jags", "openbugs", "WinBUGS"])
@pytest.mark.parametrize(
    "text",
    [
        "list(y = structure(c(1, 4, 2, 5, 3, 6), dim = c(2, 3)))",
        "list(y = structure(c(1, 4, 2, 5, 3, 6), .Dim = 2:3))",
        "list(y = structure(c(1, 4, 2, 5, 3, 6), .Dim = c(2L, 3L)))",
        "list(y = structure(c(1, 4, 2, 5, 3, 6), .Dim = c(2, 3), .Dimnames = list(NULL, NULL)))",
        "y <- structure(.Data = c(1, 4, 2, 5, 3, 6), .Dim = c(2, 3))",
        "list(y = matrix(1:6, 2, byrow = TRUE))",
        "list(y = structure(.Data = c(1, 2, 3, 4, 5, 6), .Dim = c(2, 3)))",
        "list(y = structure(.Dim = c(2, 3), .Data = c(1, 2, 3, 4, 5, 6)))",
        "list(N = 2)\ny[,1] y[,2] y[,3]\n1 2 3\n4 5 6\nEND",
    ],
)
def test_an_order_that_the_file_shows_outranks_the_dialect(text, dialect):
    [data] = read_r_text("data.txt", text, dialect)
    assert data["y"].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_files_that_r_writes(tmp_path):
    script = """y <- rbind(1:3, c(4, NA, 6.5)); N <- 2L; k <- c(1L, NA); f <- factor(c("b", "a", NA))
        d <- list(y = y, N = N, k = k, f = f); saveRDS(d, "a.rds"); save(y, N, k, f, file = "b.RData")
        save(d, file = "c.rda"); dump(c("y", "N", "k", "f"), "d.R"); dput(d, "e.txt")
        saveRDS(data.frame(k = k, x = c(0.5, 2)), "frame.rds"); saveRDS(list(list(a = 1), list(a = 2)), "inits.rds")"""
    subprocess.run(["Rscript", "-e", script.replace("\n", ";")], cwd=tmp_path, check=True)
    for name in ("a.rds", "b.RData", "c.rda", "d.R", "e.txt"):
        data = jb.read_data(tmp_path / name)
        np.testing.assert_equal(data, {"y": TABLE, "N": 2, "k": [1, np.nan], "f": [2, 1, np.nan]})
    np.testing.assert_equal(jb.read_data(tmp_path / "frame.rds"), {"k": [1, np.nan], "x": [0.5, 2]})
    assert jb.read_inits(tmp_path / "inits.rds") == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("list(a = c(1, 2)", "at the end"),
        ("list(a = 1,\n b = c(1 2))", "line 2, at '2'"),
        ("a <- system('ls')", "no R code is run"),
        ("a <- 1:1e12", "may make"),
        ("a <- " + "c(" * 1000, "nested too deeply"),
        ("a <- c(1/3, 2/3)", "no R code is run"),
        ("a <- rep(1:2, lenght.out = 3)", "cannot take the argument 'lenght.out'"),
        ("a <- rep(1:2, times = 1:3)", r"rep\(\) before this is not valid"),
        ("a <- rep(0, length.out = 1e12)", "may make"),
        ("a <- matrix(1:5, 2, 3)", "has 5 values"),
        ("list(a = structure(.Data = 1:4, .dim = c(2, 2)))", "should be .Dim"),
        ("list(a = 1, 2)", "no name"),
        ("y <- 1; inits <- list(mu = 0)", "inits a file of their own"),
        ("a <- 1:c(2, 3)", "a number at each end"),
        ("a <- Inf:Inf", "a number at each end"),
        pytest.param("a <- c(" + "9" * 100_000 + " x)", "expected a comma", id="a long number"),
        ("list(a = 1, a = 2)", "gives 'a' twice"),
        ("a <- structure(c(1, 2, 3), .Dim = c(2, 2))", "has 3 values"),
        ("a[] b[]\n1 2\n3\nEND", "2 values a row"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(jb.InputError, match=message):
        read_r_text("data.txt", text, None)


DATA_WORDS = [
    "list",
    "(",
    ")",
    "(",
    ")",
    "c",
    "structure",
    "rep",
    ".Dim",
    ".Data",
    "a",
    "=",
    "<-",
    ",",
    ",",
    "1",
    "2.5",
    "NA",
    ":",
    "'x'",
    "a[]",
    "a[,1]",
    "END",
    ";",
    "numeric",
    "NULL",
    "matrix",
    "seq",
    "data.frame",
]
MODEL_WORDS = [
    "for(i",
    "in",
    "1:2)",
    "{",
    "}",
    "a",
    "b",
    "a[i]",
    "a[]",
    "y[i]",
    "~",
    "<-",
    "dnorm(0,1)",
    "dbern(a)",
    "(",
    ")",
    "+",
    "*",
    ":",
    ",",
    "1",
    "sum(y)",
    "T(0,)",
    "-",
]


@given(st.lists(st.sampled_from(DATA_WORDS), max_size=12), st.sampled_from(["", "a <- ", "list(a = "]))
def test_any_text_gives_data_or_a_clear_error(words, start):
    try:
        assert all(isinstance(values, dict) for values in read_r_text("data.txt", start + " ".join(words), None))
    except jb.InputError as error:
        assert "data.txt" in str(error)


@given(st.lists(st.sampled_from(MODEL_WORDS), max_size=8), st.sampled_from(["", "a <- ", "b ~ dnorm(0, 1); a ~ "]))
def test_any_text_gives_a_model_or_a_clear_error(words, start):
    try:
        assert jb.from_bugs(f"model {{ {start} {' '.join(words)} }}").bind({"y": [0, 1]}).size
    except jb.InputError as error:
        assert "the model" in str(error)


def test_a_data_frame_serves_as_a_matrix_or_by_its_columns(tmp_path):
    (tmp_path / "data.R").write_text("X <- data.frame(b = c(1, 2), y = c(0.5, 3)); z <- c(2, 1)")
    data = jb.read_data(tmp_path / "data.R")
    prior = "for (i in 1:2) { b[i] ~ dnorm(0, 1) }"
    as_matrix = jb.from_bugs(f"model {{ {prior} for (i in 1:2) {{ z[i] ~ dnorm(b[i] * X[i, 1], y[i]) }} }}").bind(data)
    assert as_matrix.size == 2  # b is a parameter, not the first column
    by_columns = jb.from_bugs("model { a ~ dnorm(0, 1); for (i in 1:2) { y[i] ~ dnorm(a * b[i], 1) } }").bind(data)
    assert by_columns.size == 1
    assert set(by_columns.structure.observed) == {"y"}
    assert set(without_frames(data, keep=["b"])) == {"b", "y", "z"}


def test_a_column_gives_way_to_an_entry_of_its_name():
    text = "list(y = 1:3, a = data.frame(x = 1:2, y = 5:6), b = data.frame(x = 3:4, site = c('p', 'q')))"
    [data] = read_r_text("data.txt", text, None)
    assert (data["y"].tolist(), data["a"].tolist()) == ([1, 2, 3], [[1, 5], [2, 6]])
    with pytest.raises(jb.InputError, match="differs between two data frames"):
        jb.from_bugs("model { m ~ dnorm(x[1], 1) }").bind(data)
