"""The classes that a saved model may hold. Loading builds these and nothing else."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)

STORABLE: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Admit a dataclass or estimator to model files.

    Its name and attribute names become part of the file format. Attributes may hold None,
    numbers, text, arrays, pandas objects, other storables, and lists or text-keyed dicts of
    these. Cached properties and dataclass fields with `init=False` are not saved.
    """
    STORABLE[cls.__name__] = cls
    return cls
