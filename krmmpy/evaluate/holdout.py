"""Fitting any model to some records, and predicting lines from that fit alone."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from krmmpy.data.fixed import FixedDesign
from krmmpy.data.genotypes import Genotypes
from krmmpy.models.base import GenomicModel
from krmmpy.runtime.errors import InputError, some, without_notes
from krmmpy.runtime.memory import check_memory

Kernels = dict[str, pd.DataFrame]


def sharing_products(genotypes: Genotypes) -> Genotypes:
    """The same genotypes, such that fits to subsets of them compute marker products once."""
    return replace(genotypes, dosages=genotypes.dosages.shared())


def unshared(genotypes: Genotypes) -> Genotypes:
    """The same genotypes, without the products that they have gathered."""
    dosages = copy(genotypes.dosages)
    dosages.source = None
    return replace(genotypes, dosages=dosages)


def line_ids(X: Genotypes | pd.DataFrame) -> pd.Index:
    """The lines of genotypes, or of a kernel."""
    return X.ids if isinstance(X, Genotypes) else X.index


def takes_kernels(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise


@dataclass
class Holdout:
    """What all splits have in common: the lines, and each record's line and conditions.

    It holds no phenotype. With `share`, each process computes the marker products once.
    """

    source: Genotypes | Kernels
    ids: pd.Index
    fixed: pd.DataFrame | None = None
    environment: np.ndarray | None = None
    share: bool = False
    _taken: dict[str, tuple[bytes, Genotypes]] = field(default_factory=dict, init=False)

    @cached_property
    def X(self) -> Any:
        if self.share and isinstance(self.source, Genotypes) and not self.source.dosages.source:
            return sharing_products(self.source)
        return self.source

    @cached_property
    def rows(self) -> np.ndarray:
        """Each record's row of X, or -1."""
        lines = self.X if isinstance(self.X, Genotypes) else self._kernel
        return line_ids(lines).get_indexer(self.ids)

    @cached_property
    def conditions(self) -> pd.DataFrame | None:
        """The fixed effects, with the environment among them."""
        if self.environment is None:
            return self.fixed
        others = {} if self.fixed is None else {n: c.array for n, c in self.fixed.items()}
        return pd.DataFrame({"(environment)": self.environment, **others}, self.ids)

    def __reduce__(self) -> tuple[Any, ...]:
        source = unshared(self.source) if isinstance(self.source, Genotypes) else self.source
        return Holdout, (source, self.ids, self.fixed, self.environment, self.share)

    def predict(
        self,
        model: Any,
        y: np.ndarray,
        weights: Any,
        rows: np.ndarray,
        environments: np.ndarray | None = None,
    ) -> np.ndarray:
        """Fit a copy of `model` to the records where `y` is not NaN, and predict these rows of X.

        A model of trials predicts each in its entry of `environments`, if training had that one.
        Other predictions are for the average conditions of training.
        """
        model = clone(model, safe=False)
        if not isinstance(model, GenomicModel):
            return self._predict_from_arrays(model, y, weights, rows)
        values, conditions = pd.Series(y, self.ids), self.conditions
        X = self._lines("training", np.unique(self.rows[~np.isnan(y)])) if self.share else self.X
        if self.environment is not None and has_fit_parameter(model, "environment"):
            options = {"environment": self.environment, "fixed": self.fixed}
            model.fit(X, values, sample_weight=weights, **options)
            assert environments is not None
            return self._in_environments(model, rows, environments, self.environment[~np.isnan(y)])
        if not model.takes_fixed:
            values, conditions = pd.Series(self._adjusted(y, weights), self.ids), None
        model.fit(X, values, fixed=conditions, sample_weight=weights)
        return self._of_rows(model, rows)

    def _lines(self, role: str, rows: np.ndarray) -> Any:
        """Genotypes at these rows. One split's models share them, and so their summaries."""
        if not isinstance(self.X, Genotypes):
            return self.X
        if role not in self._taken or self._taken[role][0] != rows.tobytes():
            self._taken.pop(role, None)  # frees them first
            self._taken[role] = rows.tobytes(), self.X[rows[rows >= 0]]
        return self._taken[role][1]

    def _of_rows(self, model: Any, rows: np.ndarray, **options: Any) -> np.ndarray:
        distinct, place = np.unique(rows, return_inverse=True)
        if isinstance(self.X, Genotypes):
            return model.predict(self._lines("test", distinct).dosages, **options)[place]
        return model.predict({n: K.iloc[distinct] for n, K in self.X.items()}, **options)[place]

    def _in_environments(
        self, model: Any, rows: np.ndarray, environments: np.ndarray, trained: np.ndarray
    ) -> np.ndarray:
        predicted, known = np.empty(len(rows)), set(trained)
        for name in set(environments):
            here = environments == name
            place = name if name in known else None
            predicted[here] = self._of_rows(model, rows[here], environment=place)
        return predicted

    def _predict_from_arrays(
        self, model: Any, y: np.ndarray, weights: Any, rows: np.ndarray
    ) -> np.ndarray:
        """Any other estimator gets a row for each record, and training means for missing calls."""
        train, name = ~np.isnan(y), type(model).__name__
        if weights is not None and not has_fit_parameter(model, "sample_weight"):
            raise InputError(f"{name} takes no weights.")
        options = {} if weights is None else {"sample_weight": np.asarray(weights)[train]}
        known, new = self._features(self.rows[train], rows, name)
        if is_classifier(model):
            classes, codes = np.unique(y[train], return_inverse=True)
            return model.fit(known, codes, **options).predict_proba(new) @ classes
        model.fit(known, self._adjusted(y, weights)[train], **options)
        return np.ravel(model.predict(new))

    def _features(self, train: np.ndarray, test: np.ndarray, name: str) -> list[np.ndarray]:
        if not isinstance(self.X, Genotypes):
            if len(self.X) > 1:
                raise InputError(f"{name} takes one kernel, not {some(self.X)}.")
            return [self._kernel.to_numpy()[np.ix_(rows, train)] for rows in (train, test)]
        dosages, count = self.X.dosages, len(train) + len(test)
        job = f"{name} on {count:,} records × {dosages.shape[1]:,} markers"
        check_memory(17.0 * count * dosages.shape[1], job, "krmmpy's models keep them packed.")
        means = dosages.take_lines(np.unique(train)).summary.mean
        blocks = [dosages.take_lines(rows).block().T for rows in (train, test)]
        for block in blocks:
            np.copyto(block, means, where=np.isnan(block))
        return blocks

    @property
    def _kernel(self) -> pd.DataFrame:
        return next(iter(self.X.values()))

    def _adjusted(self, y: np.ndarray, weights: Any) -> np.ndarray:
        """The training records, brought to their average conditions by least squares."""
        if self.conditions is None:
            return y
        train, adjusted = ~np.isnan(y), y.copy()
        precisions = np.ones(train.sum()) if weights is None else np.asarray(weights)[train]
        adjusted[train] -= condition_effects(y[train], self.conditions[train], precisions)
        return adjusted


def condition_effects(
    values: np.ndarray, conditions: pd.DataFrame, weights: np.ndarray
) -> np.ndarray:
    """What weighted least squares puts down to the conditions, in each column of `values`."""
    if conditions.columns.empty:
        return np.zeros_like(values)
    with without_notes():
        design = FixedDesign.learn(conditions).matrix(conditions, len(conditions))
    design /= np.abs(design).max(axis=0)  # covariates come in any units
    weighted = design.T * weights
    centred = values - values.mean(axis=0)
    slopes = np.linalg.lstsq(weighted @ design, weighted @ centred, rcond=1e-11)[0]
    return design[:, 1:] @ slopes[1:]
