"""REML by rrBLUP, or by gaston for several terms, on kernels that R computes itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from krmmpy.bridge.inputs import check_r_memory, r_matrix
from krmmpy.bridge.session import call
from krmmpy.data.records import Records
from krmmpy.kernels.basis import MarkerBasis, SuppliedBasis
from krmmpy.kernels.functions import NONLINEAR, Kernel
from krmmpy.solvers.average_information import made_definite
from krmmpy.solvers.terms import Term

# A variance below this share of the total counts as 0, since both packages stop short of 0.
_BOUNDARY = 1e-5


@dataclass(frozen=True)
class RFit:
    """Variances are the kernels', the other terms', and the residual's."""

    kernel_variances: np.ndarray
    variances: np.ndarray
    reported: np.ndarray  # 0 on the boundary
    covariance: np.ndarray
    coefficients: np.ndarray
    dual: np.ndarray
    genetic: np.ndarray


def fit_in_r(
    basis: MarkerBasis | SuppliedBasis, records: Records, terms: Sequence[Term], penalised: bool
) -> RFit:
    """`terms` are independent random factors, the line term first if there is one."""
    count = len(basis.names) + len(terms)
    check_r_memory(8.0 * len(records) ** 2, f"{len(records):,} records", 12 + 2 * count)
    markers = isinstance(basis, MarkerBasis)
    fit = solve(
        kernels=list(map(described, basis.kernels.values()))
        if isinstance(basis, MarkerBasis)
        else list(basis.among().values()),
        X=r_matrix(basis.lines) if markers else None,  # type: ignore[union-attr]
        y=records.y,
        fixed=records.fixed,
        line=records.line + 1,
        weights=records.weights,
        factors=[term.index + 1 for term in terms],
        penalised=penalised,
    )
    variances = fit["variances"]
    sizes = np.append(fit["kernel_variances"], np.mean(1 / records.weights))
    reported = np.where(variances * sizes < _BOUNDARY * (variances @ sizes), 0, variances)
    units = np.outer(*[variances @ sizes / sizes] * 2)
    covariance = np.linalg.inv(made_definite(fit["information"] * units)) * units
    solution = fit["coefficients"], fit["dual"], fit["genetic"]
    return RFit(fit["kernel_variances"], variances, reported, covariance, *solution)


def solve(**arguments: Any) -> dict[str, np.ndarray]:
    """R's `mixed`, with the packages that these kernels need."""
    kernels = arguments["kernels"]
    packages = ["rrBLUP" if len(kernels) == 1 and not arguments.get("factors") else "gaston"]
    if arguments["X"] is not None and any(kernel["kind"] in NONLINEAR for kernel in kernels):
        packages.append("kernlab")
    return call("mixed", packages, **arguments)


def described(kernel: Kernel) -> dict[str, str | float]:
    """A kernel as R's `marker_kernel` takes it."""
    settings = {name: getattr(kernel, name) for name in ("rate_decay", "degree", "scale", "offset")}
    return {"kind": kernel.kind if kernel.coding is None else "dominance", **settings}
