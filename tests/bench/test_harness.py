import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import signal, stats

from bench.comparison import combine, measure
from bench.harness import Settings
from bench.problem import Outcome, Problem
from bench.trial import score
from oracles.examples import ROOT
from oracles.monte_carlo import summarise

RANDOM = np.random.default_rng(0)
PROBLEM = Problem(None, {}, {f"x[{i}]": summarise(RANDOM.normal(size=(10, 1000))) for i in range(10)})


def correlated_normals(correlation):
    noise = np.random.default_rng(1).normal(0, np.sqrt(1 - correlation**2), (10, 4, 1200))
    return signal.lfilter([1], [1, -correlation], noise)[..., 200:]


@pytest.mark.parametrize(
    ("spoil", "correlation", "verdict"),
    [
        (lambda x: x, 0.0, "right"),
        (lambda x: x, 0.7, "right"),
        (lambda x: x, 0.995, "unconverged"),
        (lambda x: x + 0.1, 0.0, "WRONG"),
        (lambda x: x * 0.93, 0.0, "WRONG"),
        (lambda x: stats.uniform(-(3**0.5), 12**0.5).ppf(stats.norm.cdf(x)), 0.0, "WRONG"),  # in the tails alone
    ],
)
def test_the_verdict_catches_a_biased_sampler_and_gives_it_no_speed(spoil, correlation, verdict):
    outcome = Outcome(dict(zip(PROBLEM.reference, spoil(correlated_normals(correlation)), strict=True)), 1.0, 1.0)
    row = combine([score(PROBLEM, outcome)])
    assert row["verdict"] == verdict and ("bulk/s" in row) == (verdict == "right")
    if verdict == "WRONG":
        assert score(PROBLEM, outcome._replace(converged=True))["verdict"] == "WRONG, SAYS CONVERGED"


FILES = {
    "mine.py": """
import jaxbugs as jb
from bench.problem import Problem
problem = Problem(jb.Model({"x": jb.dist.Normal(3, 2)}), {}, {"x": {"mean": 3, "sd": 2, "q50": 3}})
""",
    "absent.py": "import no_such_sampler",
    "slow.py": "import time\ntime.sleep(100)",
    "exact.py": """
import numpy as np
from bench.problem import Outcome
def prepare(problem, variant):
    return lambda seed: Outcome({"x": np.random.default_rng(seed).normal(3, 2, (4, 1000))}, 0.0, 1.0)
""",
}


def test_a_model_and_an_engine_are_a_file_each_and_failures_stay_in_the_table(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    engines = "jaxbugs", "jags:glm", tmp_path / "exact.py", tmp_path / "absent.py"
    arguments = tmp_path / "mine.py", "--repeats", "2", "--output", tmp_path, "--engines", *engines
    subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=ROOT, check=True, capture_output=True)
    record = json.loads((tmp_path / "mine.json").read_text())
    verdicts = [row["verdict"].partition(":")[0] for row in record["tables"][0]]
    assert verdicts == ["right", "not applicable", "right", "missing"] and record["hardware"]["cores"]
    assert "| mine | exact.py | right |" in (tmp_path / "mine.md").read_text() and (tmp_path / "mine.png").exists()
    assert measure(str(tmp_path / "mine.py"), "", str(tmp_path / "slow.py"), Settings(limit=1)) == {
        "verdict": "over 1 s"
    }
