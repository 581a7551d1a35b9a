"""How much memory this process may use, so that a job that cannot fit is refused before it starts."""

import functools
from pathlib import Path

import psutil

from jaxbugs.errors import InputError

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@functools.cache
def memory_limit() -> int:
    """The computer's memory, or the share that a container or a cluster job has on Linux."""
    limits = [psutil.virtual_memory().total]
    for line in _MEMBERSHIP.read_text("utf-8").splitlines() if _MEMBERSHIP.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for file in (_GROUPS / folder / "memory.max", _GROUPS / "memory" / folder / "memory.limit_in_bytes"):
                if file.is_file() and (limit := file.read_text("utf-8").strip()).isdigit():
                    limits.append(int(limit))
    return min(limits)


def free_memory() -> int:
    return min(psutil.virtual_memory().available, memory_limit() - psutil.Process().memory_info().rss)


def require_memory(needed: int, what: str, advice: str) -> None:
    if needed > (total := memory_limit()):
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and there is {total / 1e9:,.1f} GB. {advice}"
        )
