"""REML with several kernels, by average information (Gilmour, Thompson and Cullis 1995).

Each step maximises the quadratic model of the likelihood over non-negative variances, so a
component can rest on the boundary and leave it again, and is halved until the likelihood rises.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy.linalg import blas
from scipy.optimize import nnls

from krmmpy.kernels.functions import checked_spread
from krmmpy.runtime import progress
from krmmpy.runtime.errors import note
from krmmpy.runtime.linalg import (
    add_to_diagonal,
    cholesky,
    inverse_from,
    product,
    solve_lower,
)
from krmmpy.solvers.estimate import Z_95, Estimate, Precision, heritability
from krmmpy.solvers.line_data import LineData, residual_contrast

_FLOOR = 1e-9  # of a variance, as a share of the trait's
_MOST_STEPS = 200


class Factor(Protocol):
    """V = Σₖ θₖKₖ + θₑI, factorised."""

    logdet: float

    def solve(self, columns: np.ndarray) -> np.ndarray: ...

    def traces(self) -> list[float]:
        """Of each V⁻¹Kₖ, and last of V⁻¹. This may use up the factor."""


class Covariance(Protocol):
    """The kernels Kₖ among the rows of a `LineData`, scaled by its root weights."""

    spreads: list[float]  # of the kernels before scaling

    def factorise(self, variances: np.ndarray) -> Factor | None: ...

    def times(self, columns: np.ndarray) -> list[np.ndarray]:
        """Each Kₖ · columns."""


def fit_covariance(kernels: Covariance, data: LineData) -> tuple[Estimate, Precision]:
    sizes, count = np.array([*kernels.spreads, data.noise]), len(kernels.spreads)
    units = data.noise / sizes / data.residual_df  # a variance that would explain the whole trait
    shares = np.append(np.full(count, 0.5 / count), 0.5)
    point = _Point(kernels, data, shares * units)
    with progress.task("Estimating variances") as advance:
        for _ in range(_MOST_STEPS):
            score, information = point.derivatives()
            score, information = score * units, made_definite(information * np.outer(units, units))
            step = _bounded_step(shares, score, information)
            if score @ step < 1e-10 or not (moved := _ascend(point, shares, step, units)):
                break
            point, shares = moved
            advance(1)
        else:
            note(f"The variance components had not settled after {_MOST_STEPS} steps.")
    scale = data.trait_unit**2
    estimate = Estimate(
        variances=point.variances * scale,
        at_zero=shares < 10 * _FLOOR,
        coefficients=data.coefficients(point.contrast),
        dual=point.solved * data.root_weights / data.trait_unit,
        line_means=data.line_means(point.contrast),
    )
    covariance = np.linalg.inv(information) * np.outer(units, units) * scale**2
    return estimate, precision_from(estimate.variances, covariance, sizes)


class DenseKernels:
    """Lines × lines kernels, which are scaled by the root weights in place."""

    def __init__(self, kernels: dict[str, np.ndarray], data: LineData) -> None:
        self.spreads = [checked_spread(k, f"The kernel {name!r}") for name, k in kernels.items()]
        self._kernels = [data.weigh(kernel) for kernel in kernels.values()]

    def factorise(self, variances: np.ndarray) -> Factor | None:
        total = weighted_sum(self._kernels, variances[:-1])
        lower = cholesky(add_to_diagonal(total, variances[-1]))
        return None if lower is None else _DenseFactor(lower, self._kernels)

    def times(self, columns: np.ndarray) -> list[np.ndarray]:
        return [product(kernel, columns) for kernel in self._kernels]


def weighted_sum(matrices: Sequence[np.ndarray], weights: np.ndarray, out: Any = None) -> Any:
    """Σₖ weights[k]·matrices[k], with no temporary. `out` may be the first matrix."""
    total = np.multiply(matrices[0], weights[0], out=out, order="C")
    for matrix, weight in zip(matrices[1:], weights[1:], strict=True):
        total = blas.daxpy(matrix.ravel(), total.ravel(), a=weight).reshape(total.shape)
    return total


class _DenseFactor:
    def __init__(self, lower: Any, kernels: list[Any]) -> None:
        self._lower, self._kernels = lower, kernels
        self.logdet = 2 * float(np.log(lower.diagonal()).sum())

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return solve_lower(self._lower, solve_lower(self._lower, columns), True)

    def traces(self) -> list[float]:
        inverse = inverse_from(self._lower)
        # einsum, unlike vdot, does not wake NumPy's BLAS: see `product`.
        traces = [np.einsum("ij,ij->", inverse.T, kernel) for kernel in self._kernels]
        return [*map(float, traces), float(inverse.trace())]


class _Point:
    """The likelihood at one set of variances, where V = Σₖ θₖKₖ + θₑI."""

    def __init__(self, kernels: Covariance, data: LineData, variances: np.ndarray) -> None:
        self.kernels, self.data, self.variances = kernels, data, variances
        self._factor = kernels.factorise(variances)
        self.log_likelihood = -np.inf
        if self._factor is None:
            return
        solved = self._factor.solve(data.between)
        self._fixed = solved[:, :-1]  # V⁻¹X
        self._gram = data.between.T @ solved + data.within / variances[-1]
        self.contrast = residual_contrast(self._gram)
        self.solved = solved @ self.contrast
        logdet = self._factor.logdet + data.within_df * np.log(variances[-1])
        logdet += np.linalg.slogdet(self._gram[:-1, :-1])[1]
        self.log_likelihood = -(logdet + self._gram[-1] @ self.contrast) / 2

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and the average information. This uses up the factor."""
        assert self._factor is not None
        factor, self._factor = self._factor, None
        data, fixed, residual = self.data, self._fixed, self.variances[-1]
        covariance = np.linalg.inv(self._gram[:-1, :-1])
        both = np.column_stack([fixed, self.solved])
        images = [*self.kernels.times(both), both]
        forms = np.array([both.T @ image for image in images])
        working = np.column_stack([image[:, -1] for image in images])  # each Kₖ·P·y
        products, overlaps = working.T @ factor.solve(working), fixed.T @ working
        traces = factor.traces()
        traces[-1] += data.within_df / residual
        # Deviations within lines have variance θₑ alone, and so enter its terms only.
        within = data.within @ self.contrast / residual**2
        forms[-1, :-1, :-1] += data.within[:-1, :-1] / residual**2
        forms[-1, -1, -1] += self.contrast @ within
        products[-1, -1] += self.contrast @ within / residual
        overlaps[:, -1] += within[:-1]
        score = forms[:, -1, -1] + (forms[:, :-1, :-1] * covariance).sum(axis=(1, 2)) - traces
        return score / 2, (products - overlaps.T @ covariance @ overlaps) / 2


def made_definite(information: np.ndarray) -> np.ndarray:
    """Kernels that are copies of each other would make the matrix singular."""
    return information + np.diag(1e-9 * information.diagonal() + 1e-12)


def _bounded_step(shares: np.ndarray, score: np.ndarray, information: np.ndarray) -> np.ndarray:
    root = np.linalg.cholesky(information)
    target = root.T @ (shares - _FLOOR) + np.linalg.solve(root, score)
    return nnls(root.T, target)[0] + _FLOOR - shares


def _ascend(
    point: _Point, shares: np.ndarray, step: np.ndarray, units: np.ndarray
) -> tuple[_Point, np.ndarray] | None:
    for fraction in 0.5 ** np.arange(12):
        moved = shares + fraction * step
        trial = _Point(point.kernels, point.data, moved * units)
        if trial.log_likelihood > point.log_likelihood:
            return trial, moved
    return None


def precision_from(variances: np.ndarray, covariance: np.ndarray, sizes: np.ndarray) -> Precision:
    h2 = heritability(variances, sizes)
    gradient = sizes * (np.append(np.ones(len(sizes) - 1), 0) - h2) / (variances @ sizes)
    error = float(np.sqrt(max(gradient @ covariance @ gradient, 0)))
    interval = max(h2 - Z_95 * error, 0.0), min(h2 + Z_95 * error, 1.0)
    return Precision(np.sqrt(covariance.diagonal()), error, interval)
