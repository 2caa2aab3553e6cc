"""Kernel functions, in kernlab's conventions. With p markers, s = rate_decay / p."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from krmmpy.kernels.coding import Coding
from krmmpy.kernels.pairs import Pairs
from krmmpy.runtime.errors import InputError, one_of, positive_number, whole_number

NONLINEAR = ("gaussian", "laplacian", "polynomial", "anova")


@dataclass(frozen=True, eq=False)
class Kernel:
    """One of these, by `kind`. Calling it on pairs gives a new array.

    ==========  =============================================
    linear      x·z on centred dosages, or on `coding`'s codes
    epistatic   (x·z)² on centred dosages
    gaussian    exp(−s‖x − z‖²)
    laplacian   exp(−s‖x − z‖)
    polynomial  (scale·x·z + offset)^degree, not centred
    anova       (Σⱼ exp(−s(xⱼ − zⱼ)²))^degree
    ==========  =============================================
    """

    kind: str
    rate_decay: float = 1.0
    degree: int = 1
    scale: float = 1.0
    offset: float = 0.0
    coding: Coding | None = None
    less_linear: float = 0.0  # how much of the linear kernel is taken off

    @classmethod
    def nonlinear(
        cls, kind: Any, rate_decay: Any, degree: Any, scale: Any, offset: Any
    ) -> "Kernel":
        """Check a user's settings, and keep those that this kind of kernel has."""
        kind = one_of("kernel", kind, NONLINEAR)
        if kind != "polynomial":
            degree = whole_number("The degree", degree) if kind == "anova" else 1
            return cls(kind, positive_number("The rate of decay", rate_decay), degree)
        offset = 0.0 if offset == 0 else positive_number("The offset", offset)
        return cls(
            kind,
            1.0,
            whole_number("The degree", degree),
            positive_number("The scale", scale),
            offset,
        )

    def __call__(self, pairs: Pairs) -> np.ndarray:
        if self.less_linear:
            return -self.less_linear * pairs.products + self._whole(pairs)
        return self._whole(pairs)

    def _whole(self, pairs: Pairs) -> np.ndarray:
        decay = self.rate_decay / len(pairs.coding.mean)
        match self.kind:
            case "linear":
                return pairs.products_of(self.coding or pairs.coding)
            case "epistatic":
                return pairs.products**2
            case "gaussian" | "laplacian":
                exponent = -decay * self.separation(pairs)
                return np.exp(exponent, out=exponent)
            case "polynomial":
                return self._power(self.scale * pairs.raw_products + self.offset)
        return self._power(pairs.marker_similarity(decay))

    def separation(self, pairs: Pairs) -> np.ndarray:
        """What s multiplies: while s is small, log k falls by about s × this."""
        if self.kind == "anova":
            return pairs.distances * (self.degree / len(pairs.coding.mean))
        return np.sqrt(pairs.distances) if self.kind == "laplacian" else pairs.distances

    def _power(self, base: np.ndarray) -> np.ndarray:
        if self.degree * np.log10(max(float(np.abs(base).max()), 1)) > 100:
            raise InputError(f"A {self.kind} kernel of degree {self.degree} overflows. Lower it.")
        result = base.copy()
        for _ in range(self.degree - 1):  # many times faster than the general power function
            result *= base
        return result


def variance_among(matrix: np.ndarray) -> float:
    """The variance among lines that a kernel implies, for a variance component of 1."""
    return float(matrix.diagonal().mean() - matrix.mean())


def checked_variance_among(matrix: np.ndarray, name: str = "The kernel") -> float:
    """The same, for a kernel that is about to be fitted, and so must have some."""
    variance = variance_among(matrix)
    if not variance > 1e-14 * abs(float(matrix[0, 0])):
        raise InputError(f"{name} is the same for every pair of lines, so it cannot rank them.")
    return variance
