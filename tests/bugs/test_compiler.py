"""The form of the compiled program."""

import jax
import numpy as np
import pytest

import jaxbugs as jb
from oracles.interpreter import Oracle


def test_the_program_does_not_grow_with_the_data():
    text = """model { x[1] <- a; a ~ dnorm(0, 1)
        for (t in 2:n) { x[t] <- 0.5 * x[t - 1] + e[g[t]]; y[t] ~ dnorm(x[t], 1) }
        for (k in 1:k.max) { e[k] ~ dnorm(0, 1) } }"""
    sizes = set()
    for n in (50, 5000):
        data = {"n": n, "k.max": n // 10, "y": np.ones(n), "g": np.arange(n) % (n // 10) + 1}
        sizes.add(len(jb.from_bugs(text).bind(data).structure.graph.jaxpr.eqns))
    assert len(sizes) == 1


def test_a_long_linear_predictor_and_links_that_are_fused():
    text = """model { s ~ dnorm(0, 1); for (k in 1:3) { a[k] ~ dnorm(0, 1); for (j in 1:2) { b[k, j] ~ dnorm(0, 1) } }
        for (i in 1:40) { for (j in 1:2) {
            y[i, j] ~ dnorm(x[i] * a[1] - b[1, j] - a[2] * x[i] * w[i] + b[2, j] * w[i] + 3 - a[3] * 2 - x[i] * b[3, j]
                + a[1] * a[2] + w[i]^2 * pow(exp(s), x[i]), i / pow(exp(s), 2)) } } }"""
    numbers = np.random.default_rng(0)
    data = {"x": numbers.normal(size=40), "w": numbers.normal(size=40), "y": numbers.normal(size=(40, 2))}
    p, bound = {"s": 0.3, "a": numbers.normal(size=3), "b": numbers.normal(size=(3, 2))}, jb.from_bugs(text).bind(data)
    density, gradient = jax.jit(jax.value_and_grad(bound.log_prob))(p)
    below, exact, above = (Oracle(text, data | p | {"s": 0.3 + shift}).log_density() for shift in (-1e-6, 0, 1e-6))
    assert density == pytest.approx(exact) and gradient["s"] == pytest.approx((above - below) / 2e-6)
    assert "dot_general" in bound.structure.graph.primitives
