"""Phenotypes: a column of IDs, traits as numbers, and factors."""

import difflib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import text_labels
from krmmpy.data.readers.columns import read_columns
from krmmpy.data.readers.numeric import NumberColumns
from krmmpy.data.readers.record_ids import (
    column_of_known_ids,
    family_ids,
    may_be_elsewhere,
    usual_id_column,
)
from krmmpy.data.readers.record_layouts import (
    RecordLayout,
    find_record_layout,
    long_columns,
    merge_records,
    stack_levels,
    traits_to_columns,
)
from krmmpy.data.readers.spelling import (
    ID_NAMES,
    NO_TEXT,
    Codes,
    Declared,
    bare,
    cleaned,
    declaring,
)
from krmmpy.data.readers.suspect_values import suspect_code, without_outliers
from krmmpy.data.readers.tables import Source, Table, open_table
from krmmpy.runtime.errors import InputError, note, one_of, some


def read_phenotypes(
    source: Source,
    *,
    id_column: str | None = None,
    ids: Iterable[object] | None = None,
    traits: str | Iterable[str] | None = None,
    factors: str | Iterable[str] = (),
    missing: Codes = (),
    real: Codes = (),
    outliers: str | None = None,
    name: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table of records, indexed by text ID, with numbers as floats and the rest as factors.

    Parameters
    ----------
    source : path or DataFrame
        Delimited text, TASSEL's or PLINK's formats, .xlsx, .rds or .RData. IDs may repeat.
        A table with the columns trait and value gets a column for each trait.
    id_column : str, optional
        By default a column with a name such as id, line or genotype, or else the first.
    ids : labels, optional
        Known IDs, such as the genotypes'. If that column lacks them, the one with them is taken.
    traits : str or list, optional
        The columns in which a stray cell, a code such as -999 or an outlier is an error; by
        default, all. Every column is returned.
    factors : str or list
        Columns to keep as text even if they look like numbers, such as the IDs of parents.
    missing, real : value or list
        Values that stand for no record, and codes such as -9 that are real measurements.
    outliers : {"drop", "keep"}, optional
        What to do with the few values of a trait that a wide gap separates from the rest, as it
        does a value typed ten times too large. By default they are an error. "drop" makes them NaN.
    name : str, optional
        Which sheet of a workbook, or object of an .RData file.
    encoding : str, optional
        A text file's encoding, such as "cp1252", if it is not UTF-8.

    Returns
    -------
    DataFrame
        Its `attrs["roles"]` calls each column "data", "factor" or "covariate".

    Examples
    --------
    >>> trial = pd.DataFrame({"line": ["007", "7"], "yield": ["4,5", "-999"]})
    >>> read_phenotypes(trial, missing=-999)["yield"].to_dict()
    {'007': 4.5, '7': nan}
    """
    if outliers is not None:
        outliers = one_of("outliers", outliers, ("drop", "keep"))
    table = open_table(source, name, encoding)
    layout = find_record_layout(table)
    roles, header = layout.roles, pd.DataFrame(columns=table.header)
    for factor in [factors] if isinstance(factors, str) else factors:
        roles[find_column(header, factor)] = "factor"
    known = None if ids is None else text_labels(ids)
    cells, index = _cells_and_ids(table, layout, id_column, known)
    if long := long_columns(list(cells)):
        names = cells[long[0]].to_numpy()
        new_traits = traits_to_columns(table, cells, *long)
    measured = Declared(real)
    absent = Declared([*Declared(missing).words, *set(layout.missing) - set(measured.numbers)])
    if 0 in absent.numbers:
        zeros = [column for column in cells if cells[column].isin([0, "0"]).any()]
        if len(zeros) > 1:
            note(f"0 is taken as missing in every column that has it: {some(zeros, 20)}.")
    traits = [traits] if isinstance(traits, str) else traits
    strict = set(cells) if traits is None else {find_column(cells, trait) for trait in traits}
    numbers = NumberColumns(table, cells, absent)
    columns: dict[str, np.ndarray | pd.Categorical] = {}
    for column in cells:
        values = None
        if roles.get(column) != "factor":
            values = numbers.read(column, strict=column in strict, required=column in roles)
        if values is None:
            columns[column], roles[column] = _factor(table, cells[column], absent), "factor"
            continue
        judged = roles.setdefault(column, "data") == "data" and outliers != "keep"
        if column in strict:
            zeros_too = judged and 0 not in measured.numbers
            if suspect := suspect_code(values, measured, zeros_too, layout.plink):
                code, reason = suspect
                raise table.fault(
                    cells.index[np.argmax(values == code)],
                    column,
                    f"{code} {reason}. If it stands for a missing value, give "
                    f"{declaring('missing', str(code))}; if real, {declaring('real', str(code))}.",
                )
            if judged:
                drop = outliers == "drop"
                values = without_outliers(table, cells.index, column, values, measured, drop)
        columns[column] = values
    frame = pd.DataFrame(columns, index)
    if long:
        frame = merge_records(frame, new_traits, names)
    frame.attrs["roles"] = {column: roles[column] for column in frame}
    return frame


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The column that a user means, in whatever letter case."""
    if name in frame.columns:
        return name
    folded: dict[str, list[str]] = {}
    for column in frame.columns:
        folded.setdefault(str(column).casefold(), []).append(column)
    wanted = cleaned(str(name)).casefold()
    matches = folded.get(wanted, [])
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{name!r} could be any of {some(matches)}. Match the letter case.")
    close = difflib.get_close_matches(wanted, folded, 1)
    guess = f" Did you mean {folded[close[0]][0]!r}?" if close else ""
    raise InputError(f"There is no column {name!r}, only {some(frame.columns, 20)}.{guess}")


def _never_labels(table: Table, roles: dict[str, str], id_column: str | None) -> set[str]:
    """The columns that cannot turn out to be the IDs, and are not declared to be factors."""
    named = [name for name in table.header if name]
    return {
        name
        for name in named[1:]
        if bare(name) not in (*ID_NAMES, bare(cleaned(str(id_column))))
        and roles.get(name) != "factor"
    }


def _factor(table: Table, words: pd.Series, missing: Declared) -> pd.Categorical:
    """A frame's factor keeps the order of its levels, and so its reference level."""
    values = pd.Categorical(words.to_numpy())
    names = values.categories
    values = values.remove_categories(
        names[names.str.lower().isin(NO_TEXT) | names.isin(missing.words)]
    )
    alike = values.categories[values.categories.str.casefold().duplicated(keep=False)]
    if len(alike):
        note(f"{words.name!r} has separate levels that differ only in case: {some(alike)}.")
    if table.frame is not None and words.name in table.frame:
        levels = getattr(table.frame[words.name].dtype, "categories", [])
        kept = [level for level in map(str, levels) if level in values.categories]
        if len(kept) == len(values.categories):
            return values.reorder_categories(kept)
    return values


def _cells_and_ids(
    table: Table, layout: RecordLayout, id_column: str | None, known: pd.Index | None
) -> tuple[pd.DataFrame, pd.Index]:
    """The IDs, and the other cells without any column that only numbers the rows."""
    stated = layout.id_column if id_column is None else id_column
    reshaped = layout.stacked or long_columns(table.header)
    cells = read_columns(table, () if reshaped else _never_labels(table, layout.roles, stated))
    if layout.stacked:
        cells = stack_levels(cells, layout)
    if stated is not None:
        chosen = find_column(cells, stated)
    else:
        chosen = usual_id_column(table, cells)
        if known is not None and may_be_elsewhere(cells[chosen], known):
            cells = read_columns(table)
            chosen = column_of_known_ids(cells, chosen, known)
        if chosen not in ("", next(filter(None, cells.columns), "")):
            note(f"Took the IDs from {chosen!r}. Choose with id_column= (--id-column).")
    if chosen != "" and cells.columns[0] == "":
        del cells[""]
    ids = cells.pop(chosen)
    if (ids == "").any():
        raise table.fault((ids == "").idxmax(), chosen, "the ID is empty.")
    if cells.columns.empty:
        raise InputError(
            f"{table.source} has only the column {chosen!r}. "
            "Separate the IDs and traits by commas, semicolons or tabs."
        )
    if layout.plink and bare(chosen) == "iid" and bare(cells.columns[0]) == "fid":
        ids = family_ids(cells.iloc[:, 0], ids, known)
    return cells, pd.Index(ids.to_numpy(), dtype=str, name="id")
