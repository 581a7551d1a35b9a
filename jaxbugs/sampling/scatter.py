"""Turns the numbers that describe a start into a position, at the scale of the priors or of the data.

This is traced, as part of the program that ascends, since a prior or a bound may depend on the data and on earlier
parameters. The host supplies the random numbers. Rough quantiles will do: a start is no part of any draw.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbugs import noise
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.foreign import Foreign
from jaxbugs.model.distributions.limited import Truncated
from jaxbugs.model.distributions.multivariate import Elliptical
from jaxbugs.model.model import Values
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.supports import Interval, Ordered, Support
from jaxbugs.sampling.ascent import Start

# What a number in `Start.position` means.
COORDINATE = np.int8(0)  # the unconstrained coordinate itself
PRIOR = np.int8(1)  # the logit of a probability: the parameter takes that quantile of its prior
VALUE = np.int8(2)  # the parameter's value on its natural scale

_LOGITS_A_DEVIATION = 1.7  # makes the logistic distribution closest to the normal
_WIDEST = 3.0  # standard deviation on a log or logit scale, since a vague gamma's is over 30


def locate(structure: Structure, arrays: Arrays, start: Start, discrete: Values) -> jax.Array:
    """The unconstrained position that `start` describes for a chain with these sampled states, with shape (size,).

    Where a support cannot take the value asked for, a quantile's logit serves as the coordinate, and a value gives 0.
    """
    data = structure.view(arrays)
    is_quantile = start.source == PRIOR
    is_coordinate = start.source == COORDINATE
    fallback = lax.select(start.source == VALUE, jnp.zeros(structure.size), start.position)

    values: dict[str, jax.Array] = {}
    located = {}
    for name, block in structure.blocks.items():

        def own(flat: jax.Array, span: slice = block.span, shape: tuple[int, ...] = block.free_shape) -> jax.Array:
            return lax.reshape(lax.slice(flat, (span.start,), (span.stop,)), shape)

        support, prior, _ = structure.model.declare(name, values, data)
        free = own(fallback)
        if support.free_shape == support.shape:
            if name in structure.model.guides:
                prior = structure.model.guides[name]({**values, **discrete}, data, start.seed)
            numbers = own(start.position)
            quantile = _rough_quantile(prior, support, numbers, start.seed)
            wanted = lax.select(own(is_quantile), quantile, numbers)
            if isinstance(support, Ordered):
                wanted = jnp.sort(wanted)
            unconstrained = support.unconstrain(wanted)
            free = lax.select(own(is_coordinate) | ~lax.is_finite(unconstrained), free, unconstrained)
        values[name] = support.constrain(free)
        located[block.span.start, block.span.stop, name] = free.ravel()
    return jnp.concatenate([located[place] for place in sorted(located)])


def _rough_quantile(prior: Distribution | None, support: Support, logit: jax.Array, seed: jax.Array) -> jax.Array:
    """Values of `logit`'s shape that are spread about as the prior is, if `logit` is logistic."""
    deviate = logit * (1 / _LOGITS_A_DEVIATION)
    if isinstance(prior, Truncated):
        return _reflect(_rough_quantile(prior.base, prior.base.support, logit, seed), prior.support)
    if isinstance(prior, Foreign):
        return jnp.broadcast_to(prior.sample(noise.as_key(seed)), logit.shape)
    if isinstance(prior, Elliptical):
        return prior.loc + jnp.diagonal(prior.factor(), axis1=-2, axis2=-1) * deviate

    support = support if prior is None else prior.support
    is_bounded = isinstance(support, Interval) and (support.lower is not None or support.upper is not None)
    stand_in = None if prior is None else prior.stand_in()
    if stand_in is not None:
        centre, precision = stand_in
        if is_bounded:
            precision = jnp.maximum(precision, _WIDEST**-2)
        return support.constrain(centre + deviate * precision**-0.5)
    if not is_bounded:
        return jnp.sinh(1.5 * logit)  # there is no scale to go by, so try every magnitude
    arguments = {} if prior is None else prior.arguments
    scale = arguments.get("scale", 1 / arguments.get("rate", 1.0))
    return support.constrain(logit + jnp.log(scale))


def _reflect(value: jax.Array, support: Interval) -> jax.Array:
    """Mirror values that lie beyond a bound."""
    if support.lower is not None:
        value = jnp.where(value < support.lower, 2 * support.lower - value, value)
    if support.upper is not None:
        value = jnp.where(value > support.upper, 2 * support.upper - value, value)
    return value
