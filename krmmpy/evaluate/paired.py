"""Paired t-tests between models that were scored on the same splits or replicates."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control

from krmmpy.runtime.errors import one_of

ALPHA = 0.05
_ROUNDING = 1e-6
_COLUMNS = ["model", "other", "n", "difference", "se", "low", "high", "p"]


def standard_error(values: ArrayLike, overlap: float = 0.0) -> float:
    """Of the mean of J scores: s·√(1/J + overlap), as in Nadeau and Bengio (2003).

    `overlap` is the size of a test set over that of a training set when the splits resample one
    data set, and 0 for independent replicates.
    """
    scores = np.asarray(values, float)
    scores = scores[~np.isnan(scores)]
    if len(scores) < 2:
        return np.nan
    return float(scores.std(ddof=1) * np.sqrt(1 / len(scores) + overlap))


def benjamini_hochberg(p_values: ArrayLike) -> np.ndarray:
    """P-values adjusted for the false discovery rate, as R's `p.adjust`. NaN is no test.

    >>> benjamini_hochberg([0.01, 0.04, 0.03, np.nan]).tolist()
    [0.03, 0.04, 0.04, nan]
    """
    adjusted = np.array(p_values, float)
    tested = ~np.isnan(adjusted)
    adjusted[tested] = false_discovery_control(adjusted[tested])
    return adjusted


def paired_tests(
    scores: pd.DataFrame,
    *,
    overlap: float = 0.0,
    reference: str | None = None,
    alternative: str = "two-sided",
) -> pd.DataFrame:
    """Test the mean of `model` − `other`, for every pair or for `reference` against each other.

    `scores` has one row a split and one column a model; see `standard_error` for `overlap`.
    `alternative` may also be "greater" or "less". `low` and `high` are a two-sided 95% interval,
    and `p_adjusted` is corrected over the rows of the result.
    """
    alternative = one_of("alternative", alternative, ("two-sided", "greater", "less"))
    pairs = list(combinations(scores, 2))
    if reference is not None:
        reference = one_of("reference", reference, list(scores))
        pairs = [(reference, other) for other in scores if other != reference]
    rows = [
        (model, other, *_test(_differences(scores[model], scores[other]), overlap, alternative))
        for model, other in pairs
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(p_adjusted=benjamini_hochberg(table["p"]))


def _differences(first: pd.Series, second: pd.Series) -> pd.Series:
    """A t-test knows no scale, so it could find one of two equal models better by its rounding."""
    differences = (first - second).dropna()
    return differences * (not differences.abs().max() < _ROUNDING * first.abs().median())


def _test(differences: pd.Series, overlap: float, alternative: str) -> tuple[float, ...]:
    n, mean, se = len(differences), differences.mean(), standard_error(differences, overlap)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = 0.0 if mean == se == 0 else np.divide(mean, se)
    tails = {"less": stdtr(n - 1, t), "greater": stdtr(n - 1, -t)}
    margin = stdtrit(n - 1, 1 - ALPHA / 2) * se
    p = tails.get(alternative, 2 * min(tails.values()))
    return n, mean, se, mean - margin, mean + margin, p
