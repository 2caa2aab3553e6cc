"""Streaming a large table as blocks of codes into each block's few distinct words."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import pandas as pd

from krmmpy.data.readers.opening import text_lines
from krmmpy.data.readers.spelling import as_text, cleaned
from krmmpy.data.readers.tables import Table
from krmmpy.runtime.compiled import jit

Item = TypeVar("Item")
BLOCK_CELLS = 2**19
_NEWLINE, _TAB, _SPACE, _QUOTE = b'\n\t "'


@dataclass
class Cells:
    """Consecutive rows of a table."""

    rows: list[int]  # their numbers in the file
    labels: list[list[str]]  # the cells that come before the calls
    codes: np.ndarray  # rows × calls: positions in `words`
    words: list[str]

    def first_of(self, wanted: np.ndarray) -> tuple[int, int, str]:
        """The row number, call column and text of the first cell whose word is wanted."""
        row, column = np.unravel_index(wanted[self.codes].argmax(), self.codes.shape)
        return self.rows[row], int(column), self.words[self.codes[row, column]]


def cell_blocks(table: Table, n_labels: int) -> Iterator[Cells]:
    """Every block but the last has a multiple of four rows, so that packed blocks join."""
    size = 4 * max(BLOCK_CELLS // (4 * len(table.header)), 1)
    if table.path is not None:
        for lines in batches(_body(table), size):
            yield _split_lines(table, lines, n_labels)
        return
    for rows in batches(table.rows(), size):
        calls = np.array([cells[n_labels:] for _, cells in rows], object)
        codes, words = pd.factorize(calls.ravel())
        labels = [cells[:n_labels] for _, cells in rows]
        codes = codes.astype(np.int32).reshape(calls.shape)
        yield Cells([row for row, _ in rows], labels, codes, list(words))


def column_cells(table: Table, column: int) -> Iterator[str]:
    """One of the first columns, without the cost of splitting the rest."""
    if table.frame is not None:
        return map(as_text, table.frame.iloc[:, column - 1] if column else table.frame.index)
    if table.path is None:
        return (cells[column] for _, cells in table.rows())
    mark = table.delimiter.strip(" ") or None
    starts = (line[:1000].split(mark, column + 1) for _, line in _body(table))
    return (_unquoted(cells[column]) for cells in starts if len(cells) > column)


def batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    while batch := list(islice(items, size)):
        yield batch


def _body(table: Table) -> Iterator[tuple[int, str]]:
    assert table.path is not None
    for row, line in enumerate(text_lines(table.path), 1):
        if row > table.header_row and line.lstrip(table.delimiter + ' \t\n"'):
            yield row, line if line[-1] == "\n" else line + "\n"


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cleaned(cell[1:-1].replace('""', '"') if cell[:1] == cell[-1:] == '"' else cell)


def _split_lines(table: Table, lines: list[tuple[int, str]], n_labels: int) -> Cells:
    rows = [row for row, _ in lines]
    text = "".join(line for _, line in lines).encode()
    codes = np.empty((len(rows), len(table.header) - n_labels), np.int32)
    labels = np.empty((len(rows), n_labels, 2), np.int64)
    words = np.empty((codes.size, 2), np.int64)
    n_words, row, count = _split(
        np.frombuffer(text, np.uint8), ord(table.delimiter), labels, codes, words
    )
    if row >= 0:
        raise table.ragged(rows[row], count)
    return Cells(
        rows,
        [[_unquoted(text[a:b].decode()) for a, b in row] for row in labels.tolist()],
        codes,
        [text[a:b].decode().strip(' \t\u00a0"') for a, b in words[:n_words].tolist()],
    )


@jit
def _split(
    text: np.ndarray, delimiter: int, labels: np.ndarray, codes: np.ndarray, words: np.ndarray
) -> tuple[int, int, int]:
    """Fill in the labels' and distinct words' bounds in `text`, and each call's word.

    Returns the number of words, and the first row of the wrong length (or -1) with that length.
    Words are told apart by a 64-bit hash.
    """
    n_labels, bits = labels.shape[1], int(np.log2(codes.size + 1)) + 2
    width, shift, last = n_labels + codes.shape[1], np.uint64(64 - bits), np.uint64(2**bits - 1)
    slots, hashes = np.zeros(2**bits, np.int32), np.empty(codes.size + 1, np.uint64)
    runs, one = delimiter == _SPACE, np.uint64(1)
    other_delimiter = _TAB if runs else delimiter
    at, n_words = np.uint64(0), 0
    for row in range(codes.shape[0]):
        column, byte, found = 0, 0, codes[row]
        while byte != _NEWLINE:
            start, key, quoted = at, np.uint64(0), text[at] == _QUOTE
            while True:
                byte = text[at]
                if byte == _NEWLINE or not quoted and byte in (delimiter, other_delimiter):
                    break
                if byte == _QUOTE and at > start and text[start] == _QUOTE:
                    quoted = not quoted
                key = (key + np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
                at += one
            stop, at = at, at + one
            if start == stop and (runs or column >= width):
                continue
            if column < n_labels:
                labels[row, column, 0], labels[row, column, 1] = start, stop
            elif column < width:
                slot = key >> shift
                while slots[slot] and hashes[np.uint32(slots[slot])] != key:
                    slot = (slot + one) & last
                if not slots[slot]:
                    words[n_words, 0], words[n_words, 1] = start, stop
                    n_words += 1
                    slots[slot], hashes[n_words] = n_words, key
                found[np.uint64(column - n_labels)] = slots[slot] - 1
            column += 1
        if column != width:
            return n_words, row, column
    return n_words, -1, 0
