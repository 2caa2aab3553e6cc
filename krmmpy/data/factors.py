"""Factors among the conditions of a record, alone or combined as in site:block."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from krmmpy.data.genotypes import text_labels
from krmmpy.data.readers.phenotypes import find_column
from krmmpy.data.readers.spelling import ID_NAMES, bare
from krmmpy.runtime.errors import InputError, repeated

ENVIRONMENT = "environment"  # its name among the fixed effects
DAM = "maternal permanent"  # its name among the random factors


def as_factor(column: pd.Series) -> pd.Categorical:
    """The levels that occur, as text, in their declared order or else sorted."""
    factor = pd.Categorical(column).remove_unused_categories()
    codes, levels = pd.factorize(text_labels(factor.categories))  # 1 and "1" are one level
    return pd.Categorical.from_codes(np.append(codes, -1)[factor.codes], levels)


def combined(columns: Sequence[pd.Series], separator: str = ":") -> pd.Categorical:
    """A level for each combination that occurs, such as "north:2"; missing if any part is."""
    whole, *others = map(as_factor, columns)
    for part in others:
        count, known = len(part.categories), (whole.codes >= 0) & (part.codes >= 0)
        codes = np.full(len(known), -1)
        keys = whole.codes[known].astype(np.int64) * count + part.codes[known]
        pairs, codes[known] = np.unique(keys, return_inverse=True)
        labels = whole.categories[pairs // count] + separator + part.categories[pairs % count]
        if not labels.is_unique:
            raise InputError(
                f"Different levels join to the same label, {repeated(labels)}. Rename them."
            )
        whole = pd.Categorical.from_codes(codes, labels)
    return whole


def term_columns(table: pd.DataFrame, term: str) -> list[str]:
    """The columns that a term such as "site:block" names. The table's IDs are not among them."""
    return [find_column(table, part) for part in _parts(table, term) if not _names_ids(table, part)]


def _parts(table: pd.DataFrame, term: str) -> list[str]:
    return [term] if term in table else [part.strip() for part in term.split(":")]


def select_terms(table: pd.DataFrame, terms: Sequence[str]) -> pd.DataFrame:
    """A column for each term: one of the table's own, or the combination of several."""
    selected = {}
    for term in terms:
        columns = [
            table.index.to_series(name=part)
            if _names_ids(table, part)
            else table[find_column(table, part)]
            for part in _parts(table, term)
        ]
        for column in columns if len(columns) > 1 else ():
            if is_numeric_dtype(column) and (column.dropna().astype(float) % 1 != 0).any():
                raise InputError(
                    f"{term!r} combines the levels of factors, but {column.name!r} holds "
                    "measurements. For a slope at each level, give each a column of its own."
                )
        name = ":".join(str(column.name) for column in columns)
        selected[name] = combined(columns) if len(columns) > 1 else columns[0].array
    return pd.DataFrame(selected, table.index)


def _names_ids(table: pd.DataFrame, name: str) -> bool:
    own = {bare(str(column)) for column in table.columns}
    spellings = {*ID_NAMES, bare(str(table.index.name))}
    return bare(name) in spellings - own and not isinstance(table.index, pd.RangeIndex)


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether all records at a level of `inner` share their level of `outer`. Both are codes."""
    levels = np.zeros(inner.max(initial=0) + 1, outer.dtype)
    levels[inner] = outer
    return bool((levels[inner] == outer).all())
