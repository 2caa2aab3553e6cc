"""PLINK 1 file sets, and the .raw and .traw exports."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from krmmpy.data.dosages import PackedDosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import LINES, MARKERS, finish, marker_map
from krmmpy.data.readers.calls import Alleles
from krmmpy.data.readers.genotype_tables import Columns, TableReading
from krmmpy.data.readers.opening import existing, parsing, suffix, text_lines
from krmmpy.data.readers.request import Request
from krmmpy.data.readers.spelling import normalised
from krmmpy.data.readers.tables import Table, text_table
from krmmpy.runtime.errors import InputError

BED_MAGIC = b"\x6c\x1b\x01"
_FAM_COLUMNS = "family name - - - -"


def read_bed(path: Path, request: Request) -> Genotypes:
    """Map the calls into memory: `PackedDosages` has the layout of a .bed file."""
    bed = sibling(path, ".bed")
    history: list[str] = []
    families, members, *_ = _fields(sibling(path, ".fam"), (6,), request.encoding)
    ids = line_ids(families, members, request, history)
    names, markers = read_markers(sibling(path, ".bim"), request.encoding)
    shape = len(names), (len(ids) + 3) // 4
    with parsing(bed, "a PLINK .bed file"), bed.open("rb") as file:
        if file.read(3) != BED_MAGIC:
            raise InputError(
                f"{bed} does not start as a variant-major PLINK .bed file does. "
                "If it is from an old PLINK, write it again with --make-bed."
            )
        expected, actual = 3 + shape[0] * shape[1], bed.stat().st_size
        if actual != expected:
            raise InputError(
                f"{bed} should have {expected} bytes for {len(ids)} lines and {len(names)} "
                f"markers, but has {actual}. It is cut off, or belongs to another .fam or .bim."
            )
        calls = np.memmap(file, np.uint8, "r", 3, shape)
    coding = "PLINK calls, counting the first allele in the .bim file"
    return finish(
        bed, PackedDosages(calls, len(ids)), ids, names, markers, coding=coding, history=history
    )


def read_markers(path: Path, encoding: str | None) -> tuple[list[str], pd.DataFrame]:
    """The names and the map of a .bim or .map file."""
    chrom, names, *rest = _fields(path, (6,) if suffix(path) == ".bim" else (3, 4), encoding)
    columns = rest[2:] or [[""] * len(names)] * 2
    counted, other = (["" if a in ("0", ".") else a for a in column] for column in columns)
    centimorgans, pos = rest[:2] if len(rest) > 1 else (None, rest[0])
    return names, marker_map(chrom, pos, counted, other, centimorgans)


def read_ped(path: Path, request: Request) -> Genotypes:
    names, places = read_markers(sibling(path, ".map"), request.encoding)
    path = sibling(path, ".ped")
    first = next((line for line in text_lines(path, request.encoding) if line.strip()), "")
    tabs = first.count("\t") in (5 + len(names), 5 + 2 * len(names))  # then IDs may hold spaces
    table = text_table(path, "\t" if tabs else " ", request.encoding)
    paired = len(first.split("\t" if tabs else None)) != 6 + len(names)
    table.header = [""] * (6 + len(names) * (1 + paired))
    columns = Columns.leading(table, LINES, _FAM_COLUMNS)
    reading = TableReading(table, columns, Alleles(request.missing, " "), True, names)
    pairs = (cells.joined(cells.codes[:, ::2], cells.codes[:, 1::2]) for cells in reading.blocks())
    draft = reading.read(pairs if paired else None)
    draft.ids = line_ids(draft.labels["family"], draft.ids, request, draft.history)
    draft.labels = {
        name: places[name].tolist() for name in ("chrom", "pos", "cM") if name in places
    }
    return draft.genotypes(request)


def read_raw(table: Table, request: Request) -> Genotypes:
    """A column is called `m1_G` or `m1_G(/A)`, after its marker and its counted allele."""
    columns = Columns.leading(table, LINES, _FAM_COLUMNS)
    draft = TableReading(table, columns, Alleles(request.missing)).read()
    draft.ids = line_ids(draft.labels["family"], draft.ids, request, draft.history)
    for j, column in enumerate([] if draft.letters else draft.markers):
        head, _, other = column.removesuffix(")").partition("(/")
        name, _, counted = head.rpartition("_") if "_" in head else (head, "", "")
        if counted == "HET":
            raise InputError(f"{column} is a dominance column. Export with PLINK's A, not AD.")
        if counted in ("0", "."):  # one allele was seen; unless it is named, it matches nothing
            counted, other = ("", other) if other else ("0", "0")
        draft.markers[j], draft.pairs[j] = name, ["" if other == "." else other, counted]
    return draft.genotypes(request)


def read_traw(table: Table, request: Request) -> Genotypes:
    """A column is called FID_IID, and either part may hold underscores of its own."""
    columns = Columns.leading(table, MARKERS, "chrom name cM pos counted other")
    draft = TableReading(table, columns, Alleles(request.missing), letters=False).read()
    alleles = zip(draft.labels["other"], draft.labels["counted"], strict=True)
    draft.pairs[:] = [["" if a in ("0", ".") else a for a in pair] for pair in alleles]
    whole = draft.ids
    last_parts = [name.rpartition("_")[2] for name in whole]
    draft.ids = request.best_ids(list(map(_without_family, whole)), whole, last_parts)
    draft.coding = "PLINK's .traw, counting COUNTED"
    return draft.genotypes(request)


def _without_family(name: str) -> str:
    half = name[len(name) // 2 + 1 :]
    return half if name == f"{half}_{half}" else name.partition("_")[2] or name


def with_families(families: Sequence[str], members: Sequence[str]) -> list[str]:
    return [f"{family}_{member}" for family, member in zip(families, members, strict=True)]


def line_ids(
    families: list[str], members: list[str], request: Request, history: list[str]
) -> list[str]:
    """The IIDs; or FID_IID if IIDs recur between families, or if the known IDs are like that."""
    ids = request.best_ids(members, with_families(families, members))
    if ids is not members:
        history.append(f"Named the lines by FID and IID, as in {ids[0]!r}.")
    return ids


def sibling(path: Path, extension: str) -> Path:
    """Another file of the same set."""
    stem = path.with_suffix("") if path.suffix == ".gz" else path
    other = stem.with_suffix(extension.upper() if stem.suffix.isupper() else extension)
    return existing(path if other == stem else other)


def _fields(path: Path, widths: tuple[int, ...], encoding: str | None) -> list[list[str]]:
    """The columns of a .fam, .bim or .map file. Between tabs, a field may hold spaces."""
    lines = list(text_lines(path, encoding))
    found = set(map(len, map(str.split, lines))) - {0}
    if len(found) == 1 and (width := found.pop()) in widths:
        cells = normalised("".join(lines)).split()
        return [cells[i::width] for i in range(width)]
    rows: list[list[str]] = []
    for row, line in enumerate(lines, 1):
        if line := normalised(line):
            fields = line.split("\t")
            fields = fields if len(fields) in widths else line.split()
            if len(fields) not in widths:
                raise InputError(
                    f"{path}, row {row}: {len(fields)} fields where {widths[-1]} are expected."
                )
            widths = (len(fields),)
            rows.append(fields)
    if not rows:
        raise InputError(f"{path} is empty.")
    return [[fields[i].strip() for fields in rows] for i in range(widths[0])]
