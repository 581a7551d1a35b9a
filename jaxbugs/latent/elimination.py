"""Plans the summing out of discrete states: their order, and its division into a few sets of like chains.

This is variable elimination (Zhang and Poole, 1994). Summing a state out leaves a *message*, a factor of its
*neighbours*: the states that shared a factor with it. Any order gives the same total, and the order decides the cost.

States are numbered from 0. A scope lists, for each of many factors, the states that it depends on, padded with -1.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.model.supports import Shape

MAX_PAIR_TABLE = 8192  # joint values of one or two states
MAX_JOINT_TABLE = 256  # of three or more
_HUB_DEGREE = 4

type Clique = list[int]  # a state, and then its neighbours when it is summed out, in their own order of summing


class Stage(NamedTuple):
    """Chains that are summed out together."""

    shape: Shape  # of each link's table: its own state, and then its neighbours
    links: tuple[int, ...]  # see chains.sum_out
    states: np.ndarray  # (link, chain), with -1 before the start of a short chain


class Elimination(NamedTuple):
    rank: np.ndarray  # (state,): its place in the order of summing
    cliques: np.ndarray  # (state, member), padded with -1
    stages: list[Stage]  # each after those that send it messages


def plan(sizes: np.ndarray, is_count: np.ndarray, scopes: Sequence[np.ndarray]) -> Elimination | None:
    """For states with so many values each; or None, if some table would be too large."""
    order = _order(sizes.tolist(), is_count.tolist(), _neighbours(len(sizes), scopes))
    if order is None:
        return None
    rank, cliques = order
    padded = np.full((len(sizes), max(map(len, cliques))), -1)
    for state, clique in enumerate(cliques):
        padded[state, : len(clique)] = clique
    return Elimination(rank, padded, _stages(sizes.tolist(), rank, cliques))


def _neighbours(count: int, scopes: Sequence[np.ndarray]) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for scope in scopes:
        for first, second in itertools.combinations(scope.T, 2):
            is_pair = second >= 0
            for one, other in zip(first[is_pair].tolist(), second[is_pair].tolist(), strict=True):
                neighbours[one].add(other)
                neighbours[other].add(one)
    return neighbours


def _order(
    sizes: list[int], is_count: list[bool], neighbours: list[set[int]]
) -> tuple[np.ndarray, list[Clique]] | None:
    """Fewest neighbours first. Ties go to the earliest state, so that a chain is summed from one end."""
    is_hub = [len(around) > _HUB_DEGREE for around in neighbours]
    queue = sorted((len(around), is_hub[state], state) for state, around in enumerate(neighbours))
    rank = [-1] * len(sizes)
    summed_count = 0
    while queue:
        degree, _, state = heapq.heappop(queue)
        around = neighbours[state]
        is_stale = rank[state] >= 0 or degree != len(around)
        if is_stale:
            continue
        clique = (state, *around)
        limit = MAX_PAIR_TABLE if degree < 2 else MAX_JOINT_TABLE
        if math.prod(sizes[member] for member in clique) > limit or sum(is_count[member] for member in clique) > 1:
            return None
        rank[state] = summed_count
        summed_count += 1
        for other in around:  # its message joins them all
            neighbours[other] |= around
            neighbours[other] -= {state, other}
            heapq.heappush(queue, (len(neighbours[other]), is_hub[other], other))
    cliques = [[state, *sorted(around, key=rank.__getitem__)] for state, around in enumerate(neighbours)]
    return np.array(rank), cliques


def _stages(sizes: list[int], rank: np.ndarray, cliques: list[Clique]) -> list[Stage]:
    """Chains with tables of one shape share a stage, once all the messages for them have been sent."""
    shapes = [tuple(sizes[member] for member in clique) for clique in cliques]
    chains, links_by_shape = _chains(rank, cliques, shapes)
    end_of = {state: end for end, chain in chains.items() for state in chain}
    receiver = {end: end_of[cliques[end][1]] for end in chains if len(cliques[end]) > 1}
    messages_awaited = Counter(receiver.values())
    chains_left = Counter(shapes[end] for end in chains)
    ready: dict[Shape, list[int]] = defaultdict(list)
    for end in chains:
        if not messages_awaited[end]:
            ready[shapes[end]].append(end)

    stages = []
    while ready:
        # The shape with the largest share ready goes first, so that few are split over several stages.
        shape = max(ready, key=lambda shape: len(ready[shape]) / chains_left[shape])
        ends = sorted(ready.pop(shape))
        chains_left[shape] -= len(ends)
        stages += _pack(shape, links_by_shape.get(shape, ()), [chains[end] for end in ends])
        for fed in (receiver[end] for end in ends if end in receiver):
            messages_awaited[fed] -= 1
            if not messages_awaited[fed]:
                ready[shapes[fed]].append(fed)
    return stages


def _chains(
    rank: np.ndarray, cliques: list[Clique], shapes: list[Shape]
) -> tuple[dict[int, list[int]], dict[Shape, tuple[int, ...]]]:
    """The chains by the state that ends each, and the one way in which links of each shape are joined.

    A state's message goes to its first neighbour. The two are links of one chain if their tables have one shape.
    """
    joints = {
        state: tuple(map(cliques[clique[1]].index, clique[1:]))
        for state, clique in enumerate(cliques)
        if len(clique) > 1 and shapes[state] == shapes[clique[1]]
    }
    commonest: dict[Shape, tuple[int, ...]] = {}
    for (shape, joint), _ in Counter((shapes[state], joint) for state, joint in joints.items()).most_common():
        commonest.setdefault(shape, joint)

    chains: dict[int, list[int]] = {}
    link_before: dict[int, int] = {}
    for state in np.argsort(rank).tolist():
        chains[state] = chains.pop(link_before[state]) if state in link_before else []
        chains[state].append(state)
        if state in joints and joints[state] == commonest[shapes[state]]:
            link_before.setdefault(cliques[state][1], state)
    return chains, commonest


def _pack(shape: Shape, links: tuple[int, ...], chains: list[list[int]]) -> list[Stage]:
    """One stage; or more, where a few long chains would leave the others idle for most of it."""
    longest = max(map(len, chains))
    if longest * len(chains) > 3 * sum(map(len, chains)) + 100:
        long = [chain for chain in chains if 2 * len(chain) > longest]
        short = [chain for chain in chains if 2 * len(chain) <= longest]
        return _pack(shape, links, long) + _pack(shape, links, short)
    states = np.full((longest, len(chains)), -1)
    for column, chain in enumerate(chains):
        states[longest - len(chain) :, column] = chain
    return [Stage(shape, links if longest > 1 else (), states)]
