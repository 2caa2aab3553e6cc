"""The cells that have records, and what every way of inverting their covariance has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from krmmpy.runtime.linalg import product
from krmmpy.solvers.multivariate.structures import Parts, Slopes


@dataclass(frozen=True, eq=False)
class Cells:
    """Ordered by slot, and then by line. Their errors covary only within `pairs`."""

    line: np.ndarray
    slot: np.ndarray
    n_slots: int
    kernels: Sequence[np.ndarray]
    pairs: np.ndarray  # 2 × pairs of one line's cells, both ways round and each with itself

    @property
    def n_lines(self) -> int:
        return len(self.kernels[0])

    @cached_property
    def spans(self) -> list[slice]:
        stops = np.cumsum(np.bincount(self.slot, minlength=self.n_slots))
        return list(map(slice, np.append(0, stops), stops))

    @cached_property
    def by_slot(self) -> sparse.csr_array:
        """Slots × cells, for adding up."""
        places = self.slot, np.arange(len(self.slot))
        return sparse.csr_array((np.ones(len(self.slot)), places), (self.n_slots, len(self.slot)))

    @cached_property
    def blocks(self) -> list[list[np.ndarray]]:
        """Each kernel among the lines of each slot."""
        tested = [self.line[span] for span in self.spans]
        return [[K if len(t) == len(K) else K[t].take(t, 1) for t in tested] for K in self.kernels]

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the first kernel. One that was rounded in a file is a little indefinite."""
        values, vectors = linalg.eigh(self.kernels[0], driver="evd", check_finite=False)
        return values.clip(0), vectors

    @cached_property
    def kernel_inverse(self) -> tuple[np.ndarray, float]:
        """The first kernel's inverse and log-determinant, once its zero eigenvalues are lifted."""
        values, vectors = self.spectrum
        values = values.clip(1e-8 * values.mean())
        return product(vectors / values, vectors.T), float(np.log(values).sum())

    def padded(self, columns: np.ndarray) -> np.ndarray:
        """Lines × slots × anything, with 0 where there is no cell."""
        table = np.zeros((self.n_lines, self.n_slots, *columns.shape[1:]))
        table[self.line, self.slot] = columns
        return table

    def times(self, term: int, columns: np.ndarray) -> np.ndarray:
        """K · columns. The terms after the kernels' have the identity."""
        return product(self.kernels[term], columns) if term < len(self.kernels) else columns

    def taken(self, term: int, parts: Parts, half: np.ndarray) -> Slopes:
        """Of the sums, by pair of slots, of half·halfᵀ ∘ K. The whole matrix is left at 0."""
        count = self.n_lines
        mixed = np.zeros((self.n_lines, parts.loadings.shape[1], half.shape[1]))
        for span, loadings in zip(self.spans, parts.loadings, strict=True):
            mixed[self.line[span]] += loadings[:, None] * half[span, None]
        if mixed.size:
            mixed = self.times(term, mixed.reshape(count, -1)).reshape(mixed.shape)
        images = half
        if term < len(self.kernels):
            pairs = zip(self.blocks[term], self.spans, strict=True)
            images = np.vstack([product(K, half[span]) for K, span in pairs if K.size])
        return Slopes(
            self.by_slot @ np.einsum("cq,caq->ca", half, mixed[self.line]),
            self.by_slot @ np.einsum("cq,cq->c", half, images),
            np.zeros((self.n_slots,) * 2),
        )


class Inverse(ABC):
    """V⁻¹, for the cells' covariance V = Σₖ Σₖ ⊗ Kₖ + their noise.

    `parts` are the kernels' terms, and then those with the identity. `noise` is by pair.
    """

    logdet: float

    def __init__(self, cells: Cells, parts: Sequence[Parts], noise: np.ndarray) -> None:
        self.cells, self.parts = cells, parts

    @abstractmethod
    def solve(self, columns: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def at_pairs(self) -> np.ndarray:
        """The entries of V⁻¹ at the cells' pairs."""

    @abstractmethod
    def traces(self, term: int) -> Slopes:
        """Of the sums, by pair of slots, of V⁻¹ ∘ K."""

    def explained(self, rows: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
        """Some lines × targets × targets: kᵀ·V⁻¹·k, for k their covariance with the cells.

        For each kernel, `rows` are those lines', and `targets` the covariance of slots × targets.
        """
        cells, found = self.cells, []
        terms = [(K.T[cells.line], C) for K, C in zip(rows, targets, strict=True)]
        for target in range(targets[0].shape[1]):
            solved = self.solve(np.sum([K * C[cells.slot, target, None] for K, C in terms], axis=0))
            found.append(sum((cells.by_slot @ (K * solved)).T @ C for K, C in terms))
        return np.stack(found, axis=1)

    def times(self, term: int, columns: np.ndarray) -> np.ndarray:
        return self.cells.times(term, columns)

    def projected_traces(self, term: int, half: np.ndarray) -> Slopes:
        """The same for P = V⁻¹ − half·halfᵀ."""
        return self.traces(term).minus(self.cells.taken(term, self.parts[term], half))
