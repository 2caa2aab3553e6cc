"""Coded markers, handed to the moves one at a time. Hard calls stay packed."""

from typing import NamedTuple

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.kernels.coding import Design
from krmmpy.runtime.compiled import jit
from krmmpy.runtime.memory import check_memory
from krmmpy.samplers.netsparse.loops import copy, lean, weighted_dot


def padded(values: np.ndarray) -> np.ndarray:
    """Float32 values over lines, with zeros up to a length that vector loops divide."""
    n = values.shape[-1]
    longer = np.zeros((*values.shape[:-1], n + -n % 64), np.float32)
    longer[..., :n] = values
    return longer


class Inputs(NamedTuple):
    """The covariates that vary: packed `calls` with their `levels`, or else `values`."""

    markers: np.ndarray  # which marker each input is
    squares: np.ndarray  # each input's weighted sum of squares
    calls: np.ndarray  # byte b of B holds lines b, B + b, 2B + b and 3B + b
    levels: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, design: Design, weights: np.ndarray) -> "Inputs":
        """`weights` are the lines' padded weights. The padding has none, so it counts nowhere."""
        (n, p), markers = design.shape, np.flatnonzero(design.coding.used)
        empty = cls.dense(np.zeros((0, n)), weights)
        if isinstance(design.dosages, PackedDosages):
            lines = np.arange(len(weights)).reshape(4, -1).T.ravel().clip(max=n - 1)
            calls = design.dosages.take_lines(lines).calls  # type: ignore[attr-defined]
            levels = np.ascontiguousarray(design.levels(), np.float32)
            inputs = empty._replace(markers=markers, calls=calls, levels=levels)
        else:
            job = f"Sampling {n} lines × {p} fractional dosages"
            check_memory(4.0 * n * p, job, "Round them to hard calls, or use fewer markers.")
            values = np.zeros((p, len(weights)), np.float32)
            for span in design.dosages.marker_spans():
                values[span, :n] = design.block(span)
            inputs = empty._replace(markers=markers, values=values)
        return inputs._replace(squares=_sums_of_squares(inputs, weights))

    @classmethod
    def dense(cls, values: np.ndarray, weights: np.ndarray) -> "Inputs":
        """From an inputs × lines array."""
        values, calls = padded(values), np.zeros((0, 0), np.uint8)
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


@lean
def _decode(calls: np.ndarray, levels: np.ndarray, x: np.ndarray) -> None:
    two, missing, one, none = levels[0], levels[1], levels[2], levels[3]
    for strip in range(4):
        part = x[strip * calls.size :]
        low, high = np.uint8(1 << 2 * strip), np.uint8(2 << 2 * strip)
        for b in range(calls.size):
            odd = calls[b] & low
            part[b] = (none if odd else one) if calls[b] & high else (missing if odd else two)


@jit
def _sums_of_squares(inputs: Inputs, weights: np.ndarray) -> np.ndarray:
    squares, x = np.empty(inputs.markers.size), np.empty_like(weights)
    for j in range(squares.size):
        load(inputs, j, x)
        squares[j] = weighted_dot(x, x, weights)
    return squares
