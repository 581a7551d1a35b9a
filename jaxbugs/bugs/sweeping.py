"""The node that updates the discrete states that are sampled."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from jaxbugs.bugs.program import Node, Program, constant, defer, enclose, run_enclosed
from jaxbugs.bugs.roles import Piece
from jaxbugs.bugs.selection import flatten
from jaxbugs.bugs.states import MAX_DEPENDENCIES, Group, padded
from jaxbugs.errors import InputError
from jaxbugs.latent import gibbs
from jaxbugs.latent.elimination import colour
from jaxbugs.model.special import Array

_COUNT_ROUNDS = 4  # a count moves in small steps, which are cheap beside a gradient transition


def starting_states(group: Group) -> np.ndarray:
    """A guess, from which the first updates find states that are possible."""
    typical = np.where(np.isinf(group.each("upper")), np.round(group.each("typical").max()), 1)
    return np.clip(typical, group.each("lower"), group.each("upper"))


def sweep_node(group: Group, terms: Mapping[Piece, Node], states: Node, seed: Node) -> Node:
    colours = np.zeros(group.count, int)
    found = colour(list(map(padded, group.factors.values())))
    colours[list(found)] = list(found.values())
    incidence = sparse.vstack(list(group.factors.values()), "coo")
    if (shape := (colours.max() + 1, incidence.shape[0]))[0] * shape[1] > MAX_DEPENDENCIES:
        raise InputError(
            f"The discrete states need {shape[0]:,} turns over {shape[1]:,} nodes, and the limit on that product is "
            f"{MAX_DEPENDENCIES:,}."
        )
    owners = np.full(shape, group.count, np.int32)
    owners[colours[incidence.col], incidence.row] = incidence.col
    program, outer = enclose([flatten([terms[piece] for piece in group.factors])], [states])
    colouring = map(constant, gibbs.Colouring(colours, owners, group.each("lower"), group.each("upper")))
    rounds = _COUNT_ROUNDS if group.is_count().any() else 1
    return defer(_sweep, [states, seed, *colouring, *outer], states.shape, program, states.options[0], rounds)


def _sweep(program: Program, name: str, rounds: int, states: Array, seed: Array, *inputs: Array) -> Array:
    def factors(states: Array) -> Array:
        return run_enclosed(program, inputs[4:], {name: states})[0]

    return gibbs.sweep(factors, gibbs.Colouring(*inputs[:4]), states, seed, rounds)
