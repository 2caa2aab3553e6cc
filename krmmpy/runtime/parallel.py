"""Spreading jobs over worker processes or a Dask cluster, through joblib.

A process runs one job at a time, since neither R nor Python's warning filters are thread-safe.
Its other threads go to that job's linear algebra.
"""

import pickle
import tempfile
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import joblib
from joblib.parallel import get_active_backend

from krmmpy.runtime.compiled import blas, thread_count
from krmmpy.runtime.errors import InputError, Note, SetupError, note, require, whole_number

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

FEW_LINES = 1000

_in_worker: ContextVar[bool] = ContextVar("in_worker", default=False)
_one_at_a_time = threading.Lock()


def parallel_map(
    job: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item], n_jobs: Any = None
) -> list[Result]:
    """`job(shared, item)` for each item, in order. See `as_finished`.

    >>> parallel_map(pow, 2, [3, 4])
    [8, 16]
    """
    results = dict(as_finished(job, shared, items, n_jobs))
    return [results[position] for position in range(len(results))]


def as_finished(
    job: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item], n_jobs: Any = None
) -> Generator[tuple[int, Result], None, None]:
    """Yield each item's position and `job(shared, item)`, as soon as that job ends.

    `job` and `shared` go to each worker once, and what a job caches on `shared` serves that
    worker's later jobs. Warnings come back to the caller. `n_jobs=None` follows
    `joblib.parallel_config`, and 1 stays in this process, as does a map inside a worker.
    """
    items = list(items)
    workers = worker_count(n_jobs)
    remote = on_cluster(n_jobs)
    if not items or not (remote or min(workers, len(items)) > 1):
        yield from enumerate(job(shared, item) for item in items)
        return
    connect = _cluster if remote else _processes
    with connect(cloudpickle.dumps((job, shared)), workers) as (parallel, run, parcel):
        # As bytes, items are safe from Dask, which looks inside containers and scatters arrays.
        calls = (joblib.delayed(run)(parcel, cloudpickle.dumps(pair)) for pair in enumerate(items))
        outcomes = parallel(calls)
        try:
            for position, result, warned in outcomes:
                for text, category in warned:
                    note(text) if category is Note else warnings.warn(text, category, stacklevel=2)
                yield position, result
        finally:
            with warnings.catch_warnings(action="ignore"):  # that jobs were cancelled
                outcomes.close()


def worker_count(n_jobs: Any) -> int:
    """How many jobs may run at once. -1 is one for each core, and -2 one fewer."""
    if n_jobs is not None:
        negative = isinstance(n_jobs, int | float) and n_jobs < 0
        n_jobs = -whole_number("-n_jobs", -n_jobs) if negative else whole_number("n_jobs", n_jobs)
    if _in_worker.get() or getattr(get_active_backend()[0], "uses_threads", False):
        return 1
    return joblib.effective_n_jobs(n_jobs)


def on_cluster(n_jobs: Any = None) -> bool:
    """Whether jobs go to a Dask cluster."""
    return n_jobs != 1 and not _in_worker.get() and hasattr(get_active_backend()[0], "client")


def same_everywhere(n_lines: int) -> AbstractContextManager[Any]:
    """One thread for a small fit, which gains little from more: threads change its rounding."""
    return blas().limit(limits=1) if n_lines <= FEW_LINES else nullcontext()


class _Parcel:
    """A pickled job and its data. It is opened once in a process, and always travels closed."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self.pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.pickled,)

    def __sizeof__(self) -> int:
        return len(self.pickled)


def _run(content: Any, numbered_item: bytes) -> tuple[int, Any, list[tuple[str, type[Warning]]]]:
    (job, shared), (position, item) = content, pickle.loads(numbered_item)
    token = _in_worker.set(True)
    try:
        with warnings.catch_warnings(record=True, action="always", category=Note) as caught:
            result = job(shared, item)
    finally:
        _in_worker.reset(token)
    return position, result, [(str(each.message), each.category) for each in caught or ()]


@contextmanager
def _processes(pickled: bytes, workers: int) -> Iterator[tuple[Any, Any, Any]]:
    """Fresh interpreters, never forks, which read the shared data from a file."""
    threads = max(thread_count() // workers, 1)
    with joblib.parallel_config("loky", inner_max_num_threads=threads):
        parallel = joblib.Parallel(workers, return_as="generator_unordered")
    with tempfile.TemporaryDirectory(prefix="krmmpy-", ignore_cleanup_errors=True) as folder:
        Path(folder, "shared").write_bytes(pickled)
        del pickled
        try:
            yield parallel, _run_in_process, Path(folder, "shared")
        except BrokenExecutor as error:
            raise SetupError(
                "A worker process died, most likely for lack of memory. Use fewer jobs."
            ) from error


@lru_cache(maxsize=1)
def _read(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _run_in_process(path: Path, numbered_item: bytes) -> Any:
    return _run(_read(path), numbered_item)


@contextmanager
def _cluster(pickled: bytes, workers: int) -> Iterator[tuple[Any, Any, Any]]:
    import dask
    from distributed import KilledWorker

    backend = get_active_backend()[0]
    # Scattered data dies with the workers that hold it. The scheduler can make a task's again.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        parcel = backend.client.submit(_Parcel, pickled, pure=False)
    try:
        parallel = joblib.Parallel(-1, _reporting(backend), return_as="generator_unordered")
        yield parallel, _run_on_cluster, parcel
    except KilledWorker as error:
        raise SetupError(
            "A job killed every worker that tried it, most likely for lack of memory."
        ) from error
    finally:
        parcel.release()


def _reporting(backend: Any) -> Any:
    """A Dask backend like `backend`, less two of its habits."""

    class Reporting(type(backend)):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            # For a lone worker, joblib would run the jobs in this process.
            return max(super().effective_n_jobs(n_jobs), 2)

        def submit(self, func: Any, callback: Any) -> Any:
            # joblib would wait forever for a job that the scheduler has given up on.
            future = super().submit(func, callback)
            future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
            return future

    patience = backend.wait_for_workers_timeout
    return Reporting(
        client=backend.client, wait_for_workers_timeout=patience, **backend.submit_kwargs
    )


def _run_on_cluster(parcel: _Parcel, numbered_item: bytes) -> Any:
    from distributed import get_worker

    with _one_at_a_time, blas().limit(limits=get_worker().state.nthreads):
        return _run(parcel.content, numbered_item)


@contextmanager
def using_scheduler(address: str | None) -> Iterator[None]:
    """Send the jobs started inside this block to the Dask scheduler at `address`, if any."""
    with ExitStack() as stack:
        if address is not None:
            distributed = require("distributed", "A Dask cluster", "dask")
            try:
                client = stack.enter_context(distributed.Client(address, set_as_default=False))
                stack.enter_context(joblib.parallel_config("dask", client=client))
                joblib.effective_n_jobs(-1)  # waits for a first worker
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot use the Dask scheduler at {address}: {error}") from error
        yield
