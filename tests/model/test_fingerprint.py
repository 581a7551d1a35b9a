"""Models share a fingerprint, and so their compiled programs, only if they compute the same."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.model import tracing
from oracles.examples import ROOT

DATA = {"x": np.arange(4.0), "y": np.ones(4)}
PRIORS = {"a": dist.Normal(0, 1), "b": dist.Normal(0, 5)}
SETTINGS = {"scale": 1.0}


def with_mean(mean):
    return jb.Model(PRIORS, likelihood=lambda p, data: {"y": dist.Normal(mean(p, data), 1)})


def jvp_rule(c):
    function = jax.custom_jvp(jnp.sin)
    function.defjvp(lambda primals, tangents: (function(*primals), c * tangents[0]))
    return with_mean(lambda p, data: function(p["a"]))


def jvps_rule_in_a_scan(c):
    function = jax.custom_jvp(jnp.sin)
    function.defjvps(lambda tangent, *_: c * tangent)
    return with_mean(lambda p, data: jax.lax.scan(lambda a, _: (function(a), a), p["a"], length=4)[1])


def vjp_rule_that_closes_over_data(c):
    def mean(p, data):
        function = jax.custom_vjp(lambda a: a)
        function.defvjp(lambda a: (a, None), lambda _, cotangent: (cotangent * data["x"][c],))
        return function(p["a"])

    return with_mean(mean)


def calling(function):
    return with_mean(lambda p, data: p["a"] * jax.pure_callback(function, data["x"], data["x"]))


def callback_with_a_closure(c):
    table = np.zeros(5000)
    table[2500] = c
    return calling(lambda x: x + table.sum())


def callback_that_reads_a_global(c):
    SETTINGS["scale"] = c
    return calling(lambda x: x * SETTINGS["scale"])


class Scaler:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, x):
        return self.scale * x


def sampler(c):
    class Own:
        def log_prob(self, value):
            return -(value**2)

        def sample(self, key):
            return c * jax.random.normal(key)

    return jb.Model(PRIORS, likelihood=lambda p, data: {"y": Own()})


FAMILIES = {
    "jvp": jvp_rule,
    "jvps": jvps_rule_in_a_scan,
    "vjp": vjp_rule_that_closes_over_data,
    "closure": callback_with_a_closure,
    "global": callback_that_reads_a_global,
    "object": lambda c: calling(Scaler(c)),
    "partial": lambda c: calling(functools.partial(np.multiply, c)),
    "ufunc": lambda c: calling([None, np.sin, np.cos][c]),
    "sampler": sampler,
    "swapped parameters": lambda c: with_mean(lambda p, data: p["ab"[c - 1]] + p["ba"[c - 1]] * data["x"]),
    "constant": lambda c: with_mean(lambda p, data: p["a"] * np.array([1.0, 2, c, 4])),
}


def fingerprint(family, c):
    return FAMILIES[family](c).bind(DATA).structure.fingerprint


@pytest.mark.parametrize("family", FAMILIES)
def test_the_fingerprint_changes_with_the_model_and_only_then(family):
    assert fingerprint(family, 1) == fingerprint(family, 1) != fingerprint(family, 2)


def test_another_process_finds_the_same_fingerprints():
    script = "from tests.model.test_fingerprint import *; print(*(fingerprint(family, 1) for family in FAMILIES))"
    found = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert found.stdout.split() == [fingerprint(family, 1) for family in FAMILIES]


def test_our_own_rules_and_those_of_jax_cost_no_further_trace(monkeypatch):
    digests = []
    monkeypatch.setattr(tracing, "digest", lambda *arguments: digests.append(arguments))
    jb.Model(PRIORS, likelihood=lambda p, data: {"y": dist.Bernoulli(logits=jnp.logaddexp(p["a"], 1))}).bind(DATA)
    assert len(digests) == 1
