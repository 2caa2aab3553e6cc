"""Records with their fixed effects and random factors, reduced to cells, in sparse matrices.

A cell is a set of one line's records that share every effect but those in the design W: a line in
an environment, a level of a factor that is nested in the lines, or simply a line. Deviations from
a cell's weighted mean then involve the residual variance alone.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import sparse

from krmmpy.runtime.errors import InputError
from krmmpy.runtime.linalg import Matrix, dense, least_squares
from krmmpy.solvers.terms import Term, incidence

_DENSE_SHARE = 0.25  # a design with more entries than this, as a surface has, is held dense


class PlotData:
    """`line`, `cell` and `group` number each record's; a group has one residual variance.

    `factors` are the terms that are indexed by neither lines nor cells. They join the fixed
    effects in W.
    """

    known_variance: np.ndarray | float = 0.0  # see `given`

    def __init__(
        self,
        y: np.ndarray,
        weights: np.ndarray,
        fixed: sparse.csr_array,
        line: np.ndarray,
        cell: np.ndarray,
        group: np.ndarray,
        factors: Sequence[Term] = (),
    ) -> None:
        self.weights, self.line, self.cell, self.group = weights, line, cell, group
        blocks = [fixed, *(factor.design for factor in factors)]
        stops = np.cumsum([block.shape[1] for block in blocks]).tolist()
        self.fixed, self.n_fixed, self.design = fixed, stops[0], _side_by_side(blocks)
        self.spans = dict(zip((f.name for f in factors), map(slice, stops, stops[1:]), strict=True))

        # Least squares goes first, so that neither a large mean nor large effects cost precision.
        self.start = least_squares(fixed, y, weights)
        self.y, self.residual_df = y - fixed @ self.start, len(y) - self.n_fixed
        squares = float(weights @ self.y**2)
        if squares <= 1e-26 * (weights @ y**2):
            raise InputError("The trait is constant once the fixed effects are taken out.")
        # The average record's residual variance, when σ²e = 1.
        self.noise = float(np.mean(1 / weights))
        self.variance = squares / self.residual_df * self.noise

        self.cell_weights, firsts = np.bincount(cell, weights), np.unique(cell, True)[1]
        self.cell_line, self.cell_group = line[firsts], group[firsts]
        self.averaging = incidence(cell, weights / self.cell_weights[cell]).T.tocsr()
        self.to_records = self.averaging.T.tocsr()
        self.cell_design = self.averaging @ self.design
        self.within_df = np.bincount(group) - np.bincount(self.cell_group)
        parts = [sparse.coo_array(self._within(g)) for g in range(len(self.within_df))]
        self._products = np.concatenate([part.data for part in parts])
        self._places = tuple(np.hstack([part.coords for part in parts]))
        self._groups = np.repeat(np.arange(len(parts)), [part.nnz for part in parts])

    def given(self, values: np.ndarray, variances: np.ndarray | float = 0.0) -> "PlotData":
        """The same, once a part of each line's effect is known, with these error variances."""
        rest = copy(self)
        rest.y, rest.known_variance = self.y - values[self.line], variances
        return rest

    def _within(self, group: int) -> Matrix:
        """The weighted products of W's deviations from its cell means, in one group."""
        shared = (self.cell_group == group) & (np.bincount(self.cell) > 1)
        records = shared[self.cell]
        rows, means = self.design[records], self.cell_design[shared]
        return (rows.T * self.weights[records]) @ rows - (
            means.T * self.cell_weights[shared]
        ) @ means

    def within_information(self, residual: np.ndarray) -> Matrix:
        """What the deviations say of W's effects, given each group's residual variance."""
        size = self.design.shape[1]
        entries = self._products / residual[self._groups]
        matrix = sparse.coo_array((entries, self._places), (size, size))
        return matrix.toarray() if isinstance(self.design, np.ndarray) else matrix.tocsr()

    def within_traces(self, covariance: np.ndarray) -> np.ndarray:
        """The trace of each group's products times a covariance of W's effects."""
        entries = self._products * covariance[self._places]
        return np.bincount(self._groups, entries, len(self.within_df))


def _side_by_side(blocks: list[Matrix]) -> Matrix:
    entries = sum(block.size for block in blocks)  # a sparse block counts what it stores
    whole = blocks[0].shape[0] * sum(block.shape[1] for block in blocks)
    if entries > _DENSE_SHARE * whole and entries > 10 * blocks[0].shape[0]:
        return np.hstack(list(map(dense, blocks)))
    return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr")
