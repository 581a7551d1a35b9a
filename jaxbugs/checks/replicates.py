"""Simulated data, from the posterior or from the prior."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.checks.posterior import Draw, Fitted, Posterior, posterior_of
from jaxbugs.errors import InputError, require_count
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel, bind
from jaxbugs.model.likelihood import Term
from jaxbugs.model.model import Model, Request, Values, derive
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.supports import Shape
from jaxbugs.model.values import Data, require_numbers

_MOST_CELLS = 2**26  # that `replicate` returns unasked


def replicated_terms(structure: Structure, draw: Draw, names: tuple[str, ...]) -> list[tuple[Term, Array]]:
    """Each entry with its replicate, which does not depend on which others are wanted."""
    terms = density.terms(structure, draw.arrays, draw.p)
    keys = dict(zip(terms, jax.random.split(draw.key, len(terms)), strict=True))
    return [(terms[name], terms[name].distribution.sample(keys[name])) for name in names]  # type: ignore[union-attr]


def replicated_cells(structure: Structure, draw: Draw, names: tuple[str, ...], with_mean: bool) -> Array:
    """The replicates, flat; and after them, if wanted, their means at this draw."""
    pairs = replicated_terms(structure, draw, names)
    means = [term.distribution.mean for term, _ in pairs if with_mean and term.distribution]
    return jnp.concatenate([array.ravel() for array in (*(replicate for _, replicate in pairs), *means)])


def _defined_cells(structure: Structure, draw: Draw, names: tuple[str, ...], with_mean: bool) -> Array:
    """`replicated_cells`, with NaN where a covariate that they need is missing."""
    unfilled, defined = density.terms(structure, draw.shared, draw.p), []
    for name, (_, replicate) in zip(names, replicated_terms(structure, draw, names), strict=True):
        distribution = unfilled[name].distribution
        assert distribution is not None
        events = distribution.log_prob(replicate) > -jnp.inf
        defined.append(jnp.repeat(events.ravel(), replicate.size // events.size))
    return jnp.where(
        jnp.concatenate(defined * (1 + with_mean)), replicated_cells(structure, draw, names, with_mean), jnp.nan
    )


def chunks_of_every_cell(posterior: Posterior, names: tuple[str, ...], with_mean: bool) -> Iterator[np.ndarray]:
    """`replicated_cells`, for a caller who will look at the missing cells too."""
    bound = posterior.bound
    if any(bound.arrays.inputs[name] is not array for name, array in bound.unfilled.inputs.items()):
        return posterior.chunks(_defined_cells, names, with_mean, shared=bound.unfilled)
    return posterior.chunks(replicated_cells, names, with_mean)


def split_cells(flat: np.ndarray, shapes: dict[str, Shape], leading: Shape) -> dict[str, np.ndarray]:
    """(draw, cell) as an array of shape `leading` + its own for each name."""
    parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1], -1)
    return {name: part.reshape(leading + shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _simulate(posterior: Posterior, names: tuple[str, ...], leading: Shape) -> dict[str, np.ndarray]:
    flat = posterior.gather(chunks_of_every_cell(posterior, names, False))
    return split_cells(flat, {name: posterior.bound.arrays.observed[name].shape for name in names}, leading)


def replicate(
    fit: Fitted, *, var: str | None = None, draws: int | None = None, seed: int | None = None
) -> dict[str, np.ndarray]:
    """Posterior predictive data for each observed variable, as (chain, draw, ...). Missing cells are predicted too.

    `draws` thins each chain evenly to that many. Unset, all are used, or as many as fit in 512 MB.
    """
    posterior = posterior_of(fit, seed).given_states()
    names = posterior.variables(var, "Replication", simulated=True)
    chains = posterior.chains
    length, cells = posterior.count // chains, sum(posterior.bound.arrays.observed[name].size for name in names)
    wanted = max(1, _MOST_CELLS // (chains * cells)) if draws is None else require_count("draws", draws, 1)
    places = np.linspace(0, length, min(wanted, length), endpoint=False).astype(int)
    chosen = (places + length * np.arange(chains)[:, None]).ravel()
    return _simulate(posterior.subset(chosen), names, (chains, len(places)))


def draw_afresh(
    structure: Structure, draw: Draw, names: tuple[str, ...], given: Values | None = None
) -> dict[str, Array]:
    """The parameters, with the named ones drawn from their priors, except at the cells that `given` holds."""
    p = dict(draw.p)
    for name, key in zip(structure.blocks, jax.random.split(draw.key, len(structure.blocks)), strict=True):
        if name in names:
            prior = structure.model.declare(name, p, structure.view(draw.arrays)).prior
            if prior is None:
                raise InputError(f"{name!r} has a support but no prior to be drawn from. Declare it by a distribution.")
            p[name] = prior.sample(key)
            if given and name in given:
                p[name] = jnp.where(jnp.isnan(given[name]), p[name], given[name])
    return p


def _prior_cells(structure: Structure, draw: Draw, names: tuple[str, ...]) -> Array:
    key = jax.random.fold_in(draw.key, 2**31 - 1)  # far beyond the keys that the replicates split off
    p = draw_afresh(structure, draw._replace(key=key), names, draw.shared)
    return jnp.concatenate([p[name].ravel() for name in structure.blocks])


def derived_cells(structure: Structure, draw: Draw, names: tuple[str, ...]) -> Array:
    values = derive(structure.model.derived, draw.p, structure.view(draw.shared), lambda: draw.key)
    return jnp.concatenate([values[name].ravel() for name in names])


def derived_nodes(posterior: Posterior, names: tuple[str, ...], leading: Shape) -> dict[str, np.ndarray]:
    shapes = {name: posterior.structure.derived[name] for name in names}
    return split_cells(
        posterior.gather(posterior.chunks(derived_cells, names, shared=posterior.bound.unfilled)), shapes, leading
    )


def prior_predictive(model: Model, data: Any = None, *, draws: int = 1000, seed: int = 0) -> dict[str, np.ndarray]:
    """Parameters drawn from their priors, and data simulated from them, as (draw, ...).

    Responses in `data` give only their shapes, so they may be all NaN. Other values in `data` are kept, such as a
    parameter, a known state or a covariate with a prior, and only their NaN cells are drawn.
    """
    bound = bind(model, data, Request(view="prior"))
    return simulate_prior(bound, given_parameters(bound), require_count("draws", draws, 1), seed)


def given_parameters(bound: BoundModel) -> Data:
    """The data entries that are named after a parameter of a Python model, and that it does not use as data."""
    structure = bound.structure
    used = {*structure.input_names, *structure.constants, *structure.observed}
    given = {}
    for name, block in structure.blocks.items():
        if name in bound.data and name not in used:
            value = require_numbers(name, bound.data[name]).astype(float)
            if value.shape not in ((), block.shape):
                raise InputError(f"The parameter {name!r} has shape {block.shape}, but is given with {value.shape}.")
            if not np.isnan(value).all():
                given[name] = np.broadcast_to(value, block.shape)
    return given


def simulate_prior(bound: BoundModel, given: Data, count: int, seed: int) -> dict[str, np.ndarray]:
    """`count` draws of the parameters and responses, with the parameters in `given` held at their values."""
    structure = bound.structure
    shapes = {name: block.shape for name, block in structure.blocks.items()}
    start = {name: np.broadcast_to(given.get(name, 0.0), (count, *shape)) for name, shape in shapes.items()}
    prior = Posterior(bound, start, require_count("seed", seed, 0))
    if structure.model.traits.reported:  # a compiled model derives every node from the ones before it
        return derived_nodes(prior, structure.model.traits.reported, (count,))
    if structure.model.log_density is not None:
        raise InputError("The prior cannot be simulated while part of it is in log_density. Declare it in params.")

    drawn = tuple(name for name in shapes if name not in given or np.isnan(given[name]).any())
    partly_given = {name: given[name] for name in drawn if name in given}
    _require_independent_cells(bound, partly_given)
    cells = prior.gather(prior.chunks(_prior_cells, drawn, shared=partly_given))
    prior = replace(prior, draws=split_cells(cells, shapes, (count,)))
    if not structure.observed:
        return prior.draws
    return prior.draws | _simulate(prior, prior.variables(None, "Prior prediction", simulated=True), (count,))


def _require_independent_cells(bound: BoundModel, partly_given: Data) -> None:
    """Cells of one multivariate event cannot be drawn apart from those that are given."""
    structure = bound.structure

    def check(arrays: Arrays, p: Values) -> None:
        for name, value in partly_given.items():
            support, prior, _ = structure.model.declare(name, p, structure.view(arrays))
            missing = np.isnan(value)
            event = tuple(range(-(prior or support).event_ndim, 0))
            if np.any(missing.any(event) != missing.all(event)):
                raise InputError(
                    f"Part of a multivariate {name!r} is given, so it cannot be simulated. Give all of it, or none."
                )

    jax.eval_shape(check, bound.arrays, {name: np.zeros(block.shape) for name, block in structure.blocks.items()})
