"""Finds an argument on the scale of its link, so that a density need not undo an exponential."""

import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.symbolic import selection
from jaxbugs.bugs.symbolic.guards import function_called
from jaxbugs.bugs.symbolic.symbols import Symbol, apply
from jaxbugs.bugs.symbolic.values import call_on_cells
from jaxbugs.model.distributions.real_line import Normal
from jaxbugs.model.special import log1mexp, namespace

_DEPTH = 12  # steps back in which a link is sought
_INVERSE_LINKS = {"log": "exp", "logit": "ilogit"}


def _probit_to_logit(x: AnyArray) -> AnyArray:
    return Normal().log_cdf(x) - Normal().log_sf(x)


def _cloglog_to_logit(x: AnyArray) -> AnyArray:
    hazard = namespace(x).exp(x)
    return hazard + log1mexp(-hazard)


_TO_LOGIT = {"phi": _probit_to_logit, "icloglog": _cloglog_to_logit}


def on_link_scale(scale: str, symbol: Symbol, depth: int = _DEPTH) -> Symbol | None:
    """The log or the logit of a symbol, if its definition shows it."""
    if depth == 0 or symbol.operation is None or not symbol.inputs:
        return None
    first, *rest = symbol.inputs
    if symbol.operation in selection.REARRANGEMENTS:
        inner = on_link_scale(scale, first, depth - 1)
        return inner and selection.rearrange(symbol.operation, [inner, *rest], symbol.shape, *symbol.options)
    function = function_called(symbol)
    if function == _INVERSE_LINKS[scale]:
        return first
    if scale == "logit" and function in _TO_LOGIT:
        return apply(_TO_LOGIT[function], [first], symbol.shape)
    if scale == "logit" or symbol.range.may_be_invalid:  # a zero absorbs an invalid factor, but its log does not
        return None
    if function in ("^", "pow") and rest[0].constant is not None:
        log_base = on_link_scale(scale, first, depth - 1)
        return log_base and call_on_cells("*", log_base, rest[0])
    if function in ("*", "/"):
        log_first, log_second = (_log_of_factor(factor, depth - 1) for factor in symbol.inputs)
        if log_first and log_second:
            return call_on_cells("+" if function == "*" else "-", log_first, log_second)
    return None


def _log_of_factor(factor: Symbol, depth: int) -> Symbol | None:
    if factor.constant is None:
        return on_link_scale("log", factor, depth)
    return None if np.any(factor.constant < 0) else call_on_cells("log", factor)
