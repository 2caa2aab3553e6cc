"""An NVIDIA GPU, through CuPy.

Only matrices with a column for each training line go to the GPU; all that is narrower stays on the
host. NumPy's functions pass CuPy's arrays on to CuPy, so most array code serves both, and both are
annotated as `np.ndarray`. The two cannot be mixed in one operation.
"""

from importlib import import_module
from types import ModuleType

import numpy as np

from krmmpy.runtime.errors import SetupError, one_of, require


def cupy() -> ModuleType:
    return require("cupy", 'device="cuda"', "gpu")


def is_named(device: str) -> bool:
    return one_of("device", device, ("cpu", "cuda")) == "cuda"


def free_memory() -> int:
    """In bytes, with what CuPy keeps for reuse. Raises SetupError if there is no GPU to ask."""
    library = cupy()
    try:
        return library.cuda.runtime.memGetInfo()[0] + library.get_default_memory_pool().free_bytes()
    except library.cuda.runtime.CUDARuntimeError as error:
        raise SetupError(f'device="cuda" found no usable GPU ({error}). Use "cpu".') from error


def has_room(needed: float) -> bool:
    """Whether there is a GPU, with this many bytes free."""
    try:
        return free_memory() > needed
    except SetupError:
        return False


def holds(array: object) -> bool:
    return hasattr(type(array), "__cuda_array_interface__")


def send(array: np.ndarray) -> np.ndarray:
    return cupy().asarray(array)


def to_host(array: np.ndarray) -> np.ndarray:
    return cupy().asnumpy(array, order="A") if holds(array) else array


def beside(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The values, in the memory that holds the matrix."""
    return send(values) if holds(matrix) else to_host(values)


def cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """A new lower factor, or None if there is none."""
    try:
        with import_module("cupyx").errstate(linalg="raise"):  # by default, a failure is silent
            return cupy().linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def solve_lower(
    factor: np.ndarray, values: np.ndarray, transposed: bool, overwrite: bool = False
) -> np.ndarray:
    solve = import_module("cupyx.scipy.linalg").solve_triangular
    # cuBLAS reads columns. The factor is stored by rows, so its transpose needs no copy.
    return solve(factor.T, values, int(not transposed), lower=False, overwrite_b=overwrite)
