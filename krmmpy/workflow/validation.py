"""How well a fitted model predicts lines that it has not seen, at a cost that suits the data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from krmmpy.data.factors import as_factor, is_nested
from krmmpy.data.records import Records
from krmmpy.evaluate.metrics import correlation
from krmmpy.models.base import GenomicModel
from krmmpy.models.conditions import condition_effects, line_means, shrinkage
from krmmpy.models.folds import Refits, assign_folds, held_out_parts
from krmmpy.models.mixed.estimator import MixedModel
from krmmpy.models.plots import is_plain
from krmmpy.models.training import Lines, Training
from krmmpy.runtime.errors import InputError, note
from krmmpy.solvers.estimate import Z_95
from krmmpy.workflow.study import SMALL

FOLDS = 5
_FEWEST_IN_A_FOLD = 8
# A factor whose levels average fewer records than this may be a litter, cage or pen.
_LITTER = 30
_TOLERATED_SLOPES = 0.8, 1.25


@dataclass(frozen=True)
class Validation:
    """Intervals take twice the usual variance, since each line both trains and tests."""

    method: str
    lines: pd.DataFrame  # observed, predicted and fold, one row a line

    @property
    def ability(self) -> float:
        """The correlation of observed and predicted, taken within folds as in `compare`."""
        folds = [
            part.to_numpy() for _, part in self.lines.groupby("fold")[["observed", "predicted"]]
        ]
        each = [np.nan_to_num(correlation(part[:, :1], part[:, 1:])[0]) for part in folds]
        return float(np.average(each, weights=list(map(len, folds))))

    @property
    def interval(self) -> tuple[float, float]:
        """Fisher's 95% interval."""
        margin = Z_95 * np.sqrt(2 / max(len(self.lines) - 3, 1e-6))
        centre = np.arctanh(np.clip(self.ability, -0.999999, 0.999999))
        return float(np.tanh(centre - margin)), float(np.tanh(centre + margin))

    @property
    def has_slope(self) -> bool:
        """Predictions that hardly vary claim nothing that a slope could test."""
        return not np.isnan(self._sd_ratio)

    @property
    def _sd_ratio(self) -> float:
        observed, predicted = self.lines[["observed", "predicted"]].std()
        return observed / predicted if predicted > 0.01 * observed else np.nan

    @property
    def slope(self) -> float:
        """Of the records on the predictions: 1 if predicted differences come true in full."""
        return self._correlation * self._sd_ratio

    @property
    def _correlation(self) -> float:
        return self.lines["observed"].corr(self.lines["predicted"]) if self.has_slope else np.nan

    @property
    def slope_interval(self) -> tuple[float, float]:
        variance = 2 * (1 - self._correlation**2) / max(len(self.lines) - 2, 1e-6)
        margin = Z_95 * self._sd_ratio * float(np.sqrt(max(variance, 0)))
        return self.slope - margin, self.slope + margin

    def disagreement(self, has_reliabilities: bool) -> str | None:
        """What to say if the slope is far from 1, and not by chance.

        A stated reliability is Var(ĝ) / Var(g). Only slope·ĝ comes true, so the real one is about
        slope² times that.
        """
        (low, high), slope = self.slope_interval, self.slope
        if not self.has_slope or low <= 1 <= high:
            return None
        if _TOLERATED_SLOPES[0] <= slope <= _TOLERATED_SLOPES[1]:
            return None
        stated = "gains and reliabilities" if has_reliabilities else "gains"
        if slope > 1:
            return (
                f"The stated {stated} are too low. In validation, lines differed by {slope:.2f} "
                "times what was predicted. The ranking is not affected."
            )
        share = max(slope, 0)
        return (
            f"The stated {stated} are too high. In validation, {share:.0%} of the predicted "
            "differences between lines came true. For untested lines, expect that share of the "
            "gain" + f", and about {share**2:.0%} of the reliability" * has_reliabilities + "."
        )


def validate(
    model: GenomicModel,
    lines: Lines,
    training: Training,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> dict[str, Validation]:
    """Cross-validate each trait. Without `folds`, large data get a method with fewer fits."""
    if folds == 0:
        return {}
    records = training.records
    ids = records.ids[records.first_records]
    members, dams = model.trait_models, _litters(records, records.factors)
    litters = bool(dams or _litters(records, records.conditions))
    effects = max(sum(map(len, m.random_effects_.values())) for m in members.values())
    effects += len(records.fixed_design.names)
    several = len(members) > 1 or bool(model.environments)
    size = len(records) * len(members) if several else len(ids)
    shortcut = folds is None and size + effects - 1 > SMALL
    count = min(folds or FOLDS, len(ids))
    assigned = assign_folds(ids, count, seed)[ids].to_numpy()
    method = f"{count}-fold cross-validation"
    try:
        solved = [member for member in members.values() if isinstance(member, MixedModel)]
        if shortcut and solved and not litters:
            kind = "" if solved[0].solver_ in ("exact", "sparse") else "approximate "
            method = f"{kind}leave-one-out, with the variances of the full fit"
            each = (m.leave_one_out()["predicted"].reindex(ids) for m in solved)
            predicted = np.column_stack(list(each))
            shared = np.zeros_like(predicted)
            assigned = np.zeros(len(ids), int)
        else:
            if shortcut:
                assigned = np.where(assigned == 0, 0, -1)
                method = f"one held-out set of {np.count_nonzero(assigned == 0):,} lines"
            refits = Refits(lines, lines.is_shared)
            quick = model.for_folds()
            predicted, shared = held_out_parts(quick, refits, records, assigned, dams, n_jobs)
            if np.bincount(assigned[assigned >= 0]).min() < _FEWEST_IN_A_FOLD:
                assigned = assigned.clip(max=0)  # so few are scored together
            # A fold's level comes from the other folds' records, so it runs against its own.
            levels = pd.DataFrame(predicted).groupby(assigned).transform("mean").to_numpy()
            predicted += np.nanmean(predicted, axis=0) - levels
    except InputError as error:
        note(f"Validation was skipped, because it cannot be done on part of the data: {error}")
        return {}
    found = {}
    for k, trait in enumerate(members):
        own = training.of_trait(trait) if len(members) > 1 else training
        table = pd.DataFrame(
            {"observed": -shared[:, k], "predicted": predicted[:, k], "fold": assigned}, ids
        )
        table = table.iloc[np.searchsorted(records.rows, own.records.rows)]
        if table["predicted"].notna().any():
            found[trait] = Validation(method, _with_records(table, own, dams))
    return found


def _litters(records: Records, columns: pd.DataFrame | None) -> list[str]:
    """The factors, such as dams, that put the lines in small groups.

    A line is predicted from its mates' records, so within a group the worst line is predicted
    best, and regressing the factor out of all lines together would hide the predictive ability.
    """
    factors = () if columns is None else columns.select_dtypes(exclude="number").items()
    levels = {name: pd.factorize(column)[0] for name, column in factors}
    small = (name for name in levels if 1 < len(records.rows) / (levels[name].max() + 1) < _LITTER)
    return [name for name in small if is_nested(records.line, levels[name])]


def _with_records(lines: pd.DataFrame, training: Training, dams: list[str]) -> pd.DataFrame:
    """Add the tested lines' records to `observed`, which so far offsets the effects of `dams`.

    The model's own estimates of the other conditions would leak: their errors are mirrored in its
    genetic values. So they are regressed out of records and predictions alike.
    """
    records, known = training.records, lines["predicted"].notna().to_numpy()
    tested, lines = records.subset(known[records.line]), lines[known].copy()
    table = lines[["observed", "predicted"]].to_numpy()[tested.line]
    table[:, 0] += tested.y
    terms = {} if is_plain(records) else shrinkage(records, training.plots)
    terms = {name: design for name, design in terms.items() if name not in dams}
    parts = lines["fold"].to_numpy()[tested.line] * bool(_litters(records, records.conditions))
    for own in parts == np.unique(parts)[:, None]:
        table[own] -= condition_effects(
            table[own], tested if own.all() else tested.subset(own), terms
        )
    lines[["observed", "predicted"]] = line_means(table, tested.line, tested.weights)
    return lines


def net_records(model: GenomicModel, records: Records) -> np.ndarray:
    """The training records, less their fixed effects, random factors and field trends."""
    coefficients = model.fixed_coefficients_
    adjusted = records.y - model.fixed_design_.level(records.conditions, coefficients)
    for name, effects in model.random_effects_.items():
        assert records.factors is not None
        adjusted -= effects.to_numpy()[as_factor(records.factors[name]).codes]
    return adjusted if records.layout is None else adjusted - model.fields_["trend"].to_numpy()


def observed_means(model: GenomicModel, training: Training) -> pd.Series:
    """Each training sample's weighted mean record, brought to the average conditions."""
    records = training.records
    net = net_records(model, records) + model.fixed_coefficients_[0]
    means = line_means(net[:, None], records.line, records.weights)[:, 0]
    return pd.Series(
        means[np.unique(training.sample_lines, return_inverse=True)[1]], training.sample_ids
    )
