"""Summing out and drawing back equal brute-force enumeration, however the model is spelt."""

import itertools
import json

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request, derive
from oracles.examples import ECOLOGICAL, ROOT
from oracles.interpreter import Oracle
from oracles.monte_carlo import errors, tolerance
from tests.helpers import assert_mean

NA = np.nan
SEEN = [[0, 0], [1, 0], [0, NA], [0, 0]]
HISTORIES = {"y": [[1, 0, 1, 0], [0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]], "f": [1, 2, 2, 3]}
CJS = "for (i in 1:4) {{ z[i, f[i]] <- 1; for (t in (f[i] + 1):4) {{ {} }} }}"
# The model below a and b, which are probabilities; its data; and the values of its states.
CASES = {
    "occupancy": (
        "for (i in 1:4) { z[i] ~ dbern(a); for (j in 1:2) { y[i, j] ~ dbern(z[i] * b) } }",
        {"y": SEEN},
        {"z": [0, 1]},
    ),
    "occupancy, long form": (
        "for (k in 1:5) { m[k] <- ifelse(equals(z[site[k]], 1), b, 0); y[k] ~ dbin(m[k], 2) }; "
        "for (i in 1:3) { z[i] ~ dbern(a) }",
        {"y": [0, 1, 0, 0, 0], "site": [3, 1, 3, 2, 3]},
        {"z": [0, 1]},
    ),
    "mixture, partly known": (
        "w[1] <- a; w[2] <- b; w[3] <- 1; for (i in 1:4) { z[i] ~ dcat(w[]); y[i] ~ dnorm(w[z[i]], z[i]) }",
        {"y": [0.1, 2, 0.1, -1], "z": [NA, 2, NA, NA]},
        {"z": [1, 2, 3]},
    ),
    "mixture, with a second response where the label is known": (
        "for (i in 1:3) { z[i] ~ dbern(a); m[i] <- b * z[i] + a; y[i] ~ dnorm(m[i], 1) }; x ~ dnorm(m[2], 1)",
        {"y": [0.1, 2, -1], "z": [NA, 1, NA], "x": 0.5},
        {"z": [0, 1]},
    ),
    "change point": (
        "z ~ dcat(w[]); for (t in 1:4) { y[t] ~ dpois(a + 5 * b * step(t - z)) }",
        {"y": [0, 1, 4, 2], "w": [1, 1, 1, 1]},
        {"z": [1, 2, 3, 4]},
    ),
    "network with a loop": (
        "z[1] ~ dbern(a); z[2] ~ dbern(b / (1 + z[1])); z[3] ~ dbern(a / (2 - z[1])); "
        "z[4] ~ dbern((1 + z[2] + z[3]) / 4)"
        "y ~ dnorm(z[4] + z[1], 2)",
        {"y": 0.7},
        {"z": [0, 1]},
    ),
    "nested": (
        "for (k in 1:2) { w[k] ~ dbern(a); for (i in 1:3) { z[k, i] ~ dbern(w[k] * b); "
        "y[k, i] ~ dbin(0.3 * z[k, i], 2) } }",
        {"y": [[0, 1, 0], [0, 0, 0]]},
        {"w": [0, 1], "z": [0, 1]},
    ),
    "cjs": (CJS.format("z[i, t] ~ dbern(a * z[i, t - 1]); y[i, t] ~ dbern(b * z[i, t])"), HISTORIES, {"z": [0, 1]}),
    "cjs, with known states": (
        CJS.format(
            "phi[i, t] <- a^t; m[i, t] <- phi[i, t] * z[i, t - 1]; z[i, t] ~ dbern(m[i, t]); "
            "y[i, t] ~ dbern(z[i, t] * b)"
        ),
        HISTORIES | {"z": [[NA, NA, 1, NA], [NA] * 4, [NA] * 4, [NA, NA, NA, 1]]},
        {"z": [0, 1]},
    ),
    "multistate": (
        "for (r in 1:3) { for (s in 1:3) { ps[r, s] <- step(s - r) * (a + equals(r, s)) } }"
        "for (i in 1:2) { z[i, 1] ~ dcat(ps[1, ]); for (t in 2:n[i]) { z[i, t] ~ dcat(ps[z[i, t - 1], ]) }"
        "for (t in 1:n[i]) { y[i, t] ~ dpois(b * z[i, t]) } }",
        {"y": [[0, 2, 1], [3, 0, NA]], "n": [3, 2]},
        {"z": [1, 2, 3]},
    ),
    "like animals": (
        "for (i in 1:5) { z[i, 1] <- 1; for (t in 2:3) { m[i, t] <- z[i, t - 1] * a^g[i]; "
        "z[i, t] ~ dbern(m[i, t]); y[i, t] ~ dbern(b * z[i, t]) } }",
        {"y": [[1, 1, 0], [1, 0, 0], [1, 1, 0], [1, 1, 0], [1, 1, 0]], "g": [1, 1, 1, 2, 1]},
        {"z": [0, 1]},
    ),
    "like sites": (
        "w ~ dbern(a); for (i in 1:9) { z[i] ~ dbern(w * b); m[i] <- z[i] * (1 + step(a - x[i])) / 3; "
        "y[i] ~ dbin(m[i], 2) }",
        {"y": [0, 0, 0, 1, 0, 0, 1, 0, 0], "x": [0, 0, 0, 0, 0, 0, 0, 0, 1]},
        {"w": [0, 1], "z": [0, 1]},
    ),
    "chain under a state": (
        "w ~ dbern(a); z[1] ~ dbern(0.5); for (t in 2:6) { z[t] ~ dbern(0.2 + b * z[t - 1] / 2); "
        "y[t] ~ dbern(0.1 + 0.8 * w * z[t]) }",
        {"y": [NA, 1, 0, 0, 1, 0]},
        {"w": [0, 1], "z": [0, 1]},
    ),
    "second-order chain": (
        "z[1] ~ dbern(a); z[2] ~ dbern(a); for (t in 3:7) { z[t] ~ dbern((b + z[t - 1] + z[t - 2] / 2) / 3); "
        "y[t] ~ dnorm(z[t], 3) }",
        {"y": [NA, NA, 1, 0, 0.4, 1, 0]},
        {"z": [0, 1]},
    ),
    "n-mixture": (
        "for (i in 1:2) { z[i] ~ dpois(3 * a); for (j in 1:2) { y[i, j] ~ dbin(b, z[i]) } }",
        {"y": [[1, 2], [0, NA]]},
        {"z": range(16)},
    ),
    "zero-inflated n-mixture": (
        "w ~ dbern(a); z ~ dpois(2 * w); for (j in 1:2) { y[j] ~ dbin(b, z) }",
        {"y": [0, 0]},
        {"w": [0, 1], "z": range(20)},
    ),
    "n-mixture, long form, with a count that is known and one that is never visited": (
        "for (i in 1:3) { z[i] ~ dpois(a * i) }; for (k in 1:7) { y[k] ~ dbin(b^x[k], z[site[k]]) }",
        {"y": [2, 1, 1, 2, 0, 2, NA], "site": [1, 1, 2, 1, 1, 1, 3], "x": [1, 2, 1, 0.5, 1, 3, 1], "z": [NA, 3, NA]},
        {"z": range(17)},
    ),
    "n-mixture, negative binomial, by two methods": (
        "z ~ dnegbin(a, 1 + b); logit(p) <- b; for (j in 1:2) { y[j] ~ dbin(p, z) }; x ~ dbin(a * b, z)",
        {"y": [3, 2], "x": 2},
        {"z": range(40)},
    ),
    "n-mixture, with a visit that misses nothing": (
        "z ~ dpois(5 * a); for (j in 1:3) { y[j] ~ dbin(max(b, x[j]), z) }",
        {"y": [1, 3, 2], "x": [0, 1, 0]},
        {"z": range(9)},
    ),
    "n-mixture, with one switch above two counts and in their detection": (
        "w ~ dbern(a); x ~ dnorm(w, 1); for (t in 1:2) { z[t] ~ dnegbin(0.8, 1 + w); "
        "for (j in 1:2) { y[t, j] ~ dbin(b / (1 + w), z[t]) } }",
        {"y": [[1, 2], [0, 0]], "x": 0.3},
        {"w": [0, 1], "z": range(18)},
    ),
    "n-mixture, zero-inflated at one of two sites": (
        "w ~ dbern(a); z[1] ~ dnegbin(0.8, 2 * w); z[2] ~ dpois(b); for (i in 1:2) { y[i] ~ dbin(b, z[i]) }",
        {"y": [0, 1]},
        {"w": [0, 1], "z": range(16)},
    ),
    "n-mixture, of those available at each visit": (
        "z ~ dpois(2 * a); for (j in 1:2) { v[j] ~ dbin(b^j, z); y[j] ~ dbin(a / j, v[j]) }; x ~ dbin(b, z)",
        {"y": [2, 1], "x": 2},
        {"z": range(2, 13), "v": range(1, 9)},
    ),
    "n-mixture, zero-inflated, of those available once": (
        "w ~ dbern(a); z ~ dnegbin(0.9, 2 * w); v ~ dbin(max(b, w), z); y ~ dbin(b, v)",
        {"y": 0},
        {"w": [0, 1], "z": range(10), "v": range(10)},
    ),
    "counts whose detection depends on them": (
        "z ~ dpois(3 * a); p <- b / (1 + z); for (j in 1:2) { y[j] ~ dbin(p, z) }",
        {"y": [1, 2]},
        {"z": range(24)},
    ),
    "counts of what is left": (
        "z ~ dpois(3 * a); y[1] ~ dbin(b, z); y[2] ~ dbin(b, max(z - y[1], 0))",
        {"y": [1, 2]},
        {"z": range(24)},
    ),
    "counts that are truncated": (
        "z ~ dpois(3 * a) T(1, ); for (j in 1:2) { y[j] ~ dbin(b, z) }",
        {"y": [0, 0]},
        {"z": range(24)},
    ),
}
SAMPLED = {
    "indicators": (
        "for (k in 1:7) { z[k] ~ dbern(0.4) }; for (i in 1:2) { y[i] ~ dnorm(inprod(z, x[i, ]), 2) }",
        {"y": [2, -1], "x": [[1, 2, 0.5, 1, -1, 0.2, 1], [0.1, -1, 1, 2, 1, 1, -2]]},
        {"z": [0, 1]},
    ),
    "population": (
        "z[1] ~ dpois(6); z[2] ~ dbin(0.7, z[1]); for (j in 1:2) { y[j] ~ dbin(0.5, z[2]) }",
        {"y": [4, 2]},
        {"z": range(28)},
    ),
}


def enumerate_states(text, data, ranges, parameters):
    """The log marginal density, and each open cell's mean and mean square."""
    model = jb.from_bugs(text)
    target = model.analyse(jb.model.values.as_data(data), Request())
    cells = [(latent.piece.variable.name, cell) for latent in target.plan.states.latents for cell in latent.cells.flat]
    values = {
        name: np.array(data.get(name, np.full(target.roles.graph.layout.variables[name].shape, NA)), float)
        for name in ranges
    }
    grid, logs = np.array(list(itertools.product(*(ranges[name] for name, _ in cells)))), []
    for choice in grid:
        for (name, cell), value in zip(cells, choice, strict=True):
            values[name].flat[cell] = value
        logs.append(Oracle(text, data | parameters | values).log_density())
    return special.logsumexp(logs), cells, grid, special.softmax(logs)


@pytest.mark.parametrize("case", CASES)
def test_sums_and_draws_equal_enumeration(case):
    body, data, ranges = CASES[case]
    text, p, count = f"model {{ a ~ dunif(0, 1); b ~ dunif(0, 1); {body} }}", {"a": 0.6, "b": 0.35}, 20_000
    bound = bind(jb.from_bugs(text), data, Request(monitor=tuple(ranges)))
    assert not bound.structure.sampled_states
    assert ("closed form" in str(jb.explain(jb.from_bugs(text), data))) == ("n-mixture" in case)
    exact, cells, grid, weights = enumerate_states(text, data, ranges, p)
    density, gradient = jax.jit(jax.value_and_grad(bound.log_prob))(p)
    assert density == pytest.approx(exact, abs=1e-7)
    shifted = enumerate_states(text, data, ranges, p | {"b": 0.35 + 1e-6})[0]
    assert gradient["b"] == pytest.approx((shifted - exact) / 1e-6, rel=1e-3, abs=1e-4) and np.isfinite(gradient["a"])

    def draw(arrays, key):
        return derive(
            bound.structure.model.derived, jax.tree.map(jax.numpy.asarray, p), bound.structure.view(arrays), lambda: key
        )

    drawn = jax.jit(jax.vmap(draw, (None, 0)))(bound.unfilled, jax.random.split(jax.random.key(0), count))
    drawn = np.column_stack([np.reshape(drawn[name], (count, -1))[:, cell] for name, cell in cells])
    possible = {tuple(row) for row in grid[weights > 0].tolist()}
    assert {tuple(row) for row in drawn.tolist()} <= possible
    for first, second in itertools.combinations_with_replacement(range(len(cells)), 2):
        products = grid[:, first] * grid[:, second]
        error = np.sqrt(max(weights @ products**2 - (weights @ products) ** 2, 0) / count)
        assert (
            abs(np.mean(drawn[:, first] * drawn[:, second]) - weights @ products)
            <= tolerance(len(cells) ** 2) * error + 1e-9
        )


def test_animals_on_a_map_of_pixels_share_their_terms():
    text = """model {
      a ~ dunif(0, 1); b ~ dunif(0, 1)
      for (g in 1:60) { w[g] <- step(g - 3) * exp(b * g / 30) }
      for (i in 1:40) {
        z[i] ~ dbern(a); s[i] ~ dcat(w[])
        for (j in 1:12) { y[i, j] ~ dbin(z[i] * b * exp(-((s[i] - 5 * j) / 9)^2), 3) }
      }
    }"""
    nearness = np.exp(-(((np.arange(1, 61)[:, None] - 5 * np.arange(1, 13)) / 9) ** 2))
    random = np.random.default_rng(0)
    y = random.binomial(3, 0.4 * nearness[random.integers(2, 60, 40)] * (np.arange(40) < 25)[:, None]).astype(float)
    y[3, 4] = NA

    def exact(a, b):
        weights = (np.arange(1, 61) >= 3) * np.exp(b * np.arange(1, 61) / 30)
        if_present = np.nanprod(stats.binom.pmf(y[:, None], 3, b * nearness), -1) @ weights / weights.sum()
        return np.log(a * if_present + (1 - a) * (np.nansum(y, 1) == 0)).sum()

    bound = jb.from_bugs(text).bind({"y": y})
    assert "dot_general" in bound.structure.graph.primitives
    density, gradient = jax.jit(jax.value_and_grad(bound.log_prob))({"a": 0.6, "b": 0.35})
    assert density == pytest.approx(exact(0.6, 0.35), rel=1e-12)
    assert gradient["b"] == pytest.approx((exact(0.6, 0.350001) - exact(0.6, 0.349999)) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("case", SAMPLED)
def test_sampled_states_follow_their_posterior(case):
    body, data, ranges = SAMPLED[case]
    _, cells, grid, weights = enumerate_states(f"model {{ {body} }}", data, ranges, {})
    fit = jb.sample(jb.from_bugs(f"model {{ {body} }}"), data, seed=1).extend(500)
    assert fit.kernel.endswith("+gibbs")
    for (name, cell), values in zip(cells, grid.T, strict=True):
        assert_mean(fit.draws[name][..., cell], weights @ values)
        assert_mean(fit.draws[name][..., cell] ** 2, weights @ values**2)


def test_a_multinomial_state_and_a_parameter_that_depends_on_one():
    text = """model { n ~ dpois(9); m[1:3] ~ dmulti(p[], n); y ~ dbin(0.5, m[3])
        g ~ dbern(0.5); beta ~ dnorm(0, 1 + 3 * g); x ~ dnorm(beta, 1) }"""
    fit = jb.sample(jb.from_bugs(text), {"p": [1, 1, 1], "y": 4, "x": 2}, seed=1)
    for place, exact in enumerate([3, 3, 4 + 1.5]):
        assert_mean(fit.draws["m"][..., place], exact)
    evidence = stats.norm.pdf(2, 0, np.sqrt([2, 1.25]))
    assert_mean(fit.draws["g"], evidence[1] / evidence.sum())


def test_a_cut_off_widens_by_itself(no_closed_form):
    model = jb.from_bugs("model { for (i in 1:2) { N[i] ~ dpois(60); y[i] ~ dbin(0.05, N[i]) } }")
    fit = jb.sample(model, {"y": [2, 4]}, seed=1, monitor="N")
    assert fit.run.widening > 0 and "gibbs" not in fit.kernel
    assert_mean(fit.draws["N"][..., 0], 2 + 57)
    assert checks.log_likelihood(fit)["y (N summed out)"][0, 0] == pytest.approx(stats.poisson.logpmf([2, 4], 3))
    assert_mean(jb.sample_batch(model, {"one": {"y": [2, 4]}}, seed=1, monitor="N")["one"].draws["N"][..., 1], 4 + 57)


def test_states_that_nothing_allows_are_reported():
    model = jb.from_bugs("model { a ~ dbin(0.5, 30); b ~ dbin(0.5, a); y ~ dbin(0.5, b) }")
    with pytest.warns(jb.ConvergenceWarning, match="No values of the discrete states"):
        jb.sample(model, {"y": 31}, seed=1, draws=200)


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
def test_each_check_says_which_likelihood_it_used(tmp_path):
    folder = ROOT / "models" / "occupancy"
    model, data = jb.load_model(folder), jb.read_data(folder / "data.json")
    jb.sample(model, data, seed=1, monitor=["z", "deviance"]).save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", model)
    assert (fit.draws["z"] >= data["y"].max(1)).all()
    np.testing.assert_allclose(checks.deviance(fit), fit.draws["deviance"])
    assert "drawn values of z" in checks.dic(fit, "half_variance").likelihood
    loo, dic = checks.loo(fit), checks.dic(fit)
    assert "z summed out" in loo.likelihood and "z summed out" in dic.likelihood
    assert len(loo.pointwise) == 250 and abs(dic.pd - 4) < 0.5
    assert (checks.replicate(fit)["y"].max(-1) <= fit.draws["z"]).all()
    assert "reproduces y" in checks.review(fit).verdict[1] and checks.compare({"one": fit}).loc["one", "d"] > 0


@pytest.mark.parametrize("name", [name for name in ECOLOGICAL if name != "dail_madsen"])  # that is left to bench latent
def test_an_ecological_model_agrees_with_a_long_run_of_jags(name):
    folder = ROOT / "models" / name
    fit = jb.sample(
        jb.load_model(folder), jb.read_data(folder / "data.json"), monitor=ECOLOGICAL[name][0].split(), seed=1
    )
    draws, nodes = (
        dict(zip(fit.labels(), fit.elements(), strict=True)),
        json.loads((folder / "jags.json").read_text())["nodes"],
    )
    gaps = [abs(errors(draws[label], node)["mean"]) for label, node in nodes.items()]
    assert fit.converged and max(gaps) < tolerance(len(gaps))
