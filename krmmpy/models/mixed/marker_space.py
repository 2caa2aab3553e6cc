"""Exact GBLUP for many lines and few markers."""

from dataclasses import dataclass

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.models.mixed.predictor import (
    Solution,
    held_out_values,
    own_record_leverage,
)
from krmmpy.models.values import GeneticValues
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.marker_space import BATCH, MarkerSpace
from krmmpy.solvers.profile import Profile


def marker_space_bytes(n_markers: int) -> float:
    return 8.0 * n_markers * (5 * n_markers + 2 * BATCH)


def fit_marker_space(design: Design, data: LineData) -> Solution:
    space, norms = MarkerSpace(design, data), design.squared_norms()
    means = design.project(np.full(len(norms), 1 / len(norms)))
    profile = Profile(space, data, float(norms.mean() - means @ means))
    signal = norms * data.root_weights**2 / profile.ratio
    leverages = own_record_leverage(profile.total_leverage, signal)[1]
    predictor = MarkerSpacePredictor(
        design.coding,
        space.effects(profile),
        space.error_covariance(profile),
        float(profile.estimate.variances[0]),
        held_out_values(profile, leverages),
    )
    solution = Solution.of(profile, "additive", predictor, predictor.effects, leverages)
    solution.effect_variances = predictor.variance * (1 - predictor.error_covariance.diagonal())
    return solution


@dataclass(eq=False)
class MarkerSpacePredictor:
    """The marker effects and, in units of `variance`, the covariance of their errors."""

    coding: Coding
    effects: np.ndarray
    error_covariance: np.ndarray
    variance: float
    held_out_values: np.ndarray

    batch_size = BATCH

    def evaluate(self, lines: Dosages, uncertainty: bool) -> GeneticValues:
        design = Design(lines, self.coding)
        if not uncertainty:
            return GeneticValues(design @ self.effects)
        block, norms = design.block(), design.squared_norms()
        explained = norms - np.einsum("ji,ji->i", self.error_covariance @ block, block)
        return GeneticValues.from_variances(
            design @ self.effects, self.variance * norms, self.variance * explained
        )

    def held_out(self) -> np.ndarray:
        return self.held_out_values
