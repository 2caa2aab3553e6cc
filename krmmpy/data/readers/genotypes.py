"""Genotypes from any of the supported formats."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import LINES
from krmmpy.data.readers.genotype_tables import read_table
from krmmpy.data.readers.layout import find_layout
from krmmpy.data.readers.opening import existing, suffix
from krmmpy.data.readers.plink import read_bed, read_ped
from krmmpy.data.readers.spelling import Declared
from krmmpy.data.readers.tables import open_table
from krmmpy.data.readers.vcf import read_vcf
from krmmpy.runtime.errors import InputError, note, one_of


def read_genotypes(
    source: Any,
    *,
    ids: Iterable[object] | None = None,
    markers: Iterable[object] | None = None,
    orientation: str | None = None,
    field: str = "GT",
    missing: Any = (),
    name: str | None = None,
) -> Genotypes:
    """Read PLINK, VCF, BCF, HapMap, or a table of numbers or letters.

    Parameters
    ----------
    source : path, array or DataFrame
        A table may be delimited text, .xlsx, .rds or .RData.
    ids, markers : labels, optional
        Known line IDs (the phenotypes') or marker names (a model's). The axis of a table that
        holds them settles its orientation. They select nothing.
    orientation : "lines" or "markers", optional
        What a table's rows are. Needed only if neither those labels nor the header tell.
    field : "GT" or "DS"
        Whether a VCF's calls or its dosages are read.
    missing : value or list
        What else stands for a missing call in a table, such as -9.
    name : str, optional
        Which sheet of a workbook, or object of an .RData file.

    Examples
    --------
    >>> calls = pd.DataFrame({"m1": ["AA", "AG", "GG", "NN"]}, index=list("abcd"))
    >>> read_genotypes(calls).to_frame()["m1"].tolist()
    [0.0, 1.0, 2.0, nan]
    """
    if isinstance(source, Genotypes):
        return source
    field, declared = one_of("field", field, ("GT", "DS")), Declared(missing)
    in_file = isinstance(source, str | os.PathLike)
    source = _with_extension(Path(source)) if in_file else _as_frame(source)
    form = suffix(source) if in_file else ""
    if form in (".bed", ".bim", ".fam"):
        genotypes = read_bed(source)
    elif form in (".ped", ".map"):
        genotypes = read_ped(source, declared)
    elif form in (".vcf", ".bcf"):
        genotypes = read_vcf(source, field)
    elif form in (".pgen", ".bgen"):
        raise InputError(f"{source}: this format is not read. Convert it with plink2 --make-bed.")
    else:
        table = open_table(source, name)
        layout = find_layout(table, orientation, ids, markers, None if in_file else LINES)
        genotypes = read_table(table, layout, declared)
    for event in genotypes.history:
        note(event)
    return genotypes


def _with_extension(path: Path) -> Path:
    """A PLINK file set may be named by its prefix."""
    for extension in ("", ".bed", ".ped"):
        if Path(f"{path}{extension}").expanduser().is_file():
            return existing(f"{path}{extension}")
    return existing(path)


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    values = np.asanyarray(source)
    if values.ndim != 2:
        raise InputError(f"Genotypes must be a path or a 2-D table, not {values.ndim}-D values.")
    return pd.DataFrame(values, copy=False)
