"""The distributions with discrete states equal enumeration of those states."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import checks, dist

NA = np.nan
MOVES = np.array([[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0, 0, 1]])
RATES = np.array([0.5, 3, 0])


def seen(densities):
    return np.prod(np.where(np.isnan(densities), 1, densities))


# A distribution of one number; a value; the states; and their joint density with the value.
CASES = {
    "mixture": (
        lambda x: dist.Mixture(jnp.array([x, 1 - x]), dist.Normal(np.array([0, 2]), np.array([1, 3]))),
        1.2,
        [0, 1],
        lambda z, y: [0.4, 0.6][z] * stats.norm.pdf(y, 2 * z, 1 + 2 * z),
    ),
    "mixture of vectors": (
        lambda x: dist.Mixture(jnp.array([x, 1 - x]), dist.MultivariateNormal(np.eye(2), np.eye(2))),
        [1.2, 0.3],
        [0, 1],
        lambda z, y: [0.4, 0.6][z] * seen(stats.norm.pdf(y, np.eye(2)[z])),
    ),
    "zero-inflated": (
        lambda x: dist.ZeroInflated(dist.Poisson(1.5), x),
        0,
        [0, 1],
        lambda z, y: [0.4, 0.6 * np.exp(-1.5)][z],
    ),
    "occupancy": (
        lambda x: dist.Occupancy(0.7, x * np.array([1, 2, 0.5])),
        [0, NA, 0],
        [0, 1],
        lambda z, y: [0.3, 0.7 * 0.6 * 0.8][z],
    ),
    "occupancy, detected": (
        lambda x: dist.Occupancy(0.7, x, shape=2),
        [1, 0],
        [0, 1],
        lambda z, y: z * 0.7 * 0.4 * 0.6,
    ),
    "n-mixture": (
        lambda x: dist.NMixture(20 * x, x * np.array([1, 2, 0.5])),
        [3, NA, 1],
        range(80),
        lambda z, y: stats.poisson.pmf(z, 8) * seen(stats.binom.pmf(y, z, [0.4, 0.8, 0.2])),
    ),
    "large n-mixture": (
        lambda x: dist.NMixture(5000 * x, 0.01, shape=2),
        [15, 31],
        range(3000),
        lambda z, y: stats.poisson.pmf(z, 2000) * seen(stats.binom.pmf(y, z, 0.01)),
    ),
    "hidden Markov": (
        lambda x: dist.HiddenMarkov(jnp.array([x, 1 - x, 0]), MOVES, dist.Poisson(RATES), start=1, shape=5),
        [NA, 2, NA, 1, 0],
        list(itertools.product(range(3), repeat=5)),
        lambda z, y: (
            (z[0] == z[1])
            * [0.4, 0.6, 0][z[1]]
            * MOVES[z[1:-1], z[2:]].prod()
            * seen(stats.poisson.pmf(y, RATES[list(z)]))
        ),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_density_gradient_states_and_replicates(case):
    make, y, states, joint = CASES[case]
    y, keys = np.array(y, float), jax.random.split(jax.random.key(0), 10_000)
    weights = np.array([joint(z, y) for z in states])
    density = jax.jit(jax.value_and_grad(lambda x: make(x).log_prob(y)))
    assert density(0.4)[0] == pytest.approx(np.log(weights.sum()))
    assert density(0.4)[1] == pytest.approx(float(density(0.4 + 1e-6)[0] - density(0.4 - 1e-6)[0]) / 2e-6, rel=1e-4)
    states, weights = np.reshape(states, (len(weights), -1)), weights / weights.sum()
    drawn = jax.jit(jax.vmap(lambda key: make(0.4).draw_states(key, y)))(keys).reshape(len(keys), -1)
    spread = np.sqrt(np.maximum(weights @ states**2 - (weights @ states) ** 2, 0))
    assert np.all(abs(drawn.mean(0) - weights @ states) <= 4 * spread / 100 + 1e-7)
    replicates = jax.jit(lambda key: make(0.4).sample(key, 10_000))(keys[0])
    assert np.all(abs(replicates.mean(0) - jax.jit(lambda: make(0.4).mean)()) <= 4 * replicates.std(0) / 100)


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
def test_species_with_different_histories_share_a_program():
    model = jb.Model(
        {"psi": dist.Uniform(), "p": dist.Uniform()},
        likelihood=lambda p, data: {"y": dist.Occupancy(p["psi"], p["p"])},
        derived=lambda p, data, key: {"z": dist.Occupancy(p["psi"], p["p"]).draw_states(key, data["y"])},
    )
    random = np.random.default_rng(0)
    data_sets = {
        n: {
            "y": np.where(
                random.random((n, 3)) < 0.1, NA, random.binomial(random.binomial(1, 0.6, (n, 1)), 0.5, (n, 3))
            )
        }
        for n in (30, 40)
    }
    fits = jb.sample_batch(model, data_sets, seed=1)
    assert fits.converged and fits.records[30].padding
    assert (fits[30].draws["z"] >= np.nan_to_num(data_sets[30]["y"]).max(1)).all()
    assert len(checks.loo(fits[40]).pointwise) == 40 and not checks.p_value(fits, "zeros", sum_over=1)["misfit"].any()
    with pytest.raises(jb.InputError, match=r"y\[0\] is .* 0, 1 and NaN"):
        model.bind({"y": [[2, NA]]})
