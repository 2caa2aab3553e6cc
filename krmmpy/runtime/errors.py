"""How krmmpy tells its user that something is wrong, or worth knowing."""

import numbers
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PACKAGE = str(Path(__file__).parents[1])


class InputError(ValueError):
    """The input cannot be used. The message names the cause, and the way out if there is one."""


class SetupError(RuntimeError):
    """Something that the job needs is not installed, or does not work."""


class Note(UserWarning):
    """The job went on, but dropped, filled or assumed something that the user should know."""


def note(message: str) -> None:
    """Warn at the user's own line. The command line prints notes and puts them in the report."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Note, stacklevel=level)


def without_notes() -> AbstractContextManager[object]:
    """For work that would only repeat what the main fit has said."""
    return warnings.catch_warnings(action="ignore", category=Note)


def some(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values for a message.

    >>> some("abc", most=2)
    "'a', 'b' and 1 more"
    """
    values = list(values)
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(repr(str(value)) for value in values[:most]) + rest


def repeated(labels: Iterable[Hashable]) -> str:
    """Quote the first few labels that occur more than once.

    >>> repeated("abbcb")
    "'b'"
    """
    return some(label for label, count in Counter(labels).items() if count > 1)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """The choice that `value` spells, in any letter case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise InputError(f"{name} must be one of {some(choices, len(choices))}, not {value!r}.")


def whole_number(name: str, value: object, least: int = 1) -> int:
    """`value` as an int. R passes 1500 as a float, so whole floats count."""
    if isinstance(value, numbers.Real) and float(value).is_integer() and float(value) >= least:
        return int(float(value))
    raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def positive_number(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and 0 < float(value) < float("inf"):
        return float(value)
    raise InputError(f"{name} must be a positive number, not {value!r}.")


# These extras come with krmmpy wherever they have wheels.
_COMPILERS = {"lasso": "a Fortran compiler", "sparse": "a C compiler and SuiteSparse"}


def require(module: str, purpose: str, extra: str | None = None) -> ModuleType:
    """Import an optional module: one from an extra, or one that has no Windows build."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = (
            f'In your krmmpy checkout, run: pip install ".[{extra}]"'
            if extra
            else "It has no Windows build: run krmmpy under WSL, Linux or macOS."
        )
        if extra in _COMPILERS:
            remedy += f". On this system that needs {_COMPILERS[extra]}."
        raise SetupError(f"{purpose} needs {module} ({error}). {remedy}") from error


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what a refusal concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error
