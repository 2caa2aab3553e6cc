"""Patterns of missing calls that groups of lines share, as directions for a background.

A missing call is coded as the marker's mean. Where a whole family lacks a marker, as when it does
not segregate there, that error is the same for all its lines, and the errors add up to a family
mean that no marker effect can fit. Left alone, it passes for epistasis. Calls that are missing at
random have no such pattern, and give no directions.
"""

from dataclasses import dataclass

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.krylov import BlockLanczos
from krmmpy.samplers.netsparse.draws import GapDraws
from krmmpy.samplers.netsparse.inputs import Inputs
from krmmpy.samplers.netsparse.loops import Generator

BLOCK, STEPS = 32, 6  # of the search, which finds up to about half of their product


@dataclass
class GapPatterns:
    coding: Coding  # of the indicators of missing calls
    loadings: np.ndarray  # markers × directions
    directions: Inputs
    eigenvalues: np.ndarray

    @classmethod
    def of(cls, rng: Generator, dosages: Dosages, weights: np.ndarray) -> "GapPatterns | None":
        """`weights` are padded."""
        if dosages.summary.call_rate.min() == 1:
            return None
        gaps, n = dosages.gaps(), dosages.shape[0]
        design, root = Design(gaps, Coding.additive(gaps)), np.sqrt(weights[:n, None])
        if not (used := design.coding.used).any():
            return None

        def loadings(values: np.ndarray) -> np.ndarray:
            sums = design.project(root * values)
            return sums - sums[used].mean(axis=0)  # a low call rate alone must not count

        start = rng.standard_normal((n, BLOCK), np.float32)
        lanczos = BlockLanczos(lambda values: root * (design @ loadings(values)), start)
        for _ in range(STEPS):
            lanczos.step()
        values, rotation = lanczos.ritz()
        # Random gaps leave no eigenvalue much above twice this sum.
        noise = (weights[:n] * design.squared_norms()).max() + n * gaps.summary.variance.max()
        if not (kept := values > 3 * noise).any():
            return None
        found = loadings(lanczos.expand(rotation[:, kept])) / values[kept]
        directions = Inputs.of_rows((design @ found).T, weights)
        return cls(design.coding, found, directions, n * values[kept] / values[kept].sum())

    def draws(self, mean: np.ndarray, effects: np.ndarray) -> GapDraws:
        loadings = self.loadings[self.coding.used]
        return GapDraws.of(self.coding, loadings @ mean, (loadings @ effects).T, np.int8)
