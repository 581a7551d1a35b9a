"""Checks of the observations against the model, before anything is compiled."""

import difflib
import re
from collections.abc import Iterator

import numpy as np

from jaxbugs.bugs.analysis.laws import Law
from jaxbugs.bugs.analysis.pieces import EVIDENCE, Piece, Role
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.language.distributions import EXACT_WITHIN
from jaxbugs.errors import listing
from jaxbugs.model.supports import CountVectors, Integers, Interval, Support
from jaxbugs.model.values import Data


def check_values(piece: Piece, law: Law) -> list[str]:
    """Refuse an observation that no parameter value could explain. Returns warnings about the rest."""
    family = piece.family
    seen = piece.variable.values[piece.cells]
    support = _known_support(piece, law, seen)
    is_present = piece.variable.known[piece.cells].all(tuple(range(-family.rank, 0)))

    def found(index: tuple[np.intp, ...]) -> str:
        shown = " ".join(np.array2string(seen[index], threshold=8, formatter={"all": "{:.10g}".format}).split())
        label = piece.variable.label(np.ravel(piece.cells[index])[0])
        return f"The array that starts at {label} is {shown}" if family.rank else f"{label} is {shown}"

    is_outside = is_present & ~support.contains(seen)
    if is_outside.any():
        index = np.unravel_index(is_outside.argmax(), is_outside.shape)
        if isinstance(support, Interval):
            bounds = (support.lower, support.upper)
            lower, upper = (None if bound is None else np.broadcast_to(bound, seen.shape)[index] for bound in bounds)
            support = type(support)(lower, upper, ())
        raise piece.statement.place.error(f"{found(index)}, but under {family.name} it must be {support.description}.")
    is_fraction = is_present & (seen != np.floor(seen)) if family.takes_fractions else np.False_
    if is_fraction.any():
        index = np.unravel_index(is_fraction.argmax(), is_fraction.shape)
        return [f"{found(index)}, which is not a whole count. {family.name} uses such values as they are."]
    return []


def _known_support(piece: Piece, law: Law, seen: np.ndarray) -> Support:
    """As much of it as the data give."""
    family = piece.family
    if family.observable and law.arguments[0].constant is not None:
        exact = law.arguments[0].constant
        return Interval(exact - EXACT_WITHIN, exact + EXACT_WITHIN, seen.shape)
    if family.rank and family.trials:
        total = law.arguments[family.place_of(family.trials)].constant
        return CountVectors(seen.sum(-1) if total is None else total, seen.shape)
    if family.rank:
        return family.support(seen.shape)
    lower, upper = (bound.constant if bound else None for bound in law.bounds)
    if family.is_discrete:
        return Integers(lower, upper, seen.shape, fractions=family.takes_fractions)
    return Interval(lower, upper, seen.shape)


def check_names(roles: Roles, data: Data) -> list[str]:
    """Refuse a response that the data give under another name, where that is plain. Returns warnings otherwise.

    A stochastic node that the data lack is simply unobserved, so a slip in its name would fit another model.
    """
    variables = roles.graph.layout.variables
    unused = [name for name in data if name not in variables]
    stochastic = [piece for piece in roles.pieces if piece.relation.family]
    has_evidence = any(piece.role in EVIDENCE for piece in stochastic)
    absent = {
        piece.variable: piece for piece in stochastic if not piece.variable.in_data and piece.role not in EVIDENCE
    }
    warnings = []
    for variable, piece in absent.items():
        is_array_leaf = piece.role == Role.GENERATED and variable.size > 1
        for entry in _same_shape(variable, unused, data):
            doubt = f"The data have no {variable.name}, but they have {entry}, which the model does not use."
            if _is_respelling(entry, variable.name) and (is_array_leaf or not has_evidence):
                raise piece.statement.place.error(f"{doubt} Rename {entry}, or remove it.")
            if _is_respelling(entry, variable.name) or (is_array_leaf and _is_near(entry, variable.name)):
                warnings.append(f"{doubt} So {variable.name} is taken to be unobserved.")
    if has_evidence or not unused or not absent or any(piece.variable.in_data for piece in stochastic):
        return warnings
    for variable, piece in absent.items():
        candidates = list(_same_shape(variable, unused, data)) if variable.size > 1 else []
        if candidates and not _is_read(variable, roles):
            raise piece.statement.place.error(
                f"Nothing is observed: the data have no {variable.name}, and the model does not use "
                f"{listing(candidates, 3)}, of the same shape. Rename it; or remove it, to draw from the prior."
            )
    return [f"Nothing is observed, so the draws are from the prior. The model does not use {listing(unused, 5)}."]


def _same_shape(variable: Variable, names: list[str], data: Data) -> Iterator[str]:
    shape = tuple(size for size in variable.shape if size != 1)
    return (name for name in names if data[name].squeeze().shape == shape)


def _is_respelling(first: str, second: str) -> bool:
    """As Count is of count, and n_seen of n.seen."""
    return re.sub(r"[\s._]", "", first).casefold() == re.sub(r"[\s._]", "", second).casefold()


def _is_near(first: str, second: str) -> bool:
    return difflib.SequenceMatcher(a=first.casefold(), b=second.casefold()).ratio() >= 0.8


def _is_read(variable: Variable, roles: Roles) -> bool:
    """By the distribution of any other variable, as a parameter is and a response is not."""
    graph = roles.graph
    is_its = np.zeros(graph.size, bool)
    is_other = np.zeros(graph.size, bool)
    for relation, span in graph.vertices.spans.items():
        is_its[span] = relation.variable is variable
        is_other[span] = relation.variable is not variable and relation.family is not None
    return bool((graph.descendants(is_its) & is_other).any())
