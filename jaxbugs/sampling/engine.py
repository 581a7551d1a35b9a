"""Calls the compiled programs for a cohort, and keeps them for the next job of the same structure."""

import functools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbugs.model.centring import Centring
from jaxbugs.model.model import Values
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.sampling import programs
from jaxbugs.sampling.ascent import Start
from jaxbugs.sampling.cohort import Cohort, pool
from jaxbugs.sampling.hoisting import hoist
from jaxbugs.sampling.kernels.base import Kernel
from jaxbugs.sampling.placement import Placement, Program
from jaxbugs.sampling.programs import STATISTICS, Chain, Evaluation, Generated, Segment, Setting, Trace
from jaxbugs.sampling.scatter import COORDINATE
from jaxbugs.sampling.watch import Watch
from jaxbugs.threads import core_count, one_blas_thread

_KEPT_PROGRAMS = 64
_TINY_MODEL = 50_000  # cells
_CALL_SECONDS = 0.5  # after each call, progress is shown and Ctrl-C is answered

_programs: OrderedDict[Hashable, Program] = OrderedDict()
_programs_lock = threading.Lock()


class Window(NamedTuple):
    """A run of transitions, as (data set, chain, draw, ...). Its statistics are never thinned."""

    positions: np.ndarray
    scores: np.ndarray | None  # gradients of the log density, in warm-up only
    statistics: dict[str, np.ndarray]
    discrete: dict[str, np.ndarray]


class _RowJob(NamedTuple):
    """How a function of one row is run over many, a block of rows to a lane."""

    key: Hashable  # equal for jobs that can share a program
    over_block: Callable[[Any, Any], Any]  # of what a data set shares, and a block of its rows
    most_rows: int  # in a block
    as_spare: Callable[[Any], Any]  # makes copies of a valid row fit to pad the last block
    brief: bool  # as for `Program`
    least_blocks: int = 1  # where spare rows cost nothing, a few rows are dealt out to all the cores


class Engine:
    def __init__(self, structure: Structure, placement: Placement, watch: Watch | None = None) -> None:
        self.structure = structure
        self.placement = placement
        self.watch = watch or Watch()
        self._seconds_a_transition = structure.cost * 1e-7  # a guess, until a call has been timed
        self._capacity = _trace_capacity(structure, placement)
        self._is_tiny = structure.cost < _TINY_MODEL and not placement.batched
        lanes_at_once = placement.width if placement.vectorised else 1
        cells_at_once = 2**23 if placement.on_cpu else 2**31
        self._most_rows = max(1, cells_at_once // (structure.cost * lanes_at_once))
        stragglers = placement.for_stragglers
        self._for_stragglers = Engine(structure, stragglers, self.watch) if stragglers else None

    def regrouped(self, cohort: Cohort) -> "Engine":
        """The engine for a cohort that has become this small."""
        if self._for_stragglers and self.placement.leaves_as_stragglers(cohort.size, self.structure.cost):
            return self._for_stragglers
        return self

    def prepare(self, kernel: Kernel, cohort: Cohort) -> None:
        """Start compiling a kernel for cohorts shaped like this one."""
        self._chain_program(kernel, _setting(cohort), _chains(cohort, adapt=False))

    def advance(self, kernel: Kernel, cohort: Cohort, count: int, adapt: bool, thin: int = 1) -> tuple[Cohort, Window]:
        """`count` transitions of every chain, or fewer after Ctrl-C, with the positions of every `thin`-th.

        With `adapt`, each chain tunes a step size, and scores are kept.
        """
        # A resumed run takes over the recorded metric, which another computer might have factored differently.
        learned = cohort._replace(arrays=None)  # type: ignore[arg-type]
        recorded = self.watch.once(f"{count} transitions of {kernel} from {cohort.iteration}", learned, lambda: learned)
        cohort = recorded._replace(arrays=cohort.arrays)

        setting = _setting(cohort)
        chains = _chains(cohort, adapt)
        traces = []
        done = 0
        while done < count and not (done and self.watch.stopping):
            first_kept = (thin - 1 - done) % thin
            run = functools.partial(
                self._run_segment, kernel, setting, chains, count - done, adapt, slice(first_kept, None, thin)
            )
            segment = self.watch.once(f"after {done}", _segment_outline(chains, adapt), run)
            transitions = segment.trace.statistics.shape[2]
            chains = chains._replace(
                state=segment.state,
                step_size=segment.step_size,
                iteration=chains.iteration + transitions,
                adapted=chains.adapted + transitions,
            )
            traces.append(segment.trace)
            done += transitions
            self.watch.advanced(transitions, are_draws=not adapt)
        trace = jax.tree.map(lambda *parts: np.concatenate(parts, 2), *traces)
        return _unwhiten(cohort, chains, trace, ends_on_a_draw=done % thin == 0)

    def _run_segment(
        self, kernel: Kernel, setting: Setting, chains: Chain, most: int, adapt: bool, kept: slice
    ) -> Segment:
        """One compiled call for every chain, of at most `most` transitions."""
        count = int(np.clip(_CALL_SECONDS / self._seconds_a_transition, 1, min(most, self._capacity)))
        program = self._chain_program(kernel, setting, chains).ready()
        began = time.perf_counter()
        wanted = functools.partial(_wanted, adapt)
        segment = program(setting, chains, (np.int64(count),), wanted, functools.partial(_trim, count, kept))
        measured = (time.perf_counter() - began) / count
        self._seconds_a_transition = max(measured, self._seconds_a_transition / 8)
        return segment

    def evaluate(self, cohort: Cohort, positions: np.ndarray, discrete: Values, centring: Centring) -> Evaluation:
        """Positions (data set, row, coordinate) of the cohort's centring, evaluated under `centring`."""
        starts = Start(
            position=positions,
            source=np.full(positions.shape, COORDINATE),
            scale=np.zeros(positions.shape),
            seed=np.ones(positions.shape[:2], np.uint64),
            evaluations=np.ones(positions.shape[:2], np.int64),
        )
        shared = cohort.arrays, cohort.centring, centring
        return self._map_rows(self._evaluation_job(with_gradient=True), shared, (starts, discrete))

    def ascend(self, cohort: Cohort, starts: Start, discrete: Values, with_gradient: bool) -> Evaluation:
        """Where the ascent from each start (data set, row, ...) ends, given that row's discrete states."""
        shared = cohort.arrays, cohort.centring, cohort.centring
        return self._map_rows(self._evaluation_job(with_gradient), shared, (starts, discrete))

    def generate(
        self,
        names: tuple[str, ...],
        arrays: Arrays,
        centring: Centring,
        positions: np.ndarray,
        discrete: Values,
        seeds: np.ndarray,
    ) -> Generated:
        """Parameters, derived quantities, states and alarms, for positions (data set, chain, draw, coordinate)."""
        rows = jax.tree.map(pool, (positions, discrete, seeds))
        generated = self._map_rows(self._generation_job(names), (arrays, centring), rows)
        return jax.tree.map(lambda rows: rows.reshape(seeds.shape + rows.shape[2:]), generated)

    def prepare_generation(self, names: tuple[str, ...], arrays: Arrays, cohort: Cohort) -> None:
        """Start compiling `generate`, which is not needed until warm-up is over."""
        job = self._generation_job(names)
        block = self._block_rows(job)
        one_row = cohort.state.position, cohort.state.discrete, cohort.seeds
        lanes = jax.tree.map(lambda array: np.empty((0, 0, block, *array.shape[2:]), array.dtype), one_row)
        self._program(job.key, job.over_block, (arrays, cohort.centring), lanes, brief=job.brief)

    def _generation_job(self, names: tuple[str, ...]) -> _RowJob:
        return _RowJob(
            key=("generate", names),
            over_block=jax.vmap(functools.partial(programs.generate, self.structure, names), (None, 0)),
            most_rows=500,
            as_spare=lambda rows: rows,
            brief=self._is_tiny,
        )

    def _evaluation_job(self, with_gradient: bool) -> _RowJob:
        evaluate = functools.partial(programs.evaluate, self.structure, with_gradient)

        def one_by_one(shared: Any, rows: Any) -> Evaluation:
            at_row: Callable[..., Evaluation] = functools.partial(evaluate, shared)
            if self.structure.states:  # the tables' constants can cost several times as much as an evaluation
                at_row = hoist(at_row, jax.tree.map(lambda array: array[0], rows))
            return jax.lax.map(at_row, rows)

        def without_evaluations(rows: tuple[Start, Values]) -> tuple[Start, Values]:
            starts, discrete = rows
            return starts._replace(evaluations=np.zeros_like(starts.evaluations)), discrete

        key = ("evaluate", with_gradient)
        if self.placement.vectorised:
            return _RowJob(
                key=key,
                over_block=jax.vmap(evaluate, (None, 0)),
                most_rows=8,
                as_spare=without_evaluations,
                brief=self._is_tiny,
            )
        return _RowJob(
            key=key,
            over_block=one_by_one,
            most_rows=int(np.clip(2**18 // self.structure.cost, 16, 50)),
            least_blocks=1 if self._is_tiny or self.placement.batched else core_count(),
            as_spare=without_evaluations,
            brief=self._is_tiny and not self.structure.centring_size,  # recentring evaluates every warm-up draw
        )

    def _block_rows(self, job: _RowJob) -> int:
        return min(job.most_rows, self._most_rows)

    def _map_rows(self, job: _RowJob, shared: Any, rows: Any) -> Any:
        """The job's results for `rows`. Both are (data set, row, ...)."""
        data_sets, count = jax.tree.leaves(rows)[0].shape[:2]
        block = self._block_rows(job)
        group = self.placement.group
        blocks = group * math.ceil(max(count / block, min(count, job.least_blocks)) / group)
        used = block if job.least_blocks == 1 else math.ceil(count / blocks)  # rows of each block

        def padded(rows: Any, length: int) -> Any:
            """With spare rows up to this length, along axis 1."""
            last_row = np.full(length - jax.tree.leaves(rows)[0].shape[1], -1)
            if not len(last_row):
                return rows
            spare = job.as_spare(jax.tree.map(lambda array: array[:, last_row], rows))
            return jax.tree.map(lambda *parts: np.concatenate(parts, 1), rows, spare)

        by_block = jax.tree.map(
            lambda array: array.reshape(data_sets * blocks, used, *array.shape[2:]), padded(rows, blocks * used)
        )
        lanes = jax.tree.map(lambda array: array.reshape(data_sets, blocks, *array.shape[1:]), padded(by_block, block))
        program = self._program(job.key, job.over_block, shared, lanes, brief=job.brief)
        return jax.tree.map(lambda array: pool(array[:, :, :used])[:, :count], program(shared, lanes))

    def _chain_program(self, kernel: Kernel, setting: Setting, chains: Chain) -> Program:
        run_chain = functools.partial(programs.run_chain, self.structure, kernel, self._capacity)
        return self._program(("run_chain", kernel, self._capacity), run_chain, setting, chains, (np.int64(0),))

    def _program(
        self,
        key: Hashable,
        function: Callable[..., Any],
        shared: Any,
        lanes: Any,
        common: tuple[np.generic, ...] = (),
        brief: bool = False,
    ) -> Program:
        """The program that `key` names, for arguments of these shapes. It is compiled unless it has been kept."""
        shared_shapes = tuple(array.shape[1:] for array in jax.tree.leaves(shared))
        lane_shapes = tuple(array.shape[2:] for array in jax.tree.leaves(lanes))
        key = (self.structure.fingerprint, self.placement, key, shared_shapes, lane_shapes)
        with _programs_lock:
            if key not in _programs:
                cost = self.structure.cost
                _programs[key] = Program(self.placement, function, shared, lanes, common, cost=cost, brief=brief)
                if len(_programs) > _KEPT_PROGRAMS:
                    _programs.popitem(last=False)
            _programs.move_to_end(key)
            return _programs[key]


def _trace_capacity(structure: Structure, placement: Placement) -> int:
    """The most transitions in one call. Every call zeroes that many rows of the trace, however few it fills."""
    longest = 1000 if placement.width == 1 and structure.size < 30 else 250
    if not placement.on_cpu:  # all the rows are then copied to the host too
        longest = 50
    state_count = sum(math.prod(block.shape) for block in structure.sampled_states.values())
    cells_a_lane = min(2**17, 2**25 // placement.width)
    return int(np.clip(cells_a_lane // (structure.size + state_count // 4), 4, longest))


def _setting(cohort: Cohort) -> Setting:
    return Setting(arrays=cohort.arrays, centring=cohort.centring, metric=cohort.metric, tuning=cohort.tuning)


def _chains(cohort: Cohort, adapt: bool) -> Chain:
    """Every chain, in whitened coordinates whose origin is where it stands."""
    state = cohort.state
    shape = state.log_density.shape
    return Chain(
        state=state._replace(
            position=np.zeros_like(state.position), gradient=cohort.metric.whiten_scores(state.gradient)
        ),
        origin=state.position,
        seed=cohort.seeds,
        iteration=np.broadcast_to(cohort.iteration[:, None], shape),
        step_size=np.broadcast_to(cohort.tuning.step_size[:, None], shape),
        adapted=np.full(shape, 0.0 if adapt else np.inf),
    )


def _segment_outline(chains: Chain, with_gradients: bool) -> Segment:
    """A tree like a segment's, into which a checkpoint puts the arrays that it recorded."""
    leaf = np.zeros(0)
    gradients = leaf if with_gradients else None
    trace = Trace(positions=leaf, gradients=gradients, statistics=leaf, discrete=chains.state.discrete)
    return Segment(state=chains.state, step_size=leaf, trace=trace)


def _wanted(with_gradients: bool, segment: Segment) -> Segment:
    return segment if with_gradients else segment._replace(trace=segment.trace._replace(gradients=None))


def _trim(count: int, kept: slice, segment: Segment) -> Segment:
    """Only the `count` rows that a call filled, and of the large ones only those that are `kept`."""
    filled = jax.tree.map(lambda rows: rows[:, :count], segment.trace)
    thinned = jax.tree.map(lambda rows: rows[:, kept], filled)
    return segment._replace(trace=thinned._replace(statistics=filled.statistics))


@one_blas_thread()
def _unwhiten(cohort: Cohort, chains: Chain, trace: Trace, ends_on_a_draw: bool) -> tuple[Cohort, Window]:
    """The cohort where `chains` now stand, and what they visited, both in the cohort's own coordinates."""
    metric = cohort.metric
    positions = metric.colour(pool(trace.positions)).reshape(trace.positions.shape) + chains.origin[:, :, None]
    scores = None
    if trace.gradients is not None:
        scores = metric.colour_scores(pool(trace.gradients)).reshape(trace.gradients.shape)
    statistics = dict(zip(STATISTICS, np.moveaxis(trace.statistics, -1, 0), strict=True))

    last = positions[:, :, -1].copy() if ends_on_a_draw else chains.origin + metric.colour(chains.state.position)
    gradient = metric.colour_scores(chains.state.gradient)
    cohort = cohort._replace(
        state=chains.state._replace(position=last, gradient=gradient),
        iteration=cohort.iteration + trace.statistics.shape[2],
        evaluations=cohort.evaluations + statistics["n_steps"].sum((1, 2)).astype(np.int64),
    )
    return cohort, Window(positions=positions, scores=scores, statistics=statistics, discrete=trace.discrete)
