"""Finds the real values, such as activity centres or distances, of augmented animals that were never seen.

The data say only that such an animal was missed, and it may not exist at all. So its values stay close to their prior,
and a uniform proposal is mostly accepted. Among the parameters they would be hundreds of flat coordinates with a few
sharp hollows, which make every trajectory long. The choice is one of speed alone: the posterior is the same.
"""

import numpy as np

from jaxbugs.bugs.analysis.dependence import Graph
from jaxbugs.bugs.analysis.ordering import component_labels

_FEWEST_ANIMALS = 16
_MOST_VALUES = 8  # of one animal, since they are updated one after another
_MOST_STATES = 32  # of one animal. Values that more states share are told much by all their zeros.


def find_unseen_values(
    graph: Graph, is_state: np.ndarray, is_parameter: np.ndarray, is_needed: np.ndarray
) -> np.ndarray:
    """A mask over the vertices, like the arguments, that picks some of the parameters."""
    is_many, is_uniform, is_binary, is_zero, is_stochastic = _facts_of(graph)
    has_parents = np.diff(graph.parents.indptr) > 0
    is_candidate = is_parameter & is_many & is_uniform & ~has_parents
    if not is_state.any() or is_candidate.sum() < _FEWEST_ANIMALS:
        return np.zeros(graph.size, bool)

    is_miss = is_zero & graph.descendants(is_state)
    # A habitat mask is a binary observation that depends on nothing else unknown, and so is part of the prior.
    is_mask = is_binary & ~graph.descendants(is_state | (is_parameter & ~is_candidate))
    is_telling = is_stochastic & is_needed & has_parents & ~(is_state | is_miss | is_mask)
    is_candidate &= graph.ancestors(is_miss) & ~graph.ancestors(is_telling)

    # A few states, such as the indicators that choose a model, are common to all the animals.
    animals = _components(graph, graph.descendants(is_candidate | (is_state & is_many)) & is_needed)
    value_counts, state_counts = (np.bincount(animals, mask)[animals] for mask in (is_candidate, is_state))
    is_unseen = is_candidate & (value_counts <= _MOST_VALUES) & (state_counts <= _MOST_STATES)
    return is_unseen & (len(np.unique(animals[is_unseen])) >= _FEWEST_ANIMALS)


def _facts_of(graph: Graph) -> np.ndarray:
    """Masks: one of many in its statement; uniform; observed and binary; an observed count of 0; stochastic."""
    is_many, is_uniform, is_binary, is_zero, is_stochastic = facts = np.zeros((5, graph.size), bool)
    for relation, span in graph.vertices.spans.items():
        family = relation.family
        is_many[span] = relation.instances.size >= _FEWEST_ANIMALS
        is_stochastic[span] = family is not None
        if family is None or relation.event or relation.statement.limits:
            continue
        is_observed = relation.known_cells().all(1)
        is_uniform[span] = isinstance(family.lower, str) and isinstance(family.upper, str)
        is_binary[span] = is_observed & (family.is_discrete and family.upper == 1)
        is_zero[span] = is_observed & family.is_discrete & (relation.variable.values[relation.cells].ravel() == 0)
    return facts


def _components(graph: Graph, is_member: np.ndarray) -> np.ndarray:
    """(vertex,): the same number for members that edges between members join."""
    parents, children = graph.children.nonzero()
    is_inside = is_member[parents] & is_member[children]
    return component_labels(parents[is_inside], children[is_inside], graph.size)
