"""Calls the compiled programs for a cohort, and keeps them for the next job of the same structure."""

import functools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbugs.model.centring import Centring
from jaxbugs.model.model import Values
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.sampling import programs
from jaxbugs.sampling.ascent import Start
from jaxbugs.sampling.cohort import Cohort, pool
from jaxbugs.sampling.kernels.base import Kernel, State
from jaxbugs.sampling.placement import Placement, Program
from jaxbugs.sampling.programs import STATISTICS, Evaluation, Setting, Trace, Walked, Walker
from jaxbugs.sampling.watch import Watch
from jaxbugs.threads import one_blas_thread

_KEPT_PROGRAMS = 64
_TINY_MODEL = 50_000  # cells
_CALL_SECONDS = 0.5  # between chances to show progress or to be interrupted

_programs: OrderedDict[Any, Program] = OrderedDict()
_programs_lock = threading.Lock()


class Window(NamedTuple):
    """A run of transitions, as (data set, chain, draw, ...). Its statistics are never thinned."""

    positions: np.ndarray
    scores: np.ndarray | None
    statistics: dict[str, np.ndarray]
    discrete: dict[str, np.ndarray]


class Engine:
    def __init__(self, structure: Structure, placement: Placement, watch: Watch | None = None) -> None:
        self.structure = structure
        self.placement = placement
        self.watch = watch or Watch()
        self._seconds_each = structure.cost * 1e-7
        lanes = placement.width if placement.vectorised else 1
        longest = 1000 if placement.width == 1 and structure.size < 30 else 250  # every call zeroes all the rows
        self._capacity = int(np.clip(min(2**17, 2**25 // placement.width) // structure.size, 4, longest))
        self._rows = max(1, (2**23 if placement.on_cpu else 2**31) // (structure.cost * lanes))

    def prepare(self, kernel: Kernel, cohort: Cohort) -> None:
        """Start compiling a kernel for cohorts shaped like this one."""
        lanes = self._walkers(cohort, False), np.zeros_like(cohort.seeds, np.int64)
        self._walk_program(kernel, self._setting(cohort), lanes)

    def advance(self, kernel: Kernel, cohort: Cohort, count: int, adapt: bool, thin: int = 1) -> tuple[Cohort, Window]:
        """`count` transitions of every chain, or fewer after Ctrl-C, with the positions of every `thin`-th.

        With `adapt`, each chain tunes a step size, and scores are kept.
        """
        watch, step = self.watch, f"{count} transitions of {kernel} from {cohort.iteration}"
        # A resumed run takes over the recorded metric, which another computer might have factored differently.
        learned = cohort._replace(arrays=None)  # type: ignore[arg-type]
        cohort = watch.once(step, learned, lambda: learned)._replace(arrays=cohort.arrays)
        setting, walker, traces, done = self._setting(cohort), self._walkers(cohort, adapt), [], 0
        while done < count and not (done and watch.stopping):
            state, discrete, step_size, trace = watch.once(
                f"after {done}",
                (walker.state, walker.discrete, 0, Trace(0, 0 if adapt else None, 0, walker.discrete)),
                functools.partial(
                    self._walk, kernel, setting, walker, count - done, adapt, slice(~done % thin, None, thin)
                ),
            )
            turns = trace.statistics.shape[2]
            walker = walker._replace(
                state=state,
                discrete=discrete,
                step_size=step_size,
                iteration=walker.iteration + turns,
                adapted=walker.adapted + turns,
            )
            traces.append(trace)
            done += turns
            watch.advanced(turns, are_draws=not adapt)
        whitened, scores, table, visited = jax.tree.map(lambda *parts: np.concatenate(parts, 2), *traces)
        metric, statistics = cohort.metric, dict(zip(STATISTICS, np.moveaxis(table, -1, 0), strict=True))
        with one_blas_thread():
            positions = metric.colour(pool(whitened)).reshape(whitened.shape) + walker.origin[:, :, None]
            scores = metric.colour_scores(pool(scores)).reshape(scores.shape) if adapt else None
            gradient = metric.colour_scores(state.gradient)
        last = walker.origin + metric.colour(state.position) if done % thin else positions[:, :, -1].copy()
        cohort = cohort._replace(
            state=State(last, state.log_density, gradient),
            discrete=discrete,
            iteration=cohort.iteration + done,
            evaluations=cohort.evaluations + statistics["n_steps"].sum((1, 2)).astype(np.int64),
        )
        return cohort, Window(positions, scores, statistics, visited)

    def _walk(self, kernel: Kernel, setting: Setting, walker: Walker, most: int, adapt: bool, kept: slice) -> Walked:
        """One compiled call."""
        turns = int(np.clip(_CALL_SECONDS / self._seconds_each, 1, min(most, self._capacity)))
        lanes = walker, np.full(walker.seed.shape, turns)
        program = self._walk_program(kernel, setting, lanes).ready()
        began = time.perf_counter()
        walked = program(setting, lanes, functools.partial(_trim, turns, kept, adapt))
        self._seconds_each = max((time.perf_counter() - began) / turns, self._seconds_each / 8)
        return walked

    def evaluate(self, cohort: Cohort, positions: np.ndarray, discrete: Values, centring: Centring) -> Evaluation:
        """Positions (data set, row, coordinate) of the cohort's centring, evaluated under `centring`."""
        once = np.ones(positions.shape[:2], np.int64)
        standing = Start(positions, np.zeros_like(positions), once.astype(np.uint64), once)
        return self._evaluate(cohort, standing, discrete, centring, True)

    def climb(self, cohort: Cohort, starts: Start, with_gradient: bool) -> tuple[State, np.ndarray]:
        """Where each ascent ends, and the log of a rough scale there."""
        chains = np.arange(starts.seed.shape[1]) % cohort.seeds.shape[1]
        discrete = {name: states[:, chains] for name, states in cohort.discrete.items()}
        reached = self._evaluate(cohort, starts, discrete, cohort.centring, with_gradient)
        return reached.state, reached.log_spread

    def _evaluate(
        self, cohort: Cohort, starts: Start, discrete: Values, centring: Centring, with_gradient: bool
    ) -> Evaluation:
        shared = cohort.arrays, cohort.centring, centring
        block = 8 if self.placement.vectorised else int(np.clip(2**18 // self.structure.cost, 1, 50))
        return self._map_rows(programs.evaluate, (with_gradient,), shared, (starts, discrete), block)

    def generate(
        self,
        names: tuple[str, ...],
        arrays: Arrays,
        centring: Centring,
        positions: np.ndarray,
        discrete: Values,
        seeds: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Parameters and derived quantities, for positions (data set, chain, draw, coordinate)."""
        rows = jax.tree.map(pool, (positions, discrete, seeds))
        values = self._map_rows(programs.generate, (names,), (arrays, centring), rows, 500)
        return {name: rows.reshape(seeds.shape + rows.shape[2:]) for name, rows in zip(names, values, strict=True)}

    @staticmethod
    def _setting(cohort: Cohort) -> Setting:
        return Setting(cohort.arrays, cohort.centring, cohort.metric, cohort.tuning)

    @staticmethod
    def _walkers(cohort: Cohort, adapt: bool) -> Walker:
        position, log_density, gradient = cohort.state
        return Walker(
            state=State(np.zeros_like(position), log_density, cohort.metric.whiten_scores(gradient)),
            origin=position,
            discrete=cohort.discrete,
            seed=cohort.seeds,
            iteration=np.broadcast_to(cohort.iteration[:, None], log_density.shape),
            step_size=np.broadcast_to(cohort.tuning.step_size[:, None], log_density.shape),
            adapted=np.full(log_density.shape, 0.0 if adapt else np.inf),
        )

    def _walk_program(self, kernel: Kernel, setting: Setting, lanes: Any) -> Program:
        return self._program(programs.walk, (kernel, self._capacity), setting, lanes)

    def _map_rows(self, function: Callable[..., Any], options: tuple, shared: Any, rows: Any, most: int) -> Any:
        """Apply a function of one row to (data set, row, ...), a block of rows to a lane."""
        data_sets, count = jax.tree.leaves(rows)[0].shape[:2]
        block = min(most, self._rows)
        blocks = -(-count // block)

        def lay_out(array: np.ndarray) -> np.ndarray:
            if spare := -count % block:  # an ascent of no turns is free, and any other row must be a valid one
                filler = array[:, [-1] * spare] * (function is not programs.evaluate)
                array = np.concatenate([array, filler], 1)
            return array.reshape(data_sets, blocks, block, *array.shape[2:])

        lanes = jax.tree.map(lay_out, rows)
        program = self._program(function, options, shared, lanes)
        return jax.tree.map(lambda array: pool(array)[:, :count], program(shared, lanes))

    def _program(self, function: Callable[..., Any], options: tuple, shared: Any, lanes: Any) -> Program:
        shapes = [array.shape[1:] for array in jax.tree.leaves(shared)] + [a.shape[2:] for a in jax.tree.leaves(lanes)]
        key = (self.structure.fingerprint, self.placement, function, options, *shapes)
        with _programs_lock:
            if key not in _programs:
                _programs[key] = self._compile(function, options, shared, lanes)
                if len(_programs) > _KEPT_PROGRAMS:
                    _programs.popitem(last=False)
            _programs.move_to_end(key)
            return _programs[key]

    def _compile(self, function: Callable[..., Any], options: tuple, shared: Any, lanes: Any) -> Program:
        structure, bound = self.structure, functools.partial(function, self.structure, *options)
        brief = structure.cost < _TINY_MODEL and not self.placement.batched
        mapped: Callable[..., Any]
        if function is programs.walk:
            mapped, brief = bound, False
        elif function is programs.evaluate and not self.placement.vectorised:
            brief &= not structure.centring_size
            mapped = lambda shared, rows: jax.lax.map(functools.partial(bound, shared), rows)  # noqa: E731
        else:
            mapped = jax.vmap(bound, (None, 0))
        return Program(self.placement, mapped, shared, lanes, structure.cost, brief)


def _trim(turns: int, kept: slice, with_scores: bool, results: Walked) -> Walked:
    """Only the rows that a call filled, and of the large ones only those that are `kept`."""
    state, discrete, step_size, trace = results
    filled = jax.tree.map(lambda rows: rows[:, :turns], trace if with_scores else trace._replace(gradients=None))
    thinned = jax.tree.map(lambda rows: rows[:, kept], filled)
    return state, discrete, step_size, thinned._replace(statistics=filled.statistics)
