"""How much of a line's genetic variance the records explain, allowing for fixed effects."""

import numpy as np

from krmmpy.runtime.linalg import (
    add_to_diagonal,
    cholesky,
    inverse_from,
    solve_lower,
)
from krmmpy.solvers.line_data import LineData


class Conditioning:
    """The factorised covariance of the training lines. `genetic` is overwritten."""

    def __init__(self, genetic: np.ndarray, residual: float, data: LineData) -> None:
        # The floor keeps a singular kernel factorisable when σ²e is on the boundary.
        residual = max(residual, 1e-10 * float(data.weigh(genetic).diagonal().max()))
        self._factor = cholesky(add_to_diagonal(genetic, residual))
        if self._factor is None:
            raise np.linalg.LinAlgError("The training covariance is not positive definite.")
        self._roots = data.root_weights
        fixed = solve_lower(self._factor, data.between[:, :-1])
        gram = fixed.T @ fixed + data.within[:-1, :-1] / residual
        self._fixed = solve_lower(np.linalg.cholesky(gram), fixed.T)

    def explained(self, covariances: np.ndarray) -> np.ndarray:
        """kᵀ·P·k for each row k of lines × training lines covariances, which is Var(ĝ)."""
        half = solve_lower(self._factor, (covariances * self._roots).T)
        return np.einsum("ij,ij->j", half, half) - ((self._fixed @ half) ** 2).sum(axis=0)

    def precisions(self) -> np.ndarray:
        """The diagonal of the inverse covariance of the line means."""
        return inverse_from(self._factor.copy(order="K")).diagonal() * self._roots**2
