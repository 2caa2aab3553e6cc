"""The path that every model shares: checking input, joining, matching markers and ranking."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from krmmpy.data.records import Records, join_records, locate_records, per_record, trait_values
from krmmpy.models.inputs import MarkerLines
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError


@dataclass
class GeneticValues:
    """What a model says of some lines. A model that claims no uncertainty leaves it None."""

    value: np.ndarray  # as a deviation from the fixed part
    se: np.ndarray | None = None
    reliability: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # more for the table

    def table(self) -> dict[str, np.ndarray]:
        unknown = np.full(len(self.value), np.nan)
        return {
            "genetic_value": self.value,
            "se": unknown if self.se is None else self.se,
            "reliability": unknown if self.reliability is None else self.reliability,
            **self.columns,
        }


def best_first(table: pd.DataFrame, lower_is_better: bool) -> pd.DataFrame:
    """Sort a prediction table, and add the ranks."""
    # Genetic values still order the lines when they are too small to show in the prediction.
    keys = ["prediction", "genetic_value"]
    table = table.sort_values(keys, ascending=lower_is_better, ignore_index=True)
    table.insert(5, "rank", table.index + 1)
    return table


class GenomicModel(RegressorMixin, BaseEstimator):
    """Base of the estimators. A subclass supplies `_fit` and `_genetic_values`.

    Attributes
    ----------
    fixed_effects_ : pandas.Series
        The intercept and the coefficients of `fixed`.
    training_ids_, ungenotyped_ : list of str
        The lines that were fitted, and the phenotyped lines that had no genotypes.
    n_lines_, n_records_ : int
        How many lines and records were fitted.
    panel_ : MarkerPanel
        The training markers, and how many of them were monomorphic or had missing calls.
    """

    takes_fixed: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True
    has_uncertainty: ClassVar[bool] = True

    def _fit(self, dosages: Any, records: Records) -> np.ndarray:
        """Fit the phenotyped lines, and return the coefficients of `records.fixed`."""
        raise NotImplementedError

    def _genetic_values(self, dosages: Any, uncertainty: bool) -> GeneticValues:
        """Evaluate a batch of lines whose markers are in training order."""
        raise NotImplementedError

    def _batch_size(self) -> int:
        """How many lines `_genetic_values` takes at once in bounded memory."""
        return 4096

    def _lines(self, X: Any) -> Any:
        """X in strict form. A model of supplied kernels gives its own kind of lines."""
        return MarkerLines.of(X)

    def fit(self, X: Any, y: Any, *, fixed: Any = None, sample_weight: Any = None) -> Self:
        """Fit one trait.

        Parameters
        ----------
        X : array, DataFrame or Genotypes
            Lines × markers, with NaN for a missing call.
        y : array or Series
            NaN marks an unphenotyped line. If X and y both have labels they join by ID, and an
            ID may have several records.
        fixed : DataFrame or array, optional
            Fixed effects of each record, besides the intercept. Numbers are covariates; text
            and categories are factors.
        sample_weight : array or Series, optional
            The precision of each record: its residual variance is σ²e / weight.
        """
        return self._fit_lines(self._lines(X), y, fixed, sample_weight)

    def _fit_lines(self, lines: Any, y: Any, fixed: Any, sample_weight: Any) -> Self:
        name = type(self).__name__
        if fixed is not None and not self.takes_fixed:
            raise InputError(
                f"{name} takes no fixed effects. Use GBLUP, or adjust the trait first."
            )
        if sample_weight is not None and not self.takes_weights:
            raise InputError(f"{name} takes no weights. Use GBLUP, RKHS or BayesianRegression.")
        for stale in [attribute for attribute in vars(self) if attribute.endswith("_")]:
            delattr(self, stale)
        ids = lines.joining_ids(y)
        records = join_records(ids, len(lines), y, fixed, sample_weight)
        self.panel_, training = lines.training(records.rows)
        self.n_features_in_ = lines.width
        self.n_lines_, self.n_records_ = len(records.rows), len(records.y)
        self.training_ids_ = [] if lines.ids is None else lines.ids[records.rows].tolist()
        self.ungenotyped_ = records.ungenotyped
        self.fixed_design_ = records.fixed_design
        self.fixed_coefficients_ = self._fit(training, records)
        return self

    @property
    def fixed_effects_(self) -> pd.Series:
        return self.fixed_design_.uncentred(self.fixed_coefficients_)

    def predict(self, X: Any, return_std: bool = False, *, fixed: Any = None) -> Any:
        """Predict on the trait's scale, in the order of X's rows.

        Without `fixed`, every line is predicted under the average conditions of training.
        With `return_std`, also return the standard error of each line's genetic value.
        """
        if return_std and not self.has_uncertainty:
            raise InputError(f"{type(self).__name__} has no standard errors. GBLUP and RKHS do.")
        columns = self._columns(self._lines(X), fixed, return_std)
        return (columns["prediction"], columns["se"]) if return_std else columns["prediction"]

    def rank(self, X: Any, *, fixed: Any = None, lower_is_better: bool = False) -> pd.DataFrame:
        """The prediction table: one row a line, best first."""
        lines = self._lines(X)
        ids = pd.RangeIndex(len(lines)) if lines.ids is None else lines.ids
        table = pd.DataFrame({"id": ids, **self._columns(lines, fixed, self.has_uncertainty)})
        known = lines.ids is not None and self.training_ids_
        table.insert(5, "phenotyped", ids.isin(self.training_ids_) if known else pd.NA)
        return best_first(table, lower_is_better)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, over the records that have a value and a genotyped line."""
        from sklearn.metrics import r2_score  # slow to import

        lines, (values, labels) = self._lines(X), trait_values(y)
        line = locate_records(lines.joining_ids(y), len(lines), labels, len(values))
        known = (line >= 0) & ~np.isnan(values)
        weights = per_record("sample_weight", sample_weight, labels, len(values))
        return r2_score(
            values[known],
            self._columns(lines, None, False)["prediction"][line[known]],
            sample_weight=None if weights is None else weights.iloc[known, 0],
        )

    def _batches(self, lines: Any) -> Iterator[Any]:
        """The lines, aligned with training, a batch at a time."""
        check_is_fitted(self)
        aligned = self.panel_.align(lines, type(self).__name__)
        with progress.task("Predicting", len(lines)) as advance:
            for batch in spans(len(lines), self._batch_size()):
                yield aligned(batch)
                advance(batch.stop - batch.start)

    def _columns(self, lines: Any, fixed: Any, uncertainty: bool) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        frame = per_record("fixed", fixed, lines.ids, len(lines))
        level = self.fixed_design_.matrix(frame, len(lines)) @ self.fixed_coefficients_
        parts = [self._genetic_values(b, uncertainty).table() for b in self._batches(lines)]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {"prediction": level + columns["genetic_value"], **columns}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fixed_coefficients_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
