"""REML with one kernel: a search over λ = σ²e / σ²g, with everything else profiled out.

With H = K + λI on weighted lines and G = [X y]ᵀH⁻¹[X y], the restricted log-likelihood is
−½ (log|H| + log|XᵀH⁻¹X| + df·log(rss)), where rss is the last pivot of G. A `Spectrum` supplies
log|H| and G in its own way; the search runs on t = log(λ / the λ of equal signal and noise).
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit

from krmmpy.runtime.compiled import jit
from krmmpy.solvers.estimate import RESIDUAL, Z_95, Components, Estimate
from krmmpy.solvers.line_data import LineData, residual_contrast

FINE_GRID = np.concatenate([[-21.0, -17, -14], np.arange(-12.0, 13), [14, 17, 21]])
_STENCIL = np.array([-2e-3, 0, 2e-3])
_FLAT = 1e-7  # a gain in log-likelihood below this is rounding


class Spectrum(Protocol):
    grid: np.ndarray  # the values of t to scan; its ends stand for the two boundaries

    def evaluate(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log|H| (NaN if H is not positive definite) and betweenᵀ·H⁻¹·between, for each λ."""

    def solve(self, ratio: float, contrast: np.ndarray) -> np.ndarray:
        """H⁻¹ · between · contrast."""


class Profile:
    """The restricted likelihood of one trait under one kernel.

    If `penalised`, it is multiplied by 1 − h², so that its maximum cannot lie at σ²e = 0.
    """

    def __init__(
        self,
        spectrum: Spectrum,
        data: LineData,
        kernel_variance: float,
        penalised: bool = False,
        tolerance: float = 3e-4,
    ) -> None:
        self.spectrum = spectrum
        self.data = data
        self.kernel_variance = kernel_variance
        self._penalised = penalised
        self._unit = kernel_variance * float(np.mean(data.root_weights**2))
        self._even = np.log(kernel_variance / (self._unit * data.noise))  # the t at which h² is ½
        self._scan = self._terms(spectrum.grid)[0]
        self.position, self.log_likelihood = self._maximise(tolerance)
        self.ratio = self._unit * np.exp(self.position)

    @property
    def evidence(self) -> float:
        """The gain in log-likelihood over a model with no genetic variance."""
        return float(self.log_likelihood - self._scan[-1])

    def _terms(self, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Log-likelihood, rss, G and log|H| at each position."""
        data, ratios = self.data, self._unit * np.exp(positions)
        logdets, grams = self.spectrum.evaluate(ratios)
        values, rss = _profile(
            ratios, logdets, grams, data.within, data.within_df, data.residual_df
        )
        if self._penalised:
            values += log_expit(positions - self._even)
        return values, rss, grams, logdets

    def _maximise(self, tolerance: float) -> tuple[float, float]:
        grid, scan = self.spectrum.grid, self._scan
        edge = -1 if scan[-1] >= scan[0] - _FLAT else 0
        best = float(grid[edge]), float(scan[edge])
        middle, sides = scan[1:-1], (scan[:-2], scan[2:])
        # The likelihood can have several modes, so each of the scan's is climbed.
        peaks = 1 + np.flatnonzero(
            (middle >= np.maximum(*sides)) & (middle > np.minimum(*sides) + 10 * _FLAT)
        )
        for k in peaks[np.argsort(-scan[peaks])[:3]]:
            found = self._climb(grid[k - 1], grid[k], grid[k + 1], tolerance)
            if found[1] > best[1] + _FLAT:
                best = found
        return best

    def _climb(self, low: float, at: float, high: float, tolerance: float) -> tuple[float, float]:
        """Newton's method on finite differences, falling back on bisection."""
        for _ in range(40):
            values = self._terms(at + _STENCIL)[0].tolist()
            slope, curvature = _derivatives(values)
            low, high = (low, at) if slope < 0 else (at, high)
            step = -slope / curvature if curvature < 0 else np.inf
            if abs(step) < tolerance:
                return at + step, values[1] + slope * step / 2
            if high - low < tolerance:
                break
            at = at + step if low < at + step < high else (low + high) / 2
        return at, values[1]

    @cached_property
    def _around(self) -> tuple[np.ndarray, ...]:
        return self._terms(self.position + _STENCIL)

    @property
    def gram(self) -> np.ndarray:
        """G at the optimum."""
        return self._around[2][1]

    @property
    def total_leverage(self) -> float:
        """The trace of K·H⁻¹."""
        return len(self.data.between) - _derivatives(self._around[3])[0]

    @property
    def position_variance(self) -> float:
        """The sampling variance of t; infinite on a boundary."""
        curvature = _derivatives(self._around[0])[1]
        return -1 / curvature if curvature < 0 and not self._at_zero.any() else np.inf

    @property
    def _at_zero(self) -> np.ndarray:
        return self.spectrum.grid[[-1, 0]] == self.position

    @cached_property
    def estimate(self) -> Estimate:
        data, contrast = self.data, residual_contrast(self.gram)
        genetic = self._around[1][1] / data.residual_df * data.trait_unit**2
        solved = self.spectrum.solve(self.ratio, contrast)
        return Estimate(
            variances=np.array([genetic, genetic * self.ratio]),
            at_zero=self._at_zero,
            coefficients=data.coefficients(contrast),
            dual=solved * data.root_weights * data.trait_unit / genetic,
            line_means=data.line_means(contrast),
        )

    def h2_at(self, position: float) -> float:
        return float(expit(self._even - position))

    def components(self, name: str = "genetic") -> Components:
        """With a covariance from the curvature, and the likelihood-ratio interval of h²."""
        variances, variance = self.estimate.variances, self.position_variance
        h2, interval = self.h2_at(self.position), (self._limit(1), self._limit(-1))
        h2_se = h2 * (1 - h2) * np.sqrt(variance)
        # The variances err together through their scale, and against each other through λ.
        if h2_se > interval[1] - interval[0]:  # at or next to a boundary, curvature says nothing
            h2_se = max(interval[1] - h2, h2 - interval[0]) / Z_95
            sizes = np.array([self.kernel_variance, self.data.noise])
            by_ratio = h2_se * (variances @ sizes) / sizes * [-1, 1]
        else:
            slopes = _derivatives(np.log(self._around[1]))[0] + np.array([0, 1])
            by_ratio = variances * slopes * np.sqrt(variance)
        by_scale = variances * np.sqrt(2 / self.data.residual_df)
        errors = np.array([by_ratio, by_scale]) * [self.kernel_variance, 1]
        values = self.estimate.reported * [self.kernel_variance, 1]
        profiled = (float(h2_se), *interval)
        return Components([name, RESIDUAL], values, errors.T @ errors, 1, self.data.noise, profiled)

    def _limit(self, side: int) -> float:
        """The end of h²'s interval toward larger λ (1) or smaller λ (−1)."""
        if self.position_variance < 0.01:  # so peaked that it is a parabola
            return self.h2_at(self.position + side * Z_95 * np.sqrt(self.position_variance))
        floor, grid = self.log_likelihood - Z_95**2 / 2, self.spectrum.grid
        inside = side * np.max(side * np.append(grid[self._scan > floor], self.position))
        beyond = grid[side * grid > side * inside]
        if not beyond.size:
            return float(side < 0)

        def excess(position: float) -> float:
            return max(self._terms(np.array([position]))[0][0] - floor, -1e3)

        return self.h2_at(brentq(excess, inside, side * np.min(side * beyond), xtol=1e-3))


def _derivatives(values: np.ndarray | list[float]) -> tuple[float, float]:
    step = float(_STENCIL[2])
    return (values[2] - values[0]) / (2 * step), (values[2] - 2 * values[1] + values[0]) / step**2


@jit
def _profile(
    ratios: np.ndarray,
    logdets: np.ndarray,
    grams: np.ndarray,
    within: np.ndarray,
    within_df: int,
    residual_df: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the within-line part to `grams`, and return each log-likelihood and rss."""
    values, rss = np.empty(ratios.size), np.empty(ratios.size)
    size = len(within)
    factor = np.zeros((size, size))
    for k in range(ratios.size):
        total = logdets[k] + within_df * np.log(ratios[k])
        for i in range(size):
            for j in range(size):
                grams[k, i, j] += within[i, j] / ratios[k]
            for j in range(i + 1):  # Cholesky, which gives NaN instead of raising
                entry = grams[k, i, j]
                for m in range(j):
                    entry -= factor[i, m] * factor[j, m]
                factor[i, j] = entry / factor[j, j] if j < i else np.sqrt(entry)
            total += 2 * np.log(factor[i, i]) * (residual_df if i == size - 1 else 1)
        values[k] = -total / 2 if abs(total) < np.inf else -np.inf
        rss[k] = factor[-1, -1] ** 2
    return values, rss
