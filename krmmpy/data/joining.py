"""From the user's traits, conditions and weights to one table of records."""

import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.utils.validation import column_or_1d

from krmmpy.data.factors import DAM, ENVIRONMENT, as_factor, combined, is_nested, select_terms
from krmmpy.data.fields import check_positions, field_layout, in_environments
from krmmpy.data.labels import ids_in, index_of, joining_labels, one_per_record, per_record
from krmmpy.data.readers.spelling import bare
from krmmpy.data.readers.suspect_values import far_code
from krmmpy.data.records import Records
from krmmpy.runtime.errors import InputError, about, note, some

UNNAMED = "y"


class Joinable(Protocol):
    """The rows of genotypes or of a kernel."""

    @property
    def origin(self) -> str:
        """What they are, for messages."""

    @property
    def index(self) -> pd.Index | None: ...

    def __len__(self) -> int: ...

    def joining_index(self, records: pd.Index | None) -> pd.Index | None:
        """The labels to find the records by; None if the rows are already one for each."""


@runtime_checkable
class WithDams(Protocol):
    def dams(self, rows: np.ndarray, named: pd.Categorical | None) -> pd.Categorical:
        """The dam that reared each of these lines: as `named`, or else its own."""


@runtime_checkable
class FromRecords(Protocol):
    """Lines that were made from a table of the records, and so know each record's line."""

    record_ids: pd.Index


def join_records(
    lines: Joinable,
    traits: Mapping[str, Any],
    *,
    fixed: Any = None,
    random: Any = None,
    environment: Any = None,
    spatial: Any = None,
    maternal: Any = None,
    sample_weight: Any = None,
    data: pd.DataFrame | None = None,
) -> Records:
    """Join by ID when both sides have IDs, which may repeat in the records; else by position.

    The traits share their labels. With `data`, the other arguments may name its columns.
    """
    index, values = index_of(next(iter(traits.values()))), {}
    for name, column in traits.items():
        try:
            values[name] = trait_values(column)
        except InputError as error:
            raise InputError(f"Trait {name!r}: " * (len(traits) > 1) + str(error)) from error
    count = len(values[name])
    if isinstance(lines, FromRecords) and ids_in(index) is None and len(lines.record_ids) == count:
        index = lines.record_ids
    row = locate_records(lines, index, count)
    if ids_in(index) is None and np.array_equal(row, np.arange(len(lines))):
        index = lines.index if index is None or ids_in(lines.index) is not None else index
    ids = ids_in(index)
    tables = {"fixed": fixed, "random": random, "sample_weight": sample_weight, "spatial": spatial}
    conditions, factors, weights, places = (
        per_record(name, _from_data(name, given, data), index, count)
        for name, given in tables.items()
    )
    layout = None if places is None else field_layout(places)
    if places is not None and places.shape[1] == 3:
        conditions = _with_fields(conditions, places.iloc[:, 2])
    if factors is not None:
        factors = factors.set_axis(["random"], axis=1) if list(factors) == ["0"] else factors
        factors = pd.DataFrame({name: as_factor(column) for name, column in factors.items()})
    if environment is not None:
        place = one_per_record(
            ENVIRONMENT, _from_data(ENVIRONMENT, environment, data), index, count
        )
        conditions, factors = _within_environments(place, conditions, factors, row)
        layout = None if layout is None else in_environments(layout, place)
    if maternal is not None and maternal is not False:
        dams = _dams(lines, _from_data("maternal", maternal, data), index, row)
        factors = pd.concat([pd.DataFrame({DAM: dams}), factors], axis=1)
    return Records(
        pd.RangeIndex(count) if ids is None else ids,
        row,
        np.arange(count),
        values,
        {} if weights is None else {name: trait_column(weights, name) for name in values},
        None if conditions is None or conditions.columns.empty else conditions,
        None if factors is None or factors.columns.empty else factors,
        environment is not None,
        layout,
        maternal is not None and maternal is not False,
    )


def _with_fields(conditions: pd.DataFrame | None, field: pd.Series) -> pd.DataFrame:
    """Each field has a level of its own, unless a fixed factor gives it one already."""
    conditions = pd.DataFrame(index=field.index) if conditions is None else conditions
    factors = conditions.select_dtypes(exclude="number").items()
    if any(is_nested(as_factor(own).codes + 1, as_factor(field).codes) for _, own in factors):
        return conditions
    return conditions.assign(**{str(field.name): as_factor(field)})


def _dams(
    lines: Joinable, given: object, index: pd.Index | None, row: np.ndarray
) -> pd.Categorical:
    if not isinstance(lines, WithDams):
        raise InputError("Maternal effects need a pedigree: give --pedigree, or a Pedigree as X.")
    named = None if given is True else one_per_record("maternal", given, index, len(row))
    return lines.dams(row, None if named is None else as_factor(named))


def one_trait(y: Any) -> dict[str, Any]:
    """`y` under its name."""
    name = y.columns[0] if isinstance(y, pd.DataFrame) and y.shape[1] else getattr(y, "name", None)
    return {UNNAMED if name is None else str(name): y}


def trait_columns(y: Any) -> dict[str, Any]:
    """Each trait of a table, or the one of a vector, under its name."""
    if isinstance(y, Mapping):
        y = pd.DataFrame(y)
    if isinstance(y, pd.DataFrame):
        if y.shape[1] == 0 or not y.columns.astype(str).is_unique:
            raise InputError(f"y needs traits with distinct names, not [{some(y.columns)}].")
        return {str(name): column for name, column in y.items()}
    if np.ndim(y) == 2:
        return {f"y{k}": column for k, column in enumerate(np.transpose(y), 1)}
    return one_trait(y)


def trait_values(y: Any) -> np.ndarray:
    """One trait as floats, with NaN for no value."""
    if y is None:
        raise InputError("The model requires y to be passed, but the target y is None.")
    cells = y if index_of(y) is None else y.to_numpy(object, na_value=np.nan)
    values = column_or_1d(cells, warn=True)
    try:
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The trait must hold numbers: {error}.") from error
    if np.isinf(values).any():
        raise InputError(f"The trait holds infinity, in record {np.isinf(values).argmax() + 1}.")
    return values


def trait_column(frame: pd.DataFrame, trait: str, name: str = "sample_weight") -> np.ndarray:
    """A trait's numbers, from one column for all traits or a frame with one for each."""
    if frame.shape[1] != 1 and trait not in frame:
        raise InputError(f"{name} has no column for {trait!r}, only {some(frame)}.")
    column = frame.iloc[:, 0] if frame.shape[1] == 1 else frame[trait]
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def locate_records(lines: Joinable, index: pd.Index | None, count: int) -> np.ndarray:
    """Each record's row among the lines, or -1 if it has none."""
    if (both := joining_labels(lines.joining_index(index), index)) is None:
        if count != len(lines):
            raise InputError(
                f"X has {len(lines)} rows and the trait has {count} values. Without "
                "IDs on both they join by position, so give NaN for an unphenotyped line."
            )
        return np.arange(count)
    ids, labels = both
    row = ids.get_indexer(labels)
    if (row < 0).all():
        raise InputError(
            f"The phenotypes and the {lines.origin} share no ID: {some(labels, 3)} against "
            f"{some(ids, 3)}.{_near_matches(list(labels.unique()), ids, labels)}"
        )
    return row


def usable(records: Records, lines: Joinable, trait: str | None = None) -> Records:
    """One trait's records that have a value, a line, a weight and all their conditions."""
    trait = records.trait if trait is None else trait
    if strays := ungenotyped(records, trait):
        lacking = "genotyped" if lines.origin == "genotypes" else f"in the {lines.origin}"
        note(
            f"{len(strays)} phenotyped lines are not {lacking}, and are left out: "
            f"{some(strays)}.{_near_matches(strays, ids_in(lines.index), records.ids)}"
        )
    kept = ~np.isnan(records.traits[trait]) & (records.row >= 0)
    if (weights := records.precisions.get(trait)) is not None:
        if not (np.isfinite(weights[kept]) & (weights[kept] >= 0)).all():
            raise InputError(
                "sample_weight must be one finite, non-negative number for each record."
            )
        if kept.any() and not weights[kept].any():
            raise InputError("Every sample weight is zero.")
        kept &= weights > 0
    for frame in records.conditions, records.factors, records.layout:
        if frame is not None and (incomplete := kept & frame.isna().any(axis=1).to_numpy()).any():
            columns = frame.columns[frame[incomplete].isna().any()]
            if ENVIRONMENT in columns:  # whatever is nested in it is then missing too
                columns = columns[~columns.str.startswith(f"{ENVIRONMENT}:")]
            note(f"{incomplete.sum()} records lack a value of {some(columns)}, and are left out.")
            kept &= ~incomplete
    records = records.subset(kept, trait)
    records.check_fit(lines.origin)
    if records.layout is not None:
        check_positions(records.layout, records.ids)
    if code := far_code(records.y):
        note(
            f"The trait holds {code}, far outside its other values, and that is fitted as real. "
            "If it stands for a missing value, replace it with NaN (NA in R)."
        )
    return records


def usable_mask(records: Records, lines: Joinable, trait: str) -> np.ndarray:
    with about(f"Trait {trait!r}"):
        return np.isin(records.positions, usable(records, lines, trait).positions)


def usable_jointly(records: Records, lines: Joinable) -> Records:
    """The records that are usable for some trait, with NaN where they are not for another."""
    traits = {}
    for name, values in records.traits.items():
        traits[name] = np.where(usable_mask(records, lines, name), values, np.nan)
    return replace(records, traits=traits).subset(~np.isnan(list(traits.values())).all(axis=0))


def ungenotyped(records: Records, trait: str) -> list[str]:
    """The lines that have a value of the trait, but no row."""
    strays = (records.row < 0) & ~np.isnan(records.traits[trait])
    return list(records.ids[strays].unique()) if strays.any() else []


def _from_data(name: str, given: Any, data: pd.DataFrame | None) -> Any:
    """The terms that `given` names, if it is a name or a list of them; otherwise itself."""
    terms = [given] if isinstance(given, str) else given
    if data is None:
        if isinstance(given, str):
            raise InputError(
                f"{name} must hold a label for each record, not {given!r}. To name a column, give "
                "its table as data=."
            )
        return given
    named = isinstance(terms, list | tuple) and all(isinstance(term, str) for term in terms)
    if not named or len(terms) == len(data):
        return given
    return select_terms(pd.DataFrame(data), terms)


def _within_environments(
    place: pd.Series, conditions: pd.DataFrame | None, factors: pd.DataFrame | None, row: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Put the environment first among the fixed effects, and nest recurring factors in it."""
    environment = as_factor(place)
    fixed: dict[str, object] = {ENVIRONMENT: environment}
    random: dict[str, object] = {}
    for frame, terms in (conditions, fixed), (factors, random):
        for name, column in () if frame is None else frame.items():
            level = pd.factorize(column)[0]
            if np.array_equal(level, pd.factorize(place)[0]):  # the environment again
                continue
            if name == ENVIRONMENT:
                raise InputError(f"The environment is fitted already: rename the column {name!r}.")
            known = (level >= 0) & (environment.codes >= 0) & (row >= 0)
            level, site, line = level[known], environment.codes[known], row[known]
            recurs = not (
                is_numeric_dtype(column) or is_nested(level, site) or is_nested(site, level)
            )
            # A random family or dam goes with its lines from one environment to the next.
            of_lines = terms is random and is_nested(line, level) and not is_nested(line, site)
            if recurs and not of_lines:
                note(f"The labels of {name!r} recur between environments, so it is nested in them.")
                terms[f"{ENVIRONMENT}:{name}"] = combined([place, column])
            else:
                terms[name] = column.array
    return pd.DataFrame(fixed), pd.DataFrame(random)


def _near_matches(strays: list[str], ids: pd.Index | None, labels: pd.Index) -> str:
    """Suggest which unphenotyped lines a few stray IDs may be."""
    if ids is None:
        return ""

    def stem(label: str) -> str:
        return bare(label).lstrip("0")

    free = {stem(label): label for label in ids[~ids.isin(labels)]}
    pairs = {stray: free[stem(stray)] for stray in strays if stem(stray) in free}
    for stray in [] if pairs else strays[:3]:
        for close in difflib.get_close_matches(stem(stray), list(free)[:5000], 1, cutoff=0.85):
            pairs[stray] = free[close]
    shown = ", ".join(f"{stray!r} ~ {match!r}" for stray, match in list(pairs.items())[:5])
    return f" Near matches, not applied: {shown}." if pairs else ""
