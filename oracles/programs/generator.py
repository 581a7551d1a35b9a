"""A seed to a random BUGS program, with data and a state that are simulated from it."""

import itertools
import math
import random
import re
from typing import Any, NamedTuple

import numpy as np

from oracles.densities import Scalar
from oracles.functions import Numbers
from oracles.interpreter import Node, Oracle
from oracles.programs import statements
from oracles.programs.expressions import Draft, Expressions, Kind, Variable
from oracles.programs.scopes import Scope

_MAX_CONFIGURATIONS = 64  # of all the discrete states together, which the interpreter enumerates
_MAX_STATEMENTS = 12
_MAX_VALUE = 200  # of any node. Beyond it, rounding could tell two right answers apart.


class Program(NamedTuple):
    text: str
    data: dict[str, Any]
    state: dict[str, Any]  # every unobserved stochastic cell, with NaN in the others

    def with_arrays(self) -> "Program":
        """For one that was written with lists."""
        return self._replace(
            data={name: np.asarray(values, float) for name, values in self.data.items()},
            state={name: np.asarray(values, float) for name, values in self.state.items()},
        )

    def as_source(self) -> str:
        """Python that makes it again, given `NA = np.nan`."""

        def literal(values: dict[str, Any]) -> str:
            listed = repr({name: np.asarray(value).tolist() for name, value in values.items()})
            return re.sub(r"\.0\b", "", re.sub(r"\bnan\b", "NA", listed)).replace("'", '"')

        return f'Program(\n    """{self.text}""",\n    data={literal(self.data)},\n    state={literal(self.state)},\n)'


class _Writer:
    """Adds variables one at a time, each of which may read those before it."""

    def __init__(self, source: random.Random) -> None:
        self.draft = Draft(source)
        self.sizes = source.choices([1, 2, 3, 4, 5], [1, 3, 4, 3, 1], k=2)  # most axes share these
        self.observed: dict[str, np.ndarray] = {}  # which cells of each variable are data
        self.censored: dict[str, str] = {}  # the variable that each dinterval reads
        self.data_block: list[str] = []
        self.configurations = 1

    def _shape(self, *rank_weights: float) -> tuple[int, ...]:
        rank = self.draft.pick(*zip(rank_weights, itertools.count()))
        sizes = [*self.draft.random.sample(self.sizes, 2), 2]
        return tuple(self.draft.random.randint(1, 4) if self.draft.chance(0.1) else size for size in sizes[:rank])

    def _continuous_kind(self) -> Kind:
        return self.draft.pick((4, "real"), (2, "positive"), (2, "probability"))

    def _offer(self, variable: Variable) -> None:
        self.draft.variables.append(variable)
        self.draft.unread.append(variable)

    def _mask(self, shape: tuple[int, ...], share: float) -> np.ndarray:
        return np.reshape([self.draft.chance(share) for _ in range(math.prod(shape))], shape)

    def _stochastic(self, variable: Variable, depth: int, recurs: float, largest: float = math.inf) -> None:
        def right_side(expressions: Expressions) -> str:
            return f"~ {statements.distribution(expressions, variable, depth, largest)}"

        statements.define(self.draft, variable, right_side, recurs)

    def add_parameter(self) -> None:
        variable = Variable(self.draft.new_name("a"), self._continuous_kind(), self._shape(3, 5, 2))
        self._stochastic(variable, depth=int(self.draft.chance(0.3)), recurs=0.12)
        if variable.shape and self.draft.chance(0.12):
            self.observed[variable.name] = self._mask(variable.shape, 0.5)
        self._offer(variable)

    def add_computed(self) -> None:
        variable = Variable(self.draft.new_name("v"), self._continuous_kind(), self._shape(0.5, 5, 4, 0.5))
        depth = self.draft.pick((2, 0), (3, 1), (2, 2))
        if variable.shape and self.draft.chance(0.2):
            statements.define_by_rows(
                self.draft, variable, lambda expressions, span: f"<- {expressions.vector(variable.kind, span, depth)}"
            )
        else:
            statements.define(
                self.draft, variable, lambda expressions: f"<- {expressions.scalar(variable.kind, depth)}", recurs=0.2
            )
        self._offer(variable)

    def add_alike(self) -> None:
        """An array that repeats one value along an axis, or everywhere."""
        variable = Variable(self.draft.new_name("v"), self._continuous_kind(), self._shape(0, 3, 1))
        value = Expressions(self.draft, Scope()).scalar(variable.kind, 0)
        statements.define(self.draft, variable, lambda _: f"<- {value}", recurs=0)
        self._offer(variable)

    def add_states(self) -> None:
        """Cells beyond what can be enumerated are observed."""
        kind = self.draft.pick((5, "binary"), (3, "category"), (1.5, "count"))
        count = 2 if kind == "binary" else self.draft.random.choice([2, 3, 3])
        variable = Variable(self.draft.new_name("z"), kind, self._shape(1, 6, 3), categories=count)
        self._stochastic(variable, depth=int(self.draft.chance(0.5)), recurs=0.35, largest=count - 1)
        is_observed = self._mask(variable.shape, self.draft.pick((3, 0), (1, 0.3)))
        cells = list(np.ndindex(variable.shape))
        for cell in self.draft.random.sample(cells, len(cells)):
            if self.configurations * count > _MAX_CONFIGURATIONS:
                is_observed[cell] = True
            elif not is_observed[cell]:
                self.configurations *= count
        self.observed[variable.name] = is_observed
        self._offer(variable)

    def add_abundance(self) -> None:
        """One count with no upper limit, whose rate is too small to reach the end of an enumeration."""
        if self.configurations > 2:
            return
        self.configurations = _MAX_CONFIGURATIONS
        variable = Variable(self.draft.new_name("z"), "count", ())
        rate = Expressions(self.draft, Scope()).scalar("probability", 1)
        law = self.draft.pick((3, f"dpois(3 * {rate})"), (1, f"dnegbin(0.75, 6 * {rate})"))
        self.draft.statements.append(f"{variable.name} ~ {law}")
        has_visits = self.draft.chance(0.6)
        if not has_visits or self.draft.chance(0.3):
            self._offer(variable)
        if has_visits:
            self._add_visits(variable)

    def _add_visits(self, abundance: Variable) -> None:
        """Binomial counts of it, as in an N-mixture."""
        visits = Variable(self.draft.new_name("y"), "count", self._shape(0.5, 5, 2))

        def right_side(expressions: Expressions) -> str:
            return f"~ dbin({expressions.scalar('probability', 1)}, {abundance.name})"

        statements.define(self.draft, visits, right_side, recurs=0)
        self.observed[visits.name] = self._mask(visits.shape, 0.85)

    def _vector(self, stem: str, kind: Kind) -> Variable:
        shape = (*self._shape(1, 3), max(self.draft.random.choice(self.sizes), 2))
        variable = Variable(self.draft.new_name(stem), kind, shape)
        statements.define_by_rows(
            self.draft, variable, lambda expressions, span: f"~ {statements.multivariate(expressions, span, kind)}"
        )
        return variable

    def add_vector_parameter(self) -> None:
        self._offer(self._vector("a", self.draft.random.choice(["real", "probability"])))

    def add_wishart(self) -> None:
        size = self.draft.random.choice([2, 3])
        variable = Variable(self.draft.new_name("a"), "real", (size, size))
        expressions = Expressions(self.draft, Scope())
        rate = expressions.definite(expressions.fixed_span(size))
        self.draft.statements.append(f"{variable.name}[1:{size}, 1:{size}] ~ dwish({rate}, {size + 1})")
        self._offer(variable)

    def add_transformed_data(self) -> None:
        variable = Variable(self.draft.new_name("d"), self._continuous_kind(), self._shape(1, 3, 2), is_data=True)
        self.data_block.append(statements.define_in_data_block(self.draft, variable))
        self._offer(variable)

    def add_response(self) -> None:
        kind = self.draft.pick(
            (4, "real"), (1, "positive"), (0.4, "probability"), (3, "binary"), (3, "count"), (1, "category")
        )
        variable = Variable(self.draft.new_name("y"), kind, self._shape(0.5, 5, 4, 0.5), categories=3)
        is_complete = self.draft.chance(0.6)
        may_be_read = is_complete or kind in ("real", "positive", "probability")
        self._stochastic(variable, self.draft.pick((3, 1), (2, 2)), recurs=0.08 if may_be_read else 0)
        self.observed[variable.name] = self._mask(variable.shape, 1 if is_complete else 0.75)
        if may_be_read:
            self.draft.variables.append(variable)

    def add_vector_response(self) -> None:
        """A row is observed or missing as a whole."""
        variable = self._vector("y", self.draft.pick((4, "count"), (2, "real"), (0.5, "probability")))
        rows = self._mask(variable.shape[:-1], self.draft.pick((2, 1), (1, 0.75)))
        self.observed[variable.name] = np.broadcast_to(rows[..., None], variable.shape)

    def add_censored_response(self) -> None:
        """Only the values in the first interval are known exactly."""
        size = self.draft.random.choice(self.sizes)
        variable = Variable(self.draft.new_name("y"), self.draft.random.choice(["real", "positive"]), (size,))
        self._stochastic(variable, depth=1, recurs=0)
        levels = self.draft.random.choice([[0.0], [0.0, 0.8]])
        cuts = [[level + self.draft.random.choice([0.37131, 0.91317]) for level in levels] for _ in range(size)]
        flags = self.draft.new_name("c")
        interval = f"dinterval({variable.name}[i], {self.draft.add_data('x', cuts)}[i, ])"
        self.draft.statements.append(f"for (i in 1:{size}) {{ {flags}[i] ~ {interval} }}")
        self.observed[flags] = np.ones(size, bool)
        self.censored[flags] = variable.name
        if self.draft.chance(0.3):
            self._offer(variable)

    def write(self) -> str:
        draft = self.draft
        self.add_parameter()
        for _ in range(draft.pick((2, 1), (3, 2), (1, 3))):
            draft.pick(
                (2, self.add_parameter),
                (4, self.add_computed),
                (1.2, self.add_alike),
                (3, self.add_states),
                (0.4, self.add_abundance),
                (0.6, self.add_vector_parameter),
                (0.1, self.add_wishart),
                (0.3, self.add_transformed_data),
            )()
        for _ in range(2):
            draft.pick((8, self.add_response), (1.5, self.add_vector_response), (0.7, self.add_censored_response))()
            if not draft.unread:
                break
        draft.random.shuffle(draft.statements)
        blocks = {"data": self.data_block, "model": draft.statements}
        return "\n".join("\n  ".join([f"{title} {{", *lines]) + "\n}" for title, lines in blocks.items() if lines)


def _simulate(oracle: Oracle, numbers: np.random.Generator) -> bool:
    """Give every node a value. Returns whether the state is valid and well away from rounding's reach."""

    def draw(node: Node) -> Numbers:
        value = node.family.draw(numbers, oracle.limits(node), *oracle.parameters(node))
        return np.round(value, 4) if isinstance(node.family, Scalar) else value

    oracle.supply = draw
    try:
        with np.errstate(all="ignore"):
            terms = [oracle.term(node) for node in oracle.stochastic]
            values = [oracle.cell(cell) for cell in (*oracle.stochastic_at, *oracle.computed_at)]
            arguments = [np.abs(value).max() for node in oracle.stochastic for value in oracle.parameters(node)]
    except (ValueError, OverflowError):  # NumPy refuses to draw from invalid parameters
        return False
    finally:
        oracle.supply = None
    return bool(np.all(np.abs([*terms, *values, *arguments]) < _MAX_VALUE))


def _stochastic_values(oracle: Oracle) -> dict[str, np.ndarray]:
    """Each variable that has stochastic cells, with NaN in its others. One that has no indices is one number."""
    arrays: dict[str, np.ndarray] = {}
    for (name, index), node in oracle.stochastic_at.items():
        shape = oracle.shapes[name] if node.statement.target.indices else ()
        array = arrays.setdefault(name, np.full(shape, np.nan))
        array[index[: len(shape)]] = oracle.cell((name, index))
    return arrays


def _attempt(source: random.Random) -> Program | None:
    writer = _Writer(source)
    text = writer.write()
    if len(writer.draft.statements) > _MAX_STATEMENTS:
        return None
    if writer.draft.unread and writer.draft.chance(0.9):  # a node with no data below it tests little
        return None
    words = set(re.findall(r"\w+", text))
    data = {name: value for name, value in writer.draft.data.items() if name in words}
    oracle = Oracle(text, data)
    if not _simulate(oracle, np.random.default_rng(source.getrandbits(64))):
        return None
    for flags, name in writer.censored.items():
        writer.observed[name] = oracle.array(flags) == 0
    state = {}
    for name, values in _stochastic_values(oracle).items():
        is_observed = writer.observed.get(name, False)
        for part, is_own in ((data, is_observed), (state, np.logical_not(is_observed))):
            own = np.where(is_own, values, np.nan)
            if not np.isnan(own).all():
                part[name] = own
    has_observations = any(name in data for name in writer.observed)
    return Program(text, data, state) if has_observations else None


def generate(seed: int) -> Program:
    source = random.Random(seed)
    while True:
        program = _attempt(source)
        if program:
            return program
