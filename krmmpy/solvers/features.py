"""Exact REML in the space of features, for K = Φ·Φᵀ with fewer features than lines."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.device import add_to_diagonal, cholesky, inverse_from, mirror_lower, solve_lower
from krmmpy.solvers.exact import Tridiagonal
from krmmpy.solvers.line_data import LineData, residual_contrast
from krmmpy.solvers.profile import FINE_GRID, Profile

Rows = Callable[[slice], np.ndarray]
BATCH = 2048


class FeatureSpace:
    """By Woodbury's identity, with C = ΦᵀWΦ: H⁻¹ = (I − Φ(C + λI)⁻¹Φᵀ) / λ.

    `rows` gives a run of lines as a new lines × basis array B, and Φ = B·root⁻ᵀ. Without a root
    the basis is the features. Memory does not grow with the lines.
    """

    grid = FINE_GRID[FINE_GRID >= -14]  # the subtraction loses its digits at smaller λ

    def __init__(self, rows: Rows, data: LineData, root: np.ndarray | None = None) -> None:
        self._rows, self._data, self._root = rows, data, root
        n, width = len(data.between), rows(slice(0, 1)).shape[1]
        products = np.zeros((width, width), order="F")
        projected = np.zeros((width, len(data.triangle)))
        with progress.task("Summing over lines", n) as advance:
            for lines in spans(n, BATCH):
                block = rows(lines)
                block *= data.root_weights[lines, None]
                flipped = not block.flags.f_contiguous
                products = blas.dsyrk(
                    1, block.T if flipped else block, 1, products, not flipped, True, True
                )
                projected += block.T @ data.between[lines]
                advance(len(block))
        self._products = self._whiten(self._whiten(mirror_lower(products)).T)
        self._small = Tridiagonal(self._products.copy(), self._whiten(projected))
        self._total = data.between.T @ data.between

    def _whiten(self, values: np.ndarray, transposed: bool = False) -> np.ndarray:
        return values if self._root is None else solve_lower(self._root, values, transposed)

    def evaluate(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logdets, grams = self._small.evaluate(ratios)
        logdets += (len(self._data.between) - len(self._products)) * np.log(ratios)
        return logdets, (self._total - grams) / ratios[:, None, None]

    def solve(self, ratio: float, contrast: np.ndarray) -> np.ndarray:
        effects = self._whiten(self._small.solve(ratio, contrast), True)
        fitted = [self._rows(lines) @ effects for lines in spans(len(self._data.between), BATCH)]
        return (
            self._data.between @ contrast - np.concatenate(fitted) * self._data.root_weights
        ) / ratio

    def effects(self, profile: Profile) -> np.ndarray:
        """The coefficients of the basis, in the trait's units."""
        solved = self._small.solve(profile.ratio, residual_contrast(profile.gram))
        return self._whiten(solved, True) * self._data.trait_unit

    def explained_form(self, profile: Profile) -> np.ndarray:
        """M such that bᵀ·M·b is Var(ĝ) / σ²g for a line whose basis is b."""
        ratio, width = profile.ratio, len(profile.gram)
        form = inverse_from(cholesky(add_to_diagonal(self._products.copy(), ratio)))
        form *= -ratio
        fixed = self._small.solve(ratio, np.eye(width)[:, :-1])
        form -= fixed @ np.linalg.solve(profile.gram[:-1, :-1], fixed.T)
        return self._whiten(self._whiten(add_to_diagonal(form, 1.0), True).T, True)
