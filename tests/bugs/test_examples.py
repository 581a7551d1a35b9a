"""The worked examples, as BUGS text."""

import json
import os
import shutil
import subprocess
import sys
import warnings

import jax
import numpy as np
import pytest

import jaxbugs as jb
from oracles.examples import EXAMPLES, ROOT
from tests.examples.test_references import assert_matches
from tests.helpers import assert_mean, command, example


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_matches_its_reference(name):
    _, data, reference = example(name)
    monitor = [label.partition("[")[0] for label in reference["reference"]["nodes"]]
    p_values = [node for node in reference["checks"].get("p_values", []) if node.startswith("pvalue.")]
    monitor += ["G"] * (name == "gaussian_mixture") + p_values
    inits = jb.read_inits(*(ROOT / "models" / name).glob("inits.json"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jb.DataWarning)
        fit = jb.sample(jb.from_bugs(ROOT / "models" / name / "model.bug"), data, monitor=monitor, inits=inits, seed=1)
    assert_matches(name, fit, rename=str)
    checks = reference["checks"]
    for node in p_values:
        assert_mean(fit.draws[node], checks["p_values"][node]["value"], checks["p_values"][node]["mcse"])
    if name == "gaussian_mixture":
        for place in range(100, 200, 10):
            error = np.hypot(checks["largest_mcse_of_those_probabilities"], 1 / 4000)
            assert_mean(fit.draws["G"][..., place] == 1, checks["probability_G_is_1"][place], error)
        sigma = fit.draws["sigma"]
        assert_mean(((sigma - sigma.mean((0, 1))) / sigma.std((0, 1))).prod(-1), checks["correlation_sigma1_sigma2"])


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_has_the_density_of_its_python_twin(name):
    twin, data, _ = example(name)
    python, bugs = twin.bind(data), jb.from_bugs(ROOT / "models" / name / "model.bug").bind(data)
    renamed = dict(
        zip(
            sorted(set(bugs.structure.blocks) - set(python.structure.blocks)),
            sorted(set(python.structure.blocks) - set(bugs.structure.blocks)),
            strict=True,
        )
    )

    @jax.jit
    @jax.vmap
    def gap(position):
        p = python.constrain(position)
        return bugs.log_prob({own: p[renamed.get(own, own)] for own in bugs.structure.blocks}) - python.log_prob(p)

    gaps = gap(np.random.default_rng(0).uniform(-0.3, 0.3, (4, python.size)))
    np.testing.assert_allclose(gaps, gaps[0], rtol=1e-9, atol=1e-5)


def test_explain(tmp_path):
    folder = ROOT / "models" / "integrated_population"
    status, printed, _ = command("explain", folder, "--json", "-o", tmp_path / "graph.svg")
    nodes = {node["name"]: node for node in json.loads(printed)["nodes"]}
    assert status == 0 and "<svg" in (tmp_path / "graph.svg").read_text()
    assert nodes["z"]["treatment"].startswith("summed out") and nodes["recruits"]["treatment"].startswith("sampled")
    assert nodes["N"]["parents"] == ["recruits", "survivors"] and nodes["count"]["kind"] == "observed"
    assert "with learned centring  theta.hat, tau.theta" in command("explain", ROOT / "models" / "raptors")[1]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_recipe_for_r(tmp_path):
    recipe = (ROOT / "docs" / "from-jags.md").read_text().split("```r\n")[1].split("```")[0]
    (tmp_path / "recipe.R").write_text(recipe + '\ncat("\\n", mean(as.matrix(draws)[, "rate"]), nchain(draws))')
    path = {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(["Rscript", "recipe.R"], env=os.environ | path, cwd=tmp_path, capture_output=True, text=True)
    mean, chains = done.stdout.split()[-2:]
    assert float(mean) == pytest.approx(21 / 5.1, abs=4 * 0.9 / np.sqrt(400)) and chains == "4", done.stderr
