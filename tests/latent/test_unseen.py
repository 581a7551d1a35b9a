"""Augmented animals whose real values are sampled as states, against quadrature. All data are simulated."""

import functools

import numpy as np
import pytest
from scipy import special, stats

import jaxbugs as jb
from jaxbugs import checks
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request
from tests.helpers import assert_mean

SEEN, UNSEEN = 12, 40
DISTANCES = np.abs(np.random.default_rng(0).normal(0, 0.3, SEEN))
DATA = {"x": np.append(DISTANCES, [np.nan] * UNSEEN), "y": np.repeat([1, 0], [SEEN, UNSEEN]), "M": SEEN + UNSEEN}
TRANSECT = """model {
  sigma ~ dunif(0.1, 1); psi ~ dunif(0, 1)
  for (i in 1:M) {
    z[i] ~ dbern(psi)
    x[i] ~ dunif(0, 1)
    y[i] ~ dbern(z[i] * exp(-x[i]^2 / (2 * sigma^2)))
  }
  N <- sum(z[])
}"""


def midpoints(lower, upper, count):
    return lower + (upper - lower) * (np.arange(count) + 0.5) / count


def exact_means(is_habitat=lambda x: x >= 0):
    """Of sigma, psi, N and an unseen animal's distance."""
    sigma, psi, x = np.meshgrid(midpoints(0.1, 1, 90), midpoints(0, 1, 100), midpoints(0, 1, 200), indexing="ij")
    present_but_missed = psi * (1 - np.exp(-(x**2) / (2 * sigma**2))) * is_habitat(x)
    missed = present_but_missed + (1 - psi) * is_habitat(x)
    seen = SEEN * np.log(psi) - np.sum(DISTANCES**2) / (2 * sigma**2)
    weights = special.softmax(seen[..., 0] + UNSEEN * np.log(missed.mean(-1)))
    given = {
        "sigma": sigma[..., 0],
        "psi": psi[..., 0],
        "N": SEEN + UNSEEN * present_but_missed.sum(-1) / missed.sum(-1),
        "x": (x * missed).sum(-1) / missed.sum(-1),
    }
    return {name: np.sum(weights * values) for name, values in given.items()}


def assert_exact(fit, exact):
    assert fit.kernel.endswith("+gibbs")
    for name in ("sigma", "psi", "N"):
        assert_mean(fit.draws[name], exact[name])
    assert_mean(fit.draws["x"][..., SEEN:].mean(-1), exact["x"])


@functools.cache
def transect_fit():
    inits = {"x": np.where(np.isnan(DATA["x"]), 0.25, np.nan), "z": 1}
    return jb.sample(jb.from_bugs(TRANSECT), DATA, monitor=["sigma", "psi", "N", "x"], inits=inits, seed=1)


def test_distance_sampling_equals_quadrature():
    assert_exact(transect_fit(), exact_means())


def test_a_habitat_mask_keeps_unseen_animals_out_of_a_lake():
    text = TRANSECT.replace("    y[i] ~", "    ok[i] ~ dbern(habitat[trunc(10 * x[i]) + 1])\n    y[i] ~")
    data = DATA | {"ok": np.ones(SEEN + UNSEEN), "habitat": [1, 1, 1, 1, 1, 0, 0, 0, 1, 1]}
    fit = jb.sample(jb.from_bugs(text), data, monitor=["sigma", "psi", "N", "x"], seed=1)
    assert_exact(fit, exact_means(lambda x: (x < 0.5) | (x > 0.8)))
    assert not np.any((fit.draws["x"] > 0.5) & (fit.draws["x"] < 0.8))


def test_an_indicator_that_all_the_animals_share_is_sampled_beside_their_values():
    text = TRANSECT.replace("psi ~ dunif(0, 1)", "psi ~ dunif(0, 1); wide ~ dbern(0.5)")
    text = text.replace("(2 * sigma^2)", "(2 * ifelse(wide, sigma, 0.3)^2)")
    fit = jb.sample(jb.from_bugs(text), DATA, monitor="wide", seed=1)
    assert {"wide (states)", "x (states)"} <= fit.state.keys() and "z (states)" not in fit.state

    def evidence(sigmas):
        sigma, psi, x = np.meshgrid(sigmas, midpoints(0, 1, 100), midpoints(0, 1, 200), indexing="ij")
        missed = np.mean(1 - psi * np.exp(-(x**2) / (2 * sigma**2)), -1, keepdims=True)
        return np.mean(psi**SEEN * np.exp(-np.sum(DISTANCES**2) / (2 * sigma**2)) * missed**UNSEEN)

    assert_mean(fit.draws["wide"], 1 / (1 + evidence([0.3]) / evidence(midpoints(0.1, 1, 90))))


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
def test_a_saved_fit_can_be_extended_and_checked(tmp_path):
    transect_fit().save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", jb.from_bugs(TRANSECT)).extend(200)
    assert np.array_equal(fit.draws["x"][:, :1000], transect_fit().draws["x"][:, :1000])
    detection = np.exp(-(fit.draws["x"] ** 2) / (2 * fit.draws["sigma"][..., None] ** 2))
    expected = stats.bernoulli.logpmf(DATA["y"], fit.draws["psi"][..., None] * detection)
    assert checks.log_likelihood(fit)["y (z summed out)"] == pytest.approx(expected)
    assert np.isfinite(checks.dic(fit).pd)
    assert_mean(checks.replicate(fit)["y"].sum(-1) - (checks.derive(fit, "z").draws["z"] * detection).sum(-1), 0)


def real_states(text, data, request=None):
    blocks = bind(jb.from_bugs(text), data, request).structure.states.values()
    return sum(np.prod(block.shape) for block in blocks if block.is_real)


def test_only_the_centres_of_animals_never_caught_are_states():
    text = """model {
      sigma ~ dunif(0, 3); psi ~ dunif(0, 1)
      for (i in 1:30) {
        z[i] ~ dbern(psi); sex[i] ~ dbern(0.5)
        for (k in 1:2) { s[i, k] ~ dunif(-1, 4) }
        for (j in 1:3) { y[i, j] ~ dpois(z[i] * (1 + sex[i]) * exp(-((s[i, 1] - j)^2 + s[i, 2]^2) / sigma)) }
      }
    }"""
    y = np.zeros((30, 3))
    y[[2, 7, 20], [0, 2, 1]] = 1
    assert real_states(text, {"y": y}) == 2 * 27
    assert real_states(text, {"y": y, "z": np.where(y.any(1), 1, np.nan)}) == 2 * 27
    assert real_states(text, {"y": y}, Request(methods=("enumeration", "gibbs"))) == 0  # as an earlier fit records


@pytest.mark.parametrize(
    "edit",
    [
        ("dunif(0, 1)\n    y", "dunif(0, 1 + sigma)\n    y"),  # they would tie a parameter down
        ("z[i] * exp", "psi * exp"),  # every animal exists, so a zero may say much
        ("    y[i] ~", "    w[i] ~ dnorm(x[i], 1000)\n    y[i] ~"),  # measured closely
        ("z[i] * exp", "z[1] * z[i] * exp"),  # they are not separate animals
    ],
)
def test_other_values_stay_parameters(edit):
    assert edit[0] in TRANSECT
    assert (
        real_states(TRANSECT.replace(*edit), DATA | ({"w": np.full(DATA["M"], 0.2)} if "w[i]" in edit[1] else {})) == 0
    )
