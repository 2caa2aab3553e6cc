"""One LASSO path from glmnet."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from krmmpy.runtime.errors import note, require

_COVARIANCE_UPDATES, _NAIVE_UPDATES = 1, 2
_NO_COLUMN_VARIES = 7777


@dataclass
class Path:
    """Fits at falling penalties. Only the columns that ever enter have coefficients here."""

    penalties: np.ndarray
    intercepts: np.ndarray
    columns: np.ndarray
    coefficients: np.ndarray  # columns × penalties

    def __len__(self) -> int:
        return len(self.penalties)

    def interpolation(self, penalties: np.ndarray) -> np.ndarray:
        """Steps × penalties weights: linear between steps, and constant past the ends."""
        place = np.interp(-penalties, -self.penalties, np.arange(len(self)))
        return np.maximum(1 - np.abs(np.arange(len(self))[:, None] - place), 0)


def fit_path(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_free: int,
    *,
    steps: int,
    ratio: float,
    threshold: float,
) -> Path:
    """Start at the penalty that admits no column, and multiply it by `ratio` at each step.

    The last `n_free` columns are not penalised. X, in Fortran order, is overwritten. The path
    ends sooner if the fit stops improving.
    """
    p = X.shape[1]
    if p == n_free or np.ptp(y) == 0:
        return _flat_path(y, weights)
    # glmnet's ElasticNet class would copy X twice and expand the coefficients to all columns.
    glmnet: Any = require("glmnet._glmnet", "Lasso", "lasso")
    count, intercepts, packed, columns, entered, _, penalties, _, status = glmnet.elnet(
        ka=_COVARIANCE_UPDATES if p < 500 else _NAIVE_UPDATES,
        parm=1.0,
        x=X,
        y=y.copy(),
        w=weights.copy(),
        jd=0,
        vp=(np.arange(p) < p - n_free).astype(float),
        cl=np.full((p, 2), [-np.inf, np.inf]).T,
        nx=p,
        flmin=ratio ** (steps - 1),
        ulam=np.zeros(1),
        thr=threshold,
        ne=p + 1,
        nlam=steps,
    )
    if 0 < status < _NO_COLUMN_VARIES:
        raise MemoryError("glmnet could not allocate its working arrays.")
    if status < 0:
        note(f"glmnet did not converge at step {count + 1}, so a LASSO path ends there.")
    if status > 0 or count < 2:
        return _flat_path(y, weights)
    width = entered[count - 1]
    coefficients = np.where(np.arange(width)[:, None] < entered[:count], packed[:width, :count], 0)
    penalties[0] = penalties[1] / ratio  # glmnet gives it as infinite
    penalties *= p / (p - n_free)  # glmnet scales the penalty factors to add up to p
    return Path(penalties[:count], intercepts[:count], columns[:width] - 1, coefficients)


def _flat_path(y: np.ndarray, weights: np.ndarray) -> Path:
    mean = np.array([np.average(y, weights=weights)])
    return Path(np.zeros(1), mean, np.zeros(0, int), np.zeros((0, 1)))
