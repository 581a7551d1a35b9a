"""The grammar of random expressions. Each is made for a kind of value, so that it is valid where it stands."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from oracles.programs.scopes import Index, Scope, Span

type Kind = Literal["real", "positive", "probability", "binary", "count", "category"]

LARGEST = 5  # size of an axis
# The kinds of variable that may stand where each kind is wanted.
_SERVES: dict[str, tuple[str, ...]] = {
    "real": ("real", "positive", "probability", "binary", "count", "category"),
    "positive": ("positive", "probability", "category"),
    "probability": ("probability",),
    "binary": ("binary",),
    "count": ("count", "binary", "category"),
    "category": ("category",),
}
_LINKS = {"positive": ["log"], "probability": ["logit", "logit", "probit", "cloglog"]}
# No sum or product of the programs' round numbers comes within rounding of these, so comparisons have no near ties.
_THRESHOLDS = ("0.137131", "0.613717", "1.071319")


class Variable(NamedTuple):
    """An array whose cells all have values."""

    name: str
    kind: Kind
    shape: tuple[int, ...]
    is_data: bool = False
    categories: int = 0  # the largest value of a category


@dataclass
class Draft:
    """A program as it is being written."""

    random: random.Random
    statements: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    unread: list[Variable] = field(default_factory=list)
    names: int = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick[Option](self, *options: tuple[float, Option]) -> Option:
        """One of the options, each of which comes after its weight."""
        weights, choices = zip(*options, strict=True)
        return self.random.choices(choices, weights)[0]

    def new_name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def add_data(self, stem: str, values: Any) -> str:
        name = self.new_name(stem)
        self.data[name] = np.array(values, float)
        return name

    def add_covariate(self, kind: Kind, shape: tuple[int, ...]) -> Variable:
        """Its cells may be all alike, or alike along one axis, or take a few values."""
        levels = {
            "real": [step / 10 for step in range(-15, 16)],
            "positive": [step / 10 for step in range(3, 21)],
            "probability": [step / 20 for step in range(2, 19)],
            "binary": [0, 1],
            "count": [0, 1, 2, 3, 4],
        }[kind]
        levels = self.random.choices(levels, k=self.pick((1, 1), (2, 2), (5, 20)))
        varying = [1 if self.chance(0.15) else size for size in shape]
        values = np.reshape(self.random.choices(levels, k=int(np.prod(varying))), varying)
        variable = Variable(self.add_data("x", np.broadcast_to(values, shape)), kind, shape, is_data=True)
        self.variables.append(variable)
        return variable


class Expressions:
    """Writes expressions for one scope. `depth` bounds the levels of functions that are left."""

    def __init__(self, draft: Draft, scope: Scope, only_data: bool = False) -> None:
        self.draft = draft
        self.scope = scope
        self.only_data = only_data
        self.choice = draft.random.choice
        # In a recurrence, the kind of the array that is being defined, and a writer of reads of its earlier cells.
        self.earlier: tuple[Kind, Callable[[], str]] | None = None

    def _one_of(self, *options: tuple[float, Callable[[], Any]]) -> Any:
        return self.draft.pick(*options)()

    # Indices

    def _counter(self) -> Index:
        return self.scope.counter(self.choice(list(self.scope.counters)))

    def size(self, value: int) -> Index:
        """A constant, written out or taken from the data."""
        if self.draft.chance(0.6):
            return self.scope.constant(value)
        self.draft.data[f"N{value}"] = np.array(float(value))
        return self.scope.constant(value, f"N{value}")

    def looked_up(self, size: int, inner: Sequence[Index]) -> Index:
        """An index from a new table in the data."""
        shape = [int(index.values.max(initial=1)) for index in inner]
        levels = [self.draft.random.randint(1, size)] if self.draft.chance(0.1) else range(1, size + 1)
        table = np.reshape(self.draft.random.choices(levels, k=int(np.prod(shape))), shape)
        name = self.draft.add_data("g", table)
        text = f"{name}[{', '.join(index.text for index in inner)}]"
        return Index(text, table[tuple(index.values - 1 for index in inner)])

    def _combined(self) -> Index:
        left, right = self._counter(), self._counter()
        return self.choice(
            [
                Index(f"({left.text} + {right.text} - 1)", left.values + right.values - 1),
                Index(f"({left.text} - {right.text} + 1)", left.values - right.values + 1),
                Index(f"(2 * {left.text} - 1)", 2 * left.values - 1),
                Index(f"min({left.text}, {right.text}, 2)", np.minimum(np.minimum(left.values, right.values), 2)),
                Index(f"max({left.text} - 1, 1)", np.maximum(left.values - 1, 1)),
            ]
        )

    def index(self, size: int) -> Index:
        """From 1 to `size` at every turn."""
        for _ in range(4 if self.scope.counters else 0):
            index = self._one_of(
                (6, self._counter),
                (1.5, lambda: self._counter().mirrored(size)),
                (2, lambda: self._counter().plus(self.choice([-2, -1, -1, 1, 1, 2]))),
                (1, self._combined),
                (1.2, lambda: self.looked_up(size, [self.index(LARGEST)])),
                (0.3, lambda: self.looked_up(size, [self.index(LARGEST), self.index(LARGEST)])),
                (0.7, lambda: self.size(self.draft.random.randint(1, size))),
            )
            if index.fits(size):
                return index
        return self.scope.constant(self.draft.random.randint(1, size))

    def _any_index(self, size: int) -> str:
        """It may depend on a discrete state or on a parameter."""
        states = [v for v in self._readable() if v.kind == "category" and v.categories <= size]
        if states and self.draft.chance(0.5):
            return self._cell_of(self._favoured(states), is_fixed=self.draft.chance(0.8))
        if size > 1 and self.draft.chance(0.25 if any(v.kind == "binary" for v in self.draft.unread) else 0.03):
            return f"{self.scalar('binary', 1)} + 1"
        return self.index(size).text

    def span(self, size: int, shortest: int = 1, may_be_ragged: bool = True) -> Span:
        """A slice of an axis of this size."""
        one = self.scope.constant(1)
        for _ in range(5):
            moving = self.index(size)
            span = self._one_of(
                (3, lambda: Span(one, moving)),  # noqa: B023
                (2, lambda: Span(moving, self.size(size))),  # noqa: B023
                (1.5, lambda: Span(moving, self.index(size))),  # noqa: B023
                (1, lambda: Span(moving, moving.plus(1))),  # noqa: B023
                (1.5, lambda: Span(one, self.size(size))),
            )
            if span.reach <= size and span.shortest >= shortest and (may_be_ragged or not span.is_ragged):
                return span
        return Span(one, self.size(size))

    # Variables

    def _readable(self) -> list[Variable]:
        return [variable for variable in self.draft.variables if variable.is_data or not self.only_data]

    def _favoured(self, variables: list[Variable]) -> Variable:
        """Those that nothing reads yet come first, so that most nodes have data below them."""
        weights = [8 if v in self.draft.unread else 0.5 if v.is_data else 2 for v in variables]
        variable = self.draft.random.choices(variables, weights)[0]
        if variable in self.draft.unread:
            self.draft.unread.remove(variable)
        return variable

    def _variable(self, kind: Kind, *sizes: int) -> Variable:
        """One whose longest axes have at least these sizes."""

        def is_large(variable: Variable) -> bool:
            pairs = zip(sorted(variable.shape, reverse=True), sorted(sizes, reverse=True), strict=False)
            return len(variable.shape) >= len(sizes) and all(has >= wanted for has, wanted in pairs)

        fitting = [v for v in self._readable() if v.kind in _SERVES[kind] and is_large(v)]
        if fitting and self.draft.chance(0.9):
            return self._favoured(fitting)
        shape = [self.draft.random.randint(size, max(size, LARGEST)) for size in sizes]
        if not shape or self.draft.chance(0.3):
            shape.insert(self.draft.random.randint(0, len(shape)), self.draft.random.randint(1, LARGEST))
        return self.draft.add_covariate(kind, tuple(shape))

    def _cell_of(self, variable: Variable, is_fixed: bool = False) -> str:
        if not variable.shape:
            return variable.name
        indices = [self.index(size).text if is_fixed else self._any_index(size) for size in variable.shape]
        return f"{variable.name}[{', '.join(indices)}]"

    def _placed(self, span: Span, size: int) -> str:
        """A slice as long as `span`, somewhere on an axis of this size."""
        if span.reach == size and span.shortest == size and self.draft.chance(0.6):
            return ""
        least = 1 - int(span.first.values.min(initial=1))
        shift = self.draft.random.randint(least, size - span.reach) if self.draft.chance(0.3) else 0
        if self.draft.chance(0.1):
            return Span(span.last.mirrored(size), span.first.mirrored(size)).text
        if span.shortest == span.reach > 1 and self.draft.chance(0.1):
            picks = [self.draft.random.randint(1, size) for _ in range(span.reach)]
            return f"{self.draft.add_data('g', picks)}[]"
        return span.plus(shift).text

    def _slice(self, kind: Kind, *spans: Span) -> str:
        """A variable with one slice for each span, in some order."""
        variable = self._variable(kind, *(span.reach for span in spans))
        free = list(range(len(variable.shape)))
        indices = {}
        for span in sorted(spans, key=lambda span: -span.reach):
            axis = self.choice([axis for axis in free if variable.shape[axis] >= span.reach])
            indices[axis] = self._placed(span, variable.shape[axis])
            free.remove(axis)
        for axis in free:
            indices[axis] = self._any_index(variable.shape[axis])
        if not any(indices.values()) and self.draft.chance(0.5):
            return variable.name
        return f"{variable.name}[{', '.join(indices[axis] for axis in sorted(indices))}]"

    def _reach(self, kind: Kind) -> int:
        """The length of an axis that is worth slicing."""
        lengths = [max(v.shape) for v in self._readable() if v.kind in _SERVES[kind] and v.shape and not v.is_data]
        return self.choice(lengths or [2, 3, 4])

    # Vectors and matrices

    def vector(self, kind: Kind, span: Span, depth: int) -> str:
        """As long as `span` at every turn. JAGS applies no inverse link to a vector."""
        if depth <= 0 or kind not in ("real", "positive", "probability"):
            return self._slice(kind, span)

        def part(wanted: Kind = kind) -> str:
            return self.vector(wanted, span, depth - 1)

        def either(wanted: Kind = kind) -> str:
            return part(wanted) if self.draft.chance(0.5) else self.scalar(wanted, depth - 1)

        is_plain = not span.is_ragged and self.scope.turns > 0
        length = span.shortest
        options = [
            (4, part),
            (2, lambda: f"({part()} * {either()})"),
            (1, lambda: f"({either()} * {part()})"),
            (0.5 * is_plain, lambda: f"c({', '.join(self.scalar(kind, 0) for _ in range(length))})"),
            (0.3 * is_plain, lambda: f"rep({self.scalar(kind, 0)}, {length})"),
            (0.3 * is_plain, lambda: f"sort({part()} * 0.9)"),
        ]
        if kind == "probability":
            return self._one_of(*options, (2, lambda: f"(1 - {part()} * 0.9)"))
        options += [
            (1.5, lambda: f"({part()} + {either()})"),
            (0.7, lambda: f"({either()} / {part('positive')})"),
            (1, lambda: f"(pow({part('real')}, 2) + 0.5)"),
            (0.4, lambda: f"sqrt({part('positive')})"),
            (0.3, lambda: f"ifelse({part('real')} > {self.choice(_THRESHOLDS)}, {part()}, {either()})"),
            (0.6 * is_plain, lambda: self._matrix_times_vector(kind, length)),
        ]
        if kind == "real":
            options += [
                (1, lambda: f"({either()} - {part()})"),
                (0.6, lambda: f"log({part('positive')})"),
                (0.2 * is_plain, lambda: f"{self.choice(['rank', 'order'])}({self._distinct(length)})"),
            ]
        return self._one_of(*options)

    def fixed_span(self, length: int) -> Span:
        return Span(self.scope.constant(1), self.size(length))

    def _distinct(self, length: int) -> str:
        """A vector with no two values within rounding of each other."""
        offsets = self.draft.add_data("x", [0.001371 * place for place in range(length)])
        return f"{self._slice('real', self.fixed_span(length))} + {offsets}"

    def matrix(self, kind: Kind, rows: int, columns: int) -> str:
        """Both sizes are at least 2."""
        fitting = [v for v in self._readable() if v.kind in _SERVES[kind] and len(v.shape) == 2]
        fitting = [v for v in fitting if v.shape[0] >= rows and v.shape[1] >= columns]
        if self.draft.chance(0.2):
            return f"t({self.matrix(kind, columns, rows)})"
        variable = self._favoured(fitting) if fitting else self.draft.add_covariate(kind, (rows, columns))
        slices = map(self._placed, [self.fixed_span(rows), self.fixed_span(columns)], variable.shape)
        text = f"{variable.name}[{', '.join(slices)}]"
        return f"({text} * {self.scalar(kind, 0)})" if self.draft.chance(0.4) else text

    def _matrix_times_vector(self, kind: Kind, length: int) -> str:
        if length == 1:
            return self.scalar(kind, 0)
        inner = self.choice([2, 3])
        vector = self.vector(kind, self.fixed_span(inner), 0)
        if self.draft.chance(0.5):
            return f"({self.matrix(kind, length, inner)} %*% {vector})"
        return f"({vector} %*% {self.matrix(kind, inner, length)})"

    def definite(self, span: Span) -> str:
        """A positive definite matrix, with a side as long as `span`."""
        size = max(span.reach, 2)
        lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
        name = self.draft.add_data("R", self.choice([0.0, 0.3, -0.5]) ** lags)
        self.draft.data[name] += 0.0  # no negative zeros
        base = f"{name}[{span.text}, {span.text}]"
        is_plain = not span.is_ragged and span.shortest > 1 and self.scope.turns > 0

        def with_square() -> str:
            factor = self.matrix("real", span.shortest, 2)
            return f"({base} + {factor} %*% t({factor}))"

        return self._one_of(
            (1, lambda: base),
            (2, lambda: f"({base} * {self.scalar('positive', 0)})"),
            (1 * is_plain, with_square),
            (0.7 * is_plain, lambda: f"inverse({self.definite(span)})"),
        )

    # Numbers

    def _reduction(self, kind: Kind, depth: int) -> str:
        names = {"real": ["sum", "sum", "prod", "mean", "min", "max", "sd", "inprod"], "count": ["sum", "sum", "max"]}
        names["positive"] = ["sum", "prod", "mean", "min", "max", "inprod"]
        names["probability"] = ["prod", "prod", "mean", "min", "max"]
        names["binary"] = ["prod", "min", "max"]
        name = self.choice(names[kind])
        span = self.span(max(self._reach(kind), 2 if name == "sd" else 1), shortest=2 if name == "sd" else 1)
        if name == "inprod":
            return f"inprod({self.vector(kind, span, depth)}, {self.vector(kind, span, depth - 1)})"
        if name != "sd" and self.draft.chance(0.15):
            return f"{name}({self._slice(kind, span, self.span(self.choice([2, 3])))})"
        if name not in ("sd", "mean") and self.draft.chance(0.15):
            return f"{name}({self.vector(kind, span, depth)}, {self.scalar(kind, depth - 1)})"
        return f"{name}({self.vector(kind, span, depth)})"

    def _leaf(self, kind: Kind) -> str:
        if self.earlier and self.earlier[0] in _SERVES[kind] and self.draft.chance(0.6):
            return self.earlier[1]()
        has_nodes = any(v.kind in _SERVES[kind] and not v.is_data for v in self._readable())
        if not has_nodes and kind in _LINKS and self.draft.chance(0.6):
            return f"{'exp' if kind == 'positive' else 'ilogit'}({self._leaf('real')})"
        if self.draft.chance(0.88):
            return self._cell_of(self._variable(kind))
        if kind in ("real", "positive", "count") and self.scope.counters and self.draft.chance(0.4):
            return self._counter().text
        numbers = {"real": ["0", "1", "0.5", "(-1)", "2"], "positive": ["1", "0.5", "2"], "binary": ["0", "1"]}
        return self.choice((numbers | {"probability": ["0.5", "0.3"], "count": ["1", "2", "3"]})[kind])

    def _named(self, kind: Kind, depth: int) -> str:
        """A new node with a cell for each turn, which may have a link on its left."""
        counters = list(self.scope.counters)
        self.draft.random.shuffle(counters)
        cell = self.draft.new_name("m") + (f"[{', '.join(counters)}]" if counters else "")
        if kind in _LINKS and self.draft.chance(0.6):
            statement = f"{self.choice(_LINKS[kind])}({cell}) <- {self.scalar('real', depth - 1)}"
        else:
            statement = f"{cell} <- {self.scalar(kind, depth)}"
        self.draft.statements.append(self.scope.around(statement))
        return cell

    def _guarded(self, depth: int) -> str:
        """A part that is invalid only where it is not used."""
        flag = self.scalar("binary", 0)
        value = self.scalar("real", depth)
        threshold = self.choice(_THRESHOLDS)
        return self._one_of(
            (2, lambda: f"({flag} * log({flag} * {self.scalar('positive', 0)}))"),
            (1, lambda: f"ifelse({flag}, log({flag} * {self.scalar('positive', 0)}), {value})"),
            (1, lambda: f"ifelse({value} > {threshold}, {self.choice(['sqrt', 'log'])}({value} - {threshold}), 1)"),
        )

    def scalar(self, kind: Kind, depth: int) -> str:
        if depth <= 0:
            return self._leaf(kind)

        def part(wanted: Kind = kind) -> str:
            return self.scalar(wanted, depth - 1)

        shared = [
            (3, part),
            (3 if kind != "binary" else 1, lambda: self._reduction(kind, depth - 1)),
            (0 if self.only_data else 1.5, lambda: self._named(kind, depth)),
            (1.5, lambda: f"({part()} * {part()})"),
            (0.6, lambda: f"ifelse({part('binary')}, {part()}, {part()})"),
            (0.3, lambda: f"{self.choice(['min', 'max'])}({part()}, {part()})"),
        ]
        own = {
            "real": self._real_forms,
            "positive": self._positive_forms,
            "probability": self._probability_forms,
            "binary": self._binary_forms,
            "count": self._count_forms,
        }[kind]
        return self._one_of(*shared, *own(part))

    def _linear(self) -> str:
        """A long linear predictor, which the compiler turns into a product of matrices."""
        text = self._leaf("real")
        for _ in range(self.draft.random.randint(2, 4)):
            covariate = Expressions(self.draft, self.scope, only_data=True).scalar("real", 0)
            factors = self.draft.random.sample([self._leaf("real"), covariate], 2)
            text += f" {self.choice('++-')} {' * '.join(factors)}"
        return f"({text})"

    def _real_forms(self, part: Callable[..., str]) -> list[tuple[float, Callable[[], str]]]:
        def interpolated() -> str:
            knots = self.draft.add_data("x", [-1.0371, 0.2137, 1.3171])
            return f"interp.lin({part()}, {knots}, {self.vector('real', self.fixed_span(3), 0)})"

        def quadratic() -> str:
            span = self.fixed_span(self.choice([2, 3]))
            return f"({self.vector('real', span, 0)} %*% {self.definite(span)} %*% {self.vector('real', span, 0)})"

        return [
            (3, lambda: f"({part()} {self.choice('+-')} {part()})"),
            (1, self._linear),
            (0.6, lambda: f"({part()} / {part('positive')})"),
            (0.4, lambda: f"(-{part()})"),
            (0.4, lambda: f"({part()}^{self.choice('0123')})"),
            (0.8, lambda: f"{self.choice(['tanh', 'sin', 'cos', 'abs', 'arctan', 'arcsinh'])}({part()})"),
            (0.6, lambda: f"{self.choice(['log', 'log', 'loggam', 'logfact'])}({part('positive')})"),
            (0.4, lambda: f"{self.choice(['logit', 'probit', 'cloglog'])}({part('probability')})"),
            (0.2, lambda: f"{self.choice(['round', 'trunc'])}({part()} + {self.choice(_THRESHOLDS)})"),
            (0.2, lambda: f"logdet({self.definite(self.fixed_span(self.choice([2, 3])))})"),
            (0.2, interpolated),
            (0.2, quadratic),
            (0.3, lambda: self._guarded(0)),
        ]

    def _positive_forms(self, part: Callable[..., str]) -> list[tuple[float, Callable[[], str]]]:
        return [
            (2.5, lambda: f"exp({part('real')})"),
            (1, lambda: f"({part()} + {part()})"),
            (0.7, lambda: f"({part()} / {part()})"),
            (0.5, lambda: f"(0.5 + {part('count')})"),
            (0.5, lambda: f"(abs({part('real')}) + 0.5)"),
            (0.5, lambda: f"pow({part()}, {self.choice(['-2', '0.5', self._leaf('real')])})"),
            (0.3, lambda: f"sqrt({part()})"),
        ]

    def _probability_forms(self, part: Callable[..., str]) -> list[tuple[float, Callable[[], str]]]:
        def switched() -> str:
            flag = part("binary")
            return f"({flag} * {part()} + (1 - {flag}) * {part()})"

        return [
            (3, lambda: f"{self.choice(['ilogit', 'ilogit', 'ilogit', 'phi', 'icloglog'])}({part('real')})"),
            (1, lambda: f"(1 - {part()})"),
            (0.5, lambda: f"(1 / (1 + {part('positive')}))"),
            (0.5, lambda: f"pow({part()}, {part('positive')})"),
            (1, switched),
        ]

    def _binary_forms(self, part: Callable[..., str]) -> list[tuple[float, Callable[[], str]]]:
        return [
            (2, lambda: f"step({part('real')} - {self.choice(_THRESHOLDS)})"),
            (1, lambda: f"({part('real')} {self.choice(['<', '>', '<=', '>='])} {self.choice(_THRESHOLDS)})"),
            (1, lambda: f"({part('count')} {self.choice(['==', '!=', '<', '>='])} {part('count')})"),
            (0.7, lambda: f"equals({part('count')}, {part('count')})"),
            (0.5, lambda: f"step({part('count')} - {part('count')})"),
            (0.7, lambda: f"({part()} {self.choice(['&&', '||'])} {part()})"),
            (0.3, lambda: f"(!{part()})"),
            (0.7, lambda: f"(1 - {part()})"),
        ]

    def _count_forms(self, part: Callable[..., str]) -> list[tuple[float, Callable[[], str]]]:
        return [
            (2, lambda: f"({part()} + {part()})"),
            (1, lambda: part("binary")),
            (0.3, lambda: f"length({self._slice('real', self.span(self._reach('real'), may_be_ragged=False))})"),
        ]
