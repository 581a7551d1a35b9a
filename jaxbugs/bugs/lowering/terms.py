"""The term that each scored piece adds to the log density."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.evaluator import Reader
from jaxbugs.bugs.analysis.laws import Law, law_of
from jaxbugs.bugs.analysis.pieces import Piece, Role
from jaxbugs.bugs.analysis.references import Reference
from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.bugs.lowering.tricks import may_pass_limit
from jaxbugs.bugs.symbolic import densities
from jaxbugs.bugs.symbolic.guards import guard_density
from jaxbugs.bugs.symbolic.selection import broadcast, flatten, select_fully
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, defer
from jaxbugs.latent import gibbs
from jaxbugs.model.distributions.base import Distribution


class Use(enum.Enum):
    """What becomes of a term where its density is 0, or its arguments are invalid."""

    PLAIN = enum.auto()  # it makes the whole density 0
    SUMMED = enum.auto()  # it drops out of a sum over states, and so must leave no trace in the gradient
    SAMPLED = enum.auto()  # it is a finite penalty, from which updates of the states can escape


class Term(NamedTuple):
    piece: Piece
    law: Law
    log_density: Symbol  # (instance...), and 0 for a missing response

    def counted(self) -> Symbol:
        """Flat, without the missing responses."""
        return select_fully(self.log_density, np.flatnonzero(self.piece.present))


def term_of(piece: Piece, reader: Reader, use: Use = Use.PLAIN, is_normalised: bool = False) -> Term:
    """With `is_normalised` a truncation keeps its constant, as it always does in a sum, which is a likelihood."""
    is_normalised = is_normalised or use is Use.SUMMED
    law = law_of(piece, reader, is_screened=use is not Use.PLAIN, is_normalised=is_normalised)
    log_density = broadcast(_log_density(piece, law, reader), piece.shape)
    may_overflow = use is Use.SUMMED and _may_overflow_in_window(piece, law)
    if may_overflow or (use is not Use.PLAIN and _may_be_degenerate(piece)):
        log_density = guard_density(log_density)
    verdict = [law.is_valid] if law.is_valid and not may_pass_limit(piece, law) else []
    if verdict or _may_be_nan(piece, law):
        log_density = defer(_zero_density_if_invalid, [log_density, *verdict], piece.shape)
    if use is Use.SAMPLED:
        log_density = defer(gibbs.penalised, [log_density, *_distance_from_support(piece, law, reader)], piece.shape)
    if piece.role == Role.OBSERVED:
        log_density = defer(_zero_unless, [log_density, constant(piece.present)], piece.shape)
    return Term(piece, law, log_density)


def counted_together(terms: Iterable[Term]) -> Symbol:
    return flatten([term.counted() for term in terms])


def total_of(terms: Iterable[Term], factor: float = 1.0) -> Symbol:
    return defer(_total, [term.log_density for term in terms], (), factor)


def _log_density(piece: Piece, law: Law, reader: Reader) -> Symbol:
    """It broadcasts to the piece's instances."""
    if piece.family.is_log_likelihood:
        return law.arguments[0].symbol
    if may_pass_limit(piece, law):
        return defer(_by_trick, [law.arguments[0].symbol], law.arguments[0].leading, piece.family.name)
    if piece.role == Role.CENSORED:
        bounds = [bound.symbol for bound in law.censoring if bound]
        whole = densities.expanded(law.distribution, piece.shape)
        return defer(_log_mass, [whole, *bounds], piece.shape, densities.sides_of(law.censoring))
    inputs = [law.for_cells(), _value_of(piece, law, reader)]
    # Vectors and matrices are not screened, so they are cut off from the gradient where the response is missing.
    if piece.role == Role.OBSERVED and piece.is_response and any(argument.event for argument in law.arguments):
        inputs.append(constant(~piece.present))
    summed_axes = len(piece.event) - piece.family.rank  # a dsum of vectors has one term for each vector
    return defer(_log_prob, inputs, piece.shape, summed_axes)


def _distance_from_support(piece: Piece, law: Law, reader: Reader) -> list[Symbol]:
    """As (instance...), if the piece has a value of its own under a distribution."""
    if piece.role == Role.CENSORED or not piece.family.is_density or may_pass_limit(piece, law):
        return []
    return [defer(_distance, [law.for_cells(), _value_of(piece, law, reader)], piece.shape)]


def _may_be_degenerate(piece: Piece) -> bool:
    """Whether arguments that are each valid may still give no distribution, as bounds that enclose no mass do."""
    family = piece.family
    has_matrix = any(domain.event_ndim == 2 for domain in family.arguments.values())
    has_bounds = piece.statement.limits is not None or piece.censor is not None
    return has_bounds or has_matrix or (isinstance(family.lower, str) and not family.is_discrete)


def _may_overflow_in_window(piece: Piece, law: Law) -> bool:
    """At the far end of a count's window, as a Weibull's density does with a large shape."""
    return not piece.family.is_discrete and any(argument.symbol.range.follows_count for argument in law.arguments)


def _may_be_nan(piece: Piece, law: Law) -> bool:
    """A distribution gives -inf by itself for numbers outside their domains."""
    return _may_be_degenerate(piece) or any(argument.symbol.range.may_be_invalid for argument in law.arguments)


def _value_of(piece: Piece, law: Law, reader: Reader) -> Symbol:
    if piece.role == Role.OBSERVED:
        return constant(piece.variable.values[law.cells])
    own = Reference(piece.statement.target, piece.variable, law.cells, law.cells.shape[len(piece.shape) :])
    return broadcast(reader(own), law.cells.shape)


def _by_trick(family: str, argument: AnyArray) -> AnyArray:
    trick = FAMILIES[family].trick
    assert trick is not None
    return trick.log_likelihood(argument)


def _log_mass(sides: tuple[bool, bool], distribution: Distribution, *bounds: AnyArray) -> jax.Array:
    return jnp.broadcast_to(distribution.log_mass(*densities.both_sides(sides, bounds)), distribution.shape)


def _log_prob(
    summed_axes: int, distribution: Distribution, value: AnyArray, unused: AnyArray | None = None
) -> jax.Array:
    if unused is not None:
        distribution = distribution.detach(unused)
    log_density = distribution.log_prob(value)
    return log_density.sum(tuple(range(-summed_axes, 0))) if summed_axes else log_density


def _distance(distribution: Distribution, value: jax.Array) -> jax.Array:
    return jnp.broadcast_to(gibbs.distance_from(distribution.support, value), distribution.batch_shape)


def _zero_density_if_invalid(log_density: AnyArray, is_valid: AnyArray | bool = True) -> jax.Array:
    return jnp.where(is_valid & (log_density == log_density), log_density, -jnp.inf)


def _zero_unless(log_density: jax.Array, is_present: AnyArray) -> jax.Array:
    return jnp.where(is_present, log_density, 0.0)


def _total(factor: float, *terms: jax.Array) -> jax.Array:
    return factor * sum((jnp.sum(term) for term in terms), jnp.zeros(()))
