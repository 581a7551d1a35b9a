"""The zeros and ones tricks, by which a model adds a log-likelihood of its own through dummy data.

The constant in a trick is there only to keep a rate above 0, or a probability below 1. Where it is too small for that,
the likelihood that was written is still used, so that the posterior does not depend on the constant.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.laws import Law
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.language.families import FAMILIES, Trick
from jaxbugs.bugs.symbolic.guards import function_called
from jaxbugs.bugs.symbolic.selection import REARRANGEMENTS
from jaxbugs.bugs.symbolic.symbols import Symbol, defer
from jaxbugs.model.states import Alarm, Severity


def trick_of(piece: Piece, law: Law) -> Trick | None:
    """If these are dummy data: their value is in the text, or their parameter has the form that the trick needs."""
    trick = piece.family.trick
    if trick is None or piece.role != Role.OBSERVED or piece.statement.limits:
        return None
    if not np.all(piece.variable.values[piece.cells] == trick.dummy):
        return None
    if not piece.variable.from_data:
        return trick
    argument = law.arguments[0].symbol
    while argument.operation in REARRANGEMENTS:
        argument = argument.inputs[0]
    is_number = tuple(part.constant is not None and part.constant.size == 1 for part in argument.inputs)
    return trick if trick.is_its_form(function_called(argument), is_number) else None


def may_pass_limit(piece: Piece, law: Law) -> bool:
    trick = trick_of(piece, law)
    if trick is None:
        return False
    within = law.arguments[0].symbol.range
    return bool(trick.is_beyond_limit(np.array([within.low, within.high])).any())


def limit_alarms(laws: Iterable[tuple[Piece, Law]]) -> list[tuple[Alarm, Symbol]]:
    """One for each trick that may pass its limit."""
    return [_limit_alarm(piece, law) for piece, law in laws if may_pass_limit(piece, law)]


def _limit_alarm(piece: Piece, law: Law) -> tuple[Alarm, Symbol]:
    trick = piece.family.trick
    assert trick is not None
    name = piece.variable.name
    warning = (
        f"{piece.statement.place}: in some draws the {trick.name} gave {name}[] {trick.limit}, which JAGS does not "
        "allow. The likelihood was used as it is written. A larger constant gives the same posterior."
    )
    alarm = Alarm(f"{name} beyond its limit", Severity.NOTE, warning)
    return alarm, defer(_is_any_beyond, [law.arguments[0].symbol], (), piece.family.name)


def _is_any_beyond(family: str, argument: AnyArray) -> jax.Array:
    trick = FAMILIES[family].trick
    assert trick is not None
    return jnp.any(trick.is_beyond_limit(argument))
