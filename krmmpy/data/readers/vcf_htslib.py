"""Any VCF or BCF file's records, one by one, through htslib."""

import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from krmmpy.data.readers.opening import LONGEST_LINE
from krmmpy.data.readers.vcf_plain import (
    COMPARED,
    NO_CALLS,
    Site,
    is_binary,
    text_records,
    unzipped,
)
from krmmpy.runtime.compiled import jit
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.gzipped import gzip

MAX_PLOIDY = 255
PHASE = "first haplotype"
_PADDING = -2  # after the last allele of a call that is shorter than others at its site


def for_htslib(path: Path, scratch: Path) -> Path:
    """The file, or for VCF 4.4 and later a copy without the phase marks that may start a call,
    as in |0|1. Not every htslib parses those."""
    with unzipped(path) as stream:
        if not re.match(rb"##fileformat=VCFv4\.[4-9]", stream.peek(30)):
            return path
        with gzip.open(copy := scratch / "copy.vcf.gz", "wb", compresslevel=1) as file:
            while line := stream.readline(LONGEST_LINE):
                if not line.startswith(b"#"):
                    *fixed, calls = line.split(b"\t", 8)
                    line = b"\t".join([*fixed, re.sub(rb"\t[|/]", b"\t", calls)])
                file.write(line)
    return copy


def htslib_sites(path: Path, file: Any, field: str, tally: np.ndarray) -> Iterator[Site]:
    """`file` is an open cyvcf2.VCF. `tally` counts the calls by their own ploidy.

    `field` is GT, DS, or `PHASE`.
    """
    place, positions = "the header", _survey(path, file)
    try:
        for i, record in enumerate(islice(file, None if positions is None else len(positions))):
            if not record.FORMAT or "GT" in record.FORMAT[1:]:  # htslib may exit on a late GT
                raise ValueError("a record without samples, or whose GT is not first")
            if len(record.ALT) > 1 or not {"GT", field} & set(record.FORMAT):
                site = Site.of(record, NO_CALLS)
            elif field == PHASE:
                site = _first_haplotype(record)
            else:
                site = _calls(record, tally) if field == "GT" else _dosages(record)
            if positions is not None:
                site = site._replace(pos=positions[i])
            place = f"{site.chrom}:{site.pos}"
            yield site
    except Exception as error:  # cyvcf2 raises nothing more specific
        raise InputError(f"{path}: the record after {place} is malformed or cut off.") from error


def _survey(path: Path, file: Any) -> "array[int] | None":
    """List a text file's positions, which cyvcf2 cuts to 32 bits, and declare its contigs.

    cyvcf2 overlooks a parsing error in the first record of an undeclared contig, and crashes.
    """
    contigs, positions = set(), array("q")
    with unzipped(path) as stream:
        if is_binary(stream):
            return None
        for line in text_records(stream):
            name, pos, *_ = (line[:1000] + b"\t").split(b"\t", 2)
            contigs.add(name.decode())
            if not pos.strip(b"+").isdigit():
                raise InputError(f"{path}: record {len(positions) + 1} is malformed or cut off.")
            positions.append(int(pos))
    for contig in contigs - _contigs(file):
        with suppress(Exception):
            file.add_to_header(f"##contig=<ID={contig}>")
    if invalid := contigs - _contigs(file):
        raise InputError(f"{path} has rows that start with no valid contig: {some(invalid, 2)}.")
    return positions


def _contigs(file: Any) -> set[str]:
    return {entry["ID"] for entry in file.header_iter() if entry.type == "CONTIG"}


def _dosages(record: Any) -> Site:
    """DS, and the call where DS is left out, as PLINK does with dosages that are whole."""
    values = record.format("DS") if "DS" in record.FORMAT else None
    if values is None:
        copies = np.full(len(record.gt_types), np.nan, np.float32)
    elif values.dtype.kind in "SU":  # the header does not declare it
        copies = np.where(np.isin(values.astype(str), [".", ""]), "nan", values).astype(np.float32)
    else:
        copies = np.where(values[:, 0] < 0, np.nan, values[:, 0])
    if np.isinf(copies).any():
        raise ValueError("an infinite dosage")
    if "GT" not in record.FORMAT:
        return Site.of(record, copies)
    alleles = _alleles(record)[:, :-1]
    ploidies, calls = (alleles != _PADDING).sum(axis=1), (alleles == 1).sum(axis=1)
    called, absent = (alleles != -1).all(axis=1) & (ploidies > 0), np.isnan(copies)
    homozygous = (called & ~absent & ((calls == 0) | (calls == ploidies)))[:COMPARED]
    # The dosages of haploid calls may run to 1 or to 2.
    far = np.where(calls, copies < ploidies / 2, copies > np.maximum(ploidies, 2) / 2)[:COMPARED]
    copies[called & absent] = calls[called & absent]
    contrary = 2 * (far & homozygous).sum() > homozygous.sum()
    return Site.of(record, copies)._replace(from_calls=(called & absent).sum(), contrary=contrary)


def _first_haplotype(record: Any) -> Site:
    """Twice its copies of ALT. A call with a phase set (PS) is phased only within a short block."""
    calls = _alleles(record)
    phased = (calls[:, -1] == 1) & (calls[:, :-1] >= 0).all(axis=1) & ("PS" not in record.FORMAT)
    return Site.of(record, np.where(phased, 2 * calls[:, 0], np.nan).astype(np.float32))


def _alleles(record: Any) -> np.ndarray:
    calls = record.genotype.array()
    if calls.shape[1] > MAX_PLOIDY + 1 or calls.max() > 1:
        raise ValueError("a call with alleles that its site lacks")
    return calls


def _calls(record: Any, tally: np.ndarray) -> Site:
    """Copies of ALT at the site's highest ploidy; a haploid call is a homozygous one."""
    calls = _alleles(record)
    copies, ploidy = np.empty(len(calls), np.float32), max(calls.shape[1] - 1, 2)
    _count_alt(calls, ploidy, copies, tally)
    return Site.of(record, copies)._replace(ploidy=ploidy)


@jit
def _count_alt(calls: np.ndarray, ploidy: int, values: np.ndarray, tally: np.ndarray) -> None:
    """Each row of `calls` has a sample's alleles, then its phasing. A half call is missing."""
    for i in range(values.size):
        copies = alleles = 0
        missing = False
        for k in range(calls.shape[1] - 1):
            allele = calls[i, k]
            copies += allele == 1
            alleles += allele != _PADDING
            missing |= allele == -1
        if missing or not alleles:
            values[i] = np.nan
        else:
            values[i] = copies if alleles == ploidy else copies * ploidy / alleles
            tally[alleles] += 1
