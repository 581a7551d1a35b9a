"""Hands chunks to this machine's cores or to an executor, and yields their outcomes as they finish."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any

import jax

from jaxbugs.batch.buckets import Chunk, chunks_at_once
from jaxbugs.batch.work import Outcome, fit_chunk, fit_shipped_chunk, reason_for
from jaxbugs.errors import InputError
from jaxbugs.model.binding import Binder
from jaxbugs.threads import WORKER_PREFIX

_IN_FLIGHT = 256  # chunks on an executor, whose number of workers is not known
_TRIES = 3


def as_executor(executor: Any, device: Any) -> Executor | None:
    if executor is None:
        return None
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if not isinstance(executor, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}.")
    if isinstance(device, jax.Device):
        raise InputError('With an executor, device must be "auto", "cpu" or "gpu": each worker finds its own.')
    if (context := getattr(executor, "_mp_context", None)) and context.get_start_method() == "fork":
        raise InputError(
            "JAX hangs in a forked process. Make the pool with "
            'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")).'
        )
    return executor


def _as_finished(
    submit: Callable[[Chunk], Future], waiting: deque[Chunk], limit: int
) -> Iterator[tuple[Chunk, Future]]:
    """Few are in flight at once, so that results do not pile up in memory."""
    running: dict[Future, Chunk] = {}
    try:
        while waiting or running:
            while waiting and len(running) < limit:
                running[submit(waiting[0])] = waiting[0]
                waiting.popleft()
            wait(running, 1, FIRST_COMPLETED)  # in short spells, since Windows cannot interrupt a wait
            for future in [future for future in running if future.done()]:
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()


def run_here(
    binder: Binder, chunks: Sequence[Chunk], keep_draws: bool, devices: tuple[Any, ...]
) -> Iterator[list[Outcome]]:
    stop = threading.Event()
    workers = chunks_at_once(devices)
    on_cpu = devices[0].platform == "cpu"
    if len(chunks) < (workers if on_cpu else 2):  # each chunk then spreads over the cores by itself
        yield from (fit_chunk(binder, chunk, keep_draws, stop) for chunk in chunks)
        return
    # A GPU's few chunks leave cores free, which their host work may use.
    with ThreadPoolExecutor(workers, thread_name_prefix=WORKER_PREFIX if on_cpu else "jaxbugs-chunk") as pool:
        try:
            finished = _as_finished(
                lambda chunk: pool.submit(fit_chunk, binder, chunk, keep_draws, stop), deque(chunks), workers + 1
            )
            yield from (future.result() for _, future in finished)
        finally:
            stop.set()


def run_elsewhere(
    executor: Executor, binder: Binder, chunks: Sequence[Chunk], keep_draws: bool, notes: list[str]
) -> Iterator[list[Outcome]]:
    """A chunk that is lost is sent again. What the executor cannot do at all is done here, with a note."""
    import cloudpickle

    model = cloudpickle.dumps((binder.model, binder.request))

    def submit(chunk: Chunk) -> Future:
        try:
            data_sets = {name: getattr(own, "data", own) for name, own in chunk.data_sets.items()}
            return executor.submit(fit_shipped_chunk, model, chunk._replace(data_sets=data_sets), keep_draws)
        except Exception as error:
            refused: Future = Future()
            refused.set_exception(error)
            return refused

    for _ in range(_TRIES):
        waiting, lost = deque(chunks), []
        for chunk, future in _as_finished(submit, waiting, _IN_FLIGHT):
            try:
                outcomes = future.result()
            except Exception as error:
                lost.append(chunk)
                reason = reason_for(error)
            else:
                yield outcomes
        if not (chunks := lost):
            return
    count = sum(len(chunk.data_sets) for chunk in chunks)
    notes.append(f"The executor lost {count} data sets ({reason}), so they were fitted in this process.")
    yield from run_here(binder, chunks, keep_draws, tuple(jax.local_devices()))
