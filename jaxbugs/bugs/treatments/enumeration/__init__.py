"""Sums the states out over all their values, and draws them back given the data.

Mixtures, occupancy, nested states and Markov chains are all cases of one method. `tables` evaluates each term at every
joint value of its few states, `latent.elimination` orders the sums, and `summing` carries them out.
"""

import numpy as np

from jaxbugs.bugs.lowering.treatment import Treatment
from jaxbugs.bugs.states.groups import Group, as_lists
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.bugs.states.plan import Offer
from jaxbugs.bugs.treatments.enumeration.summing import sum_out
from jaxbugs.latent import elimination

_MAX_SCOPE = 5  # states in one term
_MAX_CELLS = 30_000_000  # of all tables
_MAX_WINDOW = 2048  # values of a count


def _offer(group: Group) -> Offer | None:
    for latent in group.latents:
        if latent.is_real or latent.piece.event:
            return None
        if latent.window > (_MAX_WINDOW if latent.is_cut_off else elimination.MAX_PAIR_TABLE):
            return None
    scopes = group.scopes.values()
    if any(np.diff(scope.indptr).max() > _MAX_SCOPE for scope in scopes):
        return None
    windows = group.each("window")
    cells = sum(scope.shape[0] * np.exp((scope @ np.log(windows)).max()) for scope in scopes)
    if cells > _MAX_CELLS:
        return None
    order = elimination.plan(windows, group.each("is_count"), [as_lists(scope) for scope in scopes])
    return None if order is None else Offer(cost=cells, scheme=order)


def _describe(latent: Latent) -> str:
    window = f" over {latent.window} values, or more if the draws need them" if latent.is_cut_off else ""
    return f"summed out{window}, then drawn back"


TREATMENT = Treatment(name="enumeration", is_sampled=False, offer=_offer, lower=sum_out, describe=_describe)
