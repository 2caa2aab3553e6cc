"""The small compiled pieces that every move uses. Vectors over lines are float32."""

from typing import Protocol, TypeVar

import numpy as np

from krmmpy.runtime.compiled import inline, lean

Generator = np.random.Generator
Number = TypeVar("Number", float, np.float32)
NEARBY = 50  # the longest jump to a marker that may be in linkage disequilibrium


class Record(Protocol):
    """Named numbers that can change in place: by key, and in compiled code by attribute too."""

    def __getattr__(self, name: str) -> float: ...
    def __setattr__(self, name: str, value: float) -> None: ...
    def __getitem__(self, name: str) -> float: ...
    def __setitem__(self, name: str, value: float | np.ndarray) -> None: ...
    def copy(self) -> "Record": ...


def record(**fields: float) -> Record:
    layout = [(name, type(value)) for name, value in fields.items()]
    return np.array([tuple(fields.values())], layout)[0]


@lean
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return float(total)


@lean
def weighted_dot(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(a.size):
        total += a[i] * b[i] * weights[i]
    return float(total)


@lean
def add(target: np.ndarray, factor: float, values: np.ndarray) -> None:
    single = np.float32(factor)
    for i in range(values.size):
        target[i] += single * values[i]


@lean
def copy(target: np.ndarray, values: np.ndarray) -> None:
    for i in range(values.size):
        target[i] = values[i]


@lean
def rescale(values: np.ndarray, factor: float) -> None:
    for i in range(values.size):
        values[i] *= factor


@lean
def centre(values: np.ndarray, weights: np.ndarray, total_weight: float) -> float:
    """Subtract the weighted mean, and return it."""
    mean = np.float32(dot(values, weights) / total_weight)
    for i in range(values.size):
        values[i] -= mean
    return float(mean)


@inline
def clip(x: Number, floor: Number, ceiling: Number) -> Number:
    x = floor if x < floor else x
    return ceiling if x > ceiling else x


@lean
def accepts(rng: Generator, log_ratio: float) -> bool:
    """Metropolis's rule. A ratio that is NaN is refused."""
    return rng.standard_exponential() > -log_ratio


@lean
def below(rng: Generator, count: int) -> int:
    return int(rng.random() * count)


@lean
def nearby(rng: Generator, marker: int) -> int:
    """A symmetric jump, which may pass the ends. Only efficiency depends on the markers' order."""
    jump = 1 + int(NEARBY * rng.random() ** 3)
    return marker + jump if rng.random() < 0.5 else marker - jump


@lean
def half_normal_ratio(old: float, new: float, width: float) -> float:
    """The log prior ratio for a step in the logarithm of a half-normal scale."""
    return (old * old - new * new) / (2 * width * width) + np.log(new / old)
