"""What every REML solver returns."""

from dataclasses import dataclass

import numpy as np

from krmmpy.runtime.storable import storable

Z_95 = 1.959963984540054


@storable
@dataclass(eq=False)
class Estimate:
    """The solution of y = Xβ + Σₖ Zuₖ + e, with uₖ ~ N(0, variances[k]·Kₖ) and σ²e last.

    Then uₖ = variances[k] · Kₖ · dual. A variance on the boundary stays a hair above 0 here, which
    keeps the equations solvable and the lines in order; `reported` gives it as 0.
    """

    variances: np.ndarray
    at_zero: np.ndarray
    coefficients: np.ndarray
    dual: np.ndarray
    line_means: np.ndarray  # of y − Xβ

    @property
    def reported(self) -> np.ndarray:
        return np.where(self.at_zero, 0.0, self.variances)


@dataclass
class Precision:
    """Standard errors of the variances, and heritability with its own."""

    standard_errors: np.ndarray
    h2_se: float
    h2_interval: tuple[float, float]


def heritability(variances: np.ndarray, sizes: np.ndarray) -> float:
    """The genetic share of one record's variance; `sizes` is each component's variance at 1."""
    return float(variances[:-1] @ sizes[:-1] / (variances @ sizes))
