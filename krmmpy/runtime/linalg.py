"""Dense linear algebra that works in place, and in SciPy's BLAS."""

from typing import Any

import numpy as np
import scipy.linalg

from krmmpy.runtime.compiled import jit


def add_to_diagonal(matrix: np.ndarray, value: float) -> np.ndarray:
    matrix[np.diag_indices_from(matrix)] += value
    return matrix


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left · right, for double-precision matrices, in the BLAS that factorises: SciPy's.

    NumPy's wheels bring a second BLAS. A loop that takes turns between the two leaves the idle
    one's threads spinning on the cores that the other needs, and is slower than with one thread.
    """
    (a, turn_a), (b, turn_b) = ((m, 0) if m.flags.f_contiguous else (m.T, 1) for m in (left, right))
    return scipy.linalg.blas.dgemm(1, a, b, trans_a=turn_a, trans_b=turn_b)


def cholesky(matrix: np.ndarray) -> Any:
    """The lower factor of a symmetric matrix, which may be overwritten; None if it has none."""
    factor, failure = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if failure else factor


def solve_lower(factor: np.ndarray, values: np.ndarray, transposed: bool = False) -> np.ndarray:
    """factor⁻¹ · values, or factor⁻ᵀ · values."""
    return scipy.linalg.solve_triangular(factor, values, int(transposed), True, check_finite=False)


def inverse_from(factor: np.ndarray) -> np.ndarray:
    """The inverse of factor · factorᵀ. The factor may be overwritten."""
    return mirror_lower(scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0])


@jit
def mirror_lower(matrix: np.ndarray) -> np.ndarray:
    """Copy the lower triangle over the upper one."""
    for side in range(0, len(matrix), 32):
        for i in range(side, len(matrix)):
            for j in range(side, min(side + 32, i)):
                matrix[j, i] = matrix[i, j]
    return matrix
