"""A header and rows of text cells, from delimited text, a workbook, an R object or a frame."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from krmmpy.data.readers.headers import TOP_ROWS, Row, extent, find_header
from krmmpy.data.readers.opening import existing, parsing, suffix, text_lines
from krmmpy.data.readers.robjects import NAME_OPTION, R_SUFFIXES, read_r_frame
from krmmpy.data.readers.spelling import (
    as_text,
    cleaned,
    normalised,
)
from krmmpy.runtime.errors import InputError, note, some

_END = "\0"  # follows the last line, and ends up inside a quotation that is left open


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
                    raise self.ragged(row, extent(cells))
                yield row, (cells + [""] * len(self.header))[: len(self.header)]

    def ragged(self, row: int, count: int) -> InputError:
        return InputError(
            f"{self.source}, row {row}: {count} cells where {len(self.header)} are expected. "
            "Look for a cut-off row, or a stray separator such as an unquoted decimal comma."
        )

    def fault(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.source}, row {row}, column {column!r}: {problem}")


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
        table = Table(str(path), [], 0, _sheet_rows(path, name).__iter__)
    else:
        table = text_table(path)
    found = find_header(table.all_rows(), table.source, table.delimiter)
    table.header_row, table.header, table.above = found
    return table


def text_table(path: Path, delimiter: str | None = None) -> Table:
    """Delimited text, before its header is known."""
    delimiter = delimiter or _delimiter(text_lines(path))
    rows = partial(_text_rows, path, delimiter)
    return Table(str(path), [], 0, rows, path=path, delimiter=delimiter)


def _delimiter(lines: Iterable[str]) -> str:
    """The separator that most of the first lines have outside quotes."""
    filled = (line[:2000].rstrip() for line in lines if line.strip() and line[:2] != "##")
    top = [re.sub(r'"[^"]*"', "x", line) for line in islice(filled, TOP_ROWS)]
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
            rows = [(i, cells[: extent(cells)]) for i, cells in shown if any(cells)]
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
