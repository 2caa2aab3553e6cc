"""Records reduced to one row a line, so that a solver's cost follows the lines.

For y = Xβ + Zu + e with Var(e) = σ²e / w, REML needs only each line's weighted mean of [X y] and
the weighted products of the deviations from those means, which involve σ²e alone.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import scipy.sparse

from krmmpy.runtime.errors import InputError
from krmmpy.runtime.linalg import independent_columns
from krmmpy.solvers.conditioning import MeanErrors


@dataclass(eq=False)
class LineData:
    """[X y] in orthonormal columns, so that neither units nor a large mean cost precision."""

    root_weights: np.ndarray  # square roots of each line's total weight
    between: np.ndarray  # lines × (q + 1): line means × root_weights
    within: np.ndarray  # (q + 1)²: products of the deviations from line means
    within_df: int
    triangle: np.ndarray  # [X y] = orthonormal columns · triangle
    noise: float  # the average record's residual variance, when σ²e = 1

    @classmethod
    def collapse(
        cls,
        y: np.ndarray,
        fixed: np.ndarray,
        line: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "LineData":
        """`fixed` has full rank; `line` numbers each record's line, leaving no number out."""
        line = np.arange(len(y)) if line is None else line
        weights = np.ones(len(y)) if weights is None else weights
        roots, root_weights = np.sqrt(weights), np.sqrt(np.bincount(line, weights))
        columns, triangle = np.linalg.qr(np.column_stack([fixed, y]) * roots[:, None])
        if abs(triangle[-1, -1]) <= 1e-13 * np.linalg.norm(triangle[:, -1]):
            raise InputError("The trait is constant once the fixed effects are taken out.")
        within_df = len(y) - len(root_weights)
        if within_df:
            averaging = scipy.sparse.csr_array(
                (roots / root_weights[line], (line, np.arange(len(y))))
            )
            between = averaging @ columns
            deviations = columns - averaging.T @ between
            within = deviations.T @ deviations
        else:
            between, within = columns[np.argsort(line)], np.zeros_like(triangle)
        if np.trace(within) < 1e-20:
            # Records that only repeat their line's value are copies, not replicates: they add
            # weight but say nothing of σ²e, and counting them would force it to 0.
            within_df, weights, within = 0, root_weights**2, np.zeros_like(triangle)
        return cls(root_weights, between, within, within_df, triangle, float(np.mean(1 / weights)))

    def tilted(self, slope: float) -> "LineData":
        """With records within lines that add this slope to the log-likelihood at σ²e = 1."""
        count, within = max(math.ceil(-2 * slope), 0), self.within.copy()
        within[-1, -1] += (count + 2 * slope) / self.trait_unit**2
        return replace(self, within=within, within_df=self.within_df + count)

    def subset(self, lines: np.ndarray) -> "LineData":
        """Some of the lines' means, without their records."""
        means = self.between[lines] / self.root_weights[lines, None]
        fixed = means[:, independent_columns(means[:, :-1])]
        return LineData.collapse(means[:, -1], fixed, weights=self.root_weights[lines] ** 2)

    @property
    def residual_df(self) -> int:
        return len(self.between) + self.within_df - (len(self.triangle) - 1)

    @property
    def trait_unit(self) -> float:
        """One unit of the last orthonormal column, in the trait's units."""
        return float(self.triangle[-1, -1])

    def weigh(self, kernel: np.ndarray, power: int = 1) -> np.ndarray:
        """Scale a lines × lines kernel by the root weights, in place; with a power of -1, back."""
        if (self.root_weights != 1).any():
            kernel *= self.root_weights**power
            kernel *= self.root_weights[:, None] ** power
        return kernel

    def errors(self, residual: float) -> MeanErrors:
        """All that the line means hold besides their genetic values, given σ²e."""
        design = self.between[:, :-1] / self.root_weights[:, None]
        return MeanErrors(residual / self.root_weights**2, design, self.within[:-1, :-1] / residual)

    def coefficients(self, contrast: np.ndarray) -> np.ndarray:
        """β, from the combination (−β, 1) of the orthonormal columns that is the residual."""
        target = self.triangle[:-1, -1] - contrast[:-1] * self.trait_unit
        return scipy.linalg.solve_triangular(self.triangle[:-1, :-1], target, check_finite=False)

    def line_means(self, contrast: np.ndarray) -> np.ndarray:
        """Each line's mean of y − Xβ."""
        return self.between @ contrast * self.trait_unit / self.root_weights


def residual_contrast(gram: np.ndarray) -> np.ndarray:
    """(−β, 1) for the generalised least squares β, from [X y]ᵀ·V⁻¹·[X y]."""
    return np.append(-np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), 1)
