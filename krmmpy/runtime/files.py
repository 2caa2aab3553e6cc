"""Writing files so that a failure leaves earlier results whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]


@contextmanager
def staged(folder: FilePath) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".krmmpy-", dir=folder) as scratch:
        yield Path(scratch)
        written = [path for path in Path(scratch).rglob("*") if path.is_file()]
        for path in written:
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path in written:
            target = folder / path.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is written."""
    with staged(Path(path).parent) as scratch:
        yield scratch / Path(path).name
