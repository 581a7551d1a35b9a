"""New covariates, checked and laid out in blocks of the fitted length."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.checks.frozen import Inputs, with_summaries_held
from jaxbugs.checks.posterior import Draw, Posterior
from jaxbugs.checks.replicates import draw_afresh
from jaxbugs.errors import InputError, first_offender, listing, unknown_name
from jaxbugs.model import density
from jaxbugs.model.binding import bind
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.factors import encode
from jaxbugs.model.special import Array
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.supports import Shape
from jaxbugs.model.validation import check_indices
from jaxbugs.model.values import as_data, is_text, require_numbers, without_frames


class Plan(NamedTuple):
    name: str  # of the variable to predict
    rows: int  # fitted
    new_rows: int
    axis: int  # of the variable, along which the rows lie
    redrawn: tuple[str, ...]


@dataclass(frozen=True)
class NewRows:
    posterior: Posterior
    plan: Plan
    covariates: dict[str, np.ndarray]  # as given
    blocks: dict[str, np.ndarray]  # (block, fitted row, ...), filled up with fitted rows

    @property
    def shape(self) -> Shape:
        shape, axis = self.posterior.bound.arrays.observed[self.plan.name].shape, self.plan.axis
        return (*shape[:axis], self.plan.new_rows, *shape[axis + 1 :])

    @property
    def width(self) -> int:
        return self.posterior.structure.widest * -(-self.plan.new_rows // self.plan.rows)


def lay_out(posterior: Posterior, name: str, new: Any, redraw: tuple[str, ...]) -> NewRows:
    data = posterior.bound.data
    given = as_data(without_frames(new, keep=data))
    if not given:
        raise InputError('Give the new covariates as a dict, such as {"x": np.linspace(0, 10, 50)}.')
    factors, first = posterior.bound.factors, posterior.structure.model.traits.first_index
    unused = {*posterior.structure.observed, *(key for key in data if is_text(data[key]) and key not in factors)}
    codes = {key: encode(key, given[key], factors[key]["levels"], first) for key in given if key in factors}
    covariates, rows = _check_covariates(
        {key: value for key, value in (given | codes).items() if key not in unused}, data
    )
    # Ages in whole days may be predicted at 8.5.
    widened = {key: data[key].astype(np.result_type(data[key], value)) for key, value in covariates.items()}
    try:
        bound = bind(posterior.bound.model, data | widened, posterior.bound.request._replace(varying=tuple(widened)))
    except (TypeError, IndexError) as error:
        raise InputError(
            f"The model indexes with one of {listing(covariates)}, which must be whole numbers."
        ) from error
    structure, posterior = bound.structure, replace(posterior, bound=bound)
    if held := [key for key in covariates if key in structure.constants]:
        raise InputError(
            f"The model uses {held[0]!r} in NumPy, in a shape or in a Python `if`, so it cannot be given new values. "
            "Compute with jax.numpy there."
        )
    used = {key: value for key, value in covariates.items() if key in structure.input_names}
    if not used:
        raise InputError(f"The model does not use {listing(covariates)}. It reads {listing(structure.input_names)}.")
    count = len(next(iter(used.values())))
    blocks = {
        key: np.concatenate([value, bound.arrays.inputs[key][: -count % rows]]).reshape(-1, *data[key].shape)
        for key, value in used.items()
    }
    for block in range(-(-count // rows)):
        check_indices(structure, _with_inputs(bound.arrays, {key: value[block] for key, value in blocks.items()}))
    for key in redraw:
        if key not in structure.blocks:
            raise unknown_name("parameter to redraw named", key, structure.blocks)
    plan = Plan(name, rows, count, 0, _effects_to_redraw(posterior, tuple(used), rows, redraw))
    labels = {key: np.broadcast_to(given[key], covariates[key].shape) for key in codes}
    return NewRows(posterior, _find_axis(posterior, plan, blocks), covariates | labels, blocks)


def _check_covariates(given: dict[str, np.ndarray], data: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], int]:
    """Each as (new row, ...), where one value stands for all rows; and the number of fitted rows."""
    for key, value in given.items():
        if key not in data:
            raise unknown_name("covariate", key, data)
        if np.any(undefined := ~np.isfinite(require_numbers(key, value))):
            raise InputError(f"Among the new covariates, {first_offender(key, value, undefined)}.")
    lengths = {data[key].shape[:1] for key in given}
    if len(lengths) != 1 or min(lengths) < (2,):
        shapes = listing(f"{key} {data[key].shape}" for key in given)
        raise InputError(
            f"New covariates must replace data with one number of rows, two or more, but these are {shapes}."
        )
    count = max((len(value) for key, value in given.items() if value.ndim == data[key].ndim), default=1)
    covariates = {}
    for key, value in given.items():
        try:
            covariates[key] = np.broadcast_to(value, (count, *data[key].shape[1:]))
        except ValueError:
            raise InputError(f"The new {key!r} has shape {value.shape}, not {(count, *data[key].shape[1:])}.") from None
        if np.all(value == np.round(value.astype(float))) and data[key].dtype.kind == "i":
            covariates[key] = covariates[key].astype(np.int64)
    if count == 0:
        raise InputError("The new covariates have no rows.")
    return covariates, min(lengths)[0]


def _with_inputs(arrays: Arrays, inputs: Inputs) -> Arrays:
    return arrays._replace(inputs=arrays.inputs | {key: inputs[key] for key in inputs if key in arrays.inputs})


def _effects_to_redraw(
    posterior: Posterior, covariates: tuple[str, ...], rows: int, asked: tuple[str, ...]
) -> tuple[str, ...]:
    """A random effect whose prior follows the covariates belongs to the old rows, so new rows get new ones."""
    structure, arrays = posterior.structure, posterior.bound.arrays
    first, redrawn = {key: array[0] for key, array in posterior.draws.items()}, list(asked)
    for name in (name for name, block in structure.blocks.items() if block.has_prior and name not in asked):

        def log_prior(inputs: Inputs, name: str = name) -> list[Array]:
            p = first | {key: inputs[f"p {key}"] for key in redrawn}
            prior = structure.model.declare(name, p, structure.view(_with_inputs(arrays, inputs))).prior
            return [prior.log_prob(first[name])]  # type: ignore[union-attr]

        changing = {key: arrays.inputs[key] for key in covariates} | {f"p {key}": first[key] for key in redrawn}
        if jax.eval_shape(lambda inputs, f=log_prior: with_summaries_held(f, inputs, inputs, rows), changing) != [None]:
            redrawn.append(name)
    return tuple(redrawn)


def _at_blocks(structure: Structure, draw: Draw, plan: Plan, outputs: Callable[[Draw], list[Array]]) -> list[Array]:
    """`outputs` for each block of `draw.shared`, with a leading axis of blocks."""

    def at_block(block: Inputs, key: Array) -> list[Array]:
        def function(inputs: Inputs) -> list[Array]:
            return outputs(draw._replace(arrays=_with_inputs(draw.arrays, inputs), key=key))

        fitted = {name: draw.arrays.inputs[name] for name in block}
        reached = with_summaries_held(function, fitted, block, plan.rows)
        return [old if new is None else new for new, old in zip(reached, function(fitted), strict=True)]

    return jax.vmap(at_block)(draw.shared, jax.random.split(draw.key, len(next(iter(draw.shared.values())))))


def _distribution(structure: Structure, arrays: Arrays, p: dict[str, Array], name: str) -> Distribution:
    distribution = density.terms(structure, arrays, p)[name].distribution
    assert distribution is not None
    return distribution


def predicted_cells(structure: Structure, draw: Draw, plan: Plan) -> Array:
    """New observations at the new rows, flat, and then their means."""

    def outputs(draw: Draw) -> list[Array]:
        effects_key, key = jax.random.split(draw.key)
        p = draw_afresh(structure, draw._replace(key=effects_key), plan.redrawn)
        distribution = _distribution(structure, draw.arrays, p, plan.name)
        return [distribution.sample(key), distribution.mean]

    joined = (jnp.moveaxis(blocks, plan.axis + 1, 1) for blocks in _at_blocks(structure, draw, plan, outputs))
    wanted = (rows.reshape(-1, *rows.shape[2:])[: plan.new_rows] for rows in joined)
    return jnp.concatenate([jnp.moveaxis(rows, 0, plan.axis).ravel() for rows in wanted])


def _find_axis(posterior: Posterior, plan: Plan, blocks: dict[str, np.ndarray]) -> Plan:
    """The axis along which a row's distribution depends on that row's new covariates and on nothing else."""
    structure, arrays = posterior.structure, posterior.bound.arrays

    def outputs(draw: Draw) -> list[Array]:
        p = dict(draw.p)
        for name in (name for name in structure.blocks if name in plan.redrawn):
            prior = structure.model.declare(name, p, structure.view(draw.arrays)).prior
            if prior is None:
                raise InputError(f"{name!r} has no prior to be redrawn from.")
            p[name] = jnp.where(jnp.isfinite(prior.mean), prior.mean, prior.support.inner_point())
        distribution = _distribution(structure, draw.arrays, p, plan.name)
        point = jnp.broadcast_to(distribution.support.inner_point(), distribution.shape)
        return [distribution.mean, distribution.log_prob(point)]

    # The first block as it is; then its first new row, and its last, in every place.
    places = (0, min(plan.new_rows, plan.rows) - 1)
    trials = {
        key: np.stack([b[0], *(np.broadcast_to(b[0, i], b[0].shape) for i in places)]) for key, b in blocks.items()
    }
    draw = Draw(arrays, {key: array[0] for key, array in posterior.draws.items()}, jax.random.key(0), trials)
    results = jax.device_get(jax.jit(lambda draw: _at_blocks(structure, draw, plan, outputs))(draw))
    for axis, size in enumerate(structure.observed[plan.name].unit_shape):
        if size == plan.rows and all(
            np.allclose(result[1 + trial], result[0].take([place], axis), rtol=1e-8, atol=1e-10, equal_nan=True)
            for result in results
            for trial, place in enumerate(places)
        ):
            return plan._replace(axis=axis)

    data = posterior.bound.data
    absent = [
        key for key in structure.input_names if key in data and key not in blocks and plan.rows in data[key].shape
    ]
    effects = [key for key, block in structure.blocks.items() if plan.rows in block.shape and key not in plan.redrawn]
    raise InputError(
        f"A row of {plan.name!r} depends on more than that row of {listing(blocks)}, so it cannot be predicted."
        + (f" Give new values of {listing(absent)} too; one number serves for all rows." if absent else "")
        + (f" To give new rows their own random effects, pass redraw={effects}." if effects else "")
        + " If the model centres, sorts or lags a covariate, compute what it needs beforehand and pass that as data, "
        'as in data["x"] - data["x_mean"].'
    )
