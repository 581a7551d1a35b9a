"""The one interface behind which each way of dealing with a group of discrete states stands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.terms import Term
from jaxbugs.bugs.states.groups import Group
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.bugs.states.plan import Offer
from jaxbugs.bugs.symbolic.symbols import Symbol
from jaxbugs.model.states import Alarm


class Factors(NamedTuple):
    """Terms of the density that depend on a group's states."""

    log_density: Symbol  # (factor,)
    scope: sparse.csr_array  # (factor, state)


class Marginal(NamedTuple):
    """What is left of a group's terms, once its states are integrated out."""

    log_density: Symbol  # (unit,): each independent animal's or site's, which WAIC and LOO leave out in turn
    units: Mapping[Piece, np.ndarray]  # (instance,), flat: the unit in which its term counts


class Materials(NamedTuple):
    """What a treatment builds its symbols from."""

    group: Group
    scheme: Any  # from its offer
    blocks: Mapping[Latent, Symbol]  # the inputs that stand for the states, in the shape of each latent's cells
    cells: Cells
    terms: Mapping[Piece, Term]  # given all the states
    factors: Sequence[Factors]  # the same, but with the states that other treatments integrate out already gone
    key: Symbol  # its own source of random numbers for drawing back, with jax.random
    seed: Symbol  # and for sampling, with jaxbugs.noise


class Treated(NamedTuple):
    values: Mapping[Latent, Symbol]  # the states: drawn given the data or, if sampled, after one transition
    marginal: Marginal | None = None  # unless they are sampled
    alarms: Sequence[tuple[Alarm, Symbol]] = ()  # each with whether it holds, given the parameters and the states


@dataclass(frozen=True)
class Treatment:
    name: str  # which a fit records, so that a later release can treat its states in the same way
    is_sampled: bool  # the chains hold the states. Otherwise they are integrated out, and drawn back afterwards.
    offer: Callable[[Group], Offer | None]  # None if it does not apply
    lower: Callable[[Materials], Treated]
    describe: Callable[[Latent], str]  # for `explain`
