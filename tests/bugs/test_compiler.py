"""The compiler agrees with a node-by-node interpreter on generated programs."""

import random

import jax
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs.model.model import Request, derive
from oracles.interpreter import Oracle

N, T = 5, 4
LOOPS = ("1:T", "first[i]:T", "1:min.iT[i]", "(first[i] + 1):T", "2:T")


def generate(seed):
    """Three matrices that are built from parts and from each other, under a response with gaps."""
    choose, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    data = {"N": N, "T": T, "x": numbers.normal(size=(N, T)), "g": numbers.integers(1, 4, N)}
    data |= {"first": numbers.integers(1, T + 1, N), "min.iT": np.minimum(np.arange(1, N + 1), T)}
    data["y"] = np.where(numbers.random((N, T)) < 0.2, np.nan, numbers.poisson(2, (N, T)))

    def expression(matrices, depth=2):
        if depth == 0:
            m = choose(matrices)
            return choose(
                [
                    "s",
                    "a[g[i]]",
                    "a[2]",
                    "b[t]",
                    "b[T + 1 - t]",
                    "0.5",
                    "t / 3",
                    "mean(b[])",
                    "a[1 + step(s - x[i, t])]",
                ]
                + [f"{m}[i, t]", f"{m}[N + 1 - i, 1]", f"{m}[g[i], t]", f"sum({m}[i, 1:t])", f"prod({m}[i, t:T])"]
                + [f"inprod({m}[i, ], b)", f"max({m}[1:i, t])", f"mean({m}[, t])", f"sum({m}[1:i, 1:t] * s)"]
            )
        left, right = expression(matrices, depth - 1), expression(matrices, depth - 1)
        return choose([f"{left} + {right}", f"({left}) * ({right})", f"tanh({left}) - {right}", f"-({left})^2 / 4"])

    cells = [f"u[i, t] <- {expression(['x'])}", f"e[i, t] ~ dnorm(tanh({expression(['x', 'u'], 1)}), exp(s))"]
    statements = [f"for (i in 1:N) {{ for (t in 1:T) {{ {cell} }} }}" for cell in cells]
    previous = choose(["v[i, t - 1]", "mean(v[i, 1:(t - 1)])", "v[N + 1 - i, t - 1]", "w[i, t - 1]", "x[i, t - 1]"])
    statements += [
        f"for (i in 1:N) {{ v[i, 1] <- {choose(['0', 'a[g[i]]', 'x[i, 1]'])} }}",
        f"for (t in 2:T) {{ for (i in 1:N) {{ v[i, t] <- tanh({previous} + {expression(['x', 'u', 'e'], 1)}) }} }}",
        f"for (i in 1:N) {{ for (t in 1:(first[i] - 1)) {{ w[i, t] <- {choose(['1', 'v[i, t]'])} }} }}",
        f"for (i in 1:N) {{ for (t in first[i]:T) {{ w[i, t] <- tanh({expression(['u', 'v', 'e'], 1)}) }} }}",
        f"for (i in 1:N) {{ for (t in {choose(LOOPS)}) {{ log(rate[i, t]) <- tanh({expression(['v', 'w', 'e'])})\n"
        f"y[i, t] ~ {choose(['dpois(rate[i, t])', 'dpois(rate[i, t] * i)', 'dbin(ilogit(rate[i, t]), 20)'])} }} }}",
        "s ~ dnorm(0, 1); a[1] <- 0; for (k in 2:3) { a[k] ~ dnorm(s, 2) }",
        f"b[1] ~ dnorm(0, 1); for (t in 2:T) {{ b[t] ~ dnorm({choose(['b[t - 1]', 's'])}, 1) }}",
    ]
    random.Random(seed).shuffle(statements)
    return "model {\n" + "\n".join(statements) + "\n}", data


@pytest.mark.parametrize("seed", range(16))
def test_a_generated_program(seed):
    text, data = generate(seed)
    model, names = jb.from_bugs(text), ("s", "a", "b", "e", "u", "v", "w")
    bound = jb.model.binding.bind(model, data, Request(monitor=names))
    structure, position = bound.structure, np.random.default_rng([seed, 1]).normal(size=bound.size)

    @jax.jit
    def evaluate(position):
        p, arrays = bound.constrain(position), jax.tree.map(jax.numpy.asarray, bound.unfilled)
        values = p | derive(structure.model.derived, p, structure.view(arrays), lambda: jax.random.key(0))
        return *jax.value_and_grad(bound.unconstrained_log_prob)(position), values

    density, gradient, values = evaluate(position)
    oracle = Oracle(text, data | {name: values[name] for name in ("s", "a", "b", "e")})
    for name in ("u", "v", "w"):
        np.testing.assert_allclose(
            values[name], [[oracle.cell(name, (i, t)) for t in range(T)] for i in range(N)], atol=1e-12
        )
    # Nodes with no data below them are simulated, and have no part in the density.
    sampled = {
        (name, cell)
        for own in model.analyse(bound.data, bound.request).sources.values()
        for name, cells in own
        for cell in cells.flat
    }
    for statement, counters in list(oracle.stochastic):
        name = statement.target.name
        index = [int(oracle.value(part, counters)) - 1 for part in statement.target.indices or ()]
        if name != "y" and (name, np.ravel_multi_index(index, oracle.shapes[name]) if index else 0) not in sampled:
            oracle.stochastic.remove((statement, counters))
    placeholder = stats.norm.logpdf(values["(no parameter)"]) if not sampled else 0
    assert density == pytest.approx(oracle.log_density() + placeholder, rel=1e-10)
    direction = np.random.default_rng(0).normal(size=bound.size) * 1e-6
    change = evaluate(position + direction)[0] - evaluate(position - direction)[0]
    assert gradient @ direction == pytest.approx(float(change) / 2, rel=1e-4, abs=1e-10)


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
