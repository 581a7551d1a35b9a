"""The interpreter's density with discrete nodes summed out by brute force, and censored ones integrated out."""

import math
from collections.abc import Mapping

import numpy as np

from jaxbugs.bugs.language.syntax import Name
from oracles.densities import Limits
from oracles.functions import flat
from oracles.interpreter import Cell, Node, NoValue, Oracle


def marginal_log_density(oracle: Oracle, held: Mapping[Cell, float]) -> float:
    """Of the data and the `held` cells.

    A discrete node is summed over once a term reads it. One that no term reads sums to 1, and is left out.
    Raises NoValue if a term reads a continuous node that is not held, other than through `dinterval`.
    """
    oracle.move_to(held)
    held_nodes = dict.fromkeys(oracle.stochastic_at[cell] for cell in held)
    with np.errstate(all="ignore"):
        return _sum_over_states(oracle, [*held_nodes, *oracle.observed])


def _sum_over_states(oracle: Oracle, nodes: list[Node]) -> float:
    total = 0.0
    waiting = []
    wanted = None
    for node in nodes:
        try:
            total += integrated_term(oracle, node)
        except NoValue as error:
            waiting.append(node)
            wanted = wanted or error.cell
        if total == -math.inf:
            return total
    if wanted is None:
        return total
    state, values = _first_state(oracle, wanted)
    known = len(oracle.cells)
    branches = [-math.inf]
    for value in values:
        oracle.assign(state, value)
        branches.append(_sum_over_states(oracle, [state, *waiting]))
        while len(oracle.cells) > known:  # forget the state, and all that was computed after it
            oracle.cells.popitem()
    return total + np.logaddexp.reduce(branches)


def _first_state(oracle: Oracle, cell: Cell) -> tuple[Node, range]:
    """The cell's node, or else an ancestor of it, whose parents all have values; and the values that it can take."""
    while True:
        node = oracle.stochastic_at.get(cell)
        if node is None or not node.family.is_discrete:
            raise NoValue(cell)
        try:
            return node, node.family.values(oracle.limits(node), *oracle.parameters(node))
        except NoValue as error:
            cell = error.cell


def integrated_term(oracle: Oracle, node: Node) -> float:
    """A node's log density; or, for a `dinterval` of a continuous node with no value, that interval's probability."""
    call = node.statement.value
    if call.function == "dinterval" and isinstance(call.arguments[0], Name):
        try:
            oracle.value(call.arguments[0], node.counters)
        except NoValue as error:
            censored = oracle.stochastic_at.get(error.cell)
            if censored and not censored.family.is_discrete:
                return _log_probability_of_interval(oracle, node, censored)
    return oracle.term(node)


def _log_probability_of_interval(oracle: Oracle, flag: Node, censored: Node) -> float:
    cuts = flat(-math.inf, oracle.value(flag.statement.value.arguments[1], flag.counters), math.inf)
    interval = int(oracle.value_of(flag))
    limits = oracle.limits(censored)
    parameters = oracle.parameters(censored)
    overlap = Limits(max(cuts[interval], limits.lower), min(cuts[interval + 1], limits.upper))
    log_mass = censored.family.log_mass(overlap, *parameters)
    if censored.statement.limits and censored.statement.limits.kind == "T":
        log_mass -= censored.family.log_mass(limits, *parameters)
    return -math.inf if math.isnan(log_mass) else log_mass
