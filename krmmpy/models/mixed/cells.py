"""Fitting and predicting a main genetic effect with a deviation in each environment."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from krmmpy.kernels.basis import MarkerBasis, SuppliedBasis
from krmmpy.kernels.coding import Design
from krmmpy.models.base import GeneticValues
from krmmpy.models.mixed.predictor import Solution, with_uncertainty
from krmmpy.runtime.storable import storable
from krmmpy.solvers.average_information import fit_covariance
from krmmpy.solvers.environments import CellCovariance, CellFactor, TrialCells
from krmmpy.solvers.estimate import Estimate

COMPONENTS = ("genetic", "interaction")


def in_environment(column: str, environment: str) -> str:
    """The name of a column of the prediction table, for one environment."""
    return f"{column}[{environment}]"


def fit_cells(
    basis: MarkerBasis | SuppliedBasis, cells: TrialCells, environments: list[str]
) -> Solution:
    cells.check_memory()
    covariance = CellCovariance(basis.among().popitem()[1], cells)
    estimate, precision = fit_covariance(covariance, cells.data)
    predictor = TrialPredictor(basis, estimate, cells, environments, None)
    predictor.factor(covariance)
    effects = None
    if isinstance(basis, MarkerBasis):
        predictor.marker_effects = Design(basis.lines, basis.coding).project(predictor.duals())
        effects = predictor.marker_effects[:, 0]
    spreads = dict(zip(COMPONENTS, covariance.spreads, strict=False))
    return Solution(spreads, estimate, precision, predictor, effects)


@storable
@dataclass(eq=False)
class TrialPredictor:
    """Its arrays have a first column for the main effect, then one for each environment."""

    basis: MarkerBasis | SuppliedBasis
    estimate: Estimate
    cells: TrialCells
    environments: list[str]
    marker_effects: np.ndarray | None
    _factor: CellFactor | None = field(default=None, init=False, repr=False)

    @property
    def batch_size(self) -> int:
        n_lines, n_environments = self.cells.shape
        return max(2**24 // (n_lines * (n_environments + 4)), 128)

    def duals(self) -> np.ndarray:
        """Training lines × columns. A line's kernel with them, times this, is its values."""
        variances, by_cell = self.estimate.variances, np.zeros(self.cells.shape)
        by_cell[self.cells.line, self.cells.environment] = self.estimate.dual
        main = variances[0] * by_cell.sum(axis=1, keepdims=True)
        return np.hstack([main, main + variances[1:-1].sum() * by_cell])

    def evaluate(self, lines: Any, uncertainty: bool) -> GeneticValues:
        if uncertainty or self.marker_effects is None:
            ((kernel, diagonal),) = self.basis.against(lines, uncertainty).values()
        if self.marker_effects is not None and isinstance(self.basis, MarkerBasis):
            values = (Design(lines, self.basis.coding) @ self.marker_effects).T
        else:
            values = (kernel @ self.duals()).T
        parts = [GeneticValues(value) for value in values]
        if uncertainty:
            assert diagonal is not None
            variances = self.estimate.variances
            priors = np.outer([variances[0], *[variances[:-1].sum()] * len(parts[1:])], diagonal)
            parts = list(map(with_uncertainty, values, priors, self.factor().explained(kernel)))
        for environment, part in zip(self.environments, parts[1:], strict=True):
            parts[0].columns |= {in_environment(k, environment): v for k, v in part.table().items()}
        return parts[0]

    def by_line(self, values: np.ndarray) -> np.ndarray:
        """Each line's weighted mean of its cells' values."""
        line, weights = self.cells.line, self.cells.data.root_weights**2
        return np.bincount(line, values * weights) / np.bincount(line, weights)

    def held_out(self) -> np.ndarray:
        roots = self.cells.data.root_weights
        residuals = self.factor().held_out_residuals(self.estimate.dual / roots) / roots
        return self.by_line(self.estimate.line_means - residuals)

    def factor(self, covariance: CellCovariance | None = None) -> CellFactor:
        """The factorised covariance of the cells, which a loaded model makes on demand."""
        if self._factor is None:
            if covariance is None:
                self.cells.check_memory()
                covariance = CellCovariance(self.basis.among().popitem()[1], self.cells)
            self._factor = covariance.factorise(self.estimate.variances)
        if self._factor is None:
            raise np.linalg.LinAlgError("The training covariance is not positive definite.")
        return self._factor

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_factor": None}
