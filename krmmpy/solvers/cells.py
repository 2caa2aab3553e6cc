"""The covariance of one trait's cell means, inverted through that of line means.

V = B + Z·G·Zᵀ, where Z picks each cell's line, G is the covariance of the lines' effects, and B is
diagonal. Let Π = B⁻¹. The lines' weighted means N·Zᵀ·Π·y have the errors N = (Zᵀ·Π·Z)⁻¹, and

    V⁻¹ = Π − Π·Z·(N − N·T·N)·Zᵀ·Π,  with T = (G + N)⁻¹.

So no matrix of cells × cells is formed. Without kernels, every matrix here is sparse.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from krmmpy.runtime.linalg import (
    Matrix,
    add_to_diagonal,
    inverse_and_logdet,
    multiply,
)
from krmmpy.solvers.terms import diagonal, incidence

Kernels = Sequence[tuple[float, np.ndarray]]  # each with its variance


def weighted_sum(kernels: Kernels, out: np.ndarray | None = None) -> np.ndarray:
    """Σ variance·kernel, with no temporary. `out` may be the first kernel."""
    total = np.multiply(kernels[0][1], kernels[0][0], out=out, order="C")
    for variance, kernel in kernels[1:]:
        total = blas.daxpy(kernel.ravel(), total.ravel(), a=variance).reshape(total.shape)
    return total


class IndependentCells:
    """V when B is the diagonal `noise`, and G is the sum of `kernels` and the diagonal `own`."""

    pooled_noise: Matrix  # N
    line_precision: Matrix  # T

    def __init__(
        self, line: np.ndarray, noise: np.ndarray, kernels: Kernels, own: np.ndarray | float
    ) -> None:
        self.line, self.noise = line, noise
        pooled = 1 / np.bincount(line, 1 / noise)
        self.pooled_noise = diagonal(pooled)
        if kernels:
            total = add_to_diagonal(weighted_sum(kernels), pooled + own)
            if np.min(pooled + own) < 1e-3 * (variance := total.diagonal().mean()):
                # Centred kernels leave the lines' mean with the noise's variance alone, which would
                # cost the inverse its digits. The intercept absorbs any variance added to the mean.
                total += variance / len(pooled)
            self.line_precision, logdet = inverse_and_logdet(total)
        else:
            self.line_precision = diagonal(1 / (pooled + own))
            logdet = np.log(pooled + own).sum()
        self.logdet = float(logdet + np.log(noise).sum() - np.log(pooled).sum())

    @cached_property
    def incidence(self) -> sparse.csr_array:
        return incidence(self.line)

    @cached_property
    def _precision(self) -> sparse.csr_array:
        return diagonal(1 / self.noise)

    def weigh(self, columns: Matrix) -> Matrix:
        """Π · columns."""
        return self._precision @ columns

    def line_means(self, columns: Matrix) -> Matrix:
        return multiply(self.pooled_noise, self.incidence.T @ self.weigh(columns))

    def deviations(self, columns: Matrix, means: Matrix) -> Matrix:
        """The part of V⁻¹ · columns that compares cells within lines."""
        return self.weigh(columns - self.incidence @ means)

    def to_cells(self, by_line: Matrix) -> Matrix:
        """The other part, from T · means."""
        return self.weigh(self.incidence @ multiply(self.pooled_noise, by_line))

    def solve(self, columns: np.ndarray) -> np.ndarray:
        means = self.line_means(columns)
        return self.deviations(columns, means) + self.to_cells(multiply(self.line_precision, means))

    @cached_property
    def inverse_diagonal(self) -> np.ndarray:
        shares = self.pooled_noise.diagonal()[self.line] / self.noise
        return (1 - shares) / self.noise + shares**2 * self.line_precision.diagonal()[self.line]


class LineCells(IndependentCells):
    """V when each line is one cell, so that V⁻¹ = T."""

    def line_means(self, columns: Matrix) -> Matrix:
        return columns

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return multiply(self.line_precision, columns)
