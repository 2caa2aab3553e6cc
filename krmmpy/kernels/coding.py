"""Turning dosages into the centred covariates that the models regress on."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from krmmpy.data.dosages import DenseDosages, Dosages, PackedDosages
from krmmpy.kernels import lookup
from krmmpy.runtime.errors import InputError, note


@dataclass(eq=False)
class Coding:
    """Marker j's covariate is slope[j]·(x − mean[j]) + bend[j]·(het(x) − mean_het[j]).

    In diploids, het(x) = 1 − |x − heterozygote|. In polyploids, `heterozygote` is half the ploidy,
    and het(x) is the number of pairs of unlike alleles, x·(ploidy − x), up to a constant.

    Means come from training. A missing call is 0, which imputes the training mean, and so is every
    call of a marker that was monomorphic in training.
    """

    mean: np.ndarray
    slope: np.ndarray
    mean_het: np.ndarray | None = None
    bend: np.ndarray | None = None
    heterozygote: float = 1.0

    @classmethod
    def additive(cls, training: Dosages) -> "Coding":
        summary = training.summary
        return cls(summary.mean, (summary.variance > 0).astype(float))

    @classmethod
    def standardised(cls, training: Dosages, ddof: int = 0) -> "Coding":
        """Additive, with unit variance after imputation."""
        summary, n = training.summary, training.shape[0]
        sd = np.sqrt(summary.variance * summary.call_rate * n / (n - ddof))
        return cls(summary.mean, np.divide(1, sd, np.zeros_like(sd), where=sd > 0))

    @classmethod
    def dominance(cls, training: Dosages) -> "Coding":
        """NOIA (Vitezica et al. 2017): heterozygosity less its regression on the dosage.

        In polyploids at equilibrium, this is the digenic dominance of Endelman et al. (2018).
        """
        summary, scale = training.summary, training.scale
        if scale is None or not scale.holds(summary.lowest, summary.highest):
            raise InputError(
                "Dominance needs dosages, from 0 to the ploidy or from -1 to 1, but these run "
                f"from {summary.lowest:g} to {summary.highest:g}"
                + (f", at ploidy {scale.ploidy}." if scale else ".")
            )
        middle = scale.origin + max(scale.ploidy / 2, 1.0)
        zeros, ones = np.zeros_like(summary.mean), np.ones_like(summary.mean)
        het = Design(training, cls(zeros, zeros, zeros, ones, middle))
        plain = Design(training, cls(summary.mean, ones))
        called = np.maximum(summary.call_rate * training.shape[0], 1)
        mean_het = het.project(np.ones(training.shape[0])) / called
        covariance = het.marker_products(plain) / called
        slope = np.divide(covariance, summary.variance, zeros.copy(), where=summary.variance > 0)
        remainder = het.marker_products(het) / called - mean_het**2 - slope * covariance
        varies = remainder > 1e-10  # with two genotype classes, dominance is not separable
        return cls(summary.mean, -slope * varies, mean_het, varies.astype(float), middle)

    @property
    def used(self) -> np.ndarray:
        """The markers whose covariate is not always 0."""
        return (self.slope if self.bend is None else self.bend) != 0

    def scaled(self, factors: np.ndarray | float) -> "Coding":
        bend = None if self.bend is None else self.bend * factors
        return replace(self, slope=self.slope * factors, bend=bend)

    def apply(self, block: np.ndarray, markers: slice = slice(None)) -> np.ndarray:
        """Code a markers × lines block of dosages in place."""
        curve = None
        if self.bend is not None and self.mean_het is not None:
            curve = block - self.heterozygote
            if self.heterozygote > 1:
                np.square(curve, out=curve)
            np.subtract(1, np.abs(curve, out=curve), out=curve)
            curve -= self.mean_het[markers, None]
            curve *= self.bend[markers, None]
        block -= self.mean[markers, None]
        block *= self.slope[markers, None]
        if curve is not None:
            block += curve
        np.copyto(block, 0, where=np.isnan(block))
        return block


def separable_dominance(training: Dosages) -> Coding | None:
    """The dominance coding, or None with a note if no marker's differs from its additive one."""
    if (coding := Coding.dominance(training)).used.any():
        return coding
    note("No marker has all three genotypes, as in inbred lines, so dominance is 0.")
    return None


@dataclass(eq=False)
class Design:
    """The lines × markers matrix of coded covariates, which is never held whole."""

    dosages: Dosages
    coding: Coding

    def __post_init__(self) -> None:
        parts = self.coding.mean, self.coding.slope, self.coding.mean_het, self.coding.bend
        if any(part is not None and part.shape != self.shape[1:] for part in parts):
            raise InputError(f"The coding does not fit {self.shape[1]} markers.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.dosages.shape

    def levels(self, markers: slice = slice(None)) -> np.ndarray:
        """Markers × 4: the covariate for each two-bit code. Packed dosages only."""
        assert isinstance(self.dosages, PackedDosages)
        count = len(self.coding.mean[markers])
        return self.coding.apply(np.tile(self.dosages.levels, (count, 1)), markers)

    def block(self, markers: slice = slice(None), dtype: DTypeLike = np.float64) -> np.ndarray:
        """A new markers × lines array of covariates."""
        if isinstance(self.dosages, PackedDosages):
            return self.dosages.decode(markers, self.levels(markers), dtype)
        return self.coding.apply(self.dosages.block(markers), markers).astype(dtype, copy=False)

    def __matmul__(self, effects: np.ndarray) -> np.ndarray:
        """Lines' values from markers' effects (a vector or columns), in the effects' precision."""
        if isinstance(self.dosages, PackedDosages):
            return lookup.multiply(self.dosages, self.levels(), effects)
        total = np.zeros((self.shape[0], *effects.shape[1:]), effects.dtype)
        for markers in self.dosages.marker_spans():
            total += self._dense_product(markers, effects[markers])
        return total

    def project(self, values: np.ndarray) -> np.ndarray:
        """The transposed product: each marker's sum of covariate × the lines' values."""
        if isinstance(self.dosages, PackedDosages):
            return lookup.project(self.dosages, self.levels(), values)
        parts = [self._dense_projection(markers, values) for markers in self.dosages.marker_spans()]
        return np.concatenate(parts, dtype=values.dtype)

    # Additive codes are applied to the vectors, which spares a copy of the dosages. A missing call
    # then shows as NaN in the result, and its run of markers is coded after all.
    def _dense_product(self, markers: slice, effects: np.ndarray) -> np.ndarray:
        if self.coding.bend is None and isinstance(self.dosages, DenseDosages):
            scaled = (effects.T * self.coding.slope[markers]).T.astype(effects.dtype)
            product = self.dosages.values[markers].T @ scaled - self.coding.mean[markers] @ scaled
            if not np.isnan(product).any():
                return product
        return self.block(markers, effects.dtype).T @ effects

    def _dense_projection(self, markers: slice, values: np.ndarray) -> np.ndarray:
        if self.coding.bend is None and isinstance(self.dosages, DenseDosages):
            shift = np.multiply.outer(self.coding.mean[markers], values.sum(axis=0, dtype=float))
            sums = self.dosages.values[markers] @ values - shift
            if not np.isnan(sums).any():
                return (sums.T * self.coding.slope[markers]).T
        return self.block(markers, values.dtype) @ values

    def marker_products(self, other: "Design") -> np.ndarray:
        """Each marker's sum over lines of this covariate × `other`'s, on the same dosages."""
        if isinstance(self.dosages, PackedDosages):
            return (self.dosages.code_counts * self.levels() * other.levels()).sum(axis=1)
        spans = self.dosages.marker_spans()
        return np.concatenate([np.einsum("ji,ji->j", self.block(m), other.block(m)) for m in spans])

    def squared_norms(self) -> np.ndarray:
        """Each line's sum of squared covariates."""
        if isinstance(self.dosages, PackedDosages):
            return lookup.multiply(self.dosages, self.levels() ** 2, np.ones(self.shape[1]))
        blocks = map(self.block, self.dosages.marker_spans())
        return sum((np.einsum("ji,ji->i", b, b) for b in blocks), np.zeros(self.shape[0]))
