"""Dense linear algebra that works in place, and in SciPy's BLAS."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg
from scipy import sparse

from krmmpy.runtime.compiled import jit, spans
from krmmpy.runtime.sparse_cholesky import HAS_CHOLMOD, Pattern

Matrix: TypeAlias = np.ndarray | sparse.sparray
# Equations among more effects than this get a sparse factor, where they can.
SPARSE_EFFECTS = 1500 if HAS_CHOLMOD else np.inf


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def add_to_diagonal(matrix: np.ndarray, value: float | np.ndarray) -> np.ndarray:
    matrix[np.diag_indices_from(matrix)] += value
    return matrix


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left · right, for double-precision matrices, in the BLAS that factorises: SciPy's.

    NumPy's wheels bring a second BLAS. A loop that takes turns between the two leaves the idle
    one's threads spinning on the cores that the other needs, and is slower than with one thread.
    """
    (a, turn_a), (b, turn_b) = ((m, 0) if m.flags.f_contiguous else (m.T, 1) for m in (left, right))
    return scipy.linalg.blas.dgemm(1, a, b, trans_a=turn_a, trans_b=turn_b)


def multiply(left: Matrix, right: Matrix) -> Matrix:
    """As `product`, where either side may be sparse."""
    both_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return product(left, right) if both_dense else left @ right


def cholesky(matrix: np.ndarray) -> Any:
    """The lower factor of a symmetric matrix, which may be overwritten; None if it has none."""
    factor, failure = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if failure else factor


def definite_factor(matrix: np.ndarray) -> np.ndarray:
    """As `cholesky`, but a matrix without a factor is an error."""
    if (factor := cholesky(matrix)) is None:
        raise np.linalg.LinAlgError("The training covariance is not positive definite.")
    return factor


def inverse_and_logdet(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Of a positive definite matrix, which may be overwritten."""
    factor = definite_factor(matrix)
    logdet = 2 * float(np.log(factor.diagonal()).sum())
    return inverse_from(factor), logdet


def solve_lower(factor: np.ndarray, values: np.ndarray, transposed: bool = False) -> np.ndarray:
    """factor⁻¹ · values, or factor⁻ᵀ · values."""
    return scipy.linalg.solve_triangular(factor, values, int(transposed), True, check_finite=False)


def inverse_from(factor: np.ndarray) -> np.ndarray:
    """The inverse of factor · factorᵀ. The factor may be overwritten."""
    return mirror_lower(scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0])


def squared_rows(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", matrix, matrix)


def independent_columns(matrix: Matrix) -> np.ndarray:
    """The columns that are no combination of earlier ones, as R's `lm` keeps them."""
    return independent_products(dense(matrix.T @ matrix))


def independent_products(products: np.ndarray) -> np.ndarray:
    """The same from XᵀX, which may be overwritten, by a Cholesky factor that skips zero pivots."""
    factor = np.asfortranarray(products, float)
    squares, kept = factor.diagonal().copy(), []
    for panel in spans(len(factor), 64):
        first = panel.start
        factor[first:, panel] -= factor[first:, :first] @ factor[panel, :first].T
        for j in range(first, panel.stop):
            remainder = factor[j:, j] - factor[j:, first:j] @ factor[j, first:j]
            independent = remainder[0] > 1e-10 * squares[j]
            factor[j:, j] = remainder / np.sqrt(remainder[0]) if independent else 0
            kept += [j] * bool(independent)
    return np.array(kept, int)


def least_squares(
    design: sparse.sparray, values: np.ndarray, weights: np.ndarray, ridge: float | np.ndarray = 0
) -> np.ndarray:
    """The coefficients that minimise Σ weight·error² + Σ ridge·coefficient², which are unique."""
    weighted = sparse.csr_array(design.T * weights)
    solve: Callable[[np.ndarray], np.ndarray]
    if (size := design.shape[1]) > SPARSE_EFFECTS:
        matrix = weighted @ design + sparse.diags_array(np.zeros(size) + ridge)
        solve = Pattern(matrix).factorise(matrix).solve
    else:
        factor = definite_factor(add_to_diagonal(dense(weighted @ design), ridge))
        solve = partial(scipy.linalg.cho_solve, (factor, True), check_finite=False)
    first = solve(weighted @ values)
    # One round of refinement recovers the digits that squaring the design costs.
    return first + solve(weighted @ (values - design @ first) - (first.T * ridge).T)


@jit
def mirror_lower(matrix: np.ndarray) -> np.ndarray:
    """Copy the lower triangle over the upper one."""
    for side in range(0, len(matrix), 32):
        for i in range(side, len(matrix)):
            for j in range(side, min(side + 32, i)):
                matrix[j, i] = matrix[i, j]
    return matrix
