"""Out-of-fold predictions, with all of a line's records kept in one fold."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import Genotypes, text_labels
from krmmpy.evaluate.holdout import Holdout, line_ids
from krmmpy.models.base import GenomicModel
from krmmpy.runtime import progress
from krmmpy.runtime.errors import without_notes
from krmmpy.runtime.parallel import as_finished


def assign_folds(ids: Collection[Any], count: int, seed: Any = 0) -> pd.Series:
    """Each line's fold, from 0, at random and in near-equal numbers. File order plays no part."""
    folds = np.random.default_rng(seed).permutation(len(ids)) % count
    return pd.Series(folds, sorted(ids), name="fold")


def out_of_fold(
    model: GenomicModel,
    X: Genotypes | pd.DataFrame,
    y: pd.Series,
    folds: pd.Series,
    *,
    fixed: pd.DataFrame | None = None,
    sample_weight: pd.Series | None = None,
    environment: pd.Series | None = None,
    n_jobs: int | None = None,
) -> pd.Series:
    """Predict each line in `folds` from a copy of `model` that saw no record of its fold.

    `y`, `fixed` and `sample_weight` have one row a record, indexed by ID. Lines that `folds`
    leaves out always train. With `fixed`, each fold trains under other average conditions, so its
    predictions are shifted until those of all phenotyped lines have the mean of `y`. X may be a
    kernel. With `environment`, the predictions are the overall ones.
    """
    source = X if isinstance(X, Genotypes) else {"genetic": X}
    places = None if environment is None else environment.to_numpy(object)
    share = isinstance(X, Genotypes) and bool(X.dosages.source)
    holdout = Holdout(source, text_labels(y.index), fixed, places, share)
    groups, parts = list(folds.groupby(folds).groups.values()), []
    job = partial(
        _predict_fold, model, line_ids(X), y.to_numpy(float, na_value=np.nan), sample_weight
    )
    with progress.task("Cross-validating", len(groups)) as advance, without_notes():
        for _, predicted in as_finished(job, holdout, groups, n_jobs):
            parts.append(predicted)
            advance(1)
    return pd.concat(parts).reindex(folds.index).rename("predicted")


def _predict_fold(
    model: GenomicModel,
    lines: pd.Index,
    y: np.ndarray,
    weights: Any,
    holdout: Holdout,
    ids: pd.Index,
) -> pd.Series:
    hidden, rows = np.where(holdout.ids.isin(ids), np.nan, y), lines.get_indexer(ids)
    if holdout.conditions is None:
        return pd.Series(holdout.predict(model, hidden, weights, rows), ids)
    every = holdout.predict(
        model, hidden, weights, np.arange(len(lines)), np.full(len(lines), None)
    )
    trained = lines.isin(holdout.ids[~np.isnan(y)])
    return pd.Series(every[rows] - every[trained].mean() + np.nanmean(y), ids)
