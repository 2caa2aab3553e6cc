"""Fits by the iterative solver, with approximate reliabilities.

The leading Ritz vectors give directions among the features along which the posterior is known.
Across all other directions, one common share of the variance is taken to stay unexplained; it is
set so that the training lines' leverages add up to their known total.
"""

from dataclasses import dataclass

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.features import FeatureMap, Features
from krmmpy.models.mixed.predictor import (
    Solution,
    held_out_values,
    own_record_leverage,
)
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.linalg import solve_lower
from krmmpy.solvers.iterative import MOST_STEPS, KrylovSpace, profile_features
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.profile import Profile

DIRECTIONS = 64


def matrix_free_bytes(n: int, p: int, n_fixed: int, n_landmarks: int = 0) -> float:
    basis = min(16 * MOST_STEPS + 12 * n_fixed, n // 2)  # wider blocks need fewer steps
    landmarks = n_landmarks * (n + 12 * n_landmarks + 30_000)
    return 4.0 * (basis * (n + 8 * basis) + 4 * DIRECTIONS * (n + p) + landmarks)


def fit_matrix_free(
    feature_map: FeatureMap,
    dosages: Dosages,
    data: LineData,
    penalised: bool = False,
) -> Solution:
    features = feature_map(dosages, np.float32)
    norms = features.squared_norms()
    profile, space = profile_features(features, data, norms + features.rest, penalised)
    estimate, precisions = profile.estimate, data.root_weights**2 / profile.ratio
    scaled_dual = estimate.variances[0] * estimate.dual
    directions, unexplained = _directions(features, space, profile)
    along, across = _split(features, directions, unexplained, norms)
    known, private = (along * precisions).clip(0, 0.999), features.rest * precisions
    share, leverages = own_record_leverage(
        profile.total_leverage, across * precisions, known, private
    )
    order = np.argsort(fingerprints := dosages.fingerprints())
    predictor = MatrixFreePredictor(
        feature_map=feature_map,
        effects=features.project(scaled_dual),
        directions=directions,
        unexplained=unexplained,
        common_share=share,
        fixed_directions=_fixed_directions(features, space, profile),
        variance=float(estimate.variances[0]),
        fingerprints=fingerprints[order],
        fingerprint_key=dosages.fingerprint_key,
        own_values=(features.rest * scaled_dual)[order],
        own_errors=(leverages / precisions)[order],
        held_out_values=held_out_values(profile, leverages),
    )
    if feature_map.remainder is not None:
        return Solution.of(profile, "genetic", predictor, None, leverages)
    solution = Solution.of(profile, "additive", predictor, predictor.effects, leverages)
    squares = features.design.marker_products(features.design) * precisions.mean()
    solution.effect_variances = _effect_variances(predictor, squares)
    return solution


def _effect_variances(predictor: "MatrixFreePredictor", squares: np.ndarray) -> np.ndarray:
    """Var(â), which is known along the directions, and across them is taken to follow xᵀx.

    At REML's estimates these variances add up to Σâ², which sets the factor.
    """
    loadings, unexplained = predictor.directions.astype(float) ** 2, predictor.unexplained
    along = loadings @ (1 - unexplained) - (predictor.fixed_directions**2).sum(axis=1)
    along = predictor.variance * along.clip(0)
    across = (squares - loadings @ (1 / unexplained - 1)).clip(0.01 * squares)
    return along + across * max(np.sum(predictor.effects**2) - along.sum(), 0) / across.sum()


def _directions(
    features: Features, space: KrylovSpace, profile: Profile
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal directions, and the share of the variance along each that stays unexplained."""
    leading = np.flatnonzero(space.values > 1e-3 * space.values.mean())[-DIRECTIONS:]
    values = space.values[leading]
    vectors = space.lanczos.expand(space.rotation[:, leading] / np.sqrt(values))
    vectors *= profile.data.root_weights[:, None]
    return features.project(vectors), profile.ratio / (values + profile.ratio)


def _fixed_directions(features: Features, space: KrylovSpace, profile: Profile) -> np.ndarray:
    """Directions whose squared loadings are the error that estimating β adds."""
    gram = profile.gram[:-1, :-1]
    mixtures = solve_lower(np.linalg.cholesky(gram), np.eye(len(gram), len(gram) + 1)).T
    solved = np.column_stack([space.solve(profile.ratio, mixture) for mixture in mixtures.T])
    return features.project((solved * profile.data.root_weights[:, None]).astype(np.float32))


def _split(
    features: Features, directions: np.ndarray, unexplained: np.ndarray, norms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each line's error variance along the directions, and its prior variance across them."""
    loadings = (features @ directions).astype(float) ** 2
    return loadings @ unexplained, (norms - loadings.sum(axis=1)).clip(0)


@dataclass(eq=False)
class MatrixFreePredictor:
    """Errors are in units of `variance`, the variance of one feature's effect."""

    feature_map: FeatureMap
    effects: np.ndarray
    directions: np.ndarray
    unexplained: np.ndarray
    common_share: float
    fixed_directions: np.ndarray
    variance: float
    fingerprints: np.ndarray  # of the training lines, sorted; they have records of their own
    fingerprint_key: int | None
    own_values: np.ndarray
    own_errors: np.ndarray
    held_out_values: np.ndarray

    @property
    def batch_size(self) -> int:
        return 4 * int(np.clip(2**25 // len(self.effects), 256, 2048))

    def evaluate(self, lines: Dosages, uncertainty: bool) -> GeneticValues:
        features, prints = self.feature_map(lines), lines.fingerprints_under(self.fingerprint_key)
        at = np.searchsorted(self.fingerprints, prints).clip(max=len(self.fingerprints) - 1)
        new = self.fingerprints[at] != prints
        value = features @ self.effects + np.where(new, 0, self.own_values[at])
        if not uncertainty:
            return GeneticValues(value)
        norms, errors = features.squared_norms(), self.own_errors[at]
        if new.any():
            untested = features.take_lines(new)
            along, across = _split(untested, self.directions, self.unexplained, norms[new])
            errors[new] = along + self.common_share * across + untested.rest
        errors += ((features @ self.fixed_directions) ** 2).sum(axis=1)
        prior = norms + features.rest
        return GeneticValues.from_variances(
            value, self.variance * prior, self.variance * (prior - errors)
        )

    def held_out(self) -> np.ndarray:
        return self.held_out_values
