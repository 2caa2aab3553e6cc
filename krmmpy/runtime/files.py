"""Writing files so that a failure leaves earlier results whole."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from krmmpy.runtime.errors import InputError

FilePath = str | os.PathLike[str]

LOCK, LOCK_SECONDS = ".krmmpy-lock", 60.0
scratch_listeners: list[Callable[[Path], None]] = []  # told of each new scratch folder


@contextmanager
def staged(folder: FilePath, supersedes: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written.

    Earlier files that match a pattern in `supersedes` go at the same time, so that the folder
    never holds results of two runs. Runs that finish together take turns, and the last one stays.
    """
    folder = Path(folder)
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".krmmpy-", dir=folder))
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"Cannot write in {folder}: it is not a folder.") from error
    except PermissionError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        for listener in scratch_listeners:
            listener(scratch)
        yield scratch
        names = sorted(path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file())
        for name in names:
            if (folder / name).exists() and not (folder / name).is_file():
                raise InputError(f"Cannot write {folder / name}: it is not an ordinary file.")
            with (scratch / name).open("rb+") as file:
                os.fsync(file.fileno())
        with _locked(folder):
            stale = {path.relative_to(folder) for path in matching(folder, supersedes)}
            earlier = sorted(name for name in stale.union(names) if (folder / name).is_file())
            _exchange(scratch, names, folder, earlier)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        _remove_if_empty(new_folders)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is written."""
    if Path(path).is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    with staged(Path(path).parent) as scratch:
        yield scratch / Path(path).name


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. A soft lock removes its file, and needs no flock on NFS."""
    from filelock import SoftFileLock, Timeout  # slow to import

    try:
        with SoftFileLock(folder / LOCK, timeout=LOCK_SECONDS):
            yield
    except Timeout as error:
        raise InputError(
            f"Cannot write in {folder}: another run has locked it. "
            f"If none is running, delete {folder / LOCK}."
        ) from error


def _exchange(scratch: Path, names: list[Path], folder: Path, earlier: list[Path]) -> None:
    """Move every earlier file out before any new one moves in, and undo it all on failure.

    Only a kill between two renames leaves the folder that holds the earlier files.
    """
    if len(names) == 1 and earlier in ([], names):
        return _move(scratch / names[0], folder / names[0])
    aside = Path(tempfile.mkdtemp(prefix="earlier-results-", dir=folder))
    moves = [(folder / name, aside / name) for name in earlier]
    moves += [(scratch / name, folder / name) for name in names]
    begun = []
    try:
        for move in moves:
            begun.append(move)
            _move(*move)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                _move(target, source)
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)
    _remove_if_empty(folder / parent for name in earlier for parent in name.parents[:-1])


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse to write results over a file that they are made from."""
    sources = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.exists() and any(map(output.samefile, sources)):
            raise InputError(f"The results would replace the input {output}. Choose another --out.")
