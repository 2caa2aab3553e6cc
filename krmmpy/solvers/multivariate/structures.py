"""Covariance matrices among slots. Each has the form Σ = Λ·Λᵀ + diag(ψ), so it is always valid."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from krmmpy.solvers.average_information import FLOOR

# A specific variance is at least this share of the total, which keeps the covariance invertible.
_LEAST_SPECIFIC = 1e-6


class Parts(NamedTuple):
    loadings: np.ndarray  # Λ: slots × factors
    specific: np.ndarray  # ψ

    @property
    def matrix(self) -> np.ndarray:
        return self.loadings @ self.loadings.T + np.diag(self.specific)


class Slopes(NamedTuple):
    """What a structure needs to know of a symmetric derivative D = ∂/∂Σ."""

    loadings: np.ndarray  # D·Λ
    diagonal: np.ndarray
    whole: np.ndarray | None = None  # D, or nearly, where it is cheap

    @classmethod
    def of(cls, matrix: np.ndarray, parts: Parts) -> "Slopes":
        return cls(matrix @ parts.loadings, matrix.diagonal(), matrix)

    def plus(self, other: "Slopes", sign: int = 1) -> "Slopes":
        whole = (
            None if self.whole is None or other.whole is None else self.whole + sign * other.whole
        )
        return Slopes(
            self.loadings + sign * other.loadings, self.diagonal + sign * other.diagonal, whole
        )

    def minus(self, other: "Slopes") -> "Slopes":
        return self.plus(other, -1)


@dataclass(frozen=True, eq=False)
class Structure(ABC):
    """`scale` is a variance for each slot that would explain all of it."""

    scale: np.ndarray

    @property
    def n_factors(self) -> int:
        return self.parts(self.units).loadings.shape[1]

    @property
    @abstractmethod
    def units(self) -> np.ndarray:
        """The size of each parameter at that scale."""

    @property
    @abstractmethod
    def lower(self) -> np.ndarray:
        """The constraints: each parameter's least value, in its units."""

    @property
    def n_free(self) -> int:
        """How many parameters Σ really has."""
        return len(self.units)

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def parts(self, parameters: np.ndarray) -> Parts: ...

    @abstractmethod
    def derivatives(self, parameters: np.ndarray) -> np.ndarray:
        """∂Σ/∂θ for each parameter θ."""

    @abstractmethod
    def gradient(self, parameters: np.ndarray, slopes: Slopes) -> np.ndarray:
        """tr D·∂Σ/∂θ for each parameter θ."""

    def curvature(self, slopes: Slopes) -> np.ndarray:
        """−tr D·∂²Σ/∂θ∂θ, as far as it is positive. Average information leaves it out."""
        return np.zeros((len(self.units),) * 2)


@dataclass(frozen=True, eq=False)
class Compound(Structure):
    """An effect that all slots share, an independent one in each, or both."""

    shared: bool = True
    own: bool = True
    name = "compound"

    @property
    def units(self) -> np.ndarray:
        return np.full(self.shared + self.own, np.median(self.scale))

    @property
    def lower(self) -> np.ndarray:
        return np.full(len(self.units), FLOOR)

    def parts(self, parameters: np.ndarray) -> Parts:
        ones = np.ones((len(self.scale), int(self.shared)))
        return Parts(ones * parameters[0] ** 0.5, np.full(len(ones), parameters[-1] * self.own))

    def derivatives(self, parameters: np.ndarray) -> np.ndarray:
        size = len(self.scale)
        return np.array([np.ones((size, size))] * self.shared + [np.eye(size)] * self.own)

    def gradient(self, parameters: np.ndarray, slopes: Slopes) -> np.ndarray:
        both = [slopes.loadings.sum() / parameters[0] ** 0.5, slopes.diagonal.sum()]
        return np.compress([self.shared, self.own], both)


@dataclass(frozen=True, eq=False)
class FactorAnalytic(Structure):
    """Loadings on `order` factors, and a specific variance in each slot. Order 0 is diagonal.

    Rotating the factors changes nothing. The search leaves that direction alone.
    """

    order: int = 0

    @property
    def name(self) -> str:
        return f"fa{self.order}"

    @cached_property
    def _free(self) -> tuple[np.ndarray, ...]:
        """The slot and the factor of each loading that is a parameter."""
        return np.nonzero(np.ones((len(self.scale), self.order)))

    @property
    def _n_specific(self) -> int:
        return len(self.scale)

    @cached_property
    def units(self) -> np.ndarray:
        return np.r_[np.sqrt(self.scale)[self._free[0]], self.scale[: self._n_specific]]

    @property
    def lower(self) -> np.ndarray:
        least = _LEAST_SPECIFIC if self.order else FLOOR
        return np.r_[np.full(len(self._free[0]), -np.inf), np.full(self._n_specific, least)]

    @property
    def n_free(self) -> int:
        return len(self.units) - self.order * (self.order - 1) // 2

    def near(self, matrix: np.ndarray) -> np.ndarray:
        """Parameters to start from: its leading principal components, and the rest as specific."""
        sizes = np.sqrt(matrix.diagonal())
        values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
        loadings = sizes[:, None] * (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, : self.order]
        return self.parameters(Parts(loadings, sizes**2 - (loadings**2).sum(axis=1)))

    def parameters(self, parts: Parts) -> np.ndarray:
        return np.r_[parts.loadings[self._free], parts.specific[: self._n_specific]]

    def parts(self, parameters: np.ndarray) -> Parts:
        loadings, specific = np.zeros((len(self.scale), self.order)), _LEAST_SPECIFIC * self.scale
        loadings[self._free], specific[: self._n_specific] = np.split(
            parameters, [len(self._free[0])]
        )
        return Parts(loadings, specific)

    def derivatives(self, parameters: np.ndarray) -> np.ndarray:
        (slot, factor), count = self._free, len(self._free[0])
        found = np.zeros((len(parameters), len(self.scale), len(self.scale)))
        found[np.arange(count), slot] = self.parts(parameters).loadings.T[factor]
        found += found.transpose(0, 2, 1)
        specific = np.arange(self._n_specific)
        found[count + specific, specific, specific] = 1
        return found

    def gradient(self, parameters: np.ndarray, slopes: Slopes) -> np.ndarray:
        return np.r_[2 * slopes.loadings[self._free], slopes.diagonal[: self._n_specific]]

    def curvature(self, slopes: Slopes) -> np.ndarray:
        """It is all the information on a factor that vanishes, as one does at a singular Σ."""
        (slot, factor), found = self._free, super().curvature(slopes)
        if slopes.whole is not None:
            sizes = np.sqrt(np.outer(self.scale, self.scale))
            values, vectors = np.linalg.eigh(-2 * slopes.whole * sizes)
            positive = (vectors * values.clip(0)) @ vectors.T / sizes
            found[: len(slot), : len(slot)] = positive[np.ix_(slot, slot)] * (
                factor[:, None] == factor
            )
        return found


class Unstructured(FactorAnalytic):
    """Any covariance, by its Cholesky factor."""

    name = "unstructured"

    def __init__(self, scale: np.ndarray) -> None:
        super().__init__(scale, len(scale))

    @cached_property
    def _free(self) -> tuple[np.ndarray, ...]:
        return np.tril_indices(self.order)

    @property
    def _n_specific(self) -> int:
        return 0

    @property
    def n_free(self) -> int:
        return len(self.units)

    def parameters(self, parts: Parts) -> np.ndarray:
        return np.linalg.cholesky(parts.matrix + 1e-3 * np.diag(self.scale))[self._free]


class InSome(Unstructured):
    """Any covariance among the `present` slots, and no effect in the others."""

    def __init__(self, scale: np.ndarray, present: np.ndarray) -> None:
        super().__init__(scale)
        object.__setattr__(self, "_present", present)

    _present: np.ndarray

    @cached_property
    def _free(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(np.tril(np.outer(self._present, self._present)))

    def parts(self, parameters: np.ndarray) -> Parts:
        loadings, specific = super().parts(parameters)
        return Parts(loadings, specific * self._present)
