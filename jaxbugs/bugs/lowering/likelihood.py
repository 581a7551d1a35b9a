"""The entries of the model's likelihood, for the observations that need no treatment of states."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.distributions import Joined
from jaxbugs.bugs.lowering.names import Names, Output, Outputs
from jaxbugs.bugs.lowering.terms import Term
from jaxbugs.bugs.lowering.tricks import trick_of
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, construct
from jaxbugs.model.distributions.base import Distribution

_KINDS = {Role.PARTIAL: "partly observed", Role.CENSORED: "censored"}


class Likelihood(NamedTuple):
    outputs: Outputs
    observed: dict[str, np.ndarray]  # the values of each entry that is a distribution
    remarks: list[str]


def likelihood_of(terms: Iterable[Term], names: Names) -> Likelihood:
    """A response is a distribution, from which checks can simulate. Anything else is an array of log-likelihoods."""
    likelihood = Likelihood({}, {}, [])
    responses: dict[Piece | Variable, list[Term]] = defaultdict(list)
    for term in terms:
        piece = term.piece
        kind = kind_of(term)
        if kind is None:
            responses[piece if piece.event else piece.variable].append(term)
            continue
        likelihood.outputs[Output.LIKELIHOOD, names.take(piece, kind)] = term.counted()
        if trick_of(piece, term.law):
            likelihood.remarks.append(f"with the constant of the {kind} included")
    for own in responses.values():
        first = own[0].piece
        name = names.take(first) if first.event else first.variable.name
        names.places.setdefault(name, str(first.statement.place))
        likelihood.outputs[Output.LIKELIHOOD, name], likelihood.observed[name] = _response(own)
    return likelihood


def kind_of(term: Term) -> str | None:
    """What the evidence is, unless it is a plain response."""
    piece = term.piece
    if piece.family.is_log_likelihood:
        return piece.family.name
    trick = trick_of(piece, term.law)
    return trick.name if trick else _KINDS.get(piece.role)


def _response(terms: Sequence[Term]) -> tuple[Symbol, np.ndarray]:
    """The distribution that these terms give to their variable, and its observed values."""
    first = terms[0].piece
    variable = first.variable
    parts = [term.law.for_cells() for term in terms]
    if len(terms) == 1 and (first.event or (first.is_whole() and first.shape == variable.shape)):
        return parts[0], variable.values[terms[0].law.cells]
    cells = np.concatenate([term.piece.cells for term in terms], None)
    places = np.full(variable.size, len(cells))
    places[cells] = np.arange(len(cells))
    observed = np.where(places < len(cells), variable.values, np.nan)
    inputs = [constant(places.reshape(variable.shape)), *parts, *(constant(term.piece.cells) for term in terms)]
    return construct(_join, inputs, len(terms)), observed.reshape(variable.shape)


def _join(count: int, places: AnyArray, *parts_and_cells: Any) -> Distribution:
    return Joined(parts_and_cells[:count], parts_and_cells[count:], places)
