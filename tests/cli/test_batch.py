import json

import pytest

from tests.helpers import command

MODEL = "models/ticks_simple"


def test_a_batch_from_a_table_to_checks(tmp_path):
    rows = ["007,1", "007,3", "007,2", "a/b,8", "a/b,5", "a/b,NA", "a/b,6", "typo,2", "typo,1o"]
    (table := tmp_path / "counts.csv").write_text("\n".join(["flock,y", *rows]))
    arguments = "batch", MODEL, table, "--by", "flock", "--seed", 1, "-o", (folder := tmp_path / "out")
    status, printed, _ = command(*arguments, "--json")
    result = json.loads(printed)
    assert status == 3 and list(result["fits"]) == ["007", "a/b"] and "'1o'" in result["failed"]["typo"]
    assert abs((node := result["fits"]["007"]["nodes"]["lambda"])["mean"] - 2) < 4 * node["mcse_mean"]
    assert "2 of 3 data sets converged" in command(*arguments)[1]
    assert json.loads(command("summary", folder, "--json")[1]) == result
    checked = json.loads(command("check", folder, "--model", MODEL, "--json")[1])
    assert checked["fits"]["a/b"]["converged"] and checked["fits"]["007"]["p_values"]
    assert len(json.loads(command("compare", folder, "--model", MODEL, "--json")[1])["comparisons"]) == 2
    one = json.loads(command("summary", folder, "--only", "a/b", "--json")[1])
    assert (
        one["nodes"] == result["fits"]["a/b"]["nodes"] and "no fitted" in command("summary", folder, "--only", "x")[2]
    )
    rows = json.loads(command("predict", folder, "--model", MODEL, "--json", "-o", tmp_path / "new.csv")[1])
    assert (rows := rows["predictions"])[0]["flock"] == "007" and rows[0]["mean"] == pytest.approx(node["mean"])
    assert len((tmp_path / "new.csv").read_text("utf-8").splitlines()) == 1 + len(rows) == 8
    assert "--only" in command("plot", "trace", folder, "-o", tmp_path / "trace.svg")[2]
    assert command("batch", MODEL, table, "--by", "herd")[0] == 2
