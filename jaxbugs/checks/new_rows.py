"""New covariates, checked and laid out in blocks of the fitted length."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr

from jaxbugs.checks.frozen import Summaries, draw_from, follow_rows, law_of, with_summaries_held
from jaxbugs.checks.posterior import Draw, Posterior
from jaxbugs.errors import InputError, first_offender, listing, unknown_name
from jaxbugs.model import density
from jaxbugs.model.binding import bind
from jaxbugs.model.cells import Cells, combine, is_marked, known, marked, symbols
from jaxbugs.model.factors import encode
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.model.supports import Shape
from jaxbugs.model.validation import check_indices
from jaxbugs.model.values import as_data, is_text, require_numbers, without_frames

type Inputs = dict[str, Array]


class Plan(NamedTuple):
    name: str  # of the variable to predict
    rows: int  # fitted
    new_rows: int
    redrawn: tuple[str, ...]
    axis: int = 0  # of the variable, along which the rows lie
    summaries: Summaries = frozenset()  # in the trace of `_response`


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
        {key: value for key, value in (given | codes).items() if key not in unused}, data, first
    )
    needed = posterior.bound.model.row_covariates(data, name, covariates)
    if omitted := [key for key in needed if key not in covariates]:
        raise _unpredictable(name, covariates, omitted, [])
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
        read = [key for key in structure.input_names if key in data]
        others = f" It reads {listing(read)}." if read else ""
        raise InputError(f"The model does not use {listing(covariates)}.{others}")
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
    plan = Plan(name, rows, count, _effects_to_redraw(posterior, used, rows, redraw))
    labels = {key: np.broadcast_to(given[key], covariates[key].shape) for key in codes}
    return NewRows(posterior, _find_axis(posterior, plan, used), covariates | labels, blocks)


def _check_covariates(
    given: dict[str, np.ndarray], data: dict[str, np.ndarray], first: int
) -> tuple[dict[str, np.ndarray], int]:
    """Each as (new row, ...), where one value stands for all rows; and the number of fitted rows."""
    for key, value in given.items():
        if key not in data:
            raise unknown_name("covariate", key, data)
        if np.any(undefined := ~np.isfinite(require_numbers(key, value))):
            raise InputError(f"Among the new covariates, {first_offender(key, value, undefined, first)}.")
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


def _trace(function: Callable[[Draw], list[Array]], draw: Draw) -> Jaxpr:
    """Its inputs are the leaves of the draw, whose values are not looked at."""
    return jax.make_jaxpr(function)(jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), draw))


def _first_draw(posterior: Posterior) -> Draw:
    p = {name: array[0] for name, array in posterior.draws.items()}
    return Draw(posterior.bound.arrays, p, jax.eval_shape(jax.random.key, 0), None)


def _symbolic_draw(posterior: Posterior, covariates: Collection[str], alike: Collection[str] = ()) -> list[Cells]:
    """The leaves of a draw. Every row of a covariate has the same symbols, and its own number as a mark.

    The other data and the parameters have a symbol for each cell, or only one if they are among those `alike`.
    """
    draw = _first_draw(posterior)

    def cells_of(name: str, array: np.ndarray) -> Cells:
        return symbols(name, array.shape, range(array.ndim) if name in alike else ())

    inputs = {}
    for name, array in draw.arrays.inputs.items():
        if name in covariates:
            inputs[name] = marked(symbols(name, array.shape, [0]), np.indices(array.shape, sparse=True)[0])
        else:  # what is not among the data is a compiler's index or constant
            inputs[name] = cells_of(name, array) if name in posterior.bound.data else known(array)
    observed = {name: cells_of(name, array) for name, array in draw.arrays.observed.items()}
    p = {name: combine("parameter", cells_of(name, array)) for name, array in draw.p.items()}
    return jax.tree.leaves(Draw(Arrays(inputs, observed), p, symbols("key", ()), None))


def _with_redrawn(structure: Structure, draw: Draw, redrawn: Collection[str]) -> dict[str, Array]:
    p = dict(draw.p)
    for name, key in zip(structure.blocks, jax.random.split(draw.key, len(structure.blocks)), strict=True):
        if name in redrawn:
            prior = structure.model.declare(name, p, structure.view(draw.arrays)).prior
            if prior is None:
                raise InputError(f"{name!r} has no prior to be redrawn from.")
            p[name] = draw_from(prior, key)
    return p


def _effects_to_redraw(
    posterior: Posterior, covariates: Collection[str], rows: int, asked: tuple[str, ...]
) -> tuple[str, ...]:
    """A random effect whose prior follows the covariates belongs to the old rows, so new rows get new ones."""
    structure, redrawn = posterior.structure, list(asked)

    def log_priors(names: list[str], draw: Draw) -> list[Array]:
        p, data = _with_redrawn(structure, draw, redrawn), structure.view(draw.arrays)
        return [structure.model.declare(name, p, data).prior.log_prob(p[name]) for name in names]  # type: ignore[union-attr]

    while True:
        others = [name for name, block in structure.blocks.items() if block.has_prior and name not in redrawn]
        jaxpr = _trace(functools.partial(log_priors, others), _first_draw(posterior))
        outputs, _ = follow_rows(jaxpr, _symbolic_draw(posterior, covariates), rows)
        reached = [name for name, cells in zip(others, outputs, strict=True) if is_marked(cells).any()]
        if not reached:
            return tuple(redrawn)
        redrawn += reached


def _response(structure: Structure, plan: Plan, draw: Draw) -> list[Array]:
    """New observations, their means, and the rest of their law."""
    effects_key, key = jax.random.split(draw.key)
    p = _with_redrawn(structure, draw._replace(key=effects_key), plan.redrawn)
    distribution = density.terms(structure, draw.arrays, p)[plan.name].distribution
    assert distribution is not None
    return [draw_from(distribution, key), *law_of(distribution)]


def predicted_cells(structure: Structure, draw: Draw, plan: Plan) -> Array:
    """New observations at the new rows, flat, and then their means. `draw.shared` holds the blocks of new rows."""
    blocks, draw = draw.shared, draw._replace(shared=None)
    jaxpr = _trace(functools.partial(_response, structure, plan), draw)

    def at_block(block: Inputs, key: Array) -> list[Array]:
        fitted = draw._replace(key=key)
        old, new = jax.tree.leaves(fitted), jax.tree.leaves(fitted._replace(arrays=_with_inputs(draw.arrays, block)))
        changes = [None if value is same else value for value, same in zip(new, old, strict=True)]
        return with_summaries_held(jaxpr, plan.summaries, old, changes)[:2]

    results = jax.vmap(at_block)(blocks, jax.random.split(draw.key, len(next(iter(blocks.values())))))
    joined = (jnp.moveaxis(result, plan.axis + 1, 1) for result in results)
    wanted = (rows.reshape(-1, *rows.shape[2:])[: plan.new_rows] for rows in joined)
    return jnp.concatenate([jnp.moveaxis(rows, 0, plan.axis).ravel() for rows in wanted])


def _find_axis(posterior: Posterior, plan: Plan, covariates: Collection[str]) -> Plan:
    """The axis along which each row's law is one and the same function of that row's new covariates."""
    structure = posterior.structure
    jaxpr = _trace(functools.partial(_response, structure, plan), _first_draw(posterior))

    def follow(alike: Collection[str] = ()) -> tuple[Cells, Summaries]:
        (law, *_), summaries = follow_rows(jaxpr, _symbolic_draw(posterior, covariates, alike), plan.rows)
        return law, summaries

    law, summaries = follow()
    axis = _axis_of_rows(law)
    if axis is None:
        raise _unpredictable(plan.name, covariates, [], [])
    if _is_uniform(law, axis):
        return plan._replace(axis=axis, summaries=summaries)

    # Something else tells the rows apart. To find what, let each candidate vary alone.
    data = [name for name in structure.input_names if name in posterior.bound.data and name not in covariates]
    candidates = {*data, *posterior.draws}
    if not _is_uniform(follow(candidates)[0], axis):
        raise _unpredictable(plan.name, covariates, [], [])
    culprits = {name for name in candidates if not _is_uniform(follow(candidates - {name})[0], axis)}
    omitted = [name for name in data if name in culprits and name not in structure.observed]
    raise _unpredictable(plan.name, covariates, omitted, [name for name in structure.blocks if name in culprits])


def _axis_of_rows(cells: Cells) -> int | None:
    """The axis at each place of which only the row of that number is read, if there is one."""
    is_reached = is_marked(cells)
    for axis, place in enumerate(np.indices(cells.shape, sparse=True)):
        is_own = (cells["first"] == place) & (cells["last"] == place)
        if is_reached.any() and np.all(is_own | ~is_reached):
            return axis
    return None


def _is_uniform(cells: Cells, axis: int) -> bool:
    return bool(np.all(cells["term"] == cells["term"].take([0], axis)))


def _unpredictable(name: str, covariates: Collection[str], omitted: list[str], effects: list[str]) -> InputError:
    advice = []
    if omitted:
        advice.append(f"Give new values of {listing(omitted)} too; one number serves for all rows.")
    if effects:
        advice.append(f"To give new rows their own random effects, name {listing(effects)} in the redraw option.")
    if not advice:
        advice.append(
            "Each row must read its own row of them, and no other row, position or latent state. If the model sorts "
            "or lags a covariate, compute that beforehand and pass it as data."
        )
    return InputError(
        f"A row of {name!r} cannot be predicted from that row of {listing(covariates)} alone. {' '.join(advice)}"
    )
