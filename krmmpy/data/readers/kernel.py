"""A relationship matrix or kernel from a file."""

import numpy as np
import pandas as pd

from krmmpy.data.readers.calls import numbers_of
from krmmpy.data.readers.cells import cell_blocks, column_cells
from krmmpy.data.readers.spelling import Declared, is_number
from krmmpy.data.readers.tables import Source, Table, open_table
from krmmpy.runtime.errors import InputError, repeated, some
from krmmpy.runtime.memory import check_memory


def read_kernel(
    path: Source, *, name: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read a square table with IDs on both axes, or TASSEL's kinship, which has them by row.

    The columns come back in the order of the rows. `name` picks a sheet or an R object,
    and `encoding` is a text file's, if not UTF-8.
    """
    table = open_table(path, name, encoding)
    ids = list(column_cells(table, 0))
    if _lacks_header(table, ids):
        ids.insert(0, table.header[0])
        table.header, table.header_row = ["", *ids], table.header_row - 1
    rows, columns = pd.Index(ids, dtype=str), pd.Index(table.header[1:], dtype=str)
    if len(rows) != len(columns) or not ids:
        raise InputError(
            f"{table.source} must be square, with IDs in its first column, but has "
            f"{len(rows)} rows and {len(columns)} columns of values."
        )
    check_memory(16.0 * len(ids) ** 2, f"A kernel of {len(ids)} lines", "Fit from the markers.")
    values, ids = np.empty((len(ids), len(ids))), []
    for cells in cell_blocks(table, [0], list(range(1, len(table.header)))):
        numbers, _ = numbers_of(cells.words, Declared(()))
        if np.isnan(numbers).any():
            row, column, word = cells.first_of(np.isnan(numbers))
            raise table.fault(row, columns[column], f"{word[:40]!r} is not a number.")
        values[len(ids) : len(ids) + len(cells.rows)] = numbers[cells.codes]
        ids += [labels[0] for labels in cells.labels]
    rows = pd.Index(ids, dtype=str)
    if not rows.is_unique:
        raise InputError(f"{table.source} has duplicate IDs: {repeated(rows)}.")
    if len(strays := rows.difference(columns, sort=False)):
        raise InputError(
            f"{table.source} must have the same IDs on both axes. Only its rows have "
            f"{some(strays, 3)}; its columns have {some(columns, 3)}."
        )
    frame = pd.DataFrame(values, rows, columns, copy=False)
    return frame if rows.equals(columns) else frame[rows]


def _lacks_header(table: Table, ids: list[str]) -> bool:
    """Whether what passes for the header is the first line's row."""
    first, *values = table.header
    square = len(values) == len(ids) + 1
    return table.frame is None and square and first != "" and all(map(is_number, values))
