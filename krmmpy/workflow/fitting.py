"""Fitting a study's traits, and the folder of results."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

from krmmpy.data.records import Records
from krmmpy.data.writers import write_table
from krmmpy.models.base import GenomicModel
from krmmpy.models.hybrids import Hybrids
from krmmpy.models.joint import JointModel
from krmmpy.models.markers import marker_table, stacked
from krmmpy.models.mixed.estimator import MixedModel
from krmmpy.models.multivariate.reporting import correlation_table
from krmmpy.models.training import Lines, Training
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note, without_notes
from krmmpy.storage.archive import save
from krmmpy.workflow.layout import COMBINING, CORRELATIONS, MARKERS, MODEL, PREDICTIONS, TRENDS
from krmmpy.workflow.notes import collecting
from krmmpy.workflow.study import Study
from krmmpy.workflow.unused import name_unused_factors
from krmmpy.workflow.validation import Validation, net_records, observed_means, validate


@dataclass(frozen=True)
class TraitFit:
    model: GenomicModel
    predictions: pd.DataFrame  # the long table
    table: pd.DataFrame  # the ranked one
    weighted: bool
    observed: pd.Series  # see `observed_means`
    validation: Validation | None
    notes: list[str]
    fields: pd.DataFrame | None  # each plot's position, value, trend and residual
    parents: pd.DataFrame | None  # hybrids' combining abilities
    markers: pd.DataFrame | None

    @classmethod
    def of(
        cls,
        model: GenomicModel,
        lines: Lines,
        training: Training,
        predictions: pd.DataFrame,
        validation: Validation | None,
        notes: list[str],
    ) -> "TraitFit":
        records, parents = training.records, None
        if isinstance(lines, Hybrids) and isinstance(model, MixedModel):
            with without_notes():
                parents = model.combining_ability(lines)
        return cls(
            model,
            predictions,
            model.ranked(predictions),
            bool(records.precisions),
            observed_means(model, training),
            validation,
            notes,
            None if records.layout is None else _plots_in_fields(model, records, predictions),
            parents,
            marker_table(model) if "marker_effects" in model.results() else None,
        )

    @property
    def disagreement(self) -> str | None:
        """What to tell the user, if validation contradicts the stated gains or reliabilities."""
        if self.validation is None:
            return None
        return self.validation.disagreement(self.model.has_uncertainty)


@dataclass(frozen=True)
class ModelFit:
    """One model, and what it says of its one trait or, if it is joint, of several."""

    model: GenomicModel
    table: pd.DataFrame
    traits: list[TraitFit]

    def write(self, folder: Path) -> None:
        write_table(self.table, folder / PREDICTIONS)
        save(self.model, folder / MODEL)
        if (pairs := correlation_table(self.model.results())) is not None:
            write_table(pairs, folder / CORRELATIONS)
        for file, name in (TRENDS, "fields"), (COMBINING, "parents"):
            tables = {fit.model.trait_: getattr(fit, name) for fit in self.traits}
            if all(table is not None for table in tables.values()):
                write_table(pd.concat(tables, names=["trait"]).reset_index("trait"), folder / file)
        if all(fit.markers is not None for fit in self.traits):
            write_table(stacked({f.model.trait_: f.markers for f in self.traits}), folder / MARKERS)


def _plots_in_fields(
    model: GenomicModel, records: Records, predictions: pd.DataFrame
) -> pd.DataFrame:
    values = predictions.get("line_value", predictions["genetic_value"]).to_numpy()
    rows = records.row * (1 + len(model.environments))
    if model.environments and records.environment is not None:
        rows += 1 + records.environment.codes
    residuals = net_records(model, records) - values[rows]
    return model.fields_.assign(id=records.ids, value=records.y, residual=residuals)


def fit_traits(
    study: Study,
    model: GenomicModel,
    *,
    lower_is_better: Collection[str] = (),
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Iterator[ModelFit]:
    """Fit, rank and validate one trait after another, so that their models need not pile up.

    When every trait was asked for, one that cannot be fitted is noted and passed over.
    """
    if isinstance(model, JointModel):
        yield _fit_jointly(study, clone(model), lower_is_better, folds, seed, n_jobs)
        return
    failures = []
    for trait in study.traits:
        prefix = f"{trait}: " if len(study.traits) > 1 else ""
        try:
            with collecting(prefix=prefix) as notes, progress.task(f"Fitting {trait}"):
                records = study.records.subset(np.arange(len(study.records)), trait)
                training = Training.of(study.lines, records)
                name_unused_factors(study.phenotypes[study.unused], training.records)
                fitted = clone(model).fit_training(training, trait in lower_is_better)
                predictions = fitted.predictions(study.lines)
                validation = validate(fitted, study.lines, training, folds, seed, n_jobs)
        except InputError as error:
            if not study.every_trait:
                raise InputError(f"{prefix}{error}") from error
            failures.append((trait, error))
            continue
        own = TraitFit.of(fitted, study.lines, training, predictions, validation.get(trait), notes)
        yield ModelFit(fitted, own.table, [own])
    if len(failures) == len(study.traits):
        raise InputError("No trait could be fitted. {}: {}".format(*failures[0]))
    for name, reason in failures:
        study.notes.append(f"The trait {name!r} was not fitted. {reason}")
        note(study.notes[-1])


def _fit_jointly(
    study: Study,
    model: JointModel,
    lower_is_better: Collection[str],
    folds: int | None,
    seed: int,
    n_jobs: int | None,
) -> ModelFit:
    with collecting() as notes, progress.task("Fitting the traits jointly"):
        training = model.training(study.lines, study.records)
        each = {trait: training.of_trait(trait) for trait in study.traits}
        for own in each.values():
            name_unused_factors(study.phenotypes[study.unused], own.records)
        predictions = model.fit_training(training, lower_is_better).predictions(study.lines)
        validations = validate(model, study.lines, training, folds, seed, n_jobs)
    study.notes.extend(notes)
    traits = [
        TraitFit.of(model.traits_[name], study.lines, each[name], rows, validations.get(name), [])
        for name, rows in model.by_trait(predictions).items()
    ]
    return ModelFit(model, model.ranked(predictions), traits)
