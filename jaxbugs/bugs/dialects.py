"""Where JAGS and OpenBUGS read the same text differently."""

from dataclasses import replace
from typing import Any

from jaxbugs.bugs.syntax import Call, Expression, Tree, map_children, rewritten

DIALECTS = ("jags", "openbugs")
_ARITHMETIC = ("+", "-", "*", "/")
_DIFFERENCES = {
    "trunc": "trunc() rounds towards zero in JAGS, and down in OpenBUGS.",
    "dhyper": "dhyper takes (n1, n2, m1, psi) in JAGS, and (n, m, N, psi) in OpenBUGS.",
}
_ONLY_IN = {
    "jags": {
        *("var block", "data block", "=", "^", "%*%", "==", "!=", "<", ">", "<=", ">=", "&&", "||", "!"),
        *("dinterval", "dsum", "dround", "dmnorm.vcov", "dscaled.gamma", "ifelse", "length", "dim", "rep", "c"),
    },
    "openbugs": {"C()", "dflat", "dloglik", "car.normal", "ranked"},
}


def evident_dialect(tree: Tree) -> str | None:
    """The one dialect that has all of the model's syntax, if only one does."""
    shown = [dialect for dialect, marks in _ONLY_IN.items() if marks & tree.marks]
    return shown[0] if len(shown) == 1 else None


def ambiguity(tree: Tree) -> str | None:
    """The first thing whose meaning depends on the dialect, as a warning."""
    for part in (part for statement in tree.statements for part in statement.expressions()):
        if isinstance(part, Call) and part.function in _ARITHMETIC and _split_range(part):
            return f"{part.place}: JAGS reads a:b-1 as (a:b)-1, and OpenBUGS as a:(b-1)."
        if isinstance(part, Call) and part.function in _DIFFERENCES:
            return f"{part.place}: {_DIFFERENCES[part.function]}"
    return None


def as_openbugs(tree: Tree) -> Tree:
    """The tree that means in JAGS what this one means in OpenBUGS."""
    return rewritten(tree, _rewrite)


def _rewrite(part: Any) -> Any:
    if not isinstance(part, Call):
        return map_children(part, _rewrite)
    if ends := _split_range(part):
        return replace(part, function=":", arguments=tuple(map(_rewrite, ends)))
    arguments = tuple(map(_rewrite, part.arguments))
    if part.function == "dhyper" and len(arguments) == 4:
        marked, drawn, total, odds = arguments
        arguments = marked, Call("-", (total, marked), part.place), drawn, odds
    return replace(
        part, function={"trunc": "floor", "equals": "nearly"}.get(part.function, part.function), arguments=arguments
    )


def _split_range(part: Call) -> tuple[Expression, Expression] | None:
    """What stands on each side of a colon that no brackets set apart."""
    if part.function == ":":
        return part.arguments[0], part.arguments[1]
    for side, operand in enumerate(part.arguments if part.function in _ARITHMETIC else ()):
        if isinstance(operand, Call) and not operand.is_bracketed and (ends := _split_range(operand)):
            if side == 0:
                return ends[0], replace(part, arguments=(ends[1], part.arguments[1]))
            return replace(part, arguments=(part.arguments[0], ends[0])), ends[1]
    return None
