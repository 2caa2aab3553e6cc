"""The base of the schemes: a scikit-learn splitter that knows which records are one line's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from krmmpy.data.genotypes import text_labels
from krmmpy.data.labels import index_of, one_per_record
from krmmpy.runtime.errors import InputError, note, some

Split = tuple[Any, np.ndarray, np.ndarray]  # its name, and masks of the training and test records


@dataclass(frozen=True)
class RecordLabels:
    """What a scheme may know of the records."""

    ids: pd.Index | None  # the user's labels, by which other columns are aligned
    lines: np.ndarray  # each record's line, as text
    usable: np.ndarray  # genotyped, and with a value
    environment: np.ndarray | None = None

    def column(self, name: str, values: Any) -> pd.Series:
        """One value for each record, from one for each record or for each ID."""
        return one_per_record(name, values, self.ids, len(self.lines))

    def numbered_lines(self) -> tuple[np.ndarray, int]:
        """Each record's line as its place among the sorted usable IDs, or -1; and their number."""
        names = pd.Index(np.unique(self.lines[self.usable]))
        return names.get_indexer(self.lines), len(names)

    def groups(self, name: str, values: Any) -> tuple[np.ndarray, pd.Index]:
        """Each usable record's place among the sorted labels, or -1; and those labels."""
        column = self.column(name, values)
        if lacking := np.count_nonzero(self.usable & column.isna()):
            note(f"{lacking} records have no label in {name}, and are never tested.")
        codes, labels = pd.factorize(column[self.usable], sort=True)
        places = np.full(len(column), -1)
        places[self.usable] = codes
        return places, text_labels(pd.Index(np.asarray(labels)))

    def environments(self, own: Any) -> tuple[np.ndarray, pd.Index]:
        if own is None and self.environment is None:
            raise InputError("This scheme needs each record's environment (--environment).")
        places, labels = self.groups("environment", self.environment if own is None else own)
        if len(labels) < 2:
            raise InputError(f"This scheme needs several environments, not {some(labels)} alone.")
        return places, labels


class Scheme(BaseCrossValidator):
    """Records are one line's if they share a value of `groups`, or else an index label of y or X.

    A line is never in both a training set and its test set, unless `splits_lines`.
    """

    splits_lines: bool = False
    is_random: ClassVar[bool] = False
    __metadata_request__split = {"groups": True}

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        raise NotImplementedError

    def splits(self, layout: RecordLabels) -> Iterator[Split]:
        """Each split's name, with masks of its usable training and test records."""
        line = pd.factorize(layout.lines)[0]
        for name, train, test in self._splits(layout):
            train, test = train & layout.usable, test & layout.usable
            if (train & test).any():
                raise InputError(f"Split {name} tests records that it also trains on.")
            if not self.splits_lines and (both := test & np.isin(line, line[train])).any():
                raise InputError(
                    f"Split {name} both trains on and tests the lines "
                    f"{some(np.unique(layout.lines[both]))}, which would flatter every model. Keep "
                    "each line's records together, or use CV2, LeaveEnvironmentOut or "
                    "GivenFolds(splits_lines=True) (--cv cv2, --cv environment, --split-lines)."
                )
            yield name, train, test

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        """Yield the positions of the training and the test records."""
        count, ids = np.shape(X if y is None else y)[0], index_of(y)
        if ids is None and np.shape(X)[:1] == (count,):
            ids = index_of(X)
        named = groups if groups is not None else range(count) if ids is None else ids
        layout = RecordLabels(ids, text_labels(named).to_numpy(object), np.ones(count, bool))
        for _, train, test in self.splits(layout):
            yield np.flatnonzero(train), np.flatnonzero(test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is None and y is None:
            raise InputError(f"{type(self).__name__} needs the data to count its splits.")
        return sum(1 for _ in self.split(X, y, groups))
