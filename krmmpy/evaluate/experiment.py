"""The data of a comparison in strict form: lines, records, and one set of splits for all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from krmmpy.data.duplicates import first_of_each
from krmmpy.data.genotypes import text_labels
from krmmpy.data.joining import trait_column, usable_mask
from krmmpy.data.labels import per_record
from krmmpy.data.records import MIN_LINES, Records
from krmmpy.evaluate import schemes
from krmmpy.evaluate.metrics import FEWEST_TESTED
from krmmpy.evaluate.splitting import RecordLabels, Scheme
from krmmpy.models.folds import Refits
from krmmpy.models.inputs import MarkerLines
from krmmpy.models.training import DENSE_LINES, Lines
from krmmpy.runtime.errors import InputError, note, one_of, some

_NAMED_SCHEMES = ("jacquin", "cv1", "cv2", "environment")


@dataclass(frozen=True)
class Fold:
    """One split's records of one trait, as masks."""

    trait: str
    name: Any
    train: np.ndarray
    test: np.ndarray
    split: np.ndarray  # the training records of all traits


@dataclass(frozen=True)
class Experiment:
    refits: Refits  # the lines that have records
    records: Records
    usable: dict[str, np.ndarray]  # each trait's records, as a mask
    true: dict[str, np.ndarray]  # true genetic values, if they are known
    layout: RecordLabels
    individuals: np.ndarray  # `layout.lines`, with one name for duplicated samples

    @classmethod
    def of(cls, lines: Lines, records: Records, true_values: Any) -> "Experiment":
        given = per_record("true_values", true_values, records.ids, len(records))
        masks = {name: usable_mask(records, lines, name) for name in records.traits}
        true = {} if given is None else {n: trait_column(given, n, "true_values") for n in masks}
        known = np.any(list(masks.values()), axis=0)
        needed = np.unique(records.row[known])
        lines, records = lines.among(needed), records.on_rows(needed)
        names = text_labels(records.ids).to_numpy(object)
        first = np.arange(len(lines))
        if isinstance(lines, MarkerLines):
            first = lines.first_rows(lines.dosages, first)
            if lines.ids is None:  # even equal rows that may be two lines are safer together
                first = first[first_of_each(lines.dosages.fingerprints())]
        first = np.append(first, -1)[records.row]
        individuals = pd.Series(names).groupby(first).transform("first").to_numpy(object)
        environment = None
        if records.environment is not None:
            environment = np.array([*records.environment.categories, None], object)[
                records.environment.codes
            ]
        layout = RecordLabels(records.ids, names, known, environment)
        refits = Refits(lines.sharing(False), len(lines) <= DENSE_LINES)
        return cls(refits, records, masks, true, layout, individuals)

    def scheme(self, cv: Any, groups: Any, seed: Any) -> Scheme:
        """Whatever `cv` was given as."""
        if hasattr(cv, "split") and not isinstance(cv, str | Scheme | PredefinedSplit):
            classes = pd.factorize(next(iter(self.records.traits.values())))[0]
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
        if scheme.is_random:
            layout = replace(layout, lines=self.individuals)
        splits, line, folds = list(scheme.splits(layout)), pd.factorize(layout.lines)[0], []
        for trait, known in self.usable.items():
            values, skipped = self.records.traits[trait], []
            for name, split, tested in splits:
                train, test = split & known, tested & known
                n_train, n_test = (len(np.unique(line[side])) for side in (train, test))
                if n_train >= MIN_LINES and n_test >= FEWEST_TESTED and np.ptp(values[train]):
                    folds.append(Fold(trait, name, train, test, split))
                else:
                    skipped.append(name)
            need = f"{MIN_LINES} training lines that vary and {FEWEST_TESTED} test lines"
            if len(skipped) == len(splits):
                raise InputError(f"Trait {trait!r}: under {scheme}, no split has {need}.")
            if skipped:
                note(f"Trait {trait!r} skips the splits {some(skipped)}, which lack {need}.")
        return folds
