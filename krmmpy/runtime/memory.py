"""Refusing a job that cannot fit in memory before it starts."""

import psutil

from krmmpy.runtime.errors import InputError


def free_memory() -> int:
    return psutil.virtual_memory().available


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
