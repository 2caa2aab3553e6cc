"""The records of the usual VCF or BCF file, of diploid calls, several times faster than htslib."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from krmmpy.data.readers.opening import LONGEST_LINE
from krmmpy.runtime.compiled import entry, lean
from krmmpy.runtime.gzipped import gzip

COMPARED = 32  # of each site, this many samples have their DS checked against their GT
NO_CALLS = np.zeros(0, np.float32)
_TAB, _COLON, _SLASH, _BAR, _POINT, _ZERO, _NINE, _MINUS, _E = b"\t:/|.09-e"
_ONE = np.uint64(1)  # positions are unsigned, which spares the test for negative ones
_AHEAD = 4  # tabs are put after a line, so that a loop may look ahead without checking its length
# The copies of ALT that a byte stands for; negative if it is no allele of a plain call.
_TEXT_ALLELE, _BCF_ALLELE = np.full((2, 256), -9, np.float32)
_TEXT_ALLELE[list(b".01")] = np.nan, 0, 1
_BCF_ALLELE[:6] = np.nan, np.nan, 0, 0, 1, 1  # (allele + 1) × 2, plus 1 if phased
_ONE_BYTE, _TWO_BYTES = 0x11, 0x21  # BCF's codes for a value's length and type
_PADDING = 0x81


class Site(NamedTuple):
    name: str
    chrom: str
    pos: int
    ref: str
    alt: str
    copies: np.ndarray  # empty if the site is multiallelic or lacks the field
    ploidy: int = 2
    from_calls: int = 0  # how many of its dosages are calls, for want of DS
    contrary: bool = False  # whether DS is nearer the other homozygote at most homozygous calls

    @classmethod
    def of(cls, record: Any, copies: np.ndarray) -> "Site":
        """From one of cyvcf2's records."""
        alt = ",".join(record.ALT)
        return cls(record.ID or "", record.CHROM, record.POS, record.REF, alt, copies)


class NotPlain(Exception):
    """The file needs the full parser."""


@contextmanager
def unzipped(path: Path) -> Iterator[Any]:
    raw: Any
    with path.open("rb", buffering=2**20) as raw:
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw


def is_binary(stream: BufferedReader) -> bool:
    return stream.peek(3)[:3] == b"BCF"


def text_records(stream: BufferedReader) -> Iterator[bytes]:
    """The lines below the header."""
    lines = filter(None, map(bytes.rstrip, iter(lambda: stream.readline(LONGEST_LINE), b"")))
    return dropwhile(lambda line: line.startswith(b"#"), lines)


def plain_sites(path: Path, file: Any, field: str) -> Iterator[Site]:
    """`file` is an open cyvcf2.VCF. Raises NotPlain at the first record that is unusual."""
    with unzipped(path) as stream:
        if not is_binary(stream):
            yield from _text_sites(stream, len(file.samples), field)
        elif field == "GT":
            yield from _binary_sites(stream, file)
        else:
            raise NotPlain


def _text_sites(stream: BufferedReader, n_samples: int, field: str) -> Iterator[Site]:
    for line in text_records(stream):
        *fixed, cells = (line + b"\t" * _AHEAD).split(b"\t", 9)
        if len(fixed) < 9 or not fixed[1].isdigit():
            raise NotPlain
        chrom, pos, name, ref, alt = map(bytes.decode, fixed[:5])
        keys = fixed[8].decode().split(":")
        if keys[0] not in ("GT", field) or "GT" in keys[1:]:
            raise NotPlain
        copies, from_calls, votes = np.empty(n_samples, np.float32), 0, 0
        if "," in alt:
            copies = NO_CALLS
        elif field == "DS":
            place = keys.index("DS") if "DS" in keys else len(keys)
            from_calls, votes = _text_dosages(cells, place, keys[0] == "GT", copies)
            if from_calls < 0:
                raise NotPlain
        elif not _text_calls(cells, copies):
            raise NotPlain
        yield Site(name, chrom, int(pos), ref, alt, copies, 2, from_calls, votes > 0)


@lean
def _call(text: bytes, at: np.uint64) -> tuple[np.float32, np.uint64]:
    """The copies in a call such as 0/1, 1|. or a lone point (negative in any other); its end."""
    first, joint = _TEXT_ALLELE[text[at]], text[at + _ONE]
    if (joint != _SLASH) & (joint != _BAR):
        copies, at = np.float32(np.nan if text[at] == _POINT else -9), at + _ONE
    else:
        second = _TEXT_ALLELE[text[at + np.uint64(2)]]
        copies = np.float32(-9) if (first < 0) | (second < 0) else first + second
        at += np.uint64(3)
    return copies if (text[at] == _TAB) | (text[at] == _COLON) else np.float32(-9), at


@lean
def _bare_calls(text: bytes, copies: np.ndarray) -> bool:
    """Calls of three characters and nothing else, in a loop that vectorises."""
    bare = True
    for i in range(copies.size):
        first, joint, second = text[4 * i], text[4 * i + 1], text[4 * i + 2]
        bare &= (text[4 * i + 3] == _TAB) & ((joint == _SLASH) | (joint == _BAR))
        bare &= ((first | 1) == _ZERO + 1) | (first == _POINT)
        bare &= ((second | 1) == _ZERO + 1) | (second == _POINT)
        copies[i] = np.nan if (first == _POINT) | (second == _POINT) else (first & 1) + (second & 1)
    return bare


@entry
def _text_calls(text: bytes, copies: np.ndarray) -> bool:
    """Give up at an unusual call, or on a wrong number of them."""
    at, size = np.uint64(0), len(text) - _AHEAD
    if size == 4 * copies.size - 1 and _bare_calls(text, copies):
        return True
    for i in range(copies.size):
        if np.int64(at) >= size:
            return False
        copies[i], at = _call(text, at)
        if copies[i] < 0:
            return False
        while text[at] != _TAB:
            at += _ONE
        at += _ONE
    return bool(np.int64(at) > size)


@lean
def _digits(text: bytes, at: np.uint64, value: float) -> tuple[float, float, np.uint64]:
    """`value` with these digits appended, ten to their number, and their end."""
    scale = 1.0
    while _ZERO <= text[at] <= _NINE:
        value, scale, at = 10 * value + (text[at] - _ZERO), 10 * scale, at + _ONE
    return value, scale, at


@entry
def _text_dosages(text: bytes, place: int, has_calls: bool, copies: np.ndarray) -> tuple[int, int]:
    """Read each cell's part at `place`, or else its call.

    Returns how many calls, or -1; and how many more homozygous calls DS contradicts than confirms.
    """
    at, size, from_calls, votes = np.uint64(0), len(text) - _AHEAD, 0, 0
    for i in range(copies.size):
        if np.int64(at) >= size or text[at] == _TAB:
            return -1, 0
        start, part = at, 0
        while part < place and text[at] != _TAB:
            part, at = part + (text[at] == _COLON), at + _ONE
        value, whole, at = _digits(text, at, 0.0)
        scale = 1.0
        if text[at] == _POINT:
            value, scale, at = _digits(text, at + _ONE, value)
        if text[at] == _E and text[at + _ONE] == _MINUS:
            power, _, at = _digits(text, at + np.uint64(2), 0.0)
            value /= 10.0**power
        if (text[at] != _TAB and text[at] != _COLON) or whole * scale > 1e30:
            return -1, 0
        copies[i] = value / scale
        if whole * scale == 1:  # no digits
            copies[i] = _call(text, start)[0] if has_calls else np.nan
            from_calls += copies[i] >= 0
            if copies[i] < 0:
                return -1, 0
        elif has_calls and i < COMPARED:
            call = _call(text, start)[0]
            if call < 0:  # such as a polyploid one
                return -1, 0
            if call == 0 or call == 2:
                votes += 1 if abs(copies[i] - call) > 1 else -1
        while text[at] != _TAB:
            at += _ONE
        at += _ONE
    return (from_calls if np.int64(at) > size else -1), votes


def _binary_sites(stream: BufferedReader, file: Any) -> Iterator[Site]:
    """htslib checks and describes each record. Only its calls are taken from the bytes."""
    n_samples = len(file.samples)
    stream.read(struct.unpack("<5xI", stream.read(9))[0])  # the header
    for record in file:
        shared, own = struct.unpack("<II", stream.read(8))
        fields = stream.read(shared + own)[shared:]
        if record.FORMAT[:1] != ["GT"] or fields[0] != _ONE_BYTE or fields[2] != _TWO_BYTES:
            raise NotPlain
        copies = NO_CALLS if len(record.ALT) > 1 else np.empty(n_samples, np.float32)
        if len(fields) < 3 + 2 * n_samples or not _binary_calls(fields[3:], copies):
            raise NotPlain
        yield Site.of(record, copies)
    if stream.read(1):
        raise ValueError("it has a record that is malformed or cut off")


@entry
def _binary_calls(alleles: bytes, copies: np.ndarray) -> bool:
    plain = True
    for i in range(copies.size):
        first, second = _BCF_ALLELE[alleles[2 * i]], _BCF_ALLELE[alleles[2 * i + 1]]
        if first != first and alleles[2 * i + 1] == _PADDING:  # a lone point
            second = first
        plain &= not (first < 0) | (second < 0)
        copies[i] = first + second
    return plain
