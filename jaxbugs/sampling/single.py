"""`jb.sample`: one model, one data set."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxbugs.errors import DataWarning, InputError
from jaxbugs.files import PathLike
from jaxbugs.model.binding import BoundModel, bind
from jaxbugs.model.model import Model, Request
from jaxbugs.model.states import Severity, needs_wider_windows
from jaxbugs.results.fit import Fit
from jaxbugs.sampling.checkpoint import Job
from jaxbugs.sampling.driver import Driver
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.options import Options, check_options
from jaxbugs.sampling.placement import find_devices, place, small_jobs_on_host
from jaxbugs.sampling.supervision import supervise
from jaxbugs.sampling.watch import Watch

_WIDENING_TO_START = 4  # doublings


@small_jobs_on_host()
def sample(
    model: Model,
    data: Any = None,
    *,
    seed: int | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    kernel: str = "auto",
    inits: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    monitor: str | Iterable[str] | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    device: Any = "auto",
    vectorize: bool | None = None,
    progress: bool | None = None,
) -> Fit:
    """Draw from the posterior. If the result is not to be trusted, `fit.converged` is False and a warning says why.

    Ctrl-C stops the run and returns the draws so far.

    Args:
        data: a mapping from names to numbers or arrays, or a DataFrame. NaN in an observed array means missing.
        seed: the same seed gives the same draws. Without one, `fit.run.seed` records the one chosen.
        chains: 4 unless set.
        draws: kept draws a chain. Unset, sampling goes on until R-hat and ESS are good enough, within a budget.
        warmup: transitions a chain before that. Unset, there are as many as the model needs.
        thin: keep every `thin`-th transition.
        kernel: "nuts", "hmc", "slice", or "auto" to choose by what warm-up sees.
        inits: starting values, as one dict for all chains or a list of dicts for the first ones.
        monitor: the names to report. Parameters are stored in any case; other derived quantities are not.
        output: a netCDF file for the fit. The run keeps a checkpoint beside it, from which the same call resumes.
        overwrite: replace an earlier `output`, and any checkpoint of another run.
        device: "cpu", "gpu", a `jax.Device`, or "auto" to choose by the size of the job.
        vectorize: run the chains in step under vmap. Unset, a GPU does, and a CPU gives each chain a core.
        progress: show a bar. Unset, it is shown in a terminal or a notebook.
    """
    options = check_options(
        seed=seed, chains=chains, draws=draws, warmup=warmup, thin=thin, kernel=kernel, inits=inits, monitor=monitor
    )
    bound = bind(model, data, Request(options.monitor))
    for note in bound.warnings:
        warnings.warn(note, DataWarning, stacklevel=2)
    job = Job(bound, options, has_seed=seed is not None)
    return supervise(
        job, lambda options, watch: fit_alone(bound, options, watch, "", device, vectorize), output, overwrite, progress
    )


def fit_alone(
    bound: BoundModel,
    options: Options,
    watch: Watch,
    name: str = "",
    device: Any = "auto",
    vectorize: bool | None = None,
) -> Fit:
    while True:
        options.require_memory(bound.structure)
        placement = place(find_devices(device, bound.structure.cost * options.chains), vectorize, options.chains)
        [(_, fit)] = Driver(Engine(bound.structure, placement, watch), options, [bound], [name]).run()
        if isinstance(fit, str):
            bound = _widened_to_start(bound, fit)
            continue
        wider = None if fit.run.interrupted else widened(bound, fit)
        if wider is None:
            return fit
        bound = wider


def _widened_to_start(bound: BoundModel, failure: str) -> BoundModel:
    """All the counts that the data allow may lie beyond the first windows, so far wider ones are tried once."""
    has_windows = any(alarm.severity is Severity.WIDEN for alarm in bound.structure.model.traits.alarms)
    if not has_windows or bound.request.widening:
        raise InputError(failure)
    return bind(bound.model, bound.data, bound.request._replace(widening=_WIDENING_TO_START))


def widened(bound: BoundModel, fit: Fit) -> BoundModel | None:
    """The model with its counts summed twice as far, if any came near its cut-off. In the end they are sampled."""
    if not needs_wider_windows(bound.structure.model.traits.alarms, fit.stats):
        return None
    return bind(bound.model, fit.data, bound.request._replace(widening=bound.request.widening + 1))
