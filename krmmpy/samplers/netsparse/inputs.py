"""Coded markers, handed to the moves one at a time. Hard calls stay packed."""

# numba's stubs keep the typing context in the signature of an intrinsic.
# mypy: disable-error-code="call-arg, var-annotated"

from functools import partial
from typing import NamedTuple

import numpy as np

from krmmpy.kernels.coding import Design
from krmmpy.runtime import simd
from krmmpy.runtime.compiled import inline, jit, lean, spans
from krmmpy.runtime.simd import Vector
from krmmpy.samplers import columns
from krmmpy.samplers.netsparse.loops import weighted_dot
from krmmpy.samplers.passes import LANES, covariates, lane_sum, level_table

GROUP = 4 * LANES  # lines that unrolled loops take at once
padded = partial(columns.padded, multiple=GROUP)


class Inputs(NamedTuple):
    """The covariates that vary, in the forms of `columns`, and padded like the lines' vectors."""

    markers: np.ndarray  # which marker each input is
    squares: np.ndarray  # each input's weighted sum of squares
    packed: bool
    rows: np.ndarray  # as bytes, so that the moves compile once
    levels: np.ndarray

    @classmethod
    def of(cls, design: Design, weights: np.ndarray) -> "Inputs":
        """`weights` are the lines' padded weights. The padding has none, so it counts nowhere."""
        return cls._encoded(*columns.encode(design), np.flatnonzero(design.coding.used), weights)

    @classmethod
    def of_rows(cls, values: np.ndarray, weights: np.ndarray) -> "Inputs":
        """From inputs × lines, which are rounded to sixteen bits."""
        steps, levels = np.zeros(values.shape, np.int16), np.zeros((len(values), 4), np.float32)
        columns.round_to_steps(np.ascontiguousarray(values, np.float32), levels, steps)
        return cls._encoded(steps, levels, np.arange(len(values)), weights)

    @classmethod
    def _encoded(
        cls, encoded: np.ndarray, levels: np.ndarray, markers: np.ndarray, weights: np.ndarray
    ) -> "Inputs":
        packed = encoded.dtype == np.uint8
        width = len(weights) // 4 if packed else len(weights)
        rows = simd.aligned_zeros((len(markers), width), encoded.dtype)
        for span in spans(len(markers), 1024):
            rows[span, : encoded.shape[1]] = encoded[markers[span]]
        levels = levels[markers].astype(np.float32)
        inputs = cls(markers, np.zeros(0), packed, rows.view(np.uint8), levels)
        return inputs._replace(squares=_sums_of_squares(inputs, weights))

    @classmethod
    def none(cls) -> "Inputs":
        rows, levels = np.zeros((0, 0), np.uint8), np.zeros((0, 4), np.float32)
        return cls(np.zeros(0, np.int64), np.zeros(0), True, rows, levels)


@inline
def locate(inputs: Inputs, j: int) -> tuple[int, Vector]:
    """The address of input j, and its table of levels."""
    address = np.int64(inputs.rows.ctypes.data) + j * inputs.rows.shape[1]
    return address, level_table(np.int64(inputs.levels.ctypes.data) + 16 * j)


@lean
def load(inputs: Inputs, j: int, x: np.ndarray) -> None:
    """Put input j into x."""
    address, table = locate(inputs, j)
    for k in range(x.size // LANES):
        simd.store(x, LANES * k, covariates(inputs.packed, address, k, table))


@lean
def product(inputs: Inputs, j: int, vector: np.ndarray) -> float:
    """Input j · vector."""
    address, table = locate(inputs, j)
    a = b = c = d = simd.splat(np.float32(0))
    for group in range(vector.size // GROUP):
        k, i = 4 * group, GROUP * group
        a += simd.load(vector, i) * covariates(inputs.packed, address, k, table)
        b += simd.load(vector, i + LANES) * covariates(inputs.packed, address, k + 1, table)
        c += simd.load(vector, i + 2 * LANES) * covariates(inputs.packed, address, k + 2, table)
        d += simd.load(vector, i + 3 * LANES) * covariates(inputs.packed, address, k + 3, table)
    return float(lane_sum((a + b) + (c + d)))


@lean
def add_input(vector: np.ndarray, factor: float, inputs: Inputs, j: int, by: np.ndarray) -> None:
    """vector += factor × input j × `by`, line by line."""
    address, table = locate(inputs, j)
    table *= simd.splat(np.float32(factor))
    for k in range(vector.size // LANES):
        change = simd.load(by, LANES * k) * covariates(inputs.packed, address, k, table)
        simd.store(vector, LANES * k, simd.load(vector, LANES * k) + change)


@jit
def expand(inputs: Inputs, chosen: np.ndarray, length: int) -> np.ndarray:
    """The chosen inputs × lines."""
    values = np.empty((chosen.size, length), np.float32)
    for row in range(chosen.size):
        load(inputs, chosen[row], values[row])
    return values


@jit
def _sums_of_squares(inputs: Inputs, weights: np.ndarray) -> np.ndarray:
    squares, x = np.empty(inputs.markers.size), np.empty_like(weights)
    for j in range(squares.size):
        load(inputs, j, x)
        squares[j] = weighted_dot(x, x, weights)
    return squares
