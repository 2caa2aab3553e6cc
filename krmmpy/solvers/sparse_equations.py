"""REML on Henderson's equations with every effect in them, for terms with sparse precisions.

y = W·b + e, with R the diagonal covariance of e, and Φ the prior precision of b: K⁻¹ / θ for each
term. Then C = Wᵀ·R⁻¹·W + Φ is sparse, and P = R⁻¹ − R⁻¹·W·C⁻¹·Wᵀ·R⁻¹. For a term with the design Z,
θ·tr P·D is the sum of R⁻¹·Z ∘ W·C⁻¹, which needs C⁻¹ only where C has entries.

A maternal genetic effect is m = β·a + m′, with a the dam's direct effect and m′ independent of it.
So β is part of a's design, and any β gives a valid covariance of a and m.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from krmmpy.kernels.single_step import Relationships
from krmmpy.runtime.sparse_cholesky import Pattern
from krmmpy.solvers.average_information import (
    FLOOR,
    Optimum,
    maximise,
    tolerance_at,
    units_and_start,
)
from krmmpy.solvers.plot_data import PlotData
from krmmpy.solvers.priors import Prior
from krmmpy.solvers.terms import Term, diagonal

TOO_LARGE = (
    "Leave the oldest generations or records out of the files, or genotypes that are not needed, "
    "or a --random or --maternal term."
)
# Beside its factorisation, a step costs about this many dense operations for each equation.
_STEP_COST = 3000


@dataclass(frozen=True, eq=False)
class Inherited:
    """Effects of a pedigree's members. A term's levels are all of them, with records or not."""

    relationships: Relationships
    kernel_variance: float

    def derivative(self, columns: np.ndarray) -> np.ndarray:
        return self.relationships.times(columns)


def _design(term: Term, index: np.ndarray | None = None) -> sparse.csr_array:
    if not isinstance(term.covariance, Inherited):
        return sparse.csr_array(term.design)
    return picking(term.index if index is None else index, len(term.covariance.relationships))


def picking(index: np.ndarray, size: int) -> sparse.csr_array:
    rows = np.arange(len(index) + 1)
    return sparse.csr_array((np.ones(len(index)), index, rows), (len(index), size))


class SparseModel:
    """What all steps share. `dams` gives each record's dam among the first term's levels.

    The parameters are β if there are dams, the terms' variances, and the groups' residual ones.
    """

    def __init__(
        self, data: PlotData, terms: Sequence[Term], dams: np.ndarray | None = None
    ) -> None:
        self.data, self.terms, self.n_slopes = data, terms, int(dams is not None)
        self.designs = [data.fixed, *map(_design, terms)]
        self.stops = np.cumsum([design.shape[1] for design in self.designs])
        self.dams = None if dams is None else _design(terms[0], dams)
        self.precisions = [
            term.covariance.relationships.precision
            if isinstance(term.covariance, Inherited)
            else diagonal(np.ones(design.shape[1]))
            for term, design in zip(terms, self.designs[1:], strict=True)
        ]
        # The dams' entries stand in a block of their own, which `design` folds into the first term.
        self.entries = sparse.hstack([*self.designs, *[self.dams] * self.n_slopes], "csr")
        self.block = np.searchsorted(self.stops, self.entries.indices, "right")
        self.record = np.arange(len(data.y)).repeat(np.diff(self.entries.indptr))
        whole = abs(self.design(1.0).copy())
        self.pattern = Pattern(whole.T @ whole + abs(self.prior(np.ones(len(terms)))), TOO_LARGE)

    def design(self, slope: float) -> sparse.csr_array:
        """W, with its entries in the order of `entries`."""
        entries, of_dams = self.entries, self.block == len(self.stops)
        columns = entries.indices - of_dams * (self.stops[-1] - self.stops[0])
        values = np.where(of_dams, slope, entries.data)
        return sparse.csr_array(
            (values, columns, entries.indptr), (len(self.data.y), self.stops[-1])
        )

    def prior(self, variances: np.ndarray) -> sparse.csr_array:
        unit = self._unit_prior
        sizes = np.diff(unit.indptr[self.stops])
        values = unit.data / variances[: len(sizes)].repeat(sizes)
        return sparse.csr_array((values, unit.indices, unit.indptr), unit.shape)

    @cached_property
    def _unit_prior(self) -> sparse.csr_array:
        flat = sparse.csr_array((self.data.n_fixed,) * 2)
        return sparse.block_diag([flat, *self.precisions], "csr")


def fit_sparse(
    model: SparseModel, start: np.ndarray | None, priors: Sequence[Prior]
) -> "Optimum[SparseEquations]":
    """`start` holds variances; β starts at 0."""
    (units, even), slopes = units_and_start(model.data, model.terms), np.ones(model.n_slopes)
    return maximise(
        partial(SparseEquations, model),
        np.r_[0 * slopes, even if start is None else start],
        np.r_[slopes, units],
        np.r_[-np.inf * slopes, np.full(len(units), FLOOR)],
        priors,
        tolerance_at(model.pattern.operations + _STEP_COST * model.pattern.size),
    )


class SparseEquations:
    """The likelihood leaves out the constant log|K| of each term."""

    def __init__(self, model: SparseModel, parameters: np.ndarray) -> None:
        self.model, self.terms, data = model, model.terms, model.data
        self.slope = parameters[: model.n_slopes].sum()
        self.variances = parameters[model.n_slopes :]
        self.residual = self.variances[len(self.terms) :]
        self.precisions = data.weights / self.residual[data.group]  # R⁻¹
        self.design, self.prior = model.design(self.slope), model.prior(self.variances)
        self._weighted = (diagonal(self.precisions) @ self.design).T.tocsr()
        self._factor = model.pattern.factorise(self._weighted @ self.design + self.prior)
        self.effects = self._factor.solve(self._weighted @ data.y)
        errors = data.y - self.design @ self.effects
        self.solved = self.precisions * errors  # P·y
        logdet = self._factor.logdet - np.log(self.precisions).sum()
        logdet += np.diff(model.stops) @ np.log(self.variances[: len(self.terms)])
        squares = errors @ self.solved + self.effects @ (self.prior @ self.effects)
        self.log_likelihood = -(logdet + squares) / 2

    @property
    def coefficients(self) -> np.ndarray:
        return self.model.data.start + self.effects[: self.model.stops[0]]

    def predicted(self, k: int) -> np.ndarray:
        """The best linear unbiased predictions of term k's effects."""
        return self.effects[self.model.stops[k] : self.model.stops[k + 1]]

    @cached_property
    def leverages(self) -> np.ndarray:
        """Records × blocks of `entries`: the sums of R⁻¹·Z ∘ W·C⁻¹."""
        model = self.model
        products = self._factor.inverse_times(self.design) * model.entries.data
        shape = len(self.solved), len(model.stops) + 1
        sums = sparse.coo_array((products, (model.record, model.block)), shape).toarray()
        return sums * self.precisions[:, None]

    @property
    def record_precisions(self) -> np.ndarray:
        """The diagonal of P."""
        whole = self.leverages[:, :-1].sum(axis=1) + self.slope * self.leverages[:, -1]
        return self.precisions * (1 - whole)

    @property
    def traces(self) -> np.ndarray:
        """tr P·D for each variance."""
        data, sums = self.model.data, self.leverages.sum(axis=0)
        sums[1] += self.slope * sums[-1]
        residual = np.bincount(data.group, self.record_precisions / data.weights)
        return np.r_[sums[1:-1] / self.variances[: len(self.terms)], residual]

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and the average information."""
        model, data, solved, traces = self.model, self.model.data, self.solved, self.traces
        columns = [
            design @ self.predicted(k) / self.variances[k]
            for k, design in enumerate(model.designs[1:])
        ]
        if model.dams is not None:
            direct, variance = model.designs[1] + self.slope * model.dams, self.variances[0]
            columns[0] = direct @ self.predicted(0) / variance
            carried = self.terms[0].covariance.derivative((solved @ model.dams)[:, None])[:, 0]
            columns.insert(0, model.dams @ self.predicted(0) + variance * (direct @ carried))
            traces = np.r_[2 * self.leverages[:, -1].sum(), traces]
        columns += [(data.group == g) * solved / data.weights for g in range(len(self.residual))]
        working = np.transpose(columns)
        totals = self._weighted @ working
        information = (working.T * self.precisions) @ working - totals.T @ self._factor.solve(
            totals
        )
        return (solved @ working - traces) / 2, information / 2
