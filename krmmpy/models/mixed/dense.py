"""Exact fits that hold the lines × lines kernels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from krmmpy.kernels.basis import MarkerBasis, SuppliedBasis
from krmmpy.kernels.coding import Design
from krmmpy.kernels.functions import spread_of
from krmmpy.models.base import GeneticValues
from krmmpy.models.mixed.predictor import Solution, with_uncertainty
from krmmpy.runtime.errors import InputError
from krmmpy.runtime.memory import check_memory
from krmmpy.runtime.storable import storable
from krmmpy.solvers.average_information import fit_kernels
from krmmpy.solvers.conditioning import Conditioning
from krmmpy.solvers.estimate import Estimate, Precision
from krmmpy.solvers.exact import profile_kernel
from krmmpy.solvers.line_data import LineData


def dense_bytes(n_lines: int, n_kernels: int) -> float:
    return 8.0 * n_lines**2 * (n_kernels + 3)


def kernel_spreads(matrices: dict[str, Any]) -> dict[str, float]:
    spreads = {name: spread_of(matrix) for name, matrix in matrices.items()}
    for name, spread in spreads.items():
        if not spread > 1e-14 * abs(float(matrices[name][0, 0])):
            raise InputError(f"The kernel {name!r} is the same for every pair of lines.")
    return spreads


def fit_dense(
    basis: MarkerBasis | SuppliedBasis,
    matrices: dict[str, Any],
    data: LineData,
    penalised: bool = False,
) -> Solution:
    """REML on `matrices`, which are the basis among its own lines and are used up."""
    spreads = kernel_spreads(matrices)
    if len(matrices) == 1:
        profile = profile_kernel(matrices.popitem()[1], data, penalised)
        estimate, precision = profile.estimate, profile.precision()
    else:
        estimate, precision = fit_kernels(list(matrices.values()), data)
    return dense_solution(basis, data, spreads, estimate, precision)


def dense_solution(
    basis: MarkerBasis | SuppliedBasis,
    data: LineData,
    spreads: dict[str, float],
    estimate: Estimate,
    precision: Precision,
) -> Solution:
    effects = None
    if isinstance(basis, MarkerBasis) and "additive" in basis.kernels:
        effects = estimate.variances[0] * Design(basis.lines, basis.coding).project(estimate.dual)
    predictor = DensePredictor(basis, estimate, data, effects if len(spreads) == 1 else None)
    return Solution(spreads, estimate, precision, predictor, effects)


@storable
@dataclass(eq=False)
class DensePredictor:
    """ĝ = Σₖ σ²ₖ·Kₖ(line, training)·dual. The factor for its errors is made on demand."""

    basis: MarkerBasis | SuppliedBasis
    estimate: Estimate
    data: LineData
    marker_effects: np.ndarray | None  # a shortcut, when the model is additive alone

    @property
    def batch_size(self) -> int:
        return max(2**23 // len(self.estimate.dual), 2048)

    def evaluate(self, lines: Any, uncertainty: bool) -> GeneticValues:
        shortcut = None
        if self.marker_effects is not None and isinstance(self.basis, MarkerBasis):
            shortcut = Design(lines, self.basis.coding) @ self.marker_effects
            if not uncertainty:
                return GeneticValues(shortcut)
        kernels, variances = self.basis.against(lines, uncertainty), self.estimate.variances[:-1]
        matrices, diagonals = zip(*kernels.values(), strict=True)
        dual = self.estimate.dual
        parts = [v * matrix @ dual for v, matrix in zip(variances, matrices, strict=True)]
        values = GeneticValues(np.sum(parts, axis=0) if shortcut is None else shortcut)
        if uncertainty:
            explained = self._conditioning.explained(self._total(matrices))
            values = with_uncertainty(values.value, variances @ np.array(diagonals), explained)
        if len(parts) > 1:
            labels = ("breeding" if name == "additive" else name for name in kernels)
            values.columns = {
                f"{label}_value": part for label, part in zip(labels, parts, strict=True)
            }
        return values

    def held_out(self) -> np.ndarray:
        return self.estimate.line_means - self.estimate.dual / self._conditioning.precisions()

    def _total(self, matrices: Any) -> Any:
        """The sum of the matrices × their variances, in the first one's memory."""
        total = None
        for matrix, variance in zip(matrices, self.estimate.variances[:-1], strict=True):
            matrix *= variance
            total = matrix if total is None else np.add(total, matrix, out=total)
        return total

    @cached_property
    def _conditioning(self) -> Conditioning:
        n, instead = len(self.estimate.dual), "Predict without them, or on a larger machine."
        needed = 8.0 * n**2 * len(self.estimate.variances)
        check_memory(needed, f"Computing standard errors from {n} lines", instead)
        genetic = self._total(self.basis.among().values())
        return Conditioning(genetic, self.estimate.variances[-1], self.data)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_conditioning"}
