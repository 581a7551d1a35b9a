"""Fits one chunk of data sets, in this process or in another."""

import functools
import pickle
import threading
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from jaxbugs.batch.buckets import Chunk
from jaxbugs.errors import InputError
from jaxbugs.model.binding import Binder
from jaxbugs.model.padding import pad
from jaxbugs.results.fit import Fit
from jaxbugs.results.fits import Record
from jaxbugs.sampling.driver import Driver
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.placement import find_devices, place, small_jobs_on_host
from jaxbugs.sampling.single import fit_alone, widened
from jaxbugs.sampling.watch import Watch


class Outcome(NamedTuple):
    name: Hashable
    record: Record | str  # or the reason why there is none
    fit: Fit | None  # without its model, which need not be picklable


class _Stopped(BaseException):
    """Ends a chunk whose batch was interrupted."""


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


@small_jobs_on_host()
def fit_chunk(binder: Binder, chunk: Chunk, keep_draws: bool, stop: threading.Event) -> list[Outcome]:
    """An error is narrowed down to the data sets that cause it, and the others finish."""

    def tick(_: int) -> None:
        if stop.is_set():
            raise _Stopped

    names, options, outcomes, watch = list(chunk.data_sets), chunk.options, {}, Watch(tick=tick)
    try:
        exact = (binder(own) if isinstance(own, dict) else own for own in chunk.data_sets.values())
        bounds = [pad(binder, bound, chunk.padding) for bound in exact]
        structure = bounds[0].structure
        devices = find_devices(chunk.device, structure.cost * options.chains * options.job_size)
        engine = Engine(
            structure, place(devices, chunk.vectorize, options.chains, chunk.capacity, structure.cost), watch
        )
        for index, fit in Driver(engine, options, bounds, list(map(str, names))).run():
            if isinstance(fit, str):
                outcomes[names[index]] = Outcome(names[index], fit, None)
                continue
            padding = chunk.padding
            if wider := widened(bounds[index], fit):
                fit = fit_alone(wider, options, watch, str(names[index]), chunk.device, chunk.vectorize)
                padding = None
            labels = _shared(tuple(fit.labels()))
            record = Record(fit.converged, fit.warnings, fit.kernel, labels, fit.summary_rows()[1], padding)
            outcomes[names[index]] = Outcome(names[index], record, replace(fit, model=None) if keep_draws else None)
    except Exception as error:
        rest = [name for name in names if name not in outcomes]
        if len(names) == 1:
            return [Outcome(names[0], reason_for(error), None)]
        for half in filter(None, (rest[::2], rest[1::2])):
            part = chunk._replace(data_sets={name: chunk.data_sets[name] for name in half}, capacity=len(half))
            outcomes |= {outcome.name: outcome for outcome in fit_chunk(binder, part, keep_draws, stop)}
    return list(outcomes.values())


@functools.lru_cache(maxsize=64)
def _shared(labels: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for the thousands of records that have the same."""
    return labels


@functools.lru_cache(maxsize=4)
def _binder_of(pickled_model: bytes) -> Binder:
    return Binder(*pickle.loads(pickled_model))


def fit_shipped_chunk(pickled_model: bytes, chunk: Chunk, keep_draws: bool) -> list[Outcome]:
    return fit_chunk(_binder_of(pickled_model), chunk, keep_draws, threading.Event())
