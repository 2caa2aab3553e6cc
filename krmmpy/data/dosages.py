"""Lines × markers dosages without labels: hard calls at two bits each, anything else as floats."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from krmmpy.data import dense, packing
from krmmpy.data.scale import DIPLOID, OVERSHOOT, Scale, infer_scale
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError

BLOCK_VALUES = 2**22  # how many dosages are expanded to floats at a time


@dataclass(frozen=True)
class MarkerSummary:
    """Each marker's statistics over its observed calls; zeros where it has none."""

    call_rate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # exactly 0 for a monomorphic marker
    lowest: float  # over all markers
    highest: float


class Source(NamedTuple):
    """Where lines taken from `Dosages.shared` came from."""

    whole: "Dosages"
    memo: dict[str, np.ndarray]  # work done on the whole
    rows: np.ndarray


@dataclass(eq=False)
class Dosages(ABC):
    """What both stores offer. Neither is changed once it is built."""

    source: Source | None = field(default=None, init=False, repr=False)
    scale: Scale | None = field(default=None, kw_only=True)  # None for other covariates

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Lines, markers."""

    @abstractmethod
    def block(self, markers: slice = slice(None), dtype: DTypeLike = np.float64) -> np.ndarray:
        """A new markers × lines array, with NaN for a missing call."""

    @abstractmethod
    def _take_lines(self, lines: np.ndarray) -> "Dosages": ...

    @abstractmethod
    def take_markers(self, markers: np.ndarray, flip: np.ndarray | None = None) -> "Dosages":
        """These markers; -1 gives a missing one, and `flip` counts the other allele."""

    @abstractmethod
    def _summarise(self) -> MarkerSummary: ...

    @abstractmethod
    def _count_missing(self, markers: np.ndarray) -> np.ndarray:
        """How many of the markers in this mask each line lacks."""

    @property
    @abstractmethod
    def fingerprint_key(self) -> int | None:
        """The key under which this store hashes its lines fastest."""

    @abstractmethod
    def fingerprints_under(self, key: int | None) -> np.ndarray:
        """A 64-bit hash of each line, which depends on its values and the key but not the store.

        The key is an origin: key, key + 1, key + 2 and NaN hash as their two-bit codes, and other
        values by their bits. Under None, all hash by their bits. Saved models hold these hashes.
        """

    def fingerprints(self) -> np.ndarray:
        """The hashes under this store's own key, equal for lines with the same calls."""
        return self.fingerprints_under(self.fingerprint_key)

    def missing_shares(self, markers: np.ndarray) -> np.ndarray:
        """The share of the markers in this boolean mask that each line lacks; 0 if it is empty."""
        if markers.shape != self.shape[1:]:
            raise InputError(f"A mask of shape {markers.shape} does not fit these markers.")
        incomplete = markers & (self.summary.call_rate < 1)
        if not incomplete.any():
            return np.zeros(self.shape[0])
        return self._count_missing(incomplete) / np.count_nonzero(markers)

    def gaps(self) -> "PackedDosages":
        """1 for each missing call, and 0 for the others."""
        calls = np.empty((self.shape[1], (self.shape[0] + 3) // 4), np.uint8)
        for markers in self.marker_spans():
            lacking = np.isnan(self.block(markers, np.float32))
            packing.pack_by_marker(np.ascontiguousarray(lacking).view(np.int8), 0, calls[markers])
        return PackedDosages(calls, self.shape[0])

    @cached_property
    def summary(self) -> MarkerSummary:
        return self._summarise()

    def take_lines(self, lines: np.ndarray | slice) -> "Dosages":
        """These lines, given as positions, a mask or a slice."""
        every = np.arange(self.shape[0])
        rows = np.ascontiguousarray(every[lines])
        if np.array_equal(rows, every):
            return self
        taken = self._take_lines(rows)
        if self.source:
            taken.source = self.source._replace(rows=self.source.rows[rows])
        return taken

    def with_ploidy(self, ploidy: int) -> Self:
        """The same values, stated to be of this ploidy."""
        stated = copy(self)  # unlike `replace`, this keeps a summary that is already computed
        stated.scale = replace(self.scale or DIPLOID, ploidy=ploidy)
        return stated

    def shared(self) -> "Dosages":
        """The same dosages, such that marker products are computed once for all their subsets."""
        sharing = replace(self)
        sharing.source = Source(self, {}, np.arange(self.shape[0]))
        return sharing

    def marker_spans(self) -> list[slice]:
        """Runs of markers that are small enough to expand at once."""
        return spans(self.shape[1], BLOCK_VALUES // max(self.shape[0], 1))

    def _multipliers(self) -> np.ndarray:
        return np.random.PCG64(0).random_raw(self.shape[1]) | np.uint64(1)


@dataclass(eq=False)
class PackedDosages(Dosages):
    """Hard calls in the layout of `packing`, so a memory-mapped .bed file serves as it is."""

    calls: np.ndarray
    n_lines: int
    scale: Scale = field(default=DIPLOID, kw_only=True)

    def __post_init__(self) -> None:
        if self.calls.dtype != np.uint8 or self.calls.shape[1:] != ((self.n_lines + 3) // 4,):
            raise InputError(f"The packed calls do not hold {self.n_lines} lines.")
        # Always read-only and contiguous, so that each loop is compiled once.
        self.calls = np.ascontiguousarray(self.calls).view()
        self.calls.flags.writeable = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_lines, len(self.calls)

    @property
    def origin(self) -> int:
        return self.scale.origin

    @property
    def levels(self) -> np.ndarray:
        """The dosage that each two-bit code stands for."""
        return packing.COPIES + self.origin

    @cached_property
    def code_counts(self) -> np.ndarray:
        return packing.count_codes(self.calls, self.n_lines)

    def block(self, markers: slice = slice(None), dtype: DTypeLike = np.float64) -> np.ndarray:
        return self.decode(markers, np.tile(self.levels, (len(self.calls[markers]), 1)), dtype)

    def decode(self, markers: slice, levels: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """Markers × lines, with each call replaced by its marker's entry in `levels`."""
        if levels.shape != (len(self.calls[markers]), 4):
            raise InputError(f"Levels of shape {levels.shape} do not fit these markers.")
        values = np.empty((len(levels), self.n_lines), dtype)
        packing.decode(self.calls[markers], np.ascontiguousarray(levels, dtype), values)
        return values

    def _take_lines(self, lines: np.ndarray) -> "PackedDosages":
        return PackedDosages(packing.take_lines(self.calls, lines), len(lines), scale=self.scale)

    def take_markers(self, markers: np.ndarray, flip: np.ndarray | None = None) -> Dosages:
        calls = self.calls[markers]
        calls[markers < 0] = 0b01010101
        if flip is not None and flip.any():
            if self.scale.ploidy != 2:
                return DenseDosages(self.block(), scale=self.scale).take_markers(markers, flip)
            homozygous = ~(calls[flip] ^ calls[flip] >> 1) & 0b01010101
            calls[flip] ^= homozygous * 3
        return PackedDosages(calls, self.n_lines, scale=self.scale)

    def _summarise(self) -> MarkerSummary:
        counts = np.delete(self.code_counts, packing.MISSING, axis=1).astype(float)
        levels = np.delete(self.levels, packing.MISSING)
        called = counts @ np.ones(3)
        total, squares, divisor = counts @ levels, counts @ levels**2, np.maximum(called, 1)
        seen = levels[counts.any(axis=0)] if called.any() else np.zeros(1)
        variance = (called * squares - total**2) / divisor**2
        return MarkerSummary(
            called / self.n_lines, total / divisor, variance, seen.min(), seen.max()
        )

    def _count_missing(self, markers: np.ndarray) -> np.ndarray:
        return packing.count_missing(self.calls, np.flatnonzero(markers))[: self.n_lines]

    @property
    def fingerprint_key(self) -> int:
        return self.origin

    def fingerprints_under(self, key: int | None) -> np.ndarray:
        multipliers = self._multipliers()
        if key == self.origin:
            return packing.hash_lines(self.calls, multipliers)[: self.n_lines]
        hashes = np.zeros(self.n_lines, np.uint64)
        for markers in self.marker_spans():
            hashes += dense.hash_lines(self.block(markers), multipliers[markers], key)
        return hashes


@dataclass(eq=False)
class DenseDosages(Dosages):
    """Fractional dosages, polyploid counts or any other covariates."""

    values: np.ndarray  # markers × lines, float32 or float64, in either memory order

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.values.dtype not in (np.float32, np.float64):
            raise InputError("The dosages are not a matrix of floats.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def block(self, markers: slice = slice(None), dtype: DTypeLike = np.float64) -> np.ndarray:
        return self.values[markers].astype(dtype)

    @cached_property
    def are_counts(self) -> bool:
        """Whether all are whole numbers, with none missing."""
        blocks = np.nditer(self.values, ["external_loop", "buffered", "zerosize_ok"])
        return all(np.array_equal(block, np.rint(block)) for block in blocks)

    def _take_lines(self, lines: np.ndarray) -> "DenseDosages":
        if lines.size and (np.diff(lines) == 1).all():  # a batch needs no copy
            return DenseDosages(self.values[:, lines[0] : lines[-1] + 1], scale=self.scale)
        return DenseDosages(self.values[:, lines], scale=self.scale)

    def take_markers(self, markers: np.ndarray, flip: np.ndarray | None = None) -> "DenseDosages":
        values = self.values[markers]
        values[markers < 0] = np.nan
        if flip is not None and flip.any():
            if self.scale is None:
                raise InputError(
                    "Some markers count the other allele, but their numbers are not dosages, so "
                    "they cannot be recoded. Give copies of an allele, such as 0/1/2."
                )
            values[flip] = self.scale.origin + self.scale.top - values[flip]
        return DenseDosages(values, scale=self.scale)

    def _summarise(self) -> MarkerSummary:
        called, first, total, squares, low, high = dense.sum_markers(self.values)
        if (infinite := np.isinf(low) | np.isinf(high)).any():
            raise InputError(f"Marker column {infinite.argmax() + 1} holds infinity.")
        divisor = np.maximum(called, 1)
        variance = squares / divisor - (total / divisor) ** 2
        return MarkerSummary(
            called / self.shape[0], first + total / divisor, variance, low.min(), high.max()
        )

    def _count_missing(self, markers: np.ndarray) -> np.ndarray:
        counts = np.zeros(self.shape[0], int)
        for span in self.marker_spans():
            counts += np.isnan(self.values[span][markers[span]]).sum(axis=0)
        return counts

    @property
    def fingerprint_key(self) -> None:
        return None

    def fingerprints_under(self, key: int | None) -> np.ndarray:
        return dense.hash_lines(self.values, self._multipliers(), key)


def store_dosages(matrix: np.ndarray) -> Dosages:
    """Store a bare lines × markers array, which may be any covariates, and infer its scale."""
    dosages = smallest_store(matrix)
    if matrix.size:
        highest = dosages.summary.highest
        scale = infer_scale(dosages.summary.lowest, highest)
        # Polyploid dosages end at a whole number. Positive measurements, which a later sample
        # may well exceed, seldom do.
        if scale and (scale.ploidy <= 2 or abs(highest - round(highest)) <= OVERSHOOT):
            dosages.scale = scale
    return dosages


def smallest_store(matrix: np.ndarray) -> Dosages:
    """Copy a numeric lines × markers array (NaN = missing) into the smallest store that fits.

    The caller states the scale. Until then, hard calls are diploid and other numbers have none.
    """
    n, p = matrix.shape
    if matrix.dtype not in (np.float64, np.float32, np.int8, np.int32, np.int64):
        matrix = matrix.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
    by_marker = matrix.flags.f_contiguous
    pack = packing.pack_by_marker if by_marker else packing.pack_by_line
    values = np.ascontiguousarray(matrix.T if by_marker else matrix).view()
    values.flags.writeable = False
    calls = np.empty((p, (n + 3) // 4), np.uint8)
    for origin in (0, -1):
        if pack(values, origin, calls):
            return PackedDosages(calls, n, scale=Scale(origin=origin))
    return DenseDosages(matrix.T.astype(np.result_type(matrix, np.float32)))
