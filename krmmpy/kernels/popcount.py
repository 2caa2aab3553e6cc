"""Exact inner products of lines whose covariates are -1, 0 or 1, by counting bits.

Each line has two planes with one bit a marker: "not zero" and "negative". Where both lines are
not zero, a marker adds 1 if their signs agree and -1 if they differ.
"""

from typing import Any

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.data.packing import unpack_marker
from krmmpy.runtime.compiled import inline, jit, thread_count, thread_map
from krmmpy.runtime.simd import aligned_zeros, load, popcount, splat, store

_TILE = 16  # lines whose planes lie together: two vectors for each plane and word


def bit_planes(dosages: PackedDosages, signs: np.ndarray) -> np.ndarray:
    """Tiles × words × 2 planes × 16 lines, for covariates signs[marker, code]."""
    n, p = dosages.shape
    planes = aligned_zeros((-(-n // _TILE), -(-p // 64), 2, _TILE), np.uint64)
    bits = 1 << np.arange(4)
    _fill_planes(dosages.calls, (signs != 0) @ bits, (signs < 0) @ bits, planes)
    return planes


def sign_products(left: np.ndarray, right: np.ndarray | None, shape: tuple[int, int]) -> np.ndarray:
    """All products between the lines of two sets of planes, or within one."""
    products = np.empty(shape)
    other = left if right is None else right
    threads = thread_count() if left.size * len(other) > 2**22 else 1
    thread_map(
        lambda first: _count(left, other, right is None, first, threads, products), range(threads)
    )
    return products


@jit
def _fill_planes(
    calls: np.ndarray, nonzero: np.ndarray, negative: np.ndarray, planes: np.ndarray
) -> None:
    """`nonzero` and `negative` hold, for each marker, one bit for each code."""
    fours = np.zeros(4 * planes.shape[0], np.uint32)
    codes = fours.view(np.uint8)
    first, second = np.empty(codes.size, np.int64), np.empty(codes.size, np.int64)
    for word in range(planes.shape[1]):
        first[:], second[:] = 0, 0
        for bit in range(min(64, calls.shape[0] - 64 * word)):
            j = 64 * word + bit
            unpack_marker(calls[j], fours)
            is_nonzero, is_negative = nonzero[j], negative[j]
            for i in range(codes.size):
                first[i] |= (is_nonzero >> codes[i] & 1) << bit
                second[i] |= (is_negative >> codes[i] & 1) << bit
        for tile in range(planes.shape[0]):
            for i in range(_TILE):
                planes[tile, word, 0, i] = first[_TILE * tile + i]
                planes[tile, word, 1, i] = second[_TILE * tile + i]


@inline
def _tally(tally: Any, nonzero: np.uint64, negative: np.uint64, theirs: Any) -> Any:
    """Add one word of one line against a tile to (shared, opposite) for each half of the tile."""
    low, high = splat(nonzero) & theirs[0], splat(nonzero) & theirs[1]
    return (
        tally[0] + popcount(low),
        tally[1] + popcount(low & (splat(negative) ^ theirs[2])),
        tally[2] + popcount(high),
        tally[3] + popcount(high & (splat(negative) ^ theirs[3])),
    )


@jit
def _count(
    left: np.ndarray, right: np.ndarray, symmetric: bool, first: int, step: int, out: np.ndarray
) -> None:
    block, zero = np.empty((_TILE, _TILE), np.uint64), splat(np.uint64(0))
    signed = block.view(np.int64)
    for row in range(first, left.shape[0], step):
        ours = left[row]
        for column in range(row + 1 if symmetric else right.shape[0]):
            tile = right[column]
            for i in range(0, _TILE, 4):
                a = b = c = d = (zero, zero, zero, zero)
                for word in range(ours.shape[0]):
                    at = 2 * _TILE * word
                    theirs = (
                        load(tile, at),
                        load(tile, at + 8),
                        load(tile, at + 16),
                        load(tile, at + 24),
                    )
                    a = _tally(a, ours[word, 0, i], ours[word, 1, i], theirs)
                    b = _tally(b, ours[word, 0, i + 1], ours[word, 1, i + 1], theirs)
                    c = _tally(c, ours[word, 0, i + 2], ours[word, 1, i + 2], theirs)
                    d = _tally(d, ours[word, 0, i + 3], ours[word, 1, i + 3], theirs)
                for k, tally in enumerate((a, b, c, d)):
                    store(block, _TILE * (i + k), tally[0] - tally[1] - tally[1])
                    store(block, _TILE * (i + k) + 8, tally[2] - tally[3] - tally[3])
            top, side = _TILE * row, _TILE * column
            height, width = min(_TILE, out.shape[0] - top), min(_TILE, out.shape[1] - side)
            for i in range(height):
                for j in range(width):
                    out[top + i, side + j] = signed[i, j]
            for j in range(width if symmetric else 0):
                for i in range(height):
                    out[side + j, top + i] = signed[i, j]
