"""`fit.extend`: more draws from where a fit's chains stand."""

import warnings
from dataclasses import replace
from typing import Any

from jaxbugs.errors import listing, require_count
from jaxbugs.files import PathLike
from jaxbugs.model.binding import bind
from jaxbugs.results.audit import request_for
from jaxbugs.results.fit import Fit
from jaxbugs.results.identity import digest, model_of, require_same_model
from jaxbugs.sampling.checkpoint import Job
from jaxbugs.sampling.driver import Driver
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.options import Options, check_options
from jaxbugs.sampling.placement import find_devices, place, small_jobs_on_host
from jaxbugs.sampling.supervision import supervise
from jaxbugs.sampling.watch import Watch


@small_jobs_on_host()
def extend(fit: Fit, draws: int, output: PathLike | None, overwrite: bool, device: Any, progress: bool | None) -> Fit:
    run = fit.run
    chains, earlier_draws = fit.stats["lp"].shape
    request = request_for(fit)
    options = check_options(
        seed=run.seed, chains=chains, draws=require_count("draws", draws, 1), thin=run.thin, monitor=request.monitor
    )
    bound = bind(model_of(fit), fit.data, request)
    fit = require_same_model(fit, bound, with_derived=True)
    replace(options, draws=earlier_draws + draws).require_memory(bound.structure)
    if run.added:
        warnings.warn(f"The longer fit lacks {listing(run.added)}, which must be derived again.", stacklevel=3)
    placement = place(find_devices(device, bound.structure.cost * chains), None, chains)

    def work(options: Options, watch: Watch) -> Fit:
        return Driver(Engine(bound.structure, placement, watch), options, [bound], [""]).extend(fit)

    return supervise(Job(bound, options, start=digest(fit.state)), work, output, overwrite, progress)
