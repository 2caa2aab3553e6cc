"""Running each side, and timing it fairly."""

import time
from collections.abc import Callable
from typing import Any

from krmmpy.bridge.session import Call, recording
from krmmpy.runtime.errors import without_notes

_WORTH_REPEATING = 20  # a fit that takes fewer seconds is run twice


def run_native(fit: Callable[[], Any]) -> tuple[Any, float]:
    """A short fit is timed on a second run: the first loads compiled code, as R's does packages."""

    def timed() -> tuple[Any, float]:
        start = time.perf_counter()
        return fit(), time.perf_counter() - start

    result, seconds = timed()
    if seconds < _WORTH_REPEATING:
        with without_notes():
            seconds = timed()[1]
    return result, seconds


def run_in_r(fit: Callable[[], Any]) -> tuple[Any, float, list[Call]]:
    """The result, the time that R itself took, and its calls."""
    with recording() as calls, without_notes():
        result = fit()
    return result, sum(call.seconds for call in calls), calls


def packages_of(calls: list[Call]) -> str:
    """Such as "rrBLUP 4.6.3 in R 4.5.3"."""
    versions = {name: version for call in calls for name, version in call.versions.items()}
    r = versions.pop("R")
    return " and ".join(f"{name} {version}" for name, version in versions.items()) + f" in R {r}"
