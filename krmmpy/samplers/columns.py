"""Covariates in the two forms that the samplers read, since their speed is set by memory traffic.

Columns of at most four distinct values (hard calls, also once scaled or imputed) take two bits a
line and a table of levels. Anything else is rounded to 16-bit steps of its column's range.
"""

from dataclasses import dataclass

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.kernels.coding import Design
from krmmpy.runtime.compiled import jit, spans
from krmmpy.runtime.memory import check_memory
from krmmpy.runtime.simd import aligned_zeros
from krmmpy.samplers.passes import LANES, weighted_squares

# This many values are encoded at a time, so that they stay in the cache.
BLOCK_VALUES = 2**17


def padded(values: np.ndarray, multiple: int = LANES) -> np.ndarray:
    """Float32 values over lines, the last axis, with zeros up to a multiple of so many."""
    n = values.shape[-1]
    longer = aligned_zeros((*values.shape[:-1], n + -n % multiple), np.float32)
    longer[..., :n] = values
    return longer


def encode(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Each covariate's row, of uint8 calls or int16 steps, and its four levels."""
    n, p = design.shape
    if isinstance(design.dosages, PackedDosages):
        return design.dosages.calls, design.levels()
    blocks = spans(p, BLOCK_VALUES // n)
    calls, levels = np.empty((p, (n + 3) // 4), np.uint8), np.empty((p, 4), np.float32)

    def block(markers: slice) -> np.ndarray:
        return np.ascontiguousarray(design.block(markers, np.float32))

    if all(_pack_levels(block(m), levels[m], calls[m]) for m in blocks):
        return calls, levels
    check_memory(2.3 * n * p, f"Sampling {n} × {p} dosages", "Round them to hard calls.")
    steps = aligned_zeros((p, n + -n % LANES), np.int16)
    for m in blocks:
        round_to_steps(block(m), levels[m], steps[m])
    return steps, levels


@dataclass(frozen=True)
class Columns:
    packed: bool
    n_lines: int
    addresses: np.ndarray  # of each column's first line; whole vectors can be read from there
    levels: np.ndarray  # columns × 4: the covariate for each code, or the size of a step
    owners: tuple[np.ndarray, ...]  # keep the addresses alive
    used: np.ndarray  # which rows of the first owner are columns

    @classmethod
    def of(cls, design: Design) -> "Columns":
        """The covariates that are not always 0. Packed calls are read where they lie."""
        return cls._from_rows(*encode(design), design.shape[0], design.coding.used)

    @classmethod
    def _from_rows(
        cls, rows: np.ndarray, levels: np.ndarray, n: int, used: np.ndarray
    ) -> "Columns":
        # A vector of calls may reach three bytes past its row, so the last rows are copied.
        ending = np.pad(rows[-3:], ((0, 0), (0, 3)))
        addresses = _row_addresses(rows)
        addresses[-3:] = _row_addresses(ending)
        levels = levels[used].astype(np.float32)
        return cls(rows.dtype == np.uint8, n, addresses[used], levels, (rows, ending), used)

    def __reduce__(self) -> tuple[object, ...]:
        # Addresses mean nothing in another process.
        levels = np.zeros((len(self.used), 4), np.float32)
        levels[self.used] = self.levels
        return Columns._from_rows, (self.owners[0], levels, self.n_lines, self.used)

    def __len__(self) -> int:
        return len(self.addresses)

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """Each column's sum over lines of weight × covariate²."""
        assert len(weights) == self.n_lines
        return weighted_squares(self.packed, self.addresses, self.levels, padded(weights))

    def total_variance(self) -> float:
        """The sum of the columns' variances, if they are centred."""
        return float(self.squares(np.ones(self.n_lines)).sum() / self.n_lines)


def _row_addresses(rows: np.ndarray) -> np.ndarray:
    return rows.ctypes.data + rows.strides[0] * np.arange(len(rows), dtype=np.int64)


@jit
def _pack_levels(block: np.ndarray, levels: np.ndarray, calls: np.ndarray) -> bool:
    """Pack each row by its own distinct values; give up at a row that has more than four."""
    codes = np.zeros(4 * calls.shape[1], np.uint8)
    for j in range(len(block)):
        row = block[j]
        codes[: row.size] = 4
        first = 0
        for code in range(4):
            level = levels[j, code] = row[min(first, row.size - 1)]
            left = np.int32(0)
            for i in range(row.size):
                found = np.uint8(code) if row[i] == level else codes[i]
                codes[i] = found
                left = np.int32(left + (found == 4))
            while left and codes[first] < 4:
                first += 1
        if left:
            return False
        packed = calls[j]
        for b, four in enumerate(codes.view(np.uint32)):
            packed[b] = four | four >> 6 | four >> 12 | four >> 18
    return True


@jit
def round_to_steps(block: np.ndarray, levels: np.ndarray, steps: np.ndarray) -> None:
    for j in range(len(block)):
        row, rounded = block[j], steps[j]
        bits, largest = row.view(np.int32), np.int32(0)  # sizes order as their bits do
        for i in range(row.size):
            largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
        step = np.int32(largest).view(np.float32) / 32767 + 1e-37
        levels[j] = step
        for i in range(row.size):
            rounded[i] = np.rint(row[i] * np.float32(1 / step))
