"""The additive relationships A of a pedigree, without forming them.

A = T·D·Tᵀ, where T passes half of a value on to each offspring, and D is the diagonal variance of
Mendelian sampling. So a product with A is a pass up the pedigree and a pass down (Colleau 2002),
and A⁻¹ has a few entries for each individual (Henderson 1976).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from krmmpy.runtime import progress
from krmmpy.runtime.compiled import jit, spans

# One pass down the pedigree and one pass up give this many columns of A.
_COLUMNS = 32
_LEAST_SAMPLING = 1e-6  # a selfed inbred line is a copy of its parent, which makes A singular


@dataclass(frozen=True, eq=False)
class Descent:
    """Parents come first. An unknown one is −1: a spare last entry, at 0, of the working arrays."""

    sire: np.ndarray
    dam: np.ndarray
    diagonal: np.ndarray  # of A
    sampling: np.ndarray  # D

    def __post_init__(self) -> None:
        parents, own = np.array([self.sire, self.dam]), np.arange(len(self.sampling))
        if self.diagonal.shape != own.shape or not ((parents >= -1) & (parents < own)).all():
            raise ValueError("The pedigree is out of order.")

    @classmethod
    def of(cls, sire: np.ndarray, dam: np.ndarray, ploidy: int, inbred: bool) -> "Descent":
        state, young = np.zeros((3, len(sire) + 1)), np.argsort(sire, kind="stable")
        starts = np.searchsorted(sire[young], np.arange(len(sire) + 1))
        with progress.task("Tracing the pedigree", len(sire)) as advance:
            for span in spans(len(sire), 5000):
                _trace(sire, dam, young, starts, span.start, span.stop, ploidy, inbred, state)
                advance(span.stop - span.start)
        return cls(sire, dam, state[0, :-1], state[1, :-1])

    def __len__(self) -> int:
        return len(self.sire)

    def with_founders(self, count: int) -> "Descent":
        """That many more individuals, last, who are related to nobody."""
        parents = (np.r_[own, np.full(count, -1)] for own in (self.sire, self.dam))
        variances = (np.r_[own, np.full(count, own[0])] for own in (self.diagonal, self.sampling))
        return Descent(*parents, *variances)

    def pruned(self, wanted: np.ndarray) -> "tuple[Descent, np.ndarray]":
        """These individuals and their ancestors; and everyone's place among them, or −1."""
        kept = np.zeros(len(self) + 1, bool)
        kept[wanted] = True
        _add_ancestors(self.sire, self.dam, kept, len(self) - 1)
        kept = np.flatnonzero(kept[:-1])
        place = np.full(len(self) + 1, -1)
        place[kept] = np.arange(len(kept))
        parents = place[self.sire[kept]], place[self.dam[kept]]
        return Descent(*parents, self.diagonal[kept], self.sampling[kept]), place[:-1]

    def times(self, columns: np.ndarray) -> np.ndarray:
        values = np.zeros((len(self) + 1, columns.shape[1]))
        values[:-1] = columns
        _multiply(self.sire, self.dam, self.sampling, values)
        return values[:-1]

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """That part of A."""
        if len(columns) > len(rows):
            return np.ascontiguousarray(self.between(columns, rows).T)
        own, place = self.pruned(np.r_[rows, columns])
        matrix, values = np.empty((len(rows), len(columns))), np.empty((len(own) + 1, _COLUMNS))
        with progress.task("Relating the lines", len(columns)) as advance:
            for span in spans(len(columns), _COLUMNS):
                values[:], count = 0, span.stop - span.start
                values[place[columns[span]], np.arange(count)] = 1
                _multiply(own.sire, own.dam, own.sampling, values)
                matrix[:, span] = values[place[rows], :count]
                advance(count)
        return matrix

    @cached_property
    def regular(self) -> "Descent":
        """All but the same, with an inverse."""
        return replace(self, sampling=self.sampling.clip(_LEAST_SAMPLING))

    def inverse(self) -> sparse.csr_array:
        own, parents = np.arange(len(self)), np.r_[self.sire, self.dam]
        places = np.tile(own, 2)[parents >= 0], parents[parents >= 0]
        halves = sparse.csr_array((np.full(len(places[0]), 0.5), places), (len(own),) * 2)
        deviations = sparse.eye_array(len(own)) - halves  # T⁻¹
        return sparse.csr_array((deviations.T / self.regular.sampling) @ deviations)


@jit
def _add_ancestors(sire: np.ndarray, dam: np.ndarray, marked: np.ndarray, last: int) -> None:
    for i in range(last, -1, -1):
        if marked[i]:
            marked[sire[i]] = marked[dam[i]] = True


@jit
def _multiply(sire: np.ndarray, dam: np.ndarray, sampling: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(sire) - 1, -1, -1):
        for parent in (sire[i], dam[i]):
            for k in range(values.shape[1]):
                values[parent, k] += values[i, k] / 2
    values[-1] = 0
    for i in range(len(sire)):
        father, mother = sire[i], dam[i]
        for k in range(values.shape[1]):
            values[i, k] = sampling[i] * values[i, k] + (values[father, k] + values[mother, k]) / 2


@jit
def _trace(
    sire: np.ndarray,
    dam: np.ndarray,
    young: np.ndarray,
    starts: np.ndarray,
    start: int,
    stop: int,
    ploidy: int,
    inbred: bool,
    state: np.ndarray,
) -> None:
    """Find the diagonals of A and D for individuals start to stop. `young` is sorted by sire.

    A's diagonal is 1 + (ploidy − 1)·F. A polyploid's gamete holds several alleles, so it passes on
    part of its inbreeding (Kerr et al. 2012). A sire's column of A is taken among the ancestors of
    himself and his mates, and gives the relationship between the parents of all his offspring.
    """
    diagonal, sampling, between_parents = state[0], state[1], state[2]
    values, marked = np.zeros(len(sire) + 1), np.zeros(len(sire) + 1, np.bool_)
    passed_on = (ploidy - 2) / (4 * (ploidy - 1))
    for i in range(start, stop):
        parents = diagonal[sire[i]] + diagonal[dam[i]]
        excess = parents - (sire[i] >= 0) - (dam[i] >= 0)
        diagonal[i] = ploidy if inbred else 1 + between_parents[i] / 2 + passed_on * excess
        sampling[i] = diagonal[i] - (parents + 2 * between_parents[i]) / 4
        if starts[i] == starts[i + 1]:
            continue
        last, values[i], marked[i] = i, 1.0, True
        for k in range(starts[i], starts[i + 1]):
            marked[dam[young[k]]], last = True, max(last, dam[young[k]])
        for j in range(last, -1, -1):
            if marked[j]:
                marked[sire[j]] = marked[dam[j]] = True
                values[sire[j]] += values[j] / 2
                values[dam[j]] += values[j] / 2
        values[-1] = 0
        for j in range(last + 1):
            if marked[j]:
                values[j] = sampling[j] * values[j] + (values[sire[j]] + values[dam[j]]) / 2
        for k in range(starts[i], starts[i + 1]):
            between_parents[young[k]] = values[dam[young[k]]]
        values[: last + 1], marked[: last + 1] = 0, False
