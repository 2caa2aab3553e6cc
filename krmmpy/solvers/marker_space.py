"""Exact REML in the space of markers, for K = M·Mᵀ with fewer markers than lines."""

import numpy as np
from scipy.linalg import blas

from krmmpy.kernels.coding import Design
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.linalg import add_to_diagonal, cholesky, inverse_from, mirror_lower
from krmmpy.solvers.exact import Tridiagonal
from krmmpy.solvers.line_data import LineData, residual_contrast
from krmmpy.solvers.profile import FINE_GRID, Profile

BATCH = 2048


class MarkerSpace:
    """By Woodbury's identity, with C = MᵀM on weighted lines: H⁻¹ = (I − M(C + λI)⁻¹Mᵀ) / λ."""

    grid = FINE_GRID[FINE_GRID >= -14]  # the subtraction loses its digits at smaller λ

    def __init__(self, design: Design, data: LineData) -> None:
        self._design, self._data, (n, p) = design, data, design.shape
        products = np.zeros((p, p), order="F")
        with progress.task("Summing over lines", n) as advance:
            for lines in spans(n, BATCH):
                block = Design(design.dosages.take_lines(lines), design.coding).block()
                block *= data.root_weights[lines]
                products = blas.dsyrk(1, block.T, 1, products, True, lower=True, overwrite_c=True)
                advance(block.shape[1])
        self._products, self._total = mirror_lower(products).T, data.between.T @ data.between
        projected = design.project(data.between * data.root_weights[:, None])
        self._small = Tridiagonal(self._products.copy(), projected)

    def evaluate(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (n, p), (logdets, grams) = self._design.shape, self._small.evaluate(ratios)
        return logdets + (n - p) * np.log(ratios), (self._total - grams) / ratios[:, None, None]

    def solve(self, ratio: float, contrast: np.ndarray) -> np.ndarray:
        fitted = self._design @ self._small.solve(ratio, contrast)
        return (self._data.between @ contrast - fitted * self._data.root_weights) / ratio

    def effects(self, profile: Profile) -> np.ndarray:
        solved = self._small.solve(profile.ratio, residual_contrast(profile.gram))
        return solved * self._data.trait_unit

    def error_covariance(self, profile: Profile) -> np.ndarray:
        """Of the marker effects, over the variance of one, with the fixed effects estimated too."""
        ratio, width = profile.ratio, len(profile.gram)
        covariance = inverse_from(cholesky(add_to_diagonal(self._products.copy(), ratio)))
        covariance *= ratio
        fixed = self._small.solve(ratio, np.eye(width)[:, :-1])
        covariance += fixed @ np.linalg.solve(profile.gram[:-1, :-1], fixed.T)
        return covariance
