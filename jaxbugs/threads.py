"""Spreads work over the cores that this process may use. NumPy and compiled JAX calls release the GIL."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import threadpoolctl

WORKER_PREFIX = "jaxbugs-worker"


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_pool = ThreadPoolExecutor(core_count(), thread_name_prefix=WORKER_PREFIX)


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    """`map`, on all cores. Inside a worker, where the cores are busy already, it runs in place."""
    if not parallel or len(items) < 2 or threading.current_thread().name.startswith(WORKER_PREFIX):
        return [function(item) for item in items]
    return list(_pool.map(function, items))


_blas_pools = functools.cache(threadpoolctl.ThreadpoolController)
_blas_limits: list[Any] = []  # one for each thread that is inside; the first remembers the user's own setting
_blas_lock = threading.Lock()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads spin for long after a small product, on the cores that the chains need."""
    with _blas_lock:
        _blas_limits.append(_blas_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
