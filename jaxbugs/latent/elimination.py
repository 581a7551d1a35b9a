"""Plans the summing out of discrete states: their order, and its division into a few sets of like chains.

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


class TooCostly(Exception):
    """The state `args[0]` cannot be summed out."""


class Stage(NamedTuple):
    shape: Shape  # of each link's table: its own state, and then its neighbours
    links: tuple[int, ...]  # see chains.sum_out
    states: np.ndarray  # (link, chain), with -1 before the start of a short chain


class Plan(NamedTuple):
    rank: np.ndarray  # each state's turn to be summed out
    cliques: np.ndarray  # each state and then its neighbours at that turn, in their order, padded with -1
    stages: list[Stage]


def plan(sizes: np.ndarray, is_count: np.ndarray, scopes: Sequence[np.ndarray]) -> Plan:
    rank, cliques = _order(sizes.tolist(), is_count.tolist(), scopes)
    padded = np.full((len(sizes), max(map(len, cliques))), -1)
    for state, clique in enumerate(cliques):
        padded[state, : len(clique)] = clique
    return Plan(rank, padded, _stages(sizes.tolist(), rank, cliques))


def _order(sizes: list[int], is_count: list[bool], scopes: Sequence[np.ndarray]) -> tuple[np.ndarray, list[list[int]]]:
    """Fewest neighbours first. Ties go to the earliest state, so that a chain is eaten from one end."""
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for first, second in itertools.combinations(scope.T, 2):
            for one, other in zip(first[second >= 0].tolist(), second[second >= 0].tolist(), strict=True):
                neighbours[one].add(other)
                neighbours[other].add(one)
    is_hub = [len(around) > _HUB_DEGREE for around in neighbours]
    heap = sorted((len(around), is_hub[state], state) for state, around in enumerate(neighbours))
    rank, turn = [-1] * len(sizes), 0
    while heap:
        degree, _, state = heapq.heappop(heap)
        if rank[state] >= 0 or degree != len(around := neighbours[state]):
            continue
        table = math.prod(sizes[member] for member in (state, *around))
        if (
            table > (MAX_PAIR_TABLE if degree < 2 else MAX_JOINT_TABLE)
            or sum(is_count[m] for m in (state, *around)) > 1
        ):
            raise TooCostly(state)
        rank[state], turn = turn, turn + 1
        for other in around:
            neighbours[other] |= around
            neighbours[other] -= {state, other}
            heapq.heappush(heap, (len(neighbours[other]), is_hub[other], other))
    return np.array(rank), [[state, *sorted(around, key=rank.__getitem__)] for state, around in enumerate(neighbours)]


def _stages(sizes: list[int], rank: np.ndarray, cliques: list[list[int]]) -> list[Stage]:
    shapes = [tuple(sizes[member] for member in clique) for clique in cliques]
    links = {
        state: tuple(map(cliques[clique[1]].index, clique[1:]))
        for state, clique in enumerate(cliques)
        if len(clique) > 1 and shapes[state] == shapes[clique[1]]
    }
    usual: dict[Shape, tuple[int, ...]] = {}
    for (shape, link), _ in Counter((shapes[state], link) for state, link in links.items()).most_common():
        usual.setdefault(shape, link)
    chains: dict[int, list[int]] = {}  # by the state that ends each so far
    continued: dict[int, int] = {}
    for state in np.argsort(rank).tolist():
        chains[state] = chains.pop(continued[state]) if state in continued else []
        chains[state].append(state)
        if state in links and links[state] == usual[shapes[state]]:
            continued.setdefault(cliques[state][1], state)

    end_of = {state: end for end, chain in chains.items() for state in chain}
    waiting = Counter(end_of[cliques[end][1]] for end in chains if len(cliques[end]) > 1)
    left, ready, stages = Counter(shapes[end] for end in chains), defaultdict(list), []
    for end in (end for end in chains if not waiting[end]):
        ready[shapes[end]].append(end)
    while ready:
        shape = max(ready, key=lambda shape: len(ready[shape]) / left[shape])
        left[shape] -= len(ends := sorted(ready.pop(shape)))
        stages += _pack(shape, usual.get(shape, ()), [chains[end] for end in ends])
        for fed in (end_of[cliques[end][1]] for end in ends if len(shape) > 1):
            waiting[fed] -= 1
            if not waiting[fed]:
                ready[shapes[fed]].append(fed)
    return stages


def _pack(shape: Shape, links: tuple[int, ...], chains: list[list[int]]) -> list[Stage]:
    """One stage; or more, where a few long chains would leave the others idle for most of it."""
    longest = max(map(len, chains))
    if longest * len(chains) > 3 * sum(map(len, chains)) + 100:
        halves = ([chain for chain in chains if (2 * len(chain) > longest) == is_long] for is_long in (True, False))
        return [stage for half in halves for stage in _pack(shape, links, half)]
    states = np.full((longest, len(chains)), -1)
    for column, chain in enumerate(chains):
        states[longest - len(chain) :, column] = chain
    return [Stage(shape, links if longest > 1 else (), states)]


def colour(scopes: Sequence[np.ndarray]) -> dict[int, int]:
    """A colour for each state in these lists of states, such that no list has one colour twice."""
    lists = [states for scope in scopes for row in scope.tolist() if (states := [s for s in row if s >= 0])]
    memberships: dict[int, list[set[int]]] = defaultdict(list)
    for states in lists:
        taken: set[int] = set()
        for state in states:
            memberships[state].append(taken)
    colours = {}
    for state in sorted(memberships):
        used = set().union(*memberships[state])
        colours[state] = next(candidate for candidate in itertools.count() if candidate not in used)
        for taken in memberships[state]:
            taken.add(colours[state])
    return colours
