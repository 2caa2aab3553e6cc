"""Exact fits that hold the lines × lines kernels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from krmmpy.kernels.basis import MarkerBasis, SuppliedBasis
from krmmpy.kernels.coding import Design
from krmmpy.kernels.functions import checked_variance_among
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.plots import Plots
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.linalg import mirror_lower
from krmmpy.runtime.memory import check_memory
from krmmpy.solvers.cells import weighted_sum
from krmmpy.solvers.conditioning import Conditioning, MeanErrors
from krmmpy.solvers.equations import Equations
from krmmpy.solvers.estimate import Components
from krmmpy.solvers.exact import Tridiagonal, profile_kernel
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.terms import Related, Term

Basis = MarkerBasis | SuppliedBasis


def fit_one_kernel(basis: Basis, kernel: np.ndarray, data: LineData, penalised: bool) -> Solution:
    """The fast path, for one value a line. `kernel` is the basis's own, and is used up."""
    profile = profile_kernel(kernel, data, penalised)
    estimate, (name,) = profile.estimate, basis.names
    errors = data.errors(estimate.variances[1])
    predictor = DensePredictor.of(
        basis, estimate.variances[:1], estimate.dual, estimate.line_means, errors
    )
    solution = Solution.of(profile, name, predictor, predictor.marker_effects)
    assert isinstance(profile.spectrum, Tridiagonal)
    predictor.kept_kernels = [data.weigh(profile.spectrum.release(), -1)]
    return solution


def kernel_terms(plots: Plots, kernels: dict[str, np.ndarray]) -> list[Term]:
    return [
        Term(
            name,
            plots.data.line,
            Related(K, checked_variance_among(K, f"The kernel {name!r}")),
            True,
        )
        for name, K in kernels.items()
    ]


def plot_solution(
    basis: Basis,
    plots: Plots,
    equations: Equations,
    components: Components,
    variances: np.ndarray,
    dual: np.ndarray,
) -> tuple[Solution, "DensePredictor"]:
    """From the kernels' `variances`, and `equations` that have solved for the other effects."""
    own = equations.variances[len(equations.terms) - len(plots.terms)] * plots.records.replicated
    errors = equations.line_errors(own)
    means = equations.line_means()
    predictor = DensePredictor.of(basis, variances, dual, means, errors, bool(plots.terms))
    coefficients = plots.coefficients(equations)
    return Solution(components, predictor, coefficients, means, predictor.marker_effects), predictor


@dataclass(eq=False)
class DensePredictor:
    """ĝ = Σₖ σ²ₖ·Kₖ(line, training)·dual. The factor for its errors is made on demand."""

    basis: Basis
    variances: np.ndarray
    dual: np.ndarray
    line_means: np.ndarray
    errors: MeanErrors
    marker_effects: np.ndarray | None  # of the additive kernel
    refits: bool  # whether leaving a line out also revises the fixed effects and random factors
    # The fit's kernels, in their lower triangles, until the factor takes their place.
    kept_kernels: list[np.ndarray] | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(
        cls,
        basis: Basis,
        variances: np.ndarray,
        dual: np.ndarray,
        line_means: np.ndarray,
        errors: MeanErrors,
        refits: bool = False,
    ) -> "DensePredictor":
        effects = None
        if isinstance(basis, MarkerBasis) and "additive" in basis.kernels:
            effects = variances[0] * Design(basis.lines, basis.coding).project(dual)
        return cls(basis, variances, dual, line_means, errors, effects, refits)

    @property
    def batch_size(self) -> int:
        return max(2**23 // len(self.dual), 2048)

    def evaluate(self, lines: Any, uncertainty: bool) -> GeneticValues:
        if uncertainty:
            *parts, prior, explained = self._with_variances(lines)
        if self.marker_effects is not None and len(self.variances) == 1:
            assert isinstance(self.basis, MarkerBasis)
            parts = [Design(lines, self.basis.coding) @ self.marker_effects]
        elif not uncertainty:
            parts = self._scaled(self.basis.times(lines, self.dual))
        values = GeneticValues(np.sum(parts, axis=0))
        if uncertainty:
            values = GeneticValues.from_variances(values.value, prior, explained)
        return values.in_parts(self.basis.names, parts)

    def effect_variances(self, markers: np.ndarray) -> np.ndarray:
        """Var(â), for rows of additive codes over the training lines."""
        return self.variances[0] ** 2 * self._training[0].explained(markers)

    def held_out(self) -> np.ndarray:
        return self.line_means - self._training[0].held_out_gaps(self.dual, self.refits)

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
        conditioning = self._training[0]
        matrices, diagonals = zip(*self.basis.against(lines, True).values(), strict=True)
        parts = self._scaled([matrix @ self.dual for matrix in matrices])
        total = weighted_sum(list(zip(self.variances, matrices, strict=True)), out=matrices[0])
        return np.array(
            [*parts, self.variances @ np.array(diagonals), conditioning.explained(total)]
        )

    def _scaled(self, products: list[np.ndarray]) -> list[np.ndarray]:
        return list(self.variances[:, None] * products)

    @cached_property
    def _training(self) -> tuple[Conditioning, list[np.ndarray]]:
        """The factor, and each kernel's part of the training lines' ĝ."""
        kernels, self.kept_kernels, count = self.kept_kernels, None, len(self.dual)
        needed = 8.0 * count**2 * (1 if kernels else len(self.variances) + 1)
        instead = "Predict without them, or on a larger machine."
        check_memory(needed, f"Computing standard errors from {count} lines", instead)
        kernels = kernels or list(self.basis.among().values())
        parts = self._scaled([mirror_lower(kernel) @ self.dual for kernel in kernels])
        genetic = weighted_sum(list(zip(self.variances, kernels, strict=True)), out=kernels[0])
        return Conditioning(genetic, self.errors), parts

    def __getstate__(self) -> dict[str, object]:
        state = {name: value for name, value in vars(self).items() if name != "_training"}
        return state | {"kept_kernels": None}
