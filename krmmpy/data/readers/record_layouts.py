"""Phenotype tables that are more than a header and records: TASSEL's, PLINK's, and long ones."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from krmmpy.data.readers.headers import extent
from krmmpy.data.readers.opening import suffix
from krmmpy.data.readers.spelling import ID_NAMES, LOOSE_ID_NAMES, NO_TEXT, bare, is_number
from krmmpy.data.readers.tables import Table
from krmmpy.runtime.errors import InputError, note, some
from krmmpy.runtime.memory import check_memory

_FAM = ["FID", "IID", "PAT", "MAT", "SEX"]
_TRAIT_NAMES = ("trait", "traitname", "variable", "variablename", "observationvariablename")
_VALUE_NAMES = ("value", "traitvalue", "observation", "observationvalue", "measurement")


@dataclass
class RecordLayout:
    """What a table's layout says of its columns."""

    id_column: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    missing: tuple[int, ...] = ()  # the layout's own codes
    plink: bool = False
    # For TASSEL's <Header name=env> rows: each column's trait, and its level of each factor.
    stacked: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)


def find_record_layout(table: Table) -> RecordLayout:
    """The table's header is set to match."""
    if layout := _tassel(table) or _plink(table):
        return layout
    if table.frame is not None:
        kinds = zip(table.header[1:], table.frame.dtypes, strict=True)
        factors = [name for name, kind in kinds if isinstance(kind, pd.CategoricalDtype)]
        return RecordLayout(roles=dict.fromkeys(factors, "factor"))
    if _lacks_header(table):
        raise InputError(
            f"{table.source} has no header: it starts with {some(table.header, 4)}. Add a first "
            "row with the columns' names."
        )
    return RecordLayout()


def _tassel(table: Table) -> RecordLayout | None:
    tags = [cells[0].lower() for _, cells in table.top]
    layout = RecordLayout(missing=(-99, -999))
    if "<phenotype>" in tags[:-2]:  # then a row of roles, and a row of names
        (_, roles), (table.header_row, names) = table.top[tags.index("<phenotype>") + 1 :][:2]
        table.header = names[: extent(names)]
        layout.roles = {
            n: role.lower() for n, role in zip(table.header, roles, strict=False) if role
        }
        layout.id_column = next((n for n, role in layout.roles.items() if role == "taxa"), names[0])
        return layout
    if "<trait>" not in tags:
        return None
    table.header_row, names = table.top[tags.index("<trait>")]
    table.header, layout.id_column = names[: extent(names)], names[0]
    for role in ("covariate", "factor"):
        if f"<{role}>" in tags:
            layout.roles = dict.fromkeys(table.header[1:], role)
    factors = {}
    for row, cells in table.top:
        if found := re.match(r"<header\s+name\s*=\s*(.+?)\s*>\t(.*)", "\t".join(cells), re.I):
            factors[found[1]] = found[2].split("\t") + [""] * len(names)
            table.header_row = max(table.header_row, row)
    for i, trait in enumerate(table.header[1:] if factors else []):
        levels = {factor: cells[i] for factor, cells in factors.items()}
        table.header[i + 1] = " ".join([trait, *levels.values()])
        layout.stacked[table.header[i + 1]] = trait, levels
    layout.roles |= dict.fromkeys(factors, "factor")
    return layout


def _plink(table: Table) -> RecordLayout | None:
    """A header that starts with FID and IID or with #IID, or else rows that start with the two."""
    names, form = list(map(bare, table.header[:2])), suffix(table.path) if table.path else ""
    if names != ["fid", "iid"] and table.header[0] != "#IID":
        rows = [cells[: extent(cells)] for _, cells in table.top]
        if not rows or min(map(len, rows)) < 3:
            return None
        paired = all(cells[0] in ("0", cells[1]) for cells in rows) and len(rows) > 1
        values = all(is_number(cell) or cell.lower() in NO_TEXT for cell in rows[0][2:])
        named = {*ID_NAMES, *LOOSE_ID_NAMES}.intersection(map(bare, rows[0][:2]))
        if not (form == ".fam" or values and not named and (paired or form.startswith(".phe"))):
            return None
        leading = _FAM if form == ".fam" else _FAM[:2]
        traits = [f"PHENO{k + 1}" for k in range(len(rows[0]) - len(leading))]
        table.header_row, table.header = table.top[0][0] - 1, leading + traits
    roles = {name: "factor" for name in table.header if bare(name).upper() in _FAM}
    return RecordLayout(table.header[table.header[0] != "#IID"], roles, (-9,), plink=True)


def _lacks_header(table: Table) -> bool:
    """Whether what passes for the header is a record. Years and numbers may head columns too."""
    first, *rest = table.header
    if {"", "trait", *ID_NAMES, *LOOSE_ID_NAMES}.intersection(map(bare, table.header)):
        return False
    numbers = [name for name in rest if is_number(name)]
    values = [name for name in numbers if not re.fullmatch(r"(19|20)\d\d", name)]
    below = [cells for row, cells in table.top if row > table.header_row]
    recurs = any(a == b for cells in below for a, b in zip(table.header, cells, strict=False))
    if values and (len(numbers) == len(rest) or re.search(r"\d", first)):
        return True
    return not all(map(str.isdigit, values)) or recurs and bool(numbers or "NA" in rest)


def stack_levels(cells: pd.DataFrame, layout: RecordLayout) -> pd.DataFrame:
    """One record for each row and each combination of the levels in TASSEL's header rows."""
    parts: dict[tuple[str, ...], dict[str, pd.Series | str]] = {}
    for column, (trait, levels) in layout.stacked.items():
        start = {str(layout.id_column): cells[layout.id_column], **levels}
        parts.setdefault(tuple(levels.values()), start)[trait] = cells[column]
    return pd.concat(map(pd.DataFrame, parts.values())).astype(object).fillna("")


def long_columns(header: list[str]) -> tuple[str, str] | None:
    """The columns of traits' names and of their values, if the table has both."""
    traits, values = (
        [n for n in header if bare(n) in names] for names in (_TRAIT_NAMES, _VALUE_NAMES)
    )
    return (traits[0], values[0]) if traits and values else None


def traits_to_columns(table: Table, cells: pd.DataFrame, trait: str, value: str) -> list[str]:
    """Replace the two columns by one for each trait, and list those. The rows stay as they are,
    so that a faulty cell is reported in its own row."""
    names, values = cells.pop(trait), cells.pop(value)
    if (nameless := (names == "") & (values != "")).any():
        raise table.fault(nameless.idxmax(), trait, "the trait has no name.")
    traits = [name for name in names.unique() if name]
    if taken := set(traits) & set(cells):
        raise InputError(f"{table.source} has a trait and a column named {some(sorted(taken))}.")
    check_memory(50.0 * len(cells) * len(traits), f"A table of {len(traits)} traits", "Use fewer.")
    codes, words = pd.Index(traits).get_indexer(names), values.to_numpy(object)
    columns = {name: np.where(codes == k, words, "") for k, name in enumerate(traits)}
    cells[traits] = pd.DataFrame(columns, cells.index, dtype=object)
    note(f"{table.source} has a row for each value. Made a column of each trait: {some(traits)}.")
    return traits


def merge_records(frame: pd.DataFrame, traits: list[str], names: np.ndarray) -> pd.DataFrame:
    """Join the rows that differ only in their trait, which `names` gives. A trait's second value
    under the same labels starts a second record."""
    labels = [frame.index, *(frame[name].to_numpy() for name in frame if name not in traits)]
    turns = frame.groupby([*labels, names], dropna=False).cumcount().to_numpy()
    records = frame.groupby([*labels, turns], dropna=False, sort=False).ngroup().to_numpy()
    merged = frame.groupby(records).first()
    return merged.set_axis(frame.index[np.unique(records, return_index=True)[1]])
