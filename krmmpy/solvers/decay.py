"""Choosing a kernel's rate of decay by penalised REML.

With one record a line, a sharper kernel and a larger residual explain much the same thing. The
likelihood is a ridge that often ends at σ²e = 0, where every tested line would be its own record.
The factor 1 − h², a Beta(1, 2) prior, keeps the maximum off that end.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs
from krmmpy.runtime import progress
from krmmpy.solvers.exact import profile_kernel
from krmmpy.solvers.line_data import LineData

# −log of the kernel between two average lines: from all but linear to all but unrelated.
_LOG_RATES = np.log([1 / 200, 1 / 8, 1 / 2, 2, 8])
_SIGNIFICANT = 1.92  # half the 95% point of χ² with one degree of freedom


def best_decay(kernel: Kernel, pairs: Pairs, data: LineData) -> Kernel:
    """The kernel at the most likely rate: a scan, then a search beside its best point."""
    unit = len(pairs.coding.mean) / float(kernel.separation(pairs).mean())
    evidence: dict[float, float] = {}

    def at(log_rate: float) -> Kernel:
        return replace(kernel, rate_decay=float(unit * np.exp(log_rate)))

    with progress.task("Choosing the rate of decay") as advance:

        def loss(log_rate: float) -> float:
            profile = profile_kernel(at(log_rate)(pairs), data, penalised=True, tolerance=0.05)
            evidence[log_rate] = profile.evidence
            advance(1)
            return -evidence[log_rate]

        best = int(np.argmin([loss(log_rate) for log_rate in _LOG_RATES]))
        if best == 0 or max(evidence.values()) < _SIGNIFICANT:
            # A sharp kernel is the identity, under which noise would pass for genetic variance.
            return at(_LOG_RATES[0])
        bounds = _LOG_RATES[best - 1], _LOG_RATES[min(best + 1, len(_LOG_RATES) - 1)]
        minimize_scalar(loss, bounds=bounds, options={"xatol": 0.25})
    return at(max(evidence, key=evidence.__getitem__))
