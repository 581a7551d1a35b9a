"""The law of a stochastic piece: its distribution, with its bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.bugs.analysis.evaluator import Evaluator, Reader, pointing_at, stand_in
from jaxbugs.bugs.analysis.pieces import Censor, Piece, Role
from jaxbugs.bugs.language.distributions import Misfit
from jaxbugs.bugs.language.families import Bound, Family, Observable
from jaxbugs.bugs.symbolic import densities, values
from jaxbugs.bugs.symbolic.densities import Bounds
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, construct
from jaxbugs.bugs.symbolic.values import Value

_UNBOUNDED: Bounds = (None, None)


class Law(NamedTuple):
    distribution: Symbol  # truncated by any T()
    arguments: list[Value]
    cells: np.ndarray  # those of the piece that it describes; any others are 0
    censoring: Bounds = _UNBOUNDED
    bounds: Bounds = _UNBOUNDED  # of the support, censoring included
    is_valid: Symbol | None = None  # where the arguments were valid, if harmless ones have replaced the others

    def for_cells(self) -> Symbol:
        """The distribution within its censoring bounds, in the shape of its cells."""
        censored = densities.limited(self.distribution, self.censoring, is_renormalised=False)
        return densities.expanded(censored, self.cells.shape)


def law_of(piece: Piece, reader: Reader = stand_in, is_screened: bool = False, is_normalised: bool = False) -> Law:
    """Checked as far as the data allow.

    Args:
        is_screened: for a density that may be thrown away where its arguments are invalid, as in a table of states.
        is_normalised: keep the constant of a truncation even where the posterior does not depend on it.
    """
    statement = piece.statement
    family = piece.family
    evaluator = piece.evaluator.reading(reader)
    if statement.limits and (family.rank or family.observable or family.is_log_likelihood):
        raise statement.value.place.error(f"Bounds by {statement.limits.kind}() on {family.name} are not supported.")
    if family.observable:
        value = evaluator.value(statement.value)
        piece.relation.require_event(value.event)
        return Law(construct(family.build, [value.symbol]), [value], piece.cells)

    written = [evaluator.value(argument) for argument in statement.arguments]
    with pointing_at(statement.value.place):
        arguments = densities.shaped_arguments(family, written)
        piece.relation.require_event(densities.event_of(family, arguments))
        if family.rank and not piece.event:
            raise Misfit(f"{family.name} needs at least two components.")
        _require_valid_constants(piece, arguments)
        safe, is_valid = densities.screened(family, arguments) if is_screened else (arguments, None)
        distribution = densities.distribution_symbol(family, safe)

        limits = _limits(piece, evaluator)
        censoring = _bounds_by_censor(piece.censor, reader) if piece.censor else _UNBOUNDED
        if statement.limits and statement.limits.is_truncation:
            is_fixed = all(value is None or value.constant is not None for value in (*arguments, *limits))
            needs_constant = is_normalised or not is_fixed or piece.role in (Role.OBSERVED, Role.CENSORED)
            distribution = densities.limited(distribution, limits, is_renormalised=needs_constant)
        else:
            censoring = _tighter(censoring, limits)
        lower, upper = (_own_bound(family, bound, arguments, evaluator) for bound in (family.lower, family.upper))
        return Law(
            distribution=distribution,
            arguments=arguments,
            cells=_cells_described(piece, arguments),
            censoring=censoring,
            bounds=_tighter(_tighter((lower, upper), limits), censoring),
            is_valid=is_valid,
        )


def _cells_described(piece: Piece, arguments: Sequence[Value]) -> np.ndarray:
    family = piece.family
    is_described = family.components and family.components(densities.known_arguments(family, arguments))
    if is_described is None:
        return piece.cells
    # A piece's instances all have the same components.
    return piece.cells[..., is_described.reshape(-1, is_described.shape[-1])[0]]


def _own_bound(family: Family, bound: Bound, arguments: Sequence[Value], evaluator: Evaluator) -> Value | None:
    if bound is None:
        return None
    if not isinstance(bound, str):
        return evaluator.number(bound)
    argument = arguments[family.place_of(bound)]
    return values.length(argument) if argument.event else argument


def _limits(piece: Piece, evaluator: Evaluator) -> Bounds:
    """Those of T(), I() or C(). Censoring says nothing of a value that was observed."""
    limits = piece.statement.limits
    if not limits or (piece.role == Role.OBSERVED and not limits.is_truncation):
        return _UNBOUNDED

    def finite(bound: Value) -> Value | None:
        return None if bound.constant is not None and np.isinf(bound.constant).all() else values.with_rank(bound, 0)

    lower, upper = (finite(evaluator.value(bound)) if bound else None for bound in (limits.lower, limits.upper))
    return lower, upper


def _bounds_by_censor(censor: Censor, reader: Reader) -> Bounds:
    evaluator = censor.evaluator().reading(reader)
    relation = censor.relation
    cells = relation.cells_at(censor.chosen)
    recorded = Value(constant(relation.variable.values[cells]))
    if relation.family and relation.family.observable is Observable.ROUNDING:
        scale = values.elementwise("^", evaluator.number(10), evaluator.value(censor.cuts))
        half_step = values.elementwise("/", evaluator.number(0.5), scale)
        return values.elementwise("-", recorded, half_step), values.elementwise("+", recorded, half_step)

    cuts = values.with_rank(evaluator.value(censor.cuts), 1)
    [last] = cuts.event
    is_wrong = ~np.isin(recorded.constant, np.arange(last + 1))
    if is_wrong.any():
        cell = cells.flat[is_wrong.argmax()]
        found = f"{relation.variable.label(cell)} is {relation.variable.values[cell]:g}"
        raise relation.statement.place.error(f"{found}, but this dinterval gives a whole number from 0 to {last}.")
    first_recorded = recorded.constant.flat[0]  # a piece has its bounds on the same sides throughout
    lower = None if first_recorded == 0 else values.take(cuts, recorded)
    upper = (
        None if first_recorded == last else values.take(cuts, values.elementwise("+", recorded, evaluator.number(1)))
    )
    return lower, upper


def _tighter(first: Bounds, second: Bounds) -> Bounds:
    def choose(extreme: str, one: Value | None, other: Value | None) -> Value | None:
        return values.elementwise(extreme, one, other) if one and other else one or other

    return choose("pmax", first[0], second[0]), choose("pmin", first[1], second[1])


def _require_valid_constants(piece: Piece, arguments: Sequence[Value]) -> None:
    family = piece.family
    instances = piece.evaluator.instances
    for value, (title, domain) in zip(arguments, family.arguments.items(), strict=True):
        if value.constant is None or domain.holds is None:
            continue
        is_number = ~np.isnan(value.constant).any(tuple(range(-domain.event_ndim, 0)))
        is_wrong = ~domain.holds(value.constant) & is_number & piece.present
        if is_wrong.any():
            first = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
            found = np.broadcast_to(value.constant, instances.shape + value.event)[first]
            shown = " ".join(np.array2string(found, threshold=8).split())
            where = instances.describe(is_wrong)
            raise Misfit(f"{family.name}'s {title} must be {domain.description}, but is {shown}{where}.")

    if isinstance(family.lower, str) and isinstance(family.upper, str):
        lower, upper = (arguments[family.place_of(title)].constant for title in (family.lower, family.upper))
        is_empty = np.False_ if lower is None or upper is None else (lower >= upper) & piece.present
        if is_empty.any():
            where = instances.describe(is_empty)
            raise Misfit(f"{family.name}'s lower bound must be below its upper one, but is not{where}.")
