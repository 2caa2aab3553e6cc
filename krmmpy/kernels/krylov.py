"""Block Lanczos: a small matrix that stands for a large kernel known only by its products."""

from collections.abc import Callable

import numpy as np


class BlockLanczos:
    """Grows an orthonormal float32 basis Q of span(B, K·B, K²·B, …), and T = Qᵀ·K·Q."""

    def __init__(self, multiply: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> None:
        self._multiply = multiply
        self._blocks: list[np.ndarray] = []
        self._projected = np.zeros((0, 0))
        norms = np.linalg.norm(start, axis=0)
        self._next, loadings = _orthonormal(start / np.where(norms > 0, norms, 1), 1.0)
        self.start = loadings * norms  # B in the first block's coordinates
        self._coupling = np.zeros((0, 0))  # what K·(the last block) has outside the basis

    @property
    def exhausted(self) -> bool:
        return self._next.shape[1] == 0

    def step(self) -> None:
        if self.exhausted:
            return
        self._blocks.append(self._next)
        image = self._multiply(self._next)
        size = float(np.linalg.norm(image, axis=0).max())
        width, used = image.shape[1], len(self._projected)
        self._projected = np.pad(self._projected, (0, width))
        recent = np.vstack(self._remove(image, self._blocks[-2:]))
        self._projected[used:, -len(recent) :] = recent.T  # the lower triangle is enough
        self._remove(image, self._blocks)  # rounding would otherwise bring old directions back
        self._next, self._coupling = _orthonormal(image, size)

    @staticmethod
    def _remove(image: np.ndarray, blocks: list[np.ndarray]) -> list[np.ndarray]:
        overlaps = []
        for block in blocks:
            overlaps.append(block.T @ image)
            image -= block @ overlaps[-1]
        return overlaps

    def ritz(self) -> tuple[np.ndarray, np.ndarray]:
        """T's eigenvalues, ascending, and eigenvectors."""
        values, rotation = np.linalg.eigh(self._projected)
        return values.clip(0), rotation

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        """Q · coordinates."""
        edges = np.cumsum([block.shape[1] for block in self._blocks[:-1]], dtype=int)
        parts = np.split(coordinates.astype(np.float32), edges)
        return np.asarray(
            sum(block @ part for block, part in zip(self._blocks, parts, strict=True))
        )

    def residual_norm(self, coordinates: np.ndarray) -> float:
        """The length of the part of K·Q·coordinates that lies outside the basis."""
        return float(np.linalg.norm(self._coupling @ coordinates[-self._coupling.shape[1] :]))


def _orthonormal(block: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """block = basis · loadings, without directions that are rounding error beside `size`."""
    block = block.astype(float)
    values, vectors = np.linalg.eigh(block.T @ block)
    kept = values > (1e-5 * size) ** 2
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return (block @ (vectors / lengths)).astype(np.float32), (vectors * lengths).T
