"""The terms of a model: centred columns, from markers or a kernel, and their effects' prior."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from krmmpy.data.dosages import DenseDosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.runtime.errors import InputError
from krmmpy.samplers.columns import Columns
from krmmpy.samplers.gibbs.priors import Prior


@dataclass
class Term:
    columns: Columns
    coding: Coding
    total_variance: float  # the sum of the columns' variances, which sets the default prior's scale
    prior: Prior = field(default_factory=dict)
    sets: np.ndarray | None = None  # BRR_sets: which variance each column has, from 0

    @classmethod
    def of(cls, design: Design, w: np.ndarray | None = None) -> Self:
        """With `w`, the variance is that of the uncentred columns, with each line's row times w."""
        columns, mean = Columns.of(design), design.coding.mean
        if w is None or np.ptp(w) == 0:
            return cls(
                columns, design.coding, columns.total_variance() * (1 if w is None else w[0] ** 2)
            )
        squares = columns.squares(w**2) + 2 * mean * design.project(w**2) + mean**2 * (w @ w)
        variances = squares / len(w) - (design.project(w) / len(w) + mean * w.mean()) ** 2
        return cls(columns, design.coding, float(variances.sum()))


class KernelBasis(NamedTuple):
    """Columns whose inner products are a kernel K, from the eigenpairs of diag(w) K diag(w)."""

    V: np.ndarray
    d: np.ndarray
    columns: DenseDosages
    to_alpha: np.ndarray  # from the columns' effects to weights on the columns of K

    @classmethod
    def of(cls, K: np.ndarray, w: np.ndarray, tolerance: float) -> Self:
        d, V = linalg.eigh(K * np.outer(w, w), driver="evd")
        return cls.from_eigenpairs(V[:, ::-1], d[::-1], w, tolerance)

    @classmethod
    def from_eigenpairs(cls, V: np.ndarray, d: np.ndarray, w: np.ndarray, tolerance: float) -> Self:
        # Rounding leaves eigenvalues that grow with the kernel, so tolD alone cannot remove them.
        if not (kept := d > max(tolerance, 1e-13 * d.max())).any():
            raise InputError(f"The kernel has no eigenvalue above tolD ({tolerance:g}).")
        V, d, w = V[:, kept], d[kept], w[:, None]
        return cls(V, d, DenseDosages((V * np.sqrt(d) / w).T), V * w / np.sqrt(d))
