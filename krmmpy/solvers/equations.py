"""The mixed-model equations of plot data at one set of variances, and REML's derivatives there.

y = W·b + the effects of lines and cells + e. W holds the fixed effects and the random factors,
whose prior precisions make the diagonal Φ. With V the covariance of the rest, C = Wᵀ·V⁻¹·W + Φ, and

    P = V⁻¹ − V⁻¹·W·C⁻¹·Wᵀ·V⁻¹,    log L = −½ (log|V| + log|C| − log|Φ| + yᵀ·P·y).

For a variance θ with ∂Var(y)/∂θ = D, the score is ½ (yᵀ·P·D·P·y − tr P·D), and the average
information is ½ (D·P·y)ᵀ·P·(D·P·y).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from krmmpy.data.fixed import check_effects_fit
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.linalg import (
    Matrix,
    definite_factor,
    dense,
    mirror_lower,
    multiply,
    solve_lower,
    squared_rows,
)
from krmmpy.solvers.cells import IndependentCells, LineCells
from krmmpy.solvers.conditioning import MeanErrors
from krmmpy.solvers.plot_data import PlotData
from krmmpy.solvers.terms import Independent, Related, Term, diagonal


class Equations:
    """`variances` are the terms', and then the groups' residual ones.

    Raises LinAlgError if a covariance is not positive definite.
    """

    def __init__(
        self,
        data: PlotData,
        terms: Sequence[Term],
        variances: np.ndarray,
    ) -> None:
        check_effects_fit(data.design.shape[1])
        self.data, self.terms, self.variances = data, terms, variances
        self.residual = variances[len(terms) :]
        self.cells = cells = self._cell_covariance()
        prior = np.zeros(data.design.shape[1])
        for term, variance in zip(terms, variances, strict=False):
            prior[data.spans.get(term.name, slice(0))] = 1 / variance
        self._information = data.within_information(self.residual) + diagonal(prior)

        self._means = cells.line_means(data.cell_design)
        self._by_line = multiply(cells.line_precision, self._means)
        self._deviations = None
        if data.cell is not data.line:
            self._deviations = cells.deviations(data.cell_design, self._means)
            self._information = self._information + data.cell_design.T @ self._deviations
        between = multiply(self._means.T, self._by_line)
        self._root = definite_factor(dense(between + self._information))

        y = data.y
        half = solve_lower(self._root, data.design.T @ self._solve(y[:, None])[:, 0])
        self.effects = solve_lower(self._root, half, True)
        self.errors = y - data.design @ self.effects
        self.solved = self._solve(self.errors[:, None])[:, 0]  # P·y
        logdet = cells.logdet + data.within_df @ np.log(self.residual)
        logdet += 2 * np.log(self._root.diagonal()).sum() - np.log(prior[data.n_fixed :]).sum()
        self.log_likelihood = -(logdet + self.errors @ self.solved + prior @ self.effects**2) / 2

    def _cell_covariance(self) -> IndependentCells:
        data, kernels = self.data, []
        own = data.known_variance
        noise = self.residual[data.cell_group] / data.cell_weights
        for term, variance in zip(self.terms, self.variances, strict=False):
            match term.covariance:
                case Related(kernel):
                    kernels.append((variance, kernel))
                case Independent(sizes) if term.index is data.line:
                    own = own + variance * sizes
                case Independent(sizes) if term.index is data.cell:
                    noise = noise + variance * sizes
        kind = LineCells if data.cell is data.line else IndependentCells
        return kind(data.cell_line, noise, kernels, own)

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        """V⁻¹ · columns, for columns with a row for each record."""
        data = self.data
        means = data.averaging @ columns
        precisions = data.weights / self.residual[data.group]
        within = (columns - means[data.cell]) * precisions[:, None]
        return within + data.to_records @ self.cells.solve(means)

    @property
    def coefficients(self) -> np.ndarray:
        return self.data.start + self.effects[: self.data.n_fixed]

    def predicted(self, k: int) -> np.ndarray:
        """The best linear unbiased predictions of term k's effects."""
        term = self.terms[k]
        return self.variances[k] * term.covariance.derivative(term.totals(self.solved))[:, 0]

    @property
    def line_dual(self) -> np.ndarray:
        """Zᵀ·P·y for the lines. A kernel's effects are its variance × the kernel × this."""
        return np.bincount(self.data.line, self.solved)

    def line_means(self) -> np.ndarray:
        """Of the records less W·b."""
        return self.cells.line_means(self.data.averaging @ self.errors[:, None])[:, 0]

    def line_errors(self, own: float) -> MeanErrors:
        """All that line means hold besides the kernels' effects; `own` is the line variance."""
        noise = self.cells.pooled_noise.diagonal() + own
        return MeanErrors(noise, self._means, self._information)

    def line_precisions(self, held: np.ndarray) -> np.ndarray:
        """The diagonal of Zᵀ·P·Z for the lines, if the `held` effects of W were known."""
        free = np.delete(np.arange(len(self._root)), held)
        if not free.size:
            return self.cells.line_precision.diagonal()
        whole = multiply(self._means.T, self._by_line) + self._information
        root = definite_factor(dense(whole)[np.ix_(free, free)])
        inverse = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
        return self.cells.line_precision.diagonal() - _forms(self._by_line[:, free], inverse)

    def error_variances(self, rows: np.ndarray) -> np.ndarray:
        """Of these combinations of W's effects."""
        return squared_rows(solve_lower(self._root, rows.T).T)

    def standardised_residuals(self) -> np.ndarray:
        """P·y over its standard deviation; 0 for a record that its own effects fit exactly."""
        data = self.data
        precisions = data.weights / self.residual[data.group]
        shares = data.weights / data.cell_weights[data.cell]
        of_cells = self.cells.inverse_diagonal[data.cell]
        taken = self.error_variances(self._solve(dense(data.design)))
        variances = precisions * (1 - shares) + shares**2 * of_cells - taken
        return self.solved / np.sqrt(np.where(variances > 1e-8 * precisions, variances, np.inf))

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and the average information."""
        data, solved = self.data, self.solved
        working = np.zeros((len(solved), len(self.variances)))
        for k, term in enumerate(self.terms):
            working[:, k] = term.at_records(term.covariance.derivative(term.totals(solved))[:, 0])
        working[np.arange(len(solved)), len(self.terms) + data.group] = solved / data.weights
        images = self._solve(working)
        half = solve_lower(self._root, data.design.T @ images)
        information = multiply(working.T, images) - half.T @ half
        return (np.einsum("i,ik->k", solved, working) - self.traces) / 2, information / 2

    @cached_property
    def traces(self) -> np.ndarray:
        """tr P·D for each variance."""
        data, cells, by_line = self.data, self.cells, self._by_line
        inverse = lapack.dtrtri(self._root, lower=True)[0]
        of_lines = cells.line_precision.diagonal() - _forms(by_line, inverse)
        of_cells = of_lines
        if self._deviations is not None:
            by_cell = self._deviations + cells.to_cells(by_line)
            of_cells = cells.inverse_diagonal - _forms(by_cell, inverse)

        traces, implied = np.zeros(len(self.variances)), self._implied_term()
        for k, (term, variance) in enumerate(zip(self.terms, self.variances, strict=False)):
            match term.covariance:
                case _ if k == implied:
                    continue
                case Related(kernel):
                    whole = np.einsum("ij,ij->", dense(cells.line_precision).T, kernel)
                    traces[k] = whole - _taken(term, _half(by_line, inverse))
                case Independent(sizes) if term.name not in data.spans:
                    traces[k] = np.sum(sizes * (of_lines if term.index is data.line else of_cells))
                case _:
                    errors = squared_rows(inverse[:, data.spans[term.name]].T)
                    traces[k] = np.sum(1 - errors / variance) / variance
        residual = np.bincount(data.cell_group, of_cells / data.cell_weights)
        if data.within_df.any():
            taken = data.within_traces(mirror_lower(lapack.dlauum(inverse, True, True)[0]))
            residual += (data.within_df - taken / self.residual) / self.residual
        traces[len(self.terms) :] = residual
        if implied is not None:
            traces[implied] = (data.residual_df - traces @ self.variances) / self.variances[implied]
        return traces

    def _implied_term(self) -> int | None:
        """The kernel whose costly trace can be had from Σ θ·tr P·D = the degrees of freedom."""
        shares = [
            variance * term.covariance.kernel_variance * isinstance(term.covariance, Related)
            for term, variance in zip(self.terms, self.variances, strict=False)
        ]
        if max(shares, default=0) < 1e-3 * self.data.variance:  # dividing would magnify rounding
            return None
        return int(np.argmax(shares))


def _half(rows: Matrix, inverse: np.ndarray) -> np.ndarray:
    """rows · L⁻ᵀ, given L⁻¹ for C = L·Lᵀ."""
    if isinstance(rows, np.ndarray):
        return blas.dtrmm(1, inverse, rows, side=1, lower=True, trans_a=True)
    return rows @ np.ascontiguousarray(inverse.T)


def _forms(rows: Matrix, inverse: np.ndarray) -> np.ndarray:
    """The diagonal of rows · C⁻¹ · rowsᵀ, in bounded memory."""
    batches = spans(rows.shape[0], 2**24 // len(inverse))
    return np.concatenate([squared_rows(_half(rows[batch], inverse)) for batch in batches])


def _taken(term: Term, half: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", half, term.covariance.derivative(half)))
