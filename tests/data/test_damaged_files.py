"""Real files with bytes changed at random: each gives a result or an error that names it, in bounded memory."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbugs as jb
from jaxbugs.model.model import Request
from jaxbugs.model.values import as_data

DATA = {"N": 3, "y": [1, 0, 4], "x": [0.5, 1, 2], "site": ["a", "b", "a"]}
FILES = {
    "commas.csv": 'Survey,,\n"site",x,y\n"a, b",1.5,3\né,NA,4\n,,\nc,-2e3,TRUE\n',
    "semicolons.csv": "\ufeff;x;y\r\n1;1,5;3\r\n2;;4\r\n",
    "nested.json": '{"N": 2, "y": [[1, null], [2.5, "NA"]], "s": ["a", "b"]}',
    "dump.R": '"N" <- 3L\nm <- structure(c(1, NA, 3:4), .Dim = c(2, 2))\nr <- rep(c("a", "b"), each = 2)',
    "list.txt": "list(N = 2, m = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)), z = numeric(3))",
    "table.txt": "x[] y[,1] y[,2]\n1 2 NA\n3 4.5 6\nEND\n",
    "model.bug": """var mu[N];\r\nmodel { # a comment\r\n for (j in 1:max(site)) { a[j] ~ dnorm(0, 1) T(-3, 3) }
 for (i in 1:N) { log(mu[i]) <- a[site[i]] + pow(x[i], 2) / sum(x[1:i]); y[i] ~ dpois(mu[i]) } }""",
}
PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\"'(),;:[]{}\n\r\t#.-+019e~"),
    *(word.encode() for word in ("NA", "Inf", "1e999", "9" * 12, "9" * 5000, "[" * 2000, "(" * 2000, "c(", "<-", "")),
]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.sampled_from(PIECES)), min_size=1, max_size=3)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=settings.default.max_examples * 2)
@given(edits=EDITS)
def test_a_damaged_file_gives_a_result_or_a_clear_error(tmp_path_factory, name, edits):
    content, path = FILES[name].encode(), tmp_path_factory.getbasetemp() / name
    for share, removed, inserted in edits:
        place = int(share * len(content))
        content = content[:place] + inserted + content[place + removed :]
    path.write_bytes(content)
    tracemalloc.start()
    try:
        result = jb.from_bugs(path).analyse(as_data(DATA), Request()).outputs if "bug" in name else jb.read_data(path)
        assert isinstance(result, dict)
    except jb.InputError as error:
        assert len(str(error)) < 1000 and (name in str(error) or "site" in str(error))
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "mac_roman"])
def test_a_model_file_from_windows(tmp_path, encoding):
    text = "# Grèbe huppé, ±2 °C\nmodel {\n  rate ~ dgamma(1, 1)  # écart\n  for (i in 1:N) { y[i] ~ dpois(rate) }\n}\n"
    (tmp_path / "MODEL.TXT").write_text(text, encoding, newline="\r\n")
    assert jb.load_model(tmp_path / "MODEL.TXT").bind(DATA).structure == jb.from_bugs(text).bind(DATA).structure
