"""Reading back several traits' predictions: a folder of results, files, or tables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.readers.phenotypes import find_column, read_phenotypes
from krmmpy.data.readers.spelling import MISSING_CODES
from krmmpy.models.joint import CORRELATED
from krmmpy.runtime.errors import InputError, note, repeated, some
from krmmpy.runtime.files import matching
from krmmpy.storage.archive import saved_trait
from krmmpy.workflow.layout import MODEL, OVERVIEW, PREDICTIONS, each_trait


@dataclass(frozen=True)
class Predictions:
    """One trait, by ID."""

    values: pd.Series
    se: pd.Series  # NaN if unknown
    lower_is_better: bool = False
    joint: "JointErrors | None" = None


@dataclass(frozen=True)
class JointErrors:
    """Of one trait of a joint fit. The tables have a column for each of its traits."""

    reliability: pd.Series
    error_correlations: pd.DataFrame
    genetic_correlations: pd.DataFrame


def read_predictions(results: Any, column: str = "prediction") -> dict[str, Predictions]:
    """Each trait's `column` from one source, a list of them, or a dict that names the traits."""
    named = results.items() if isinstance(results, Mapping) else None
    sources = named or [(None, s) for s in (results if isinstance(results, list) else [results])]
    traits: dict[str, Predictions] = {}
    for name, source in sources:
        found = _read(source, column)
        if name is not None and len(found) > 1:
            raise InputError(f"{name!r} must be one trait, but holds {some(dict(found))}.")
        for own_name, trait in found:
            if (key := str(own_name if name is None else name)) in traits:
                raise InputError(f"Two of the results are of a trait called {key!r}.")
            traits[key] = trait
    if not traits:
        raise InputError("The results hold no predictions.")
    return traits


def _read(source: Any, column: str) -> list[tuple[str, Predictions]]:
    if not isinstance(source, str | os.PathLike | pd.DataFrame | pd.Series):
        raise InputError(
            "Give the results as a folder of krmmpy fit, or as tables with IDs such as a model's "
            f"rank(), not as {type(source).__name__}."
        )
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and path.is_dir():
        files = matching(path, each_trait(PREDICTIONS))
        if not files:
            raise InputError(f"{path} has no {PREDICTIONS}. Give the --out folder of krmmpy fit.")
        return [trait for file in files for trait in _read(file, column)]
    if isinstance(source, pd.DataFrame) and "id" in source:
        source = source.set_index("id")
    table = read_phenotypes(source, real=MISSING_CODES, outliers="keep")
    if not table.index.is_unique:
        raise InputError(f"The predictions have several rows for {repeated(table.index)}.")
    unknown = pd.Series(np.nan, table.index)
    if "prediction" not in table and (names := _joint_traits(table)):
        return [(name, _of_joint(table, name, names, column)) for name in names]
    if "prediction" not in table:  # a column for each trait
        if column != "prediction":
            raise InputError(f"Only ranked tables have a column {column!r} for each trait.")
        traits = table.select_dtypes("number").items()
        found = [(str(name), Predictions(values, unknown)) for name, values in traits]
        return _as_fitted(found, path.parent) if path and path.name == OVERVIEW else found
    return [(_trait_name(path), _of_ranked(table, column))]


def _joint_traits(table: pd.DataFrame) -> list[str]:
    inside = (name[len("rank[") : -1] for name in table if name.startswith("rank["))
    return [name for name in inside if f"prediction[{name}]" in table]


def _of_joint(table: pd.DataFrame, trait: str, traits: list[str], column: str) -> Predictions:
    suffix = f"[{trait}]"
    own = table.filter([name for name in table if name.endswith(suffix)])
    own = own.rename(columns=lambda name: name.removesuffix(suffix))
    found, tables = _of_ranked(own, column), []
    for kind in CORRELATED:
        pairs = {
            b: table.get(f"{kind}[{trait},{b}]", table.get(f"{kind}[{b},{trait}]")) for b in traits
        }
        tables.append(pd.DataFrame(pairs | {trait: 1.0}, table.index, dtype=float))
    return replace(found, joint=JointErrors(own.get("reliability", found.se * np.nan), *tables))


def _of_ranked(table: pd.DataFrame, column: str) -> Predictions:
    column, unknown = find_column(table, column), pd.Series(np.nan, table.index)
    if not pd.api.types.is_numeric_dtype(table[column]):
        raise InputError(f"The column {column!r} does not hold numbers.")
    kind, bracket, environment = column.partition("[")
    errors = f"se{bracket}{environment}" if kind in ("prediction", "genetic_value") else None
    ranked = table.sort_values("rank")["prediction"] if "rank" in table else unknown
    lower = bool(ranked.iloc[0] < ranked.iloc[-1])
    se = table.get(errors, unknown)
    if kind == "prediction" and table.columns.str.startswith("probability_").any():
        se = _score_errors(table, se)
    return Predictions(table[column], se, lower)


def _as_fitted(
    traits: list[tuple[str, Predictions]], folder: Path
) -> list[tuple[str, Predictions]]:
    """The overview holds neither directions nor errors, but the ranked tables beside it do."""
    files = matching(folder, each_trait(PREDICTIONS))
    fitted = dict(trait for file in files for trait in _read(file, "prediction"))
    if lost := [name for name, _ in traits if name not in fitted]:
        note(
            f"{OVERVIEW} does not say which way {some(lost)} were ranked, and their own tables are "
            "not beside it. Higher is taken as better, unless you give their direction."
        )
    return [(name, replace(fitted.get(name, own), values=own.values)) for name, own in traits]


def _score_errors(table: pd.DataFrame, se: pd.Series) -> pd.Series:
    """An ordinal trait's errors are of its liability. Bring them to the scale of its scores.

    The factor is the slope of the expected score on the liability, across the lines.
    """
    liability = table.get("genetic_value")
    if liability is None or not liability.var() > 0:
        return se * np.nan
    return se * abs(table["prediction"].cov(liability)) / liability.var()


def _trait_name(path: Path | None) -> str:
    """A fit's model knows its trait; another file is named after it."""
    if path is None:
        return "prediction"
    if path.name != PREDICTIONS:
        return path.stem
    folder = path.resolve().parent
    name = saved_trait(folder / MODEL) if (folder / MODEL).exists() else None
    return name or folder.name
