"""Runs one function over many lanes (chains, starts or blocks of draws) on cores or on devices."""

import contextlib
import functools
import gc
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbugs.errors import InputError
from jaxbugs.sampling.kernels.base import get_row, set_row
from jaxbugs.threads import core_count, thread_map

_GPU_WORK = 2_000_000  # cells touched by one step of all lanes, from which a GPU is expected to win
_STRAGGLING_SHARE = 0.25  # of a batch's lanes
_CPU_BATCH_WIDTH = 32
_CPU_LOCK_STEP_WIDTH = 8
_CPU_CALL_WORK = 2**17  # cells touched by one step of all the lanes in a call
_SMALL_MODEL = 2**20  # cells
# On small arrays, library kernels and tree reductions cost more to launch than they save.
_SMALL_MODEL_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}

_compiler = ThreadPoolExecutor(max(2, core_count() // 2), thread_name_prefix="jaxbugs-compile")


@dataclass(frozen=True)
class Placement:
    devices: tuple[Any, ...]
    vectorised: bool  # lanes run in lock step under vmap, or else one after another
    width: int  # lanes in one compiled call
    batched: bool  # the lanes of a call belong to several data sets
    group: int = 1  # neighbouring lanes of a batch that belong to one data set, and share one copy of its arrays
    for_stragglers: "Placement | None" = None  # where a few data sets go on when the rest of a batch are done

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def is_single_lane(self) -> bool:
        """Whether a call is one lane, whose arrays need no axis of lanes."""
        return self.width == 1 and not self.batched

    def leaves_as_stragglers(self, data_sets: int, cost: int) -> bool:
        """Whether so few data sets would finish sooner on cores. A GPU is no faster for ten chains than thousands."""
        lanes = data_sets * self.group
        return lanes <= _STRAGGLING_SHARE * self.width and lanes * cost < _GPU_WORK

    def __str__(self) -> str:
        return self.devices[0].platform + (f" x {len(self.devices)}" if len(self.devices) > 1 else "")


def find_devices(device: Any, work: int) -> tuple[Any, ...]:
    """The devices that `device=` asks for. "auto" takes the GPUs, if there are any, for a job that is large enough."""
    if isinstance(device, jax.Device):
        return (device,)
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f'device must be "auto", "cpu", "gpu" or a jax.Device, not {device!r}.')
    if device == "auto":
        return tuple(jax.local_devices(backend=None)) if work >= _GPU_WORK else _host_devices()
    try:
        return tuple(jax.local_devices(backend=device))
    except RuntimeError:
        raise InputError(f'device="{device}" was asked for, but JAX finds none. A GPU needs the cuda extra.') from None


def _host_devices() -> tuple[Any, ...]:
    """The CPU, unless the user has forbidden JAX to use it."""
    platforms = jax.config.jax_platforms
    return tuple(jax.local_devices(backend="cpu" if not platforms or "cpu" in platforms else None))


@contextlib.contextmanager
def small_jobs_on_host() -> Iterator[None]:
    """Whatever is not placed, such as a check of the data, would otherwise claim most of the first GPU's memory."""
    has_gpu = jax.default_backend() != "cpu"
    with jax.default_device(_host_devices()[0]) if has_gpu else contextlib.nullcontext():
        yield


def place(
    devices: tuple[Any, ...], vectorize: bool | None, chains: int, data_sets: int | None = None, cost: int = 1
) -> Placement:
    """How to run the chains of one fit or, given `data_sets`, of that many at a time, for a model of this `cost`."""
    on_cpu = devices[0].platform == "cpu"
    vectorised = not on_cpu if vectorize is None else vectorize
    if data_sets is None:
        return Placement(devices=devices[:1], vectorised=vectorised, width=chains if vectorised else 1, batched=False)
    cpu_width = int(np.clip(_CPU_CALL_WORK // cost, 1, _CPU_BATCH_WIDTH))
    if not vectorised:
        return Placement(devices=devices[:1], vectorised=False, width=cpu_width, batched=True)
    lanes_a_device = chains * math.ceil(data_sets / len(devices))
    for_stragglers = None
    if on_cpu:  # a core pays for each lane at every step of the slowest, so small groups are faster than one wide one
        lanes_a_device = min(lanes_a_device, cpu_width, _CPU_LOCK_STEP_WIDTH)
    elif _host_devices()[0].platform == "cpu":
        for_stragglers = place(_host_devices(), False, chains, data_sets, cost)
    return Placement(
        devices=devices,
        vectorised=True,
        width=lanes_a_device * len(devices),
        batched=True,
        group=1 if on_cpu else chains,  # on a CPU, the second vmap costs more than the copies that it saves
        for_stragglers=for_stragglers,
    )


class Program:
    """`function(shared, lane, *common)`, compiled in the background for one placement and one set of shapes.

    The arrays of `shared` are (data set, ...), and those of `lanes` are (data set, lane, ...), in whole groups.
    `common` holds scalars that are the same for every lane: a loop that they count needs no mask in lock step.

    A call that is not full is padded with copies of its last lane. Lanes that run one after another skip those. In
    lock step a copy goes through each loop together with its original, so it never keeps another lane waiting.
    """

    def __init__(
        self,
        placement: Placement,
        function: Callable[..., Any],
        shared: Any,
        lanes: Any,
        common: tuple[np.generic, ...] = (),
        *,
        cost: int,
        brief: bool = False,
    ) -> None:
        """`cost` is the model's. A `brief` program runs for so little time that optimising it would not pay."""
        self.placement = placement
        mesh = Mesh(np.array(placement.devices), ("lanes",))
        whole = PartitionSpec()
        split = PartitionSpec("lanes") if len(placement.devices) > 1 else whole

        mapped = functools.partial(_over_lanes, placement, function)
        if len(placement.devices) > 1:  # each device runs its own loops, without waiting for the others
            in_specs = (split, split, whole, whole)
            mapped = jax.shard_map(mapped, mesh=mesh, in_specs=in_specs, out_specs=split, check_vma=False)

        def outline(tree: Any, leading_axes: int, rows: int | None) -> Any:
            """The shapes that one call takes: with so many `rows`, or with no such axis."""
            sharding = NamedSharding(mesh, split if rows else whole)
            width = (rows,) if rows else ()
            return jax.tree.map(
                lambda array: jax.ShapeDtypeStruct(width + array.shape[leading_axes:], array.dtype, sharding=sharding),
                tree,
            )

        with _collector_paused():
            lowered = jax.jit(mapped).lower(
                outline(shared, 1, placement.width // placement.group if placement.batched else None),
                outline(lanes, 2, None if placement.is_single_lane else placement.width),
                outline(common, 0, None),
                outline(np.int64(0), 0, None),
            )
        options = None
        if placement.on_cpu and cost < _SMALL_MODEL:
            options = _SMALL_MODEL_OPTIONS | {"xla_backend_optimization_level": 0 if brief else 1}
        self._compiled = _compiler.submit(_compile, lowered, options)

    def ready(self) -> "Program":
        """Wait for the compiler."""
        self._compiled.result()
        return self

    def __call__(
        self,
        shared: Any,
        lanes: Any,
        common: tuple[np.generic, ...] = (),
        wanted: Callable[[Any], Any] = lambda results: results,
        trim: Callable[[Any], Any] = lambda results: results,
    ) -> Any:
        """The results, as (data set, lane, ...).

        Of each call's, `wanted` picks the arrays that leave the device, and `trim` then cuts them, as (lane, ...).
        """
        placement = self.placement
        compiled = self._compiled.result()
        data_sets, lanes_each = jax.tree.leaves(lanes)[0].shape[:2]
        total = data_sets * lanes_each
        flat = jax.tree.map(lambda array: array.reshape(total, *array.shape[2:]), lanes)

        def call(first: int) -> Any:
            used = min(placement.width, total - first)
            padded = np.minimum(np.arange(first, first + placement.width), total - 1)
            chosen = first if placement.is_single_lane else padded
            owners = padded[:: placement.group] // lanes_each if placement.batched else 0
            results = compiled(
                jax.tree.map(lambda array: array[owners], shared),
                jax.tree.map(lambda array: array[chosen], flat),
                common,
                np.int64(used),
            )
            kept = np.newaxis if placement.is_single_lane else slice(used)
            return trim(jax.tree.map(lambda array: np.asarray(array)[kept], wanted(results)))

        def join(*parts: np.ndarray) -> np.ndarray:
            # On a CPU, a call's results are views of JAX's own buffers, so even one is copied.
            joined = parts[0] if len(parts) == 1 and not placement.on_cpu else np.concatenate(parts)
            return joined.reshape(data_sets, lanes_each, *joined.shape[1:])

        return jax.tree.map(join, *thread_map(call, range(0, total, placement.width), placement.on_cpu))


def _over_lanes(
    placement: Placement, function: Callable[..., Any], shared: Any, lanes: Any, common: tuple, used: jax.Array
) -> Any:
    """One compiled call, of whose lanes the first `used` are real."""

    def run_lane(shared: Any, lane: Any) -> Any:
        return function(shared, lane, *common)

    if placement.is_single_lane:
        return run_lane(shared, lanes)
    if placement.vectorised:
        run_group = jax.vmap(run_lane, (None, 0))
        if not placement.batched:
            return run_group(shared, lanes)
        groups = jax.tree.map(
            lambda rows: rows.reshape(len(rows) // placement.group, placement.group, *rows.shape[1:]), lanes
        )
        results = jax.vmap(run_group)(shared, groups)
        return jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2), results)

    def inputs_of(index: jax.Array) -> Any:
        return jax.tree.map(lambda rows: get_row(rows, index), (shared, lanes))

    traced_once = jax.jit(run_lane, inline=True)

    def fill(index: jax.Array, results: Any) -> Any:
        return jax.tree.map(lambda rows, own: set_row(rows, own, index), results, traced_once(*inputs_of(index)))

    shapes = traced_once.eval_shape(*inputs_of(used))
    blank = jax.tree.map(lambda own: jax.lax.empty((placement.width, *own.shape), own.dtype), shapes)
    return jax.lax.fori_loop(np.int64(0), used, fill, blank)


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
