"""REML by rrBLUP, or by gaston for several kernels, on kernels that R computes itself."""

from typing import Any

import numpy as np

from krmmpy.bridge.inputs import check_r_memory, r_matrix
from krmmpy.bridge.session import call
from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.kernels.functions import NONLINEAR, Kernel
from krmmpy.solvers.average_information import made_definite, precision_from
from krmmpy.solvers.estimate import Estimate, Precision
from krmmpy.solvers.line_data import LineData

_BOUNDARY = 1e-5  # of the total variance: both packages stop short of 0


def fit_in_r(
    kernels: dict[str, Any],
    markers: Dosages | None,
    distinct: np.ndarray,
    records: Records,
    data: LineData,
    penalised: bool = False,
) -> tuple[dict[str, float], Estimate, Precision]:
    """Each kernel's spread, and the solution. `kernels` are matrices, or Kernels of `markers`.

    `distinct` numbers each training line's row of the kernels, which clones share.
    """
    line, weights, kept = distinct[records.line], records.weights, np.arange(len(records.y))
    if not data.within_df:  # any further records of a line are copies, which only add weight
        weights, kept = data.root_weights**2, np.unique(line, return_index=True)[1]
    check_r_memory(8.0 * len(weights) ** 2, f"{len(weights):,} records", 12 + 2 * len(kernels))
    fit = solve(
        kernels=[described(k) if isinstance(k, Kernel) else k for k in kernels.values()],
        X=None if markers is None else r_matrix(markers),
        rows=np.unique(distinct, return_index=True)[1] + 1,
        y=records.y[kept],
        fixed=records.fixed[kept],
        line=line[kept] + 1,
        weights=weights,
        penalised=penalised,
    )
    variances, sizes = fit["variances"], np.append(fit["spreads"], data.noise)
    residuals = records.y - records.fixed @ fit["coefficients"]
    estimate = Estimate(
        variances=variances,
        at_zero=variances * sizes < _BOUNDARY * (variances @ sizes),
        coefficients=fit["coefficients"],
        dual=fit["dual"],
        line_means=np.bincount(line, records.weights * residuals) / data.root_weights**2,
    )
    units = np.outer(*[variances @ sizes / sizes] * 2)
    covariance = np.linalg.inv(made_definite(fit["information"] * units)) * units
    spreads = dict(zip(kernels, fit["spreads"].tolist(), strict=True))
    return spreads, estimate, precision_from(variances, covariance, sizes)


def solve(**arguments: Any) -> dict[str, np.ndarray]:
    """R's `mixed`, with the packages that these kernels need."""
    kernels = arguments["kernels"]
    packages = ["rrBLUP" if len(kernels) == 1 else "gaston"]
    if arguments["X"] is not None and any(kernel["kind"] in NONLINEAR for kernel in kernels):
        packages.append("kernlab")
    return call("mixed", packages, **arguments)


def described(kernel: Kernel) -> dict[str, Any]:
    """A kernel as R's `marker_kernel` takes it."""
    settings = {name: getattr(kernel, name) for name in ("rate_decay", "degree", "scale", "offset")}
    return {"kind": kernel.kind if kernel.coding is None else "dominance", **settings}
