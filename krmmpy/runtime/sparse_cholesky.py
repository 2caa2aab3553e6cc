"""Sparse Cholesky factors by CHOLMOD, and their inverses' entries on the factor's pattern.

The last rows of a factor, such as the sires' and herds', fill in almost wholly. That *core* is
inverted by LAPACK, and the other entries follow from it by the recurrence of Takahashi (1973).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from krmmpy.runtime.compiled import jit, strict
from krmmpy.runtime.errors import require
from krmmpy.runtime.memory import check_memory, free_memory

if TYPE_CHECKING:
    import cvxopt

HAS_CHOLMOD = find_spec("cvxopt") is not None  # some systems have no wheel of it
_FACTOR_BYTES, _MATRIX_BYTES = 64, 110  # at the peak, for each entry in a lower triangle
_DENSE_SPEED = 40  # how many of LAPACK's operations take the time of one step of the recurrence
_SHORT_COLUMN = 128


class Pattern:
    """The entries that some symmetric matrices may have, in an order that keeps their factors thin.

    `instead` says what the user can do if those do not fit in memory.
    """

    def __init__(self, matrix: sparse.sparray, instead: str = "Fit fewer factors.") -> None:
        amd = require("cvxopt.amd", "Solving sparse equations", "sparse")
        self.size = size = matrix.shape[0]
        entries, job = sparse.tril(matrix).tocoo(), f"Solving {size:,} sparse equations"
        check_memory(_MATRIX_BYTES * entries.nnz, job, instead)
        self._reorder(entries, np.argsort(np.bincount(np.concatenate(entries.coords))))
        self._reorder(entries, self.order[np.array(amd.order(self._template())).ravel()])
        rows, free = self._lower.tocsr(), free_memory()
        counts, largest = _column_counts(rows.indptr, rows.indices, 2 * free // _FACTOR_BYTES)
        in_core = _core(counts, largest)
        self.first_of_core = size - int(in_core.sum())
        self.operations = float(counts @ counts.astype(float))
        needed = _FACTOR_BYTES * counts.sum() + _MATRIX_BYTES * entries.nnz + 8 * in_core.sum() ** 2
        check_memory(needed, job, instead, free)
        self._reorder(entries, self.order[np.argsort(in_core, kind="stable")])
        self._matrix = self._template()

    def _reorder(self, entries: sparse.coo_array, order: np.ndarray) -> None:
        self.order, self.place = order, np.argsort(order)
        places = np.sort(self.place[np.array(entries.coords)], axis=0)[::-1]
        self._lower = sparse.csc_array((np.ones(entries.nnz), places), entries.shape)

    def _template(self) -> "cvxopt.spmatrix":
        entries = self._lower.tocoo()
        return _ones(entries.row, entries.col, self.size)

    def factorise(self, matrix: sparse.sparray) -> "Factor":
        """Raises LinAlgError unless the matrix is positive definite."""
        import cvxopt
        from cvxopt import cholmod

        rows, lower = sparse.csr_array(matrix), self._lower
        values = np.zeros(lower.nnz)
        given = rows.indptr, rows.indices, rows.data
        _scatter(*given, self.order, self.place, lower.indptr, lower.indices, values)
        self._matrix.V = cvxopt.matrix(values)
        with _in_given_order():
            factor = cholmod.symbolic(self._matrix, p=cvxopt.matrix(np.arange(self.size)))
            try:
                cholmod.numeric(self._matrix, factor)
            except ArithmeticError as error:
                raise np.linalg.LinAlgError("The equations are not positive definite.") from error
            root = cholmod.getfactor(factor)
        del factor
        return Factor(self, *(np.asarray(part).ravel() for part in root.CCS))


def _ones(rows: np.ndarray, columns: np.ndarray, size: int) -> "cvxopt.spmatrix":
    """cvxopt takes the square of a column's length to build it, but adds matrices quickly."""
    import cvxopt

    lengths = np.bincount(columns).astype(float)
    if lengths @ lengths > _SHORT_COLUMN * (len(rows) + size):
        return _ones(rows[::2], columns[::2], size) + _ones(rows[1::2], columns[1::2], size)
    places = (cvxopt.matrix(axis.astype(np.int64)) for axis in (rows, columns))
    return cvxopt.spmatrix(1.0, *places, (size, size))


@contextmanager
def _in_given_order() -> Iterator[None]:
    from cvxopt.cholmod import options

    earlier = dict(options)
    options.update(nmethods=1, postorder=False, supernodal=2)
    try:
        yield
    finally:
        options.clear()
        options.update(earlier)


def _core(counts: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """The columns that are quickest to invert densely. With each, its tree's later ones belong."""
    order = np.argsort(largest, kind="stable")
    sizes = len(counts) - np.arange(len(counts), dtype=float)
    steps = counts[order].astype(float) ** 2
    return np.argsort(order) >= np.argmin(steps.cumsum() - steps + sizes**3 / _DENSE_SPEED)


class Factor:
    """L, by columns with their diagonal entries first, where L·Lᵀ is the reordered matrix C."""

    def __init__(
        self, pattern: Pattern, starts: np.ndarray, rows: np.ndarray, values: np.ndarray
    ) -> None:
        self._pattern, self._root = pattern, (starts, rows, values)
        self.logdet = 2 * float(np.log(values[starts[:-1]]).sum())

    def solve(self, columns: np.ndarray) -> np.ndarray:
        solved = np.array(columns[self._pattern.order].T, float, order="C", ndmin=2)
        for column in solved:
            _solve(*self._root, column)
        return solved.T[self._pattern.place].reshape(columns.shape)

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """C⁻¹ on the pattern of the columns before the core, and in the core's lower triangle."""
        (starts, rows, values), first = self._root, self._pattern.first_of_core
        core = np.zeros((self._pattern.size - first,) * 2)  # a row for each column of L
        _fill_core(starts, rows, values, core)
        core = lapack.dpotri(core.T, lower=True, overwrite_c=True)[0].T
        return _takahashi(starts, rows, values, core), core

    def inverse_times(self, design: sparse.csr_array) -> np.ndarray:
        """design·C⁻¹ at the design's own entries. Those of one row must meet in the pattern."""
        columns = self._pattern.place[design.indices]
        return _products(design.indptr, columns, design.data, *self._root[:2], *self._inverse)

    def variances(self, design: sparse.csr_array) -> np.ndarray:
        """The diagonal of design·C⁻¹·designᵀ."""
        entries = self.inverse_times(design) * design.data
        return sparse.csr_array((entries, design.indices, design.indptr), design.shape).sum(axis=1)


@jit
def _column_counts(
    starts: np.ndarray, columns: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The entries in each column of L, from C's lower rows, and the largest among its descendants.

    Row i of L has the columns on the elimination tree's paths from row i of C up to i. The counting
    stops once it has passed `most`.
    """
    size = len(starts) - 1
    parent, seen, counts = np.full(size, -1), np.arange(size), np.ones(size, np.int64)
    for i in range(size):
        for k in range(starts[i], starts[i + 1]):
            j = int(columns[k])
            while seen[j] != i:
                seen[j], counts[j], most = i, counts[j] + 1, most - 1
                parent[j] = i if parent[j] < 0 else parent[j]
                j = parent[j]
        if most < 0:
            break
    largest = counts.copy()
    for j in range(size):
        if parent[j] >= 0:
            largest[parent[j]] = max(largest[parent[j]], largest[j])
    return counts, largest


@jit
def _scatter(
    starts: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    order: np.ndarray,
    place: np.ndarray,
    own_starts: np.ndarray,
    own_rows: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add a symmetric matrix's entries to the `values` of the reordered lower triangle."""
    slots = np.full(len(order), -1)
    for j in range(len(order)):
        source = order[j]
        for k in range(own_starts[j], own_starts[j + 1]):
            slots[own_rows[k]] = k
        for k in range(starts[source], starts[source + 1]):
            i = place[columns[k]]
            if i >= j and entries[k] != 0:
                if slots[i] < own_starts[j]:
                    raise ValueError("The matrix has an entry outside its pattern.")
                values[slots[i]] += entries[k]


@jit
def _solve(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, x: np.ndarray) -> None:
    for j in range(len(x)):
        x[j] = own = x[j] / values[starts[j]]
        for k in range(starts[j] + 1, starts[j + 1]):
            x[rows[k]] -= values[k] * own
    for j in range(len(x) - 1, -1, -1):
        own = x[j]
        for k in range(starts[j] + 1, starts[j + 1]):
            own -= values[k] * x[rows[k]]
        x[j] = own / values[starts[j]]


@jit
def _fill_core(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, core: np.ndarray) -> None:
    first = len(starts) - 1 - len(core)
    for j in range(first, len(starts) - 1):
        for k in range(starts[j], starts[j + 1]):
            core[j - first, rows[k] - first] = values[k]


@jit
def _takahashi(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, core: np.ndarray
) -> np.ndarray:
    """With l = column j of L below its diagonal d, C⁻¹ there is −C⁻¹·l / d, from later columns."""
    first = len(starts) - 1 - len(core)
    inverse = np.zeros(starts[first])
    for j in range(first - 1, -1, -1):
        top, stop = starts[j], starts[j + 1]
        for a in range(top + 1, stop):
            i, weight, total = rows[a], values[a], 0.0
            if i >= first:
                later, own = core[i - first], core[i - first, i - first]
                for b in range(a + 1, stop):
                    entry = later[rows[b] - first]
                    total += entry * values[b]
                    inverse[b] += entry * weight
            else:
                k, own = starts[i], inverse[starts[i]]
                for b in range(a + 1, stop):
                    while k < starts[i + 1] - 1 and rows[k] < rows[b]:
                        k += 1
                    total += inverse[k] * values[b]
                    inverse[b] += inverse[k] * weight
            inverse[a] += total + own * weight
        total = 1 / values[top]
        for a in range(top + 1, stop):
            inverse[a] /= -values[top]
            total -= inverse[a] * values[a]
        inverse[top] = total / values[top]
    return inverse


@strict
def _products(
    own_starts: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    inverse: np.ndarray,
    core: np.ndarray,
) -> np.ndarray:
    first, products = len(starts) - 1 - len(core), np.zeros(len(entries))
    for row in range(len(own_starts) - 1):
        for a in range(own_starts[row], own_starts[row + 1]):
            for b in range(own_starts[row], a + 1):
                j, i = min(columns[a], columns[b]), max(columns[a], columns[b])
                if j >= first:
                    entry = core[j - first, i - first]
                else:
                    k, last = starts[j], starts[j + 1] - 1
                    while k < last:
                        middle = (k + last) // 2
                        k, last = (middle + 1, last) if rows[middle] < i else (k, middle)
                    if rows[k] != i:
                        raise ValueError("The inverse is wanted outside its pattern.")
                    entry = inverse[k]
                products[a] += entry * entries[b]
                products[b] += entry * entries[a] * (a != b)
    return products
