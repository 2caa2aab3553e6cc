"""Progress of long work. Silent unless a caller, such as the command line, is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(label: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Announce a piece of work. Call the value it yields with each amount of `total` done."""
    display = _display.get()
    return display(label, total) if display else nullcontext(lambda amount: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the tasks started inside this block to `display`, or nowhere."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
