"""What WAIC and LOO leave out at a time, once discrete states are summed out."""

import math
from collections import defaultdict

import numpy as np
from scipy.sparse import csgraph

from jaxbugs.bugs.ordering import adjacency
from jaxbugs.bugs.roles import Piece, Role
from jaxbugs.bugs.states import Group, padded
from jaxbugs.latent.elimination import Plan
from jaxbugs.model.supports import Shape


def find_units(group: Group, plan: Plan) -> tuple[np.ndarray, dict[Piece, np.ndarray]]:
    """The unit of each state, and of each turn of the observed factors.

    States that meet are in one unit. So are observations that agree on every axis along which no unit spreads: an
    animal stays one unit even if known states cut its history into parts.
    """
    linked = np.flatnonzero(plan.cliques[:, 1] >= 0) if plan.cliques.shape[1] > 1 else np.zeros(0, int)
    edges = [(linked, plan.cliques[linked, min(1, plan.cliques.shape[1] - 1)])]
    components = csgraph.connected_components(adjacency(*edges[0], group.count), directed=False)[1]
    starts: dict[Shape, int] = {}
    rows: dict[Piece, np.ndarray] = {}
    count = group.count
    by_variable = defaultdict(list)
    for piece in (piece for piece in group.factors if piece.role != Role.STATE):
        by_variable[piece.variable].append(piece)
    for variable, pieces in sorted(by_variable.items(), key=lambda item: -len(item[0].known)):
        states = np.concatenate([padded(group.factors[piece])[:, 0] for piece in pieces])
        cells = np.concatenate([piece.cells.reshape(piece.chosen.size, -1)[:, 0] for piece in pieces])
        axes, owners = (
            np.unravel_index(cells, variable.shape) if variable.shape else (),
            components[states[states >= 0]],
        )
        member = np.zeros(group.count, int)
        member[owners] = np.flatnonzero(states >= 0)
        free = [axis for axis, index in enumerate(axes) if np.array_equal(index[states >= 0], index[member[owners]])]
        shape = tuple(variable.shape[axis] for axis in free)
        if shape not in starts:
            starts[shape], count = count, count + math.prod(shape)
        keys = starts[shape] + (np.ravel_multi_index([axes[axis] for axis in free], shape) if free else 0 * cells)
        edges.append((states[states >= 0], keys[states >= 0]))
        rows |= zip(pieces, np.split(keys, np.cumsum([piece.chosen.size for piece in pieces])[:-1]), strict=True)
    sources, targets = map(np.concatenate, zip(*edges, strict=True))
    labels = csgraph.connected_components(adjacency(sources, targets, count), directed=False)[1]
    real = [keys[piece.variable.known[piece.cells].reshape(len(keys), -1).any(1)] for piece, keys in rows.items()]
    in_order = labels[np.concatenate([np.sort(np.concatenate([*real, np.zeros(0, int)])), np.arange(group.count)])]
    distinct, firsts = np.unique(in_order, return_index=True)
    numbers = np.zeros(count, int)
    numbers[distinct] = np.argsort(np.argsort(firsts))
    return numbers[labels[: group.count]], {piece: numbers[labels[keys]] for piece, keys in rows.items()}
