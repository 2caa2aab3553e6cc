"""Priors on a covariance among traits, and draws of it given the rows that have that covariance.

UN      inverse Wishart
DIAG    diag(ψ), with ψₖ ~ Sₖ / χ²(νₖ)
FA      W·Wᵀ + diag(ψ), with normal loadings W (de los Campos and Gianola 2007)
REC     each trait is a regression W on earlier ones, with the residual variance ψₖ
HALF_T  inverse Wishart of a random scale: half-t deviations, and uniform correlations
        (Huang and Wand 2013)
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from krmmpy.runtime.compiled import strict
from krmmpy.samplers.gibbs.effects import chi_square

KINDS = ("UN", "DIAG", "FA", "REC", "HALF_T")
UN, DIAG, FA, REC, HALF_T = range(len(KINDS))


@dataclass(frozen=True)
class CovariancePrior:
    kind: int
    degrees: np.ndarray  # of each trait; the inverse Wishart's are all the same
    scale: np.ndarray  # traits × traits. Under HALF_T, its diagonal holds the squared scales
    free: np.ndarray | None = None  # which entries of W are not 0
    loading_variance: float = 1.0

    @classmethod
    def half_t(cls, variances: np.ndarray) -> "CovariancePrior":
        return cls(HALF_T, np.full(len(variances), len(variances) + 1.0), np.diag(variances))

    @property
    def mode(self) -> np.ndarray:
        if self.kind == HALF_T:
            return self.scale
        return self.scale / (self.degrees + (len(self.scale) + 1 if self.kind == UN else 2))


class Priors(NamedTuple):
    """`CovariancePrior`s side by side: the terms', and then the residual's."""

    kinds: np.ndarray
    degrees: np.ndarray
    scales: np.ndarray
    free: np.ndarray
    widths: np.ndarray  # how many columns W has
    loading_variances: np.ndarray

    @classmethod
    def of(cls, priors: list[CovariancePrior]) -> "Priors":
        count = len(priors[0].scale)
        free = [np.zeros((count, 0), bool) if p.free is None else p.free for p in priors]
        return cls(
            np.array([prior.kind for prior in priors]),
            np.array([prior.degrees for prior in priors], float).reshape(-1, count),
            np.array([prior.scale for prior in priors], float).reshape(-1, count, count),
            np.array([np.pad(own, [(0, 0), (0, count - own.shape[1])]) for own in free], bool),
            np.array([own.shape[1] for own in free]),
            np.array([prior.loading_variance for prior in priors], float),
        )


class Covariances(NamedTuple):
    """Their part of a chain's state."""

    matrices: np.ndarray
    loadings: np.ndarray  # W, padded with zeros to traits × traits
    specific: np.ndarray  # ψ
    scales: np.ndarray  # the prior's, which HALF_T draws


@strict
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For small matrices, where a call of BLAS would cost more than the arithmetic."""
    result = np.zeros((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            for j in range(right.shape[1]):
                result[i, j] += left[i, k] * right[k, j]
    return result


@strict
def transposed(matrix: np.ndarray) -> np.ndarray:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@strict
def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Rounding may leave a pivot at or below 0, which then counts as a tiny one."""
    root = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = np.sqrt(max(rest, 1e-14 * matrix[i, i])) if i == j else rest / root[j, j]
    return root


@strict
def invert_lower(root: np.ndarray) -> np.ndarray:
    inverse = np.zeros(root.shape)
    for i in range(len(root)):
        inverse[i, i] = 1 / root[i, i]
        for j in range(i):
            for k in range(j, i):
                inverse[i, j] -= root[i, k] * inverse[k, j] / root[i, i]
    return inverse


@strict
def invert(matrix: np.ndarray) -> np.ndarray:
    half = invert_lower(cholesky(matrix))
    return product(transposed(half), half)


@strict
def draw_normal(half: np.ndarray, score: np.ndarray, rng: Generator) -> None:
    """Overwrite `score` with a draw from N(Q⁻¹·score, Q⁻¹), where Q⁻¹ = halfᵀ·half."""
    for i in range(len(half) - 1, -1, -1):
        total = rng.standard_normal()
        for j in range(i + 1):
            total += half[i, j] * score[j]
        score[i] = total
    for j in range(len(half)):
        total = 0.0
        for i in range(j, len(half)):
            total += half[i, j] * score[i]
        score[j] = total


@strict
def draw_covariance(
    priors: Priors, state: Covariances, t: int, columns: np.ndarray, rng: Generator
) -> None:
    """`columns` is traits × rows, and each row of the data has covariance t."""
    kind, (traits, count) = priors.kinds[t], columns.shape
    if kind == FA:
        columns = _with_factors(
            columns, state.loadings[t], state.specific[t], priors.widths[t], rng
        )
    products = np.dot(columns, columns.T)
    if kind == UN or kind == HALF_T:  # noqa: PLR1714, SIM109
        for i in range(traits):
            for j in range(traits):
                products[i, j] += state.scales[t, i, j]
        root = _inverse_wishart_root(products, priors.degrees[t, 0] + count, rng)
    else:
        root = _draw_regressions(priors, state, t, products, count, rng)
    matrix = product(root, transposed(root))
    precision = invert(matrix)
    for i in range(traits):
        for j in range(traits):
            state.matrices[t, i, j] = matrix[i, j]
        if kind == HALF_T:
            rate = 2 * precision[i, i] + 1 / priors.scales[t, i, i]
            state.scales[t, i, i] = 4 * rng.standard_gamma((priors.degrees[t, 0] + 1) / 2) / rate


@strict
def _inverse_wishart_root(scale: np.ndarray, degrees: float, rng: Generator) -> np.ndarray:
    """By Bartlett's decomposition of the inverse."""
    bartlett = np.zeros(scale.shape)
    for i in range(len(scale)):
        bartlett[i, i] = np.sqrt(chi_square(rng, degrees - i))
        for j in range(i):
            bartlett[i, j] = rng.standard_normal()
    return product(cholesky(scale), transposed(invert_lower(bartlett)))


@strict
def _with_factors(
    columns: np.ndarray, loadings: np.ndarray, specific: np.ndarray, width: int, rng: Generator
) -> np.ndarray:
    """The traits, and below them a draw of the common factors."""
    traits, count = columns.shape
    precision = np.zeros((width, width))
    both = np.empty((traits + width, count))
    score = np.empty(width)
    for f in range(width):
        precision[f, f] = 1
        for g in range(width):
            for k in range(traits):
                precision[f, g] += loadings[k, f] * loadings[k, g] / specific[k]
    half = invert_lower(cholesky(precision))
    for i in range(count):
        score[:] = 0
        for k in range(traits):
            both[k, i] = columns[k, i]
            for f in range(width):
                score[f] += loadings[k, f] * columns[k, i] / specific[k]
        draw_normal(half, score, rng)
        for f in range(width):
            both[traits + f, i] = score[f]
    return both


@strict
def _draw_regressions(
    priors: Priors, state: Covariances, t: int, products: np.ndarray, count: int, rng: Generator
) -> np.ndarray:
    """Each trait's row of W and its ψ; returns a root of the covariance that they make."""
    W, specific, traits = state.loadings[t], state.specific[t], state.specific.shape[1]
    first = traits if priors.kinds[t] == FA else 0  # where the regressors are among the products
    for k in range(traits):
        free = np.nonzero(priors.free[t, k])[0]
        precision, slopes = np.empty((free.size, free.size)), np.empty(free.size)
        for a in range(free.size):
            slopes[a] = products[first + free[a], k] / specific[k]
            for b in range(free.size):
                precision[a, b] = products[first + free[a], first + free[b]] / specific[k]
            precision[a, a] += 1 / priors.loading_variances[t]
        draw_normal(invert_lower(cholesky(precision)), slopes, rng)
        squares = products[k, k]
        for a in range(free.size):
            W[k, free[a]] = slopes[a]
            squares -= 2 * slopes[a] * products[first + free[a], k]
            for b in range(free.size):
                squares += slopes[a] * slopes[b] * products[first + free[a], first + free[b]]
        degrees = priors.degrees[t, k] + count
        specific[k] = (state.scales[t, k, k] + squares) / chi_square(rng, degrees)
    root = np.zeros((traits, traits + first))
    for k in range(traits):
        root[k, k] = np.sqrt(specific[k])
        for j in range(traits):
            if first:
                root[k, traits + j] = W[k, j]
            else:
                for earlier in range(k):
                    root[k, j] += W[k, earlier] * root[earlier, j]
    return root
