"""Refusing a job that cannot fit in memory before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from krmmpy.runtime.errors import InputError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the limit, the use, and the cache that can go.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> int:
    """The least that the machine, a container or job scheduler, and `ulimit` leave."""
    return max(min([psutil.virtual_memory().available, *_in_groups(), *_under_ulimit()]), 0)


def _in_groups() -> Iterator[int]:
    """What is left in this process's control group, and in each one above it."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, group in (line.split(":", 2) for line in lines):
        if controller not in _GROUP_FILES:
            continue
        (limit, use, prefix), own = _GROUP_FILES[controller], Path(group.lstrip("/"))
        for folder in (_GROUPS / controller / path for path in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cache = (counts[f"{prefix}{kind}_file"] for kind in ("active", "inactive"))
                yield left + sum(map(int, cache))


def _under_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def check_memory(needed: float, job: str, instead: str, free: float | None = None) -> None:
    """Raise unless `needed` bytes are free. `instead` says what the user can do about it."""
    if needed < 1e8:
        return
    free = free_memory() if free is None else free
    if needed > free:
        raise InputError(
            f"{job} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            + instead
        )
