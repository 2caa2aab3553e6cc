"""Random terms, and the covariances that their effects can have.

A term adds θ·Z·K·Zᵀ to the covariance V of the records, where Z picks each record's level and K is
the term's `Covariance`. Its variance θ is constrained to be non-negative.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from krmmpy.runtime.linalg import Matrix, product


class Covariance(Protocol):
    @property
    def kernel_variance(self) -> float:
        """The variance among the effects at θ = 1."""

    def derivative(self, columns: np.ndarray) -> np.ndarray:
        """∂(θ·K)/∂θ · columns, for columns with a row for each level."""


@dataclass(frozen=True, eq=False)
class Independent:
    """Uncorrelated effects, usually of equal variance."""

    variances: np.ndarray | float = 1.0
    kernel_variance: float = 1.0

    def derivative(self, columns: np.ndarray) -> np.ndarray:
        return (columns.T * self.variances).T


@dataclass(frozen=True, eq=False)
class Related:
    """Effects of lines that covary as a kernel says."""

    kernel: np.ndarray
    kernel_variance: float

    def derivative(self, columns: np.ndarray) -> np.ndarray:
        return product(self.kernel, columns)


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    index: np.ndarray  # each record's level, from 0
    covariance: Covariance = Independent()
    genetic: bool = False  # whether it counts towards the heritability
    columns: Matrix | None = None  # Z, if it holds covariates and there are no levels

    @classmethod
    def regression(cls, name: str, columns: Matrix) -> "Term":
        """Independent slopes, scaled so that θ is the variance that they give an average record."""
        size = np.sqrt((columns * columns).sum() / columns.shape[0])
        return cls(name, np.zeros(0, int), columns=columns / size)

    @property
    def design(self) -> Matrix:
        return incidence(self.index) if self.columns is None else self.columns

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Zᵀ·values, as one column."""
        sums = np.bincount(self.index, values) if self.columns is None else values @ self.columns
        return sums[:, None]

    def at_records(self, effects: np.ndarray) -> np.ndarray:
        """Z·effects."""
        return effects[self.index] if self.columns is None else self.columns @ effects


def incidence(index: np.ndarray, values: np.ndarray | None = None) -> sparse.csr_array:
    """Rows × levels, with 1 or the row's value at its level."""
    entries = np.ones(len(index)) if values is None else values
    return sparse.csr_array((entries, index, np.arange(len(index) + 1)))


def diagonal(values: np.ndarray) -> sparse.csr_array:
    return incidence(np.arange(len(values)), values)
