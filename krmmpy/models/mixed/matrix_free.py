"""GBLUP from the iterative solver, with approximate reliabilities.

The leading Ritz vectors give directions in marker space along which the posterior is known.
Across all other directions, one common share of the variance is taken to stay unexplained; it is
set so that the training lines' leverages add up to their known total.
"""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.models.base import GeneticValues
from krmmpy.models.mixed.predictor import (
    Solution,
    held_out_values,
    own_record_leverage,
    with_uncertainty,
)
from krmmpy.runtime.device import solve_lower
from krmmpy.runtime.storable import storable
from krmmpy.solvers.iterative import MOST_STEPS, KrylovSpace, profile_markers
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.profile import Profile

DIRECTIONS = 64


def matrix_free_bytes(n_lines: int, n_markers: int, n_fixed: int) -> float:
    return 4.0 * ((n_fixed + 16) * MOST_STEPS * n_lines + 4 * DIRECTIONS * (n_lines + n_markers))


def fit_matrix_free(design: Design, data: LineData, fingerprints: np.ndarray) -> Solution:
    norms = design.squared_norms()
    profile, space = profile_markers(design, data, norms)
    estimate, ratio, weights = profile.estimate, profile.ratio, data.root_weights**2
    effects = estimate.variances[0] * design.project(estimate.dual)
    directions, unexplained = _directions(design, space, profile)
    along, across = _split(design, directions, unexplained, norms)
    known = (along * weights / ratio).clip(0, 0.999)
    share, leverages = own_record_leverage(across * weights / ratio, known, profile.total_leverage)
    order = np.argsort(fingerprints)
    predictor = MatrixFreePredictor(
        coding=design.coding,
        marker_effects=effects,
        directions=directions,
        unexplained=unexplained,
        common_share=share,
        fixed_directions=_fixed_directions(design, space, profile),
        variance=float(estimate.variances[0]),
        fingerprints=fingerprints[order],
        own_errors=(leverages * ratio / weights)[order],
        held_out_values=held_out_values(profile, leverages),
    )
    return Solution({"additive": profile.spread}, estimate, profile.precision(), predictor, effects)


def _directions(
    design: Design, space: KrylovSpace, profile: Profile
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal directions, and the share of the variance along each that stays unexplained."""
    leading = np.flatnonzero(space.values > 1e-3 * space.values.mean())[-DIRECTIONS:]
    values = space.values[leading]
    vectors = space.lanczos.expand(space.rotation[:, leading] / np.sqrt(values))
    vectors *= profile.data.root_weights[:, None]
    return design.project(vectors), profile.ratio / (values + profile.ratio)


def _fixed_directions(design: Design, space: KrylovSpace, profile: Profile) -> np.ndarray:
    """Directions whose squared loadings are the error that estimating β adds."""
    gram = profile.gram[:-1, :-1]
    mixtures = solve_lower(np.linalg.cholesky(gram), np.eye(len(gram), len(gram) + 1)).T
    solved = np.column_stack([space.solve(profile.ratio, mixture) for mixture in mixtures.T])
    return design.project((solved * profile.data.root_weights[:, None]).astype(np.float32))


def _split(
    design: Design, directions: np.ndarray, unexplained: np.ndarray, norms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each line's error variance along the directions, and its prior variance across them."""
    loadings = (design @ directions).astype(float) ** 2
    return loadings @ unexplained, (norms - loadings.sum(axis=1)).clip(0)


@storable
@dataclass(eq=False)
class MatrixFreePredictor:
    """Variances here are in units of `variance`, the variance of one marker's effect."""

    coding: Coding
    marker_effects: np.ndarray
    directions: np.ndarray
    unexplained: np.ndarray
    common_share: float
    fixed_directions: np.ndarray
    variance: float
    fingerprints: np.ndarray  # of the training lines, sorted; they have records of their own
    own_errors: np.ndarray
    held_out_values: np.ndarray

    @property
    def batch_size(self) -> int:
        return 4 * max(2**25 // len(self.marker_effects), 256)

    def evaluate(self, lines: Dosages, uncertainty: bool, xp: ModuleType) -> GeneticValues:
        design = Design(lines, self.coding)
        value = design @ self.marker_effects
        if not uncertainty:
            return GeneticValues(value)
        norms, prints = design.squared_norms(), lines.fingerprints()
        at = np.searchsorted(self.fingerprints, prints).clip(max=len(self.fingerprints) - 1)
        errors, new = self.own_errors[at], self.fingerprints[at] != prints
        if new.any():
            untested = Design(lines.take_lines(new), self.coding)
            along, across = _split(untested, self.directions, self.unexplained, norms[new])
            errors[new] = along + self.common_share * across
        errors += ((design @ self.fixed_directions) ** 2).sum(axis=1)
        return with_uncertainty(value, self.variance * norms, self.variance * (norms - errors))

    def held_out(self, xp: ModuleType) -> np.ndarray:
        return self.held_out_values
