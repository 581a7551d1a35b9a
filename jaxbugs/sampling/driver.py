"""The one driver: starts, warm-up, then draws until each data set can be trusted or has used its budget.

A single fit is a batch of one. After each round the data sets that are done retire, and the others are regrouped by
what they need.
"""

import functools
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import jax
import numpy as np

from jaxbugs import noise
from jaxbugs.errors import InputError
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.model import Values
from jaxbugs.model.states import needs_wider_windows
from jaxbugs.results import findings, verdict
from jaxbugs.results.diagnostics import Table, tabulate
from jaxbugs.results.fit import Fit
from jaxbugs.results.identity import identify
from jaxbugs.results.run import Run
from jaxbugs.sampling.cohort import Cohort, stack, take
from jaxbugs.sampling.engine import Engine, Window
from jaxbugs.sampling.kernels.base import Kernel
from jaxbugs.sampling.kernels.blocks import Sweep
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.kernels.nuts import MAX_DEPTH, Nuts
from jaxbugs.sampling.kernels.registry import BY_NAME
from jaxbugs.sampling.kernels.slice import Slice
from jaxbugs.sampling.kernels.states import WithStates
from jaxbugs.sampling.options import Options
from jaxbugs.sampling.programs import Generated
from jaxbugs.sampling.starts import find_starts, gather
from jaxbugs.sampling.warmup import rough_coordinates, slice_across, warm_up, warmup_length

# The budget of one data set when `draws` is unset.
MAX_DRAWS = 32_000
MAX_EVALUATIONS = 20_000_000
MAX_BYTES = 2**31

_MAX_HALVINGS = 4  # of the step size, in answer to divergences
_SECOND_WARMUP_EFFORT = 3
_BLOCK_CELLS = 2**24  # of positions held at once


class Kept(NamedTuple):
    """Draws as (data set, chain, draw, ...)."""

    values: dict[str, np.ndarray]
    states: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]


class Attempt(NamedTuple):
    """How a cohort is being sampled, and which remedies it has had."""

    kernel: Kernel
    halvings: int = 0
    rewarmed: bool = False


class Plan(IntEnum):
    """What a data set needs after a round."""

    FINISH = auto()
    EXTEND = auto()
    USE_NUTS = auto()
    HALVE_STEP = auto()
    WARM_UP_AGAIN = auto()


class Driver:
    def __init__(self, engine: Engine, options: Options, bounds: Sequence[BoundModel], names: Sequence[str]) -> None:
        """`names` choose the random streams."""
        self.engine = engine
        self.options = options
        self.bounds = bounds
        self.structure = engine.structure
        self.watch = engine.watch
        self.stored = options.stored(self.structure)
        self.alarms = self.structure.model.traits.alarms
        self.reported = options.monitor or self.structure.model.traits.reported or self.stored
        self.judged = tuple(dict.fromkeys((*self.reported, *self.structure.blocks)))
        self.generators = [noise.stream(options.seed, name) for name in names]
        self.raw_arrays = stack([bound.unfilled for bound in bounds])

    def run(self) -> Iterator[tuple[int, Fit | str]]:
        """Each data set's place with its fit, or with the reason why it has none, as they finish."""
        kernel = self._first_kernel()
        cohort = gather(self.bounds, self.generators, self.options.chains)
        self.watch.announce("compiling", 0)
        self.engine.prepare(kernel, cohort)
        if self.engine.placement.vectorised and self.options.kernel == "auto" and kernel == Nuts():
            self.engine.prepare(Hmc(), cohort)  # which most data sets will get
        cohort, failures = find_starts(
            self.engine, cohort, self.bounds, self.generators, self.options.inits, with_gradient=kernel != Slice()
        )
        yield from failures.items()
        if cohort.size:
            self.engine.prepare_generation(self.stored, self.raw_arrays, cohort)
            yield from self._warm_up(Attempt(kernel), cohort)

    def extend(self, fit: Fit) -> Fit:
        """The fit, with as many more draws as the options ask for."""
        kernel = _kernel_of(fit)
        cohort = gather(self.bounds, self.generators, self.options.chains).restored(fit.state)
        cohort = cohort._replace(
            warmup=np.array([fit.run.warmup]),
            evaluations=np.array([fit.run.evaluations]),
            restarts=np.array([fit.run.restarts]),
        )
        values = {name: fit.draws[name] for name in self.stored if name in fit.draws}
        unraised = {alarm.name: np.zeros(fit.stats["lp"].shape, bool) for alarm in self.alarms}  # if it had none yet
        earlier = stack([Kept(values=values, states=fit.states, statistics=unraised | fit.stats)])
        cohort, kept, table = self._round(kernel, cohort, self.options.first_draws, earlier)
        return self._finish(kernel, cohort, kept, table, 0)

    def _first_kernel(self) -> Kernel:
        if self.options.kernel == "slice":
            return Slice()
        obstacle = gradient_obstacle(self.bounds[0])
        if obstacle and self.options.kernel != "auto":
            raise InputError(f'JAX cannot differentiate this model, so it needs kernel="slice". JAX said: {obstacle}')
        if obstacle:
            return Slice()
        if self.options.kernel in ("auto", "hmc"):  # HMC is tuned by NUTS
            return Nuts()
        return BY_NAME[self.options.kernel]

    def _careful(self, kernel: Kernel) -> Kernel:
        """NUTS in place of an HMC that the user did not ask for."""
        return Nuts() if kernel == Hmc() and self.options.kernel == "auto" else kernel

    def _warm_up(self, attempt: Attempt, cohort: Cohort) -> Iterator[tuple[int, Fit]]:
        effort = _SECOND_WARMUP_EFFORT if attempt.rewarmed else 1
        self.watch.announce("warming up", warmup_length(self.options, effort))
        for kernel, part in warm_up(self.engine, self.options, attempt.kernel, cohort, effort):
            if attempt.rewarmed:
                kernel = self._careful(kernel)
            part = part.tuned(step_size=part.tuning.step_size * 0.5**attempt.halvings)
            yield from self._sample(attempt._replace(kernel=kernel), part, None)

    def _sample(self, attempt: Attempt, cohort: Cohort, kept: Kept | None) -> Iterator[tuple[int, Fit]]:
        """One round, of the first draws or of as many again as there are, and then what each data set needs next."""
        if kept is None:
            cohort = cohort._replace(warmup=cohort.iteration)
            count = self.options.first_draws
        else:
            count = kept.statistics["lp"].shape[2]
        cohort, kept, table = self._round(attempt.kernel, cohort, count, kept)
        plans = self._plan(attempt, cohort, kept, table)

        for index in np.flatnonzero(plans == Plan.FINISH):
            yield int(cohort.member[index]), self._finish(attempt.kernel, cohort, kept, table, index)
        kept = take(kept, plans == Plan.EXTEND)  # which frees the others' draws
        if Plan.EXTEND in plans:
            yield from self._sample(attempt, take(cohort, plans == Plan.EXTEND), kept)
        del kept  # the other plans start afresh, since kept draws must come from one fixed kernel

        careful = attempt._replace(kernel=self._careful(attempt.kernel))
        if Plan.USE_NUTS in plans:
            yield from self._sample(careful, take(cohort, plans == Plan.USE_NUTS), None)
        if Plan.HALVE_STEP in plans:
            part = take(cohort, plans == Plan.HALVE_STEP)
            part = part.tuned(step_size=part.tuning.step_size / 2)
            yield from self._sample(careful._replace(halvings=attempt.halvings + 1), part, None)
        if Plan.WARM_UP_AGAIN in plans:
            kernel = Nuts() if attempt.kernel == Hmc() else attempt.kernel  # HMC is tuned by NUTS
            again = attempt._replace(kernel=kernel, rewarmed=True)
            yield from self._warm_up(again, take(cohort, plans == Plan.WARM_UP_AGAIN))

    def _plan(self, attempt: Attempt, cohort: Cohort, kept: Kept, table: Table) -> np.ndarray:
        """A `Plan` for each data set. The first reason that applies decides."""
        options = self.options
        _, chains, draws = kept.statistics["lp"].shape
        ess, rhat = verdict.worst(table)
        has_mixed = (ess >= verdict.MIN_ESS) & (rhat < verdict.MAX_RHAT)
        is_slow = ess < 0.1 * chains * draws
        is_divergent = verdict.too_divergent(kept.statistics["diverging"], ess)
        # Doubling twice more without any sign of reaching the target is enough to tell that it will not be reached.
        is_hopeful = (draws < 4000) | (ess * MAX_DRAWS / draws > verdict.MIN_ESS / 2)

        stored_bytes = sum(array[0].nbytes for array in jax.tree.leaves(kept))
        may_use_nuts = self._careful(attempt.kernel) != attempt.kernel
        may_warm_up = draws >= 500 and options.warmup is None and not attempt.rewarmed
        may_halve = attempt.halvings < _MAX_HALVINGS
        may_extend = options.draws is None and draws < MAX_DRAWS and 2 * stored_bytes < MAX_BYTES
        reasons = {
            Plan.USE_NUTS: is_slow & ~has_mixed & may_use_nuts,
            Plan.WARM_UP_AGAIN: (rhat > 1.05) & may_warm_up,
            Plan.HALVE_STEP: is_divergent & may_halve,
            Plan.EXTEND: ~has_mixed & is_hopeful & may_extend,
        }

        next_round = kept.statistics["n_steps"].sum((1, 2))
        goes_on = (cohort.evaluations + next_round < MAX_EVALUATIONS) & (not self.watch.stopping)
        goes_on &= ~needs_wider_windows(self.alarms, kept.statistics)  # such a data set will be fitted again
        return np.select([reason & goes_on for reason in reasons.values()], list(reasons), Plan.FINISH)

    def _round(self, kernel: Kernel, cohort: Cohort, count: int, earlier: Kept | None) -> tuple[Cohort, Kept, Table]:
        """`count` more draws, and the summary of all of them."""
        engine = self.engine.regrouped(cohort)
        thin = self.options.thin
        self.watch.announce(f"sampling ({kernel.name})", count * thin)
        parts = [] if earlier is None else [earlier]
        cells_a_draw = self.options.chains * (self.structure.size + 8 * thin)
        block = int(np.clip(_BLOCK_CELLS // cells_a_draw, 1, 1000))
        for done in range(0, count, block):
            first_iteration = cohort.iteration
            transitions = min(block, count - done) * thin
            cohort, window = engine.advance(kernel, cohort, transitions, adapt=False, thin=thin)
            if window.positions.shape[2] == 0:  # interrupted before a draw was kept
                break
            generated = self._generate(cohort, window.positions, window.discrete, first_iteration)
            values = dict(zip(self.stored, generated.values, strict=True))
            statistics = _statistics_by_draw(kernel, window, thin) | generated.alarms
            parts.append(Kept(values=values, states=generated.states, statistics=statistics))
            if self.watch.stopping:
                break
        if not parts:
            raise KeyboardInterrupt
        kept = jax.tree.map(lambda *arrays: np.concatenate(arrays, 2), *parts) if len(parts) > 1 else parts[0]
        return cohort, kept, tabulate({name: kept.values[name] for name in self.judged})

    def _generate(
        self, cohort: Cohort, positions: np.ndarray, discrete: Values, first_iteration: np.ndarray
    ) -> Generated:
        """The stored quantities at draws (data set, chain, draw, ...). `first_iteration` seeds the random ones."""
        # Derived quantities see the data with their gaps, not the stand-ins that keep gradients finite.
        arrays = jax.tree.map(lambda array: array[cohort.member], self.raw_arrays)
        counters = first_iteration[:, None, None] + np.arange(positions.shape[2])
        seeds = noise.branch(~cohort.seeds[..., None], counters)
        return self.engine.regrouped(cohort).generate(self.stored, arrays, cohort.centring, positions, discrete, seeds)

    def _finish(self, kernel: Kernel, cohort: Cohort, kept: Kept, table: Table, index: int) -> Fit:
        """The fit of the cohort's `index`-th data set, without any padding."""
        bound = self.bounds[cohort.member[index]]
        bound = bound.unpadded or bound
        cells = {name: tuple(map(slice, bound.structure.derived.get(name, ()))) for name in self.stored}
        values = {name: kept.values[name][index, :, :, *cells[name]] for name in self.stored if name in kept.values}
        statistics = {name: array[index].copy() for name, array in kept.statistics.items()}
        own_table = {name: table[name][index, *cells[name]] for name in self.judged}
        run = Run(
            kernel=WithStates(kernel).name if self.structure.sampled_states else kernel.name,
            device=str(self.engine.regrouped(cohort).placement),
            seed=self.options.seed,
            warmup=int(cohort.warmup[index]),
            thin=self.options.thin,
            evaluations=int(cohort.evaluations[index]),
            restarts=int(cohort.restarts[index]),
            **identify(bound)._asdict(),
            parameters=tuple(self.structure.blocks),
            observed=tuple(bound.arrays.observed),
            reported=self.reported,
            first_index=self.structure.model.traits.first_index,
            widening=bound.request.widening,
            factors=bound.factors,
            interrupted=self.watch.stopping,
            states=tuple(self.structure.states),
            methods=bound.methods,
        )
        judged = {name: values[name] for name in self.judged}
        states = {name: kept.states[name][index] for name in self.structure.states}
        found = (
            findings.from_alarms(self.alarms, statistics),
            findings.from_sampled_states({name: states[name] for name in self.structure.sampled_states}),
            findings.from_invalid_values(judged, bound.must_be_numbers, run),
        )
        converged, warnings = verdict.judge(judged, statistics, own_table, run, self.options.draws is None, found)
        state = cohort.snapshot(index)
        if isinstance(kernel, Sweep):
            state["sliced"] = rough_coordinates(kernel, self.structure.size)
        return Fit(
            draws=values,
            stats=statistics,
            data=bound.data,
            run=run,
            converged=converged,
            warnings=bound.warnings + warnings,
            state=state,
            model=bound.model,
            table=own_table,
            states=states,
        )


def _kernel_of(fit: Fit) -> Kernel:
    """The kernel that made a fit's draws."""
    if "sliced" in fit.state:
        return slice_across(fit.state["sliced"])
    return BY_NAME[fit.run.kernel.removesuffix("+gibbs")]


def _statistics_by_draw(kernel: Kernel, window: Window, thin: int) -> dict[str, np.ndarray]:
    """(data set, chain, draw). Divergences and steps cover all `thin` transitions that led to each draw."""
    draws = window.positions.shape[2]
    by_transition = {
        name: array[..., : draws * thin].reshape(*array.shape[:2], draws, thin)
        for name, array in window.statistics.items()
    }
    statistics = {name: array[..., -1] for name, array in by_transition.items()}
    steps = by_transition["n_steps"]
    statistics["diverging"] = by_transition["diverging"].any(-1)
    statistics["n_steps"] = steps.sum(-1).astype(np.int64)
    statistics["reached_max_treedepth"] = (steps.max(-1) >= 2**MAX_DEPTH - 1) & (kernel in (Nuts(), Hmc()))
    return statistics


def gradient_obstacle(bound: BoundModel) -> str | None:
    """Why JAX cannot differentiate the density, if it cannot."""
    if not any(name == "while" or "callback" in name for name in bound.structure.graph.primitives):
        return None
    try:
        gradient = jax.grad(functools.partial(density.free_log_prob, bound.structure), 1)
        jax.eval_shape(gradient, bound.arrays, np.zeros(bound.size))
    except (ValueError, NotImplementedError) as error:
        return str(error).splitlines()[0]
    return None
