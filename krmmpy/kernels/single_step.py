"""Relationships from a pedigree in which some members may be genotyped (Legarra et al. 2009).

With 2 for the genotyped members, G* for their genomic relationships and B = A₂₂⁻¹·A₂.,

    H = A + Bᵀ·(G* − A₂₂)·B,    H⁻¹ = A⁻¹ + (G*⁻¹ − A₂₂⁻¹ among the genotyped).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy import sparse

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding
from krmmpy.kernels.functions import variance_among
from krmmpy.kernels.pairs import Pairs
from krmmpy.kernels.pedigree import Descent
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError
from krmmpy.runtime.linalg import add_to_diagonal, inverse_and_logdet
from krmmpy.runtime.memory import check_memory

_FEWER = "Give the genotypes of fewer lines, or leave out --pedigree and fit the markers alone."


@dataclass(frozen=True, eq=False)
class Genomic:
    """G* = (1 − blend)·(scale·MMᵀ + shift) + blend·A₂₂, for the centred dosages M of `samples`."""

    samples: list[Dosages]
    coding: Coding
    scale: float
    shift: float
    blend: float
    # G* − A₂₂ and A₂₂. Pruned pedigrees keep every genotyped member, and so share these.
    memo: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def products(self) -> np.ndarray:
        return np.block(
            [
                [Pairs(self.coding, a, None if a is b else b).products for b in self.samples]
                for a in self.samples
            ]
        )

    def remember(self, products: np.ndarray, A22: np.ndarray) -> None:
        self.memo["change"] = (1 - self.blend) * (products * self.scale + self.shift - A22)
        self.memo["A22"] = A22


@dataclass(frozen=True, eq=False)
class Relationships:
    """H, which is A if nobody is `typed`."""

    descent: Descent
    typed: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    genomic: Genomic | None = None

    @classmethod
    def single_step(
        cls, descent: Descent, typed: np.ndarray, dosages: Dosages, blend: float
    ) -> "Relationships":
        """The markers' products are scaled and shifted to the mean and mean diagonal of A₂₂."""
        if not 0 <= blend <= 1:
            raise InputError(f"blend must be from 0 to 1, not {blend!r}.")
        check_memory(40.0 * len(typed) ** 2, f"Single step with {len(typed):,} genotypes", _FEWER)
        coding = Coding.additive(dosages)
        if not coding.used.any():
            raise InputError(f"No marker varies among the {len(typed)} lines.")
        products, A22 = Pairs(coding, dosages).products, descent.between(typed, typed)
        scale = variance_among(A22) / variance_among(products)
        genomic = Genomic([dosages], coding, scale, float(A22.mean()), blend)
        genomic.remember(products, A22)
        return cls(descent, typed, genomic)

    def __post_init__(self) -> None:
        count = 0 if self.genomic is None else sum(each.shape[0] for each in self.genomic.samples)
        if len(np.intersect1d(self.typed, np.arange(len(self.descent)))) != count:
            raise ValueError("The genotypes do not fit the pedigree.")

    def __len__(self) -> int:
        return len(self.descent)

    def pruned(self, wanted: np.ndarray) -> "tuple[Relationships, np.ndarray]":
        """As `Descent.pruned`, with the genotyped members too."""
        descent, place = self.descent.pruned(np.r_[wanted, self.typed])
        return replace(self, descent=descent, typed=place[self.typed]), place

    @property
    def _memo(self) -> dict[str, np.ndarray]:
        assert self.genomic is not None
        if not self.genomic.memo:
            count = len(self.typed)
            check_memory(40.0 * count**2, f"Single step with {count:,} genotypes", _FEWER)
            A22 = self.descent.between(self.typed, self.typed)
            self.genomic.remember(self.genomic.products(), A22)
        return self.genomic.memo

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        """A₂₂⁻¹ · columns. A selfed inbred line is a copy of its parent, so A₂₂ may be singular."""
        if "root" not in (memo := self._memo):
            regular = add_to_diagonal(memo["A22"].copy(), 1e-10)
            memo["root"] = scipy.linalg.cholesky(regular, lower=True, overwrite_a=True)
        return scipy.linalg.cho_solve((memo["root"], True), columns, check_finite=False)

    def _carried(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """These rows of Bᵀ·values. A genotyped member's row of Bᵀ only picks its own."""
        own = np.full(len(self), -1)
        own[self.typed] = np.arange(len(self.typed))
        carried, others = values[own[rows]], own[rows] < 0
        if others.any():
            carried[others] = self._solve(self.descent.between(self.typed, rows[others])).T @ values
        return carried

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """That part of H."""
        matrix = self.descent.between(rows, columns)
        if self.genomic is not None:
            matrix += self._carried(rows, self._carried(columns, self._memo["change"]).T)
        return matrix

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        if self.genomic is None:
            return self.descent.diagonal[rows]
        own = self.descent.diagonal[rows]
        for span in spans(len(rows), 2048):
            B = self._solve(self.descent.between(self.typed, rows[span]))
            own[span] += np.einsum("gi,gi->i", self._memo["change"] @ B, B)
        return own

    def times(self, columns: np.ndarray) -> np.ndarray:
        images = self.descent.times(columns)
        if self.genomic is None:
            return images
        extra = np.zeros_like(images)
        extra[self.typed] = self._solve(self._memo["change"] @ self._solve(images[self.typed]))
        return images + self.descent.times(extra)

    def variance_among(self, rows: np.ndarray) -> float:
        """The variance among these members: their part of H's mean diagonal, less its mean."""
        shares = np.bincount(rows, minlength=len(self))[:, None] / len(rows)
        return float(self.diagonal(rows).mean() - shares[:, 0] @ self.times(shares)[:, 0])

    @cached_property
    def precision(self) -> sparse.csr_array:
        """H⁻¹."""
        if self.genomic is None:
            return self.descent.inverse()
        if "inverses" not in (memo := self._memo):
            count, A22 = len(self.typed), memo["A22"]
            check_memory(190.0 * count**2, f"Single step with {count:,} genotypes", _FEWER)
            if (self.descent.regular.sampling != self.descent.sampling).any():
                A22 = self.descent.regular.between(self.typed, self.typed)
            if not self.genomic.blend:
                raise InputError('With blend=0, H has no inverse. Raise it, or use solver="exact".')
            memo["inverses"] = inverse_and_logdet(A22 + memo["change"])[0]
            memo["inverses"] -= inverse_and_logdet(A22.copy())[0]
        block = sparse.coo_array(memo["inverses"])
        places = self.typed[block.row], self.typed[block.col]
        return self.descent.inverse() + sparse.csr_array((block.data, places), (len(self),) * 2)
