"""R writes the files, and R says what they hold."""

import shutil
import subprocess

import numpy as np
import pytest

import jaxbugs as jb

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")

# Objects that R builds and then saves in each of its formats.
OBJECTS = [
    "c(1L, NA, 3L)",
    "c(TRUE, NA, FALSE)",
    "c(a = 0.5, b = NA, c = NaN, d = -Inf)",
    "NA",
    "5:1",
    "sort(c(3L, NA, 1L), na.last = TRUE)",
    "matrix(NA, 2, 3)",
    "matrix(c(1:5, NA), 2, dimnames = list(c('a', 'b'), NULL))",
    "matrix(c(TRUE, NA, FALSE, TRUE), 2, dimnames = list(site = 1:2, site = 1:2))",
    "array(c(NA, 2:24), 2:4, list(NULL, letters[1:3], NULL))",
    "array(c(2, NA, 4), 3, list(c('a', 'b', 'c')))",
    "matrix(1:3, 1)",
    "factor(c('b', NA, 'a \"c\"'))",
    "ordered(c('low', 'high'), c('low', 'mid', 'high'))",
    "table(c(1, 1, 2, NA), useNA = 'ifany')",
    "table(c(1, 1, 2, 2), c(1, 2, 3, 3))",
    "xtabs(n ~ a + b, data.frame(n = 1:4, a = c(1, 1, 2, 2), b = c(1, 2, 3, 3)))",
    "tapply(1:3, list(c(1, 1, 2), c(1, 2, 2)), sum)",
    "ts(c(3L, NA, 5L), start = 1990, frequency = 0.5)",
    "ts(cbind(a = 1:3, b = c(NA, 2, 4)), start = 2001)",
    "scale(cbind(1:3, c(2, 4, 9)))",
    "na.omit(c(1, NA, 3))",
    "as.Date('2020-05-31') + 0:1",
    "data.frame(u = c(1L, NA, 3L), v = c(0.5, 1, 2), row.names = c('p', 'q', 'r'))",
    "structure(list(w = c(NA, 2)), class = c('tbl_df', 'tbl', 'data.frame'), row.names = c(NA, -2L))",
]
# Values as people type them, which R and jaxbugs both read from the text.
SPELLINGS = [
    "rep(1:3, length.out = 7)",
    "rep(1:2, each = 2, len = 5)",
    "rep(1:2, 3, each = 2)",
    "rep(times = 2, x = c(4, NA))",
    "rep(c(5, 6), c(3, 1))",
    "rep(1:2, each = 2, times = 1:4)",
    "rep(1:2, 5, 3)",
    "rep(NA, 2.9)",
    "rep(matrix(1:4, 2, byrow = T), 2)",
    "rep_len(1:3, 5)",
    "as.integer(c(1.9, -1.9, NA, 1e10))",
    "as.integer(c('3', NA, '4.5'))",
    "as.numeric(matrix(1:4, 2, byrow = TRUE))",
    "as.logical(c(-2, 0, NA))",
    "as.integer(factor(c(10, 9, NA, 10)))",
    "factor(c('b', 'a', 'z'), levels = c('b', 'a'))",
    "c(-1:2, 3:1, 0.5:3, +2, 1e2L, .5, 5., 0x10, NULL, a = T)",
    "c(seq(4), seq(2, 5), seq(0, 0.3, 0.1), seq(9, 1, by = -4), seq_len(2))",
    "c(seq(0, 1, length = 3), seq(2, length.out = 2), seq(to = 9, by = 2, length.out = 3))",
    "c(numeric(2), integer(0), logical(length = 1))",
    "matrix(1:6, ncol = 2)",
    "matrix(c(1, 2, 3, 4, NA, 6), nr = 2, byrow = TRUE)",
    "matrix(0, 2, 3)",
    "matrix(nrow = 2, ncol = 2)",
    "array(1:6, dim = c(2, 3, 2))",
    "t(rbind(1:3, 7, c(4, NA, 6)))",
    "cbind(1, matrix(1:4, 2), 8:9)",
    "as.matrix(data.frame(u = 1:2, v = 3))",
]
LABELS = {"text": ["é", "", 'a "b"'], "grid": [["a", "c"], ["", "d"]], "converted": ["1", ""]}
SCRIPT = r"""
values <- lapply(readLines("objects.txt"), function(code) eval(parse(text = code)))
names(values) <- paste0("x", seq_along(values))
typed <- suppressWarnings(dget("typed.txt"))
plain <- lapply(c(values, typed), function(x) if (is.data.frame(x)) as.matrix(x) else x)
writeLines(sapply(plain, function(x) paste(if (is.null(dim(x))) length(x) else dim(x), collapse = " ")), "shapes")
writeBin(unlist(lapply(plain, as.double), use.names = FALSE), "cells")

values$text <- c("\u00e9", NA, 'a "b"')
values$grid <- matrix(c("a", NA, "c", "d"), 2)
values$converted <- as.character(c(1L, NA))
saveRDS(values, "list.rds")
saveRDS(values, "old.rds", version = 2, compress = "xz")
save(values, file = "list.rda")
dput(values, "dput.txt")
dput(values, "exact.txt", control = "exact")
dump("values", "list.R")
list2env(values, globalenv())
dump(names(values), "dump.R")
helper <- function(x) x + 1
fit <- lm(dist ~ speed, cars)
save(list = c(names(values), "helper", "fit"), file = "workspace.RData")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    (folder / "objects.txt").write_text("\n".join(OBJECTS) + "\n")
    typed = ",\n".join(f"s{place} = {code}" for place, code in enumerate(SPELLINGS, 1))
    (folder / "typed.txt").write_text(f"list({typed})\n")
    (folder / "script.R").write_text(SCRIPT)
    subprocess.run(["Rscript", "script.R"], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def held_by_r(folder):
    shapes = [tuple(map(int, line.split())) for line in (folder / "shapes").read_text().splitlines()]
    cells = np.split(np.fromfile(folder / "cells"), np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    arrays = [own.reshape(() if shape == (1,) else shape, order="F") for own, shape in zip(cells, shapes, strict=True)]
    return dict(zip(OBJECTS + SPELLINGS, arrays, strict=True))


def assert_agree(data, prefix, codes, held_by_r):
    for place, code in enumerate(codes, 1):
        read = data[f"{prefix}{place}"].astype(float)
        np.testing.assert_allclose(read, held_by_r[code], rtol=1e-14, err_msg=code, strict=True)


@pytest.mark.parametrize(
    "file", ["list.rds", "old.rds", "list.rda", "workspace.RData", "dput.txt", "exact.txt", "list.R", "dump.R"]
)
def test_saved_objects_have_the_values_that_r_holds(folder, held_by_r, file):
    data = jb.read_data(folder / file)
    assert_agree(data, "x", OBJECTS, held_by_r)
    assert data["text"].tolist()[1:] == LABELS["text"][1:]
    assert data["text"][0] in ("é", "<U+00E9>")  # R writes the second where its locale is not UTF-8
    assert (data["grid"].tolist(), data["converted"].tolist()) == (LABELS["grid"], LABELS["converted"])
    np.testing.assert_equal([data["u"], data["w"]], [[1, np.nan, 3], [np.nan, 2]])


def test_typed_values_are_those_that_r_computes(folder, held_by_r):
    assert_agree(jb.read_data(folder / "typed.txt"), "s", SPELLINGS, held_by_r)
