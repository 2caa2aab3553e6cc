"""BGLR's y, bounds, weights and groups in strict form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import text_labels
from krmmpy.data.joining import trait_values
from krmmpy.data.labels import ids_in, index_of, per_record
from krmmpy.runtime.errors import InputError, some
from krmmpy.samplers.gibbs.problem import Response


@dataclass
class Rows:
    """All rows. Only those with a response are sampled: the others follow from the effects."""

    y: np.ndarray  # as given
    labels: pd.Index | None
    weights: np.ndarray  # BGLR's: Var(e) = σ² / weight²
    known: np.ndarray  # positions of the rows with a value, a class or a bound
    response: Response  # of these
    levels: list[Any]
    group_names: list[str]

    @classmethod
    def of(cls, y: Any, ordinal: bool, a: Any, b: Any, weights: Any, groups: Any) -> "Rows":
        labels = ids_in(index_of(y))
        given, values, levels = _classes(y) if ordinal else _numbers(y)
        if ordinal and any(extra is not None for extra in (a, b, groups)):
            raise InputError("An ordinal response takes no bounds (a, b) and no groups.")

        def column(name: str, entries: Any) -> pd.Series:
            frame = per_record(name, entries, labels, len(given))
            if frame is None or frame.shape[1] != 1:
                raise InputError(f"{name} must have one value for each row of y.")
            return frame.iloc[:, 0]

        def numbers(name: str, entries: Any, default: float) -> np.ndarray:
            if entries is None:
                return np.full(len(given), default)
            return _floats(name, column(name, entries))

        low = np.fmax(numbers("a", a, np.nan), -np.inf)
        high = np.fmin(numbers("b", b, np.nan), np.inf)
        censored = np.isnan(values) & ((low > -np.inf) | (high < np.inf))
        if (empty := censored & (low >= high)).any():
            raise InputError(f"a must be below b, but is not in row {empty.argmax() + 1}.")
        w = numbers("weights", weights, 1.0)
        known = np.flatnonzero(~np.isnan(values) | censored)
        if not (np.isfinite(w[known]) & (w[known] > 0)).all():
            raise InputError(
                "weights must be positive and finite. To leave a row out, set y to NaN."
            )
        bounds = np.where(censored[:, None], np.column_stack([low, high]), np.nan)[known]
        middles = np.ma.filled(np.ma.masked_invalid(bounds).mean(axis=1), np.nan)
        values = np.where(censored[known], middles, values[known])
        if len(known) < 2 or np.ptp(values) == 0:
            raise InputError(f"y must vary, but its {len(known)} usable rows do not.")
        member = pd.Categorical(
            np.zeros(len(known)) if groups is None else column("groups", groups).iloc[known]
        ).remove_unused_categories()
        if (member.codes < 0).any():
            raise InputError(f"groups is missing in rows {some(known[member.codes < 0] + 1)}.")
        response = replace(Response.of(values, w[known] ** 2, ordinal), groups=member.codes)
        response = replace(response, bounds=bounds) if censored.any() else response
        names = [] if groups is None else list(text_labels(member.categories))
        return cls(given, labels, w, known, response, levels, names)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def unknown(self) -> np.ndarray:
        return np.delete(np.arange(len(self)), self.known)

    def variances(self) -> tuple[float, float]:
        """The trait's variance that sets the terms' priors, and that which sets the residual's."""
        if self.levels:
            return 1.0, 1.0
        y, w = self.response.y, self.weights[self.known]
        exact = np.isnan(self.response.bounds[:, 0])
        if np.unique(y[: exact.size][exact]).size > 1:
            y, w = y[exact], w[exact]
        return float(y.var(ddof=1)), float(np.var(w * (y - np.average(y, weights=w)), ddof=1))


def _floats(name: str, column: pd.Series) -> np.ndarray:
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error


def _numbers(y: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    values = trait_values(y)
    return values, values, []


def _classes(y: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """y, each row's class or NaN, and the classes: in their declared order, or else sorted."""
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = pd.DataFrame(y).iloc[:, 0]
    if np.ndim(y) != 1:
        raise InputError(f"y must be a vector, but its shape is {np.shape(y)}.")
    classes = pd.Categorical(y).remove_unused_categories()
    codes = np.where(classes.codes < 0, np.nan, classes.codes)
    return np.asarray(classes), codes, classes.categories.tolist()
