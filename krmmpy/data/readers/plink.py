"""PLINK 1 file sets. The .raw export is a table like any other."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from krmmpy.data.dosages import PackedDosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import LINES, finish, marker_map
from krmmpy.data.readers.calls import Alleles
from krmmpy.data.readers.cells import Cells, cell_blocks
from krmmpy.data.readers.genotype_tables import TableReading
from krmmpy.data.readers.layout import Layout
from krmmpy.data.readers.opening import existing, parsing, text_lines
from krmmpy.data.readers.spelling import Declared, normalised
from krmmpy.data.readers.tables import text_table
from krmmpy.runtime.errors import InputError

BED_MAGIC = b"\x6c\x1b\x01"


def read_bed(path: Path) -> Genotypes:
    """Map the calls into memory: `PackedDosages` has the layout of a .bed file."""
    bed = _sibling(path, ".bed")
    ids = _fields(_sibling(path, ".fam"), (6,))[1]
    chrom, names, _, pos, *alleles = _fields(_sibling(path, ".bim"), (6,))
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
    counted, other = (["" if a in ("0", ".") else a for a in column] for column in alleles)
    markers = marker_map(chrom, pos, counted, other)
    coding = "PLINK calls, counting the first allele in the .bim file"
    return finish(bed, PackedDosages(calls, len(ids)), ids, names, markers, coding=coding)


def read_ped(path: Path, missing: Declared) -> Genotypes:
    chrom, names, *_, pos = _fields(_sibling(path, ".map"), (3, 4))
    table = text_table(path := _sibling(path, ".ped"), " ")
    first = next((line for line in text_lines(path) if line.strip()), "")
    if first.count("\t") in (5 + len(names), 5 + 2 * len(names)):  # then IDs may hold spaces
        table = text_table(path, "\t")
    width = len(first.split(table.delimiter.strip(" ") or None))
    paired = width != 6 + len(names)
    table.header = [""] * (6 + len(names) * (1 + paired))
    blocks = cell_blocks(table, 6)
    alleles = Alleles(missing, any_spelling=True)
    reading = TableReading(table, Layout(LINES, 6, {"name": 1}), names, alleles, letters=True)
    places = pd.DataFrame({"chrom": chrom, "pos": pos})
    return reading.read(_paired(blocks) if paired else blocks, places)


def _paired(blocks: Iterator[Cells]) -> Iterator[Cells]:
    """Join each two cells, one allele each, into a call."""
    for cells in blocks:
        words, size = cells.words, len(cells.words)
        keys = cells.codes[:, ::2].astype(np.int64) * size + cells.codes[:, 1::2]
        codes, pairs = pd.factorize(keys.ravel())
        calls = [f"{words[pair // size]} {words[pair % size]}" for pair in pairs]
        yield replace(cells, codes=codes.astype(np.int32).reshape(keys.shape), words=calls)


def _sibling(path: Path, extension: str) -> Path:
    """Another file of the same set."""
    stem = path.with_suffix("") if path.suffix == ".gz" else path
    sibling = stem.with_suffix(extension.upper() if stem.suffix.isupper() else extension)
    return existing(path if sibling == stem else sibling)


def _fields(path: Path, widths: tuple[int, ...]) -> list[list[str]]:
    """The columns of a .fam, .bim or .map file. Between tabs, a field may hold spaces."""
    lines = list(text_lines(path))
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
