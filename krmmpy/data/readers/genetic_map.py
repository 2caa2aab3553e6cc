"""A table of the markers' chromosomes and their positions, in centimorgans or in base pairs."""

from pathlib import Path

import numpy as np
import pandas as pd

from krmmpy.data.readers.assembly import marker_map
from krmmpy.data.readers.columns import read_columns
from krmmpy.data.readers.opening import existing, suffix, text_lines
from krmmpy.data.readers.plink import read_markers
from krmmpy.data.readers.spelling import (
    NO_NUMBER,
    bare,
    is_number,
    likeliest_numbers,
)
from krmmpy.data.readers.tables import Source, Table, open_table
from krmmpy.runtime.errors import InputError, note, repeated, some

_NAMES = {
    "marker": ("marker", "snp", "snpid", "snpname", "markername", "locus", "rs", "name", "id", ""),
    "chrom": ("chrom", "chr", "chromosome", "lg", "linkagegroup"),
    "cM": ("cm", "poscm", "positioncm", "centimorgans", "geneticposition"),
    "pos": ("bp", "posbp", "positionbp", "physicalposition", "pos", "position"),
}
_FEWEST_BASES = 2000  # no chromosome is this short in base pairs, or this long in centimorgans


def read_map(source: Source, *, encoding: str | None = None) -> pd.DataFrame:
    """Read a genetic or physical map.

    Parameters
    ----------
    source : path or DataFrame
        A table with the columns `marker`, `chrom`, and `cM` or `pos` (base pairs) or both; or
        PLINK's .map or .bim file.
    encoding : str, optional
        A text file's encoding, if it is not UTF-8.

    Returns
    -------
    DataFrame
        `chrom`, `pos` and `cM`, indexed by marker. A row without a chromosome is left out.

    Examples
    --------
    >>> read_map(pd.DataFrame({"SNP": ["a", "b"], "Chr": [1, 1], "cM": [0, 7.5]}))["cM"].to_dict()
    {'a': 0.0, 'b': 7.5}
    """
    if not isinstance(source, pd.DataFrame | pd.Series) and _is_plink(existing(source), encoding):
        names, found = read_markers(existing(source), encoding)
        origin = str(source)
    else:
        table = open_table(source, None, encoding)
        origin, cells = table.source, read_columns(table)
        columns = _columns(table, cells)
        names, chrom = columns["marker"].tolist(), columns["chrom"].mask(_blank, "").to_numpy()
        found = marker_map(chrom, np.nan, [""] * len(names), "")
        for name in ("pos", "cM"):
            found[name] = _numbers(table, columns[name]) if name in columns else np.nan
    found = found.reindex(columns=["chrom", "pos", "cM"]).set_axis(pd.Index(names, name="marker"))
    found = found[found["chrom"] != ""]  # such as a row of units or totals
    if found["cM"].max() > _FEWEST_BASES * found["chrom"].nunique():
        raise InputError(
            f"{origin} has {found['cM'].max():,.0f} centimorgans. If those are base pairs, call "
            "the column pos."
        )
    if found["cM"].isna().all() and not found["pos"].max() > _FEWEST_BASES:
        raise InputError(
            f"{origin} has no positions that can be base pairs. If they are centimorgans, call the "
            "column cM."
        )
    if not found.index.is_unique:
        raise InputError(f"{origin} has several rows for the markers {repeated(found.index)}.")
    return found


def _is_plink(path: Path, encoding: str | None) -> bool:
    """Tables with a header are called .map too."""
    if suffix(path) != ".map":
        return suffix(path) == ".bim"
    first = next((line.split() for line in text_lines(path, encoding) if line.strip()), [])
    return len(first) in (3, 4) and is_number(first[-1])


def _blank(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(NO_NUMBER)


def _columns(table: Table, cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The first spelling of each role that the table has."""
    given = {bare(name): column for name, column in cells.items()}
    if table.numbered:
        given.pop("", None)
    found = {
        role: given[next(filter(given.__contains__, names))]
        for role, names in _NAMES.items()
        if given.keys() & set(names)
    }
    if not {"marker", "chrom"} <= found.keys() or len(found) < 3:
        raise InputError(
            f"A map needs the columns marker, chrom, and cM or pos. {table.source} has "
            f"{some(filter(None, cells.columns), 10)}."
        )
    return found


def _numbers(table: Table, cells: pd.Series) -> np.ndarray:
    values = likeliest_numbers(cells.tolist())
    if (stray := ~(values >= 0) & ~_blank(cells)).any():
        row = stray.idxmax()
        raise table.fault(row, str(cells.name), f"{cells[row]!r} is no position.")
    return values


def with_positions(
    own: pd.DataFrame | None, markers: pd.Index, given: pd.DataFrame
) -> pd.DataFrame:
    """The markers' own map, if they have one, with the positions that `read_map` has given."""
    if not (known := markers.isin(given.index)).any():
        raise InputError(
            f"The map has none of the markers {some(markers, 3)}. It has {some(given.index, 3)}."
        )
    if not known.all():
        note(f"{(~known).sum()} markers are not on the map: {some(markers[~known])}.")
    placed = marker_map("", np.nan, [""] * len(markers), "") if own is None else own
    placed, given = placed.set_axis(markers), given.reindex(markers)
    # The map may name chromosomes in its own way, so its markers and the rest cannot be mixed.
    return placed.assign(
        chrom=given["chrom"].fillna(""),
        pos=given["pos"] if given["pos"].notna().any() else placed["pos"],
        cM=given["cM"],
    )
