"""From the arguments of a distribution to its symbol, and the functions such as pnorm that a distribution gives."""

import functools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language.distributions import Misfit, Restricted
from jaxbugs.bugs.language.families import FAMILIES, Family, Known
from jaxbugs.bugs.symbolic import selection, values
from jaxbugs.bugs.symbolic.links import on_link_scale
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.symbols import Symbol, apply, constant, construct, defer
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.errors import listing
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.limited import Truncated
from jaxbugs.model.special import is_traced, namespace
from jaxbugs.model.supports import Shape

type Bounds = tuple[Value | None, Value | None]  # lower and upper

_HUGE = 1e300
_FUNCTION_RANGES = {"d": Range(0.0, np.inf), "p": Range(0.0, 1.0)}


def shaped_arguments(family: Family, arguments: Sequence[Value]) -> list[Value]:
    """Each as the number, vector or matrix that the family takes."""
    name, domains = family.name, family.arguments
    if len(arguments) != len(domains):
        raise Misfit(f"{name} takes {len(domains)} arguments ({listing(domains)}), but is given {len(arguments)}.")
    shaped = []
    for value, (title, domain) in zip(arguments, domains.items(), strict=True):
        if len(value.event) not in (0, domain.event_ndim):
            wanted = ("one number", "a vector", "a matrix")[domain.event_ndim]
            raise Misfit(f"{name}'s {title} must be {wanted}, but is {values.describe(value.event)}.")
        if value.mask is not None and title != family.weights:
            raise Misfit(
                f"{name} does not support a slice whose length varies with the loop, unless its left side's does."
            )
        shaped.append(values.with_rank(values.filled(value, 0), domain.event_ndim))
    lengths = {size for value in shaped for size in value.event}
    if len(lengths) > 1 and not family.shaped_like:
        found = " and ".join(values.describe(value.event) for value in shaped if value.event)
        raise Misfit(f"The arguments of {name} do not fit together: {found}.")
    return shaped


def event_of(family: Family, arguments: Sequence[Value]) -> Shape:
    """The shape of one value."""
    if not family.rank:
        return ()
    place = family.place_of(family.shaped_like) if family.shaped_like else 0
    return arguments[place].event[: family.rank]


def known_arguments(family: Family, arguments: Sequence[Value]) -> Known:
    return {title: value.constant for title, value in zip(family.arguments, arguments, strict=True)}


def distribution_symbol(family: Family, arguments: Sequence[Value]) -> Symbol:
    """The distribution, with any link fused into its density."""
    symbols = {title: value.symbol for title, value in zip(family.arguments, arguments, strict=True)}
    ranks = {title: len(value.event) for title, value in zip(family.arguments, arguments, strict=True)}
    if family.constants:
        for title, array in family.constants(known_arguments(family, arguments)).items():
            symbols[title] = constant(array)
            ranks[title] = array.ndim
    linked = family.link and on_link_scale(family.link.scale, symbols[family.link.argument])
    if family.link and linked:
        symbols[family.link.argument] = linked
    return construct(_build, list(symbols.values()), family.name, tuple(ranks.values()), bool(linked))


def _build(name: str, ranks: tuple[int, ...], is_linked: bool, *arguments: AnyArray) -> Distribution:
    family = FAMILIES[name]
    shaped: list = [_without_leading_ones(array, rank) for array, rank in zip(arguments, ranks, strict=True)]
    if not (is_linked and family.link):
        return family.build(*shaped)
    place = family.place_of(family.link.argument)
    linked, shaped[place] = shaped[place], None
    return family.build(*shaped, linked=linked)


def _without_leading_ones(array: AnyArray, rank: int) -> AnyArray:
    """A distribution does less work for one number than for an array."""
    loop_axes = array.ndim - rank
    ones = next((axis for axis in range(loop_axes) if array.shape[axis] != 1), loop_axes)
    return array.reshape(array.shape[ones:])


def screened(
    family: Family, arguments: Sequence[Value], constants_too: bool = False
) -> tuple[list[Value], Symbol | None]:
    """The scalar arguments with harmless values in place of invalid ones, and where all of them were valid.

    A density that is thrown away there then has a finite gradient with respect to its other arguments.
    """
    safe = list(arguments)
    verdicts = []
    for place, title in enumerate(family.arguments):
        symbol = arguments[place].symbol
        if (constants_too or symbol.constant is None) and _may_be_invalid(family, title, symbol):
            is_valid = apply(_is_valid, [symbol], symbol.shape, family.name, title)
            safe[place] = Value(apply(_harmless_unless, [symbol, is_valid], symbol.shape))
            verdicts.append(is_valid)
    if not verdicts:
        return safe, None
    return safe, apply(_all_hold, verdicts, np.broadcast_shapes(*(verdict.shape for verdict in verdicts)))


def _may_be_invalid(family: Family, title: str, argument: Symbol) -> bool:
    """For a scalar argument, by what is known of its range."""
    domain = family.arguments[title]
    within = argument.range
    if domain.event_ndim:
        return False
    if within.may_be_invalid:
        return True
    is_linked = family.link and family.link.argument == title and on_link_scale(family.link.scale, argument)
    if domain.holds is None or is_linked:
        return False
    ends = np.clip([within.low, within.high], -_HUGE, _HUGE)
    if not within.has_atoms:  # then the ends themselves are never met
        ends = np.nextafter(ends, ends[::-1])
    return not np.all(domain.holds(ends))


def _is_valid(name: str, title: str, array: AnyArray) -> AnyArray:
    holds = FAMILIES[name].arguments[title].holds
    is_finite = namespace(array).isfinite(array)
    return is_finite & holds(array) if holds else is_finite


def _harmless_unless(array: AnyArray, is_valid: AnyArray) -> AnyArray:
    return namespace(array, is_valid).where(is_valid, array, 1.0)  # 1 is in every scalar domain


def _all_hold(*verdicts: AnyArray) -> AnyArray:
    return functools.reduce(operator.and_, verdicts)


def limited(distribution: Symbol, bounds: Bounds, is_renormalised: bool) -> Symbol:
    """The distribution between its bounds, if it has any."""
    present = [bound.symbol for bound in bounds if bound]
    if not present:
        return distribution
    return construct(_limit, [distribution, *present], is_renormalised, sides_of(bounds))


def sides_of(bounds: Bounds) -> tuple[bool, bool]:
    return bounds[0] is not None, bounds[1] is not None


def both_sides(sides: tuple[bool, bool], bounds: Sequence[AnyArray]) -> tuple[AnyArray | None, AnyArray | None]:
    """The lower and the upper bound, from those that are present."""
    has_lower, has_upper = sides
    return bounds[0] if has_lower else None, bounds[-1] if has_upper else None


def _limit(is_renormalised: bool, sides: tuple[bool, bool], base: Distribution, *bounds: AnyArray) -> Distribution:
    lower, upper = both_sides(sides, [_without_leading_ones(bound, 0) for bound in bounds])
    return (Truncated if is_renormalised else Restricted)(base, lower, upper)


def expanded(distribution: Symbol, shape: Shape) -> Symbol:
    """The distribution, repeated to fill a shape. That travels as an array, of which a scan can take one step."""
    return construct(_expand, [distribution, defer(jnp.zeros, [], shape, shape)])


def _expand(distribution: Distribution, like: AnyArray) -> Distribution:
    return distribution.expand(like.shape)


def density_function(kind: str, family: Family, point: Value, arguments: Sequence[Value]) -> Value:
    """A function such as dnorm, pnorm, qnorm or logdensity.norm. It is invalid where its arguments are."""
    event = event_of(family, arguments)
    if len(point.event) > len(event):
        raise Misfit(
            f"This function takes {values.describe(event)} at a time, but is given {values.describe(point.event)}."
        )
    values.refuse_ragged("This function", point)
    leading = np.broadcast_shapes(*(value.leading for value in (point, *arguments)))
    points = selection.broadcast(values.with_rank(point, len(event)).symbol, leading + event)
    safe, is_valid = screened(family, arguments, constants_too=True)
    distribution = distribution_symbol(family, safe)
    verdict = [is_valid] if is_valid else []
    if all(value.constant is not None for value in (point, *arguments)):
        built = _build(*distribution.options, *(part.constant for part in distribution.inputs))
        result = np.asarray(_evaluate(kind, built, points.constant, *(part.constant for part in verdict)))
        has_missing = any(np.isnan(value.constant).any() for value in (point, *arguments))
        return Value(constant(result, has_invalid_cells=np.isnan(result).any() and not has_missing))
    within = _FUNCTION_RANGES.get(kind, Range())._replace(may_be_invalid=True)
    return Value(defer(_evaluate, [distribution, points, *verdict], leading, kind, within=within))


def _evaluate(kind: str, distribution: Distribution, point: AnyArray, is_valid: AnyArray = np.True_) -> jax.Array:
    point = jnp.asarray(point)
    event_axes = tuple(range(-distribution.event_ndim, 0))
    is_valid = is_valid & distribution.has_valid_arguments() & (point == point).all(event_axes)
    if kind == "q":
        return jnp.where(is_valid & (point >= 0) & (point <= 1), _quantile(distribution, point), jnp.nan)
    log_result = distribution.log_cdf(point) if kind == "p" else distribution.log_prob(point)
    return jnp.where(is_valid, log_result if kind == "logdensity" else jnp.exp(log_result), jnp.nan)


def _quantile(distribution: Distribution, share: jax.Array) -> jax.Array:
    whole = Truncated(distribution)
    fixed_share = jax.lax.stop_gradient(share)
    root = jax.lax.stop_gradient(whole.quantile(fixed_share, 1 - fixed_share))
    if whole.support.is_discrete or not is_traced(root, share, distribution.arguments):
        return root
    # One Newton step from the answer leaves it as it is, and has the right gradient.
    slope = jax.lax.stop_gradient(jnp.maximum(jnp.exp(distribution.log_prob(root)), np.finfo(float).tiny))
    return root - (jnp.exp(distribution.log_cdf(root)) - share) / slope
