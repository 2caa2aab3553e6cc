"""Fits in the space of markers (exact) or of landmark lines (Nyström), for many lines."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.basis import MarkerBasis
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.functions import spread_of
from krmmpy.models.base import GeneticValues
from krmmpy.models.mixed.predictor import (
    Solution,
    held_out_values,
    own_record_leverage,
    with_uncertainty,
)
from krmmpy.runtime.device import add_to_diagonal, cholesky
from krmmpy.runtime.storable import storable
from krmmpy.solvers.features import BATCH, FeatureSpace
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.profile import Profile


def low_rank_bytes(width: int) -> float:
    return 8.0 * width * (6 * width + 3 * BATCH)


def fit_marker_space(design: Design, data: LineData) -> Solution:
    space = FeatureSpace(
        lambda lines: _rows(design.coding, design.dosages.take_lines(lines), False)[0], data
    )
    norms = design.squared_norms()
    return _solution(
        "additive", design.coding, space, Profile(space, data, design.spread(norms)), norms
    )


def fit_nystrom(landmarks: MarkerBasis, dosages: Dosages, data: LineData) -> Solution:
    """Replace the kernel by K(·, m)·K(m, m)⁻¹·K(m, ·), for the landmarks m."""
    ((name, among),) = landmarks.among().items()
    spread = spread_of(among)
    root = cholesky(add_to_diagonal(among, 1e-6 * spread))
    space = FeatureSpace(
        lambda lines: _rows(landmarks, dosages.take_lines(lines), False)[0], data, root
    )
    norms = np.full(dosages.shape[0], spread)
    return _solution(name, landmarks, space, Profile(space, data, spread), norms)


def _rows(
    basis: Coding | MarkerBasis, lines: Dosages, diagonal: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The lines in the basis and, if asked, their own variances under the kernel."""
    if isinstance(basis, MarkerBasis):
        return next(iter(basis.against(lines, diagonal).values()))
    design = Design(lines, basis)
    return design.block().T, design.squared_norms() if diagonal else None


def _solution(
    name: str, basis: Coding | MarkerBasis, space: FeatureSpace, profile: Profile, norms: np.ndarray
) -> Solution:
    signal = norms * profile.data.root_weights**2 / profile.ratio
    leverages = own_record_leverage(signal, np.zeros_like(signal), profile.total_leverage)[1]
    predictor = LowRankPredictor(
        basis,
        space.effects(profile),
        space.explained_form(profile),
        float(profile.estimate.variances[0]),
        held_out_values(profile, leverages),
    )
    effects = predictor.coefficients if isinstance(basis, Coding) else None
    return Solution(
        {name: profile.spread}, profile.estimate, profile.precision(), predictor, effects
    )


@storable
@dataclass(eq=False)
class LowRankPredictor:
    """For a line with basis row b: ĝ = b·coefficients, and Var(ĝ) = variance × bᵀ·form·b."""

    basis: Coding | MarkerBasis
    coefficients: np.ndarray
    form: np.ndarray
    variance: float
    held_out_values: np.ndarray

    batch_size = BATCH

    def evaluate(self, lines: Dosages, uncertainty: bool, xp: ModuleType) -> GeneticValues:
        if isinstance(self.basis, Coding) and not uncertainty:
            return GeneticValues(Design(lines, self.basis) @ self.coefficients)
        rows, own = _rows(self.basis, lines, uncertainty)
        if own is None:
            return GeneticValues(rows @ self.coefficients)
        explained = np.einsum("ij,ij->i", rows @ self.form, rows)
        return with_uncertainty(
            rows @ self.coefficients, self.variance * own, self.variance * explained
        )

    def held_out(self, xp: ModuleType) -> np.ndarray:
        return self.held_out_values
