"""Units: what WAIC and LOO leave out at a time, once discrete states are summed out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.ordering import component_labels
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.states.groups import Group, as_lists
from jaxbugs.model.supports import Shape


class Units(NamedTuple):
    of_state: np.ndarray
    of_instance: dict[Piece, np.ndarray]  # flat, for each piece that is not the prior of states
    size: int


def find_units(group: Group, component_of_state: np.ndarray) -> Units:
    """States that meet, and so are in one component, are in one unit. So are observations that agree on every axis
    along which no unit spreads.

    An animal then stays one unit, even if known states cut its history into parts.
    """
    # The vertices of a graph: the states, and then one for each row of the observations.
    _, first_states = np.unique(component_of_state, return_index=True)
    sources, targets = [np.arange(group.size)], [first_states[component_of_state]]

    by_variable: dict[Variable, list[Piece]] = defaultdict(list)
    for piece in group.scopes:
        if piece.role != Role.STATE:
            by_variable[piece.variable].append(piece)
    first_vertex: dict[Shape, int] = {}  # variables whose rows have one shape share them
    vertex_count = group.size
    vertices: dict[Piece, np.ndarray] = {}
    for variable in sorted(by_variable, key=lambda variable: -variable.size):
        pieces = by_variable[variable]
        states = np.concatenate([as_lists(group.scopes[piece])[:, 0] for piece in pieces])
        row_shape, rows = _rows(pieces, np.where(states >= 0, component_of_state[states], -1))
        if row_shape not in first_vertex:
            first_vertex[row_shape] = vertex_count
            vertex_count += math.prod(row_shape)
        row_vertices = first_vertex[row_shape] + rows
        sources.append(states[states >= 0])
        targets.append(row_vertices[states >= 0])
        ends = np.cumsum([piece.chosen.size for piece in pieces])
        vertices |= zip(pieces, np.split(row_vertices, ends[:-1]), strict=True)
    labels = component_labels(np.concatenate(sources), np.concatenate(targets), vertex_count)

    # Units are numbered in the order of their rows. A row with neither a state nor an observation is no unit.
    observed = [own[piece.variable.known[piece.cells].reshape(len(own), -1).any(1)] for piece, own in vertices.items()]
    in_order = labels[np.concatenate([np.sort(np.concatenate([*observed, np.zeros(0, int)])), np.arange(group.size)])]
    used_labels, first_uses = np.unique(in_order, return_index=True)
    unit_of_label = np.zeros(vertex_count, int)
    unit_of_label[used_labels] = np.argsort(np.argsort(first_uses))
    units = unit_of_label[labels]
    return Units(units[: group.size], {piece: units[own] for piece, own in vertices.items()}, len(used_labels))


def _rows(pieces: Sequence[Piece], components: np.ndarray) -> tuple[Shape, np.ndarray]:
    """The shape of the axes along which no component of states spreads, and each instance's flat place on them."""
    variable = pieces[0].variable
    cells = np.concatenate([piece.cells.reshape(piece.chosen.size, -1)[:, 0] for piece in pieces])
    indices = np.unravel_index(cells, variable.shape) if variable.shape else ()
    with_states = np.flatnonzero(components >= 0)
    representative = np.zeros(components.max() + 1, int)  # one instance of each component
    representative[components[with_states]] = with_states
    alike = representative[components[with_states]]
    axes = [axis for axis, index in enumerate(indices) if np.array_equal(index[with_states], index[alike])]
    shape = tuple(variable.shape[axis] for axis in axes)
    return shape, np.ravel_multi_index([indices[axis] for axis in axes], shape) if axes else np.zeros_like(cells)
