"""How well a fitted model predicts lines that it has not seen, at a cost that suits the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.records import Records, join_records
from krmmpy.evaluate.folds import assign_folds, out_of_fold
from krmmpy.evaluate.holdout import condition_effects, line_ids
from krmmpy.evaluate.metrics import correlation, line_means
from krmmpy.models.base import GenomicModel
from krmmpy.runtime.errors import InputError, note, without_notes
from krmmpy.workflow.study import SMALL, Trait

FOLDS = 5


@dataclass(frozen=True)
class Validation:
    method: str
    lines: pd.DataFrame  # observed and predicted, one row a line

    @property
    def ability(self) -> float:
        """The correlation of observed and predicted; 0 if either is constant."""
        values = self.lines[["observed", "predicted"]].to_numpy()
        return float(np.nan_to_num(correlation(values[:, :1], values[:, 1:])[0]))

    @property
    def interval(self) -> tuple[float, float]:
        """Fisher's 95% interval with twice the variance, since each line both trains and tests."""
        spread = 1.96 * np.sqrt(2 / max(len(self.lines) - 3, 1e-6))
        centre = np.arctanh(np.clip(self.ability, -0.999999, 0.999999))
        return float(np.tanh(centre - spread)), float(np.tanh(centre + spread))


def validate(
    model: GenomicModel,
    X: Any,
    trait: Trait,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Validation | None:
    """Cross-validate. Unless `folds` is given, many lines get a method that needs fewer fits."""
    if folds == 0:
        return None
    shortcut = folds is None and model.n_lines_ > SMALL
    count = min(folds or FOLDS, model.n_lines_)
    assigned = assign_folds(model.training_ids_, count, seed)
    method = f"{count}-fold cross-validation"
    try:
        if shortcut and hasattr(model, "leave_one_out"):
            kind = "" if model.solver_ == "exact" else "approximate "
            method = f"{kind}leave-one-out, with the variances of the full fit"
            predicted = model.leave_one_out()["predicted"]
        else:
            if shortcut:
                assigned = assigned[assigned == 0]
                method = f"one held-out set of {len(assigned):,} lines"
            predicted = out_of_fold(model, X, trait.y, assigned, n_jobs=n_jobs, **trait.fit_options)
    except InputError as error:
        note(f"Validation was skipped, because it cannot be done on part of the data: {error}")
        return None
    return Validation(method, _within_conditions(predicted, X, trait))


def _within_conditions(predicted: pd.Series, X: Any, trait: Trait) -> pd.DataFrame:
    """Lines' observed and predicted values, with the fixed effects regressed out of both.

    The model's own estimates of them would leak: their errors are mirrored in its genetic values.
    """
    records, ids = _records(X, trait)
    kept = ids.isin(predicted.index)
    values = np.column_stack([records.y[kept], predicted[ids[kept]]])
    weights = records.weights[kept]
    values -= condition_effects(values, pd.DataFrame(records.fixed[kept, 1:]), weights)
    return _by_line(pd.DataFrame(values, ids[kept], ["observed", "predicted"]), weights)


def observed_means(model: GenomicModel, X: Any, trait: Trait) -> pd.Series:
    """Each training line's weighted mean record, brought to the average conditions."""
    records, ids = _records(X, trait)
    adjusted = records.y - records.fixed[:, 1:] @ model.fixed_coefficients_[1:]
    return _by_line(pd.DataFrame(adjusted, ids), records.weights)[0]


def _records(X: Any, trait: Trait) -> tuple[Records, pd.Index]:
    with without_notes():
        records = join_records(line_ids(X), len(X), trait.y, trait.conditions, trait.weights)
    return records, line_ids(X)[records.rows[records.line]]


def _by_line(values: pd.DataFrame, weights: np.ndarray) -> pd.DataFrame:
    line, ids = values.index.factorize(sort=True)
    return pd.DataFrame(line_means(values.to_numpy(), line, weights), ids, values.columns)
