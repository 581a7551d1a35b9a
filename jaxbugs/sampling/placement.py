"""Runs one function over many lanes (chains, starts or blocks of draws) on cores or on devices."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbugs.errors import InputError
from jaxbugs.threads import thread_map

_GPU_WORK = 2_000_000  # cells touched by one step of all lanes, from which a GPU is expected to win
_CPU_BATCH_WIDTH = 32
_CPU_CALL_WORK = 2**17  # cells touched by one step of all the lanes in a call
_SMALL_MODEL = 2**20  # cells
# On small arrays, library kernels and tree reductions cost more to launch than they save.
_SMALL_MODEL_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}

_compiler = ThreadPoolExecutor(2, thread_name_prefix="jaxbugs-compile")


@dataclass(frozen=True)
class Placement:
    devices: tuple[Any, ...]
    vectorised: bool  # lanes run in step under vmap, or else one after another
    width: int  # lanes in one compiled call
    batched: bool  # each lane carries its own data set

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    def __str__(self) -> str:
        return self.devices[0].platform + (f" x {len(self.devices)}" if len(self.devices) > 1 else "")


def find_devices(device: Any, work: int) -> tuple[Any, ...]:
    """The devices that `device=` asks for. "auto" takes the GPUs, if there are any, for a job that is large enough."""
    if isinstance(device, jax.Device):
        return (device,)
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f'device must be "auto", "cpu", "gpu" or a jax.Device, not {device!r}.')
    if device == "auto":
        return tuple(jax.local_devices(backend=None if work >= _GPU_WORK else _small_job_backend()))
    try:
        return tuple(jax.local_devices(backend=device))
    except RuntimeError:
        raise InputError(f'device="{device}" was asked for, but JAX finds none. A GPU needs the cuda extra.') from None


def _small_job_backend() -> str | None:
    platforms = jax.config.jax_platforms
    return "cpu" if not platforms or "cpu" in platforms else None


def place(
    devices: tuple[Any, ...], vectorize: bool | None, chains: int, data_sets: int | None = None, cost: int = 1
) -> Placement:
    """How to run the chains of one fit or, given `data_sets`, of that many at a time, for a model of this `cost`."""
    on_cpu = devices[0].platform == "cpu"
    vectorised = not on_cpu if vectorize is None else vectorize
    if data_sets is None:
        return Placement(devices[:1], vectorised, chains if vectorised else 1, False)
    if not vectorised:
        return Placement(devices[:1], False, int(np.clip(_CPU_CALL_WORK // cost, 1, _CPU_BATCH_WIDTH)), True)
    return Placement(devices, True, -(-chains * data_sets // len(devices)) * len(devices), True)


class Program:
    """`function(shared, lane)`, compiled in the background for one placement and one set of shapes.

    `shared` has a leading axis of data sets, and `lanes` has that axis and then one of lanes. A call that is not
    full is padded with lanes of zeros, which must ask for no work.
    """

    def __init__(
        self, placement: Placement, function: Callable[[Any, Any], Any], shared: Any, lanes: Any, cost: int, brief: bool
    ) -> None:
        """`cost` is the model's. A `brief` program runs for so little time that optimising it would not pay."""
        self.placement = placement
        self._bare = placement.width == 1 and not placement.batched
        mesh = Mesh(np.array(placement.devices), ("lanes",))
        split = PartitionSpec("lanes" if len(placement.devices) > 1 else None)
        if self._bare:
            mapped = function
        elif placement.vectorised:
            mapped = jax.vmap(function, (0 if placement.batched else None, 0))
        else:
            mapped = lambda *arguments: jax.lax.map(lambda pair: function(*pair), arguments)  # noqa: E731
        if len(placement.devices) > 1:  # each device runs its own loops, without waiting for the others
            mapped = jax.shard_map(mapped, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)

        def outline(drop: int, stacked: bool, array: np.ndarray) -> jax.ShapeDtypeStruct:
            sharding = NamedSharding(mesh, split if stacked else PartitionSpec())
            return jax.ShapeDtypeStruct(
                (placement.width,) * stacked + array.shape[drop:], array.dtype, sharding=sharding
            )

        with _collector_paused():
            lowered = jax.jit(mapped).lower(
                jax.tree.map(functools.partial(outline, 1, placement.batched), shared),
                jax.tree.map(functools.partial(outline, 2, not self._bare), lanes),
            )
        options = {**_SMALL_MODEL_OPTIONS, "xla_backend_optimization_level": 0 if brief else 1}
        self._compiled = _compiler.submit(
            _compile, lowered, options if placement.on_cpu and cost < _SMALL_MODEL else None
        )

    def ready(self) -> "Program":
        self._compiled.result()
        return self

    def __call__(self, shared: Any, lanes: Any, trim: Callable[[Any], Any] = lambda results: results) -> Any:
        """`trim` cuts each call's results, as (lane, ...), before they are copied together."""
        compiled, width = self._compiled.result(), self.placement.width
        data_sets, each = jax.tree.leaves(lanes)[0].shape[:2]
        total = data_sets * each
        flat = jax.tree.map(lambda array: array.reshape(total, *array.shape[2:]), lanes)

        def call(start: int) -> Any:
            used = min(width, total - start)
            owners = np.minimum(np.arange(start, start + width), total - 1) // each if self.placement.batched else 0
            own = jax.tree.map(
                lambda array: array[start] if self._bare else _pad_rows(array[start : start + used], width), flat
            )
            results = compiled(jax.tree.map(lambda array: array[owners], shared), own)
            return trim(jax.tree.map(lambda array: np.asarray(array)[None if self._bare else slice(used)], results))

        parts = thread_map(call, range(0, total, width), self.placement.on_cpu)
        return jax.tree.map(
            lambda *arrays: np.concatenate(arrays).reshape(data_sets, each, *arrays[0].shape[1:]), *parts
        )


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Tracing makes many objects and frees few, so collections during it are wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(lowered: Any, options: dict[str, Any] | None) -> Any:
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        if "compile option" not in str(error):
            raise
        return lowered.compile()  # XLA's options come and go between releases


def _pad_rows(array: np.ndarray, rows: int) -> np.ndarray:
    if len(array) == rows:
        return array
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])
