"""A point at which a model that comes with no state can be compared: its inits, and draws from its priors."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oracles.densities import Limits, Scalar
from oracles.functions import Numbers
from oracles.interpreter import Node, Oracle, cells_of

_MODEST = Limits(0.1, 0.5)  # where a vague prior is drawn, so that links do not round to 0 or 1
_LEAST_TERM = -25  # below which an observation is replaced: its density is zero, or may hang on rounding
_MAX_ROUNDS = 10


class Point(NamedTuple):
    data: dict[str, Any]
    state: dict[str, np.ndarray]
    deviance: float
    replaced: int  # observations


def _draw(oracle: Oracle, node: Node, random: np.random.Generator) -> Numbers:
    family = node.family
    limits = oracle.limits(node)
    parameters = oracle.parameters(node)
    if isinstance(family, Scalar) and not family.is_discrete:
        lower, upper, value = family.quantile(np.array([0.25, 0.75, random.random()]), limits, *parameters)
        modest = Limits(max(limits.lower, _MODEST.lower), min(limits.upper, _MODEST.upper))
        if 1e-6 < upper - lower < 4 or not family.log_mass(modest, *parameters) > -12:
            return value
        limits = modest
    return family.draw(random, limits, *parameters)


def simulate_point(text: str, data: Mapping[str, Any], inits: Mapping[str, Any], seed: int = 0) -> Point:
    """Such a point seldom fits the data, and two infinite deviances would agree whatever the model.

    So each observation that is impossible there is replaced by a draw from its own distribution.
    """
    random = np.random.default_rng(seed)
    data = {name: np.array(value, float) for name, value in data.items()}
    oracle = Oracle(text, data)
    oracle.move_to(cells_of({name: value for name, value in inits.items() if name in oracle.shapes}))
    oracle.supply = lambda node: _draw(oracle, node, random)
    names = dict.fromkeys(node.statement.target.name for node in oracle.unobserved)
    with np.errstate(all="ignore"):
        state = {name: oracle.array(name) for name in names}
        replaced = 0
        for _ in range(_MAX_ROUNDS):
            terms = [oracle.term(node) for node in oracle.observed]
            unfit = [node for node, term in zip(oracle.observed, terms, strict=True) if term < _LEAST_TERM]
            unfit = [node for node in unfit if node.statement.target.name in data]
            if not unfit:
                return Point(data, state, -2 * math.fsum(terms), replaced)
            for node in unfit:
                value = node.family.draw(random, oracle.limits(node), *oracle.parameters(node))
                for (name, index), number in zip(node.cells, np.ravel(value), strict=True):
                    np.atleast_1d(data[name])[index] = number
            replaced += len(unfit)
            oracle = Oracle(text, data)  # other nodes may read those that were replaced
            oracle.move_to(cells_of(state))
    return Point(data, state, oracle.deviance(), replaced)
