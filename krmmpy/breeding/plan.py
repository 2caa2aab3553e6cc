"""A list of matings that gives the most gain for a limited loss of diversity."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from krmmpy.breeding.coancestry import coancestries
from krmmpy.breeding.contributions import Contributions
from krmmpy.breeding.crosses import Parents, read_parents
from krmmpy.breeding.matings import Places
from krmmpy.breeding.parents import (
    FEMALE,
    ByLine,
    Index,
    Models,
    by_line,
    rows_of,
    sexes_of,
)
from krmmpy.data.readers.tables import Source
from krmmpy.models.pedigrees import Pedigree
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, whole_number

MOST_MATINGS = 1000


@dataclass(frozen=True, repr=False)
class MatingPlan:
    """The outcome of `mating_plan`.

    Attributes
    ----------
    matings : pandas.DataFrame
        `parent1` (the male, if there are sexes), `parent2`, their `mean` value and `coancestry`.
    contributions : pandas.DataFrame
        Every candidate, the most used first: `id`, `value`, its optimal `contribution` to the next
        generation, and its whole number of `matings`.
    summary : pandas.DataFrame
        The number of `parents`, and their `mean` value, `gain`, mean `coancestry` and `rate` of
        inbreeding: for the `plan`, the `optimum` that it rounds, the `top` lines alone, and all
        `candidates`.
    frontier : pandas.DataFrame
        The highest `gain` at each mean `coancestry` and `rate`.
    limit : float
        The rate that the plan had to keep to.
    """

    matings: pd.DataFrame
    contributions: pd.DataFrame
    summary: pd.DataFrame
    frontier: pd.DataFrame
    limit: float

    def __repr__(self) -> str:
        plan, top = (self.summary.loc[name] for name in ("plan", "top"))
        return (
            f"{len(self.matings)} matings of {plan.parents:.0f} parents gain {plan.gain:.4g}, at a "
            f"rate of inbreeding of {plan.rate:.2%}. The top {top.parents:.0f} lines would gain "
            f"{top.gain:.4g}, at {top.rate:.2%}."
        )


def mating_plan(
    model: Models,
    parents: Parents | Pedigree,
    matings: int,
    *,
    rate: float | None = None,
    coancestry: float | None = None,
    candidates: Iterable[object] | None = None,
    pedigree: Source | None = None,
    sex: ByLine | None = None,
    max_use: ByLine | int | None = None,
    weights: Mapping[str, float] | None = None,
    directions: Mapping[str, str] | None = None,
    scale: str = "sd",
) -> MatingPlan:
    """Choose parents by optimal contributions, and pair them so as to avoid close relatives.

    Parameters
    ----------
    model, weights, directions, scale
        As in `crosses`, but any model will do.
    parents : Genotypes, DataFrame, path or Pedigree
        What the model predicts from.
    matings : int
        How many to plan.
    rate : float, optional
        The highest rate of inbreeding, (C − C₀) / (1 − C₀), where C is the parents' mean coancestry
        and C₀ the candidates'. By default, half of what the top lines alone would give.
    coancestry : float, optional
        The highest C, in place of `rate`.
    candidates : list, optional
        The IDs that may be parents; by default, all.
    pedigree : DataFrame or path, optional
        Take the coancestries from it, and not from the markers.
    sex : Series or dict, optional
        "M" or "F" by ID. Each sex then gives half of the genes.
    max_use : int, Series or dict, optional
        The most matings of a parent, for all or by ID.

    Examples
    --------
    >>> import krmmpy as kp
    >>> data = kp.simulate(seed=1, n_train=200, n_test=100, n_markers=300)
    >>> model = kp.GBLUP().fit(data.X_train, data.y_train)
    >>> plan = mating_plan(model, data.X_test, 10, rate=0.02)
    >>> len(plan.matings), bool(plan.summary.loc["plan", "rate"] <= 0.02)
    (10, True)
    """
    lines = parents if isinstance(parents, Pedigree) else read_parents(parents)
    index = Index.of(model, lines, weights, directions, scale)
    ids = index.values.index
    rows = np.arange(len(ids)) if candidates is None else np.unique(rows_of(ids, candidates))
    related = coancestries(index, lines, rows, pedigree)
    limits = Limits(matings, rate, coancestry, sex, max_use)
    return plan_among(index.values.iloc[rows], index.sign, related, limits)


@dataclass(frozen=True)
class Limits:
    """The arguments of `mating_plan` that constrain it."""

    matings: int
    rate: float | None = None
    coancestry: float | None = None
    sex: ByLine | None = None
    max_use: ByLine | int | None = None

    def places(self, values: pd.Series, coancestry: np.ndarray) -> Places:
        if (count := whole_number("The number of matings", self.matings)) > MOST_MATINGS:
            raise InputError(f"At most {MOST_MATINGS:,} matings can be planned, not {count:,}.")
        groups = (sexes_of(self.sex, values.index) == FEMALE).astype(int)
        caps = np.minimum(self.caps(values.index, count), count)
        room = np.bincount(groups, caps)
        if (short := room < 2 * count / len(room)).any():
            who = ("males", "females")[short.argmax()] if len(room) > 1 else "parents"
            most = int(room.min() * len(room) // 2) if np.count_nonzero(caps) > 1 else 0
            raise InputError(
                f"The {who} allow at most {most} matings, and not {count}. Raise max_use "
                "(--max-use), or add candidates."
            )
        standard = ((values - values.mean()) / (values.std() or 1)).to_numpy()
        return Places(standard, coancestry, groups, caps, 2 * count)

    def caps(self, ids: pd.Index, otherwise: int) -> np.ndarray:
        if self.max_use is None:
            return np.full(len(ids), otherwise)
        if not isinstance(self.max_use, pd.Series | Mapping):
            return np.full(len(ids), whole_number("max_use", self.max_use))
        given = by_line(self.max_use, ids, "max_use")
        return np.array([otherwise if pd.isna(n) else whole_number("max_use", n, 0) for n in given])

    def highest(self, base: float, top: float, least: float) -> float:
        """The limit on the mean coancestry, given the candidates', the top lines' and the least."""
        stated = [value for value in (self.rate, self.coancestry) if value is not None]
        if not stated:
            return max((base + top) / 2, least)
        if len(stated) > 1 or not isinstance(stated[0], int | float) or not -1 < stated[0] < 1:
            raise InputError("Give one of rate and coancestry, as a number below 1, such as 0.01.")
        limit = stated[0] if self.rate is None else base + self.rate * (1 - base)
        if limit < least:
            rate, coancestry = (
                math.ceil(1e4 * value) / 1e4 for value in ((least - base) / (1 - base), least)
            )
            raise InputError(
                f"{self.matings} matings of these candidates cannot keep to that limit. "
                f"The nearest that they can is a rate of {rate:g}, or a mean coancestry of "
                f"{coancestry:g}. More matings would allow less."
            )
        return limit


def plan_among(values: pd.Series, sign: int, coancestry: np.ndarray, limits: Limits) -> MatingPlan:
    places = limits.places(sign * values, coancestry)
    sizes, total = np.bincount(places.groups), places.total
    everyone = 1 / (len(sizes) * sizes[places.groups])
    if (base := float(everyone @ coancestry @ everyone)) > 1 - 1e-9:
        raise InputError("The candidates are all the same inbred line, so no cross has any gain.")
    with progress.task("Choosing parents"):
        top, least = places.down_the_ranking(limits.caps(values.index, 2)), places.least_related()
        highest, lowest = places.mean_coancestry(top), places.mean_coancestry(least)
        limit = limits.highest(base, highest, lowest)
        problem = Contributions(places.values, coancestry, places.groups, places.caps / total)
        shares, frontier = problem.within(limit, max(lowest, base + (limit - base) / 2))
        uses = places.within(places.rounded(total * shares), limit)
        uses = places.within(least, limit) if uses is None else uses
        assert uses is not None
        first, second = places.paired(uses)
    choices = {"plan": uses / total, "optimum": shares, "top": top / total, "candidates": everyone}
    summary = pd.DataFrame(
        [(np.count_nonzero(c), c @ values, c @ coancestry @ c) for c in choices.values()],
        list(choices),
        ["parents", "mean", "coancestry"],
    )
    curve = pd.DataFrame(frontier, columns=["coancestry", "mean"])
    curve["mean"] = values.mean() + sign * values.std() * curve["mean"]
    for table in summary, curve:
        table["gain"] = table["mean"] - everyone @ values
        table["rate"] = (table["coancestry"] - base) / (1 - base)
    ids, numbers = values.index, values.to_numpy()
    matings = pd.DataFrame({"parent1": ids[first], "parent2": ids[second]}).assign(
        mean=(numbers[first] + numbers[second]) / 2, coancestry=coancestry[first, second]
    )
    each = pd.DataFrame({"id": ids, "value": numbers, "contribution": shares, "matings": uses})
    each = each.iloc[np.lexsort([-places.values, -shares, -uses])].reset_index(drop=True)
    matings = matings.sort_values("mean", ascending=sign < 0, kind="stable", ignore_index=True)
    return MatingPlan(matings, each, summary, curve, (limit - base) / (1 - base))
