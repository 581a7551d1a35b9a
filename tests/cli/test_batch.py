import json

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
    assert command("batch", MODEL, table, "--by", "herd")[0] == 2
