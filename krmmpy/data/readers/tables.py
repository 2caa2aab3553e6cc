"""A header and rows of text cells, from delimited text, a workbook, an R object or a frame."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from krmmpy.data.readers.opening import existing, parsing, suffix, text_lines
from krmmpy.data.readers.robjects import NAME_OPTION, R_SUFFIXES, read_r_frame
from krmmpy.data.readers.spelling import (
    ID_NAMES,
    NO_NUMBER,
    as_text,
    bare,
    cleaned,
    is_number,
    normalised,
)
from krmmpy.runtime.errors import InputError, note, some

Row = tuple[int, list[str]]  # its number in the file, and its cells
_TOP_ROWS, _TOP_CELLS = 60, 200  # how much is looked at to find the delimiter and the header


_END = "\0"  # follows the last line, and ends up inside a quotation that is left open
_UNCLEAN = re.compile("[^!-&(-~]")  # white space, an apostrophe, or beyond ASCII


@dataclass
class Table:
    """A table whose rows are read as they are asked for."""

    source: str  # for messages
    header: list[str]
    header_row: int
    all_rows: Callable[[], Iterator[Row]]
    above: list[list[str]] = field(default_factory=list)  # the rows above the header
    path: Path | None = None  # of delimited text
    delimiter: str = ""  # " " is any run of spaces and tabs
    frame: pd.DataFrame | None = None  # the columns at the right, if they came as a frame

    def rows(self) -> Iterator[Row]:
        """The rows below the header that are not blank, as wide as the header."""
        for row, cells in self.all_rows():
            if row > self.header_row and any(cells):
                if any(cells[len(self.header) :]):
                    raise self.ragged(row, _extent(cells))
                yield row, (cells + [""] * len(self.header))[: len(self.header)]

    def cells(self) -> pd.DataFrame:
        """The whole table as text, indexed by row number, without its empty nameless columns."""
        cells = self._regular_cells()
        if cells is None:
            rows = dict(self.rows())
            cells = pd.DataFrame(list(rows.values()), list(rows), self.header, dtype=object)
        if cells.empty:
            raise InputError(f"{self.source} has no rows below its header.")
        cells = cells.loc[:, [bool(name) or any(column) for name, column in cells.items()]]
        if not cells.columns.is_unique:
            repeated = cells.columns[cells.columns.duplicated()].unique()
            raise InputError(f"{self.source} has several columns named {some(repeated)}.")
        return cells

    def _regular_cells(self) -> pd.DataFrame | None:
        """What `rows` gives, several times faster, if no row needs a closer look."""
        if self.path is None or self.delimiter == " ":
            return None
        body = "".join(islice(text_lines(self.path), self.header_row, None))
        options = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        try:
            cells = pd.read_csv(
                StringIO(body), sep=self.delimiter, header=None, dtype=object, **options
            )
        except ValueError:
            return None
        if cells.shape != (body.count("\n") + (body[-1] != "\n"), len(self.header)):
            return None
        for i, column in cells.items():
            if _UNCLEAN.search("".join(column.tolist())):
                cells[i] = column.map({cell: cleaned(cell) for cell in column.unique()}).astype(
                    object
                )
        cells.index, cells.columns = cells.index + self.header_row + 1, pd.Index(self.header)
        return cells[cells.to_numpy().astype(bool).any(axis=1)]

    def ragged(self, row: int, count: int) -> InputError:
        return InputError(
            f"{self.source}, row {row}: {count} cells where {len(self.header)} are expected. "
            "Look for a cut-off row, or a stray separator such as an unquoted decimal comma."
        )

    def fault(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.source}, row {row}, column {column!r}: {problem}")


def read_cells(source: Any, *, name: str | None = None) -> pd.DataFrame:
    """Any small table as text cells ("" if empty), indexed by each row's number in the file."""
    return open_table(source, name).cells()


def open_table(source: Any, name: str | None = None) -> Table:
    """`source` is a path or a frame; `name` picks a sheet or an R object."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return _frame_table(pd.DataFrame(source), "The table")
    path = existing(source)
    if suffix(path) in R_SUFFIXES:
        return _frame_table(read_r_frame(path, name), str(path))
    if suffix(path) in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx or CSV.")
    if suffix(path) in (".xlsx", ".xlsm"):
        rows = _sheet_rows(path, name)
        return _with_header(Table(str(path), [], 0, rows.__iter__))
    return _with_header(text_table(path))


def text_table(path: Path, delimiter: str | None = None) -> Table:
    """Delimited text, before its header is known."""
    delimiter = delimiter or _delimiter(text_lines(path))
    rows = partial(_text_rows, path, delimiter)
    return Table(str(path), [], 0, rows, path=path, delimiter=delimiter)


def _delimiter(lines: Iterable[str]) -> str:
    """The separator that most of the first lines have outside quotes."""
    filled = (line[:2000].rstrip() for line in lines if line.strip() and line[:2] != "##")
    top = [re.sub(r'"[^"]*"', "x", line) for line in islice(filled, _TOP_ROWS)]
    counts = {mark: sum(mark in line for line in top) for mark in "\t;,| "}
    best = max("\t;,|", key=counts.__getitem__)
    return best if 2 * counts[best] >= counts[" "] else " "


def _text_rows(path: Path, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = text_lines(path)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    row = 1
    with parsing(path, "a table"):
        for cells in reader:
            if cells == [_END] and reader.line_num == row:
                return
            if cells and cells[-1].endswith(_END):
                raise InputError(f"{path}, row {row}: a quotation mark is never closed.")
            yield row, list(map(cleaned, cells))
            row = reader.line_num + 1


def _sheet_rows(path: Path, name: str | None) -> list[Row]:
    import openpyxl

    rows: list[Row] = []

    with parsing(path, "a workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if name is not None and name not in book.sheetnames:
            raise InputError(f"{path} has no sheet {name!r}, only {some(book.sheetnames, 20)}.")
        for sheet in book.worksheets if name is None else [book[name]]:
            sheet.reset_dimensions()  # which some programs write wrongly
            shown = ((i, list(map(_shown, row))) for i, row in enumerate(sheet.rows, 1))
            rows = [(i, cells[: _extent(cells)]) for i, cells in shown if any(cells)]
            if sum(len(cells) > 1 for _, cells in rows) > 1:  # not a cover sheet
                break
    if name is None and len(book.worksheets) > 1:
        note(f"Read the sheet {sheet.title!r} of {path}. Choose another with {NAME_OPTION}.")
    return rows


def _shown(cell: Any) -> str:
    """A cell's text, with the zeros of an ID that is stored as 7 and shown as 007."""
    text = normalised(as_text(cell.value))
    padded = type(cell.value) is int and not cell.number_format.strip("0")
    return text.zfill(len(cell.number_format)) if padded else text


def _frame_table(frame: pd.DataFrame, source: str) -> Table:
    """The index is the first column, under its own name or none."""
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise InputError("IDs and column names must be a plain index, not a MultiIndex.")

    def rows() -> Iterator[Row]:
        for row, (label, values) in enumerate(
            zip(frame.index, frame.to_numpy(object), strict=True), 1
        ):
            yield row, [as_text(label), *map(as_text, values)]

    header = [as_text(label) for label in (frame.index.name, *frame.columns)]
    return Table(source, header, 0, rows, frame=frame)


def _extent(cells: list[str]) -> int:
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def _with_header(table: Table) -> Table:
    """Find the header, below any title."""
    top: list[Row] = []
    for row in table.all_rows():
        if any(row[1]) and not row[1][0].startswith("##"):
            top.append(row)
            if len(top) == _TOP_ROWS or sum(len(cells) > _TOP_CELLS for _, cells in top) == 4:
                break
    if not top:
        raise InputError(f"{table.source} is empty.")
    width = Counter(_extent(cells) for _, cells in top[len(top) // 2 :]).most_common(1)[0][0]
    at = next((i for i in range(len(top)) if not _is_title(top[i : i + 3], width)), 0)
    if not _starts_with_ids(top[at][1]):
        later = range(at + 1, min(len(top) - 1, at + 10))
        at = next(
            (i for i in later if _starts_with_ids(top[i][1]) and _has_values(top[i + 1][1])), at
        )
    table.header_row, header = top[at]
    table.above = [cells for _, cells in top[:at]]
    below = [cells for _, cells in top[at + 1 :]]
    # R's write.table gives the row names no header cell. Unquoted decimal commas look the same.
    if below and all(len(cells) == len(header) + 1 for cells in below) and width > len(header):
        commas = table.delimiter == "," and len(header) < 10
        header = header if commas else ["", *header]
    table.header = header[: _extent(header)]
    return table


def _is_title(rows: list[Row], width: int) -> bool:
    """Whether the first of these rows stands above the header of a table of this width."""
    (row, cells), *below = rows
    if width > 1 and cells[0].lower() in ("<phenotype>", "<numeric>", "taxa") and _is_roles(cells):
        return True
    if _extent(cells) < width - 1:
        return True
    if len(below) < 2 or _extent(below[0][1]) < width:
        return False
    set_apart = (
        _extent(cells) < _extent(below[0][1]) or below[0][0] > row + 1 or cells[0][:1] == "#"
    )
    return (
        set_apart
        and not _has_values(below[0][1])
        and (_has_values(below[1][1]) or _extent(cells) == 1)
    )


def _starts_with_ids(cells: list[str]) -> bool:
    return bare(cells[0]) in ID_NAMES and not _has_values(cells)


def _is_roles(cells: list[str]) -> bool:
    """TASSEL's rows above the column names."""
    return {cell.lower() for cell in cells[1:]} <= {"data", "factor", "covariate", ""}


def _has_values(cells: list[str]) -> bool:
    return any(is_number(cell) or cell.lower() in NO_NUMBER for cell in cells[1:_TOP_CELLS] if cell)
