"""The fourth pass: gives each group of states the cheapest exact treatment that applies to it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from jaxbugs.bugs.analysis.ordering import component_labels
from jaxbugs.bugs.states.groups import Group
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.errors import listing

_EASY_FOR_EACH_HARD = 2  # states, for summing the easy ones again at every update of the hard ones to pay
_MOST_HARD_TOGETHER = 128  # in one sum, since their updates then come one after another
_MOST_WITH_REALS = 16  # which are there only because each animal's can be updated at the same time


class Offer(NamedTuple):
    cost: float  # roughly, the cells computed for one evaluation of the density
    scheme: Any = None  # whatever the treatment has worked out, which it gets back when it is lowered


class Bidder(Protocol):
    """What planning needs of a treatment."""

    @property
    def name(self) -> str: ...

    @property
    def is_sampled(self) -> bool: ...

    def offer(self, group: Group, /) -> Offer | None: ...


class Assignment[T: Bidder](NamedTuple):
    group: Group
    treatment: T
    scheme: Any


@dataclass(frozen=True)
class Plan[T: Bidder]:
    states: Group
    assignments: tuple[Assignment[T], ...]  # those that are sampled come last

    def __repr__(self) -> str:
        return "\n".join(
            f"{treatment.name} for {group.size} states of {listing(group.names)}, in the terms of {list(group.scopes)}"
            for group, treatment, _ in self.assignments
        )

    def groups(self, is_sampled: bool) -> list[Group]:
        return [group for group, treatment, _ in self.assignments if treatment.is_sampled == is_sampled]

    def treatment_of(self, latent: Latent) -> T:
        return next(assignment.treatment for assignment in self.assignments if latent in assignment.group.latents)


def plan_states[T: Bidder](states: Group, treatments: Sequence[T], may_split: bool = True) -> Plan[T]:
    """With `may_split`, the easy states of a group that has to be sampled are integrated out given the hard ones."""
    assignments = []
    for group in states.parts() if states.latents else ():
        whole = _cheapest(group, treatments)
        split = _split(group, treatments) if may_split and whole.treatment.is_sampled else None
        assignments += split or [whole]
    merged = [joined for treatment in treatments for joined in _merged(states, treatment, assignments)]
    return Plan(states, tuple(sorted(merged, key=lambda assignment: assignment.treatment.is_sampled)))


def _cheapest[T: Bidder](group: Group, treatments: Sequence[T]) -> Assignment[T]:
    """Sampling is the last resort, whatever one evaluation costs, since it also mixes more slowly."""
    offers = [(treatment, treatment.offer(group)) for treatment in treatments]
    made = [(treatment, offer) for treatment, offer in offers if offer is not None]
    treatment, offer = min(made, key=lambda pair: (pair[0].is_sampled, pair[1].cost))
    return Assignment(group, treatment, offer.scheme)


def _split[T: Bidder](group: Group, treatments: Sequence[T]) -> list[Assignment[T]] | None:
    """Holds one variable after another fixed, the smallest first, until many other states can be integrated out.

    Sampling the hard states from the density that is left is a collapsed Gibbs sampler (Liu, 1994).
    """
    by_variable = defaultdict(list)
    for latent in group.latents:
        if not latent.is_real:
            by_variable[latent.piece.variable].append(latent)
    smallest_first = sorted(by_variable.values(), key=lambda latents: sum(latent.cells.size for latent in latents))
    has_reals = any(latent.is_real for latent in group.latents)  # which are always held
    for held_count in range(0 if has_reals else 1, len(smallest_first)):
        rest = group.only([latent for latents in smallest_first[held_count:] for latent in latents])
        easy = [own for own in (_cheapest(part, treatments) for part in rest.parts()) if not own.treatment.is_sampled]
        easy_latents = {latent for assignment in easy for latent in assignment.group.latents}
        hard = group.only(set(group.latents) - easy_latents)
        if easy and _is_worth_splitting(group.only(easy_latents), hard):
            return [*easy, _cheapest(hard, [treatment for treatment in treatments if treatment.is_sampled])]
    return None


def _is_worth_splitting(easy: Group, hard: Group) -> bool:
    if easy.size < _EASY_FOR_EACH_HARD * np.sum(~hard.each("is_real")):
        return False
    if all(any(latent.is_count for latent in group.latents) for group in (easy, hard)):
        return False  # a count takes many small updates, and each would sum over whole windows
    shared = [piece for piece in easy.scopes if piece in hard.scopes]
    if not shared:
        return True
    # Instances that are joined through easy states become one term, which depends on all their hard states.
    easy_pairs = sparse.vstack([easy.scopes[piece] for piece in easy.scopes], "coo")
    instance_count = easy_pairs.shape[0]
    terms = component_labels(easy_pairs.row, instance_count + easy_pairs.col, instance_count + easy.size)
    is_shared = np.repeat(
        [piece in hard.scopes for piece in easy.scopes], [own.shape[0] for own in easy.scopes.values()]
    )
    hard_pairs = sparse.vstack([hard.scopes[piece] for piece in shared], "coo")
    term_of_pair = terms[:instance_count][is_shared][hard_pairs.row]
    by_term = sparse.csr_array((hard_pairs.data, (term_of_pair, hard_pairs.col)))
    most = _MOST_WITH_REALS if hard.each("is_real").any() else _MOST_HARD_TOGETHER
    return bool(np.diff(by_term.indptr).max() <= most)


def _merged[T: Bidder](states: Group, treatment: T, assignments: Sequence[Assignment[T]]) -> list[Assignment[T]]:
    """The groups that get one treatment, as one group if it will take them so. That compiles to less."""
    own = [assignment for assignment in assignments if assignment.treatment is treatment]
    if len(own) < 2:
        return own
    together = states.only({latent for assignment in own for latent in assignment.group.latents})
    offer = treatment.offer(together)
    return own if offer is None else [Assignment(together, treatment, offer.scheme)]
