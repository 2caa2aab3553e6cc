"""Opening a user's file, so that whatever goes wrong names it."""

import fileinput
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from krmmpy.runtime.errors import InputError
from krmmpy.runtime.files import FilePath

LONGEST_LINE = 2**28  # characters


def existing(path: FilePath) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}.")
    return path


def suffix(path: Path) -> str:
    """The extension that says what a file holds, whether or not it is compressed."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".bgz")).suffix


@contextmanager
def parsing(path: FilePath, form: str) -> Iterator[None]:
    """Blame the file for whatever a library raises on it: none has an error type of its own."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error)[:200] or type(error).__name__
        raise InputError(f"{path} cannot be read as {form}: {cause}") from error


@contextmanager
def text_file(path: Path) -> Iterator[IO[str]]:
    """An open UTF-8 file, which may be compressed."""
    try:
        with fileinput.hook_compressed(str(path), "r", encoding="utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the UTF-8 encoding. "
            'Save it from your spreadsheet as "CSV UTF-8" or as .xlsx.'
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def text_lines(path: Path) -> Iterator[str]:
    with text_file(path) as file:
        for line in iter(partial(file.readline, LONGEST_LINE), ""):
            if "\0" in line:
                raise UnicodeError
            if len(line) == LONGEST_LINE:
                raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters.")
            yield line
