"""Notes and progress on standard error, and results on standard output."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import typer

from krmmpy.report.text import printable
from krmmpy.runtime import progress
from krmmpy.workflow.notes import collecting

LOG_SECONDS = 5.0  # the time between progress lines, when standard error is a file or a pipe


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    typer.echo("\n".join(map(printable, lines)))


@contextmanager
def watching() -> Iterator[None]:
    """Print each distinct note once, and the progress of each task."""
    display = _bars() if sys.stderr.isatty() else _log()
    with collecting(lambda text: say(f"Note: {text}")), progress.shown_by(display):
        yield


def _bars() -> progress.Display:
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )

    @contextmanager
    def display(label: str, total: float | None) -> Iterator[progress.Advance]:
        with ExitStack() as stack:
            if not bars.tasks:
                stack.enter_context(bars)
            task = bars.add_task(printable(label), total=total)
            stack.callback(bars.remove_task, task)
            yield lambda amount: bars.advance(task, amount)

    return display


def _log() -> progress.Display:
    last = time.monotonic()

    def now_and_then(line: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            say(line)

    @contextmanager
    def display(label: str, total: float | None) -> Iterator[progress.Advance]:
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            now_and_then(f"{label}: {done / total:.0%}" if total else f"{label} ...")

        now_and_then(f"{label} ...")
        yield advance

    return display
