"""VCF and BCF, streamed through htslib."""

import gzip
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from krmmpy.data.dosages import store_dosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import MARKERS, Stack, finish, marker_map
from krmmpy.data.readers.cells import BLOCK_CELLS, batches
from krmmpy.data.readers.opening import parsing
from krmmpy.data.readers.spelling import normalised
from krmmpy.runtime.compiled import jit
from krmmpy.runtime.errors import InputError, require, some
from krmmpy.runtime.progress import task

_PADDING = -2  # after the last allele of a call that is shorter than others at its site
_ANY_OTHER = ("<*>", "<NON_REF>")


def read_vcf(path: Path, field: str) -> Genotypes:
    """Copies of ALT at the sites with two alleles, from the field GT or DS."""
    cyvcf2 = require("cyvcf2", "Reading VCF")
    cyvcf2.cyvcf2.set_htslib_log_level(0)  # it would warn of each undeclared tag
    stack, skipped = Stack(MARKERS), Counter[str]()
    sites: list[tuple[str, str, int, str, str]] = []
    ploidies: list[int] = []
    calls_by_ploidy = np.zeros(256, np.int64)
    with (
        parsing(path, "VCF"),
        closing(cyvcf2.VCF(str(path.resolve()))) as file,
        task("Reading genotypes", n_records := _survey(path, file)) as advance,
    ):
        ids = list(map(normalised, file.samples))
        if not ids:
            raise InputError(f"{path} has no samples.")
        records = _usable(path, islice(file, n_records), field, sites, skipped)
        for block in batches(records, max(BLOCK_CELLS // len(ids), 1)):
            ploidy = max(2, *(ploidy for _, ploidy in block))
            values = np.empty((len(block), len(ids)), np.float32)
            for row, (calls, _) in zip(values, block, strict=True):
                if field == "GT":
                    _count_alt(calls, ploidy, row, calls_by_ploidy)
                else:
                    row[:] = calls
            stack.add(values)
            ploidies.append(ploidy)
            advance(len(block))
    history = [f"Skipped {count} sites {reason}." for reason, count in skipped.items()]
    if not sites:
        hint = ' Dosages are read with field="DS" (--field DS).' * (field == "GT")
        raise InputError(" ".join([f"{path} holds no usable site.", *history]) + hint)
    ploidy = max(ploidies)
    for i, own in enumerate(ploidies):
        if own < ploidy and field == "GT":
            stack.blocks[i] = store_dosages(stack.blocks[i].block().T * ploidy / own)
    for own in np.flatnonzero(calls_by_ploidy[:ploidy]):
        history.append(
            f"Scaled {calls_by_ploidy[own]} calls of ploidy {own} to the ploidy of {ploidy}."
        )
    names, chrom, pos, counted, other = zip(*sites, strict=True)
    dosages = stack.joined()
    if field == "DS":
        ploidy = max(ploidy, 2 * int(np.ceil(dosages.summary.highest / 2 - 0.01)))
    markers = marker_map(chrom, pos, counted, other)
    coding = f"VCF {field} of ploidy {ploidy}, counting ALT"
    return finish(path, dosages, ids, names, markers, coding=coding, ploidy=ploidy, history=history)


def _survey(path: Path, file: Any) -> int | None:
    """Count a text file's records, and declare their contigs.

    cyvcf2 overlooks a parsing error in the first record of an undeclared contig, and crashes.
    """
    with path.open("rb") as raw:
        text: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        if text.read(3) == b"BCF":
            return None
        text.readline()
        starts = (line[:1000].split(b"\t", 1)[0] for line in text if not line.isspace())
        counts = Counter(dropwhile(lambda start: start.startswith(b"#"), starts))
    contigs = {start.decode() for start in counts}
    for contig in contigs.difference(_contigs(file)):
        with suppress(Exception):
            file.add_to_header(f"##contig=<ID={contig}>")
    if invalid := contigs.difference(_contigs(file)):
        raise InputError(f"{path} has rows that start with no valid contig: {some(invalid, 2)}.")
    return counts.total()


def _contigs(file: Any) -> list[str]:
    return [entry["ID"] for entry in file.header_iter() if entry.type == "CONTIG"]


def _usable(
    path: Path, file: Any, field: str, sites: list[Any], skipped: Counter[str]
) -> Iterator[tuple[np.ndarray, int]]:
    """Each usable record's calls and highest ploidy. Its description is added to `sites`."""
    for record in _records(path, file):
        alt, fields = record.ALT, record.FORMAT
        if len(alt) > 1:
            skipped["with more than two alleles"] += 1
        elif field not in fields:
            skipped[f"without {field}"] += 1
        else:
            counted = "" if not alt or alt[0] in _ANY_OTHER else alt[0]
            sites.append((record.ID or "", record.CHROM, record.POS, counted, record.REF))
            if field == "DS":
                yield _dosages(record), 2
                continue
            calls = record.genotype.array()
            if calls.shape[1] > 255 or calls.max() > 1:
                raise InputError(
                    f"{path}: a call at {record.CHROM}:{record.POS} has an undeclared allele."
                )
            yield calls, calls.shape[1] - 1


def _records(path: Path, file: Any) -> Iterator[Any]:
    place = "the header"
    try:
        for record in file:
            if not record.FORMAT:
                raise ValueError("a record without samples")
            place = f"{record.CHROM}:{record.POS}"
            yield record
    except Exception as error:  # cyvcf2 raises nothing more specific
        raise InputError(f"{path}: the record after {place} is malformed or cut off.") from error


def _dosages(record: Any) -> np.ndarray:
    values = record.format("DS")
    if values.dtype.kind in "SU":  # the header does not declare it
        return np.where(np.isin(values.astype(str), [".", ""]), "nan", values).astype(np.float32)
    return np.where(values[:, 0] < 0, np.nan, values[:, 0])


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
        elif alleles == ploidy:
            values[i] = copies
        else:
            values[i] = copies * ploidy / alleles
        if alleles and not missing:
            tally[alleles] += 1
