"""How cells spell text, numbers and missing values."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

Codes = str | float | Iterable[str | float]  # one value of an option such as `missing`, or several
ID_NAMES = (
    *("id", "iid", "taxa", "taxon", "genotype", "gid", "line", "lineid", "sample", "sampleid"),
    *("individual", "ind", "animal", "animalid", "accession", "germplasmname", "variety"),
    *("cultivar", "clone", "hybrid", "strain", "linename", "samplename", "genotypeid"),
)
# These often head the IDs, but may also head entry numbers, generations or other names.
LOOSE_ID_NAMES = ("entry", "entryno", "entryname", "gen", "geno", "indiv", "name", "germplasm")
MISSING_CODES = (-9, -99, -999, -9999)
NO_TEXT = frozenset(["", "na", "n/a", "nan", "#n/a", "<na>", "."])
NO_NUMBER = NO_TEXT | {"-", "--", "–", "—", "?", "null", "none", "#nv"}

_ESCAPED = re.compile(r"'+[=+\-@\t\r]")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} ']\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_PLAIN_SIGNS = str.maketrans("−\u00a0\u202f’", "-  '")


def escaped(text: str) -> str:
    """Text that no spreadsheet runs as a formula, and that `cleaned` turns back.

    >>> escaped("=1+1"), cleaned(escaped("=1+1")), escaped("33-16")
    ("'=1+1", '=1+1', '33-16')
    """
    return "'" + text if _ESCAPED.match("'" + text) else text


def normalised(text: str) -> str:
    """Without differences that cannot be seen, so that IDs from any two files match."""
    return unicodedata.normalize("NFC", text.replace("\u00a0", " ").strip())


def cleaned(cell: str) -> str:
    cell = normalised(cell)
    return cell[1:] if cell[:1] == "'" and _ESCAPED.match(cell) else cell


def as_text(value: object) -> str:
    """A spreadsheet's or a frame's value, as a text file would hold it."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating) and abs(float(value)) < 1e16 and value % 1 == 0:
        return str(int(value))
    return str(value)


def bare(name: str) -> str:
    """A column's name without letter case and punctuation."""
    return "".join(filter(str.isalnum, name)).casefold()


def number(cell: str, mark: str = ".") -> float:
    """The finite number that a cell spells with this decimal mark, or NaN.

    >>> number("1.234,5", ","), number("12.3?")
    (1234.5, nan)
    """
    cell = cell.translate(_PLAIN_SIGNS)
    if len(cell) > 400 or not _NUMBER[mark].fullmatch(cell):
        return np.nan
    value = float(re.sub("[, ']" if mark == "." else "[. ']", "", cell).replace(",", "."))
    return value if abs(value) < np.inf else np.nan


def number_readings(words: list[str]) -> np.ndarray:
    """Each word as a number with a decimal point, and with a decimal comma."""
    return np.array([[number(word, mark) for word in words] for mark in ".,"])


def likeliest_numbers(words: list[str]) -> np.ndarray:
    """Under the decimal mark with which more of the words are numbers."""
    readings = number_readings(words)
    return readings[np.isnan(readings).sum(axis=1).argmin()]


def plain_numbers(words: list[str]) -> np.ndarray | None:
    """The quick way, if each word is as a program writes a number or a missing value."""
    try:
        values = np.array([np.nan if word in ("", "NA") else float(word) for word in words])
    except ValueError:
        return None
    return None if np.isinf(values).any() or "_" in "".join(words) else values


def is_number(cell: str) -> bool:
    return number(cell) == number(cell) or number(cell, ",") == number(cell, ",")


class Declared:
    """The values of an option such as `missing`, which match as text or as numbers."""

    def __init__(self, values: Codes) -> None:
        several = (
            values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        )
        self.words = {as_text(value).strip() for value in several}
        self.numbers = [value for value in map(number, self.words) if value == value]

    def blanked(self, values: np.ndarray) -> np.ndarray:
        """With NaN in the place of these numbers."""
        return np.where(np.isin(values, self.numbers), np.nan, values) if self.numbers else values


def declaring(flag: str, value: str) -> str:
    """Both spellings of an option, for a message."""
    spelled = value if number(value) == number(value) else repr(value)
    return f"{flag.removesuffix('-call')}=[{spelled}] (--{flag}={spelled})"
