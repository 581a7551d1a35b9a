"""One contract for every kernel, against a target whose answers are exact."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxbugs import noise
from jaxbugs.sampling.kernels.base import Info, PhasePoint, Randomness, State, Tuning, leapfrog, select
from jaxbugs.sampling.kernels.blocks import Sweep
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.kernels.nuts import Nuts
from jaxbugs.sampling.kernels.slice import Slice
from oracles.blackjax_kernels import BlackjaxKernel
from oracles.monte_carlo import tolerance

CHAINS, TRANSITIONS = 20_000, 8
TUNING = Tuning(np.float64(0.55), np.float64(1.6), np.int64(6))
KERNELS = [Nuts(), Hmc(), Slice(), Sweep(((Nuts(), (0, 2)), (Slice(), (1,))))]


def log_density(x):
    """A log-gamma, a normal that depends on it, and a truncated normal with a wall."""
    return (
        2 * x[0] - jnp.exp(x[0]) - 0.5 * (x[1] - 0.7 * x[0]) ** 2 + jnp.where(x[2] > -1.5, -0.5 * x[2] ** 2, -jnp.inf)
    )


MARGINS = stats.loggamma(2), stats.norm(), stats.truncnorm(-1.5, np.inf)


def exact_draws():
    first, noise, third = (margin.rvs(CHAINS, random_state=seed) for seed, margin in enumerate(MARGINS))
    return np.column_stack([first, 0.7 * first + noise, third])


def run(kernel, density, starts):
    target = jax.value_and_grad(density)

    def chain(seed, start):
        def step(state, iteration):
            return kernel(Randomness(noise.branch(seed, iteration), (iteration * 0.618) % 1), state, target, TUNING)

        return jax.lax.scan(step, State(start, *target(start)), np.arange(TRANSITIONS))

    seeds = noise.new_seeds(np.random.default_rng(1), len(starts))
    return jax.device_get(jax.jit(lambda *lanes: jax.lax.map(lambda lane: chain(*lane), lanes))(seeds, starts))


@functools.cache
def ends(kernel):
    return run(kernel, log_density, exact_draws())


def worst_error(kernel):
    """Independent chains that start at exact draws must end at exact draws."""
    x = ends(kernel)[0].position
    shares = np.array(
        [margin.cdf(part) for margin, part in zip(MARGINS, (x[:, 0], x[:, 1] - 0.7 * x[:, 0], x[:, 2]), strict=True)]
    )
    levels = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
    gaps = ((shares[..., None] <= levels).mean(1) - levels) / np.sqrt(levels * (1 - levels) / CHAINS)
    return np.abs(gaps).max() / tolerance(gaps.size)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_kernel_keeps_its_contract(kernel):
    state, info = ends(kernel)
    assert worst_error(kernel) < 1
    assert max(np.corrcoef(state.position.T, exact_draws().T).diagonal(3)) < 0.25, "it must forget its start"
    cached = jax.vmap(jax.value_and_grad(log_density))(state.position)
    np.testing.assert_allclose(state.log_density, cached[0], atol=1e-10)
    np.testing.assert_allclose(state.gradient, cached[1], atol=1e-10)
    assert np.all((info.acceptance >= 0) & (info.acceptance <= 1) & (info.steps >= 1))


@dataclass(frozen=True)
class Uncorrected:
    """HMC that accepts every finite end point."""

    def __call__(self, randomness, state, target, tuning):
        end = leapfrog(PhasePoint(state, noise.normals(randomness.seed, 3)), target, tuning.step_size).state
        return select(jnp.isfinite(end.log_density), end, state), Info(1.0, 1, False, 0.0)


def test_the_contract_fails_a_biased_kernel():
    assert worst_error(Uncorrected()) > 1


@pytest.mark.parametrize("kernel", [Nuts(), Hmc()], ids=lambda kernel: kernel.name)
def test_our_kernel_behaves_like_blackjax(kernel):
    starts = np.random.default_rng(0).normal(size=(2000, 10))
    (ours, our_info), (theirs, their_info) = (
        run(each, lambda x: -0.5 * jnp.sum(x**2), starts) for each in (kernel, BlackjaxKernel(kernel.name))
    )
    assert abs(stats.ttest_ind(ours.log_density, theirs.log_density).statistic) < 4
    assert our_info.acceptance.mean() == pytest.approx(their_info.acceptance.mean(), abs=0.02)
    assert our_info.steps.mean() == pytest.approx(their_info.steps.mean(), rel=0.15)


@dataclass(frozen=True)
class Flip:
    """A Gibbs update of one coordinate that is 0 or 1."""

    name = "flip"

    def __call__(self, randomness, state, target, tuning):
        odds = target(jnp.ones(1))[0] - target(jnp.zeros(1))[0]
        position = (noise.uniform(randomness.seed, 0) < jax.nn.sigmoid(odds)).astype(float)[None]
        return State(position, *target(position)), Info(1.0, 2, False, 0.0)


def test_a_gradient_kernel_composes_with_a_whole_number_block():
    random = np.random.default_rng(0)
    labels = random.random(CHAINS) < 0.3
    starts = np.column_stack([random.normal(labels), labels])
    state, _ = run(
        Sweep(((Nuts(), (0,)), (Flip(), (1,)))), lambda x: x[1] * np.log(3 / 7) - 0.5 * (x[0] - x[1]) ** 2, starts
    )
    assert abs(state.position[:, 1].mean() - 0.3) < 4 * np.sqrt(0.21 / CHAINS)
    assert abs(np.corrcoef(state.position[:, 1], labels)[0, 1]) < 0.05
    assert stats.kstest(state.position[:, 0] - state.position[:, 1], "norm").pvalue > 1e-4
