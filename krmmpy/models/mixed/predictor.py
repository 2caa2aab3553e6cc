"""What a solver leaves behind to predict with, and the result of fitting."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.optimize import brentq

from krmmpy.models.values import GeneticValues
from krmmpy.solvers.estimate import Components
from krmmpy.solvers.profile import Profile


class Predictor(Protocol):
    @property
    def batch_size(self) -> int: ...

    def evaluate(self, lines: Any, uncertainty: bool) -> GeneticValues:
        """`lines` are dosages, or rows of supplied kernels, as in training."""

    def held_out(self) -> np.ndarray:
        """Each training line's genetic value without its own records."""


@dataclass
class Solution:
    components: Components
    predictor: Predictor
    coefficients: np.ndarray
    line_means: np.ndarray  # of the records less their other effects
    marker_effects: np.ndarray | None = None
    # Of the solvers that fit plots through their means: each line's genetic value and leverage.
    fitted: np.ndarray | None = None
    leverages: np.ndarray | None = None
    effect_variances: np.ndarray | None = None  # Var(â), which their predictors cannot give later

    @classmethod
    def of(
        cls,
        profile: Profile,
        name: str,
        predictor: Predictor,
        effects: np.ndarray | None,
        leverages: np.ndarray | None = None,
    ) -> "Solution":
        estimate, fitted = profile.estimate, held_out_values(profile, np.zeros(1))
        means = estimate.line_means
        return cls(
            profile.components(name),
            predictor,
            estimate.coefficients,
            means,
            effects,
            fitted,
            leverages,
        )


def own_record_leverage(
    total: float,
    unknown: np.ndarray,
    known: np.ndarray | float = 0.0,
    private: np.ndarray | float = 0.0,
) -> tuple[float, np.ndarray]:
    """Share a known total leverage out among the lines.

    Variances are over that of the line's own error. Each line has leverage `known`, a variance
    `unknown` of which other lines leave one common share c unexplained, and a variance `private`
    that they cannot explain. Its own records give those two the leverage v / (1 + v), with
    v = c·unknown + private. Returns c and the leverages.
    """

    def leverages(share: float) -> np.ndarray:
        return 1 - (1 - known) / (1 + share * unknown + private)

    def excess(share: float) -> float:
        return leverages(share).sum() - total

    share = 1.0 if excess(1) <= 0 else 0.0 if excess(0) >= 0 else brentq(excess, 0, 1)
    return share, leverages(share)


def held_out_values(profile: Profile, leverages: np.ndarray) -> np.ndarray:
    """Leave-one-out values: a line's residual grows by 1 / (1 − leverage) when it is left out."""
    estimate = profile.estimate
    residuals = estimate.dual * estimate.variances[-1] / profile.data.root_weights**2
    return estimate.line_means - residuals / (1 - leverages).clip(1e-9)
