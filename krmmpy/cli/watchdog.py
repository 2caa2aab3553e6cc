"""Ending a run that cannot hear Ctrl-C or SIGTERM.

Python acts on a signal only between calls into LAPACK, and one call may take minutes. So a small
second process is told of each signal. If the run has not ended soon after, it kills the run, and
removes the half-written files.
"""

import os
import select
import shutil
import signal
import time
from contextlib import suppress

from krmmpy.runtime import files

GRACE_SECONDS = 3.0
_STOPS = signal.SIGINT, signal.SIGTERM


def start() -> None:
    """Call it before any thread exists. Windows has no fork, and goes without."""
    if not hasattr(os, "fork"):
        return
    run, (signals, to_signals), (folders, to_folders) = os.getpid(), os.pipe(), os.pipe()
    if os.fork() == 0:
        try:
            for end in to_signals, to_folders:
                os.close(end)
            _watch(run, signals, folders)
        finally:
            os._exit(0)
    for end in signals, folders:
        os.close(end)
    os.set_blocking(to_signals, False)
    signal.set_wakeup_fd(to_signals, warn_on_full_buffer=False)

    def report(scratch: os.PathLike[str]) -> None:
        with suppress(BrokenPipeError):
            os.write(to_folders, os.fsencode(os.path.realpath(scratch)) + b"\0")

    files.scratch_listeners.append(report)


def _watch(run: int, signals: int, folders: int) -> None:
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)
    names, deadline = b"", None
    while ready := select.select([signals, folders], [], [], _left(deadline))[0]:
        if not (received := os.read(ready[0], 4096)):  # the run has ended
            return
        if ready[0] == folders:
            names += received
        elif deadline is None and set(received) & set(_STOPS):
            deadline = time.monotonic() + GRACE_SECONDS
    if os.getppid() == run:
        os.kill(run, signal.SIGKILL)
    for scratch in names.split(b"\0")[:-1]:
        shutil.rmtree(scratch, ignore_errors=True)


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)
