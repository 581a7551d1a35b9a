"""`jb.sample_batch`: one model, or several, over many data sets."""

import contextlib
import re
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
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
from jaxbugs.sampling.placement import find_devices
from jaxbugs.sampling.progress import ProgressBar


class _Job(NamedTuple):
    options: Options
    has_seed: bool
    by: str
    keep_draws: bool
    executor: Executor | None
    device: Any
    vectorize: bool | None
    has_results: bool = False  # of an earlier model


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
    prepared = {
        title: _bind_all(Binder(one, Request(options.monitor)), data_sets, options) for title, one in models.items()
    }
    results = {}
    for title, (binder, bounds, failed) in prepared.items():
        folder = None if output is None else Folder(output if title is None else Path(output, _folder_name(str(title))))
        with folder.claimed() if folder else contextlib.nullcontext(), ProgressBar(progress) as bar:
            bar.announce(f"fitting {title or 'data sets'}", len(data_sets))
            results[title] = fits = _fit_all(job, binder, bounds, failed, folder, bar)
            fits.records = {name: fits.records[name] for name in data_sets if name in fits.records}
            if folder:
                fits.to_csv(folder.path / "summary.csv", overwrite=True)
        prefix = "" if title is None else f"{title}: "
        if doubtful := [name for name, bound in bounds.items() if bound.warnings]:
            message = f"{prefix}In {listing(doubtful, 3)}: {bounds[doubtful[0]].warnings[0]}"
            warnings.warn(message, DataWarning, stacklevel=2)
        for category, lines in ((SpeedWarning, fits.notes), (ConvergenceWarning, fits.warnings)):
            if lines:
                warnings.warn(prefix + " ".join(lines), category, stacklevel=2)
        if fits.interrupted:
            break
        job = job._replace(has_results=True)
    return results if isinstance(model, Mapping) else results[None]


def _bind_all(
    binder: Binder, data_sets: Mapping[Hashable, Data | str], options: Options
) -> tuple[Binder, dict[Hashable, BoundModel], dict[Hashable, str]]:
    bounds, failed = {}, {}
    for name, data in data_sets.items():
        try:
            if isinstance(data, str):
                raise InputError(data)
            bound = binder(data)
            options.require_memory(bound.structure)
            bounds[name] = bound
        except Exception as error:  # the model's own code may fail in any way on one odd data set
            failed[name], cause = reason_for(error), error
    if not bounds:
        raise InputError(f"No data set can be fitted. {name}: {failed[name]}") from cause
    return binder, bounds, failed


def _fit_all(
    job: _Job,
    binder: Binder,
    bounds: dict[Hashable, BoundModel],
    failed: dict[Hashable, str],
    folder: Folder | None,
    bar: ProgressBar,
) -> Fits:
    options = job.options
    if folder and folder.settings and not job.has_seed:
        options = replace(options, seed=folder.settings["seed"])
    fits = Fits({}, {}, {}, job.by, options.seed, binder.model, [])

    def accept(outcomes: list[Outcome]) -> None:
        for name, record, fit in outcomes:
            if isinstance(record, str):
                fits.failed[name] = record
                continue
            fits.records[name] = record
            if folder and job.keep_draws:
                fits.draws[name] = folder.file_of(name)
            elif fit:
                fits.draws[name] = replace(fit, model=binder.model)
        bar.tick(len(outcomes))

    refused = [Outcome(name, reason, None) for name, reason in failed.items()]
    if folder:
        accept(folder.resume(options.settings() | {"by": job.by, "keep_draws": job.keep_draws}, bounds))
        folder.write(refused, bounds)
    elif job.keep_draws:
        needed = sum(options.bytes_needed(bound.structure) for bound in bounds.values()) // 2
        require_memory(needed, "The draws", "Give an output folder, or keep only the summaries.")
    accept(refused)
    buckets, fits.notes = find_buckets(binder, {name: bound for name, bound in bounds.items() if name not in fits})
    device = "cpu" if job.executor and job.device == "gpu" else job.device  # this machine need not have one
    chunks = [chunk for bucket in buckets for chunk in cut_into_chunks(bucket, options, device, job.vectorize)]
    chunks = [chunk._replace(device=job.device) for chunk in chunks]
    if job.executor:
        finished = run_elsewhere(job.executor, binder, chunks, job.keep_draws, fits.notes)
    else:
        work = options.chains * sum(bound.structure.cost for bound in bounds.values())
        finished = run_here(binder, chunks, job.keep_draws, find_devices(device, work)[0].platform == "cpu")
    try:
        with contextlib.closing(finished):  # type: ignore[type-var]
            for outcomes in finished:
                if folder:
                    folder.write(outcomes, bounds)
                accept(outcomes)
    except KeyboardInterrupt:
        if folder or not (fits or job.has_results):  # so nothing is lost by stopping altogether
            raise
        fits.failed |= {name: INTERRUPTED for name in bounds if name not in fits and name not in fits.failed}
    return fits


def _folder_name(title: str) -> str:
    """A model's own name where that is safe on every system, so that users can type it."""
    is_plain = re.fullmatch(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9_]{1,40}", title)
    return title if is_plain else safe_name(title)
