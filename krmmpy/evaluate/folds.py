"""Out-of-fold predictions, with all of a line's records kept in one fold."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from krmmpy.data.genotypes import Genotypes, text_labels
from krmmpy.models.base import GenomicModel
from krmmpy.runtime import progress
from krmmpy.runtime.errors import Note


def assign_folds(ids: list[str], count: int, seed: int = 0) -> pd.Series:
    """Each line's fold, from 0, at random and in near-equal numbers. File order plays no part."""
    folds = np.random.default_rng(seed).permutation(len(ids)) % count
    return pd.Series(folds, sorted(ids), name="fold")


def out_of_fold(
    model: GenomicModel,
    genotypes: Genotypes,
    y: pd.Series,
    folds: pd.Series,
    *,
    fixed: pd.DataFrame | None = None,
    sample_weight: pd.Series | None = None,
) -> pd.Series:
    """Predict each line in `folds` from a copy of `model` that saw no record of its fold.

    `y`, `fixed` and `sample_weight` have one row a record, indexed by ID. Lines that `folds`
    leaves out always train. With `fixed`, each fold trains under other average conditions, so its
    predictions are shifted until those of all phenotyped lines have the mean of `y`.
    """
    record_folds = folds.reindex(text_labels(y.index)).to_numpy()
    trained = genotypes.ids.isin(text_labels(y.dropna().index))
    groups, parts = folds.groupby(folds).groups, []
    with progress.task("Cross-validating", len(groups)) as advance, without_notes():
        for fold, ids in groups.items():
            hidden = y.mask(record_folds == fold)
            fitted = clone(model).fit(genotypes, hidden, fixed=fixed, sample_weight=sample_weight)
            if fixed is None:
                parts.append(pd.Series(fitted.predict(genotypes[ids]), ids))
            else:
                every = pd.Series(fitted.predict(genotypes), genotypes.ids)
                parts.append(every[ids] - every[trained].mean() + y.mean())
            advance(1)
    return pd.concat(parts).reindex(folds.index).rename("predicted")


def sharing_products(genotypes: Genotypes) -> Genotypes:
    """The same genotypes, such that fits to subsets of them compute marker products once."""
    return replace(genotypes, dosages=genotypes.dosages.shared())


@contextmanager
def without_notes() -> Iterator[None]:
    """For work that would only repeat what the main fit has said."""
    with warnings.catch_warnings(action="ignore", category=Note):
        yield
