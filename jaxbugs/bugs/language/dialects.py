"""Where JAGS and OpenBUGS read the same text differently."""

import functools
from dataclasses import replace

from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.bugs.language.syntax import Call, Expression, Tree, map_children, rewritten

DIALECTS = ("jags", "openbugs")

_ARITHMETIC = ("+", "-", "*", "/")
_DIFFERENCES = {
    "trunc": "trunc() rounds towards zero in JAGS, and down in OpenBUGS.",
    "dhyper": "dhyper takes (n1, n2, m1, psi) in JAGS, and (n, m, N, psi) in OpenBUGS.",
}
_OPENBUGS_MEANINGS = {"trunc": "floor", "equals": "nearly"}
# Beside the distributions, whose entries say so themselves.
_ONLY_IN = {
    "jags": {
        *("var block", "data block", "=", "^", "%*%", "==", "!=", "<", ">", "<=", ">=", "&&", "||", "!"),
        *("ifelse", "length", "dim", "rep", "c"),
    },
    "openbugs": {"C()", "ranked"},
}


def evident_dialect(tree: Tree) -> str | None:
    """The one dialect that has all of the model's syntax, if only one does."""
    by_syntax = {dialect for dialect, marks in _ONLY_IN.items() if marks & tree.marks}
    by_family = {FAMILIES[mark].dialect for mark in tree.marks if mark in FAMILIES}
    shown = (by_syntax | by_family) - {None}
    return shown.pop() if len(shown) == 1 else None


@functools.lru_cache(maxsize=64)
def ambiguity(tree: Tree) -> str | None:
    """The first thing whose meaning depends on the dialect, as a warning."""
    for part in (part for statement in tree.statements for part in statement.expressions()):
        if isinstance(part, Call) and part.function in _ARITHMETIC and _split_range(part):
            return f"{part.place}: JAGS reads a:b-1 as (a:b)-1, and OpenBUGS as a:(b-1)."
        if isinstance(part, Call) and part.function in _DIFFERENCES:
            return f"{part.place}: {_DIFFERENCES[part.function]}"
    return None


@functools.lru_cache(maxsize=64)
def as_openbugs(tree: Tree) -> Tree:
    """The tree that means in JAGS what this one means in OpenBUGS."""
    return rewritten(tree, _rewrite)


def _rewrite(part: Expression) -> Expression:
    if not isinstance(part, Call):
        return map_children(part, _rewrite)
    ends = _split_range(part)
    if ends:
        return replace(part, function=":", arguments=tuple(map(_rewrite, ends)))
    arguments = tuple(map(_rewrite, part.arguments))
    if part.function == "dhyper" and len(arguments) == 4:
        marked, drawn, total, odds = arguments
        unmarked = Call("-", (total, marked), part.place)
        arguments = marked, unmarked, drawn, odds
    return replace(part, function=_OPENBUGS_MEANINGS.get(part.function, part.function), arguments=arguments)


def _split_range(part: Expression) -> tuple[Expression, Expression] | None:
    """What stands on each side of a colon that no brackets set apart."""
    if not isinstance(part, Call):
        return None
    if part.function == ":":
        return part.arguments[0], part.arguments[1]
    if part.function not in _ARITHMETIC:
        return None
    left, right = part.arguments
    left_ends, right_ends = (
        None if getattr(side, "is_bracketed", True) else _split_range(side) for side in (left, right)
    )
    if left_ends:
        return left_ends[0], replace(part, arguments=(left_ends[1], right))
    if right_ends:
        return replace(part, arguments=(left, right_ends[0])), right_ends[1]
    return None
