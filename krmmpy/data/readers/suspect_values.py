"""A trait's values that may be no measurements: codes for a missing value, and typing errors."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from krmmpy.data.outliers import outlying, zeros_stand_apart
from krmmpy.data.readers.spelling import (
    MISSING_CODES,
    Declared,
)
from krmmpy.data.readers.tables import Table
from krmmpy.runtime.errors import note, some


def without_outliers(
    table: Table, rows: pd.Index, column: str, values: np.ndarray, real: Declared, drop: bool
) -> np.ndarray:
    """Stop at the first outlier, or else drop them all. A value declared real is none."""
    judged = real.blanked(values)
    far = outlying(judged)
    if not far.any():
        return values
    others = judged[~far]
    span = f"the other values, which run from {np.nanmin(others):g} to {np.nanmax(others):g}"
    if not drop:
        more = (
            f" {far.sum()} cells do so, in rows {some(rows[far].tolist())}."
            if far.sum() > 1
            else ""
        )
        raise table.fault(
            rows[far][0],
            column,
            f"{values[far][0]:g} lies far outside {span}.{more} If it is a typing error, correct "
            'it or give outliers="drop" (--outliers drop); if real, outliers="keep" '
            "(--outliers keep).",
        )
    cells = ", ".join(
        f"{v:g} in row {row}" for v, row in zip(values[far][:5], rows[far][:5], strict=True)
    )
    note(
        f"{table.source}, column {column!r}: dropped {far.sum()} outliers far outside {span}: "
        f"{cells}{', …' if far.sum() > 5 else '.'}"
    )
    return np.where(far, np.nan, values)


def suspect_code(
    values: np.ndarray, real: Declared, zeros_too: bool, plink: bool
) -> tuple[int, str] | None:
    """A value that may well stand for no record, and why."""
    if code := far_code(values, real.numbers):
        return code, "lies far outside the other values"
    if zeros_too and zeros_stand_apart(values):
        return 0, "lies far below the other values"
    if zeros_too and plink and np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1, 2]):
        return 0, "beside 1 and 2 is, to PLINK, neither a control nor a case"
    return None


def far_code(values: np.ndarray, real: Collection[float] = ()) -> int | None:
    """A usual code for a missing value, if it lies far outside the other values."""
    codes = [code for code in MISSING_CODES if code not in real and (values == code).any()]
    if not codes:
        return None
    others = values[~np.isnan(values) & ~np.isin(values, codes)]
    for code in codes:
        if not others.size or others.min() >= 0 or others.min() - code > np.ptp(others) / 2:
            return code
    return None
