"""Finding a table's header, below any title."""

from collections import Counter
from collections.abc import Iterable

from krmmpy.data.readers.spelling import ID_NAMES, NO_NUMBER, bare, is_number
from krmmpy.runtime.errors import InputError

Row = tuple[int, list[str]]  # its number in the file, and its cells
TOP_ROWS, _TOP_CELLS = 60, 200  # how much of a table is looked at to learn its form


def extent(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def find_header(
    rows: Iterable[Row], source: str, delimiter: str
) -> tuple[int, list[str], list[list[str]]]:
    """The header's row number, its names, and the rows above it."""
    top: list[Row] = []
    for row in rows:
        if any(row[1]) and not row[1][0].startswith("##"):
            top.append(row)
            if len(top) == TOP_ROWS or sum(len(cells) > _TOP_CELLS for _, cells in top) == 4:
                break
    if not top:
        raise InputError(f"{source} is empty.")
    width = Counter(extent(cells) for _, cells in top[len(top) // 2 :]).most_common(1)[0][0]
    at = next((i for i in range(len(top)) if not _is_title(top[i : i + 3], width)), 0)
    if not _starts_with_ids(top[at][1]):
        later = range(at + 1, min(len(top) - 1, at + 10))
        at = next(
            (i for i in later if _starts_with_ids(top[i][1]) and _has_values(top[i + 1][1])), at
        )
    number, header = top[at]
    below = [cells for _, cells in top[at + 1 :]]
    # R's write.table gives the row names no header cell. Unquoted decimal commas look the same.
    if below and all(len(cells) == len(header) + 1 for cells in below) and width > len(header):
        commas = delimiter == "," and len(header) < 10
        header = header if commas else ["", *header]
    return number, header[: extent(header)], [cells for _, cells in top[:at]]


def _is_title(rows: list[Row], width: int) -> bool:
    """Whether the first of these rows stands above the header of a table of this width."""
    (row, cells), *below = rows
    if width > 1 and cells[0].lower() in ("<phenotype>", "<numeric>", "taxa") and _is_roles(cells):
        return True
    if extent(cells) < width - 1:
        return True
    if len(below) < 2 or extent(below[0][1]) < width:
        return False
    set_apart = extent(cells) < extent(below[0][1]) or below[0][0] > row + 1 or cells[0][:1] == "#"
    return (
        set_apart
        and not _has_values(below[0][1])
        and (_has_values(below[1][1]) or extent(cells) == 1)
    )


def _starts_with_ids(cells: list[str]) -> bool:
    return bare(cells[0]) in ID_NAMES and not _has_values(cells)


def _is_roles(cells: list[str]) -> bool:
    """TASSEL's rows above the column names."""
    return {cell.lower() for cell in cells[1:]} <= {"data", "factor", "covariate", ""}


def _has_values(cells: list[str]) -> bool:
    return any(is_number(cell) or cell.lower() in NO_NUMBER for cell in cells[1:_TOP_CELLS] if cell)
