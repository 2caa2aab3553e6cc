"""The part of the marker products that is due to missing calls, at a cost that follows them."""

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.data.packing import MISSING, decode
from krmmpy.runtime.compiled import jit, spans, thread_count, thread_map
from krmmpy.runtime.simd import aligned_zeros, load, splat, store

_MARKERS, _LINES = 1024, 64  # a block of covariates that stays in the second-level cache


def missing_products(
    left: PackedDosages, fills: np.ndarray, right: PackedDosages, levels: np.ndarray
) -> np.ndarray:
    """D · Yᵀ: D is fills[j] where `left` lacks marker j, else 0; Y is `right` coded by `levels`."""
    tiles = -(-right.n_lines // _LINES)
    products = aligned_zeros((left.n_lines, tiles * _LINES), np.float64)
    threads = min(thread_count(), tiles) if products.size * len(fills) > 2**29 else 1

    def run(first: int) -> None:
        block = aligned_zeros((_MARKERS, _LINES), np.float64)
        for markers in spans(len(fills), _MARKERS):
            lists = _missing_by_line(left.calls[markers], left.n_lines)
            theirs = right.calls[markers], levels[markers]
            _add_products(*lists, fills[markers], *theirs, first, threads, block, products)

    thread_map(run, range(threads))
    return products[:, : right.n_lines]


@jit
def _missing_by_line(calls: np.ndarray, n_lines: int) -> tuple[np.ndarray, np.ndarray]:
    """How many markers each line lacks, and which."""
    counts = np.zeros(4 * calls.shape[1], np.uint32)
    markers = np.empty((counts.size, calls.shape[0] + 24), np.uint16)  # padded: no cache aliasing
    found = np.empty(calls.shape[1] + 1, np.uint32)
    for j in range(calls.shape[0]):
        row, hits = calls[j], 0
        for b in range(row.size):
            found[hits] = b
            hits += row[b] & ~(row[b] >> 1) & 0x55 != 0
        for b in found[:hits]:
            for k in range(4):
                i = np.uint32(4 * b + k)
                markers[i, counts[i]] = j
                counts[i] += row[b] >> 2 * k & 3 == MISSING
    return counts[:n_lines], markers


@jit
def _add_products(
    counts: np.ndarray,
    markers: np.ndarray,
    fills: np.ndarray,
    calls: np.ndarray,
    levels: np.ndarray,
    first: int,
    step: int,
    block: np.ndarray,
    products: np.ndarray,
) -> None:
    strip = np.zeros((calls.shape[0], _LINES // 4), np.uint8)
    for side in range(first * _LINES, products.shape[1], step * _LINES):
        for j in range(calls.shape[0]):
            source = calls[j, side // 4 : (side + _LINES) // 4]
            for k in range(source.size):
                strip[j, k] = source[k]
        decode(strip, levels, block)
        for i in range(counts.size):
            for half in range(0, _LINES if counts[i] else 0, 32):
                to = i * products.shape[1] + side + half
                a, b = load(products, to), load(products, to + 8)
                c, d = load(products, to + 16), load(products, to + 24)
                for k in range(counts[i]):
                    fill, at = splat(fills[markers[i, k]]), markers[i, k] * _LINES + half
                    a, b = a + fill * load(block, at), b + fill * load(block, at + 8)
                    c, d = c + fill * load(block, at + 16), d + fill * load(block, at + 24)
                for k, total in enumerate((a, b, c, d)):
                    store(products, to + 8 * k, total)
