"""Symbolic cells against the numbers that JAX itself computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbugs.model.cells import is_marked, known, marked, symbols
from jaxbugs.model.graph import Graph
from jaxbugs.model.symbolic import Symbolic

X = np.random.default_rng(0).uniform(1, 2, (4, 3))
ROWS = np.array([2, 0, 2, -1])

# Each cell of the result depends on exactly the cells that the rules say.
FOLLOWED = {
    "moves": lambda x: jnp.pad(jnp.tile(x[::-2, 1:].T, (2, 1)), 1).ravel(),
    "joins": lambda x: jnp.stack([jnp.roll(x, 1, 0), jnp.concatenate(jnp.split(x, [1])[::-1])], 1),
    "gathers": lambda x: x[ROWS][:, ROWS[:2]] + x[ROWS, ROWS][:, None],
    "gathers in a batch": lambda x: jnp.take_along_axis(x, ROWS[:, None] % 3, 1),
    "scatters": lambda x: jnp.zeros((3, 3)).at[ROWS].add(x).at[:, 1].set(x[0]),
    "windows": lambda x: jax.lax.dynamic_update_slice(x, jax.lax.dynamic_slice(x, (3, 0), (2, 2)), (0, 1)),
    "masks": lambda x: jnp.where((jnp.arange(4) % 2 == 0)[:, None], jnp.exp(x), 0).sum(0),
    "products": lambda x: jnp.einsum("ij,ik->ijk", x[:, :1], x[:, 1:]).sum(1) @ x[:2],
    "running totals": lambda x: jax.lax.cumsum(x, 0, reverse=True),
    "scans": lambda x: jax.lax.scan(lambda total, row: (total + row, total), x[0], x[1:], reverse=True)[1],
    "solves": lambda x: jax.scipy.linalg.solve_triangular(np.ones((3, 3)) + np.eye(3), x.T)[0],
}
# Here the rules may see more than there is.
BOUNDED = {
    "sorts": lambda x: jnp.sort(x, 0),
    "picks by value": lambda x: x[jnp.argmax(x[:, 0])] + x[(2 * x[0]).astype(int), jnp.arange(3)],
    "branches": lambda x: jax.lax.cond(x[0, 0] > 0, lambda: x[1], lambda: x[2]),
    "loops": lambda x: jax.lax.while_loop(lambda row: row.sum() < 99, lambda row: jnp.roll(row, 1) + x[1], x[0]),
    "transforms": lambda x: jnp.fft.fft(x).real,
}


@pytest.mark.parametrize("name", FOLLOWED | BOUNDED)
def test_a_mark_reaches_every_cell_that_has_a_slope(name):
    function = (FOLLOWED | BOUNDED)[name]
    jaxpr, slopes = jax.make_jaxpr(function)(X), np.asarray(jax.jit(jax.jacfwd(function))(X))
    for cell in np.ndindex(X.shape):
        marks = np.full(X.shape, -1)
        marks[cell] = 0
        [result] = Symbolic().run(jaxpr, [marked(symbols("x", X.shape), marks)])
        has_slope = slopes[..., *cell] != 0
        assert np.all(is_marked(result) >= has_slope)
        assert name in BOUNDED or np.array_equal(is_marked(result), has_slope)


def test_known_cells_have_the_values_that_jax_gives_them():
    def function(x):
        whole = (x * -7).astype(int)
        return whole // 2, whole % 3, jnp.any(x > 1.8, 0), FOLLOWED["gathers"](x), FOLLOWED["moves"](x)

    results = Symbolic().run(jax.make_jaxpr(function)(X), [known(X)])
    for cells, expected in zip(results, jax.jit(function)(X), strict=True):
        assert cells["known"].all()
        np.testing.assert_array_equal(cells["value"], expected)


def test_cells_share_a_term_only_if_they_are_equal():
    def function(x):
        return jnp.concatenate([jnp.ravel(own(x)) for own in (FOLLOWED | BOUNDED).values()])

    [cells] = Symbolic().run(jax.make_jaxpr(function)(X), [symbols("x", X.shape)])
    values = np.asarray(jax.jit(function)(X))
    _, first, inverse = np.unique(cells["term"], return_index=True, return_inverse=True)
    assert len(first) < len(values)
    np.testing.assert_allclose(values[first][inverse], values)


def test_dependence_is_followed_through_calls_loops_and_branches():
    def function(a, b, c):
        swapped, _ = jax.lax.scan(lambda carry, _: ((carry[1], carry[0], carry[2]), None), (a, b, c), length=3)
        counted = jax.lax.while_loop(lambda carry: carry[0] < a, lambda carry: (carry[0] + 1, carry[1] * 2), (0.0, b))
        chosen = jax.lax.cond(c > 0, lambda: (a, 0.0), lambda: (a, b))
        return swapped[0], swapped[2], counted[1], chosen[0], jax.jit(lambda *pair: (-pair[0], -pair[1]))(a, b)[1]

    graph = Graph(jax.make_jaxpr(function)(0.0, 0.0, 0.0), "abc")
    found = ["".join(sorted(graph.sources(output))) for output in graph.jaxpr.outvars]
    assert found[:3] == ["ab", "c", "ab"] and "b" not in found[3] and found[4] == "b"
