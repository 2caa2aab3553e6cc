"""Products of packed markers with a few vectors, without expanding the markers.

One line's calls at four markers make a byte. `multiply` tabulates the four markers' joint effect
for all 256 bytes and looks each line up; `project` sums the lines into 256 buckets. Either way,
one vector addition does the work of four multiplications for every column.
"""

from collections.abc import Callable

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.runtime.compiled import inline, jit, spans, thread_count, thread_map
from krmmpy.runtime.simd import VECTOR_BYTES, aligned_zeros, lanes, load, splat, store

_TABLE = 265  # vectors from one table to the next; 256 would crowd them into the same cache sets
_PAIRS = 8 * _TABLE  # where the two 16-entry tables for pairs of markers start
_LINE_TILE = 8192  # lines whose sums stay in the second-level cache
_THREADED_CALLS = 2**23  # below this, starting threads costs more than it saves


def multiply(dosages: PackedDosages, levels: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """X · effects, where X[i, j] is levels[j, code of line i at marker j]."""
    n = dosages.n_lines
    tile = min(_LINE_TILE, 4 * -(-n // (4 * _threads(dosages))))
    return _by_columns(_multiply, dosages, levels, effects, n, spans(n, tile))


def project(dosages: PackedDosages, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Xᵀ · values."""
    p = len(levels)
    parts = spans(p, 32 * -(-p // (32 * _threads(dosages))))
    return _by_columns(_project, dosages, levels, values, p, parts)


def _threads(dosages: PackedDosages) -> int:
    return thread_count() if 4 * dosages.calls.size > _THREADED_CALLS else 1


def _by_columns(
    loop: Callable[..., None],
    dosages: PackedDosages,
    levels: np.ndarray,
    operand: np.ndarray,
    length: int,
    parts: list[slice],
) -> np.ndarray:
    """Run `loop` on as many columns at a time as fill a vector, and on `parts` in threads."""
    if len(operand) != sum(dosages.shape) - length or levels.shape != (dosages.shape[1], 4):
        raise ValueError(f"{operand.shape} does not match markers of shape {dosages.shape}.")
    dtype = np.dtype(np.float32 if operand.dtype == np.float32 else np.float64)
    width, columns = VECTOR_BYTES // dtype.itemsize, operand.reshape(len(operand), -1)
    levels = np.array(levels, dtype, order="C")
    result = np.empty((length, columns.shape[1]), dtype)
    source, target = (aligned_zeros((rows, width), dtype) for rows in (len(operand), length))

    def run(part: slice) -> None:
        tables = aligned_zeros((_PAIRS + 32, width), dtype)
        loop(dosages.calls, levels, source, target, part.start, part.stop, tables)

    for chunk in spans(columns.shape[1], width):
        count = chunk.stop - chunk.start
        source[:, :count], target[:] = columns[:, chunk], 0
        thread_map(run, parts, _threads(dosages))
        result[:, chunk] = target[:, :count]
    return result.reshape(length, *operand.shape[1:])


@inline
def _transpose(calls: np.ndarray, first: int, start: int, words: np.ndarray) -> None:
    """Fill `words` so that its bytes are lines from byte `start` on, at four markers each."""
    last = calls.shape[0] - 1
    a, b = calls[min(first, last), start:], calls[min(first + 1, last), start:]
    c, d = calls[min(first + 2, last), start:], calls[min(first + 3, last), start:]
    for k in range(words.size):
        word = np.uint32(a[k] | b[k] << 8 | c[k] << 16 | d[k] << 24)
        swap = (word ^ word >> 6) & 0x00CC00CC
        word = np.uint32(word ^ swap ^ swap << 6)
        swap = (word ^ word >> 12) & 0x0000F0F0
        words[k] = word ^ swap ^ swap << 12


@inline
def _bucket(keys: np.ndarray, quad: int, line: int) -> int:
    return _TABLE * quad + keys[quad, line]


@jit
def _multiply(
    calls: np.ndarray,
    levels: np.ndarray,
    effects: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
    tables: np.ndarray,
) -> None:
    width, p = lanes(sums), calls.shape[0]
    words = np.empty((4, (stop - start + 3) // 4), np.uint32)
    keys = words.view(np.uint8)
    for group in range(0, p, 16):
        for quad in range(4):
            first = group + 4 * quad
            _transpose(calls, first, start // 4, words[quad])
            for key in range(32):  # the joint effects of the first pair of markers, then the second
                joint, j = splat(tables.dtype.type(0)), first + 2 * (key // 16)
                if j < p:
                    joint += splat(levels[j, key & 3]) * load(effects, j * width)
                if j + 1 < p:
                    joint += splat(levels[j + 1, key >> 2 & 3]) * load(effects, (j + 1) * width)
                store(tables, (_PAIRS + key) * width, joint)
            for high in range(16):
                second = load(tables, (_PAIRS + 16 + high) * width)
                for low in range(16):
                    joint = second + load(tables, (_PAIRS + low) * width)
                    store(tables, (_TABLE * quad + 16 * high + low) * width, joint)
        for i in range(stop - start):
            left = load(tables, _bucket(keys, 0, i) * width)
            right = load(tables, _bucket(keys, 1, i) * width)
            left += load(tables, _bucket(keys, 2, i) * width)
            right += load(tables, _bucket(keys, 3, i) * width)
            store(sums, (start + i) * width, load(sums, (start + i) * width) + (left + right))


@jit
def _project(
    calls: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
    buckets: np.ndarray,
) -> None:
    width, zero = lanes(sums), splat(sums.dtype.type(0))
    words = np.empty((8, calls.shape[1]), np.uint32)
    keys = words.view(np.uint8)
    for group in range(start, stop, 32):
        for quad in range(8):
            _transpose(calls, group + 4 * quad, 0, words[quad])
        for i in range(values.shape[0]):
            value = load(values, i * width)
            # Relatives share buckets. Eight tables, and loads ahead of stores, hide the waits.
            for q in range(0, 8, 4):
                a, b = _bucket(keys, q, i) * width, _bucket(keys, q + 1, i) * width
                c, d = _bucket(keys, q + 2, i) * width, _bucket(keys, q + 3, i) * width
                old = load(buckets, a), load(buckets, b), load(buckets, c), load(buckets, d)
                store(buckets, a, old[0] + value)
                store(buckets, b, old[1] + value)
                store(buckets, c, old[2] + value)
                store(buckets, d, old[3] + value)
        for quad in range(8):
            for low in range(16):
                store(buckets, (_PAIRS + low) * width, zero)
            for high in range(16):  # total the buckets for each pair of markers, and empty them
                total = zero
                for low in range(16):
                    at, pair = (_TABLE * quad + 16 * high + low) * width, (_PAIRS + low) * width
                    bucket = load(buckets, at)
                    total += bucket
                    store(buckets, pair, load(buckets, pair) + bucket)
                    store(buckets, at, zero)
                store(buckets, (_PAIRS + 16 + high) * width, total)
            for k in range(min(4, stop - group - 4 * quad)):
                j, total = group + 4 * quad + k, zero
                for key in range(16):
                    level = splat(levels[j, key >> 2 * (k % 2) & 3])
                    total += level * load(buckets, (_PAIRS + 16 * (k // 2) + key) * width)
                store(sums, j * width, total)
