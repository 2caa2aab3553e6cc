"""Exact fits on the sparse inverse of a pedigree's relationships, with maternal effects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from krmmpy.data.factors import DAM
from krmmpy.kernels.single_step import Relationships
from krmmpy.models.mixed.dense import kernel_terms
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.pedigrees import GENETIC, PedigreeBasis, PedigreeRows
from krmmpy.models.plots import Plots, check_names
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError
from krmmpy.runtime.sparse_cholesky import Pattern
from krmmpy.solvers.estimate import Components
from krmmpy.solvers.sparse_equations import TOO_LARGE, Inherited, SparseModel, fit_sparse, picking
from krmmpy.solvers.terms import Term, diagonal

MATERNAL = "maternal"


class PedigreeFit:
    """REML needs only the animals and dams that have records, and their ancestors."""

    def __init__(self, basis: PedigreeBasis, plots: Plots) -> None:
        self.plots, records, ancestry = plots, plots.records, basis.ancestry
        self._animals, self._dams = basis.members[records.line], np.zeros(0, int)
        if records.maternal and records.factors is not None:
            self._dams = _dam_rows(ancestry.ids, records.factors[DAM])
        related = with_unknown_dams(ancestry.relationships, self._dams)
        dams = self._dams % len(related)
        own, place = related.pruned(np.r_[self._animals, dams])
        if (kernel_variance := own.variance_among(place[basis.members])) < 1e-10:
            raise InputError("The pedigree makes all the lines the same, so it cannot rank them.")
        self._genetic = [Term(GENETIC, place[self._animals], Inherited(own, kernel_variance), True)]
        if dams.size:
            mothers, among_mothers = related.pruned(dams)
            self._genetic.append(
                Term(MATERNAL, among_mothers[dams], Inherited(mothers, kernel_variance))
            )
        terms, start = [*self._genetic, *plots.terms], None
        check_names([term.name for term in terms])
        if not dams.size and len(basis.members) <= len(own.typed):  # dense steps are quicker then
            start = plots.fit(kernel_terms(plots, basis.among())).parameters
        model = SparseModel(plots.data, terms, place[dams] if dams.size else None)
        self._optimum = fit_sparse(model, start, plots.priors)
        self.equations = self._optimum.equations

    def solution(self) -> Solution:
        equations, count = self.equations, len(self._genetic)
        model, data = equations.model, self.plots.data
        others = np.r_[: model.stops[0], model.stops[count] : model.stops[-1]]
        means, held_out = self._without_own_records()
        predictor = PedigreePredictor(
            self._animals,
            self._dams,
            equations.variances[:count],
            equations.slope,
            sparse.hstack([data.fixed, *model.designs[count + 1 :]], "csr"),
            equations.prior.diagonal()[others],
            equations.precisions,
            data.y,
            held_out,
        )
        return Solution(self._components, predictor, self.plots.coefficients(equations), means)

    def _without_own_records(self) -> tuple[np.ndarray, np.ndarray]:
        """Each line's mean net of other effects, and its genetic value if that mean were unknown.

        With z for the line's records, the mean adds (its leverage on ĝ)·zᵀ·P·y / zᵀ·P·z to ĝ.
        """
        equations, records, count = self.equations, self.plots.records, len(self._genetic)
        line, first, weights = records.line, records.first_records, equations.precisions
        genetic = equations.predicted(0)[self._genetic[0].index[first]]
        duals, leverages = np.bincount(line, equations.solved), equations.leverages
        means = genetic + duals / np.bincount(line, weights)
        precisions = np.bincount(line, equations.record_precisions)
        if records.replicated:
            precisions = np.bincount(line, leverages[:, count + 1]) / equations.variances[count]
            means += equations.predicted(count)
        gaps = duals / np.maximum(precisions, 1e-9 * np.bincount(line, weights))
        return means, genetic - np.bincount(line, leverages[:, 1]) * gaps

    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of a and m and then the variances, with the covariance of their errors."""
        values = self._optimum.parameters * ~self._optimum.at_zero
        slope, direct, slopes = values[0], values[1], np.eye(len(values))
        values[0], slopes[0, :2] = slope * direct, (direct, slope)
        values[2], slopes[2, :2] = values[2] + slope**2 * direct, (2 * slope * direct, slope**2)
        return values, slopes @ self._optimum.covariance @ slopes.T

    @property
    def _components(self) -> Components:
        if not self._dams.size:
            return self.plots.reported(self._optimum)
        values, covariance = self._estimates()
        found = self.plots.components(self.equations.terms, values[1:], covariance[1:, 1:])
        return replace(found, shared=values[0] * self._genetic[0].covariance.kernel_variance)

    def maternal(self) -> pd.DataFrame:
        values, errors = self._estimates()
        kernel_variance = self._genetic[0].covariance.kernel_variance
        shared, direct, maternal = values[:3]
        correlation = error = np.nan
        if direct and maternal:
            correlation = shared / np.sqrt(direct * maternal)
            slopes = np.array([1, -shared / direct / 2, -shared / maternal / 2])
            if not self._optimum.at_zero[2]:  # which is a correlation of ±1
                error = np.sqrt(slopes @ errors[:3, :3] @ slopes / direct / maternal)
        rows = {
            "covariance": (kernel_variance * shared, kernel_variance * np.sqrt(errors[0, 0])),
            "correlation": (correlation, error),
            "heritability": self._components.share(MATERNAL),
        }
        return pd.DataFrame(rows, ["value", "se"]).T


def _dam_rows(ids: pd.Index, dams: pd.Series) -> np.ndarray:
    """Each record's dam among the pedigree's members; one that it lacks is −1, −2 and so on."""
    codes, labels = pd.factorize(dams)
    rows = ids.get_indexer(np.asarray(labels))
    rows[rows < 0] = -1 - np.arange(np.count_nonzero(rows < 0))
    return rows[codes]


def with_unknown_dams(related: Relationships, dams: np.ndarray) -> Relationships:
    return replace(related, descent=related.descent.with_founders(-dams.min(initial=0)))


@dataclass(eq=False)
class PedigreePredictor:
    """It keeps the records, and solves their equations again with the lines to be predicted.

    That is exact for any new offspring, and lets new genotypes inform their relatives too.
    """

    animals: np.ndarray  # of each record
    dams: np.ndarray  # see `_dam_rows`; empty without maternal effects
    variances: np.ndarray  # of a and m′; see `solvers.sparse_equations`
    slope: float
    design: sparse.csr_array  # of the other effects
    prior: np.ndarray  # their precisions
    precisions: np.ndarray  # of the records
    y: np.ndarray
    held_out_values: np.ndarray

    batch_size = 2**31

    def held_out(self) -> np.ndarray:
        return self.held_out_values

    def evaluate(self, lines: PedigreeRows, uncertainty: bool) -> GeneticValues:
        related = with_unknown_dams(lines.relationships, self.dams)
        dams = self.dams % len(related)
        own, place = related.pruned(np.r_[self.animals, dams, lines.members])
        animals, mothers, wanted = (
            picking(place[rows], len(own)) for rows in (self.animals, dams, lines.members)
        )
        genetic, targets = animals, [wanted]
        if dams.size:
            genetic = sparse.hstack([animals + self.slope * mothers, mothers])
            targets = [
                sparse.hstack([a * wanted, b * wanted]) for a, b in ((1, 0), (self.slope, 1))
            ]
        design = sparse.hstack([genetic, self.design], "csr")
        rest = sparse.csr_array((len(lines.members), self.design.shape[1]))
        targets = [sparse.hstack([target, rest], "csr") for target in targets]
        prior = sparse.block_diag(
            [*(own.precision / variance for variance in self.variances), diagonal(self.prior)],
            "csr",
        )
        met = sparse.vstack([design, targets[-1]], "csr")
        met.data[:] = 1
        weighted = (diagonal(self.precisions) @ design).T
        factor = Pattern(met.T @ met + abs(prior), TOO_LARGE).factorise(weighted @ design + prior)
        effects = factor.solve(weighted @ self.y)
        values = GeneticValues(targets[0] @ effects)
        if uncertainty:
            variances = self.variances[0] * own.diagonal(place[lines.members])
            explained = variances - factor.variances(targets[0])
            values = GeneticValues.from_variances(values.value, variances, explained)
        if dams.size:
            values.columns["maternal_value"] = targets[1] @ effects
            if uncertainty:
                values.columns["maternal_se"] = np.sqrt(factor.variances(targets[1]))
        return values
