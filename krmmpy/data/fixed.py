"""The design matrix of fixed effects, learnt from training records and applied to new ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import text_labels
from krmmpy.runtime.errors import InputError, note, some
from krmmpy.runtime.memory import check_memory
from krmmpy.runtime.storable import storable


@storable
@dataclass
class FixedDesign:
    """An intercept, numeric columns as covariates, and other columns as treatment contrasts.

    Every column but the intercept is centred, so the first coefficient is the trait's level
    under the average conditions of training.
    """

    columns: list[str]
    levels: dict[str, list[str]]
    kept: np.ndarray  # which expanded columns are not aliased
    averages: np.ndarray
    names: list[str]

    @classmethod
    def learn(cls, frame: pd.DataFrame | None) -> "FixedDesign":
        if frame is None:
            return cls([], {}, np.zeros(0, int), np.zeros(0), ["intercept"])
        levels = {
            name: list(text_labels(pd.Categorical(column).remove_unused_categories().categories))
            for name, column in frame.items()
            if not pd.api.types.is_numeric_dtype(column)
        }
        names, matrix = _expand(frame, levels)
        averages = matrix.mean(axis=0)
        varies = np.ptp(matrix, axis=0) > 0
        kept = independent_columns((matrix - averages) * varies)
        if len(kept) < len(names):
            aliased = np.delete(names, kept)
            note(
                f"Dropped fixed effects that are constant or aliased with others: {some(aliased)}."
            )
        return cls(list(frame), levels, kept, averages[kept], ["intercept", *names[kept].tolist()])

    def matrix(self, frame: pd.DataFrame | None, n_rows: int) -> np.ndarray:
        """Rows × coefficients. Without a frame, every row is at the average conditions."""
        matrix = np.zeros((n_rows, len(self.names)))
        matrix[:, 0] = 1
        if frame is not None:
            if not self.columns:
                raise InputError("The model was fitted without fixed effects.")
            if absent := [name for name in self.columns if name not in frame]:
                raise InputError(f"The fixed effects lack the columns {some(absent)}.")
            matrix[:, 1:] = (
                _expand(frame[self.columns], self.levels)[1][:, self.kept] - self.averages
            )
        return matrix

    def uncentred(self, coefficients: np.ndarray) -> pd.Series:
        """The coefficients as R's `lm` would give them."""
        values = coefficients.copy()
        values[0] -= self.averages @ coefficients[1:]
        return pd.Series(values, self.names)


def _expand(frame: pd.DataFrame, levels: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    width = frame.shape[1] + sum(map(len, levels.values()))
    check_memory(
        24.0 * len(frame) * width,
        f"A design of {len(frame)} records × {width} fixed effects",
        "Check that no column of IDs or measurements is being read as a factor.",
    )
    names, blocks = [], [np.zeros((len(frame), 0))]
    for name, column in frame.items():
        if column.isna().any():
            raise InputError(f"The fixed effect {name!r} has missing values.")
        if name in levels:
            values = text_labels(pd.Index(column.to_numpy()))
            codes = pd.Index(levels[name]).get_indexer(values)
            if (codes < 0).any():
                raise InputError(
                    f"The fixed effect {name!r} has levels that training did not have: "
                    f"{some(values[codes < 0].unique())}. It had {some(levels[name])}."
                )
            names += [f"{name}[{level}]" for level in levels[name][1:]]
            blocks.append(codes[:, None] == np.arange(1, len(levels[name])))
        else:
            numbers = pd.to_numeric(column, errors="coerce").to_numpy(float)
            if not np.isfinite(numbers).all():
                raise InputError(f"The fixed effect {name!r} must hold finite numbers.")
            names.append(name)
            blocks.append(numbers[:, None])
    return np.array(names, str), np.hstack(blocks)


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """The columns that are no combination of earlier ones, as R's `lm` keeps them."""
    gram = matrix.T @ matrix
    factor, kept = np.zeros_like(gram), []
    for j in range(len(gram)):
        remainder = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if remainder[0] > 1e-11 * gram[j, j]:
            factor[j:, j] = remainder / np.sqrt(remainder[0])
            kept.append(j)
    return np.array(kept, int)
