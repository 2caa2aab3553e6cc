"""Named kernels between any lines and a fixed set of reference lines."""

from dataclasses import dataclass, field

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding
from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs, SelfPairs
from krmmpy.runtime.storable import storable


@storable
@dataclass(eq=False)
class MarkerBasis:
    """Kernels of markers, each centred so that genetic values are deviations from the mean of the
    reference lines. A non-linear kernel otherwise holds a large constant, which cannot be told
    from the intercept and would swamp every standard error.
    """

    lines: Dosages
    coding: Coding
    kernels: dict[str, Kernel]
    means: dict[str, np.ndarray] = field(default_factory=dict)  # by reference line; set by `among`

    def among(self, pairs: Pairs | None = None) -> dict[str, np.ndarray]:
        """New matrices among the reference lines. `pairs` may hold work already done on them."""
        pairs = pairs or Pairs(self.coding, self.lines)
        matrices = {name: kernel(pairs) for name, kernel in self.kernels.items()}
        for name, matrix in matrices.items():
            if self.kernels[name].kind != "linear":
                self.means[name] = means = matrix.mean(axis=1)
                _centre(matrix, means, means)
        return matrices

    def against(
        self, lines: Dosages, diagonal: bool
    ) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        """Each kernel's lines × reference matrix and, if asked, the lines' own variances."""
        pairs, selves = Pairs(self.coding, lines, self.lines), SelfPairs(self.coding, lines)
        result = {}
        for name, kernel in self.kernels.items():
            matrix, own = kernel(pairs), kernel(selves) if diagonal else None
            if name in self.means:
                _centre(matrix, means := matrix.mean(axis=1), self.means[name])
                own = None if own is None else own - 2 * means + self.means[name].mean()
            result[name] = matrix, own
        return result


def _centre(matrix: np.ndarray, row_means: np.ndarray, reference_means: np.ndarray) -> None:
    matrix -= row_means[:, None]
    matrix -= reference_means - reference_means.mean()


@dataclass
class KernelRows:
    """Some lines' rows of supplied kernels, at the training columns."""

    matrices: dict[str, np.ndarray]
    diagonals: dict[str, np.ndarray]  # NaN where the line has no column of its own


@storable
@dataclass(eq=False)
class SuppliedBasis:
    """Kernels that the user gave. They keep their own base population, so none is centred."""

    matrices: dict[str, np.ndarray]

    def among(self) -> dict[str, np.ndarray]:
        return {name: np.array(matrix, order="C") for name, matrix in self.matrices.items()}

    def against(
        self, rows: KernelRows, diagonal: bool
    ) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        return {
            name: (np.array(rows.matrices[name]), rows.diagonals[name]) for name in self.matrices
        }
