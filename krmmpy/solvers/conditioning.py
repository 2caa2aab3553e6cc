"""How much of a line's genetic variance the records explain, allowing for fixed effects."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from krmmpy.runtime.linalg import add_to_diagonal, cholesky, solve_lower
from krmmpy.solvers.line_data import LineData


class Conditioning:
    """The factorised covariance V = G + σ²e·I of the training lines, scaled by their root weights.

    `genetic` is G, and is overwritten.
    """

    def __init__(self, genetic: np.ndarray, residual: float, data: LineData) -> None:
        self._roots, self._diagonal = data.root_weights, genetic.diagonal().copy()
        # The floor keeps a singular kernel factorisable when σ²e is on the boundary.
        self._residual = max(residual, 1e-10 * float(self._diagonal.max()))
        self._factor = cholesky(add_to_diagonal(genetic, self._residual))
        if self._factor is None:
            raise np.linalg.LinAlgError("The training covariance is not positive definite.")
        fixed = solve_lower(self._factor, data.between[:, :-1])
        gram = fixed.T @ fixed + data.within[:-1, :-1] / self._residual
        self._fixed = solve_lower(np.linalg.cholesky(gram), fixed.T)

    def explained(self, covariances: np.ndarray) -> np.ndarray:
        """kᵀ·P·k for each row k of lines × training lines covariances, which is Var(ĝ)."""
        half = solve_lower(self._factor, (covariances * self._roots).T)
        return np.einsum("ij,ij->j", half, half) - ((self._fixed @ half) ** 2).sum(axis=0)

    @cached_property
    def in_training(self) -> np.ndarray:
        """Var(g) and Var(ĝ) of the training lines. Their k is a column of V − σ²e·I, so V⁻¹·k is
        a column of I − σ²e·V⁻¹, and only the diagonal of V⁻¹ is costly.
        """
        residual, fixed = self._residual, self._fixed.T
        taken = self._factor @ fixed - residual * solve_lower(self._factor, fixed, True)
        errors = residual * (1 - residual * self._inverse_diagonal) + (taken**2).sum(axis=1)
        return np.array([self._diagonal, self._diagonal - errors]) / self._roots**2

    def precisions(self) -> np.ndarray:
        """The diagonal of the inverse covariance of the line means."""
        return self._inverse_diagonal * self._roots**2

    @cached_property
    def _inverse_diagonal(self) -> np.ndarray:
        inverse = lapack.dtrtri(self._factor, lower=True)[0]
        return np.einsum("ij,ij->j", inverse, inverse)
