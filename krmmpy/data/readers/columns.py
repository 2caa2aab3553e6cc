"""A whole table as one frame, for tables that are long and narrow."""

import re
from collections.abc import Collection
from io import BytesIO
from itertools import islice

import numpy as np
import pandas as pd

from krmmpy.data.readers.headers import TOP_ROWS
from krmmpy.data.readers.opening import text_file
from krmmpy.data.readers.spelling import NO_NUMBER, as_text, cleaned, number_readings
from krmmpy.data.readers.tables import Table
from krmmpy.runtime.errors import InputError, repeated

_MOST_MEGABYTES = 1024  # a larger file is read row by row, and not by pandas
_UNCLEAN = re.compile("[^!-&(-~]")  # white space, an apostrophe, or beyond ASCII
_NO_NUMBER = [*NO_NUMBER, *map(str.upper, NO_NUMBER), "NaN"]


def read_columns(table: Table, numbers: Collection[str] = ()) -> pd.DataFrame:
    """The cells as text, indexed by row number, without blank rows and empty nameless columns.

    A column named in `numbers` comes as floats instead, if it can be read in only one way.
    """
    wanted = [i for i, name in enumerate(table.header) if name in numbers]
    frame = table.frame
    columns = _parsed_columns(table, wanted) if frame is None else _frame_columns(frame, wanted)
    if columns is None:
        rows = dict(table.rows())
        cells = pd.DataFrame(list(rows.values()), list(rows), table.header, dtype=object)
    else:
        index = pd.RangeIndex(len(columns[0])) + table.header_row + 1
        series = [pd.Series(column, index, column.dtype) for column in columns]
        cells = pd.concat(series, axis=1, keys=table.header)[np.any([*map(_filled, columns)], 0)]
    if cells.empty:
        raise InputError(f"{table.source} has no rows below its header.")
    cells = cells.loc[:, [bool(name) or any(column) for name, column in cells.items()]]
    if not cells.columns.is_unique:
        raise InputError(f"{table.source} has several columns named {repeated(cells.columns)}.")
    return cells


def _filled(column: np.ndarray) -> np.ndarray:
    return column.astype(bool) if column.dtype == object else ~np.isnan(column)


def _frame_columns(frame: pd.DataFrame, wanted: list[int]) -> list[np.ndarray]:
    def column(i: int, values: pd.Index | pd.Series) -> np.ndarray:
        if i in wanted and values.dtype.kind in "iuf":
            floats = values.to_numpy(float, na_value=np.nan)
            if not np.isinf(floats).any():
                return floats
        return np.array(list(map(as_text, values.tolist())), object)

    return [column(*each) for each in enumerate([frame.index, *(c for _, c in frame.items())])]


def _parsed_columns(table: Table, wanted: list[int]) -> list[np.ndarray] | None:
    """What `Table.rows` gives, through pandas' parser; None if some row needs a closer look."""
    if table.path is None:
        return None
    with text_file(table.path, table.encoding) as file:
        for _ in range(table.header_row):
            file.readline()
        body = b"".join(islice(iter(lambda: file.read(2**20).encode(), b""), _MOST_MEGABYTES))
        if file.read(1) or b"\0" in body:
            return None
    mark, numeric = _decimal_mark(table, wanted)
    columns = _parse(table, body, mark, numeric)
    return _parse(table, body, mark, []) if columns is None and numeric else columns


def _decimal_mark(table: Table, wanted: list[int]) -> tuple[str, list[int]]:
    """A mark, and the columns whose first rows are numbers that show it to be theirs."""
    top = [cells for _, cells in islice(table.rows(), TOP_ROWS if wanted else 0)]
    shown: dict[str, list[int]] = {".": [], ",": []}
    for i in wanted:
        words = [cells[i] for cells in top if cells[i] not in _NO_NUMBER]
        point, comma = ~np.isnan(number_readings(words)).any(axis=1)
        if point and (table.delimiter == "," or not comma):
            shown["."].append(i)
        elif comma and not point and table.delimiter != ",":
            shown[","].append(i)
    return max(shown.items(), key=lambda item: len(item[1]))


def _parse(table: Table, body: bytes, mark: str, numeric: list[int]) -> list[np.ndarray] | None:
    width = len(table.header)
    try:
        cells = pd.read_csv(
            BytesIO(body),
            sep=r"\s+" if table.delimiter == " " else table.delimiter,
            header=None,
            dtype={i: float if i in numeric else object for i in range(width)},
            decimal=mark,
            na_values=dict.fromkeys(numeric, _NO_NUMBER),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError:
        return None
    columns = [column.to_numpy() for _, column in cells.items()]
    if (
        len(cells) != body.count(b"\n") + (not body.endswith(b"\n"))
        or len(columns) < width
        or any(_filled(column).any() for column in columns[width:])
        or any(np.isinf(columns[i]).any() for i in numeric)
    ):
        return None
    return [
        column if i in numeric else _cleaned(column) for i, column in enumerate(columns[:width])
    ]


def _cleaned(column: np.ndarray) -> np.ndarray:
    if not _UNCLEAN.search("".join(column.tolist())):
        return column
    codes, words = pd.factorize(column)
    return np.array(list(map(cleaned, words)), object)[codes]
