"""Choosing a kernel's rate of decay by REML."""

from dataclasses import replace

import numpy as np

from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs
from krmmpy.runtime import progress
from krmmpy.solvers.exact import profile_kernel
from krmmpy.solvers.line_data import LineData

# −log of the kernel between two average lines: from all but linear to all but unrelated.
_REACHES = np.log([1 / 200, 1 / 8, 1 / 2, 2, 8])
_SIGNIFICANT = 1.92  # half the 95% point of χ² with one degree of freedom


def best_decay(kernel: Kernel, pairs: Pairs, data: LineData) -> Kernel:
    """The kernel at the most likely rate: a scan, then two parabolic steps."""
    unit = len(pairs.coding.mean) / float(kernel.separation(pairs).mean())
    evidence: dict[float, float] = {}

    def at(reach: float) -> Kernel:
        return replace(kernel, rate_decay=float(unit * np.exp(reach)))

    with progress.task("Choosing the rate of decay", len(_REACHES) + 2) as advance:
        for reach in _REACHES:
            evidence[reach] = profile_kernel(at(reach)(pairs), data, tolerance=0.05).evidence
            advance(1)
        if max(evidence.values()) < _SIGNIFICANT:
            # A sharp kernel is the identity, under which noise would pass for genetic variance.
            return at(_REACHES[0])
        for _ in range(2):
            if (reach := _vertex(evidence)) is not None:
                evidence[reach] = profile_kernel(at(reach)(pairs), data, tolerance=0.05).evidence
            advance(1)
    return at(max(evidence, key=evidence.__getitem__))


def _vertex(values: dict[float, float]) -> float | None:
    """The top of the parabola through the best point and its neighbours, if that is a new place."""
    x, y = np.array(sorted(values.items())).T
    middle = int(np.clip(y.argmax(), 1, len(x) - 2))
    bend, slope, _ = np.polyfit(x[middle - 1 : middle + 2], y[middle - 1 : middle + 2], 2)
    if bend >= 0:
        return None
    top = -slope / (2 * bend)
    return float(top) if x[0] < top < x[-1] and np.abs(x - top).min() > 0.02 else None
