"""Records that stand out from the other records of their trait."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from krmmpy.data.outliers import FEWEST_VALUES, outlying
from krmmpy.quality.robust import MAD_TO_SD

# The limit is set so that a normal trait has any record beyond it with this probability.
_CHANCE = 0.01
_FEWEST_FOR_SD = 20
COLUMNS = ["id", "record", "trait", "value", "expected", "score", "reason"]


def record_table(
    phenotypes: pd.DataFrame, traits: Sequence[str], factors: Sequence[str]
) -> pd.DataFrame:
    """A row for each such value. `record` counts the table's records from 1."""
    levels = [pd.factorize(phenotypes[name], use_na_sentinel=False)[0] for name in factors]
    rows = []
    for trait in traits:
        values = phenotypes[trait].to_numpy(float)
        at = np.flatnonzero(~np.isnan(values))
        values, lines = values[at], pd.factorize(phenotypes.index[at])[0]
        if len(np.unique(values)) < FEWEST_VALUES:  # scores, whose rare classes are no errors
            continue
        own_levels = [level[at] for level in levels]
        expected = _expected(values, own_levels, lines)
        scores = _scores(_levelled(values - expected, own_levels))
        mistyped = outlying(values)
        limit = max(4.0, -ndtri(_CHANCE / 2 / len(values)))
        for i in np.flatnonzero(mistyped | (np.abs(scores) > limit)):
            reason = "probably mistyped" if mistyped[i] else "far from expected"
            rows.append(
                [
                    phenotypes.index[at[i]],
                    at[i] + 1,
                    trait,
                    values[i],
                    expected[i],
                    scores[i],
                    reason,
                ]
            )
    kinds = {"record": int, "value": float, "expected": float, "score": float}
    table = pd.DataFrame(rows, columns=COLUMNS).astype(kinds)
    return table.sort_values("score", key=np.abs, ascending=False, ignore_index=True)


def _expected(values: np.ndarray, levels: list[np.ndarray], lines: np.ndarray) -> np.ndarray:
    """A median polish over the factors and, if most lines have three records, over the lines."""
    rest = values - np.median(values)
    for level in 3 * [*levels, *[lines] * bool(np.median(np.bincount(lines)) >= 3)]:
        medians = pd.Series(rest).groupby(level).transform("median").to_numpy()
        rest = rest - np.where(np.bincount(level)[level] >= 3, medians, 0)
    return values - rest


def _levelled(residuals: np.ndarray, levels: list[np.ndarray]) -> np.ndarray:
    """Shrink the residuals of a noisy level, such as a high-yielding site, to the usual spread."""
    for level in levels:
        sizes = pd.Series(np.abs(residuals))
        own, usual = sizes.groupby(level).transform("median").to_numpy(), sizes.median()
        noisy = (np.bincount(level)[level] >= _FEWEST_FOR_SD) & (own > usual) & (usual > 0)
        residuals = residuals * np.divide(usual, own, np.ones(len(own)), where=noisy)
    return residuals


def _scores(residuals: np.ndarray) -> np.ndarray:
    """Residuals in standard deviations of their own side, so that a skewed tail is not flagged.

    Each side's comes from its 90th percentile or its median, whichever implies more. Residuals of
    0 are left out, since a median polish makes many.
    """
    scores = np.zeros(len(residuals))
    tiny = 1e-9 * np.abs(residuals).max()
    for side in (residuals > tiny, residuals < -tiny):
        if side.any():
            middle, high = np.quantile(np.abs(residuals[side]), [0.5, 0.9])
            scores[side] = residuals[side] / max(MAD_TO_SD * middle, high / ndtri(0.95))
    return scores
