"""Candidate parents as a fitted model sees them, on one trait or on an index of several."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from krmmpy.breeding.selection import select
from krmmpy.data.dosages import Dosages
from krmmpy.data.genotypes import text_labels
from krmmpy.data.readers.phenotypes import find_column
from krmmpy.kernels.coding import Coding, Design
from krmmpy.models.base import GenomicModel
from krmmpy.models.inputs import MarkerLines, MarkerPanel
from krmmpy.models.markers import marker_effects
from krmmpy.runtime.errors import InputError, repeated, some, without_notes
from krmmpy.runtime.files import FilePath, matching
from krmmpy.storage.archive import load
from krmmpy.workflow.layout import MODEL, each_trait

Models: TypeAlias = GenomicModel | FilePath | Mapping[str, "Models"] | list["Models"]
ByLine: TypeAlias = pd.Series | Mapping[str, object]
MALE, FEMALE, EITHER = 1, -1, 0
_SEXES = dict.fromkeys(("m", "male", "sire"), MALE) | dict.fromkeys(("f", "female", "dam"), FEMALE)


def models_by_trait(given: Models) -> dict[str, GenomicModel]:
    """From models, saved models or folders of `krmmpy fit`. A joint model gives all its traits."""
    if isinstance(given, GenomicModel):
        check_is_fitted(given)
        return {str(trait): model for trait, model in given.trait_models.items()}
    if isinstance(given, str | os.PathLike):
        files = matching(Path(given), each_trait(MODEL)) if Path(given).is_dir() else [given]
        if not files:
            raise InputError(f"{given} has no {MODEL}. Give the --out folder of krmmpy fit.")
        given = list(map(load, files))
    if not isinstance(given, Mapping | list) or not given:
        raise InputError(f"Give a fitted or saved model, or several, not {type(given).__name__}.")
    found: dict[str, GenomicModel] = {}
    for key, each in given.items() if isinstance(given, Mapping) else [(None, e) for e in given]:
        for trait, model in (own := models_by_trait(each)).items():
            name = str(key) if key is not None and len(own) == 1 else trait
            if found.setdefault(name, model) is not model:
                raise InputError(f"Two of the models are of a trait called {name!r}.")
    return found


@dataclass(frozen=True)
class Index:
    """Σ coefficient × trait, about its mean. One trait without a weight stays as it is."""

    models: dict[str, GenomicModel]
    coefficients: pd.Series
    values: pd.Series  # the candidates' breeding values, by ID
    sign: int  # -1 if lower is better

    @classmethod
    def of(
        cls,
        given: Models,
        candidates: object,
        weights: Mapping[str, float] | None,
        directions: Mapping[str, str] | None,
        scale: str,
    ) -> "Index":
        models = models_by_trait(given)
        named = pd.DataFrame(columns=list(models))
        if weights is not None:
            models = {n: models[n] for n in (find_column(named, name) for name in weights)}
        tables = {name: _breeding_values(model, candidates) for name, model in models.items()}
        if len(models) == 1 and weights is None and not directions:
            ((name, model),), (table,) = models.items(), tables.values()
            sign = -1 if model.lower_is_better_ else 1
            return cls(models, pd.Series({name: 1.0}), table["prediction"].rename(name), sign)
        usual = {name: "lower" for name, model in models.items() if model.lower_is_better_}
        stated = usual | {find_column(named, n): way for n, way in (directions or {}).items()}
        stated = {name: way for name, way in stated.items() if name in models}
        chosen = select(tables, weights, directions=stated, scale=scale, top=1)
        values = chosen.table.set_index("id")["index"][next(iter(tables.values())).index]
        return cls(models, chosen.coefficients, values.rename("index"), 1)


def _breeding_values(model: GenomicModel, candidates: object) -> pd.DataFrame:
    """`prediction` and `se` by ID, without what a parent does not pass on, such as dominance."""
    table = model.predictions(candidates).iloc[:: 1 + len(model.environments)]
    if isinstance(model.panel_, MarkerPanel) and "breeding_value" in table:
        lost = table["genetic_value"] - table["breeding_value"]
        table = table.assign(prediction=table["prediction"] - lost)
    ids = text_labels(table["id"])
    if not ids.is_unique:
        raise InputError(f"The parents have duplicate IDs: {repeated(ids)}.")
    return table[["prediction", "se"]].set_axis(ids)


@dataclass(frozen=True)
class Markers:
    """The parents' dosages at the markers of the models, which must have the same ones."""

    panel: MarkerPanel
    dosages: Dosages

    @classmethod
    def of(cls, index: Index, parents: object) -> "Markers":
        panel, *others = (model.panel_ for model in index.models.values())
        if not isinstance(panel, MarkerPanel) or panel.scale is None:
            raise InputError("This model was not fitted to the dosages of markers.")
        if not all(isinstance(other, MarkerPanel) and _alike(panel, other) for other in others):
            raise InputError("The traits' models must be fitted to the same markers and alleles.")
        with without_notes():  # predicting has given them
            dosages = panel.align(MarkerLines.of(parents), "model")(slice(None))
        return cls(panel, dosages)

    def take(self, rows: np.ndarray) -> "Markers":
        return replace(self, dosages=self.dosages.take_lines(rows))

    @property
    def ploidy(self) -> int:
        assert self.panel.scale
        return self.panel.scale.ploidy

    @property
    def design(self) -> Design:
        """Dosages about the training means, at which a missing call is taken to be."""
        means = self.dosages.summary.mean if self.panel.means is None else self.panel.means
        return Design(self.dosages, Coding(np.nan_to_num(means), np.isfinite(means) / 1.0))

    @property
    def frequencies(self) -> np.ndarray:
        assert self.panel.scale
        return ((self.design.coding.mean - self.panel.scale.origin) / self.ploidy).clip(0, 1)

    def effects(self, index: Index) -> np.ndarray:
        return index.coefficients.to_numpy() @ list(map(marker_effects, index.models.values()))


def _alike(one: MarkerPanel, other: MarkerPanel) -> bool:
    names, alleles = zip(
        *((p.names, None if p.map is None else p.map["counted"]) for p in (one, other)), strict=True
    )
    same = np.array_equal(*names) and np.array_equal(*alleles)
    return same and one.scale == other.scale and one.used.shape == other.used.shape


def rows_of(ids: pd.Index, wanted: Iterable[object]) -> np.ndarray:
    labels = text_labels(wanted)
    if (lacking := (rows := ids.get_indexer(labels)) < 0).any():
        raise InputError(f"These are not among the parents: {some(labels[lacking].unique())}.")
    return rows


def by_line(given: ByLine, ids: pd.Index, name: str) -> pd.Series:
    """The values of these lines, with NaN for one that has none."""
    if not isinstance(given, pd.Series | Mapping):
        raise InputError(f"{name} must be a Series or a dict by ID, not {type(given).__name__}.")
    values = pd.Series(given)
    values = values.set_axis(text_labels(values.index))
    if not values.index.is_unique or not ids.isin(values.index).any():
        raise InputError(f"{name} must have each parent's ID once, but has {some(values.index)}.")
    return values.reindex(ids)


def sexes_of(sex: ByLine | None, ids: pd.Index) -> np.ndarray:
    if sex is None:
        return np.full(len(ids), EITHER)
    given = by_line(sex, ids, "sex").astype(object)
    codes = given.astype(str).str.lower().map(_SEXES)
    if codes.isna().any():
        strays = [f"{line}: {value}" for line, value in given[codes.isna()].items()]
        raise InputError(f"Each parent's sex must be M or F, unlike {some(strays)}.")
    if codes.nunique() < 2:
        raise InputError("The parents are all of one sex.")
    return codes.to_numpy(int)
