"""Observations of several slots, and their reduction to cells at a given residual covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from krmmpy.data.fixed import check_effects_fit
from krmmpy.runtime.memory import check_memory
from krmmpy.solvers.multivariate.cells import Cells
from krmmpy.solvers.terms import incidence


@dataclass(frozen=True, eq=False)
class Factor:
    """A random factor. It has an effect for each level and slot, or with `slot` all 0, one."""

    level: np.ndarray
    slot: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.level.max()) + 1, int(self.slot.max()) + 1


def pairs_within(group: np.ndarray) -> np.ndarray:
    """2 × every ordered pair of positions with the same group, each position with itself too."""
    members = incidence(group)
    return np.array((members @ members.T).sorted_indices().tocoo().coords, int)


class Observations:
    """One row for each value. The errors of one `record` covary, as its slots' residuals do.

    `y` should be near 0 after the fixed effects, so that their size costs no precision.
    """

    def __init__(
        self,
        y: np.ndarray,
        weights: np.ndarray,
        fixed: sparse.csr_array,
        line: np.ndarray,
        slot: np.ndarray,
        record: np.ndarray,
        kernels: Sequence[np.ndarray],
        factors: Sequence[Factor],
    ) -> None:
        self.y, self.weights, self.line, self.slot, self.factors = y, weights, line, slot, factors
        n_lines, n_slots = len(kernels[0]), int(slot.max()) + 1
        keys, self.cell = np.unique(slot * n_lines + line, return_inverse=True)
        self.pairs = pairs_within(record)
        correlated = self.pairs.shape[1] > len(y)
        cell_pairs = pairs_within(keys % n_lines if correlated else np.arange(len(keys)))
        self.cells = Cells(keys % n_lines, keys // n_lines, n_slots, kernels, cell_pairs)
        self.incidence = incidence(self.cell)
        split = correlated and len(np.unique(record)) > n_lines  # a line's slots, over records
        self.replicated = len(keys) < len(y) or split
        self.pair_scales = np.prod(weights[self.pairs], axis=0) ** -0.5
        self.slot_weights = np.bincount(slot, weights) / np.bincount(slot)
        self.equal_noise = not self.replicated and np.allclose(
            weights, self.slot_weights[slot], 1e-12, 0
        )

        blocks = [fixed, *map(_effects, factors)]
        stops = np.cumsum([block.shape[1] for block in blocks]).tolist()
        check_effects_fit(stops[-1])
        job = f"Solving for {stops[-1]:,} effects on {len(y):,} values"
        check_memory(40.0 * len(y) * stops[-1], job, "Fit fewer factors, or one trait at a time.")
        self.n_fixed, self.design = stops[0], sparse.hstack(blocks, "csr")
        self.spans = list(map(slice, stops, stops[1:]))
        if correlated:
            seen = np.zeros((record.max() + 1, n_slots), bool)
            seen[record, slot] = True
            self._patterns, pattern = np.unique(seen, axis=0, return_inverse=True)
            self._pattern, self._counts = pattern[record], np.bincount(pattern)

    def reduced(self, residual: np.ndarray) -> "Reduction":
        return Reduction(self, residual)

    def precisions(self, residual: np.ndarray) -> tuple[np.ndarray, float]:
        """R⁻¹ at the pairs, and log|R|."""
        if self.pairs.shape[1] == len(self.y):
            entries = self.weights / residual.diagonal()[self.slot]
            return entries, -float(np.log(entries).sum())
        both = self._patterns[:, None] & self._patterns[:, :, None]
        inverses, logdets = invert_blocks(np.where(both, residual, 0))
        entries = inverses[self._pattern[self.pairs[0]], *self.slot[self.pairs]] / self.pair_scales
        return entries, float(self._counts @ logdets - np.log(self.weights).sum())


def invert_blocks(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses and log-determinants of matrices in which absent slots are rows of zeros."""
    absent = np.einsum("bss->bs", blocks) == 0
    filled = blocks + absent[:, None] * np.eye(blocks.shape[1])
    logdets = 2 * np.log(np.einsum("bss->bs", np.linalg.cholesky(filled))).sum(axis=1)
    return np.linalg.inv(filled) * ~absent[:, None], logdets


def _effects(factor: Factor) -> sparse.csr_array:
    count, slots = len(factor.level), factor.shape[1]
    places = np.ones(count), factor.level * slots + factor.slot, np.arange(count + 1)
    return sparse.csr_array(places, (count, factor.shape[0] * slots))


class Reduction:
    """The cells' generalised least squares means are `averaging`·y, with error covariance N.

    For the observations, V⁻¹ = `within` + averagingᵀ·(the cells' V⁻¹)·averaging.
    """

    def __init__(self, data: Observations, residual: np.ndarray) -> None:
        cells, self._data = data.cells, data
        if not data.replicated:  # each observation is a cell
            scales = data.weights[np.argsort(data.cell)][cells.pairs].prod(axis=0) ** -0.5
            self.noise, self.logdet = residual[*cells.slot[cells.pairs]] * scales, 0.0
            self.averaging = data.incidence.T.tocsr()
            return
        self._entries, self.logdet = data.precisions(residual)
        self._precision = sparse.csr_array((self._entries, data.pairs))
        pooled = data.incidence.T @ self._precision
        self._information = (pooled @ data.incidence).tocsr()[*cells.pairs]
        if cells.pairs.shape[1] == len(cells.line):
            self.noise, logdets = 1 / self._information, np.log(self._information)
        else:
            places = cells.line[cells.pairs[0]], *cells.slot[cells.pairs]
            blocks = np.zeros((cells.n_lines, cells.n_slots, cells.n_slots))
            blocks[places] = self._information
            inverses, logdets = invert_blocks(blocks)
            self.noise = inverses[places]
        self.logdet += logdets.sum()
        self.averaging = sparse.csr_array((self.noise, cells.pairs)) @ pooled

    def within(self, columns: np.ndarray, means: np.ndarray) -> np.ndarray | float:
        """The part of V⁻¹·columns that compares a cell's observations, given the cell means."""
        return (
            self._precision @ (columns - means[self._data.cell]) if self._data.replicated else 0.0
        )

    def at_pairs(self, of_cells: np.ndarray) -> np.ndarray:
        """V⁻¹ at the observations' pairs, from the cells' V⁻¹ at theirs."""
        data, pairs = self._data, self._data.cells.pairs
        if not data.replicated:
            return sparse.csr_array((of_cells, pairs))[*data.cell[data.pairs]]
        to_records = self.averaging.T.tocsr()
        taken = to_records @ sparse.csr_array((self._information - of_cells, pairs))
        return self._entries - taken[data.pairs[0]].multiply(to_records[data.pairs[1]]).sum(axis=1)
