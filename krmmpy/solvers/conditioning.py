"""How much of a line's genetic variance the records explain, allowing for fixed effects."""

from typing import Any

import numpy as np

from krmmpy.runtime.device import (
    add_to_diagonal,
    cholesky,
    inverse_from,
    module_of,
    solve_lower,
    to_host,
)
from krmmpy.solvers.line_data import LineData


class Conditioning:
    """The factorised covariance of the training lines. `genetic` is overwritten."""

    def __init__(self, genetic: Any, residual: float, data: LineData) -> None:
        # The floor keeps a singular kernel factorisable when σ²e is on the boundary.
        residual = max(residual, 1e-10 * float(data.weigh(genetic).diagonal().max()))
        self._factor = cholesky(add_to_diagonal(genetic, residual))
        if self._factor is None:
            raise np.linalg.LinAlgError("The training covariance is not positive definite.")
        xp = module_of(genetic)
        self._roots = xp.asarray(data.root_weights)
        fixed = to_host(solve_lower(self._factor, data.between[:, :-1]))
        gram = fixed.T @ fixed + data.within[:-1, :-1] / residual
        self._fixed = xp.asarray(solve_lower(np.linalg.cholesky(gram), fixed.T))

    def explained(self, covariances: Any) -> np.ndarray:
        """kᵀ·P·k for each row k of lines × training lines covariances, which is Var(ĝ)."""
        half = solve_lower(self._factor, (covariances * self._roots).T)
        return to_host(np.einsum("ij,ij->j", half, half) - ((self._fixed @ half) ** 2).sum(axis=0))

    def precisions(self) -> np.ndarray:
        """The diagonal of the inverse covariance of the line means."""
        return to_host(inverse_from(self._factor.copy(order="K")).diagonal() * self._roots**2)
