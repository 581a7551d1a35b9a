"""The grammar of random statements: an array is cut into pieces, and each piece gets loops and a right side."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oracles.programs.expressions import Draft, Expressions, Kind, Variable
from oracles.programs.scopes import Index, Scope, Span

_COUNTERS = "ijk"


class Piece(NamedTuple):
    """The loops and the left side of one statement."""

    scope: Scope
    indices: list[Index]

    def left_side(self, name: str, *slices: str) -> str:
        indices = [*(index.text for index in self.indices), *slices]
        return f"{name}[{', '.join(indices)}]" if indices else name


def _whole(draft: Draft, shape: tuple[int, ...]) -> Piece:
    """Loops in any order over all the cells, which they may visit backwards, shifted or shuffled."""
    axes = draft.random.sample(range(len(shape)), len(shape)) if draft.chance(0.3) else range(len(shape))
    scope = Scope()
    shifts = {}
    for axis in axes:
        if shape[axis] == 1 and draft.chance(0.4):
            continue
        shifts[axis] = int(draft.chance(0.12))
        span = Expressions(draft, scope).fixed_span(shape[axis]).plus(shifts[axis])
        scope = scope.within(_COUNTERS[axis], span)
    indices = []
    for axis, size in enumerate(shape):
        index = scope.counter(_COUNTERS[axis]).plus(-shifts[axis]) if axis in shifts else scope.constant(1)
        if draft.chance(0.08):
            index = index.mirrored(size)
        elif draft.chance(0.06):
            order = np.array(draft.random.sample(range(1, size + 1), size))
            index = Index(f"{draft.add_data('g', order)}[{index.text}]", order[index.values - 1])
        indices.append(index)
    return Piece(scope, indices)


def _along(outer: Piece, axis: int, span: Span, shift: int = 0) -> Piece:
    """With a loop over part of one more axis. Its counter is the index less `shift`."""
    scope = outer.scope.within("t", span.plus(-shift))
    turns = np.maximum(span.lengths, 0)
    indices = [Index(index.text, np.repeat(index.values, turns)) for index in outer.indices]
    indices.insert(axis, scope.counter("t").plus(shift))
    return Piece(scope, indices)


def _at(outer: Piece, axis: int, index: Index) -> Piece:
    return Piece(outer.scope, [*outer.indices[:axis], index, *outer.indices[axis:]])


def _reads_of_earlier(
    expressions: Expressions, variable: Variable, piece: Piece, axis: int, step: int
) -> Callable[[], str]:
    """A writer of reads of the cells that lie before this one along `axis`, going by `step`."""
    draft = expressions.draft
    size = variable.shape[axis]
    previous = piece.indices[axis].plus(-step)
    so_far = f"1:{previous.text}" if step > 0 else f"{previous.text}:{size}"
    two_back = f"max({previous.text} - 1, 1)" if step > 0 else f"min({previous.text} + 1, {size})"

    def read() -> str:
        indices = [index.text for index in piece.indices]
        for other, length in enumerate(variable.shape):
            if other != axis and draft.chance(0.15):
                indices[other] = expressions.index(length).text
        indices[axis] = draft.pick((6, previous.text), (1, two_back), (1.5, so_far))
        cell = f"{variable.name}[{', '.join(indices)}]"
        if indices[axis] != so_far:
            return cell
        # These keep every kind of value in its range.
        return f"{draft.random.choice(['min', 'max', 'mean' if variable.kind == 'real' else 'max'])}({cell})"

    return read


def define(draft: Draft, variable: Variable, right_side: Callable[[Expressions], str], recurs: float) -> None:
    """Write statements for all of a variable's cells. `recurs` is the chance that they read each other."""

    def write(piece: Piece, step: int = 0) -> None:
        expressions = Expressions(draft, piece.scope)
        if step:
            expressions.earlier = (variable.kind, _reads_of_earlier(expressions, variable, piece, axis, step))
        draft.statements.append(piece.scope.around(f"{piece.left_side(variable.name)} {right_side(expressions)}"))

    is_recurrence = draft.chance(recurs)
    if not variable.shape or not (is_recurrence or draft.chance(0.25)):
        write(_whole(draft, variable.shape))
        return
    axis = draft.random.randrange(len(variable.shape))
    size = variable.shape[axis]
    outer = _whole(draft, variable.shape[:axis] + variable.shape[axis + 1 :])
    around = Expressions(draft, outer.scope)
    one, last = outer.scope.constant(1), around.size(size)
    cut = around.index(size)
    if is_recurrence and draft.chance(0.2):
        write(_at(outer, axis, last))
        write(_along(outer, axis, Span(one, last.plus(-1))), step=-1)
    elif is_recurrence and draft.chance(0.7):
        write(_at(outer, axis, one))
        write(_along(outer, axis, Span(one.plus(1), last), shift=int(draft.chance(0.3))), step=1)
    elif draft.chance(0.25):
        write(_along(outer, axis, Span(one, cut.plus(-1))))
        write(_at(outer, axis, cut))
        write(_along(outer, axis, Span(cut.plus(1), last)), step=int(is_recurrence))
    else:
        write(_along(outer, axis, Span(one, cut)))
        write(_along(outer, axis, Span(cut.plus(1), last)), step=int(is_recurrence))


def define_by_rows(draft: Draft, variable: Variable, right_side: Callable[[Expressions, Span], str]) -> None:
    """Write a statement with a slice on its left. Where that leaves part of a row, the rest is 0."""
    size = variable.shape[-1]
    outer = _whole(draft, variable.shape[:-1])
    expressions = Expressions(draft, outer.scope)
    is_whole = variable.kind not in ("real", "count") or draft.chance(0.5)
    span = expressions.fixed_span(size) if is_whole else expressions.span(size, shortest=min(size, 2))
    draft.statements.append(
        outer.scope.around(f"{outer.left_side(variable.name, span.text)} {right_side(expressions, span)}")
    )
    if is_whole:
        return
    for rest in (Span(outer.scope.constant(1), span.first.plus(-1)), Span(span.last.plus(1), expressions.size(size))):
        piece = _along(outer, len(outer.indices), rest)
        if piece.scope.turns:
            draft.statements.append(piece.scope.around(f"{piece.left_side(variable.name)} <- 0"))


def define_in_data_block(draft: Draft, variable: Variable) -> str:
    piece = _whole(draft, variable.shape)
    value = Expressions(draft, piece.scope, only_data=True).scalar(variable.kind, 2)
    return piece.scope.around(f"{piece.left_side(variable.name)} <- {value}")


def _truncation(expressions: Expressions, kind: Kind) -> str:
    """Limits that leave some mass, or nothing."""
    draft = expressions.draft
    if not draft.chance(0.12):
        return ""
    lower, upper = {"real": ("-0.5", "1.5"), "positive": ("0.2", "3"), "probability": ("0.1", "0.9")}.get(
        kind, ("1", "4")
    )
    if kind == "real" and draft.chance(0.4):
        lower = f"-{expressions.scalar('positive', 0)}"
    if kind in ("real", "positive") and draft.chance(0.3):
        upper = f"1 + {expressions.scalar('positive', 0)}"
    return draft.random.choice([f" T({lower}, )", f" T(, {upper})", f" T({lower}, {upper})"])


def distribution(expressions: Expressions, variable: Variable, depth: int, largest: float = math.inf) -> str:
    """A right side for one stochastic cell. A count stays at or below `largest`."""
    draft = expressions.draft

    def main(kind: Kind) -> str:
        return expressions.scalar(kind, depth)

    def minor(kind: Kind = "positive") -> str:
        return expressions.scalar(kind, int(depth > 0 and draft.chance(0.3)))

    def switched(kind: Kind) -> str:
        """It may be exactly 0, as where a site is not occupied."""
        has_flags = any(other.kind == "binary" and not other.is_data for other in draft.variables)
        if (has_flags or expressions.earlier) and draft.chance(0.5):
            return f"{expressions.scalar('binary', 0)} * {main(kind)}"
        return main(kind)

    def weights() -> str:
        span = expressions.span(variable.categories, shortest=1 if draft.chance(0.2) else 2)
        return expressions.vector("positive", span, min(depth, 1))

    if variable.kind == "binary":
        return f"dbern({switched('probability')})"
    if variable.kind == "category":
        return f"dcat({weights()})"
    if variable.kind == "count" and largest < math.inf:
        return draft.pick(
            (2, lambda: f"dbin({switched('probability')}, {largest})"),
            (1, lambda: f"dbin({main('probability')}, min({minor('count')}, {largest}))"),
            (1, lambda: f"dpois({main('positive')}) T({draft.random.choice(['', '1'])}, {largest})"),
        )()
    if variable.kind == "count" and draft.chance(0.6):
        return draft.pick(
            (1, lambda: f"dpois({switched('positive')})"),
            (1, lambda: f"dbin({switched('probability')}, {minor('count')})"),
        )()
    families = {
        "real": [
            (8, lambda: f"dnorm({main('real')}, {minor()})"),
            (0.5, lambda: f"dt({main('real')}, {minor()}, 4)"),
            (0.7, lambda: f"dlogis({main('real')}, {minor()})"),
            (0.7, lambda: f"ddexp({main('real')}, {minor()})"),
        ],
        "positive": [
            (2, lambda: f"dgamma(1 + {minor()}, {main('positive')})"),
            (2, lambda: f"dlnorm({main('real')}, 2 + {minor()})"),
            (1, lambda: f"dexp({main('positive')})"),
            (0.7, lambda: f"dweib(1 + {minor()}, {main('positive')})"),
            (0.3, lambda: f"dchisqr(2 + {minor()})"),
        ],
        "probability": [(1, lambda: f"dbeta(1 + {main('positive')}, 1 + {minor()})")],
        "count": [
            (2, lambda: f"dpois({main('positive')})"),
            (1, lambda: f"dbin({main('probability')}, 5)"),
            (1, lambda: f"dnegbin({main('probability')}, {minor()})"),
        ],
    }
    if variable.kind != "count" and draft.chance(0.5 if variable.kind == "probability" else 0.15):
        return {
            "real": lambda: draft.random.choice([f"dunif(-1, {minor()})", "dnorm(0.5, 1) I(-1, )"]),
            "positive": lambda: draft.random.choice([f"dunif(0.2, 1 + {minor()})", f"dpar(4, {minor()})"]),
            "probability": lambda: draft.random.choice(["dunif(0, 1)", f"dunif(0, {minor('probability')})"]),
        }[variable.kind]()
    return draft.pick(*families[variable.kind])() + _truncation(expressions, variable.kind)


def multivariate(expressions: Expressions, span: Span, kind: Kind) -> str:
    """A right side for a stochastic vector as long as `span`."""
    if kind == "count":
        weights = expressions.vector(expressions.choice(["positive", "probability"]), span, 2)
        return f"dmulti({weights}, 1 + {expressions.scalar('count', 0)})"
    if kind == "probability":
        return f"ddirch(1 + {expressions.vector('positive', span, 1)})"
    arguments = f"{expressions.vector('real', span, 1)}, {expressions.definite(span)}"
    return expressions.draft.pick(
        (3, f"dmnorm({arguments})"), (1, f"dmnorm.vcov({arguments})"), (1, f"dmt({arguments}, 5)")
    )
