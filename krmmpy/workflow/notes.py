"""Gathering the notes that a job raises."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from krmmpy.runtime.errors import Note


@contextmanager
def collecting(show: Callable[[str], None] | None = None, prefix: str = "") -> Iterator[list[str]]:
    """Yield a list that gathers each distinct note.

    A new note also goes, after `prefix`, to `show` or else to whoever was listening before.
    """
    notes: list[str] = []
    with warnings.catch_warnings(action="always", category=Note):
        outer = warnings.showwarning

        def listen(message: Any, category: type[Warning], *where: Any) -> None:
            if not issubclass(category, Note):
                outer(message, category, *where)
            elif (text := str(message)) not in notes:
                notes.append(text)
                show(prefix + text) if show else outer(prefix + text, category, *where)

        warnings.showwarning = listen  # type: ignore[assignment]
        yield notes
