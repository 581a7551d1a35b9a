"""Pieces that are made from their own earlier nodes, as one scan.

Each step makes one *row* of values: every piece's cells, lane by lane. The scan's *memory* is the row in the making,
followed by as many earlier rows as any node looks back, so the time is linear in the number of steps.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.dependence import Graph
from jaxbugs.bugs.analysis.evaluator import Reader
from jaxbugs.bugs.analysis.pieces import SIMULATED, Piece
from jaxbugs.bugs.analysis.references import Reference
from jaxbugs.bugs.analysis.variables import Variable
from jaxbugs.bugs.lowering.names import KEY
from jaxbugs.bugs.lowering.schedule import schedule
from jaxbugs.bugs.symbolic import ranges
from jaxbugs.bugs.symbolic.program import Program, enclose, run_enclosed
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, defer
from jaxbugs.model.special import is_traced
from jaxbugs.model.supports import Shape

# From a piece, the same piece laid out as (step, lane), a reader and a key, to the symbol of its cells.
type Make = Callable[[Piece, Piece, Reader, Symbol], Symbol]


class _Part(NamedTuple):
    """What one piece does in each step."""

    program: Program
    outer_count: int
    event: Shape


class _Memory:
    """Where each cell that the scan makes lies in its result."""

    def __init__(self, targets: Mapping[Piece, np.ndarray], lanes: Mapping[Piece, np.ndarray], within: Range) -> None:
        self.symbol = Symbol((), is_array=False, name="#memory", declared_range=within)
        self.steps: dict[Variable, np.ndarray] = {}  # (cell,), or -1 for one that is made elsewhere
        self.columns: dict[Variable, np.ndarray] = {}
        self.row_length = 0
        self.rows_kept = 1
        for piece, table in lanes.items():
            step, lane = np.nonzero(table >= 0)
            cells = targets[piece].reshape(piece.chosen.size, -1)[table[step, lane]]
            width = cells.shape[1]
            variable = piece.variable
            self.steps.setdefault(variable, np.full(variable.size, -1))[cells] = step[:, None]
            columns = self.row_length + lane[:, None] * width + np.arange(width)
            self.columns.setdefault(variable, np.zeros(variable.size, int))[cells] = columns
            self.row_length += table.shape[1] * width

    def reader(self, is_active: np.ndarray, read_outside: Reader) -> Reader:
        """For a piece whose lanes (step, lane) are active as given."""

        def read(reference: Reference) -> Symbol:
            variable = reference.variable
            outside = read_outside(reference)
            if variable not in self.steps or (self.steps[variable][reference.cells] < 0).all():
                return outside
            cells = np.broadcast_to(reference.cells, is_active.shape + reference.cells.shape[2:])
            made_at = self.steps[variable][cells]
            is_inside = made_at >= 0
            trailing = (1,) * (cells.ndim - 2)
            read_at = np.arange(len(cells)).reshape(-1, 1, *trailing)
            age = np.where(is_inside & is_active.reshape(is_active.shape + trailing), read_at - made_at, 0)
            self.rows_kept = max(self.rows_kept, int(age.max()))
            index = age * self.row_length + self.columns[variable][cells]
            return defer(_recall, [self.symbol, constant(index), constant(is_inside), outside], cells.shape)

        return read

    def positions(self, variable: Variable, cells: np.ndarray) -> np.ndarray:
        return self.steps[variable][cells] * self.row_length + self.columns[variable][cells]


def scan_pieces(
    targets: Mapping[Piece, np.ndarray], graph: Graph, read_outside: Reader, make: Make
) -> tuple[Symbol, dict[Piece, np.ndarray]]:
    """The scan's result, and the position in it of each piece's `targets`, the cells that it makes."""
    lanes = schedule(list(targets), graph)
    result, memory = _scan_symbol(targets, lanes, read_outside, make, Range(may_overflow=True))
    if result.range.may_be_invalid:  # then so may what it remembers, and reading that needs guards
        result, memory = _scan_symbol(targets, lanes, read_outside, make, result.range)
    return result, {piece: memory.positions(piece.variable, cells) for piece, cells in targets.items()}


def _scan_symbol(
    targets: Mapping[Piece, np.ndarray],
    lanes: Mapping[Piece, np.ndarray],
    read_outside: Reader,
    make: Make,
    within: Range,
) -> tuple[Symbol, _Memory]:
    memory = _Memory(targets, lanes, within)
    step_key = Symbol((), is_array=False, name="#step key", declared_range=Range())
    parts, outer, made_ranges = [], [], []
    for piece, table in lanes.items():
        laid_out = piece.at(np.maximum(table, 0))
        made = make(piece, laid_out, memory.reader(table >= 0, read_outside), step_key)
        body = enclose(made, {"memory": memory.symbol, "key": step_key})
        parts.append(_Part(body.program, len(body.outer), targets[piece].shape[len(piece.shape) :]))
        outer += body.outer
        made_ranges.append(made.range)

    keys = [KEY] if any(piece.role in SIMULATED for piece in targets) else []
    activity = [constant(table >= 0) for table in lanes.values()]
    shape = (len(activity[0].constant), memory.row_length)
    options = tuple(parts), bool(keys), memory.rows_kept, memory.row_length
    result = defer(_scan, [*keys, *activity, *outer], shape, *options, within=ranges.unknown(made_ranges))
    return result, memory


def _recall(memory: tuple[jax.Array, jax.Array], index: AnyArray, is_inside: AnyArray, outside: AnyArray) -> AnyArray:
    cells, is_active = memory
    return _cut_off_idle_lanes(jnp.where(is_inside, cells[index], outside), is_active)


def _cut_off_idle_lanes(array: AnyArray, is_active: jax.Array) -> AnyArray:
    """An idle lane computes nonsense, whose gradient must go nowhere."""
    if not jnp.issubdtype(array.dtype, jnp.floating) or array.ndim < 2 or not is_traced(array):
        return array
    is_active = is_active.reshape(is_active.shape + (1,) * (array.ndim - 2))
    return jnp.where(is_active, array, jax.lax.stop_gradient(array))


def _scan(parts: tuple[_Part, ...], has_key: bool, rows_kept: int, row_length: int, *inputs: AnyArray) -> jax.Array:
    """(step, column). After any key, the inputs are each part's active lanes, and then what each reads from outside."""
    key, arrays = (inputs[0], inputs[1:]) if has_key else (None, inputs)
    step_count = len(arrays[0])
    stepped = {place: array for place, array in enumerate(arrays) if array.ndim >= 2 and len(array) == step_count}

    def step(earlier_rows: jax.Array, own: tuple[jax.Array, dict[int, jax.Array]]) -> tuple[jax.Array, jax.Array]:
        number, slices = own
        current = [slices[place][None] if place in slices else array for place, array in enumerate(arrays)]
        outer = iter(current[len(parts) :])
        step_key = None if key is None else jax.random.fold_in(key, number)
        row: list[jax.Array] = []
        for part, is_active in zip(parts, current, strict=False):
            unmade = jnp.ones(row_length - sum(map(len, row)))
            memory = jnp.concatenate([*row, unmade, earlier_rows])
            outside = [_cut_off_idle_lanes(next(outer), is_active) for _ in range(part.outer_count)]
            varying = {"memory": (memory, is_active), "key": step_key}
            made = run_enclosed(part.program, outside, varying, sliced_axes=2)
            row.append(jnp.broadcast_to(made, is_active.shape + part.event).ravel())
        return jnp.concatenate([*row, earlier_rows[:-row_length]]), jnp.concatenate(row)

    _, rows = jax.lax.scan(step, jnp.ones(rows_kept * row_length), (jnp.arange(step_count), stepped))
    return rows
