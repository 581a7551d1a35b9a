"""A factor's log density at every joint value of its discrete states."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.bugs.likelihood import term_of
from jaxbugs.bugs.likeness import Likeness, distinct, mix
from jaxbugs.bugs.lowering import Cells
from jaxbugs.bugs.program import Node, Program, constant, defer, enclose, run_enclosed
from jaxbugs.bugs.roles import Piece
from jaxbugs.bugs.selection import compact
from jaxbugs.bugs.states import Group, padded
from jaxbugs.bugs.stochastic import law_of
from jaxbugs.latent.elimination import colour
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Shape

_WORTHWHILE = 0.4  # the share of distinct factors below which dropping the copies pays for the gathers


class Table(NamedTuple):
    node: Node  # log weights, as (value of a state..., row)
    scope: np.ndarray  # (factor, axis): the state that each axis stands for, or -1
    rows: np.ndarray  # each factor's, which those that are alike share
    hashes: np.ndarray


def tabulate(
    piece: Piece, term: Node, group: Group, cells: Cells, likeness: Likeness, states: Node
) -> tuple[Table, np.ndarray]:
    """The table, whose factors are added up over the loops that share their states; and a turn of each factor."""
    scope, sizes = padded(group.factors[piece]), group.each("size")
    varying = compact(scope.reshape(*term.shape, -1)).shape[:-1]
    shared = tuple(axis for axis, size in enumerate(varying) if size < term.shape[axis])
    turns = np.arange(piece.chosen.size).reshape(term.shape)
    turns = np.moveaxis(turns, shared, range(-len(shared), 0)).reshape(math.prod(varying), -1)
    axes, by_axis = _axes(scope[turns[:, 0]], group.count)
    shape = tuple(int(sizes[axes == axis].max()) for axis in range(by_axis.shape[1]))
    hashes = mix(likeness.of_factor(piece, axes).ravel()[turns]).sum(1)
    kept, rows = distinct(hashes, _WORTHWHILE)
    if len(kept) < len(rows):
        few, shared = piece.at(turns[kept]), (1,)
        few.evaluator.reader = cells.read_afresh
        term = term_of(few, law_of(few), cells, False)
    program, outer = enclose([term], [states])
    inputs = [constant(axes), constant(group.each("lower")), constant(sizes - 1), *outer]
    node = defer(_enumerate, inputs, (*shape, len(kept)), program, states.options[0], shape, shared)
    return Table(node, by_axis, rows, hashes), turns[:, 0]


def _axes(scope: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each state's axis, and the scope by axis. States that never meet in a factor share an axis."""
    axes, (factors, places) = np.full(count, -1), np.nonzero(scope >= 0)
    axes[members := scope[factors, places]] = places
    if not np.array_equal(axes[members], places):
        colours = colour([scope])
        axes[list(colours)] = list(colours.values())
    by_axis = np.full((len(scope), axes.max() + 1), -1)
    by_axis[factors, axes[members]] = members
    return axes, by_axis


def _enumerate(
    program: Program,
    name: str,
    shape: Shape,
    shared: tuple[int, ...],
    axes: Array,
    lower: Array,
    last: Array,
    *outer: Array,
) -> Array:
    def at(*picks: Array) -> Array:
        offsets = sum(jnp.where(axes == axis, pick, 0) for axis, pick in enumerate(picks))
        return run_enclosed(program, outer, {name: lower + jnp.minimum(offsets, last)})[0].sum(shared).ravel()

    for axis in reversed(range(len(shape))):
        at = jax.vmap(at, tuple(0 if other == axis else None for other in range(len(shape))))
    return at(*map(np.arange, shape))
