"""Joining phenotype records, their fixed effects and their weights to genotyped lines."""

import difflib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from krmmpy.data.fixed import FixedDesign
from krmmpy.data.genotypes import text_labels
from krmmpy.data.readers.phenotypes import far_code
from krmmpy.data.readers.spelling import bare
from krmmpy.runtime.errors import InputError, note, some

MIN_LINES = 4
KERNEL_IDS = "pedigree or kernel"  # the name of an index of lines that need not be genotyped


@dataclass(frozen=True)
class Records:
    """The usable records of one trait: finite values of genotyped lines, with positive weights."""

    y: np.ndarray
    line: np.ndarray  # each record's position in `rows`
    rows: np.ndarray  # the phenotyped rows of the genotypes, ascending
    weights: np.ndarray  # precisions: Var(e) = σ²e / weight
    fixed: np.ndarray  # records × coefficients, of full rank; see FixedDesign
    fixed_design: FixedDesign
    positions: np.ndarray  # of these records among those that the user gave
    ungenotyped: list[str]


def join_records(
    ids: pd.Index | None, n_rows: int, y: Any, fixed: Any = None, weights: Any = None
) -> Records:
    """Join by ID when both sides have labels, where an ID may repeat; otherwise by position."""
    values, labels = trait_values(y)
    line = locate_records(ids, n_rows, labels, len(values))
    usable = ~np.isnan(values)
    ungenotyped = [] if labels is None else list(labels[usable & (line < 0)].unique())
    if ungenotyped:
        lacking = f"in the {KERNEL_IDS}" if _origin(ids) == KERNEL_IDS else "genotyped"
        note(
            f"{len(ungenotyped)} phenotyped lines are not {lacking}, and are left out: "
            f"{some(ungenotyped)}.{_near_matches(ungenotyped, ids, labels)}"
        )
    usable &= line >= 0
    precisions = _precisions(weights, labels if labels is not None else ids, usable)
    usable &= precisions > 0
    frame = per_record("fixed", fixed, labels if labels is not None else ids, len(values))
    if frame is not None:
        if (incomplete := usable & frame.isna().any(axis=1).to_numpy()).any():
            columns = frame.columns[frame[incomplete].isna().any()]
            note(f"{incomplete.sum()} records lack a value of {some(columns)}, and are left out.")
            usable &= ~incomplete
        frame = frame[usable]
    rows, line = np.unique(line[usable], return_inverse=True)
    if len(rows) < MIN_LINES:
        raise InputError(
            f"At least {MIN_LINES} lines must be in the {_origin(ids)} and have a value of the "
            f"trait, but only {len(rows)} do (n_samples = {len(rows)})."
        )
    values = values[usable]
    if np.ptp(values) == 0:
        raise InputError(f"The trait is constant ({values[0]:g}), so there is nothing to predict.")
    if code := far_code(values):
        note(
            f"The trait holds {code}, far outside its other values, and that is fitted as real. "
            "If it stands for a missing value, replace it with NaN (NA in R)."
        )
    design = FixedDesign.learn(frame)
    if len(values) < len(design.names) + 2:
        raise InputError(
            f"{len(values)} records are too few for {len(design.names)} fixed effects."
        )
    matrix = design.matrix(frame, len(values))
    positions = np.flatnonzero(usable)
    return Records(values, line, rows, precisions[usable], matrix, design, positions, ungenotyped)


def _origin(ids: pd.Index | None) -> str:
    return KERNEL_IDS if ids is not None and ids.name == KERNEL_IDS else "genotypes"


def trait_values(y: Any) -> tuple[np.ndarray, pd.Index | None]:
    """One trait as floats with NaN for no value, and its IDs if it has any."""
    if y is None:
        raise InputError("The model requires y to be passed, but the target y is None.")
    labels = text_labels(y.index) if isinstance(y, pd.Series | pd.DataFrame) else None
    values = column_or_1d(y if labels is None else y.to_numpy(na_value=np.nan), warn=True)
    try:
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The trait must hold numbers: {error}.") from error
    if np.isinf(values).any():
        raise InputError(f"The trait holds infinity, in record {np.isinf(values).argmax() + 1}.")
    return values, labels


def locate_records(
    ids: pd.Index | None, n_rows: int, labels: pd.Index | None, n_records: int
) -> np.ndarray:
    """Each record's row of the genotypes, or -1 if it has none."""
    if ids is None or labels is None:
        if n_records != n_rows:
            raise InputError(
                f"X has {n_rows} rows and the trait has {n_records} values. Without "
                "IDs on both they join by position, so give NaN for an unphenotyped line."
            )
        return np.arange(n_rows)
    line = ids.get_indexer(labels)
    if (line < 0).all():
        raise InputError(
            f"The phenotypes and the {_origin(ids)} share no ID: {some(labels, 3)} against "
            f"{some(ids, 3)}.{_near_matches(list(labels.unique()), ids, labels)}"
        )
    return line


def per_record(name: str, values: Any, labels: pd.Index | None, count: int) -> pd.DataFrame | None:
    """`values` with one row for each of `count` records; by ID if both sides have labels."""
    if values is None:
        return None
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    if isinstance(values, dict):
        values = values if any(map(np.ndim, values.values())) else [values]
    elif not labelled:
        values = np.atleast_1d(np.asarray(values))
    frame = pd.DataFrame(values).infer_objects().rename(columns=str)
    if not frame.columns.is_unique:
        raise InputError(f"{name} has duplicate column names: {some(frame.columns)}.")
    if labelled and labels is not None and not labels.equals(own := text_labels(frame.index)):
        if not own.is_unique or not labels.isin(own).any():
            raise InputError(
                f"{name} must have the same index as the trait, or one row for each ID. "
                f"It has {some(own, 3)}; the records have {some(labels, 3)}."
            )
        frame = frame.set_axis(own).reindex(labels)
    if len(frame) != count:
        raise InputError(f"{name} has {len(frame)} rows, but {count} are needed.")
    return frame


def _precisions(weights: Any, labels: pd.Index | None, needed: np.ndarray) -> np.ndarray:
    frame = per_record("sample_weight", weights, labels, len(needed))
    if frame is None:
        return np.ones(len(needed))
    values = pd.to_numeric(frame.iloc[:, 0], errors="coerce").to_numpy(float, na_value=np.nan)
    if frame.shape[1] != 1 or not (np.isfinite(values[needed]) & (values[needed] >= 0)).all():
        raise InputError("sample_weight must be one finite, non-negative number for each record.")
    if needed.any() and not values[needed].any():
        raise InputError("Every sample weight is zero.")
    return values


def _near_matches(strays: list[str], ids: pd.Index | None, labels: pd.Index | None) -> str:
    """Suggest which unphenotyped lines a few stray IDs may be."""
    if ids is None:
        return ""

    def stem(label: str) -> str:
        return bare(label).lstrip("0")

    free = {stem(label): label for label in ids[~ids.isin(labels)]}
    pairs = {stray: free[stem(stray)] for stray in strays if stem(stray) in free}
    for stray in [] if pairs else strays[:3]:
        for close in difflib.get_close_matches(stem(stray), list(free)[:5000], 1, cutoff=0.85):
            pairs[stray] = free[close]
    shown = ", ".join(f"{stray!r} ~ {match!r}" for stray, match in list(pairs.items())[:5])
    return f" Near matches, not applied: {shown}." if pairs else ""
