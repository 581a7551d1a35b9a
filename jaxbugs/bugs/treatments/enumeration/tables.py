"""A piece's log density at every joint value of its discrete states."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.lowering.terms import Use, term_of
from jaxbugs.bugs.lowering.treatment import Materials
from jaxbugs.bugs.states.groups import as_lists
from jaxbugs.bugs.symbolic.program import Program, enclose, run_enclosed
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, defer, names_given
from jaxbugs.bugs.treatments.enumeration.duplicates import Distinct, Hashes, Spares, distinct, mix
from jaxbugs.latent.colouring import colour
from jaxbugs.model.supports import Shape

_WORTHWHILE_SHARE = 0.4  # of distinct factors, below which dropping the duplicates pays for the gathers
_LARGE_TABLE = 20_000  # terms at all values of their states
_TERMS_A_MEMBER = 16  # beyond which a product with a matrix costs as much as the terms that it saves


class Table(NamedTuple):
    """Factors. Each is a function of a few states, which take their values along the table's first axes."""

    log_weights: Symbol  # (value of a state..., row)
    states: np.ndarray  # (factor, axis): the state that the axis stands for, or -1
    rows: np.ndarray  # (factor,): factors that are alike share one
    hashes: np.ndarray  # (factor,)


class _Block(NamedTuple):
    """How one block of states takes its values in a table."""

    axes: tuple[int, ...]  # along which any of its states does
    window: int


def tabulate(piece: Piece, materials: Materials, hashes: Hashes) -> tuple[Table, np.ndarray]:
    """The table, and the instances (factor, member) whose terms each factor adds up.

    Those are the instances along the loops that do not change the states, as the visits to a site.
    """
    group = materials.group
    scope = _merge_loops(as_lists(group.scopes[piece]).reshape(*piece.shape, -1), piece.present)
    summed_axes = tuple(axis for axis, size in enumerate(piece.shape) if scope.shape[axis] < size)
    scope = scope.reshape(-1, scope.shape[-1])
    instances = np.arange(piece.chosen.size).reshape(piece.shape)
    members = np.moveaxis(instances, summed_axes, range(-len(summed_axes), 0)).reshape(len(scope), -1)

    axis_of_state, states = _assign_axes(piece, scope, materials)
    windows = group.each("window")
    shape = tuple(int(windows[axis_of_state == axis].max()) for axis in range(states.shape[1]))
    term_hashes = hashes.of_terms(piece, axis_of_state).ravel()[members]
    factor_hashes = mix(term_hashes).sum(1)
    kept, rows = distinct(factor_hashes, _WORTHWHILE_SHARE, Spares.IDLE if piece.role == Role.OBSERVED else Spares.NONE)

    def table_of(log_density: Symbol, summed_axes: tuple[int, ...], row_count: int) -> Symbol:
        return _table_of(log_density, materials, axis_of_state, (*shape, row_count), summed_axes)

    def terms_at(places: np.ndarray) -> Symbol:
        return term_of(piece.at(places), materials.cells.read_afresh, Use.SUMMED).log_density

    if (shared := _shared_terms(piece, term_hashes[kept], shape)) is not None:
        each_term = table_of(terms_at(members[kept].ravel()[shared.kept]), (), len(shared.kept))
        copies = np.zeros((len(shared.kept), len(kept)))
        np.add.at(copies, (shared.stand_ins, np.repeat(np.arange(len(kept)), members.shape[1])), 1)
        log_weights = defer(_add_copies, [each_term, constant(copies)], (*shape, len(kept)))
    elif len(kept) < len(rows):
        log_weights = table_of(terms_at(members[kept]), (1,), len(kept))
    else:
        log_weights = table_of(materials.terms[piece].log_density, summed_axes, len(kept))
    return Table(log_weights, states, rows, factor_hashes), members


def _shared_terms(piece: Piece, term_hashes: np.ndarray, shape: Shape) -> Distinct | None:
    """The few different terms that all the factors (factor, member) are made of, if there are few and that pays.

    Animals with different histories still have most of their terms in common, such as a miss at a trap.
    """
    is_large = term_hashes.size * math.prod(shape) >= _LARGE_TABLE
    if not (is_large and piece.role == Role.OBSERVED and piece.family.is_discrete):
        return None
    shared = distinct(term_hashes.ravel(), _WORTHWHILE_SHARE, Spares.IDLE)
    is_few = len(shared.kept) < term_hashes.size and len(shared.kept) <= _TERMS_A_MEMBER * term_hashes.shape[1]
    return shared if is_few else None


def _add_copies(terms: jax.Array, copies: AnyArray) -> jax.Array:
    """Of log probabilities (..., term), by a matrix (term, factor)."""
    is_impossible = terms == -jnp.inf
    totals = jnp.where(is_impossible, 0.0, terms) @ copies
    return jnp.where(is_impossible.astype(float) @ copies > 0, -jnp.inf, totals)


def _table_of(
    log_density: Symbol, materials: Materials, axis_of_state: np.ndarray, shape: Shape, summed_axes: tuple[int, ...]
) -> Symbol:
    """The terms, added along some axes, as (value of a state..., row)."""
    read = set(names_given([log_density]))
    numbers = {own: numbers for own, numbers in materials.group.numbers().items() if materials.blocks[own].name in read}
    body = enclose(log_density, {str(place): materials.blocks[latent] for place, latent in enumerate(numbers)})
    blocks, arrays = [], []
    for latent, own_numbers in numbers.items():
        axes = axis_of_state[own_numbers]
        blocks.append(_Block(tuple(np.unique(axes[axes >= 0]).tolist()), latent.window))
        arrays += [constant(latent.lower), constant(axes)]
    return defer(_enumerate, [*arrays, *body.outer], shape, body.program, tuple(blocks), shape[:-1], summed_axes)


def _merge_loops(scope: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """The scope (instance..., place), cut to length 1 along each loop in which the states stay the same.

    A missing response has the term 0 whatever its states are, so it goes with any. Where most are missing they are
    better left apart, to be dropped as duplicates of one another.
    """
    if is_present.mean() < _WORTHWHILE_SHARE:
        is_present = np.ones_like(is_present)
    for axis in range(is_present.ndim):
        shared = np.where(is_present[..., None], scope, -1).max(axis, keepdims=True)
        if np.all((scope == shared).all(-1) | ~is_present):
            scope = shared
            is_present = is_present.any(axis, keepdims=True)
    return scope


def _assign_axes(piece: Piece, scope: np.ndarray, materials: Materials) -> tuple[np.ndarray, np.ndarray]:
    """Each state's axis or -1, and the scope (factor, axis). States that never meet in a factor may share an axis."""
    factors, places = np.nonzero(scope >= 0)
    states = scope[factors, places]
    axis_of_state = np.full(materials.group.size, -1)
    axis_of_state[states] = places
    if not np.array_equal(axis_of_state[states], places):  # as in a chain, where a state is first and then second
        axis_of_state[states] = colour(materials.group.scopes[piece])[states]
    by_axis = np.full((len(scope), axis_of_state.max() + 1), -1)
    by_axis[factors, axis_of_state[states]] = states
    return axis_of_state, by_axis


def _enumerate(
    program: Program, blocks: tuple[_Block, ...], shape: Shape, summed_axes: tuple[int, ...], *arrays: AnyArray
) -> jax.Array:
    """The arrays are each block's lowest values and axes, and then what the terms read besides the states."""
    outer = arrays[2 * len(blocks) :]

    def at(*offsets: jax.Array) -> jax.Array:
        states = {}
        for place, block in enumerate(blocks):
            lower, axes = arrays[2 * place : 2 * place + 2]
            offset = sum(jnp.where(axes == axis, offsets[axis], 0) for axis in block.axes)
            states[str(place)] = lower + jnp.minimum(offset, block.window - 1)
        return run_enclosed(program, outer, states).sum(summed_axes).ravel()

    table = at
    for axis in reversed(range(len(shape))):
        table = jax.vmap(table, tuple(0 if other == axis else None for other in range(len(shape))))
    return table(*map(np.arange, shape))
