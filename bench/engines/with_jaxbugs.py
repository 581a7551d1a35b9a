"""jaxbugs on default settings. The variant names a kernel."""

import functools
import time

from bench.problem import Outcome, Problem, Sampler
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request
from jaxbugs.sampling.options import check_options
from jaxbugs.sampling.single import fit_alone
from jaxbugs.sampling.watch import Watch


def prepare(problem: Problem, variant: str) -> Sampler:
    def timed(seed: int) -> Outcome:
        """As `jb.sample`, but told when each phase begins. Binding counts as warm-up, and diagnostics as sampling."""
        began, phases = time.perf_counter(), []
        options = check_options(seed=seed, kernel=variant or "auto", inits=problem.inits, monitor=problem.monitor)
        bound = bind(problem.model, problem.data, Request(options.monitor))
        fit = fit_alone(
            bound, options, Watch(announce=lambda phase, total: phases.append((phase, time.perf_counter())))
        )
        ended = time.perf_counter()
        # Each round doubles the draws. Rounds before those that were kept count as warm-up.
        rounds = (fit.stats["lp"].shape[1] // options.first_draws).bit_length()
        warmed = phases[-rounds][1]
        return Outcome(
            draws=dict(zip(fit.labels(), fit.elements(), strict=True)),
            warmup=warmed - began,
            sampling=ended - warmed,
            gradients=fit.run.evaluations,
            divergences=fit.stats["diverging"].sum(),
            converged=fit.converged,
        )

    first, again = timed(1), functools.cache(timed)
    compiling = first.warmup + first.sampling - again(1).warmup - again(1).sampling
    return lambda seed: again(seed)._replace(compile=compiling)
