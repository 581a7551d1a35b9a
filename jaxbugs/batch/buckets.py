"""Sorts data sets into the fewest groups worth compiling for, and each group into chunks that fit in memory."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbugs.memory import free_memory
from jaxbugs.model.binding import Binder, BoundModel
from jaxbugs.model.padding import Padding, common_padding, obstacle_to_padding
from jaxbugs.model.values import Data
from jaxbugs.sampling.options import Options
from jaxbugs.sampling.placement import find_devices
from jaxbugs.threads import core_count

_COMPILE_CELLS = 1_000_000  # a compile takes as long as this many more cells in the model of one data set
_CPU_CHUNK = 64  # data sets: enough to spread Python's overhead, and few enough to stay near the cache
_CPU_CHUNK_CELLS = 2**21  # so that a chunk of large models does not take hours
_GPU_CHUNKS = 4
_LEAST_GPU_CHUNK = 1000  # data sets, if they fit
_SMALL_CARD = 2**33  # bytes
_FEW_PROGRAMS = 3
_PYTHON_ADVICE = (
    "To allow it, give the data's part as likelihood=, and pass summaries such as x.mean() or len(y) as data."
)
_BUGS_ADVICE = "Padding needs a model that reads each row alone, and that has no parameter or state for each row."


class Bucket(NamedTuple):
    bounds: dict[Hashable, BoundModel]
    padding: Padding | None


class Chunk(NamedTuple):
    """A piece of work."""

    data_sets: dict[Hashable, BoundModel | Data]  # as data, on the way to another process
    padding: Padding | None
    options: Options
    device: Any
    vectorize: bool | None
    capacity: int  # the same for all chunks of a bucket, which then share their programs


def find_buckets(binder: Binder, bounds: Mapping[Hashable, BoundModel]) -> tuple[list[Bucket], list[str]]:
    """The buckets, and hints on how there could be fewer."""
    kinds = _group(bounds, lambda bound: tuple((n, a.ndim, a.dtype.kind) for n, a in sorted(bound.data.items())))
    buckets, obstacle = [], None
    for similar in (similar for kind in kinds for similar in _similar_lengths(kind)):
        exact = _group(similar, lambda bound: bound.structure)
        members = list(similar.values())
        if len(exact) > 1 and (padding := common_padding([bound.data for bound in members])).shapes:
            if not (reason := obstacle_to_padding(binder, members)):
                buckets.append(Bucket(similar, padding))
                continue
            obstacle = reason
        buckets += [Bucket(same, None) for same in exact]
    merged: dict[Any, Bucket] = {}
    for place, bucket in enumerate(buckets):
        key = place if bucket.padding else next(iter(bucket.bounds.values())).structure
        merged.setdefault(key, Bucket({}, bucket.padding)).bounds.update(bucket.bounds)
    hints = []
    if obstacle:
        advice = _PYTHON_ADVICE if binder.model.source_digest() is None else _BUGS_ADVICE
        hints.append(
            f"The data sets need {len(merged)} compiles, since they cannot be padded to one length: {obstacle}. "
            + advice
        )
    elif len(merged) > _FEW_PROGRAMS and (held := {name for b in bounds.values() for name in b.structure.constants}):
        hints.append(
            f"The data sets need {len(merged)} compiles, since the model uses {min(held)!r} in NumPy, in a shape or in "
            "a Python `if`. Compute with jax.numpy there."
        )
    return list(merged.values()), hints


def _group(bounds: Mapping[Hashable, BoundModel], key: Any) -> list[dict[Hashable, BoundModel]]:
    groups: dict[Any, dict[Hashable, BoundModel]] = defaultdict(dict)
    for name, bound in bounds.items():
        groups[key(bound)][name] = bound
    return list(groups.values())


def _similar_lengths(bounds: dict[Hashable, BoundModel]) -> Iterator[dict[Hashable, BoundModel]]:
    """From the longest down, split off the shorter ones wherever that saves more than a compile costs."""
    names = sorted(bounds, key=lambda name: bounds[name].structure.cost)
    costs = np.array([bounds[name].structure.cost for name in names])
    while len(costs):
        savings = np.arange(1, len(costs) + 1) * (costs[-1] - costs)
        if savings.max() <= _COMPILE_CELLS:
            break
        cut = savings.argmax() + 1
        yield from _similar_lengths({name: bounds[name] for name in names[cut:]})
        names, costs = names[:cut], costs[:cut]
    yield {name: bounds[name] for name in names}


def chunks_at_once(devices: tuple[Any, ...]) -> int:
    """On a GPU there are several, so that the host adapts and summarises some while the card runs another."""
    return core_count() if devices[0].platform == "cpu" else min(core_count(), _GPU_CHUNKS)


def _free_on(devices: tuple[Any, ...]) -> int:
    """Bytes. Under some of its allocators JAX cannot tell, and then a chunk that proves too large is halved."""
    reports = [device.memory_stats() or {} for device in devices]
    return sum(report.get("bytes_limit", _SMALL_CARD) - report.get("bytes_in_use", 0) for report in reports)


def cut_into_chunks(bucket: Bucket, options: Options, device: Any, vectorize: bool | None) -> Iterator[Chunk]:
    count, largest = len(bucket.bounds), max(bucket.bounds.values(), key=lambda bound: bound.structure.cost)
    structure = largest.structure
    devices = find_devices(device, structure.cost * options.chains * count)
    data_bytes = sum(array.nbytes for array in jax.tree.leaves(largest.arrays))
    each = 2 * options.bytes_needed(structure) + options.chains * data_bytes
    workers = chunks_at_once(devices)
    most = free_memory() // (2 * each * (workers + 1))
    if devices[0].platform == "cpu":
        most = min(most, _CPU_CHUNK, _CPU_CHUNK_CELLS // structure.cost)
    else:
        lane_bytes = data_bytes + 8 * (32 * structure.widest + 1000 * structure.size)
        most = min(most, _free_on(devices) // (2 * workers * options.chains * lane_bytes))
        workers = int(np.clip(count // _LEAST_GPU_CHUNK, 1, workers))
    capacity = math.ceil(count / (workers * math.ceil(count / (workers * max(most, 1)))))  # an equal share for each
    names, options = list(bucket.bounds), replace(options, job_size=count)
    for start in range(0, count, capacity):
        data_sets: dict[Hashable, Any] = {name: bucket.bounds[name] for name in names[start : start + capacity]}
        yield Chunk(data_sets, bucket.padding, options, device, vectorize, capacity)
