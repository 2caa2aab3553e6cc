"""The classes that a saved model may hold. Loading builds these and nothing else."""

from typing import TypeVar

import krmmpy

Class = TypeVar("Class", bound=type)

STORABLE: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Admit a dataclass or estimator to model files.

    Its name and attribute names become part of the file format. Attributes may hold None,
    numbers, text, arrays, pandas objects, other storables, and lists, tuples or text-keyed dicts
    of these. Cached properties and dataclass fields with `init=False` are not saved.

    Loading calls a dataclass's `__post_init__`, which is the place to refuse arrays whose shapes
    disagree: compiled loops check no bounds.
    """
    if STORABLE.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are named {cls.__name__}.")
    STORABLE[cls.__name__] = cls
    return cls


def storable_class(name: str) -> type:
    """The storable class of that name. Only krmmpy's public names are imported to find it."""
    for public in [name] if name in krmmpy.__all__ else krmmpy.__all__:
        if name not in STORABLE:
            getattr(krmmpy, public)
    if name not in STORABLE:
        raise ValueError(f"it holds a {name!r}, which this version of krmmpy does not have")
    return STORABLE[name]
