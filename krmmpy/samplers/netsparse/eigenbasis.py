"""A kernel of markers as independent directions among the training lines, and back to new lines.

With line weights W, the directions U have UᵀWU = I, and the kernel is U·diag(λ)·Uᵀ. Each direction
is a combination of the kernel's columns at the landmark lines, U = K·T, so effects c on U predict a
new line x as k(x)·T·c. Up to `LANDMARKS` lines, all are landmarks and the kernel is exact. Beyond,
it is Nyström's approximation, and time and memory grow only in proportion to the lines.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.basis import MarkerBasis
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.linalg import add_to_diagonal
from krmmpy.runtime.memory import check_memory
from krmmpy.samplers.netsparse.draws import PairwiseDraws, random_pairwise
from krmmpy.samplers.netsparse.inputs import Inputs
from krmmpy.samplers.netsparse.loops import Generator

LANDMARKS = 2000
NEGLIGIBLE = 1e-3  # an eigenvalue, where the mean is 1, that explains too little to keep


@dataclass
class Eigenbasis:
    """The kernel is divided by `unit`, which gives the training lines a variance of about 1."""

    kernel: MarkerBasis
    unit: float
    directions: Inputs
    eigenvalues: np.ndarray
    to_dual: np.ndarray  # T, landmarks × directions
    centre: np.ndarray  # the mean of k(x) over the training lines

    @classmethod
    def additive_and_pairwise(
        cls, rng: Generator, dosages: Dosages, weights: np.ndarray
    ) -> list["Eigenbasis"]:
        """`weights` are padded."""
        n, coding, landmarks = dosages.shape[0], Coding.additive(dosages), dosages
        needed = (17.0 * n + 60 * min(n, LANDMARKS)) * min(n, LANDMARKS)
        check_memory(needed, f"NetSparse on {n} lines", "Use GBLUP.")
        if n > LANDMARKS:
            landmarks = dosages.take_lines(np.sort(rng.permutation(n)[:LANDMARKS]))
        pairs, bases = Pairs(coding, landmarks, dtype=np.float32), []
        with progress.task("Decomposing the kernels", 2) as advance:
            for kind in ("linear", "epistatic"):
                kernel = MarkerBasis(landmarks, coding, {kind: Kernel(kind)})
                bases.append(cls._of(kernel, kernel.among(pairs)[kind], dosages, weights))
                advance(1)
        return bases

    @classmethod
    def _of(
        cls, kernel: MarkerBasis, among: np.ndarray, dosages: Dosages, weights: np.ndarray
    ) -> "Eigenbasis":
        n, unit = dosages.shape[0], float(among.diagonal().mean())
        if not unit > 1e-9:  # as when two equally common genotypes are all that there is
            unit, among = 1.0, 0 * among
        among /= unit
        if n == len(among):
            columns, root = among.astype(np.float32), np.sqrt(weights[:n, None])
            eigenvalues, vectors = _leading(root * columns * root.T)
            to_dual = root * vectors / eigenvalues
        else:
            columns, squares = np.empty((n, len(among)), np.float32), np.zeros_like(among)
            for batch in spans(n, 2048):
                ((block, _),) = kernel.against(dosages.take_lines(batch), False).values()
                columns[batch] = block = block / unit
                block *= np.sqrt(weights[batch, None])
                squares += block.T @ block
            eigenvalues, vectors = _leading(squares, add_to_diagonal(among, 1e-6))
            to_dual = (vectors / np.sqrt(eigenvalues)).astype(np.float32)
        directions = Inputs.of_rows(to_dual.T @ columns.T, weights)
        centre = columns.mean(axis=0, dtype=float)
        return cls(kernel, unit, directions, eigenvalues.astype(float), to_dual, centre)

    def _duals(self, mean: np.ndarray, effects: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Landmarks × (the mean, then each draw), for Matheron's rule.

        The training lines say nothing of what lies outside their span. So a draw for new lines is
        a function f from the prior, plus k(x)·dual, which replaces f's part within that span.
        `prior` holds f at the landmarks, and `effects` the posterior draws, a column for each.
        """
        within = self.eigenvalues[:, None] * (self.to_dual.T @ prior)
        return self.to_dual @ np.column_stack([mean, effects - within]) / self.unit

    def marker_effects(
        self, rng: Generator, mean: np.ndarray, effects: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        """For the additive kernel: markers × (the mean, then each draw), on centred dosages."""
        design = Design(self.kernel.lines, self.kernel.coding)
        prior = rng.standard_normal((design.shape[1], len(scales))) * scales / np.sqrt(self.unit)
        found = design.project(self._duals(mean, effects, design @ prior))
        found[:, 1:] += prior
        return found

    def pairwise_draws(
        self, rng: Generator, mean: np.ndarray, effects: np.ndarray, scales: np.ndarray
    ) -> PairwiseDraws:
        design, scales = Design(self.kernel.lines, self.kernel.coding), scales / np.sqrt(self.unit)
        signs = rng.integers(0, 256, (design.shape[1], -(-len(scales) // 4)), np.uint8)
        prior = random_pairwise(design, signs, scales)
        level = np.r_[0, prior.mean(axis=0)]
        duals = self._duals(mean, effects, prior - level[1:]).astype(np.float32)
        offsets = level + self.unit * self.centre @ duals
        return PairwiseDraws(self.kernel, duals, signs, scales, offsets)


def _leading(matrix: np.ndarray, metric: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    driver = "evd" if metric is None else "gvd"
    values, vectors = scipy.linalg.eigh(matrix, metric, overwrite_a=True, driver=driver)
    return values[values > NEGLIGIBLE], vectors[:, values > NEGLIGIBLE]
