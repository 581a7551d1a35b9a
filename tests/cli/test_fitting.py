import json

import pytest

from jaxbugs.results.diagnostics import COLUMNS
from oracles.examples import ROOT
from tests.helpers import command

TICKS = ROOT / "models" / "ticks_simple"


def test_run_saves_a_fit_that_summary_shows_again(tmp_path):
    (tmp_path / "counts.csv").write_text("y\n" + "3\n" * 60)
    arguments = "run", TICKS / "model.py", tmp_path / "counts.csv", "--seed", 1, "-o", tmp_path / "fit.nc", "--json"
    status, printed, _ = command(*arguments)
    record = json.loads(printed)
    node = record["nodes"]["lambda"]
    assert (status, record["converged"], record["warnings"], tuple(node)) == (0, True, [], COLUMNS)
    assert node["mean"] == pytest.approx(180.001 / 60.001, abs=4 * node["mcse_mean"])
    assert json.loads(command("summary", tmp_path / "fit.nc", "--json")[1]) == record
    assert "hdi_lower" in command("summary", tmp_path / "fit.nc", "--hdi", 0.9)[1]
    status, _, message = command(*arguments)
    assert status == 2 and "exists already" in message


def test_an_untrusted_fit_is_written_and_exits_with_3(tmp_path):
    status, printed, _ = command("run", TICKS, "--draws", 10, "-o", tmp_path / "fit.nc")
    assert status == 3 and "NOT converged" in printed and (tmp_path / "fit.nc").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TICKS, "absent.json"), "Cannot read absent.json"),
        ((TICKS, "--kernel", "gibbs"), "no kernel 'gibbs'"),
        ((TICKS, "--chain", "2"), "No such option"),
        ((TICKS, "-o", "no/such/folder/fit.nc"), "Cannot write"),
        (("absent.py",), "no model file"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    status, printed, error = command("run", *arguments)
    assert (status, printed) == (2, "") and message in error


def test_a_fault_in_the_model_file_is_placed(tmp_path):
    (tmp_path / "model.py").write_text(
        "import jaxbugs as jb\nmodel = jb.Model({'a': jb.real()}, lambda p, data: oops)\n"
    )
    status, _, error = command("run", tmp_path / "model.py")
    assert status == 2 and "model.py, line 2: NameError" in error
