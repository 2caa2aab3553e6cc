"""Coded markers, handed to the moves one at a time. Hard calls stay packed."""

from typing import Any, NamedTuple

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.kernels.coding import Design
from krmmpy.runtime import simd
from krmmpy.runtime.compiled import jit, lean
from krmmpy.runtime.memory import check_memory
from krmmpy.samplers.netsparse.loops import copy, weighted_dot


def padded(values: np.ndarray) -> np.ndarray:
    """Float32 values over lines, with zeros up to a length that vector loops divide."""
    n = values.shape[-1]
    longer = simd.aligned_zeros((*values.shape[:-1], n + -n % 64), np.float32)
    longer[..., :n] = values
    return longer


class Inputs(NamedTuple):
    """The covariates that vary: packed `calls` with their `levels`, or else `values`."""

    markers: np.ndarray  # which marker each input is
    squares: np.ndarray  # each input's weighted sum of squares
    calls: np.ndarray  # each 16 words hold 256 lines: line 16s + w is field s of word w
    levels: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, design: Design, weights: np.ndarray) -> "Inputs":
        """`weights` are the lines' padded weights. The padding has none, so it counts nowhere."""
        (n, p), markers = design.shape, np.flatnonzero(design.coding.used)
        empty = cls.dense(np.zeros((0, n)), weights)
        if isinstance(design.dosages, PackedDosages):
            lines = (
                np.arange(n + -n % 256).reshape(-1, 16, 16).swapaxes(1, 2).ravel().clip(max=n - 1)
            )
            calls = design.dosages.take_lines(lines).calls  # type: ignore[attr-defined]
            levels = np.ascontiguousarray(design.levels(), np.float32)
            inputs = empty._replace(markers=markers, calls=calls.view(np.uint32), levels=levels)
        else:
            job = f"Sampling {n} lines × {p} fractional dosages"
            check_memory(4.0 * n * p, job, "Round them to hard calls, or use fewer markers.")
            values = simd.aligned_zeros((p, len(weights)), np.float32)
            for span in design.dosages.marker_spans():
                values[span, :n] = design.block(span)
            inputs = empty._replace(markers=markers, values=values)
        return inputs._replace(squares=_sums_of_squares(inputs, weights))

    @classmethod
    def dense(cls, values: np.ndarray, weights: np.ndarray) -> "Inputs":
        """From an inputs × lines array."""
        values, calls = padded(values), np.zeros((0, 0), np.uint32)
        calls.flags.writeable = False  # as packed calls are, so that the moves compile once
        squares = (values**2 @ weights).astype(float)
        return cls(np.arange(len(values)), squares, calls, np.zeros((0, 4), np.float32), values)


@lean
def load(inputs: Inputs, j: int, x: np.ndarray) -> None:
    """Put input j into x."""
    marker = inputs.markers[j]
    if inputs.values.size:
        copy(x, inputs.values[marker])
    else:
        _decode(inputs.calls[marker], inputs.levels[marker], x)


@simd.intrinsic
def _where(_: Any, flags: Any, a: Any, b: Any) -> Any:
    """`np.where` for vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.icmp_unsigned("!=", args[0], args[0].type(None)), *args[1:])

    return a(flags, a, b), emit


@lean
def _decode(calls: np.ndarray, levels: np.ndarray, x: np.ndarray) -> None:
    two, missing = simd.splat(levels[0]), simd.splat(levels[1])
    one, none = simd.splat(levels[2]), simd.splat(levels[3])
    for first in range(0, x.size, 64):
        words = simd.load(calls, first // 256 * 16) >> simd.splat(np.uint32(first % 256 // 8))
        for field in range(4):
            low = words & simd.splat(np.uint32(1 << 2 * field))
            high = words & simd.splat(np.uint32(2 << 2 * field))
            value = _where(high, _where(low, none, one), _where(low, missing, two))
            simd.store(x, first + 16 * field, value)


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
