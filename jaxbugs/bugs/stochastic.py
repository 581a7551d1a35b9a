"""The distribution of a piece, with its bounds, checked as far as the data allow."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from jaxbugs.bugs import families, values
from jaxbugs.bugs.arguments import distribution_node, event_of, shaped_arguments
from jaxbugs.bugs.distributions import IntrinsicCar
from jaxbugs.bugs.expressions import Evaluator, pointing_at
from jaxbugs.bugs.families import FAMILIES, OBSERVABLE_FUNCTIONS
from jaxbugs.bugs.ordering import adjacency
from jaxbugs.bugs.program import Node, constant, defer
from jaxbugs.bugs.roles import Piece, Role, structural_zeros
from jaxbugs.bugs.values import Misfit, Value
from jaxbugs.model.supports import CountVectors, Integers, Interval, Support

Bounds = tuple[Value | None, Value | None]


class Law(NamedTuple):
    whole: Node  # the distribution, truncated by any T()
    censoring: Bounds
    bounds: Bounds  # of the support, censoring included
    arguments: list[Value]
    kept: np.ndarray | None  # the components that it describes, where the others are 0

    def shaped(self, shape: tuple[int, ...], is_censored: bool = True) -> Node:
        """The distribution, within its censoring bounds and repeated to fill a shape."""
        node = _limit(self.whole, self.censoring, False) if is_censored else self.whole
        return defer(families.fill, [node, defer(families.zeros, [], shape, shape)], None)

    def cells_of(self, piece: Piece) -> np.ndarray:
        return piece.cells if self.kept is None else piece.cells[..., self.kept]


def law_of(piece: Piece) -> Law:
    statement, evaluator, name = piece.statement, piece.evaluator, piece.family
    call, family = statement.distribution, FAMILIES[name]
    assert call is not None
    if statement.limits and (family.rank or name in (*OBSERVABLE_FUNCTIONS, "dloglik")):
        raise call.place.error(f"Bounds by {statement.limits.kind}() on {name} are not supported.")
    if name in OBSERVABLE_FUNCTIONS:
        value = evaluator.value(call)
        piece.relation.conform(value.event)
        return Law(defer(family.build, [value.node], None), (None, None), (None, None), [value], None)
    given = [evaluator.value(argument) for argument in call.arguments]
    with pointing_at(call.place):
        arguments = shaped_arguments(name, given)
        piece.relation.conform(event := event_of(name, arguments))
        if family.rank and not piece.relation.event:
            raise Misfit(f"{name} needs at least two components.")
        _require_valid(piece, arguments)
        kept = None
        if name == "car.normal":
            node, kept = _spatial(arguments)
        else:
            if name == "ddirch" and (zeros := structural_zeros(evaluator, statement)) is not None:
                kept = np.flatnonzero(~zeros.reshape(-1, *event)[0])
                arguments = [Value(constant(arguments[0].constant[..., kept]), kept.shape)]
            node = distribution_node(name, arguments)
        limits = _limits(piece)
        # Where nothing is random, or nothing is scored, the constant of a truncation does not matter.
        is_fixed = piece.role != Role.OBSERVED and all(
            v is None or v.constant is not None for v in (*arguments, *limits)
        )
        censoring = _bounds_by_censor(piece)
        if statement.limits and statement.limits.kind == "T":
            node = _limit(node, limits, not is_fixed or piece.role == Role.CENSORED)
        else:
            censoring = _tighter(censoring, limits)
        named = dict(zip(family.arguments, arguments, strict=True))
        lower, upper = (
            None if bound is None else named[bound] if isinstance(bound, str) else evaluator.literal(bound)
            for bound in (family.lower, family.upper)
        )
        own = lower, values.length(upper) if upper and upper.event else upper
        return Law(node, censoring, _tighter(_tighter(own, limits), censoring), arguments, kept)


def _limits(piece: Piece) -> Bounds:
    limits = piece.statement.limits
    if not limits or (limits.kind != "T" and piece.role == Role.OBSERVED):
        return None, None
    found = [bound and values.with_rank(piece.evaluator.value(bound), 0) for bound in (limits.lower, limits.upper)]
    lower, upper = (None if not v or (v.constant is not None and np.isinf(v.constant).all()) else v for v in found)
    return lower, upper  # type: ignore[return-value]


def censor_evaluator(piece: Piece) -> Evaluator:
    assert piece.censor is not None
    return Evaluator(piece.evaluator.variables, piece.censor[0].turns.at(piece.censor[1]), piece.evaluator.reader)


def _bounds_by_censor(piece: Piece) -> Bounds:
    if piece.censor is None:
        return None, None
    (censor, turns), evaluator = piece.censor, censor_evaluator(piece)
    seen = Value(constant(censor.variable.values[censor.cells_at(turns)]), ())
    second = evaluator.value(censor.statement.right_side()[1])
    if censor.family == "dround":
        half = values.elementwise("/", evaluator.literal(0.5), values.elementwise("^", evaluator.literal(10), second))
        return values.elementwise("-", seen, half), values.elementwise("+", seen, half)
    cuts = values.with_rank(second, 1)
    if (wrong := ~np.isin(seen.constant, np.arange(cuts.event[0] + 1))).any():
        cell = censor.cells_at(turns).flat[wrong.argmax()]
        found = f"{censor.variable.label(cell)} is {censor.variable.values[cell]:g}"
        raise censor.statement.place.error(
            f"{found}, but this dinterval gives a whole number from 0 to {cuts.event[0]}."
        )
    lower = None if seen.constant.flat[0] == 0 else values.take(cuts, seen)
    is_last = seen.constant.flat[0] == cuts.event[0]
    return lower, None if is_last else values.take(cuts, values.elementwise("+", seen, evaluator.literal(1)))


def _tighter(first: Bounds, second: Bounds) -> Bounds:
    lower, upper = (
        values.elementwise(extreme, one, other) if one and other else one or other
        for extreme, one, other in zip(("pmax", "pmin"), first, second, strict=True)
    )
    return lower, upper


def _limit(node: Node, bounds: Bounds, is_renormalised: bool) -> Node:
    if not any(bounds):
        return node
    inputs = [node, *(bound.node for bound in bounds if bound)]
    return defer(families.limit, inputs, None, is_renormalised, tuple(map(bool, bounds)))


def _require_valid(piece: Piece, arguments: list[Value]) -> None:
    turns, known = piece.evaluator.turns, {}
    counts = piece.variable.known[piece.cells].reshape(*turns.shape, -1).any(-1) | (piece.role != Role.OBSERVED)
    for value, (title, domain) in zip(arguments, FAMILIES[piece.family].arguments.items(), strict=True):
        if (array := value.constant) is not None:
            known[title] = array
            present = ~np.isnan(array).any(tuple(range(-domain.event_ndim, 0)))
            if domain.holds and (wrong := ~domain.holds(array) & present & counts).any():
                found = np.broadcast_to(array, turns.shape + value.event)[np.unravel_index(wrong.argmax(), wrong.shape)]
                shown = " ".join(np.array2string(found, threshold=8).split())
                raise Misfit(
                    f"{piece.family}'s {title} must be {domain.description}, but is {shown}{turns.describe(wrong)}."
                )
    if piece.family == "dunif" and len(known) == 2 and (wrong := (known["a"] >= known["b"]) & counts).any():
        raise Misfit(f"dunif's lower bound must be below its upper one, but is not{turns.describe(wrong)}.")


def check_observations(piece: Piece, law: Law) -> list[str]:
    """Refuse a datum that no parameter value could explain. Returns warnings about the rest."""
    family, variable, shape = FAMILIES[piece.family], piece.variable, piece.shape
    lower, upper = (bound and bound.constant for bound in law.bounds)
    support: Support = Interval(lower, upper, shape) if not family.rank else family.support(shape)
    seen = variable.values[piece.cells]
    if family.is_discrete and not family.rank:
        support = Integers(lower, upper, shape, fractions=piece.family == "dpois")
    elif family.is_discrete:
        total = law.arguments[1].constant
        support = CountVectors(seen.sum(-1) if total is None else total, shape)
    elif piece.family in OBSERVABLE_FUNCTIONS and (exact := law.arguments[0].constant) is not None:
        support = Interval(exact - 1e-8, exact + 1e-8, shape)
    present = variable.known[piece.cells].all(tuple(range(-family.rank, 0)))

    def found(offends: np.ndarray) -> tuple[tuple[int, ...], str]:
        index = np.unravel_index(offends.argmax(), offends.shape)
        shown = " ".join(np.array2string(seen[index], threshold=8, formatter={"all": "{:.10g}".format}).split())
        label = variable.label(np.ravel(piece.cells[index])[0])
        return index, f"{f'The array that starts at {label}' if family.rank else label} is {shown}"

    if (outside := present & ~support.contains(seen)).any():
        index, text = found(outside)
        if isinstance(support, Interval):
            low, high = (
                None if b is None else np.broadcast_to(b, shape)[index] for b in (support.lower, support.upper)
            )
            support = type(support)(low, high, ())
        raise piece.statement.place.error(f"{text}, but under {piece.family} it must be {support.description}.")
    if piece.family == "dpois" and (fractional := present & (seen != np.floor(seen))).any():
        return [f"{found(fractional)[1]}, which is not a whole count. dpois uses such values as they are."]
    return []


def _spatial(arguments: list[Value]) -> tuple[Node, np.ndarray]:
    """An area with no neighbours has the effect 0, as in OpenBUGS."""
    if any(value.constant is None or value.constant.size != value.event[0] for value in arguments[:3]):
        raise Misfit("car.normal needs its neighbours as data, the same at every turn of any loop.")
    neighbours, weights, counts = (value.constant.ravel() for value in arguments[:3])
    if not (np.all(counts >= 0) and len(neighbours) == len(weights) == counts.sum()):
        raise Misfit(
            f"car.normal's num adds up to {counts.sum():g}, but adj has {len(neighbours)} values "
            f"and weights {len(weights)}."
        )
    areas, others = np.repeat(np.arange(len(counts)), counts.astype(int)), neighbours.astype(int) - 1
    pairs = set(zip(areas.tolist(), others.tolist(), weights.tolist(), strict=True))
    if lonely := [(area, other) for area, other, weight in pairs if (other, area, weight) not in pairs]:
        area, other = min(lonely)
        raise Misfit(f"Area {area + 1} lists {other + 1} as a neighbour, but is not listed by it with the same weight.")
    kept, rank = (
        np.flatnonzero(counts),
        len(counts) - csgraph.connected_components(adjacency(areas, others, len(counts)))[0],
    )
    once = areas < others
    ends = np.searchsorted(kept, np.stack([areas[once], others[once]]))
    inputs = [arguments[3].node, constant(ends), constant(weights[once]), constant(float(rank))]
    return defer(IntrinsicCar, inputs, None, len(kept)), kept
