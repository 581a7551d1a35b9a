"""The one driver: starts, warm-up, then draws until each data set can be trusted or has used its budget.

A single fit is a batch of one. After each round the data sets that are done retire, and the others are regrouped by
what they need.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxbugs import noise
from jaxbugs.errors import InputError
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.model import AT_CUTOFF, IMPOSSIBLE, INTERNAL, Values
from jaxbugs.results import verdict
from jaxbugs.results.diagnostics import Table, tabulate
from jaxbugs.results.fit import Fit
from jaxbugs.results.identity import identify
from jaxbugs.results.run import Run
from jaxbugs.sampling.cohort import Cohort, stack, take
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.kernels.base import Kernel
from jaxbugs.sampling.kernels.blocks import Sweep
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.kernels.nuts import MAX_DEPTH, Nuts
from jaxbugs.sampling.kernels.slice import Slice
from jaxbugs.sampling.options import Options
from jaxbugs.sampling.starts import find_starts, gather
from jaxbugs.sampling.warmup import DEFAULT_WARMUP, rough_coordinates, slice_across, warm_up

# The budget of one data set when `draws` is unset.
MAX_DRAWS = 32_000
MAX_EVALUATIONS = 20_000_000
MAX_BYTES = 2**31

_MAX_HALVINGS = 4  # of the step size, in answer to divergences
_BLOCK_CELLS = 2**24  # of positions held at once


class Kept(NamedTuple):
    """Draws as (data set, chain, draw, ...)."""

    values: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]


class Attempt(NamedTuple):
    kernel: Kernel
    halvings: int = 0
    rewarmed: bool = False


class Driver:
    def __init__(self, engine: Engine, options: Options, bounds: Sequence[BoundModel], names: Sequence[str]) -> None:
        """`names` choose the random streams."""
        self.engine, self.options, self.bounds, self.announce = engine, options, bounds, engine.watch.announce
        self.structure = engine.structure
        self.stored = options.stored(self.structure)
        self.reported = options.monitor or self.structure.model.traits.reported or self.stored
        self.reported = tuple(name for name in self.reported if name not in INTERNAL)
        self.judged = tuple(dict.fromkeys((*self.reported, *self.structure.blocks)))
        self.generators = [noise.stream(options.seed, name) for name in names]
        self.raw_arrays = stack([bound.unfilled for bound in bounds])

    def run(self) -> Iterator[tuple[int, Fit | str]]:
        """Each data set's place with its fit, or with the reason why it has none, as they finish."""
        kernel = self._first_kernel()
        cohort = gather(self.bounds, self.generators, self.options.chains)
        self.announce("compiling", 0)
        self.engine.prepare(kernel, cohort)
        cohort, failures = find_starts(
            self.engine, cohort, self.bounds, self.generators, self.options.inits, kernel != Slice()
        )
        yield from failures.items()
        if cohort.size:
            self._generate(
                cohort, jax.tree.map(lambda array: array[:, :, None], (cohort.state.position, cohort.discrete)), 0
            )  # compiles while the kernel does
            yield from self._warm_up(Attempt(kernel), cohort)

    def extend(self, fit: Fit) -> Fit:
        """The fit, with as many more draws as the options ask for."""
        run, sliced = fit.run, fit.state.get("sliced")
        plain: dict[str, Kernel] = {"nuts": Nuts(), "hmc": Hmc(), "slice": Slice()}
        kernel = plain[run.kernel.removesuffix("+gibbs")] if sliced is None else slice_across(sliced)
        counts = {name: np.array([getattr(run, name)]) for name in ("warmup", "evaluations", "restarts")}
        cohort = gather(self.bounds, self.generators, self.options.chains).restored(fit.state)._replace(**counts)
        kept = stack([Kept({name: fit.draws[name] for name in self.stored if name in fit.draws}, fit.stats)])
        cohort, kept, table = self._round(kernel, cohort, self.options.first_draws, kept)
        return self._finish(kernel, cohort, kept, table, 0)

    def _first_kernel(self) -> Kernel:
        if self.options.kernel == "slice":
            return Slice()
        obstacle = gradient_obstacle(self.bounds[0])
        if obstacle and self.options.kernel != "auto":
            raise InputError(f'JAX cannot differentiate this model, so it needs kernel="slice". JAX said: {obstacle}')
        return Slice() if obstacle else Nuts()

    def _warm_up(self, attempt: Attempt, cohort: Cohort) -> Iterator[tuple[int, Fit]]:
        effort = 3 if attempt.rewarmed else 1
        self.announce("warming up", effort * DEFAULT_WARMUP if self.options.warmup is None else self.options.warmup)
        for kernel, part in warm_up(self.engine, self.options, attempt.kernel, cohort, effort):
            if attempt.rewarmed and kernel == Hmc() and self.options.kernel == "auto":
                kernel = Nuts()
            part = part.tuned(step_size=part.tuning.step_size * 0.5**attempt.halvings)
            yield from self._sample(attempt._replace(kernel=kernel), part, None)

    def _sample(self, attempt: Attempt, cohort: Cohort, kept: Kept | None) -> Iterator[tuple[int, Fit]]:
        """One round: the first draws, or as many again as there are."""
        had = 0 if kept is None else kept.statistics["lp"].shape[2]
        cohort = cohort if had else cohort._replace(warmup=cohort.iteration)
        cohort, kept, table = self._round(attempt.kernel, cohort, had or self.options.first_draws, kept)
        plans = self._plan(attempt, cohort, kept, table)
        for index in np.flatnonzero(plans == "finish"):
            yield int(cohort.member[index]), self._finish(attempt.kernel, cohort, kept, table, index)
        kept = take(kept, plans == "extend")
        if (chosen := plans == "extend").any():
            yield from self._sample(attempt, take(cohort, chosen), kept)
        del kept  # the other plans start afresh, since kept draws must come from one fixed kernel
        careful = Nuts() if attempt.kernel == Hmc() and self.options.kernel == "auto" else attempt.kernel
        if (chosen := plans == "use nuts").any():
            yield from self._sample(attempt._replace(kernel=careful), take(cohort, chosen), None)
        if (chosen := plans == "halve step").any():
            part = take(cohort.tuned(step_size=cohort.tuning.step_size / 2), chosen)
            yield from self._sample(attempt._replace(kernel=careful, halvings=attempt.halvings + 1), part, None)
        if (chosen := plans == "warm up again").any():
            again = attempt._replace(kernel=Nuts() if careful == Hmc() else careful, rewarmed=True)
            yield from self._warm_up(again, take(cohort, chosen))

    def _plan(self, attempt: Attempt, cohort: Cohort, kept: Kept, table: Table) -> np.ndarray:
        """What each data set needs next. The first reason that applies decides."""
        options, (_, chains, draws) = self.options, kept.statistics["lp"].shape
        ess, rhat = verdict.worst(table)
        mixed = (ess >= verdict.MIN_ESS) & (rhat < verdict.MAX_RHAT)
        last_round = kept.statistics["n_steps"].sum((1, 2))
        affordable = (cohort.evaluations + last_round < MAX_EVALUATIONS) & (not self.engine.watch.stopping)
        stored_bytes = sum(array[0].nbytes for array in jax.tree.leaves(kept))
        # Doubling twice more without any sign of reaching the target is enough to tell that it will not be reached.
        hopeful = (draws < 4000) | (ess * MAX_DRAWS / draws > verdict.MIN_ESS / 2)
        slow = ess < 0.1 * chains * draws
        reasons = {
            "use nuts": slow & ~mixed & (attempt.kernel == Hmc() and options.kernel == "auto"),
            "warm up again": (rhat > 1.05) & (draws >= 500 and options.warmup is None and not attempt.rewarmed),
            "halve step": verdict.too_divergent(kept.statistics["diverging"], ess) & (attempt.halvings < _MAX_HALVINGS),
            "extend": ~mixed & hopeful & (options.draws is None and draws < MAX_DRAWS and 2 * stored_bytes < MAX_BYTES),
        }
        affordable &= ~kept.statistics.get(AT_CUTOFF, np.zeros((1, 1, 1), bool)).any((1, 2))  # it will be fitted again
        return np.select([reason & affordable for reason in reasons.values()], list(reasons), "finish")

    def _round(self, kernel: Kernel, cohort: Cohort, count: int, earlier: Kept | None) -> tuple[Cohort, Kept, Table]:
        """`count` more draws, and the summary of all of them."""
        thin = self.options.thin
        self.announce(f"sampling ({kernel.name})", count * thin)
        parts = [] if earlier is None else [earlier]
        block = int(np.clip(_BLOCK_CELLS // (self.options.chains * (self.structure.size + 8 * thin)), 1, 1000))
        for done in range(0, count, block):
            first = cohort.iteration
            cohort, window = self.engine.advance(kernel, cohort, min(block, count - done) * thin, False, thin)
            if not (drawn := window.positions.shape[2]):
                break
            between = {
                name: array[..., : drawn * thin].reshape(*array.shape[:2], drawn, thin)
                for name, array in window.statistics.items()
            }
            statistics = {name: array[..., -1] for name, array in between.items()} | {
                "diverging": between["diverging"].any(-1),
                "n_steps": between["n_steps"].sum(-1).astype(np.int64),
                "reached_max_treedepth": (between["n_steps"].max(-1) >= 2**MAX_DEPTH - 1) & (kernel in (Nuts(), Hmc())),
            }
            values = self._generate(cohort, (window.positions, window.discrete), first)
            flags = {name: values.pop(name) for name in (AT_CUTOFF, IMPOSSIBLE) if name in values}
            parts.append(Kept(values, statistics | flags))
            if self.engine.watch.stopping:
                break
        if not parts:
            raise KeyboardInterrupt
        joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, 2), *parts) if len(parts) > 1 else parts[0]
        return cohort, joined, tabulate({name: joined.values[name] for name in self.judged})

    def _generate(
        self, cohort: Cohort, draws: tuple[np.ndarray, Values], first: np.ndarray | int
    ) -> dict[str, np.ndarray]:
        positions, discrete = draws
        # Derived quantities see the data with their gaps, not the stand-ins that keep gradients finite.
        arrays = jax.tree.map(lambda array: array[cohort.member], self.raw_arrays)
        counters = np.reshape(first, (-1, 1, 1)) + np.arange(positions.shape[2])
        seeds = noise.branch(~cohort.seeds[..., None], counters)
        return self.engine.generate(self.stored, arrays, cohort.centring, positions, discrete, seeds)

    def _finish(self, kernel: Kernel, cohort: Cohort, kept: Kept, table: Table, index: int) -> Fit:
        bound, options = self.bounds[cohort.member[index]], self.options
        bound = bound.unpadded or bound
        cells = {name: tuple(map(slice, bound.structure.derived.get(name, ()))) for name in self.stored}
        values = {name: kept.values[name][index, :, :, *cells[name]] for name in self.stored if name in kept.values}
        statistics = {name: array[index].copy() for name, array in kept.statistics.items()}
        own_table = {name: table[name][index, *cells[name]] for name in self.judged}
        run = Run(
            kernel=kernel.name + "+gibbs" * bool(self.structure.model.sweep),
            device=str(self.engine.placement),
            seed=options.seed,
            warmup=int(cohort.warmup[index]),
            thin=options.thin,
            evaluations=int(cohort.evaluations[index]),
            restarts=int(cohort.restarts[index]),
            **identify(bound)._asdict(),
            parameters=tuple(self.structure.blocks),
            observed=tuple(bound.arrays.observed),
            reported=self.reported,
            first_index=self.structure.model.traits.first_index,
            widening=bound.request.widening,
            factors=bound.factors,
            interrupted=self.engine.watch.stopping,
        )
        judged = {name: values[name] for name in self.judged}
        converged, warnings = verdict.judge(judged, statistics, own_table, run, options.draws is None)
        sliced = {"sliced": rough_coordinates(kernel, self.structure.size)} if isinstance(kernel, Sweep) else {}
        return Fit(
            draws=values,
            stats=statistics,
            data=bound.data,
            run=run,
            converged=converged,
            warnings=bound.warnings + warnings,
            state=cohort.snapshot(index) | sliced,
            model=bound.model,
            table=own_table,
        )


def gradient_obstacle(bound: BoundModel) -> str | None:
    """Why JAX cannot differentiate the density, if it cannot."""
    if not any(name == "while" or "callback" in name for name in bound.structure.graph.primitives):
        return None
    try:
        jax.eval_shape(jax.grad(bound.unconstrained_log_prob), np.zeros(bound.size))
    except (ValueError, NotImplementedError) as error:
        return str(error).splitlines()[0]
    return None
