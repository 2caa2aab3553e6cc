"""The first stage of a trial analysis: each line's BLUE in each trial, without genotypes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from krmmpy.data.factors import ENVIRONMENT
from krmmpy.data.joining import join_records, trait_columns, usable
from krmmpy.data.labels import ids_in, index_of
from krmmpy.data.records import Records
from krmmpy.models.fields import one_field, plots_of
from krmmpy.models.means import line_conditions
from krmmpy.models.plots import FIELD, Plots
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, about, note, some, without_notes
from krmmpy.solvers.equations import Equations
from krmmpy.solvers.fixed_lines import fixed_line_effects

# A trial with normal errors has any record flagged with this probability.
_CHANCE = 0.05


@dataclass(frozen=True, repr=False)
class TrialMeans:
    """
    Attributes
    ----------
    means : DataFrame
        A row for each line and `environment`, by ID. Each trait's BLUE has its standard error
        beside it, as `yield` has `yield_se`.
    blups : DataFrame
        The same lines' values when they are random, and so shrunk. Do not fit these again.
    trials : DataFrame
        For each trait and environment: lines, plots, mean, Cullis's heritability and variances.
    outliers : DataFrame
        The records that stand out. They are fitted like the others.
    plots : DataFrame
        Every record, with its fitted value, standardised residual and, in a field, its trend.
    """

    means: pd.DataFrame
    blups: pd.DataFrame
    trials: pd.DataFrame
    outliers: pd.DataFrame
    plots: pd.DataFrame

    def __repr__(self) -> str:
        shown = self.trials.to_string(index=False, float_format="{:.4g}".format, max_rows=40)
        return f"{shown}\n{len(self.outliers)} records stand out."


@dataclass(frozen=True)
class Unrelated:
    """Lines of which only the IDs are known."""

    index: pd.Index
    origin = "records"

    def __len__(self) -> int:
        return len(self.index)

    def joining_index(self, records: pd.Index | None) -> pd.Index:
        return self.index


def adjusted_means(
    y: pd.Series | pd.DataFrame,
    *,
    environment: Any = None,
    fixed: Any = None,
    random: Any = None,
    spatial: Any = None,
    sample_weight: Any = None,
    data: pd.DataFrame | None = None,
) -> TrialMeans:
    """Analyse each trait in each environment on its own.

    Variances are estimated with the lines random. The BLUEs then take the lines as fixed.

    Parameters
    ----------
    y : Series or DataFrame
        A row for each plot, indexed by its line's ID, and a column for each trait.
    environment, fixed, random, spatial, sample_weight, data : optional
        As in `TrialModel.fit`.

    Examples
    --------
    >>> plots = pd.DataFrame({"block": [*"11112222"], "t": [1, 2, 3, 4, 6, 7, 8, 9.4]})
    >>> plots.index = [*"abcdabcd"]
    >>> adjusted_means(plots["t"], fixed="block", data=plots).means["t"].round(1).to_dict()
    {'a': 3.5, 'b': 4.5, 'c': 5.5, 'd': 6.7}
    """
    if (ids := ids_in(index_of(y))) is None:
        raise InputError("The records need their lines' IDs as their index, or their names in R.")
    lines = Unrelated(ids.unique().rename("id"))
    given = {"environment": environment, "fixed": fixed, "random": random, "spatial": spatial}
    records = join_records(lines, trait_columns(y), sample_weight=sample_weight, data=data, **given)
    return trial_means(lines, records)


def trial_means(lines: Unrelated, records: Records) -> TrialMeans:
    """A trial that cannot be analysed is left out with a note, unless none can."""
    taken = {"id", ENVIRONMENT, *(f"{trait}_se" for trait in records.traits)}
    if clashes := taken & set(records.traits):
        raise InputError(f"The table of means needs the names {some(clashes)}. Rename the traits.")
    found, failures = list[_Trial](), list[InputError]()
    with progress.task("Analysing the trials", len(records.traits)) as advance:
        for trait in records.traits:
            try:
                with about(f"Trait {trait!r}"):
                    trials = _by_trial(usable(records, lines, trait))
            except InputError as error:
                trials, failures = {}, [*failures, error]
            for name, own in trials.items():
                try:
                    with about(f"{trait!r}" + f" in {name!r}" * bool(name)), without_notes():
                        own.check_fit(lines.origin)
                        found.append(_Trial(name, own))
                except InputError as error:
                    failures.append(error)
                advance(1 / len(trials))
    if not found:
        raise failures[0]
    for failure in failures:
        note(f"Left out: {failure}")
    _note_limits(found)
    return _tables(found, records.by_environment)


def _by_trial(records: Records) -> dict[str, Records]:
    if records.environment is None:
        return {"": records}
    codes, names = records.environment.codes, records.environment.categories
    parts = {name: records.subset(codes == code) for code, name in enumerate(names)}
    return {name: _alone(own) for name, own in parts.items()}


def _alone(records: Records) -> Records:
    assert records.conditions is not None
    rest = records.conditions.drop(columns=ENVIRONMENT)
    return replace(records, conditions=None if rest.empty else rest, by_environment=False)


class _Trial:
    def __init__(self, name: str, records: Records) -> None:
        single = records.layout is not None and records.layout["field"].nunique() == 1
        self.model: Plots = one_field(records) if single else plots_of(records)
        self.key, self.records = {"trait": records.trait, ENVIRONMENT: name}, self.model.records
        self.optimum = optimum = self.model.baseline
        equations = optimum.equations
        if not isinstance(equations, Equations):
            equations = Equations(self.model.data, self.model.terms, optimum.parameters)
        self.equations = equations
        conditions = pd.DataFrame(records.conditions)[line_conditions(records)]
        self.confounded = conditions.columns[conditions.nunique() > 1].tolist()

    def means(self) -> pd.DataFrame:
        effects, errors = fixed_line_effects(self.equations, self._held)
        trait = self.records.trait
        return self._by_line({trait: effects + self._level, f"{trait}_se": errors})

    def blups(self) -> pd.DataFrame:
        equations, replicated = self.equations, self.records.replicated
        level = self._level + self.model.data.design.mean(axis=0) @ equations.effects
        values = level + equations.predicted(0) if replicated else np.nan
        return self._by_line({self.records.trait: values})

    def _by_line(self, columns: dict[str, np.ndarray | float]) -> pd.DataFrame:
        ids = self.records.ids[self.records.first_records].rename("id")
        return pd.DataFrame({ENVIRONMENT: self.key[ENVIRONMENT], **columns}, ids)

    @property
    def _held(self) -> np.ndarray:
        """If most lines have one plot, only the checks could show the field among fixed lines."""
        data, held = self.model.data, np.zeros(self.model.data.design.shape[1], bool)
        if np.median(np.bincount(data.line)) < 2:
            held[len(self.records.fixed_design.names) : data.n_fixed] = True
            for term in self.model.spatial:
                held[data.spans[term.name]] = True
        return held

    @property
    def _level(self) -> float:
        return float(np.mean(self.records.y - self.model.data.y))

    def summary(self) -> dict[str, object]:
        records, components = self.records, self.model.reported(self.optimum)
        variances = {
            f"{name.removeprefix(f'{ENVIRONMENT}:')}_variance": value
            for name, value in zip(components.names, components.values, strict=True)
            if name not in [term.name for term in self.model.spatial]
        }
        return {
            **self.key,
            "lines": len(records.rows),
            "plots": len(records),
            "mean": records.y.mean(),
            "line_h2": self.model.line_h2 if records.replicated else np.nan,
            **({} if records.layout is None else {"field_variance": self._trend.var()}),
            **variances,
        }

    @cached_property
    def _trend(self) -> np.ndarray:
        count, equations = len(self.records.fixed_design.names), self.equations
        plane = self.model.data.fixed[:, count:] @ equations.coefficients[count:]
        return plane + self.model.effects(equations)[FIELD]

    def plots(self) -> pd.DataFrame:
        records, equations = self.records, self.equations
        errors = equations.solved * equations.residual[0] / records.weights
        scores, df = equations.standardised_residuals(), self.model.data.residual_df
        # A record's own error must not count in the variance that it is judged by.
        outside = scores * np.sqrt((df - 1) / (df - scores**2).clip(1e-9))
        columns = {**self.key, "id": records.ids, "record": records.positions + 1}
        columns |= {"value": records.y, "fitted": records.y - errors, "score": outside}
        if records.layout is not None:
            columns |= {name: own.to_numpy() for name, own in records.layout.items()}
            columns["trend"] = self._trend
        limit = -stdtrit(df - 1, _CHANCE / 2 / len(records))
        return pd.DataFrame(columns | {"stands_out": np.abs(outside) > limit})


def _note_limits(trials: list[_Trial]) -> None:
    def names(chosen: list[_Trial]) -> str:
        return some(dict.fromkeys(t.key[ENVIRONMENT] or t.key["trait"] for t in chosen))

    if single := [trial for trial in trials if not trial.records.replicated]:
        note(
            f"No line is replicated in {names(single)}, so error cannot be told from differences "
            "between lines. There is no heritability, and the standard errors include both."
        )
    if confounded := [trial for trial in trials if trial.confounded]:
        note(
            f"In {names(confounded)}, {some(confounded[0].confounded)} does not vary within lines. "
            "Its effect is estimated by comparing lines, which takes their groups to be alike."
        )


def _tables(trials: list[_Trial], by_environment: bool) -> TrialMeans:
    means, blups = (_side_by_side(trials, table) for table in (_Trial.means, _Trial.blups))
    plots = pd.concat([trial.plots() for trial in trials], ignore_index=True)
    outliers = plots[plots.pop("stands_out")].reset_index(drop=True)
    tables = means, blups, pd.DataFrame([trial.summary() for trial in trials]), outliers, plots
    for table in () if by_environment else tables:
        del table[ENVIRONMENT]
    return TrialMeans(*tables)


def _side_by_side(trials: list[_Trial], table: Callable[[_Trial], pd.DataFrame]) -> pd.DataFrame:
    parts: dict[str, list[pd.DataFrame]] = {}
    for trial in trials:
        parts.setdefault(trial.key["trait"], []).append(table(trial))
    traits = [pd.concat(own) for own in parts.values()]
    if len(traits) == 1:
        return traits[0]
    joined = pd.concat([own.set_index(ENVIRONMENT, append=True) for own in traits], axis=1)
    return joined.reset_index(ENVIRONMENT)
