"""A kernel as features, K ≈ F·Fᵀ + a diagonal, for solvers that never form K.

Most of a smooth kernel is the linear kernel a·MMᵀ, which the markers give exactly at any size.
Only the remainder K − a·MMᵀ is approximated, by Nyström's method from landmark lines, and what
that misses of each line's own variance goes on the diagonal.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.basis import MarkerBasis
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.linalg import add_to_diagonal

# This share of the largest possible linear part is taken out. At 1, the remainder is singular.
_LINEAR_SHARE = 0.95


@dataclass
class Features:
    """F = [coded markers, `extra`] for some lines, and the diagonal `rest`."""

    design: Design
    extra: np.ndarray
    rest: np.ndarray

    def __matmul__(self, effects: np.ndarray) -> np.ndarray:
        p = self.design.shape[1]
        return self.design @ effects[:p] + self.extra @ effects[p:].astype(self.extra.dtype)

    def project(self, values: np.ndarray) -> np.ndarray:
        projected = self.extra.T @ values.astype(self.extra.dtype)
        return np.concatenate([self.design.project(values), projected], dtype=values.dtype)

    def squared_norms(self) -> np.ndarray:
        return self.design.squared_norms() + np.einsum("ij,ij->i", self.extra, self.extra)

    def take_lines(self, lines: np.ndarray) -> "Features":
        design = Design(self.design.dosages.take_lines(lines), self.design.coding)
        return Features(design, self.extra[lines], self.rest[lines])


@dataclass(eq=False)
class FeatureMap:
    """Without a remainder, the features are the coded markers, and exact."""

    coding: Coding
    remainder: MarkerBasis | None = None
    whitening: np.ndarray | None = None

    @classmethod
    def approximating(cls, kernel: Kernel, coding: Coding, landmarks: Dosages) -> "FeatureMap":
        pairs, m = Pairs(coding, landmarks), landmarks.shape[0]
        linear = pairs.products - pairs.products.mean(axis=0)
        linear -= linear.mean(axis=1)[:, None]
        whole = MarkerBasis(landmarks, coding, {"kernel": kernel}).among(pairs=pairs)["kernel"]
        add_to_diagonal(whole, jitter := 1e-8 * whole.trace() / m)
        largest = scipy.linalg.eigvalsh(linear, whole, subset_by_index=(m - 1, m - 1))[0]
        slope = float(_LINEAR_SHARE / largest)
        remainder = MarkerBasis(landmarks, coding, {"kernel": replace(kernel, less_linear=slope)})
        root = np.linalg.cholesky(add_to_diagonal(remainder.among(pairs=pairs)["kernel"], jitter))
        whitening = scipy.linalg.solve_triangular(root, np.eye(m), lower=True).T
        return cls(coding.scaled(np.sqrt(slope)), remainder, whitening)

    def __call__(self, lines: Dosages, dtype: DTypeLike = np.float64) -> Features:
        n, design = lines.shape[0], Design(lines, self.coding)
        if self.remainder is None or self.whitening is None:
            return Features(design, np.zeros((n, 0), dtype), np.zeros(n))
        extra, rest = np.empty((n, len(self.whitening)), dtype), np.empty(n)
        with progress.task("Comparing lines with landmarks", n) as advance:
            for batch in spans(n, 4096):
                against, own = self.remainder.against(lines.take_lines(batch), True)["kernel"]
                extra[batch] = block = against @ self.whitening
                rest[batch] = own - np.einsum("ij,ij->i", block, block)
                advance(len(block))
        return Features(design, extra, rest.clip(0))
