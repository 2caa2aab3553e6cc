"""What kernels are built from: measures of pairs of lines, each computed once."""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from krmmpy.data.dosages import Dosages, PackedDosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.products import inner_products
from krmmpy.runtime.compiled import jit

# Identical lines must be exactly 0 apart: a square root would magnify the rounding.
_ROUNDING = 1e-11


class Pairs:
    """Every line of `left` with every line of `right`, or of `left` itself.

    Products that cannot be counted exactly are summed in `dtype`.
    """

    def __init__(
        self, coding: Coding, left: Dosages, right: Dosages | None = None, dtype: DTypeLike = float
    ) -> None:
        self.coding, self.left, self.right, self._dtype = coding, left, right, dtype

    def products_of(self, coding: Coding) -> np.ndarray:
        """A new array of inner products under any coding."""
        if coding is self.coding and "products" in vars(self):
            return self.products.copy()
        left, right = Design(self.left, coding), Design(self.right, coding) if self.right else None
        return inner_products(left, right, self._dtype)

    @cached_property
    def products(self) -> np.ndarray:
        """Inner products of centred dosages. Do not change them in place."""
        return self.products_of(self.coding)

    @cached_property
    def distances(self) -> np.ndarray:
        """Squared Euclidean distances. Do not change them in place."""
        return self._distances_of(self.coding)

    @cached_property
    def raw_products(self) -> np.ndarray:
        """Inner products of imputed dosages that are not centred."""
        mean = self.coding.mean * self.coding.used
        shifts = [Design(side, self.coding) @ mean for side in self._sides()]
        return self.products + self._outer_sum(*shifts) + self.coding.mean @ self.coding.mean

    def marker_similarity(self, decay: float) -> np.ndarray:
        """The sum over markers of exp(−decay × squared difference)."""
        if self._common_origin is None:
            return self._similarity_of_dosages(decay)
        one_apart = self._heterozygosity_distances
        two_apart = (self.distances - one_apart) / 4
        return (
            len(self.coding.mean) + np.expm1(-decay) * one_apart + np.expm1(-4 * decay) * two_apart
        )

    def _sides(self) -> tuple[Dosages, Dosages]:
        return self.left, self.right or self.left

    def _outer_sum(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left[:, None] + right

    def _distances_of(self, coding: Coding) -> np.ndarray:
        products = self.products_of(coding)
        if self.right is None:
            norms = [products.diagonal().copy()] * 2
        else:
            norms = [Design(side, coding).squared_norms() for side in self._sides()]
        return _distances_from(products, *norms)

    @cached_property
    def _heterozygosity_distances(self) -> np.ndarray:
        zeros = np.zeros_like(self.coding.mean)
        middle = 1 + (self._common_origin or 0)
        return self._distances_of(Coding(zeros, zeros, zeros, self.coding.slope, middle))

    @cached_property
    def _common_origin(self) -> int | None:
        """The origin of both sides' hard calls, if they have one and lack none."""
        origins = {
            side.origin
            if isinstance(side, PackedDosages) and side.summary.call_rate.min() == 1
            else None
            for side in self._sides()
        }
        return origins.pop() if len(origins) == 1 else None

    def _similarity_of_dosages(self, decay: float) -> np.ndarray:
        total = np.zeros([side.shape[0] for side in self._sides()])
        for markers in max(self._sides(), key=lambda side: side.shape[0]).marker_spans():
            x, z = (Design(s, self.coding).block(markers) for s in self._sides())
            total += _block_similarity(np.sqrt(decay) * x, np.sqrt(decay) * z)
        return total


@jit
def _distances_from(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Overwrite inner products with squared distances, given both sides' squared norms."""
    for i in range(left.size):
        row = products[i]
        for j in range(right.size):
            norms = left[i] + right[j]
            distance = norms - 2 * row[j]
            row[j] = distance if distance > _ROUNDING * norms else 0.0
    return products


def _block_similarity(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Σⱼ exp(−(xⱼ − zⱼ)²) for markers × lines blocks.

    exp(−(x − z)²) = Σₖ fₖ(x)·fₖ(z) with fₖ(x) = exp(−x²)·(√2·x)ᵏ/√k!: a few matrix products.
    """
    largest = 2 * float(max(np.abs(x).max(), np.abs(z).max())) ** 2
    if largest > 100:  # the series would be longer than the plain sum
        return np.asarray(sum(np.exp(-((a[:, None] - b) ** 2)) for a, b in zip(x, z, strict=True)))
    left, right = np.exp(-(x**2)), np.exp(-(z**2))
    total, term, k = left.T @ right, 1.0, 0
    while k < largest or term > 1e-17 * np.exp(largest):
        k += 1
        term *= largest / k
        left *= np.sqrt(2 / k) * x
        right *= np.sqrt(2 / k) * z
        total += left.T @ right
    return total


class SelfPairs(Pairs):
    """Each line with itself, so that a kernel of these pairs is its diagonal."""

    def products_of(self, coding: Coding) -> np.ndarray:
        return Design(self.left, coding).squared_norms()

    def marker_similarity(self, decay: float) -> np.ndarray:
        return np.full(self.left.shape[0], float(self.left.shape[1]))

    def _outer_sum(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left + right

    def _distances_of(self, coding: Coding) -> np.ndarray:
        return np.zeros(self.left.shape[0])
