"""The log density of a structure, and the maps between its flat unconstrained position and its parameters."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbugs.model.centring import Centring, recentre
from jaxbugs.model.likelihood import Term, make_term
from jaxbugs.model.model import Values
from jaxbugs.model.structure import Arrays, Block, Structure

_EDGE = 9.0  # a value on the edge of its support moves in by about 1e-4


class Unpacked(NamedTuple):
    values: dict[str, Array]
    free: dict[str, Array]  # unconstrained and flat, before any centring
    log_priors: dict[str, Array]  # with all Jacobians


def unpack(
    structure: Structure, arrays: Arrays, position: Array, centring: Centring | None = None, nudge: Array | None = None
) -> Unpacked:
    """The parameters at a position.

    `nudge` is added to the recentred parameters after their own priors have seen them, so that the gradient with
    respect to it is the score of everything below them.
    """
    data = structure.view(arrays)
    unpacked = Unpacked({}, {}, {})
    # One split, whose gradient is one concatenation. That of each slice would be a padded copy of the whole.
    order = _in_position_order(structure, structure.blocks)
    sizes = [math.prod(structure.blocks[name].free_shape) for name in order]
    parts = dict(zip(order, jax.lax.split(jnp.asarray(position), sizes), strict=True))
    for name, block in structure.blocks.items():
        support, prior, _ = structure.model.declare(name, unpacked.values, data)
        flat = parts[name]
        log_jacobian: Array | float = 0.0
        if prior and centring and block.centring_span:
            flat, log_jacobian = recentre(prior, _part(centring, block), flat)
        free = flat.reshape(block.free_shape)
        value = support.constrain(free)
        log_prior = prior.free_log_prob(free, value) if prior else support.log_jacobian(free)
        if nudge is not None and block.centring_span:
            value = support.constrain(free + nudge[block.centring_span].reshape(block.free_shape))
        unpacked.values[name], unpacked.free[name], unpacked.log_priors[name] = value, flat, log_prior + log_jacobian
    return unpacked


def terms(structure: Structure, arrays: Arrays, p: Values) -> dict[str, Term]:
    entries = structure.model.likelihood_entries(p, structure.view(arrays))
    return {name: make_term(name, entry, arrays.observed) for name, entry in entries.items()}


def log_likelihood(structure: Structure, arrays: Arrays, p: Values) -> Array:
    return jnp.asarray(sum(jnp.sum(term.pointwise) for term in terms(structure, arrays, p).values()), float)


def _beyond_priors(structure: Structure, arrays: Arrays, p: Values) -> Array:
    return structure.model.extra_log_density(p, structure.view(arrays)) + log_likelihood(structure, arrays, p)


def free_log_prob(
    structure: Structure,
    arrays: Arrays,
    position: Array,
    centring: Centring | None = None,
    nudge: Array | None = None,
    discrete: Values | None = None,
) -> Array:
    """`discrete` are the blocks of sampled states, if the model has any."""
    unpacked = unpack(structure, arrays, position, centring, nudge)
    p = {**unpacked.values, **(discrete or {})}
    return jnp.asarray(sum(unpacked.log_priors.values()) + _beyond_priors(structure, arrays, p), float)


def natural_log_prob(structure: Structure, arrays: Arrays, p: Values) -> Array:
    total = _beyond_priors(structure, arrays, p)
    for name in structure.blocks:
        support, prior, _ = structure.model.declare(name, p, structure.view(arrays))
        total += jnp.sum(prior.log_prob(p[name])) if prior else 0.0
        total = jnp.where(jnp.all(support.contains(p[name])), total, -jnp.inf)
    return total


def pack(structure: Structure, arrays: Arrays, p: Values, fallback: Array | None = None) -> Array:
    """The position of the parameters `p`, taking any that are left out, or NaN, from the position `fallback`."""
    values: dict[str, Array] = {}
    free = {}
    for name, block in structure.blocks.items():
        support = structure.model.declare(name, values, structure.view(arrays)).support
        exact = support.unconstrain(jnp.asarray(p[name], float)) if name in p else jnp.nan
        free[name] = jnp.where(jnp.isinf(exact), jnp.sign(exact) * _EDGE, exact)
        if fallback is not None:
            free[name] = jnp.where(jnp.isnan(exact), fallback[block.span].reshape(block.free_shape), free[name])
        values[name] = support.constrain(free[name])
    return _flatten(structure, free, structure.blocks)


def change_centring(
    structure: Structure, arrays: Arrays, position: Array, old: Centring | None, new: Centring
) -> tuple[Array, Array]:
    """The same point as a position under another centring, and the uncentred values of the recentred parameters."""
    unpacked = unpack(structure, arrays, position, old)
    moved = dict(unpacked.free)
    centred = [name for name, block in structure.blocks.items() if block.centring_span]
    for name in centred:
        prior = structure.model.declare(name, unpacked.values, structure.view(arrays)).prior
        assert prior is not None
        moved[name], _ = recentre(prior, _part(new, structure.blocks[name]), unpacked.free[name], inverse=True)
    return _flatten(structure, moved, structure.blocks), _flatten(structure, unpacked.free, centred)


def _in_position_order(structure: Structure, names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: structure.blocks[name].span.start)


def _flatten(structure: Structure, parts: dict[str, Array], names: Iterable[str]) -> Array:
    ordered = _in_position_order(structure, names)
    return jnp.concatenate([parts[name].ravel() for name in ordered]) if ordered else jnp.zeros(0)


def _part(centring: Centring, block: Block) -> Centring:
    return Centring(centring.prior_weight, *(array[block.centring_span] for array in centring[1:]))
