"""The nodes that are reported."""

from collections.abc import Collection, Mapping, Sequence

import jax
import numpy as np

from jaxbugs.bugs.analysis.pieces import EVIDENCE, Piece, Role
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.names import KEY, Output, Outputs
from jaxbugs.bugs.lowering.parameters import Parameter
from jaxbugs.bugs.lowering.terms import Term, total_of
from jaxbugs.bugs.symbolic.symbols import defer
from jaxbugs.errors import unknown_name

_REPORTED_CELLS = 100  # of a node that is reported unasked
_FIRST_SHUFFLE = 2**30  # stream of random numbers, far beyond those of simulated nodes


def usual_monitor(roles: Roles, sampled: Collection[Piece]) -> tuple[str, ...]:
    """Every variable that is sampled, and the others that are too small to be a value for each observation."""
    is_sampled = {piece.variable for piece in sampled}
    observed_sizes = [piece.chosen.size for piece in roles.with_role(Role.OBSERVED)]
    most_cells = np.clip(max(observed_sizes, default=np.inf) - 1, 4, _REPORTED_CELLS)
    random = dict.fromkeys(piece.variable for piece in roles.pieces if piece.role != Role.OBSERVED)
    usual = [own for own in random if own in is_sampled or (own.size <= most_cells and not own.in_data)]
    stochastic = (piece.variable for piece in roles.with_role(Role.STATE, Role.GENERATED))
    return tuple(variable.name for variable in usual or dict.fromkeys(stochastic))


def derived_outputs(
    names: Sequence[str], roles: Roles, cells: Cells, parameters: Sequence[Parameter], terms: Mapping[Piece, Term]
) -> Outputs:
    variables = roles.graph.layout.variables
    parameter_names = {parameter.name for parameter in parameters}
    in_order = {own.piece.variable.name: own.symbol for own in parameters if own.is_sorted}
    outputs: Outputs = {}
    for name in names:
        if name == "deviance" and name not in variables:
            outputs[Output.DERIVED, name] = total_of(
                [own for own in terms.values() if own.piece.role in EVIDENCE], -2.0
            )
        elif name not in variables or not variables[name].size:
            raise unknown_name("node to monitor named", name, [*variables, "deviance"])
        elif name in in_order:  # every order is as likely as any other
            outputs[Output.DERIVED, name] = defer(_shuffle, [KEY, in_order[name]], in_order[name].shape, len(outputs))
        elif name not in parameter_names:
            outputs[Output.DERIVED, name] = cells.read_fully(variables[name], variables[name].all_cells())
    return outputs


def must_be_numbers(names: Sequence[str], roles: Roles) -> dict[str, np.ndarray]:
    """For each of these variables, the cells in which a NaN means that the model has gone wrong.

    It does not where a cell is undefined or follows from missing data. Nor does it on the way to the density, which
    would be 0 unless the value were thrown away.
    """
    graph = roles.graph
    reads_gap = np.zeros(graph.size, bool)
    for gap in graph.gaps:
        reads_gap[graph.vertices.spans[gap.read.relation]] |= gap.in_instances().ravel()
    is_excused = np.concatenate(
        [roles.is_needed | graph.descendants(reads_gap), [True]]
    )  # the last is for no vertex, -1
    variables = [graph.layout.variables[name] for name in names if name in graph.layout.variables]
    masks = {own.name: ~is_excused[graph.vertices.owners[own]].reshape(own.shape) for own in variables}
    return {name: mask for name, mask in masks.items() if mask.any()}


def _shuffle(stream: int, key: jax.Array, ordered: jax.Array) -> jax.Array:
    return jax.random.permutation(jax.random.fold_in(key, _FIRST_SHUFFLE + stream), ordered)
