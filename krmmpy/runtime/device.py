"""The few operations that differ between NumPy arrays and CuPy arrays on a GPU.

NumPy's own functions pass CuPy arrays on to CuPy, so all other array code serves both.
"""

from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import scipy.linalg

from krmmpy.runtime.compiled import jit
from krmmpy.runtime.errors import SetupError, one_of, require
from krmmpy.runtime.memory import free_memory


def open_device(device: str) -> ModuleType:
    """NumPy for "cpu", and CuPy for "cuda"."""
    if one_of("device", device, ("cpu", "cuda")) == "cpu":
        return np
    cupy = require("cupy", 'device="cuda"', "gpu")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise SetupError(f'device="cuda" found no usable GPU ({error}). Use "cpu".') from error
    return cupy


def device_or_cpu(device: str) -> ModuleType:
    """For prediction, so that a model fitted on a GPU works anywhere."""
    with suppress(SetupError):
        return open_device(device)
    return np


def free_bytes(xp: ModuleType) -> int:
    if xp is np:
        return free_memory()
    return xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes()


def module_of(array: Any) -> ModuleType:
    return np if isinstance(array, np.ndarray | np.generic) else import_module("cupy")


def to_host(array: Any) -> np.ndarray:
    return array if module_of(array) is np else array.get()


def add_to_diagonal(matrix: Any, value: float) -> Any:
    positions = module_of(matrix).arange(len(matrix))
    matrix[positions, positions] += value
    return matrix


def product(left: Any, right: Any) -> Any:
    """left · right, for double-precision matrices, in the BLAS that factorises: SciPy's.

    NumPy's wheels bring a second BLAS. A loop that takes turns between the two leaves the idle
    one's threads spinning on the cores that the other needs, and is slower than with one thread.
    """
    if (xp := module_of(left)) is not np:
        return left @ xp.asarray(right)
    (a, turn_a), (b, turn_b) = ((m, 0) if m.flags.f_contiguous else (m.T, 1) for m in (left, right))
    return scipy.linalg.blas.dgemm(1, a, b, trans_a=turn_a, trans_b=turn_b)


def cholesky(matrix: Any) -> Any:
    """The lower factor of a symmetric matrix, which may be overwritten; None if it has none."""
    if module_of(matrix) is np:
        factor, failure = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        return None if failure else factor
    factor = np.linalg.cholesky(matrix)
    return factor if np.isfinite(factor.diagonal()).all() else None


def solve_lower(factor: Any, values: Any, transposed: bool = False) -> Any:
    """factor⁻¹ · values, or factor⁻ᵀ · values."""
    xp = module_of(factor)
    linalg = scipy.linalg if xp is np else import_module("cupyx.scipy.linalg")
    lower = factor.flags.f_contiguous  # otherwise pass the transpose, which needs no copy
    return linalg.solve_triangular(
        factor if lower else factor.T,
        xp.asarray(values),
        trans=int(transposed == lower),
        lower=lower,
        check_finite=False,
    )


def inverse_from(factor: Any) -> Any:
    """The inverse of factor · factorᵀ. The factor may be overwritten."""
    if module_of(factor) is not np:
        half = solve_lower(factor, module_of(factor).eye(len(factor)))
        return half.T @ half
    return mirror_lower(scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0])


@jit
def mirror_lower(matrix: np.ndarray) -> np.ndarray:
    """Copy the lower triangle over the upper one."""
    for side in range(0, len(matrix), 32):
        for i in range(side, len(matrix)):
            for j in range(side, min(side + 32, i)):
                matrix[j, i] = matrix[i, j]
    return matrix
