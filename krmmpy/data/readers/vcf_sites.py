"""A VCF's records one by one: through htslib, or faster if all are diploid calls in text."""

import gzip
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from krmmpy.data.readers.opening import LONGEST_LINE
from krmmpy.runtime.compiled import jit
from krmmpy.runtime.errors import InputError, some

_PADDING = -2  # after the last allele of a call that is shorter than others at its site
_NONE = np.zeros(0, np.float32)
_TAB, _COLON, _SLASH, _BAR = b"\t:/|"
_ALLELE = np.full(256, -9, np.float32)  # the copies of ALT that a character stands for
_ALLELE[list(b"01.")] = 0, 1, np.nan


class Site(NamedTuple):
    name: str
    chrom: str
    pos: int
    ref: str
    alt: str
    copies: np.ndarray  # empty if the site is multiallelic or lacks the field
    ploidy: int = 2


class NotPlain(Exception):
    """The file needs the full parser."""


@contextmanager
def _text_records(path: Path) -> Iterator[Iterator[bytes] | None]:
    """The lines below the header, or None for a BCF file."""
    raw: Any
    with path.open("rb", buffering=2**20) as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        lines = filter(None, map(bytes.rstrip, iter(lambda: file.readline(LONGEST_LINE), b"")))
        binary = file.peek(3)[:3] == b"BCF"
        yield None if binary else dropwhile(lambda line: line.startswith(b"#"), lines)


def plain_sites(path: Path, n_samples: int, field: str) -> Iterator[Site]:
    with _text_records(path) as lines:
        if lines is None or field != "GT":
            raise NotPlain
        for line in lines:
            *fixed, calls = line.split(b"\t", 9)
            if len(fixed) < 9 or fixed[8][:3] not in (b"GT", b"GT:") or not fixed[1].isdigit():
                raise NotPlain
            chrom, pos, name, ref, alt = map(bytes.decode, fixed[:5])
            copies = _NONE if "," in alt else np.empty(n_samples, np.float32)
            if copies.size and not _diploid_calls(calls, copies):
                raise NotPlain
            yield Site(name, chrom, int(pos), ref, alt, copies)


@jit
def _diploid_calls(text: bytes, copies: np.ndarray) -> bool:
    """Read calls such as 0/1 or 1|.:35. Give up at any other, or on a wrong number of them."""
    at, size, one = np.uint64(0), np.uint64(len(text)), np.uint64(1)
    for i in range(copies.size):
        if at + np.uint64(3) > size:
            return False
        first, joint, second = _ALLELE[text[at]], text[at + one], _ALLELE[text[at + one + one]]
        if (first < 0) | (second < 0) | (joint != _SLASH) & (joint != _BAR):
            return False
        copies[i] = first + second
        at += np.uint64(3)
        if at < size and text[at] != _TAB:
            if text[at] != _COLON:
                return False
            while at < size and text[at] != _TAB:
                at += one
        at += one
    return bool(at > size)


def htslib_sites(path: Path, file: Any, field: str, tally: np.ndarray) -> Iterator[Site]:
    """`file` is an open cyvcf2.VCF. `tally` counts the calls by their own ploidy."""
    place, n_records = "the header", _survey(path, file)
    try:
        for record in islice(file, n_records):
            if not record.FORMAT or "GT" in record.FORMAT[1:]:  # htslib may exit on a late GT
                raise ValueError("a record without samples, or whose GT is not first")
            copies, ploidy = _NONE, 2
            if len(record.ALT) < 2 and field in record.FORMAT:
                copies, ploidy = _calls(record, tally) if field == "GT" else (_dosages(record), 2)
            place, alt = f"{record.CHROM}:{record.POS}", ",".join(record.ALT)
            yield Site(record.ID or "", record.CHROM, record.POS, record.REF, alt, copies, ploidy)
    except Exception as error:  # cyvcf2 raises nothing more specific
        raise InputError(f"{path}: the record after {place} is malformed or cut off.") from error


def _survey(path: Path, file: Any) -> int | None:
    """Count a text file's records, and declare their contigs.

    cyvcf2 overlooks a parsing error in the first record of an undeclared contig, and crashes.
    """
    with _text_records(path) as lines:
        if lines is None:
            return None
        counts = Counter(line[:1000].split(b"\t", 1)[0].decode() for line in lines)
    for contig in counts.keys() - _contigs(file):
        with suppress(Exception):
            file.add_to_header(f"##contig=<ID={contig}>")
    if invalid := counts.keys() - _contigs(file):
        raise InputError(f"{path} has rows that start with no valid contig: {some(invalid, 2)}.")
    return counts.total()


def _contigs(file: Any) -> set[str]:
    return {entry["ID"] for entry in file.header_iter() if entry.type == "CONTIG"}


def _dosages(record: Any) -> np.ndarray:
    values = record.format("DS")
    if values.dtype.kind in "SU":  # the header does not declare it
        return np.where(np.isin(values.astype(str), [".", ""]), "nan", values).astype(np.float32)
    return np.where(values[:, 0] < 0, np.nan, values[:, 0])


def _calls(record: Any, tally: np.ndarray) -> tuple[np.ndarray, int]:
    """Copies of ALT at the site's highest ploidy; a haploid call is a homozygous one."""
    calls = record.genotype.array()
    if calls.shape[1] > len(tally) or calls.max() > 1:
        raise ValueError("a call with alleles that its site lacks")
    copies, ploidy = np.empty(len(calls), np.float32), max(calls.shape[1] - 1, 2)
    _count_alt(calls, ploidy, copies, tally)
    return copies, ploidy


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
