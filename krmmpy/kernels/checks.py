"""Checking a kernel that the user supplied."""

import numpy as np
import scipy.linalg

from krmmpy.runtime.errors import InputError
from krmmpy.runtime.linalg import add_to_diagonal, cholesky

_DIGITS = 1e-4  # a kernel saved as text may be rounded to this share of its diagonal


def checked_kernel(matrix: np.ndarray, name: str = "The kernel") -> np.ndarray:
    """A symmetric copy of a square, finite, symmetric, positive semi-definite matrix."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be square, but its shape is {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise InputError(f"{name} holds NaN or infinity, first in row {row}, column {column}.")
    size, symmetric = np.abs(matrix.diagonal()).mean(), (matrix + matrix.T) / 2
    if (gap := 2 * np.abs(matrix - symmetric).max()) > 2 * _DIGITS * size:
        raise InputError(
            f"{name} is not symmetric: it differs from its transpose by up to {gap:.3g}, and the "
            f"smallest eigenvalue of its symmetric part is {_smallest_eigenvalue(symmetric):.3g}."
        )
    if cholesky(add_to_diagonal(symmetric.copy(), _DIGITS * size * np.sqrt(len(matrix)))) is None:
        raise InputError(
            f"{name} is not positive semi-definite: its smallest eigenvalue is "
            f"{_smallest_eigenvalue(symmetric):.3g}. It cannot be a covariance."
        )
    return symmetric


def _smallest_eigenvalue(matrix: np.ndarray) -> float:
    return scipy.linalg.eigvalsh(matrix, subset_by_index=(0, 0))[0]
