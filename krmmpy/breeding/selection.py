"""Choosing lines on a weighted index of several traits."""

import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.breeding.predictions import Predictions, read_predictions
from krmmpy.data.genotypes import text_labels
from krmmpy.data.readers.phenotypes import find_column
from krmmpy.data.writers import write_table
from krmmpy.runtime.errors import InputError, note, one_of, repeated, some, whole_number
from krmmpy.runtime.files import FilePath, staged

_OWN_COLUMNS = ("id", "index", "rank", "selected", "family", "index_se", "index_reliability")


@dataclass(frozen=True)
class Selection:
    """The outcome of `select`.

    Attributes
    ----------
    table : pandas.DataFrame
        Every candidate, best first: `id`, `index`, `rank`, `selected`, `family` and the traits.
        From a joint fit, also `index_se` and `index_reliability`.
    gains : pandas.DataFrame
        For each trait, its `weight` and `direction`, the `mean` prediction of all candidates and
        that of the `selected`, and their difference: `gain`, and `gain_in_sd` of the genetic value.
    coefficients : pandas.Series
        What one unit of each trait adds to the index.
    """

    table: pd.DataFrame
    gains: pd.DataFrame
    coefficients: pd.Series

    @property
    def selected(self) -> list[str]:
        return self.table["id"][self.table["selected"]].tolist()

    def write(self, path: FilePath) -> None:
        """Write the table as .csv, .tsv or .xlsx, and the gains beside it in NAME-gains."""
        path = Path(path)
        with staged(path.parent) as scratch:
            write_table(self.table, scratch / path.name)
            write_table(self.gains, scratch / gains_file(path).name)


def gains_file(path: Path) -> Path:
    return path.parent / f"{path.stem}-gains{path.suffix}"


def select(
    results: Any,
    weights: Mapping[str, float] | None = None,
    *,
    top: float = 0.1,
    directions: Mapping[str, str] | None = None,
    scale: str = "sd",
    families: Any = None,
    max_per_family: int | None = None,
    column: str = "prediction",
) -> Selection:
    """Rank on index = Σ ± weight · (prediction − its mean) / scale, and take the best.

    Parameters
    ----------
    results : path, dict or DataFrame
        The folder of `krmmpy fit`; a dict of each trait's ranked table, its file, or a Series of
        predictions by ID; or one table with a column for each trait.
    weights : dict, optional
        By trait; equal by default. A trait that is left out only has its gain reported.
    top : number
        How many lines to select or, below 1, what share of them.
    directions : dict, optional
        "higher" or "lower" is better, by trait. By default it is lower for a negative weight and
        for a trait that was ranked lowest first, and otherwise higher.
    scale : "sd" or "units"
        A weight is the worth of one genetic standard deviation, or of one unit of the trait.
    families : Series or dict, optional
        Each line's family, for `max_per_family`.
    column : str
        Which column of the ranked tables to use, such as "breeding_value" or "prediction[wet]".

    Examples
    --------
    >>> lines = pd.DataFrame({"yield": [9, 8, 5, 6], "height": [99, 70, 80, 95]}, list("ABCD"))
    >>> chosen = select(lines, {"yield": 2, "height": -1}, top=2)
    >>> chosen.selected, chosen.gains["gain"].to_dict()
    (['B', 'A'], {'yield': 1.5, 'height': -1.5})
    """
    traits = read_predictions(results, column)
    if clashes := traits.keys() & _OWN_COLUMNS:
        raise InputError(f"Rename the trait {some(clashes)}: the result has a column of that name.")
    values = pd.DataFrame({name: trait.values for name, trait in traits.items()})
    signs, sizes = _signed_weights(values, traits, weights, directions or {})
    values = _complete(values, sizes.index[sizes > 0])
    sds = _genetic_sds(values, traits, sizes)
    unit = sds if one_of("scale", scale, ("sd", "units")) == "sd" else 1
    coefficients = (signs * sizes / unit).fillna(0)
    index = ((values - values.mean()) * coefficients).sum(axis=1).sort_index()
    index = index.sort_values(ascending=False, kind="stable")
    table = pd.DataFrame({"index": index, "rank": np.arange(len(index)) + 1, "selected": True})
    table = table.join(_index_errors(traits, coefficients[coefficients != 0]))
    if families is not None:
        table["family"] = _families(families, table.index)
    table["selected"] = _chosen(table, _count(top, len(table)), max_per_family)
    means, chosen = values.mean(), values.loc[table.index[table["selected"]]].mean()
    gains = {
        "weight": sizes,
        "direction": signs.map({1: "higher", -1: "lower"}),
        "mean": means,
        "selected": chosen,
        "gain": chosen - means,
        "gain_in_sd": (chosen - means) / sds,
    }
    table = table.join(values).reset_index(names="id")
    return Selection(table, pd.DataFrame(gains).rename_axis("trait"), coefficients)


def _signed_weights(
    values: pd.DataFrame,
    traits: dict[str, Predictions],
    weights: Mapping[str, float] | None,
    directions: Mapping[str, str],
) -> tuple[pd.Series, pd.Series]:
    """Each trait's direction as ±1, and the size of its weight."""
    given = pd.Series(1.0 if weights is None else 0.0, values.columns)
    for name, weight in {} if weights is None else dict(weights).items():
        if not isinstance(weight, numbers.Real) or not np.isfinite(float(weight)):
            raise InputError(f"The weight of {name!r} must be a finite number, not {weight!r}.")
        given[find_column(values, name)] = weight
    if not given.any():
        raise InputError("At least one trait must have a weight other than 0.")
    lower = (given < 0) | np.array([trait.lower_is_better for trait in traits.values()])
    for name, direction in directions.items():
        name = find_column(values, name)
        lower[name] = (
            one_of(f"The direction of {name!r}", direction, ("higher", "lower")) == "lower"
        )
        if given[name] < 0 and not lower[name]:
            raise InputError(f"{name!r} has a negative weight, so higher cannot be better.")
    return 1 - 2 * lower, given.abs()


def _complete(values: pd.DataFrame, weighted: pd.Index) -> pd.DataFrame:
    kept = values.dropna(subset=weighted)
    if len(kept) < 2:
        raise InputError(f"Only {len(kept)} lines have a prediction of each of {some(weighted)}.")
    if len(lacking := values.index.difference(kept.index, sort=False)):
        note(f"{len(lacking)} lines lack a weighted trait, and are left out: {some(lacking)}.")
    return kept


def _genetic_sds(
    values: pd.DataFrame, traits: dict[str, Predictions], sizes: pd.Series
) -> pd.Series:
    """Genetic standard deviations, from Var(g) = Var(ĝ) + the mean error variance.

    The spread of the predictions alone would give a badly predicted trait its full weight.
    """
    errors = pd.DataFrame({name: trait.se for name, trait in traits.items()})
    errors = (errors.reindex(values.index) ** 2).mean()
    unknown = errors[sizes > 0].isna()
    if unknown.any() and not unknown.all():
        note(
            f"{some(unknown.index[unknown])} came without standard errors, so the standard "
            "deviation is that of the predictions, which is less than the genetic one."
        )
    constant = values.max() == values.min()
    if len(flat := constant.index[constant & (sizes > 0)]):
        if len(flat) == len(unknown):
            raise InputError(f"Every line has the same prediction of {some(flat)}.")
        note(f"Every line has the same prediction of {some(flat)}, so it plays no part.")
    return np.sqrt(values.var(ddof=0) + errors.fillna(0)).mask(constant)


def _index_errors(traits: dict[str, Predictions], weights: pd.Series) -> pd.DataFrame:
    """From a joint fit: the index's error variance wᵀ·E·w, and its genetic variance wᵀ·G·w."""
    joints = {name: traits[name].joint for name in weights.index}
    errors = pd.DataFrame({name: weight * traits[name].se for name, weight in weights.items()})
    fits = {name: j for name, j in joints.items() if j and set(joints) <= set(j.error_correlations)}
    if len(fits) < len(joints):
        return pd.DataFrame()
    genetic = errors / pd.DataFrame({n: np.sqrt(1 - j.reliability) for n, j in fits.items()})
    error, whole = (
        sum(
            sizes[n] * (sizes * getattr(j, kind)[list(fits)]).sum(axis=1, skipna=False)
            for n, j in fits.items()
        )
        for sizes, kind in ((errors, "error_correlations"), (genetic, "genetic_correlations"))
    )
    reliability = np.clip(1 - error / whole, 0, 1)
    return pd.DataFrame(
        {"index_se": np.sqrt(np.maximum(error, 0)), "index_reliability": reliability}
    )


def _families(families: Any, ids: pd.Index) -> pd.Series:
    if isinstance(families, str | os.PathLike) or not hasattr(families, "items"):
        raise InputError("families must be a Series or a dict that gives each ID's family.")
    if isinstance(families, pd.DataFrame):
        raise InputError(f"families must be one column of the table: {some(families.columns)}.")
    given = pd.Series(families).dropna().astype(object)
    pairs = pd.DataFrame({"id": text_labels(given.index), "family": text_labels(given.tolist())})
    known = pairs[pairs["id"].isin(ids)].drop_duplicates().set_index("id")["family"]
    if known.empty:
        raise InputError(f"No candidate has a family. The families are of {some(given.index, 3)}.")
    if not known.index.is_unique:
        raise InputError(f"These lines are in more than one family: {repeated(known.index)}.")
    if len(alone := ids.difference(known.index, sort=False)):
        note(f"{len(alone)} lines have no family, so no cap applies to them: {some(alone)}.")
    return known.reindex(ids)


def _count(top: Any, n_lines: int) -> int:
    if isinstance(top, numbers.Real) and 0 < float(top) < 1:
        return max(round(float(top) * n_lines), 1)
    return whole_number("top, unless it is a share below 1,", top)


def _chosen(table: pd.DataFrame, count: int, cap: int | None) -> pd.Series:
    """Going down the ranking gives the highest mean index that the cap allows."""
    allowed = table["selected"]
    if cap is not None:
        if "family" not in table:
            raise InputError("A cap per family needs each line's family: families= (--families).")
        place = table.groupby("family", dropna=False).cumcount()
        allowed = (place < whole_number("The cap per family", cap)) | table["family"].isna()
    if allowed.sum() < count:
        reason = "there are no more" if allowed.all() else "the cap per family allows no more"
        note(f"Selected {allowed.sum()} lines and not {count}, because {reason}.")
    return allowed & (allowed.cumsum() <= count)
