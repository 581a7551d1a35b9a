"""Every function that a model may call, by its name."""

import functools
from collections.abc import Callable, Sequence

from jaxbugs.bugs.language import families, functions
from jaxbugs.bugs.language.distributions import Misfit
from jaxbugs.bugs.symbolic import values
from jaxbugs.bugs.symbolic.densities import density_function, shaped_arguments
from jaxbugs.bugs.symbolic.values import Value
from jaxbugs.errors import unknown_name


def _ranked(vector: Value, place: Value) -> Value:
    return values.take(values.with_rank(values.of_arrays("sort", vector), 1), place)


def _rank(vector: Value, place: Value | None = None) -> Value:
    """With a place it is OpenBUGS's: how many values are no larger than that one."""
    if place is None:
        return values.of_arrays("rank", vector)
    own = values.take(values.with_rank(vector, 1), place)
    return values.reduce("sum", values.elementwise("<=", vector, own))


def _add(*terms: Value) -> Value:
    return functools.reduce(functools.partial(values.elementwise, "+"), terms)


_COMPOSED: dict[str, Callable[..., Value]] = {
    "mean": values.mean,
    "sd": values.sd,
    "length": values.length,
    "dim": values.dimensions,
    "c": values.join,
    "inprod": values.inner_product,
    "rank": _rank,
    "ranked": _ranked,
    "dsum": _add,
}
_ARITIES: dict[str, Sequence[int]] = {
    **{name: (function.arity,) for name, function in functions.ELEMENTWISE.items()},
    **{name: (len(function.ranks),) for name, function in functions.OF_ARRAYS.items()},
    **dict.fromkeys((*functions.REDUCTIONS, "c", "dsum"), range(1, 1000)),
    **dict.fromkeys(("mean", "sd", "length", "dim"), (1,)),
    **dict.fromkeys((":", "rep", "ranked"), (2,)),
    "rank": (1, 2),
}
_UNSUPPORTED = {
    "cut": "cut() is not supported, since it defines no posterior. Fit the two parts one after the other.",
    "if": "BUGS has no if. Use ifelse() or step().",
}


def require_arity(name: str, count: int) -> None:
    """Refuse an unknown function, or a wrong number of arguments."""
    if name in _ARITIES:
        if count not in _ARITIES[name]:
            raise Misfit(f"{name} cannot take {count} arguments. It takes {_ARITIES[name][0]}.")
    elif name in _UNSUPPORTED:
        raise Misfit(_UNSUPPORTED[name])
    elif not families.function_of(name):
        raise Misfit(str(unknown_name("function", name, [known for known in _ARITIES if known.isalpha()])))
    elif not count:
        raise Misfit(f"{name} takes a value, and then the arguments of its distribution.")


def call(name: str, operands: Sequence[Value], limit: int) -> Value:
    """`limit` is the most values that the result may have in one instance."""
    if name in _COMPOSED:
        return _COMPOSED[name](*operands)
    if name in functions.ELEMENTWISE:
        return values.elementwise(name, *operands)
    if name in functions.OF_ARRAYS:
        return values.of_arrays(name, *operands)
    if name in functions.REDUCTIONS:
        return values.reduce(name, *operands)
    if name == "rep":
        return values.repeat(operands[0], operands[1], limit)
    of_family = families.function_of(name)
    assert of_family is not None
    kind, family = of_family
    point, *arguments = operands
    return density_function(kind, family, point, shaped_arguments(family, arguments))
