"""Which way round a genotype table is, and which of its columns are not calls."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from krmmpy.data.genotypes import text_labels
from krmmpy.data.readers.assembly import LINES, MARKERS
from krmmpy.data.readers.cells import column_cells
from krmmpy.data.readers.spelling import ID_NAMES, bare
from krmmpy.data.readers.tables import Table
from krmmpy.runtime.errors import InputError, one_of, some

_MARKER_NAMES = ("marker", "markers", "markerid", "markername", "snp", "snps", "snpid", "snpname",
                 "rs", "rsid", "locus", "variant", "probesetid")  # fmt: skip
_MARKER_COLUMNS = {
    "name": (*_MARKER_NAMES, "id", "name"),
    "chrom": ("chrom", "chr", "chromosome", "lg"),
    "pos": ("pos", "position", "bp", "posbp", "positionbp"),
    "alleles": ("alleles", "allele"),
    "other": ("ref",),
    "counted": ("alt",),
    "unused": ("cm", "poscm", "positioncm", "strand"),
}
_MARKER_ROLES = {name: role for role, names in _MARKER_COLUMNS.items() for name in names}
_PLINK_COLUMNS = ["fid", "iid", "pat", "mat", "sex", "phenotype"]


@dataclass(frozen=True)
class Layout:
    axis: int  # what the rows are
    n_labels: int  # how many columns come before the calls
    roles: dict[str, int]  # the column of "name", and of whatever describes a marker
    raw: bool = False


def find_layout(
    table: Table,
    orientation: str | None,
    ids: Iterable[object] | None,
    markers: Iterable[object] | None,
    default: int | None,
) -> Layout:
    """Go by the format, then `orientation`, the known labels, the header, and `default`."""
    top = [bare(name) for name in table.header[:13]]
    skip = int(top[0] == "" and len(top) > 2)  # row numbers, as R and pandas write them
    if top[skip : skip + 6] == _PLINK_COLUMNS:
        return Layout(LINES, skip + 6, {"name": skip + 1}, raw=True)
    if top[skip + 1 : skip + 2] == ["alleles"] and top[skip + 4 : skip + 5] == ["strand"]:
        roles = {role: skip + i for i, role in enumerate(["name", "alleles", "chrom", "pos"])}
        return Layout(MARKERS, skip + 11, roles)
    if table.header[0].lower() == "<marker>":  # TASSEL's numeric genotypes
        return Layout(LINES, 1, {"name": 0})
    first = int(_numbers_rows(table, top))
    layouts = {LINES: Layout(LINES, first + 1, {"name": first}), MARKERS: _marker_rows(top, first)}
    if orientation is not None:
        return layouts[one_of("orientation", orientation, ("lines", "markers")) == "markers"]
    for labels, along in ((ids, LINES), (markers, MARKERS)):
        if labels is not None:
            axis = _axis_by_labels(table, layouts, set(text_labels(labels)), along)
            if axis is not None:
                return layouts[axis]
    name = top[layouts[LINES].roles["name"]]
    if top[layouts[MARKERS].roles.get("name", 0)] in _MARKER_NAMES or (
        set(layouts[MARKERS].roles) - {"name"}
    ):
        return layouts[MARKERS]
    if name in ID_NAMES or name in ("lines", "ids", "samples"):
        return layouts[LINES]
    if default is not None:
        return layouts[default]
    raise InputError(
        f"{table.source} does not show whether its rows are lines or markers: its columns are "
        f"{some(table.header[1:], 3)}"
        + ("" if ids is None else ", and neither axis alone holds the phenotypes' IDs")
        + '. Say what the rows are with orientation="lines" or "markers" (--orientation).'
    )


def _numbers_rows(table: Table, top: list[str]) -> bool:
    """Whether the names are in the second column, after row numbers or family IDs."""
    if len(top) < 3 or top[0] not in ("", "fid"):
        return False
    if top[1] in (*ID_NAMES, "name") or _MARKER_ROLES.get(top[2]) == "chrom":
        return True
    if table.frame is None or not isinstance(table.frame.index, pd.RangeIndex):
        return False
    return list(map(pd.api.types.is_numeric_dtype, table.frame.dtypes.iloc[:2])) == [False, True]


def _marker_rows(top: list[str], first: int) -> Layout:
    known = [*top[: first + 1], *takewhile(_MARKER_ROLES.__contains__, top[first + 1 :])]
    roles = {_MARKER_ROLES.get(name, "name"): i for i, name in enumerate(known)}
    return Layout(MARKERS, len(known), roles)


def _axis_by_labels(
    table: Table, layouts: dict[int, Layout], labels: set[str], along: int
) -> int | None:
    """What the rows are, if one axis holds far more of these labels of lines or of markers."""
    across = 1 - along
    in_header = len(labels.intersection(table.header[layouts[across].n_labels :]))
    in_column = 0
    for cell in column_cells(table, layouts[along].roles.get("name", 0)):
        in_column += cell in labels
        if in_column > 2 * in_header:
            return along
    return across if in_header > 2 * in_column else None
