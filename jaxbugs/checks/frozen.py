"""Evaluates a traced function at new rows of its covariates, with every summary of the rows held as fitted.

Each fitted row is marked with its number, and the marks are followed cell by cell. An array still has the rows if each
of them has a cell that no other reaches. Any other array that they reach is a summary: a mean, a maximum, a first
value. The new rows come in blocks of the fitted length, so that constants such as n keep their values too.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from jaxbugs.model.cells import Cells, is_marked, symbols
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.symbolic import Symbolic
from jaxbugs.model.walker import Atom, Evaluator, Interpreter

type Summaries = frozenset[tuple[int, int]]  # each by the number of its equation in the walk, and of its output


def law_of(distribution: Distribution) -> list[Array]:
    """Two arrays in the distribution's shape, which between them read all that decides the law of each cell."""
    point = jnp.broadcast_to(distribution.support.inner_point(), distribution.shape)
    density = jnp.broadcast_to(distribution.log_prob(point), distribution.batch_shape)
    event = distribution.shape[density.ndim :]
    # The cells of one event cannot stand for one another.
    places = np.arange(np.prod(event, dtype=int)).reshape(event)
    return [distribution.mean, density.reshape(density.shape + (1,) * len(event)) + places]


def draw_from(distribution: Distribution, key: Array) -> Array:
    """A draw whose cells are followed by their law, so that no random number makes one row unlike another."""

    def _jaxbugs_draw(law: Array) -> Array:
        return distribution.sample(key)

    return jax.jit(_jaxbugs_draw)(sum(law_of(distribution)))


def _is_draw(equation: JaxprEqn) -> bool:
    return equation.params.get("name") == "_jaxbugs_draw"


def follow_rows(jaxpr: Jaxpr, inputs: Sequence[Cells], rows: int) -> tuple[list[Cells], Summaries]:
    """The outputs, for inputs whose marks are rows; and the summaries, which pass on no marks."""
    follower = _Follower(rows)
    return follower.run(jaxpr, inputs, jaxpr.outvars), frozenset(follower.summaries)


def with_summaries_held(
    jaxpr: Jaxpr, summaries: Summaries, fitted: Sequence[Array], new: Sequence[Array | None]
) -> list[Array]:
    """The outputs at the `new` inputs, where None stands for one that is as fitted."""
    inputs = [_Pair(*values) for values in zip(fitted, new, strict=True)]
    return [pair.latest for pair in _Holder(summaries).run(jaxpr, inputs, jaxpr.outvars)]


class _Follower(Interpreter[Cells]):
    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.summaries: set[tuple[int, int]] = set()
        self._symbolic = Symbolic()
        self._numbers = itertools.count()

    def constant(self, value: Array, atom: Atom) -> Cells:
        return self._symbolic.constant(value, atom)

    def call(self, equation: JaxprEqn, operands: list[Cells]) -> Sequence[Cells]:
        return operands[-1:] if _is_draw(equation) else super().call(equation, operands)

    def equation(self, equation: JaxprEqn, operands: list[Cells]) -> list[Cells]:
        number, outputs = next(self._numbers), list(self._symbolic.step(equation, operands))
        for place, cells in enumerate(outputs):
            alone = cells["last"][cells["first"] == cells["last"]]
            if is_marked(cells).any() and np.count_nonzero(np.bincount(alone)) < self.rows:
                self.summaries.add((number, place))
                outputs[place] = symbols((number, place), cells.shape)
        return outputs


class _Pair(NamedTuple):
    fitted: Array
    new: Array | None

    @property
    def latest(self) -> Array:
        return self.fitted if self.new is None else self.new


class _Holder(Interpreter[_Pair]):
    """Takes the same walk as `_Follower`, and so gives each equation the same number."""

    def __init__(self, summaries: Summaries) -> None:
        self.summaries = summaries
        self._numbers = itertools.count()

    def constant(self, value: Array, atom: Atom) -> _Pair:
        return _Pair(value, None)

    def call(self, equation: JaxprEqn, operands: list[_Pair]) -> Sequence[_Pair]:
        return _evaluate(equation, operands) if _is_draw(equation) else super().call(equation, operands)

    def equation(self, equation: JaxprEqn, operands: list[_Pair]) -> list[_Pair]:
        number = next(self._numbers)
        return [
            _Pair(pair.fitted, None) if (number, place) in self.summaries else pair
            for place, pair in enumerate(_evaluate(equation, operands))
        ]


def _evaluate(equation: JaxprEqn, operands: list[_Pair]) -> list[_Pair]:
    fitted = Evaluator().step(equation, [pair.fitted for pair in operands])
    if all(pair.new is None for pair in operands):
        return [_Pair(value, None) for value in fitted]
    new = Evaluator().step(equation, [pair.latest for pair in operands])
    return [_Pair(*values) for values in zip(fitted, new, strict=True)]
