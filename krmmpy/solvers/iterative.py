"""REML without the lines × lines matrix, by stochastic Lanczos quadrature.

One block Krylov run, started from [X y] and random probes z, serves every λ. It gives
[X y]ᵀH⁻¹[X y] to any accuracy, and log|H| as the mean of zᵀ·log(H)·z. Probes are added until
their own error in h² is small.
"""

import numpy as np

from krmmpy.kernels.features import Features
from krmmpy.kernels.krylov import BlockLanczos
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import threads_to_loops
from krmmpy.runtime.errors import note
from krmmpy.solvers.line_data import LineData, residual_contrast
from krmmpy.solvers.profile import Profile

H2_ERROR = 0.003  # the standard deviation that the probes may add to h²
MOST_STEPS = 150
# The mixed-model equations are solved to this residual, relative to their right-hand side.
_RESIDUAL = 2e-3
_MOST_PROBES = 1024
# One pass over the markers multiplies this many vectors.
_LANES = 16


class KrylovSpace:
    """The `Spectrum` of K = F·Fᵀ + rest, as far as a Krylov run has found it."""

    grid = np.concatenate([np.arange(-7.0, 10), [14, 21]])  # smaller λ would not converge

    def __init__(self, features: Features, data: LineData, trace: float, probes: int) -> None:
        n, self._width = data.between.shape
        self.probes = probes + -(probes + self._width) % _LANES
        self._mean_eigenvalue = trace / n
        roots = data.root_weights[:, None].astype(np.float32)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (n, self.probes))
        if self.probes >= n:  # one probe a line costs no more, and gives log|H| exactly
            signs = np.sqrt(n) * np.eye(n)
        rest = features.rest[:, None].astype(np.float32) * roots**2
        self.lanczos = BlockLanczos(
            lambda block: roots * (features @ features.project(roots * block)) + rest * block,
            np.hstack([data.between, signs]),
        )

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.lanczos.step()
        self.values, self.rotation = self.lanczos.ritz()
        start = self.rotation[: len(self.lanczos.start)].T @ self.lanczos.start
        self._columns, self._masses = start[:, : self._width], start[:, self._width :].T ** 2
        # The known trace of K is a control variate for each probe's spectral measure.
        pooled = self._masses.mean(axis=0)
        centred = self.values - np.average(self.values, weights=pooled)
        excess = self._masses @ (self.values - self._mean_eigenvalue)
        self._masses -= np.outer(excess, pooled * centred) / max(pooled @ centred**2, 1e-300)

    def evaluate(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = self.values + ratios[:, None]
        grams = np.array([self._columns.T / row @ self._columns for row in shifted])
        masses = self._masses.mean(axis=0)
        logdets = np.log(shifted / ratios[:, None]) @ masses
        return logdets + round(masses.sum()) * np.log(ratios), grams

    def coordinates(self, ratio: float, contrast: np.ndarray) -> np.ndarray:
        return self.rotation / (self.values + ratio) @ (self._columns @ contrast)

    def solve(self, ratio: float, contrast: np.ndarray) -> np.ndarray:
        return self.lanczos.expand(self.coordinates(ratio, contrast)).astype(float)

    def residual(self, profile: Profile) -> float:
        contrast = residual_contrast(profile.gram)
        left = self.lanczos.residual_norm(self.coordinates(profile.ratio, contrast))
        return left / float(np.linalg.norm(self._columns @ contrast))

    def h2_error(self, profile: Profile) -> float:
        """The standard deviation of h² over other draws of the probes."""
        if self.probes >= len(profile.data.between):
            return 0.0
        if not np.isfinite(profile.position_variance):  # each probe is as noisy as the data
            return profile.components().h2_precision()[0] / np.sqrt(self.probes)
        slopes = self._masses @ (profile.ratio / (self.values + profile.ratio)) / 2
        shift = slopes.std(ddof=1) / np.sqrt(self.probes) * profile.position_variance
        h2 = profile.h2_at(profile.position)
        return float(h2 * (1 - h2) * shift)


def profile_features(
    features: Features, data: LineData, diagonal: np.ndarray, penalised: bool
) -> tuple[Profile, KrylovSpace]:
    """Maximise the likelihood under the features' kernel, whose diagonal is given."""
    n, trace = len(diagonal), float(diagonal @ data.root_weights**2)
    mean = np.sum(features.project(np.full(n, 1 / n)) ** 2) + features.rest.mean() / n
    kernel_variance = float(diagonal.mean() - mean)
    probes = int(np.clip(200_000 // n, 10, 100))
    while True:
        space = KrylovSpace(features, data, trace, probes)
        profile = _converge(space, data, kernel_variance, penalised)
        excess = space.h2_error(profile) / H2_ERROR
        if excess <= 1 or probes == _MOST_PROBES:
            return profile, space
        probes = min(int(1.3 * space.probes * excess**2), _MOST_PROBES)


def _converge(
    space: KrylovSpace, data: LineData, kernel_variance: float, penalised: bool
) -> Profile:
    steps, stride = 0, 4
    with progress.task("Solving iteratively") as advance, threads_to_loops():
        while steps < MOST_STEPS:
            space.advance(stride)
            advance(stride)
            steps += stride
            profile = Profile(space, data, kernel_variance, penalised)
            if space.residual(profile) < _RESIDUAL:
                return profile
            stride = max(2, steps // 8)  # each look costs an eigendecomposition that grows
    note(f"The iterative solver stopped after {steps} steps, short of its usual accuracy.")
    return profile
