"""The LASSO by `cv.glmnet`, and support vector regression by `ksvm`."""

import numpy as np

from krmmpy.bridge.inputs import check_r_memory, r_matrix
from krmmpy.bridge.session import call
from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.runtime.errors import InputError


def lasso_in_r(
    dosages: Dosages, records: Records, folds: np.ndarray, penalty: str
) -> dict[str, np.ndarray]:
    """The error curve, the two `chosen` penalties, and the `effects` and fixed `coefficients`."""
    return call(
        "lasso",
        ["glmnet"],
        X=r_matrix(dosages, len(records.y)),
        y=records.y,
        fixed=records.fixed[:, 1:],
        line=records.line + 1,
        weights=records.weights,
        folds=folds + 1,
        penalty=penalty,
    )


def svr_in_r(
    dosages: Dosages, records: Records, rng: np.random.Generator, **problem: object
) -> dict[str, np.ndarray]:
    """`sigma`, the records' `dual`, the `intercept`, and the kernel part's mean `offset`."""
    if np.ptp(records.weights) > 0:
        raise InputError("kernlab's SVR takes no weights. Use the native engine, or drop them.")
    check_r_memory(8.0 * len(records.y) ** 2, f"{len(records.y):,} records")
    return call("svr", ["kernlab"], rng, X=r_matrix(dosages), line=records.line + 1, **problem)
