"""Reading columns of text as numbers, whichever decimal mark the table uses."""

from functools import cached_property
from itertools import chain, compress, islice

import numpy as np
import pandas as pd

from krmmpy.data.readers.spelling import (
    NO_NUMBER,
    Declared,
    declaring,
    number,
    number_readings,
    plain_numbers,
)
from krmmpy.data.readers.tables import Table


class NumberColumns:
    """The decimal mark is the one that a column's cells show, or else the table's."""

    def __init__(self, table: Table, cells: pd.DataFrame, missing: Declared) -> None:
        self.table, self.cells, self.missing = table, cells, missing

    def read(self, column: str, *, strict: bool, required: bool = False) -> np.ndarray | None:
        """The column's numbers, or None if it is text.

        A column with some text is text, unless it is `strict` and either mostly numbers or
        `required` to be numbers: then that is an error.
        """
        if self.cells[column].dtype.kind == "f":
            return self.missing.blanked(self.cells[column].to_numpy())
        codes, words = pd.factorize(self.cells[column])
        plain = plain_numbers(words.tolist())
        if plain is not None and (self.table.delimiter in (",", "") or "." not in "".join(words)):
            return self.missing.blanked(plain)[codes]
        readings = number_readings(words.tolist())
        absent = words.str.lower().isin(NO_NUMBER) | words.isin(self.missing.words)
        absent |= np.isin(readings, self.missing.numbers).any(axis=0)
        readings[:, absent] = np.nan
        readable, filled = ~np.isnan(readings)[:, codes], ~absent[codes]
        if not required and 2 * readable.any(axis=0).sum() < filled.sum():
            return None
        by_point, by_comma = readable.sum(axis=1)
        values = readings[int(by_comma > by_point), codes]
        differs = filled & (np.abs(readings[0] - readings[1]) > 0)[codes]
        faulty = filled & np.isnan(values)
        if by_point != by_comma:  # 2.345 beside 1,5 is a slip, not thousands
            grouped = differs & (np.abs(values) >= 1000)
            faulty |= grouped & (np.abs(values) > 50 * np.nanmax(np.abs(values[filled & ~differs])))
        if faulty.any():
            if not strict:
                return None
            word = words[codes[faulty.argmax()]][:40]
            raise self.table.fault(
                self.cells.index[faulty.argmax()],
                column,
                f"{word!r} is not a number like the others. Correct it or, if it stands for a "
                f"missing value, give {declaring('missing', word)}.",
            )
        if by_point != by_comma or not differs.any():
            return values
        word = words[codes[differs.argmax()]]
        if (mark := self._mark(word)) is not None:
            return readings[".,".index(mark), codes]
        if not strict:
            return None
        raise self.table.fault(
            self.cells.index[differs.argmax()],
            column,
            f"{word!r} could be {number(word):g} or {number(word, ','):g}. Save the table as "
            ".xlsx, or with commas between cells, decimal points and no thousands separators.",
        )

    def _mark(self, word: str) -> str | None:
        """The decimal mark of a column in which every cell reads both ways, as 1.234 does."""
        usual = "," if self.table.delimiter == ";" else "."
        shown = self._marks_shown[0] if len(self._marks_shown) == 1 else None
        if shown and (shown == usual or shown in word):
            return shown
        contested = shown and self.table.delimiter in ("\t", " ")
        return usual if usual in word and not contested else None

    @cached_property
    def _marks_shown(self) -> list[str]:
        kept = [name in self.cells for name in self.table.header]
        top = (compress(cells, kept) for _, cells in islice(self.table.rows(), 5000))
        point, comma = ~np.isnan(number_readings(list(set(chain.from_iterable(top)))))
        return ["."] * bool((point & ~comma).any()) + [","] * bool((comma & ~point).any())
