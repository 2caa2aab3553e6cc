"""Compiling hot loops and spreading them over threads.

Loops release the GIL and run on plain Python threads that end with the call. numba's own
thread pools are avoided: one kills forked R workers, and the other is not thread-safe.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib
import numba
import scipy.linalg  # noqa: F401  Loaded first, so that the controller finds SciPy's BLAS too.
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from krmmpy.runtime.errors import note

Item = TypeVar("Item")
Result = TypeVar("Result")

# Sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
# np.isfinite is then optimised away, so compiled code must test abs(x) < np.inf instead.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
Decorator = Callable[[Callable[..., Any]], Any]


def _cached(**options: Any) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's home can be written
            _note_no_cache()
            return numba.njit(**options)(function)

    return decorate


@cache
def _note_no_cache() -> None:
    note(
        "No folder can hold the compiled loops, so every run compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder of your own."
    )


jit = _cached(**_OPTIONS)
inline: Decorator = numba.njit(inline="always", **_OPTIONS)

# Arithmetic as written. A function that others call is optimised again inside them, and reordered
# sums could then round differently in the run that compiles and in those that load the cache.
strict = _cached(nogil=True, error_model="numpy")

# For loops that allocate nothing. Without reference counts, threads that share arrays do not
# contend. Python calls `entry` functions. Only they call `lean` ones, which compile faster.
_LEAN_OPTIONS: dict[str, Any] = _OPTIONS | {"_nrt": False}
entry = _cached(**_LEAN_OPTIONS)
lean: Decorator = register_jitable(no_cfunc_wrapper=True, **_LEAN_OPTIONS)

_taken_from_blas: ContextVar[int] = ContextVar("taken_from_blas", default=0)


@cache
def blas() -> ThreadpoolController:
    """Those that can use threads. cvxopt brings one that cannot, which must not set the pace."""
    found = ThreadpoolController().select(user_api="blas")
    threaded = (each for each in found.info() if each.get("threading_layer") != "disabled")
    return found.select(filepath=[each["filepath"] for each in threaded])


def thread_count() -> int:
    """As many threads as BLAS may use, so OMP_NUM_THREADS and joblib's limits govern both."""
    allowed = min((library.num_threads for library in blas().lib_controllers), default=0)
    # Apple's Accelerate cannot be asked.
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return (
        _taken_from_blas.get()
        or allowed
        or (stated.isdigit() and int(stated))
        or joblib.cpu_count()
    )


@contextmanager
def threads_to_loops() -> Iterator[None]:
    """Hold BLAS to one thread, whose idle ones would spin on the cores that the loops need."""
    token = _taken_from_blas.set(thread_count())
    try:
        with blas().limit(limits=1):
            yield
    finally:
        _taken_from_blas.reset(token)


def thread_map(
    job: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """Apply `job` to each item, in threads, and return the results in order."""
    items = list(items)
    threads = min(threads or thread_count(), len(items))
    if threads <= 1:
        return [job(item) for item in items]
    context = copy_context()
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda item: context.copy().run(job, item), items))


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover range(length)."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
