"""`explain` at a state: each line's term, and JAGS's deviance."""

import json

import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from tests.helpers import COUNTS, command

NA = np.nan
TEXT = """model {
  psi ~ dunif(0, 1)
  p ~ dbeta(2, 2) T(0.1, )
  for (i in 1:3) {
    z[i] ~ dbern(psi)
    for (j in 1:2) { y[i, j] ~ dbern(z[i] * p) }
    t[i] ~ dexp(p)
    late[i] ~ dinterval(t[i], 5)
  }
  occupied <- sum(z)
  next ~ dbern(psi)
}"""
DATA = {"y": [[1, 0], [0, NA], [0, 0]], "t": [1, 2, NA], "late": [0, 0, 1]}
STATE = {"psi": 0.6, "p": 0.3, "z": [1, 1, 0], "t": [NA, NA, 7]}
DEVIANCE = -2 * (np.log(0.3 * 0.7 * 0.7) + stats.expon.logpdf([1, 2], scale=1 / 0.3).sum())


def test_each_line_has_its_term():
    result = jb.explain(jb.from_bugs(TEXT), DATA, at=STATE | {"occupied": 99})
    assert result.deviance == pytest.approx(DEVIANCE) and not result.warnings
    terms = {(line.line, line.kind): (line.terms, line.log_density) for line in result.lines}
    assert terms[3, "prior"] == pytest.approx((1, stats.beta.logpdf(0.3, 2, 2) - stats.beta.logsf(0.1, 2, 2)))
    assert terms[5, "prior"] == pytest.approx((3, np.log(0.6 * 0.6 * 0.4)))
    assert terms[6, "observed"] == pytest.approx((5, np.log(0.3 * 0.7 * 0.7)))
    assert terms[7, "prior"] == pytest.approx((1, stats.expon.logpdf(7, scale=1 / 0.3)))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"z": [0, 1, 0]}, "line 6: y[1,1] is 1, which is impossible under dbern with p = 0."),
        ({"t": [NA, NA, 4]}, "line 8: late[3] is 1, which is impossible under dinterval with value = 4."),
    ],
)
def test_a_bad_value_is_pointed_out(change, warning):
    result = jb.explain(jb.from_bugs(TEXT), DATA, at=STATE | change)
    assert result.deviance == np.inf and result.warnings == [f"the model, {warning}"]


def test_values_that_the_deviance_needs_are_asked_for():
    model = jb.from_bugs(TEXT)
    assert jb.explain(model, DATA, at=STATE | {"psi": NA}).deviance == pytest.approx(DEVIANCE)
    with pytest.raises(jb.InputError, match=r"needs values of z\[2\]\..* y\[1,1\] is 1, which is impossible"):
        jb.explain(model, DATA, at=STATE | {"z": [0, NA, 0]})
    with pytest.raises(jb.InputError, match=r"'z' have shape \(2,\), but the node has \(3,\)"):
        jb.explain(model, DATA, at=STATE | {"z": [1, 1]})
    with pytest.raises(jb.InputError, match="only for a model in BUGS"):
        jb.explain(COUNTS, {"x": [1], "y": [1]}, at={"a": 0, "b": 0})


def test_from_the_shell(tmp_path):
    model, data, state = tmp_path / "model.bug", tmp_path / "data.json", tmp_path / "state.R"
    model.write_text(TEXT)
    data.write_text(json.dumps(DATA).replace("NaN", "null"))
    state.write_text("list(psi = 0.6, p = 0.3, z = c(1, 1, 0), t = c(NA, NA, 7))")
    status, out, _ = command("explain", model, data, "--at", state, "--json")
    assert status == 0 and json.loads(out)["deviance"] == pytest.approx(DEVIANCE)
    status, out, _ = command("explain", model, data, "--at", state)
    assert status == 0 and f"Deviance: {DEVIANCE:.6f}" in out and "dinterval" in out
