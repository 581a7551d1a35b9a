"""The continuous unknowns, as the blocks that the sampler moves."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.laws import Law, law_of
from jaxbugs.bugs.analysis.ordering import ordered_components
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.language.distributions import OrderedWithin
from jaxbugs.bugs.language.syntax import Call, Name, walk
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.names import Names, Output, Outputs
from jaxbugs.bugs.lowering.terms import Term
from jaxbugs.bugs.symbolic.densities import both_sides, sides_of
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.symbols import Symbol, construct, given, names_given
from jaxbugs.model.distributions.real_line import Normal
from jaxbugs.model.supports import Interval, Ordered, Shape, Simplex, Support


class Parameter(NamedTuple):
    name: str
    piece: Piece
    cells: np.ndarray  # of its variable
    symbol: Symbol
    is_sorted: bool = False


def define_parameters(roles: Roles, cells: Cells, names: Names, may_sort: bool) -> list[Parameter]:
    parameters = []
    for piece in roles.with_role(Role.PARAMETER, Role.PARTIAL):
        if piece.role == Role.PARTIAL:
            parameter = _missing_components(piece, names)
            cells.define(piece.variable, parameter.cells, parameter.symbol)
        else:
            law = law_of(piece)
            is_sorted = may_sort and _is_only_sorted(piece, law, roles)
            kind = "free values" if law.cells.size < piece.cells.size else ""
            name = names.take(piece, "sorted" if is_sorted else kind)
            parameter = Parameter(
                name, piece, law.cells, given(name, law.cells.shape, _range_of(piece, law)), is_sorted
            )
            cells.define_described(piece, parameter.cells, parameter.symbol)
        parameters.append(parameter)
    return parameters


def _missing_components(piece: Piece, names: Names) -> Parameter:
    if not piece.family.allows_gaps:
        raise piece.statement.place.error(
            f"A partly observed {piece.family.name} node is not supported. Give all of its values, or none."
        )
    name = names.take(piece, "missing values")
    missing = piece.cells[~piece.variable.known[piece.cells]]
    return Parameter(name, piece, missing, given(name, missing.shape, Range(has_atoms=False)))


def _range_of(piece: Piece, law: Law) -> Range:
    """Wherever its prior is not 0."""
    if piece.family.support is Simplex:
        return Range(0.0, 1.0, has_atoms=False)
    lower, upper = law.bounds
    low = lower.symbol.range.low if lower else -math.inf
    high = upper.symbol.range.high if upper else math.inf
    return Range(low, high, has_atoms=False)


def _is_only_sorted(piece: Piece, law: Law, roles: Roles) -> bool:
    """Values with one prior, of which the model sees only sort(), have a mode for each order. One is enough."""
    if len(piece.shape) != 1 or piece.event or not piece.is_whole() or piece.censor:
        return False
    if any(math.prod(value.leading) > 1 for value in (*law.arguments, *filter(None, law.bounds))):
        return False

    def names_it(part: object) -> bool:
        return isinstance(part, Name) and part.name == piece.variable.name

    uses = whole_sorts = 0
    for other in roles.pieces:
        for part in (part for side in other.statement.right_side() for part in walk(side)):
            uses += names_it(part)
            match part:
                case Call("sort", (Name() as argument,)) if names_it(argument):
                    whole_sorts += _is_each_cell_once(other, argument, piece)
    return uses == whole_sorts > 0


def _is_each_cell_once(reader: Piece, name: Name, piece: Piece) -> bool:
    reference = reader.evaluator.reference(name)
    is_plain = reference.event == piece.shape and reference.mask is None and not reference.open_indices
    return is_plain and bool(np.all(np.sort(reference.cells, -1) == piece.cells))


def declare_parameters(
    parameters: Sequence[Parameter], terms: Mapping[Piece, Term], state_names: Collection[str]
) -> tuple[Outputs, list[Piece]]:
    """Each by its prior, where that reads only earlier parameters. Returns also those that need a term instead."""
    if not parameters:  # everything is discrete or simulated, but the sampler needs something to move
        return {(Output.PRIOR, "(no parameter)"): construct(Normal, [])}, []
    by_name = {parameter.name: parameter for parameter in parameters}
    priors = {name: terms[own.piece].law.for_cells() for name, own in by_name.items() if own.piece.role != Role.PARTIAL}
    reads = {name: names_given([priors[name]]) if name in priors else [] for name in by_name}
    needs = {name: [read for read in own if read in by_name] for name, own in reads.items()}

    outputs: Outputs = {}
    unscored = []
    for together in ordered_components(needs):
        unsettled = {*state_names, *together}
        for name in together:
            parameter = by_name[name]
            if name not in priors:  # its density is in the likelihood
                outputs[Output.PRIOR, name] = construct(Support, [], parameter.cells.shape)
            elif unsettled.isdisjoint(reads[name]) and not parameter.is_sorted:
                outputs[Output.PRIOR, name] = priors[name]
            else:
                outputs[Output.PRIOR, name] = _bare_support(parameter, terms[parameter.piece].law, unsettled)
                unscored.append(parameter.piece)
                if set(together).isdisjoint(reads[name]):
                    outputs[Output.GUIDE, name] = priors[name]
    return outputs, unscored


def _bare_support(parameter: Parameter, law: Law, unsettled: Collection[str]) -> Symbol:
    """A bound that reads something unsettled is left to the density."""
    lower, upper = (
        bound if bound and set(names_given([bound.symbol])).isdisjoint(unsettled) else None for bound in law.bounds
    )
    kind = Ordered if parameter.is_sorted else parameter.piece.family.support
    bounds = [bound.symbol for bound in (lower, upper) if bound]
    return construct(_support, bounds, kind, parameter.cells.shape, sides_of((lower, upper)))


def _support(kind: type[Support], shape: Shape, sides: tuple[bool, bool], *bounds: AnyArray) -> Support:
    lower, upper = both_sides(sides, bounds)
    if kind is Ordered:
        return OrderedWithin(Interval(lower, upper, shape))
    return kind(shape) if kind.event_ndim else Interval(lower, upper, shape)
