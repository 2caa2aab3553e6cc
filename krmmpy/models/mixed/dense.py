"""Exact fits that hold the lines × lines kernels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from krmmpy.kernels.basis import MarkerBasis, SuppliedBasis
from krmmpy.kernels.coding import Design
from krmmpy.models.base import GeneticValues
from krmmpy.models.mixed.predictor import Solution, with_uncertainty
from krmmpy.runtime.linalg import mirror_lower
from krmmpy.runtime.memory import check_memory
from krmmpy.runtime.storable import storable
from krmmpy.solvers.average_information import DenseKernels, fit_covariance, weighted_sum
from krmmpy.solvers.conditioning import Conditioning
from krmmpy.solvers.estimate import Estimate, Precision
from krmmpy.solvers.exact import Tridiagonal, profile_kernel
from krmmpy.solvers.line_data import LineData


def dense_bytes(n_lines: int, n_kernels: int) -> float:
    return 8.0 * n_lines**2 * (n_kernels + 3)


def fit_dense(
    basis: MarkerBasis | SuppliedBasis,
    matrices: dict[str, Any],
    data: LineData,
    penalised: bool = False,
) -> Solution:
    """REML on `matrices`, which are the basis among its own lines and are used up."""
    kernels = list(matrices.values())
    if len(kernels) == 1:
        profile = profile_kernel(kernels[0], data, penalised)
        spreads, estimate, precision = [profile.spread], profile.estimate, profile.precision()
        assert isinstance(profile.spectrum, Tridiagonal)
        kernels = [profile.spectrum.release()]
    else:
        covariance = DenseKernels(matrices, data)
        spreads, (estimate, precision) = covariance.spreads, fit_covariance(covariance, data)
    named = dict(zip(matrices, spreads, strict=True))
    return dense_solution(basis, data, named, estimate, precision, kernels)


def dense_solution(
    basis: MarkerBasis | SuppliedBasis,
    data: LineData,
    spreads: dict[str, float],
    estimate: Estimate,
    precision: Precision,
    kernels: list[np.ndarray] | None = None,
) -> Solution:
    effects = None
    if isinstance(basis, MarkerBasis) and "additive" in basis.kernels:
        effects = estimate.variances[0] * Design(basis.lines, basis.coding).project(estimate.dual)
    predictor = DensePredictor(basis, estimate, data, effects if len(spreads) == 1 else None)
    predictor.kept_kernels = kernels
    return Solution(spreads, estimate, precision, predictor, effects)


@storable
@dataclass(eq=False)
class DensePredictor:
    """ĝ = Σₖ σ²ₖ·Kₖ(line, training)·dual. The factor for its errors is made on demand."""

    basis: MarkerBasis | SuppliedBasis
    estimate: Estimate
    data: LineData
    marker_effects: np.ndarray | None  # a shortcut, when the model is additive alone
    # The fit's weighted kernels, in their lower triangles, until the factor takes their place.
    kept_kernels: list[np.ndarray] | None = field(default=None, init=False, repr=False)

    @property
    def batch_size(self) -> int:
        return max(2**23 // len(self.estimate.dual), 2048)

    def evaluate(self, lines: Any, uncertainty: bool) -> GeneticValues:
        if uncertainty:
            *parts, prior, explained = self._with_variances(lines)
        if self.marker_effects is not None and isinstance(self.basis, MarkerBasis):
            parts = [Design(lines, self.basis.coding) @ self.marker_effects]
        elif not uncertainty:
            parts = self._scaled(self.basis.times(lines, self.estimate.dual))
        total = np.sum(parts, axis=0)
        values = with_uncertainty(total, prior, explained) if uncertainty else GeneticValues(total)
        if len(parts) > 1:
            labels = ("breeding" if name == "additive" else name for name in self.basis.names)
            values.columns = {
                f"{label}_value": part for label, part in zip(labels, parts, strict=True)
            }
        return values

    def held_out(self) -> np.ndarray:
        return self.estimate.line_means - self.estimate.dual / self._training[0].precisions()

    def _with_variances(self, lines: Any) -> np.ndarray:
        """A row for each kernel's part of ĝ, then Var(g) and Var(ĝ); a column for each line."""
        if isinstance(self.basis, SuppliedBasis):
            return self._from_kernels(lines)
        positions = self.basis.positions(lines)
        if (new := positions < 0).all():
            return self._from_kernels(lines)
        conditioning, parts = self._training
        rows = np.vstack([parts, conditioning.in_training])[:, positions]
        if new.any():
            rows[:, new] = self._from_kernels(lines.take_lines(new))
        return rows

    def _from_kernels(self, lines: Any) -> np.ndarray:
        conditioning, variances = self._training[0], self.estimate.variances[:-1]
        matrices, diagonals = zip(*self.basis.against(lines, True).values(), strict=True)
        parts = self._scaled([matrix @ self.estimate.dual for matrix in matrices])
        explained = conditioning.explained(weighted_sum(matrices, variances, out=matrices[0]))
        return np.array([*parts, variances @ np.array(diagonals), explained])

    def _scaled(self, products: list[np.ndarray]) -> list[np.ndarray]:
        return list(self.estimate.variances[:-1, None] * products)

    @cached_property
    def _training(self) -> tuple[Conditioning, list[np.ndarray]]:
        """The factor, and each kernel's part of the training lines' ĝ."""
        variances, roots = self.estimate.variances, self.data.root_weights
        kernels, self.kept_kernels = self.kept_kernels, None
        needed = 8.0 * len(roots) ** 2 * (1 if kernels else len(variances))
        instead = "Predict without them, or on a larger machine."
        check_memory(needed, f"Computing standard errors from {len(roots)} lines", instead)
        kernels = kernels or [self.data.weigh(matrix) for matrix in self.basis.among().values()]
        dual = self.estimate.dual / roots
        parts = self._scaled([mirror_lower(kernel) @ dual / roots for kernel in kernels])
        genetic = weighted_sum(kernels, variances[:-1], out=kernels[0])
        return Conditioning(genetic, variances[-1], self.data), parts

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_training"}
        return state | {"kept_kernels": None}
