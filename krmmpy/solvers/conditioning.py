"""How much of a line's genetic variance the records explain, allowing for all other effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from krmmpy.runtime.linalg import (
    Matrix,
    add_to_diagonal,
    definite_factor,
    dense,
    product,
    solve_lower,
    squared_rows,
)


@dataclass(eq=False)
class MeanErrors:
    """Means of records are their genetic values + design · b + independent noise.

    b holds the fixed effects and random factors. `information` is the precision that b has
    without these means: from its prior, and from comparing the records within each mean.
    """

    noise: np.ndarray  # variances
    design: Matrix
    information: Matrix

    def __post_init__(self) -> None:
        rows, effects = self.design.shape
        if self.noise.shape != (rows,) or self.information.shape != (effects, effects):
            raise ValueError("The errors of the means do not fit their design.")


class Conditioning:
    """The factorised covariance V = G + N of line means, with N their noise.

    `genetic` is G, and is overwritten. With B the design and C = Bᵀ·V⁻¹·B + information,
    P = V⁻¹ − V⁻¹·B·C⁻¹·Bᵀ·V⁻¹.
    """

    def __init__(self, genetic: np.ndarray, errors: MeanErrors) -> None:
        self._diagonal, self._design = genetic.diagonal().copy(), errors.design
        # The floor keeps a singular kernel factorisable when the noise is on the boundary.
        self._noise = errors.noise.clip(1e-10 * float(self._diagonal.max()))
        self._factor = definite_factor(add_to_diagonal(genetic, self._noise))
        half = solve_lower(self._factor, dense(errors.design))
        self._root = definite_factor(product(half.T, half) + dense(errors.information))
        self._effects = solve_lower(self._root, half.T)

    def explained(self, covariances: np.ndarray) -> np.ndarray:
        """kᵀ·P·k for each row k of lines × training lines covariances, which is Var(ĝ)."""
        half = solve_lower(self._factor, covariances.T)
        return squared_rows(half.T) - squared_rows(product(self._effects, half).T)

    @cached_property
    def in_training(self) -> np.ndarray:
        """Var(g) and Var(ĝ) of the training lines. Their k is a column of V − N, so V⁻¹·k is a
        column of I − V⁻¹·N, and only the diagonal of V⁻¹ is costly.
        """
        noise, (design, solved) = self._noise, self._whitened
        taken = squared_rows(design - noise[:, None] * solved)
        errors = noise * (1 - noise * self._inverse_diagonal) + taken
        return np.array([self._diagonal, self._diagonal - errors])

    def held_out_gaps(self, dual: np.ndarray, refit: bool) -> np.ndarray:
        """Each line's mean, less its genetic value as the other lines predict it. `dual` is P·y.

        With `refit`, b is estimated without the line's mean too.
        """
        if not refit:
            return dual / self._inverse_diagonal
        design, solved = self._whitened
        # A line that has a fixed effect to itself has neither a dual nor a precision.
        precisions = self._inverse_diagonal - squared_rows(solved)
        scale = 1 - np.einsum("ij,ij->i", design, solved)
        return dual * scale / np.maximum(precisions, 1e-9 * self._inverse_diagonal)

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """B and V⁻¹·B, for effects that have unit variance given the records."""
        design = solve_lower(self._root, dense(self._design).T).T
        return design, solve_lower(self._factor, self._effects.T, True)

    @cached_property
    def _inverse_diagonal(self) -> np.ndarray:
        return squared_rows(lapack.dtrtri(self._factor, lower=True)[0].T)
