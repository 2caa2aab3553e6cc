"""The data of a comparison in strict form: lines, records, and one set of splits for all."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from krmmpy.data.genotypes import Genotypes, text_labels
from krmmpy.data.records import MIN_LINES, join_records, locate_records, per_record, trait_values
from krmmpy.evaluate import schemes
from krmmpy.evaluate.holdout import Holdout, Kernels, unshared
from krmmpy.evaluate.metrics import FEWEST_TESTED
from krmmpy.evaluate.splitting import Layout, Scheme
from krmmpy.models.inputs import MarkerLines
from krmmpy.models.mixed.estimator import DENSE_LINES
from krmmpy.models.mixed.supplied import KernelLines
from krmmpy.runtime.errors import InputError, note, one_of, some

_NAMED_SCHEMES = ("jacquin", "cv1", "cv2", "environment")


@dataclass(frozen=True)
class Trait:
    """One value for each record. `y` is NaN wherever the record cannot be used."""

    y: np.ndarray
    weights: np.ndarray | None
    true: np.ndarray | None


@dataclass(frozen=True)
class Fold:
    """One split's records of one trait, as masks."""

    trait: str
    name: Any
    train: np.ndarray
    test: np.ndarray


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what a refusal concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


@dataclass(frozen=True)
class Experiment:
    holdout: Holdout
    traits: dict[str, Trait]
    layout: Layout
    twins: np.ndarray | None  # without IDs, `layout.lines` where identical rows are one line

    @classmethod
    def of(
        cls, X: Any, y: Any, kernels: bool, environment: Any, fixed: Any, weights: Any, true: Any
    ) -> "Experiment":
        lines: Any = KernelLines.of(X) if kernels else MarkerLines.of(X)
        columns = _trait_columns(y)
        first = next(iter(columns.values()))
        ids, (values, labels) = lines.joining_ids(first), trait_values(first)
        rows = locate_records(ids, len(lines), labels, len(values))
        labels = lines.ids if labels is None else labels
        names = text_labels(range(len(rows))) if labels is None else labels
        layout = Layout(labels, names.to_numpy(object), rows >= 0)
        fixed, environment = _conditions(layout, fixed, environment)
        row_ids = text_labels(range(len(lines))) if lines.ids is None else lines.ids
        record_ids = row_ids if lines.ids is None else names
        fixed = None if fixed is None else fixed.set_axis(record_ids)
        holdout, traits = Holdout({}, record_ids, fixed, environment), {}
        conditions = holdout.conditions
        for name, column in columns.items():
            with about(f"Trait {name!r}"):
                precisions = _of_trait("sample_weight", weights, name, layout)
                values = _usable_values(ids, len(lines), column, conditions, precisions)
                traits[name] = Trait(
                    values, precisions, _of_trait("true_values", true, name, layout)
                )
        usable = ~np.isnan([trait.y for trait in traits.values()]).all(axis=0)
        needed = row_ids.isin(record_ids[usable]) & ~row_ids.duplicated()
        source = (_kernels if kernels else _genotypes)(lines, row_ids, needed)
        holdout = replace(holdout, source=source, share=needed.sum() <= DENSE_LINES)
        anonymous = not kernels and names.is_unique and not _has_ids(X)
        twins = _twins(lines, rows, layout.lines) if anonymous else None
        return cls(holdout, traits, replace(layout, usable=usable, environment=environment), twins)

    def scheme(self, cv: Any, groups: Any, seed: Any) -> Scheme:
        """Whatever `cv` was given as."""
        if hasattr(cv, "split") and not isinstance(cv, str | Scheme | PredefinedSplit):
            classes = pd.factorize(next(iter(self.traits.values())).y)[0]
            return schemes.OverLines(cv, classes, groups)
        if groups is not None:
            raise InputError("groups is for scikit-learn's splitters. See LeaveFamilyOut(groups).")
        if isinstance(cv, str):
            return {
                "jacquin": schemes.RandomSplits(random_state=seed),
                "cv1": schemes.CV1(random_state=seed),
                "cv2": schemes.CV2(random_state=seed),
                "environment": schemes.LeaveEnvironmentOut(),
            }[one_of("cv, if it is a word,", cv, _NAMED_SCHEMES)]
        if isinstance(cv, PredefinedSplit):
            return schemes.GivenFolds(cv.test_fold)
        if isinstance(cv, Iterable):
            return schemes.GivenFolds(list(cv) if isinstance(cv, Iterator) else cv)
        return cv if isinstance(cv, Scheme) else schemes.LineKFold(cv, random_state=seed)

    def folds(self, scheme: Scheme) -> list[Fold]:
        """Every trait on the same splits, less those that leave it too few records."""
        layout = self.layout
        if scheme.is_random and self.twins is not None:
            layout = replace(layout, lines=self.twins)
        splits, line, folds = list(scheme.splits(layout)), pd.factorize(layout.lines)[0], []
        for trait, values in self.traits.items():
            known, skipped = ~np.isnan(values.y), []
            for name, train, test in splits:
                train, test = train & known, test & known
                trained, tested = (len(np.unique(line[side])) for side in (train, test))
                if trained >= MIN_LINES and tested >= FEWEST_TESTED and np.ptp(values.y[train]):
                    folds.append(Fold(trait, name, train, test))
                else:
                    skipped.append(name)
            need = f"{MIN_LINES} training lines that vary and {FEWEST_TESTED} test lines"
            if len(skipped) == len(splits):
                raise InputError(f"Trait {trait!r}: under {scheme}, no split has {need}.")
            if skipped:
                note(f"Trait {trait!r} skips the splits {some(skipped)}, which lack {need}.")
        return folds


def _trait_columns(y: Any) -> dict[str, Any]:
    if isinstance(y, Mapping):
        y = pd.DataFrame(y)
    if isinstance(y, pd.DataFrame):
        if y.shape[1] == 0 or not y.columns.astype(str).is_unique:
            raise InputError(f"y needs traits with distinct names, not [{some(y.columns)}].")
        return {str(name): column for name, column in y.items()}
    if np.ndim(y) == 2:
        return {f"y{k}": column for k, column in enumerate(np.transpose(y), 1)}
    return {"y" if getattr(y, "name", None) is None else str(y.name): y}


def _conditions(
    layout: Layout, fixed: Any, environment: Any
) -> tuple[pd.DataFrame | None, np.ndarray | None]:
    """Environments as text or None, and the fixed effects that are not those again."""
    fixed = per_record("fixed", fixed, layout.ids, len(layout.lines))
    if environment is None:
        return fixed, None
    column = layout.column("environment", environment)
    codes, labels = pd.factorize(column)
    if fixed is not None:
        others = [name for name in fixed if (pd.factorize(fixed[name])[0] != codes).any()]
        fixed = fixed[others] if others else None
    return fixed, np.array([*text_labels(pd.Index(np.asarray(labels))), None], object)[codes]


def _of_trait(name: str, values: Any, trait: str, layout: Layout) -> np.ndarray | None:
    """Numbers for each record, from one column for all traits or a frame with one for each."""
    if values is None:
        return None
    if isinstance(values, pd.DataFrame) and values.shape[1] > 1:
        if trait not in (values := values.rename(columns=str)):
            raise InputError(f"{name} has no column for it, only {some(values)}.")
        values = values[trait]
    with about(name):
        return trait_values(layout.column(name, values))[0]


def _usable_values(
    ids: pd.Index | None, n_rows: int, column: Any, conditions: Any, weights: Any
) -> np.ndarray:
    frame = None if conditions is None else {name: c.array for name, c in conditions.items()}
    records = join_records(ids, n_rows, column, frame, weights)
    y = np.full(len(column), np.nan)
    y[records.positions] = records.y
    return y


def _has_ids(X: Any) -> bool:
    labelled = isinstance(X, pd.DataFrame) and not isinstance(X.index, pd.RangeIndex)
    return labelled or isinstance(X, Genotypes)


def _twins(lines: MarkerLines, rows: np.ndarray, names: np.ndarray) -> np.ndarray:
    prints = pd.factorize(lines.dosages.fingerprints())[0]
    same = pd.Series(names).groupby(np.where(rows < 0, -1, prints[rows]))
    return same.transform("first").to_numpy(object)


def _genotypes(lines: MarkerLines, ids: pd.Index, needed: np.ndarray) -> Genotypes:
    """The lines that have records. The map is left behind, since all share their alleles."""
    markers = pd.RangeIndex(lines.width) if lines.genotypes is None else lines.genotypes.markers
    return unshared(Genotypes(lines.dosages.take_lines(needed), ids[needed], markers))


def _kernels(lines: KernelLines, ids: pd.Index, needed: np.ndarray) -> Kernels:
    matrices = lines.training(np.flatnonzero(needed))[1].matrices
    return {name: pd.DataFrame(K, ids[needed], ids[needed]) for name, K in matrices.items()}
