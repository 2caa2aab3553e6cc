"""How good one test set's predictions are. Each column of a matrix of predictions is a model."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from krmmpy.data.records import Records
from krmmpy.models.conditions import Shrinkage, line_means, within_conditions

FEWEST_TESTED = 3
METRICS = {
    "ability": "Predictive ability",
    "snr": "Signal-to-noise ratio",
    "rmse": "Root mean squared error",
    "slope": "Slope",
    "top_overlap": "Overlap of the top lines",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "brier": "Brier score",
}
LOSSES = ("rmse", "brier")

Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scoring:
    """`top` is the share that is selected, and `classes` are a binary trait's two values."""

    top: float = 0.1
    lower_is_better: bool = False
    classes: np.ndarray | None = None
    terms: Shrinkage = field(default_factory=dict)

    def __call__(
        self, records: Records, predicted: np.ndarray, line: np.ndarray, true: np.ndarray | None
    ) -> Scores:
        """Score the records of one environment, through their lines' weighted means."""
        observed = records.y
        plain = within_conditions(np.column_stack([observed, predicted]), records, self.terms)
        means = line_means(plain, line, records.weights)
        y, fitted = means[:, :1], means[:, 1:]
        sign = -1 if self.lower_is_better else 1
        chosen = selected(sign * means, max(round(self.top * len(y)), 1))
        errors, fitted_variance = y - fitted, fitted.var(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ability = correlation(y, fitted)
            scores = {
                "ability": ability,
                "snr": fitted_variance / errors.var(axis=0),
                "rmse": np.sqrt(np.mean(errors**2, axis=0)),
                "slope": np.where(
                    np.ptp(fitted, axis=0), ability * y.std() / fitted_variance**0.5, np.nan
                ),
                "top_overlap": chosen[:, 0] @ chosen[:, 1:] / chosen[:, 0].sum(),
            }
            if true is not None:
                scores["accuracy"] = _accuracy(true, predicted, line, records, self.terms)
            if self.classes is not None:
                low, high = self.classes
                # Each record is predicted under its own conditions, as the test set shows them.
                chance = (plain[:, 1:] + (observed - plain[:, 0])[:, None] - low) / (high - low)
                case = observed == high
                scores["auc"] = auc(case, plain[:, 1:])
                scores["brier"] = np.mean((chance.clip(0, 1) - case[:, None]) ** 2, axis=0)
        return scores


def correlation(y: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Pearson's r: 0 for constant predictions, which rank at random, and NaN for a constant y."""
    if not np.ptp(y):
        return np.full(fitted.shape[1], np.nan)
    varies = np.ptp(fitted, axis=0) > 0
    y, fitted = y - y.mean(), fitted - fitted.mean(axis=0)
    scale = np.sqrt(np.sum(y**2) * np.sum(fitted**2, axis=0))
    return np.divide(np.sum(y * fitted, axis=0), scale, np.zeros_like(scale), where=varies)


def selected(values: np.ndarray, count: int) -> np.ndarray:
    """Each row's chance of being among a column's `count` highest, with ties drawn by lot."""
    cut = np.sort(values, axis=0)[-count]
    above, tied = values > cut, values == cut
    return above + tied * (count - above.sum(axis=0)) / tied.sum(axis=0)


def auc(case: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The chance that a case is predicted above a control, with ties as halves."""
    cases, controls = case.sum(), (~case).sum()
    ranks = pd.DataFrame(predicted).rank().to_numpy()
    return (case @ ranks - cases * (cases + 1) / 2) / (cases * controls)


def _accuracy(
    true: np.ndarray, predicted: np.ndarray, line: np.ndarray, records: Records, terms: Shrinkage
) -> np.ndarray:
    known = ~np.isnan(true)
    if len(np.unique(line[known])) < FEWEST_TESTED:
        return np.full(predicted.shape[1], np.nan)
    table, records = np.column_stack([true, predicted])[known], records.subset(known)
    means = line_means(within_conditions(table, records, terms), line[known], records.weights)
    return correlation(means[:, :1], means[:, 1:])
