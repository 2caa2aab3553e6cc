"""A pedigree: each individual and its two parents."""

import re
from collections import Counter
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

import pandas as pd

from krmmpy.data.readers.opening import suffix
from krmmpy.data.readers.spelling import ID_NAMES, NO_NUMBER, Declared, bare
from krmmpy.data.readers.tables import Table, open_table
from krmmpy.runtime.errors import InputError, note, some

_ID_NAMES = (*ID_NAMES, "progeny", "offspring", "child", "name", "germplasm", "tree", "label")
_PARENT_NAMES = (
    re.compile("(sire|father|pat|paternal|male|pollen|dad)(parent)?(id|name)?|(p|par|parent)1"),
    re.compile("(dam|mother|mat|maternal|female|seed|mum|mom)(parent)?(id|name)?|(p|par|parent)2"),
)
_UNKNOWN_WORDS = NO_NUMBER | {"*", "unknown", "unk", "missing"}
_UNKNOWN_NUMBER = re.compile(r"(0+|-\d+)([.,]0+)?")  # negative ones are groups of unknown parents

Parents = dict[str, tuple[str, str]]  # "" is unknown


def read_pedigree(source: Any, *, missing: Any = None, name: str | None = None) -> pd.DataFrame:
    """Read individuals and their parents, in any order.

    Parameters
    ----------
    source : path or DataFrame
        A table with columns such as id, sire and dam (or father and mother, parent1 and parent2),
        a table without a header that starts with those three, or a PLINK .fam file.
    missing : value or list, optional
        What stands for an unknown parent, besides an empty cell. By default 0, a negative number,
        NA, "." and words such as "unknown".
    name : str, optional
        Which sheet of a workbook, or object of an .RData file.

    Returns
    -------
    DataFrame
        `sire` and `dam` by ID, with NaN for unknown. Parents come before their offspring, and a
        parent that had no row is added as a founder.

    Examples
    --------
    >>> crosses = pd.DataFrame({"id": ["F2", "F1"], "sire": ["F1", "A"], "dam": ["F1", "0"]})
    >>> read_pedigree(crosses).fillna("?").to_dict("index")["F1"]
    {'sire': 'A', 'dam': '?'}
    """
    table = open_table(source, name)
    if missing is None and isinstance(source, pd.DataFrame):
        missing = source.attrs.get("missing")
    codes = None if missing is None else sorted(Declared(missing).words)
    unknown = _looks_unknown if codes is None else {"", *codes}.__contains__
    parents = _parents(table, _three_columns(table), unknown)
    offspring = Counter(parent for pair in parents.values() for parent in pair if parent)
    if absent := [parent for parent, _ in offspring.most_common() if parent not in parents]:
        note(f"{len(absent)} parents have no row, and are taken as founders: {some(absent)}.")
    order = _ancestors_first(parents, table.source)
    pairs = [parents.get(individual, ("", "")) for individual in order]
    frame = pd.DataFrame(pairs, pd.Index(order, dtype=str, name="id"), ["sire", "dam"])
    frame = frame.where(frame != "")
    frame.attrs["missing"] = codes  # so that reading the frame again gives the same
    return frame


def _looks_unknown(cell: str) -> bool:
    return cell.lower() in _UNKNOWN_WORDS or bool(_UNKNOWN_NUMBER.fullmatch(cell))


def _three_columns(table: Table) -> pd.DataFrame:
    """The individual, sire and dam as text, by row number."""
    top = list(islice((row for row in table.all_rows() if any(row[1])), 60))
    # Rows of text, some with blanks at the end, can mislead the general search for a header.
    for row, cells in [(table.header_row, table.header), *top]:
        if _is_header(cells):
            if row != table.header_row:
                table.header_row, table.header = row, cells
            return _by_name(table.cells())
    if table.frame is not None:
        cells = table.cells()
        return _by_position(table, cells.iloc[:, int(_is_numbering(cells)) :], named=True)
    width = max(len(cells) for _, cells in top)
    table.header_row, table.header = 0, [str(i + 1) for i in range(width)]
    cells = table.cells()
    if table.path is not None and suffix(table.path) == ".fam":
        return _by_position(table, cells.iloc[:, 1:4], named=False)
    first, rest = cells.iloc[0, :3], set(cells.iloc[1:, :3].to_numpy().ravel())
    if any(_looks_unknown(cell) or cell in rest for cell in first):
        if first.iloc[0] and not any(first.iloc[1:]) and first.iloc[0] not in rest:
            note(f"{table.source} has no header, so {first.iloc[0]!r} is taken as an individual.")
        return _by_position(table, cells.iloc[:, :3], named=False)
    raise _unnamed(table, first)


def _parent_columns(names: Any) -> list[list[str]]:
    return [[name for name in names if kind.fullmatch(bare(name))] for kind in _PARENT_NAMES]


def _is_header(cells: list[str]) -> bool:
    sires, dams = _parent_columns(cells)
    if not (sires and dams):
        return False
    # P1 and P2 are also what parents are often called.
    return bare(sires[0]) != "p1" or any(bare(cell) in ("", *_ID_NAMES) for cell in cells)


def _is_numbering(cells: pd.DataFrame) -> bool:
    """Whether the first column holds a frame's row numbers, beside the IDs."""
    return cells.shape[1] > 3 and cells.columns[0] == "" and cells.iloc[:, 0].str.isdigit().all()


def _by_name(cells: pd.DataFrame) -> pd.DataFrame:
    (sire, *_), (dam, *_) = _parent_columns(cells)
    others = [
        name for name in cells.columns[int(_is_numbering(cells)) :] if name not in (sire, dam)
    ]
    if not others:
        raise InputError(f"The pedigree has no column of IDs beside {sire!r} and {dam!r}.")
    return cells[[next((n for n in others if bare(n) in _ID_NAMES), others[0]), sire, dam]]


def _by_position(table: Table, cells: pd.DataFrame, named: bool) -> pd.DataFrame:
    if cells.shape[1] != 3:
        raise _unnamed(table, cells.columns if named else cells.iloc[0])
    return cells


def _unnamed(table: Table, first: Any) -> InputError:
    return InputError(
        f"{table.source} starts with {some(first)}. A pedigree needs a column of individuals and "
        "two of parents: give them the header id, sire, dam."
    )


def _parents(table: Table, cells: pd.DataFrame, unknown: Callable[[str], bool]) -> Parents:
    named = set(cells.iloc[:, 1:].to_numpy().ravel())
    codes, parents = set(filter(unknown, named)), Parents()
    for row, individual, sire, dam in cells.itertuples():
        if not individual:
            raise table.fault(row, cells.columns[0], "the ID is empty.")
        if individual in codes:
            raise table.fault(
                row,
                cells.columns[0],
                f"{individual!r} is an ID, and also stands for an unknown parent. Remove or rename "
                "it, or say what stands for unknown with read_pedigree(missing=).",
            )
        pair = "" if sire in codes else sire, "" if dam in codes else dam
        if (earlier := parents.setdefault(individual, pair)) not in (pair, pair[::-1]):
            problem = f"{individual!r} has the parents {some(pair)}, but earlier {some(earlier)}."
            raise table.fault(row, cells.columns[0], problem)
    return parents


def _ancestors_first(parents: Parents, source: str) -> list[str]:
    graph = {individual: filter(None, pair) for individual, pair in parents.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        loop = error.args[1]
        shown = " → ".join(map(repr, loop[:12])) + " → …" * (len(loop) > 12)
        raise InputError(
            f"{source} has a loop: {loop[0]!r} is its own ancestor ({shown}, from parent to "
            "offspring). A selfed offspring needs an ID of its own."
        ) from None
