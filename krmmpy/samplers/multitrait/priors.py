"""BGLR's settings for a covariance among traits, and its defaults."""

from collections.abc import Mapping

import numpy as np

from krmmpy.runtime.errors import InputError, one_of, positive_number, some
from krmmpy.samplers.multitrait.covariances import FA, KINDS, REC, UN, CovariancePrior

_SETTINGS = {"type", "df0", "S0", "M", "var", "varimax", "W"}
# Correlations that are not positive definite are shrunk until this is their least eigenvalue.
_LEAST_EIGENVALUE = 0.1


def traits_covariance(Y: np.ndarray) -> np.ndarray:
    """Over each pair's common rows, or 0 if there are too few.

    With missing cells that need not be positive definite. The correlations then shrink until it is.
    """
    seen = ~np.isnan(Y)
    centred, seen = np.where(seen, Y - np.nanmean(Y, axis=0), 0), seen.astype(float)
    counts, sums = seen.T @ seen, centred.T @ seen
    products = centred.T @ centred - sums * sums.T / counts.clip(1)
    covariance = np.where(counts > 1, products / (counts - 1).clip(1), 0)
    sizes = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    if (least := np.linalg.eigvalsh(covariance / sizes)[0]) < 1e-8:
        kept = (1 - _LEAST_EIGENVALUE) / (1 - least)
        covariance *= np.where(np.eye(len(covariance), dtype=bool), 1, kept)
    return covariance


def covariance_prior(given: object, mode: np.ndarray, degrees: float) -> CovariancePrior:
    """Fill in what is not `given`, so that the prior has this mode and these degrees of freedom."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise InputError('give its settings by name, as in {"type": "DIAG"}.')
    if strays := sorted(given.keys() - _SETTINGS):
        raise InputError(f"it has no setting {some(strays)}, only {some(sorted(_SETTINGS), 9)}.")
    kind, count = KINDS.index(one_of("type", given.get("type") or "UN", KINDS[:4])), len(mode)
    df0 = by_trait("df0", degrees if given.get("df0") is None else given["df0"], count)
    if kind == UN:
        if np.ptp(df0):
            raise InputError("df0 of an unstructured covariance is one number.")
        default = mode * (df0[0] + count + 1)
        return CovariancePrior(
            UN, df0, default if given.get("S0") is None else _scale(given["S0"], count)
        )
    S0 = mode.diagonal() * (df0 + 2) if given.get("S0") is None else given["S0"]
    scale = np.diag(by_trait("S0", np.diag(S0) if np.shape(S0) == mode.shape else S0, count))
    variance = positive_number("var", 100 if given.get("var") is None else given["var"])
    free = _free(given.get("M"), count, kind) if kind in (FA, REC) else None
    return CovariancePrior(kind, df0, scale, free, variance)


def by_trait(name: str, given: object, count: int) -> np.ndarray:
    values = np.ravel(np.asarray(given))
    if values.size not in (1, count):
        raise InputError(f"{name} needs one number, or one for each of the {count} traits.")
    return np.resize([positive_number(name, value) for value in values], count)


def _scale(given: object, count: int) -> np.ndarray:
    S0 = np.asarray(given, float)
    square = S0.shape == (count, count) and np.isfinite(S0).all() and np.allclose(S0, S0.T)
    if not square or np.linalg.eigvalsh(S0)[0] <= 0:
        raise InputError(f"S0 must be a positive definite matrix of {count} × {count}.")
    return S0


def _free(given: object, count: int, kind: int) -> np.ndarray:
    M = np.asarray(given)
    M = M[:, None] if M.ndim == 1 else M
    widths = range(1, count + 1) if kind == FA else [count]
    if M.ndim != 2 or len(M) != count or M.shape[1] not in widths or not np.isin(M, [0, 1]).all():
        columns = f"up to {count} factors" if kind == FA else f"{count} traits"
        raise InputError(f"M must be a matrix of true and false, of {count} traits × {columns}.")
    if kind == REC and np.diag(M).any():
        raise InputError("M must be false on its diagonal: no trait is a regression on itself.")
    return (np.tril(M) if kind == REC else M).astype(bool)
