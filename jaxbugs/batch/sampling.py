"""`jb.sample_batch`: one model, or several, over many data sets."""

import contextlib
import re
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxbugs.batch.buckets import cut_into_chunks, find_buckets
from jaxbugs.batch.data_sets import split
from jaxbugs.batch.folder import Folder
from jaxbugs.batch.scheduling import as_executor, run_elsewhere, run_here
from jaxbugs.batch.work import Outcome, reason_for
from jaxbugs.errors import ConvergenceWarning, DataWarning, InputError, SpeedWarning, listing
from jaxbugs.files import PathLike, safe_name
from jaxbugs.memory import require_memory
from jaxbugs.model.binding import Binder, BoundModel
from jaxbugs.model.factors import look_alikes
from jaxbugs.model.model import Model, Request
from jaxbugs.model.values import Data
from jaxbugs.results.fits import INTERRUPTED, Fits
from jaxbugs.sampling.options import Options, check_options
from jaxbugs.sampling.placement import find_devices, small_jobs_on_host
from jaxbugs.sampling.progress import ProgressBar


class _Job(NamedTuple):
    options: Options
    has_seed: bool
    by: str
    keep_draws: bool
    executor: Executor | None
    device: Any
    vectorize: bool | None


@dataclass
class _Part:
    """One model's share of the job."""

    binder: Binder
    bounds: dict[Hashable, BoundModel]
    fits: Fits  # so far
    folder: Folder | None = None


@small_jobs_on_host()
def sample_batch(
    model: Model | Mapping[str, Model],
    data: Any,
    *,
    by: str | None = None,
    shared: Any = None,
    count: str | None = None,
    output: PathLike | None = None,
    keep_draws: bool = True,
    executor: Any = None,
    seed: int | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    kernel: str = "auto",
    inits: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    monitor: str | Iterable[str] | None = None,
    device: Any = "auto",
    vectorize: bool | None = None,
    progress: bool | None = None,
) -> Any:
    """Fit each data set on its own, and return `Fits`; for a dict of models, a dict of `Fits`.

    Args:
        data: a mapping from names to data sets or, with `by`, a long table.
        by: the table's column that names the data sets.
        shared: data that every data set has.
        count: a name, such as "N", under which each data set of a table is given its number of rows.
        output: a folder to which results are written as they finish. The same call resumes it.
        keep_draws: False keeps only each data set's summary and verdict.
        executor: a `concurrent.futures.Executor` or a Dask client, whose workers do the fitting.

    The other arguments are those of `jb.sample`.
    """
    options = check_options(
        seed=seed, chains=chains, draws=draws, warmup=warmup, thin=thin, kernel=kernel, inits=inits, monitor=monitor
    )
    job = _Job(
        options, seed is not None, by or "data_set", keep_draws, as_executor(executor, device), device, vectorize
    )
    models: Mapping[Any, Model] = model if isinstance(model, Mapping) else {None: model}
    for one in models.values():
        shared = one.select_data(shared) if isinstance(one, Model) else shared
    data_sets = split(data, by, shared, count)
    for note in look_alikes(by, data_sets) if by else ():
        warnings.warn(note, DataWarning, stacklevel=2)
    # Every model is checked before the first is fitted.
    parts = {title: _prepare(job, one, data_sets) for title, one in models.items()}
    with contextlib.ExitStack() as claims:
        if output is not None:
            for title, part in parts.items():
                part.folder = Folder(output if title is None else Path(output, _folder_name(str(title))))
                claims.enter_context(part.folder.claimed())
            _resume(job, list(parts.values()), list(data_sets))
        is_stopped = False
        for title, part in parts.items():
            if not is_stopped:
                try:
                    with ProgressBar(progress) as bar:
                        bar.announce(f"fitting {title or 'data sets'}", len(data_sets))
                        _fit_the_rest(job, part, bar)
                except KeyboardInterrupt:
                    if output is not None or not any(other.fits for other in parts.values()):
                        raise  # nothing is lost by stopping altogether
                    is_stopped = True
            _conclude(part, list(data_sets), "" if title is None else f"{title}: ")
    results = {title: part.fits for title, part in parts.items()}
    return results if isinstance(model, Mapping) else results[None]


def _prepare(job: _Job, model: Model, data_sets: Mapping[Hashable, Data | str]) -> _Part:
    """Bind the model to each data set. Those that it refuses have failed."""
    binder = Binder(model, Request(job.options.monitor))
    bounds, failed = {}, {}
    for name, data in data_sets.items():
        try:
            if isinstance(data, str):
                raise InputError(data)
            bound = binder(data)
            job.options.require_memory(bound.structure)
            bounds[name] = bound
        except Exception as error:  # the model's own code may fail in any way on one odd data set
            failed[name], cause = reason_for(error), error
    if not bounds:
        raise InputError(f"No data set can be fitted. {name}: {failed[name]}") from cause
    return _Part(binder, bounds, Fits({}, {}, failed, job.by, job.options.seed, model, [], lacks_unnamed=False))


def _resume(job: _Job, parts: list[_Part], names: list[Hashable]) -> None:
    """Take over what the folders hold. All are checked before any is changed, and begun before any model is fitted."""

    def settings(part: _Part) -> dict[str, Any]:
        return job.options.settings() | {"seed": part.fits.seed, "by": job.by, "keep_draws": job.keep_draws}

    folders = [(part, part.folder) for part in parts if part.folder]
    for part, folder in folders:
        if folder.settings and not job.has_seed:
            part.fits.seed = folder.settings["seed"]
        folder.require_same_job(settings(part), part.bounds)
    for part, folder in folders:
        done = folder.begin(settings(part), names, part.binder.model)
        folder.write([Outcome(name, reason, None) for name, reason in part.fits.failed.items()], part.bounds)
        _accept(job, part, [Outcome(name, done[str(name)], None) for name in part.bounds if str(name) in done])


def _accept(job: _Job, part: _Part, outcomes: list[Outcome]) -> None:
    fits = part.fits
    for name, record, fit in outcomes:
        if isinstance(record, str):
            fits.failed[name] = record
            continue
        fits.records[name] = record
        if part.folder and job.keep_draws:
            fits.draws[name] = part.folder.file_of(name)
        elif fit:
            fits.draws[name] = replace(fit, model=fits.model)


def _fit_the_rest(job: _Job, part: _Part, bar: ProgressBar) -> None:
    binder, bounds, fits, folder = part.binder, part.bounds, part.fits, part.folder
    options = replace(job.options, seed=fits.seed)
    if job.keep_draws and not folder:
        needed = sum(options.bytes_needed(bound.structure) for bound in bounds.values()) // 2
        require_memory(needed, "The draws", "Give an output folder, or keep only the summaries.")
    bar.tick(len(fits) + len(fits.failed))
    buckets, fits.notes = find_buckets(binder, {name: bound for name, bound in bounds.items() if name not in fits})
    device = "cpu" if job.executor and job.device == "gpu" else job.device  # this machine need not have one
    chunks = [chunk for bucket in buckets for chunk in cut_into_chunks(bucket, options, device, job.vectorize)]
    chunks = [chunk._replace(device=job.device) for chunk in chunks]
    if job.executor:
        finished = run_elsewhere(job.executor, binder, chunks, job.keep_draws, fits.notes)
    else:
        work = options.chains * sum(bound.structure.cost for bound in bounds.values())
        finished = run_here(binder, chunks, job.keep_draws, find_devices(device, work))
    with contextlib.closing(finished):  # type: ignore[type-var]
        for outcomes in finished:
            if folder:
                folder.write(outcomes, bounds)
            _accept(job, part, outcomes)
            bar.tick(len(outcomes))


def _conclude(part: _Part, names: list[Hashable], prefix: str) -> None:
    """Account for every data set, in the order of the data, and issue the warnings."""
    fits, bounds = part.fits, part.bounds
    fits.records = {name: fits.records[name] for name in names if name in fits}
    fits.failed = {name: fits.failed.get(name, INTERRUPTED) for name in names if name not in fits}
    if part.folder:
        part.folder.end(fits)
    if doubtful := [name for name, bound in bounds.items() if bound.warnings]:
        message = f"{prefix}In {listing(doubtful, 3)}: {bounds[doubtful[0]].warnings[0]}"
        warnings.warn(message, DataWarning, stacklevel=3)
    for category, lines in ((SpeedWarning, fits.notes), (ConvergenceWarning, fits.warnings)):
        if lines:
            warnings.warn(prefix + " ".join(lines), category, stacklevel=3)


def _folder_name(title: str) -> str:
    """A model's own name where that is safe on every system, so that users can type it."""
    is_plain = re.fullmatch(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9_]{1,40}", title)
    return title if is_plain else safe_name(title)
