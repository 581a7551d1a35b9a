"""The order of warm-up: windows of NUTS that each improve the coordinates, then the choice of a kernel."""

from collections.abc import Iterator

import numpy as np

from jaxbugs.sampling import adaptation
from jaxbugs.sampling.cohort import Cohort, put, take
from jaxbugs.sampling.engine import Engine, Window
from jaxbugs.sampling.jumps import find_jumps
from jaxbugs.sampling.kernels.base import Kernel
from jaxbugs.sampling.kernels.blocks import Sweep
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.kernels.nuts import MAX_DEPTH, Nuts
from jaxbugs.sampling.kernels.slice import Slice
from jaxbugs.sampling.options import Options

# Transitions and greatest tree depth. Early trees are kept short, since the metric will soon improve.
_WINDOWS = ((10, 5), (15, 5), (25, 6), (50, 7), (100, 8))
_FINAL_WINDOW = 50  # tunes the step size alone
_EXTRA_WINDOWS = 6
DEFAULT_WARMUP = sum(count for count, _ in _WINDOWS) + _FINAL_WINDOW
_HMC_SAVING = 2e9  # cells of work in sampling, from which compiling HMC as well pays


def rough_coordinates(kernel: Kernel, size: int) -> np.ndarray:
    blocks = kernel.blocks if isinstance(kernel, Sweep) else ((kernel, range(size)),)
    return np.isin(np.arange(size), [index for part, indices in blocks if part == Slice() for index in indices])


def warm_up(
    engine: Engine, options: Options, kernel: Kernel, cohort: Cohort, effort: int = 1
) -> Iterator[tuple[Kernel, Cohort]]:
    """The cohort, tuned, in one or more parts that each have their kernel. `effort` lengthens every window."""
    rough = rough_coordinates(kernel, engine.structure.size)
    *counts, final = _window_lengths(effort * DEFAULT_WARMUP if options.warmup is None else options.warmup)
    unsettled = np.zeros(cohort.size, bool)
    for number, (count, (_, depth)) in enumerate(zip(counts, _WINDOWS, strict=True)):
        if count < 5:
            continue
        expected = cohort.tuning.step_size
        cohort, window = engine.advance(kernel, cohort.tuned(max_depth=depth), count, adapt=True)
        # Smaller steps do not help across a jump, so there the step size collapses.
        suspect = adaptation.pooled_step_size(window) < 0.1 * expected
        suspect = (suspect | (number == 2 and engine.structure.model.traits.has_steps)) & (options.kernel == "auto")
        if number >= 2 and suspect.any() and kernel == Nuts():
            jumps = put(np.zeros((cohort.size, len(rough)), bool), suspect, find_jumps(engine, take(cohort, suspect)))
            if (stepped := jumps.any(1)).any():
                yield from warm_up(engine, options, slice_across(jumps.any(0)), take(cohort, stepped), effort)
                if stepped.all():
                    return
                cohort, window = take((cohort, window), ~stepped)
        cohort, unsettled = _learn(engine, cohort, window, rough, rescue=number >= 2)

    for _ in range(_EXTRA_WINDOWS if options.warmup is None else 0):
        if not unsettled.any():
            break
        if not unsettled.all():
            yield from _choose_kernel(engine, options, kernel, take(cohort, ~unsettled), final)
        cohort, window = engine.advance(kernel, take(cohort, unsettled), counts[-1], adapt=True)
        cohort, unsettled = _learn(engine, cohort, window, rough, rescue=True)
    yield from _choose_kernel(engine, options, kernel, cohort, final)


def _window_lengths(total: int) -> list[int]:
    counts = [count * total // DEFAULT_WARMUP for count, _ in _WINDOWS]
    counts = [count if count >= 5 else 0 for count in counts]
    return [*counts, total - sum(counts)]


def _learn(
    engine: Engine, cohort: Cohort, window: Window, rough: np.ndarray, rescue: bool
) -> tuple[Cohort, np.ndarray]:
    """Refit, and say for which data sets the picture is still changing."""
    before = cohort
    if rescue:
        cohort, window = adaptation.rescue_stranded(cohort, window)
    cohort = adaptation.refit(engine, cohort, window, rough)
    change = np.abs(np.log(cohort.metric.scale / before.metric.scale)).max((1, 2))
    cut_short = np.mean(window.statistics["n_steps"] >= 2 ** before.tuning.max_depth[:, None, None] - 1, (1, 2))
    slow = ((cut_short > 0.25) | adaptation.sluggish(window)) & ~rough.any()
    return cohort, (change > np.log(4)) | (cohort.restarts > before.restarts) | slow


def slice_across(rough: np.ndarray) -> Kernel:
    if rough.all():
        return Slice()
    smooth, stepped = (tuple(np.flatnonzero(chosen).tolist()) for chosen in (~rough, rough))
    return Sweep(((Nuts(), smooth), (Slice(), stepped)))


def _choose_kernel(
    engine: Engine, options: Options, kernel: Kernel, cohort: Cohort, count: int
) -> Iterator[tuple[Kernel, Cohort]]:
    """Settle the step size. Where NUTS finds nothing hard, HMC does the same job with less work."""
    cohort = cohort.tuned(max_depth=MAX_DEPTH)
    if count == 0:
        yield Hmc() if options.kernel == "hmc" else kernel, cohort
        return
    cohort, window = engine.advance(kernel, cohort, count, adapt=True)
    cohort = cohort.tuned(
        step_size=adaptation.pooled_step_size(window), length=adaptation.integration_time(cohort, window)
    )
    use_hmc = np.full(cohort.size, options.kernel == "hmc")
    if options.kernel == "auto" and kernel == Nuts():
        late = {name: values[..., count // 3 :] for name, values in window.statistics.items()}
        transitions = options.job_size * options.chains * options.first_draws * options.thin
        saved = engine.structure.cost / 10 + 40 * engine.structure.size  # a step: some gradients, and all of the tree
        worthwhile = saved * late["n_steps"].mean((1, 2)) * transitions > _HMC_SAVING
        use_hmc = (worthwhile | engine.placement.vectorised) & ~late["diverging"].any((1, 2))
    for chosen, part in ((use_hmc, Hmc()), (~use_hmc, kernel)):
        if chosen.any():
            yield part, take(cohort, chosen)
