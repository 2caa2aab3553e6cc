"""The validation schemes."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.evaluate.splitting import RecordLabels, Scheme, Split
from krmmpy.models.folds import assign_folds
from krmmpy.runtime.errors import InputError, positive_number, some, whole_number
from krmmpy.samplers.chains import chain_generators


@dataclass(eq=False)
class LineKFold(Scheme):
    """Repeated K-fold over lines.

    >>> [test.tolist() for _, test in LineKFold(2).split(np.zeros(5), groups=list("aabcd"))]
    [[2, 4], [0, 1, 3]]
    """

    n_splits: int = 5
    _: KW_ONLY
    n_repeats: int = 1
    random_state: Any = 0
    is_random = True

    def _folds(self, layout: RecordLabels, count: int, rng: np.random.Generator) -> np.ndarray:
        line, n_lines = layout.numbered_lines()
        if count > n_lines:
            raise InputError(f"{n_lines} lines are too few for {count} folds.")
        return assign_folds(range(n_lines), count, rng).to_numpy()[line]

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        count = whole_number("The number of folds", self.n_splits, 2)
        rngs = chain_generators(self.random_state, whole_number("n_repeats", self.n_repeats))
        for repeat, rng in enumerate(rngs):
            folds = self._folds(layout, count, rng)
            for fold in range(count):
                yield repeat * count + fold + 1, folds != fold, folds == fold

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits * self.n_repeats

    def __str__(self) -> str:
        repeats = f", repeated {self.n_repeats} times" * (self.n_repeats > 1)
        return f"{self.n_splits}-fold cross-validation{repeats}"


class CV1(LineKFold):
    """Untested lines: a held-out line has no record in any environment."""

    def __str__(self) -> str:
        return f"CV1 (untested lines), {super().__str__()}"


@dataclass(eq=False)
class CV2(LineKFold):
    """Sparse testing: a line is held out in some environments, and trains in others.

    Its replicates in one environment stay together. A line with one environment always trains.
    """

    _: KW_ONLY
    environment: Any = None
    splits_lines: bool = True

    def _folds(self, layout: RecordLabels, count: int, rng: np.random.Generator) -> np.ndarray:
        (line, n_lines) = layout.numbered_lines()
        (place, names) = layout.environments(self.environment)
        folds, placed = np.full(len(line), -1), place >= 0
        cells, cell = np.unique(line[placed] * len(names) + place[placed], return_inverse=True)
        owner = cells // len(names)
        # Dealing one line's cells after another's puts them in different folds.
        order = np.lexsort((rng.random(len(cells)), rng.permutation(n_lines)[owner]))
        order = order[np.bincount(owner)[owner[order]] > 1]
        if len(order) < count:
            raise InputError("CV2 needs lines that were tested in several environments.")
        dealt = np.full(len(cells), -1)
        dealt[order] = np.arange(len(order)) % count
        folds[placed] = dealt[cell]
        return folds

    def __str__(self) -> str:
        return f"CV2 (sparse testing), {super().__str__()}"


@dataclass(eq=False)
class RandomSplits(Scheme):
    """By default the protocol of Jacquin et al. (2016): 100 times, a third of the lines."""

    n_splits: int = 100
    _: KW_ONLY
    test_size: float = 1 / 3
    random_state: Any = 0
    is_random = True

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        if positive_number("test_size", self.test_size) >= 1:
            raise InputError(f"test_size is a share of the lines, not {self.test_size!r}.")
        line, n_lines = layout.numbered_lines()
        rngs = chain_generators(self.random_state, whole_number("n_splits", self.n_splits))
        for number, rng in enumerate(rngs, 1):
            test = rng.permutation(n_lines)[line] < round(n_lines * self.test_size)
            yield number, ~test, test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def __str__(self) -> str:
        return f"{self.n_splits} random splits, each testing {self.test_size:.0%} of the lines"


def _each_out(places: np.ndarray, labels: pd.Index) -> Iterator[Split]:
    return ((label, places != k, places == k) for k, label in enumerate(labels))


@dataclass(eq=False)
class LeaveFamilyOut(Scheme):
    """Predict each family from the others. `families` has a label for each record or each ID."""

    families: Any

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        return _each_out(*layout.groups("families", self.families))

    def __str__(self) -> str:
        return "leaving out one family at a time"


@dataclass(eq=False)
class LeaveEnvironmentOut(Scheme):
    """Predict each environment from the others, in which the same lines may have records."""

    environment: Any = None
    splits_lines = True

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        return _each_out(*layout.environments(self.environment))

    def __str__(self) -> str:
        return "leaving out one environment at a time"


@dataclass(eq=False)
class ForwardByYear(Scheme):
    """Predict each year's new lines from all earlier years; with `splits_lines`, all its lines."""

    years: Any
    _: KW_ONLY
    splits_lines: bool = False

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        years = layout.column("years", self.years)
        if not pd.api.types.is_datetime64_any_dtype(years):
            numbers = pd.to_numeric(years.astype(object), errors="coerce")
            if (text := numbers.isna() & years.notna()).any():
                raise InputError(f"Years must be numbers, not {some(years[text].unique())}.")
            years = numbers
        (places, labels) = layout.groups("years", years.to_numpy())
        line = layout.numbered_lines()[0]
        for k in range(1, len(labels)):
            train, test = (places >= 0) & (places < k), places == k
            yield labels[k], train, test & (self.splits_lines | ~np.isin(line, line[train]))

    def __str__(self) -> str:
        return f"predicting each year's {'new ' * (not self.splits_lines)}lines from earlier years"


@dataclass(eq=False)
class GivenFolds(Scheme):
    """A fold label for each record or each ID, or a list of (training, test) positions in y.

    A record whose label is missing or -1 always trains.
    """

    folds: Any
    _: KW_ONLY
    splits_lines: bool = False

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        folds, count = self.folds, len(layout.lines)
        if isinstance(folds, list | tuple) and folds and isinstance(folds[0], list | tuple):
            for number, pair in enumerate(folds, 1):
                yield number, *_masks(pair, count)
        else:
            splits = _each_out(*layout.groups("folds", folds))
            yield from (split for split in splits if split[0] != "-1")

    def __str__(self) -> str:
        return "the given folds"


def _masks(pair: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    train, test = np.zeros((2, count), bool)
    try:
        for mask, positions in zip((train, test), pair, strict=True):
            mask[positions] = True
    except (IndexError, ValueError) as error:
        raise InputError(
            f"A split must be a pair of training and test positions below {count}: {error}."
        ) from error
    return train, test


@dataclass(eq=False)
class OverLines(Scheme):
    """Another scikit-learn splitter, applied to the lines in their order of appearance."""

    splitter: Any
    classes: np.ndarray  # of each record, for a stratified splitter
    groups: Any = None

    def _splits(self, layout: RecordLabels) -> Iterator[Split]:
        line, groups = pd.factorize(layout.lines)[0], None
        first = np.unique(line, return_index=True)[1]
        if self.groups is not None:
            groups = layout.groups("groups", self.groups)[0]
            by_line = pd.Series(groups[layout.usable]).groupby(line[layout.usable])
            if (by_line.nunique() > 1).any():
                raise InputError("groups must be the same for all records of a line.")
            groups = pd.Series(groups).groupby(line).max().to_numpy()
        try:
            pairs = list(self.splitter.split(first[:, None], self.classes[first], groups))
        except ValueError as error:
            raise InputError(f"{self} cannot split these lines: {error}") from error
        for number, pair in enumerate(pairs, 1):
            train, test = _masks(pair, len(first))
            yield number, train[line], test[line]

    def __str__(self) -> str:
        return type(self.splitter).__name__
