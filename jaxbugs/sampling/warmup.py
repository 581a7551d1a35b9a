"""The order of warm-up: windows of NUTS that each improve the coordinates, then the choice of a kernel."""

import math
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
_SHORTEST_WINDOW = 5
_FIRST_TELLING_WINDOW = 2  # before it, the metric is too poor to tell a jump or a stranded chain
_EXTRA_WINDOWS = 6
_COMMON_SHARE = 0.95  # of the data sets in lock step
DEFAULT_WARMUP = sum(count for count, _ in _WINDOWS) + _FINAL_WINDOW
_HMC_SAVING = 2e9  # cells of work in sampling, from which compiling HMC as well pays


def warmup_length(options: Options, effort: int) -> int:
    """Transitions a chain, not counting extra windows."""
    return effort * DEFAULT_WARMUP if options.warmup is None else options.warmup


def rough_coordinates(kernel: Kernel, size: int) -> np.ndarray:
    """(size,): whether the kernel moves each coordinate by slice sampling."""
    blocks = kernel.blocks if isinstance(kernel, Sweep) else ((kernel, range(size)),)
    rough = np.zeros(size, bool)
    for part, coordinates in blocks:
        rough[list(coordinates)] = part == Slice()
    return rough


def slice_across(rough: np.ndarray) -> Kernel:
    """The kernel that slices the `rough` coordinates, and leaves the others to NUTS."""
    if rough.all():
        return Slice()
    smooth = tuple(np.flatnonzero(~rough).tolist())
    stepped = tuple(np.flatnonzero(rough).tolist())
    return Sweep(((Nuts(), smooth), (Slice(), stepped)))


def warm_up(
    engine: Engine, options: Options, kernel: Kernel, cohort: Cohort, effort: int = 1
) -> Iterator[tuple[Kernel, Cohort]]:
    """The cohort, tuned, in one or more parts that each have their kernel. `effort` lengthens every window."""
    rough = rough_coordinates(kernel, engine.structure.size)
    *counts, final_count = _window_lengths(warmup_length(options, effort))
    may_slice = options.kernel == "auto" and kernel == Nuts()
    is_unsettled = np.zeros(cohort.size, bool)
    common_depth = MAX_DEPTH
    for number, (count, (_, depth)) in enumerate(zip(counts, _WINDOWS, strict=True)):
        if count == 0:
            continue
        engine = engine.regrouped(cohort)
        cohort = cohort.tuned(max_depth=min(depth, common_depth))
        cohort, window = engine.advance(kernel, cohort, count, adapt=True)
        common_depth = _common_depth(engine, window)
        is_telling = number >= _FIRST_TELLING_WINDOW
        if may_slice and is_telling:
            jumps = _jumps_where_suspected(engine, cohort, window, is_first_look=number == _FIRST_TELLING_WINDOW)
            has_jumps = jumps.any(1)
            if has_jumps.any():
                yield from warm_up(engine, options, slice_across(jumps.any(0)), take(cohort, has_jumps), effort)
                if has_jumps.all():
                    return
                cohort, window = take((cohort, window), ~has_jumps)
        cohort, is_unsettled = _learn(engine, cohort, window, rough, rescue=is_telling)

    extra_windows = _EXTRA_WINDOWS if options.warmup is None else 0
    for _ in range(extra_windows):
        if not is_unsettled.any():
            break
        if not is_unsettled.all():
            settled = take(cohort, ~is_unsettled)
            yield from _choose_kernel(engine, options, kernel, settled, final_count, common_depth)
        cohort = take(cohort, is_unsettled).tuned(max_depth=_WINDOWS[-1][1])
        engine = engine.regrouped(cohort)
        cohort, window = engine.advance(kernel, cohort, counts[-1], adapt=True)
        common_depth = _common_depth(engine, window)
        cohort, is_unsettled = _learn(engine, cohort, window, rough, rescue=True)
    yield from _choose_kernel(engine, options, kernel, cohort, final_count, common_depth)


def _common_depth(engine: Engine, window: Window) -> int:
    """The greatest tree depth for the next window: in lock step, twice the steps that nearly every data set takes.

    All lanes wait for the deepest tree, and among thousands one is always deep. A data set that this limit cuts short
    is unsettled, and gets more windows without it.
    """
    if not (engine.placement.vectorised and engine.placement.batched):
        return MAX_DEPTH
    mean_steps = window.statistics["n_steps"].mean((1, 2))
    return min(math.ceil(math.log2(1 + 2 * np.quantile(mean_steps, _COMMON_SHARE))), MAX_DEPTH)


def _window_lengths(total: int) -> list[int]:
    """Shares of `total` for each of the windows, 0 for one that would be too short, and the rest for the final one."""
    shares = [count * total // DEFAULT_WARMUP for count, _ in _WINDOWS]
    counts = [share if share >= _SHORTEST_WINDOW else 0 for share in shares]
    return [*counts, total - sum(counts)]


def _jumps_where_suspected(engine: Engine, cohort: Cohort, window: Window, is_first_look: bool) -> np.ndarray:
    """(data set, coordinate): whether the density was found to jump."""
    # Smaller steps do not help across a jump, so there the step size collapses.
    has_collapsed = adaptation.pooled_step_size(window) < 0.1 * cohort.tuning.step_size
    is_suspect = has_collapsed | (is_first_look and engine.structure.model.traits.has_steps)
    jumps = np.zeros((cohort.size, engine.structure.size), bool)
    if not is_suspect.any():
        return jumps
    return put(jumps, is_suspect, find_jumps(engine, take(cohort, is_suspect)))


def _learn(
    engine: Engine, cohort: Cohort, window: Window, rough: np.ndarray, rescue: bool
) -> tuple[Cohort, np.ndarray]:
    """Refit, and say for which data sets the picture is still changing."""
    before = cohort
    if rescue:
        cohort, window = adaptation.rescue_stranded(cohort, window)
    cohort = adaptation.refit(engine, cohort, window, rough)

    was_rescaled = np.abs(np.log(cohort.metric.scale / before.metric.scale)).max((1, 2)) > np.log(4)
    was_restarted = cohort.restarts > before.restarts
    most_steps = 2 ** before.tuning.max_depth[:, None, None] - 1
    share_cut_short = np.mean(window.statistics["n_steps"] >= most_steps, (1, 2))
    is_slow = ((share_cut_short > 0.25) | adaptation.sluggish(window)) & ~rough.any()
    return cohort, was_rescaled | was_restarted | is_slow


def _choose_kernel(
    engine: Engine, options: Options, kernel: Kernel, cohort: Cohort, count: int, depth: int
) -> Iterator[tuple[Kernel, Cohort]]:
    """Settle the step size in `count` transitions, and split the cohort by the kernel that is to make its draws."""
    engine = engine.regrouped(cohort)
    use_hmc = np.full(cohort.size, options.kernel == "hmc")
    if count:
        cohort, window = engine.advance(kernel, cohort.tuned(max_depth=depth), count, adapt=True)
        step_size = adaptation.pooled_step_size(window)
        cohort = cohort.tuned(step_size=step_size, length=adaptation.integration_time(cohort, window))
        if options.kernel == "auto" and kernel == Nuts():
            use_hmc = _suits_hmc(engine, options, window)
    cohort = cohort.tuned(max_depth=MAX_DEPTH)
    if use_hmc.any():
        yield Hmc(), take(cohort, use_hmc)
    if not use_hmc.all():
        yield kernel, take(cohort, ~use_hmc)


def _suits_hmc(engine: Engine, options: Options, window: Window) -> np.ndarray:
    """(data set,): where NUTS finds nothing hard, HMC does the same job with less work, but it has to be compiled."""
    late = {name: values[..., values.shape[-1] // 3 :] for name, values in window.statistics.items()}
    transitions = options.job_size * options.chains * options.first_draws * options.thin
    saved_a_step = engine.structure.cost / 10 + 40 * engine.structure.size  # some gradients, and all of the tree
    repays_compile = saved_a_step * late["n_steps"].mean((1, 2)) * transitions > _HMC_SAVING
    return (repays_compile | engine.placement.vectorised) & ~late["diverging"].any((1, 2))
