"""A family of exact reparameterisations of random effects, from centred to non-centred, element by element.

Let x have a prior with location m and precision t, and let a Gaussian with score h - J x stand in for the
likelihood below it. The sampler moves z, where x = (t m + h) / (t + J) + z / sqrt(t + J). Any h and J >= 0 leave
the posterior unchanged; good ones make z nearly standard normal whatever m and t are.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.multivariate import Elliptical


class Centring(NamedTuple):
    prior_weight: Array  # multiplies t: with 0, h = 0 and J = 1, z is x itself
    shift: Array  # h
    information: Array  # J


def can_recentre(prior: Distribution) -> bool:
    return isinstance(prior, Elliptical) or prior.stand_in() is not None


def recentre(prior: Distribution, centring: Centring, given: Array, inverse: bool = False) -> tuple[Array, Array]:
    """x and the log Jacobian, given z; or with `inverse`, z and the same Jacobian, given x. Arrays are flat."""
    if isinstance(prior, Elliptical):
        return _recentre_vectors(prior, centring, given, inverse)
    stand_in = prior.stand_in()
    assert stand_in is not None
    loc, precision = (part if part.ndim == 0 else jnp.broadcast_to(part, prior.shape).ravel() for part in stand_in)
    x, z, log_jacobian = _recentre_cells(loc, precision, centring, given, inverse)
    # Without the barrier, XLA recomputes x inside every operation that uses it.
    return jax.lax.optimization_barrier(z if inverse else x), jnp.sum(log_jacobian)


def _recentre_cells(loc: Array, precision: Array, centring: Centring, given: Array, inverse: bool) -> tuple[Array, ...]:
    precision = centring.prior_weight * precision
    total = precision + centring.information
    spread = _inverse_root(total)
    centre = (precision * loc + centring.shift) * spread**2
    x, z = (given, (given - centre) / spread) if inverse else (centre + given * spread, given)
    return x, z, -0.5 * jnp.log(total)


@jax.custom_jvp
def _inverse_root(x: Array) -> Array:
    return jnp.sqrt(x) / x  # XLA rewrites 1 / sqrt(x) as rsqrt, which is four times slower on a CPU


_inverse_root.defjvps(lambda tangent, root, x: tangent * (-0.5 * root**3))


def _recentre_vectors(prior: Elliptical, centring: Centring, given: Array, inverse: bool) -> tuple[Array, Array]:
    """Each component in turn, under its distribution given the earlier ones."""
    length = prior.shape[-1]
    columns = jnp.broadcast_to(prior.factor(), (*prior.shape, length)).reshape(-1, length, length).transpose(2, 0, 1)

    def component(locs: Array, inputs: tuple[Array, ...]) -> tuple[Array, Any]:
        index, column, shift, information, cells = inputs
        loc, scale = locs[:, index], column[:, index]
        part = Centring(centring.prior_weight, shift, information)
        x, z, log_jacobian = _recentre_cells(loc, 1 / scale**2, part, cells, inverse)
        return locs + column * ((x - loc) / scale)[:, None], (z if inverse else x, log_jacobian)

    by_component = (flat.reshape(-1, length).T for flat in (centring.shift, centring.information, given))
    locs = jnp.broadcast_to(prior.loc, prior.shape).reshape(-1, length)
    _, (result, log_jacobian) = jax.lax.scan(component, locs, (jnp.arange(length), columns, *by_component))
    return result.T.ravel(), jnp.sum(log_jacobian)
