import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.model.supports import Correlation

# Each support, with the entries of a value that determine the rest.
SUPPORTS = {
    "positive": (jb.positive(3), lambda x: x),
    "interval": (jb.interval([-1, 0, 2], 5), lambda x: x),
    "upper bound": (jb.interval(upper=2, shape=2), lambda x: x),
    "ordered": (jb.ordered(4), lambda x: x),
    "ordered above": (jb.ordered(3, lower=2), lambda x: x),
    "simplex": (jb.simplex(4), lambda x: x[:-1]),
    "covariance": (jb.covariance(3), lambda x: x[np.tril_indices(3)]),
    "correlation": (Correlation((4, 4)), lambda x: x[np.tril_indices(4, -1)]),
}


@pytest.mark.parametrize("name", SUPPORTS)
def test_a_support_round_trips_with_the_right_jacobian(name):
    support, distinct = SUPPORTS[name]

    @jax.jit
    def measure(free):
        value = support.constrain(free)
        jacobian = jax.jacobian(lambda point: distinct(support.constrain(point)))(free)
        return support.contains(value), support.unconstrain(value), support.log_jacobian(free), jacobian

    free = np.random.default_rng(0).normal(size=support.free_shape)
    inside, back, log_jacobian, jacobian = measure(free)
    assert np.all(inside)
    np.testing.assert_allclose(back, free, atol=1e-9)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1])


@pytest.mark.parametrize(
    "prior",
    [
        dist.Gamma(2, 3, shape=2),
        dist.Beta(2, 3),
        dist.LogNormal(1, 2),
        dist.Dirichlet([1, 2, 3]),
        dist.Wishart(4, np.eye(3)),
        dist.LKJ(3, 2),
    ],
    ids=lambda prior: type(prior).__name__,
)
def test_a_prior_on_the_free_scale_is_its_density_plus_the_jacobian(prior):
    @jax.jit
    def both(free):
        value = prior.support.constrain(free)
        return prior.free_log_prob(free, value), jnp.sum(prior.log_prob(value)) + prior.support.log_jacobian(free)

    np.testing.assert_allclose(*both(np.random.default_rng(0).normal(size=prior.support.free_shape)))
