"""The exact spectrum of a dense kernel, for `Profile`."""

import numpy as np
from scipy.linalg import lapack

from krmmpy.kernels.functions import checked_variance_among
from krmmpy.runtime.compiled import jit
from krmmpy.runtime.linalg import product
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.profile import FINE_GRID, Profile

_FEW_COLUMNS = 20  # with more fixed effects than this, BLAS beats the loop


def profile_kernel(
    kernel: np.ndarray, data: LineData, penalised: bool = False, tolerance: float = 3e-4
) -> Profile:
    """Maximise the likelihood under one lines × lines kernel, which is overwritten."""
    kernel_variance = checked_variance_among(kernel)
    return Profile(
        Tridiagonal(data.weigh(kernel), data.between), data, kernel_variance, penalised, tolerance
    )


class Tridiagonal:
    """K = Q·T·Qᵀ with T tridiagonal. No eigenvectors are needed, and each λ costs O(n)."""

    grid = FINE_GRID

    def __init__(self, kernel: np.ndarray, columns: np.ndarray) -> None:
        n = len(kernel)
        matrix = kernel if kernel.flags.f_contiguous else kernel.T
        self._overwritten = matrix[0].copy(), matrix.diagonal().copy()
        packed, self._diagonal, self._beside, self._tau, _ = lapack.dsytrd(
            matrix, lower=True, lwork=32 * n, overwrite_a=True
        )
        # The reflectors start one row down. Reading the buffer from its second entry gives them
        # without a copy, over one spare row that is zeroed here.
        packed[0], self._packed = 0, packed
        self._reflectors = packed.ravel("F")[1 : 1 + n * (n - 1)].reshape((n, n - 1), order="F")
        self.rotated = self._rotate(columns, "T")

    def release(self) -> np.ndarray:
        """K's lower triangle, restored in place. This destroys Q, so `solve` no longer works."""
        self._packed[0], self._packed[np.diag_indices_from(self._packed)] = self._overwritten
        del self._reflectors
        return self._packed.T

    def _rotate(self, columns: np.ndarray, transpose: str) -> np.ndarray:
        if not self._tau.size:
            return np.array(columns, order="C")
        width = columns.shape[1]
        work = width if width < 8 else 64 * (width + 65)  # blocking pays for many columns only
        shifted = np.vstack([columns[1:], np.zeros(width)])
        turned = lapack.dormqr("L", transpose, self._reflectors, self._tau, shifted, work)[0]
        return np.ascontiguousarray(np.vstack([columns[:1], turned[:-1]]))

    def evaluate(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width = self.rotated.shape[1]
        if width <= _FEW_COLUMNS or not self._tau.size:
            return _eliminate(self._diagonal, self._beside, self.rotated, ratios)
        logdets, grams = np.full(len(ratios), np.nan), np.zeros((len(ratios), width, width))
        for k, ratio in enumerate(ratios):
            pivots, _, solved, failure = lapack.dptsv(
                self._diagonal + ratio, self._beside, self.rotated
            )
            if not failure:
                logdets[k], grams[k] = np.log(pivots).sum(), product(self.rotated.T, solved)
        return logdets, grams

    def solve(self, ratio: float, contrast: np.ndarray) -> np.ndarray:
        """`contrast` may also hold several combinations as columns."""
        target = (self.rotated @ contrast).reshape(len(self.rotated), -1)
        shifted = self._diagonal + ratio
        solved = (
            lapack.dptsv(shifted, self._beside, target)[2] if len(target) > 1 else target / shifted
        )
        return self._rotate(solved, "N").reshape(len(target), *contrast.shape[1:])


@jit
def _eliminate(
    diagonal: np.ndarray, beside: np.ndarray, columns: np.ndarray, ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """log|T + λI| and columnsᵀ(T + λI)⁻¹columns by L·D·Lᵀ, with the λ side by side in vectors."""
    (n, width), count = columns.shape, ratios.size
    logdets, sums = np.zeros(count), np.zeros((width, width, count))
    inverse, carry, running = np.zeros(count), np.zeros(count), np.ones(count)
    reduced, scaled = np.zeros((width, count)), np.zeros(count)
    for i in range(n):
        link = beside[i - 1] if i else 0.0
        for k in range(count):
            carry[k] = link * inverse[k]
            pivot = diagonal[i] + ratios[k] - carry[k] * link
            inverse[k] = 1 / pivot if pivot > 0 else np.nan
            running[k] *= inverse[k] * ratios[k]
        for a in range(width):
            for k in range(count):
                reduced[a, k] = columns[i, a] - carry[k] * reduced[a, k]
                scaled[k] = reduced[a, k] * inverse[k]
            for b in range(a + 1):
                for k in range(count):
                    sums[a, b, k] += scaled[k] * reduced[b, k]
        if i % 8 == 7 or i == n - 1:  # one logarithm for several pivots
            for k in range(count):
                logdets[k] -= np.log(running[k])
                running[k] = 1.0
    grams = np.empty((count, width, width))
    for k in range(count):
        logdets[k] += n * np.log(ratios[k])
        for a in range(width):
            for b in range(width):
                grams[k, a, b] = sums[max(a, b), min(a, b), k]
    return logdets, grams
