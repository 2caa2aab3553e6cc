"""A trait in the units that the samplers' priors assume."""

from typing import NamedTuple

import numpy as np

from krmmpy.data.records import Records
from krmmpy.runtime.errors import InputError

# Records are rounded to a grid with this many steps in a standard deviation.
GRID = 2.0**14


class Standardised(NamedTuple):
    y: np.ndarray  # the records less their fixed effects, with unit variance
    coefficients: np.ndarray  # of those effects
    unit: float


def fit_fixed(records: Records, values: np.ndarray) -> np.ndarray:
    """The weighted least-squares coefficients of the fixed effects, for one value a record."""
    root = np.sqrt(records.weights)
    return np.linalg.lstsq(records.fixed * root[:, None], values * root, rcond=0)[0]


def standardise(records: Records) -> Standardised:
    mean = records.y.mean()
    coefficients = fit_fixed(records, records.y - mean)
    rest, weights = records.y - mean - records.fixed @ coefficients, records.weights
    unit = float(np.sqrt(weights @ rest**2 / weights.mean() / (len(rest) - len(coefficients))))
    if unit < 1e-10 * np.ptp(records.y):
        raise InputError("The fixed effects explain the whole trait, so nothing is left to fit.")
    coefficients[0] += mean
    # Chains amplify rounding errors. On a grid, other units give the very same draws.
    return Standardised(np.rint(rest / unit * GRID) / GRID, coefficients, unit)
