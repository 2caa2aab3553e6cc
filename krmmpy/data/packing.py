"""Loops over hard calls packed as in a PLINK .bed file: one row a marker, four lines a byte.

Line i has bits 2(i mod 4) and the next of byte i // 4. The bits past the last line mean nothing.
"""

import numpy as np

from krmmpy.runtime.compiled import inline, jit

MISSING = 1
COPIES = np.array([2.0, np.nan, 1.0, 0.0])  # of the counted allele, for each two-bit code
_NO_CALL = 4


@inline
def _code(copies: float) -> np.uint8:
    code = 3 if copies == 0 else 2 if copies == 1 else 0 if copies == 2 else _NO_CALL
    return np.uint8(MISSING if copies != copies else code)


@jit
def pack_by_marker(values: np.ndarray, origin: int, calls: np.ndarray) -> bool:
    """Pack markers × lines `values`; give up at the first that is no hard call."""
    codes = np.zeros(4 * calls.shape[1], np.uint8)
    fours = codes.view(np.uint32)
    for j in range(values.shape[0]):
        row, packed, seen = values[j], calls[j], np.uint8(0)
        for i in range(row.size):
            codes[i] = _code(row[i] - origin)
            seen |= codes[i]
        if seen >= _NO_CALL:
            return False
        for b in range(packed.size):
            packed[b] = fours[b] | fours[b] >> 6 | fours[b] >> 12 | fours[b] >> 18
    return True


@jit
def pack_by_line(values: np.ndarray, origin: int, calls: np.ndarray) -> bool:
    """As `pack_by_marker`, for lines × markers `values`."""
    n, p = values.shape
    strip = np.zeros((64, p), np.uint8)  # a cache line of each marker's row, transposed
    for first in range(0, n, 256):
        strip[:] = 0
        for i in range(min(256, n - first)):
            row, packed, seen = values[first + i], strip[i // 4], np.uint8(0)
            shift = np.uint8(2 * (i % 4))
            for j in range(p):
                code = _code(row[j] - origin)
                seen |= code
                packed[j] |= code << shift
            if seen >= _NO_CALL:
                return False
        for j in range(p):
            target = calls[j, first // 4 : first // 4 + 64]
            for b in range(target.size):
                target[b] = strip[b, j]
    return True


@inline
def unpack_marker(packed: np.ndarray, fours: np.ndarray) -> None:
    """Unpack one marker into a uint32 buffer that, viewed as bytes, has one code a line."""
    for b in range(packed.size):
        byte = np.uint32(packed[b])
        fours[b] = (byte | byte << 6 | byte << 12 | byte << 18) & 0x03030303


@jit
def decode(calls: np.ndarray, levels: np.ndarray, values: np.ndarray) -> None:
    """Set values[j, i] to levels[j, code of line i at marker j]."""
    fours = np.empty(calls.shape[1], np.uint32)
    codes = fours.view(np.uint8)
    for j in range(calls.shape[0]):
        unpack_marker(calls[j], fours)
        two, missing, one, none = levels[j, 0], levels[j, 1], levels[j, 2], levels[j, 3]
        row = values[j]
        for i in range(row.size):
            code = codes[i]
            row[i] = two if code == 0 else missing if code == 1 else one if code == 2 else none


@jit
def count_codes(calls: np.ndarray, n_lines: int) -> np.ndarray:
    """How many lines have each of the four codes, by marker."""
    counts = np.zeros((calls.shape[0], 4), np.int64)
    whole = n_lines // 4
    for j in range(calls.shape[0]):
        row = calls[j]
        low = high = both = np.int32(0)
        for b in range(whole):
            byte = row[b]
            low = np.int32(low + _ones(byte))
            high = np.int32(high + _ones(byte >> 1))
            both = np.int32(both + _ones(byte & byte >> 1))
        counts[j, 0] = 4 * whole - low - high + both
        counts[j, 1], counts[j, 2], counts[j, 3] = low - both, high - both, both
        for i in range(n_lines % 4):
            counts[j, row[whole] >> 2 * i & 3] += 1
    return counts


@inline
def _ones(byte: int) -> int:
    """How many of bits 0, 2, 4 and 6 are set."""
    pairs = (byte & 0x11) + (byte >> 2 & 0x11)
    return (pairs & 3) + (pairs >> 4)


def take_lines(calls: np.ndarray, lines: np.ndarray) -> np.ndarray:
    taken = np.zeros((calls.shape[0], (lines.size + 3) // 4), np.uint8)
    if lines.size:
        first, stop = int(lines.min()) // 4, int(lines.max()) // 4 + 1
        _take_lines(calls, first, stop, (lines - 4 * first).astype(np.uint32), taken)
    return taken


@jit
def _take_lines(
    calls: np.ndarray, first: int, stop: int, offsets: np.ndarray, taken: np.ndarray
) -> None:
    """`offsets` count lines from byte `first`."""
    source, target = np.empty(stop - first, np.uint32), np.zeros(taken.shape[1], np.uint32)
    source_codes, target_codes = source.view(np.uint8), target.view(np.uint8)
    for j in range(calls.shape[0]):
        unpack_marker(calls[j, first:stop], source)
        for i in range(offsets.size):
            target_codes[i] = source_codes[offsets[i]]
        packed = taken[j]
        for b in range(packed.size):
            packed[b] = target[b] | target[b] >> 6 | target[b] >> 12 | target[b] >> 18


@jit
def hash_lines(calls: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Each line's sum of code × the marker's multiplier, modulo 2^64."""
    fours = np.empty(calls.shape[1], np.uint32)
    codes = fours.view(np.uint8)
    hashes = np.zeros(codes.size, np.uint64)
    for j in range(calls.shape[0]):
        unpack_marker(calls[j], fours)
        multiplier = multipliers[j]
        for i in range(codes.size):
            hashes[i] += multiplier * np.uint64(codes[i])
    return hashes


@jit
def count_missing(calls: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """How many of the markers at these positions each line lacks."""
    fours = np.empty(calls.shape[1], np.uint32)
    codes = fours.view(np.uint8)
    counts = np.zeros(codes.size, np.int32)
    for j in markers:
        unpack_marker(calls[j], fours)
        for i in range(codes.size):
            counts[i] += codes[i] == MISSING
    return counts
