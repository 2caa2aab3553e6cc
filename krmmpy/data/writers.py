"""Writing genotypes and tables, whole or not at all."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from krmmpy.data.dosages import PackedDosages, smallest_store
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import marker_map
from krmmpy.data.readers.plink import BED_MAGIC
from krmmpy.data.readers.spelling import escaped
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import FilePath, replacing, staged

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_LAST_POSITION = 2**31 - 2
_SHEET_SHAPE = 1_048_576, 16_384


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write .csv, .tsv or .xlsx, in which no text runs as a formula.

    The index is the first column, unless it is a nameless index of integers.
    """
    path = Path(path)
    form = path.suffix.lower()
    if form not in (*_SEPARATORS, ".xlsx"):
        raise InputError(f"{path.name} must end in .csv, .tsv or .xlsx.")
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(names=None if any(frame.index.names) else "id")
    with replacing(path) as scratch:
        if form == ".xlsx":
            _write_sheet(frame, scratch)
            return
        frame = frame.rename(columns=_safe)
        for i, kind in enumerate(frame.dtypes):
            if not pd.api.types.is_numeric_dtype(kind):
                frame.isetitem(i, frame.iloc[:, i].astype(object).map(_safe))
        frame.to_csv(scratch, sep=_SEPARATORS[form], index=False, lineterminator="\n")


def _safe(value: object) -> object:
    return escaped(value) if isinstance(value, str) else value


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= _SHEET_SHAPE[0] or frame.shape[1] > _SHEET_SHAPE[1]:
        raise InputError(f"A table of shape {frame.shape} does not fit a sheet. Write .csv.")
    rows = [list(frame.columns), *frame.to_numpy(object)]
    texts = (value for row in rows for value in row if isinstance(value, str))
    if unfit := list(filter(ILLEGAL_CHARACTERS_RE.search, texts)):
        raise InputError(f"A sheet cannot hold the control characters in {some(unfit)}.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, value)
        text.data_type, text.number_format = "s", "@"
        return text

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(path)


def write_plink(genotypes: Genotypes, prefix: FilePath) -> None:
    """Write prefix.bed, .bim and .fam. Unknown alleles are called B (counted) and A."""
    prefix = Path(str(prefix).removesuffix(".bed"))
    dosages = genotypes.dosages
    if not isinstance(dosages, PackedDosages):
        dosages = smallest_store(np.asarray(genotypes))
    if not isinstance(dosages, PackedDosages) or genotypes.ploidy > 2:
        raise InputError("A .bed file holds diploid hard calls only. Write a table instead.")
    if genotypes.ploidy == 1:
        raise InputError(
            "In a .bed file 1 is a heterozygote, but these calls are 0/1. Write twice their "
            "values, or read them with ploidy=2 if 1 is a heterozygote."
        )
    markers = genotypes.map
    if markers is None:
        markers = marker_map("", np.nan, [""] * len(genotypes.markers), "")
    described = filter(None, markers[["chrom", "counted", "other"]].to_numpy().ravel())
    unfit = list(
        filter(re.compile(r"\s|^$").search, [*genotypes.ids, *genotypes.markers, *described])
    )
    if unfit := unfit + ["0"] * ("0" in genotypes.ids):
        raise InputError(
            f"PLINK cannot read the names {some(unfit)}: it splits at spaces, and the ID 0 means "
            "no line. Rename them, or write a table."
        )
    if markers["pos"].max() > _LAST_POSITION:
        raise InputError(f"PLINK cannot read positions beyond {_LAST_POSITION:,}. Write a table.")
    bim = (
        f"{chrom or 0}\t{name}\t{cM:.8g}\t{pos:.0f}\t{counted or ('0' if other else 'B')}\t"
        f"{other or ('0' if counted else 'A')}\n"
        for name, chrom, cM, pos, counted, other in zip(
            genotypes.markers,
            markers["chrom"],
            markers.reindex(columns=["cM"])["cM"].fillna(0),
            markers["pos"].fillna(0),
            markers["counted"],
            markers["other"],
            strict=True,
        )
    )
    fam = (f"0\t{line}\t0\t0\t0\t-9\n" for line in genotypes.ids)
    last_byte = 0xFF >> 2 * (-len(genotypes) % 4)  # PLINK wants zeros past the last line
    with staged(prefix.parent) as scratch:
        for extension, lines in ((".bim", bim), (".fam", fam)):
            (scratch / f"{prefix.name}{extension}").write_bytes("".join(lines).encode())
        with (scratch / f"{prefix.name}.bed").open("wb") as file:
            file.write(BED_MAGIC)
            for span in dosages.marker_spans():
                calls = dosages.calls[span].copy()
                calls[:, -1:] &= last_byte
                file.write(calls.data)
