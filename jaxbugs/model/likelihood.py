"""One entry of a likelihood, set against its observed values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbugs.errors import InputError, unknown_name
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.foreign import as_distribution
from jaxbugs.model.values import require_numbers


class Term(NamedTuple):
    """A likelihood has a unit: one event of its distribution, or one cell of its array of log-likelihoods."""

    distribution: Distribution | None  # shaped like the observations; None for bare log-likelihoods
    values: Array | None  # the observations, if the entry names any
    present: Array  # for each unit, whether it was observed
    pointwise: Array  # for each unit, its log-likelihood: 0 where it is missing


def make_term(name: str, entry: Any, observed: Mapping[str, Array]) -> Term:
    if not hasattr(entry, "log_prob"):
        return _bare_term(name, entry, observed)
    if name not in observed:
        raise unknown_name("data entry", name, observed)
    values = require_numbers(name, observed[name])
    distribution = as_distribution(name, entry, values.shape)
    assert distribution is not None
    if not distribution.describes(distribution.shape, values.shape):
        raise InputError(
            f"The distribution of {name!r} has shape {distribution.shape}, but the data have shape {values.shape}. "
            "Give them the same shape: a column (n, 1) becomes a vector (n,) with .ravel()."
        )
    distribution = distribution.expand(values.shape)
    known = values == values
    present = known.any(tuple(range(-distribution.event_ndim, 0)))
    filled = values if distribution.allows_gaps else jnp.where(known, values, distribution.support.inner_point())
    return Term(distribution, values, present, jnp.where(present, distribution.detach(~present).log_prob(filled), 0.0))


def _bare_term(name: str, entry: Any, observed: Mapping[str, Array]) -> Term:
    try:
        pointwise = jnp.asarray(entry, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"The likelihood of {name!r} must be a distribution or an array of log-likelihoods, not {entry!r}."
        ) from None
    if name in observed and observed[name].shape == pointwise.shape:
        values = require_numbers(name, observed[name])
        return Term(None, values, values == values, jnp.where(values == values, pointwise, 0.0))
    return Term(None, None, jnp.ones(pointwise.shape, bool), pointwise)
