"""Named kernels between any lines and a fixed set of reference lines."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs, SelfPairs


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

    @property
    def names(self) -> list[str]:
        return list(self.kernels)

    def among(self, pairs: Pairs | None = None) -> dict[str, np.ndarray]:
        """New matrices among the reference lines. `pairs` may hold work already done on them."""
        pairs = pairs or Pairs(self.coding, self.lines)
        matrices = self._evaluate(pairs)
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
        for name, matrix in self._evaluate(pairs).items():
            own = self.kernels[name](selves) if diagonal else None
            if name in self.means:
                _centre(matrix, means := matrix.mean(axis=1), self.means[name])
                own = None if own is None else own - 2 * means + self.means[name].mean()
            result[name] = matrix, own
        return result

    def times(self, lines: Dosages, dual: np.ndarray) -> list[np.ndarray]:
        """Each matrix of `against` × dual. A linear kernel needs no matrix for this."""
        nonlinear = {name: k for name, k in self.kernels.items() if k.kind != "linear"}
        matrices = replace(self, kernels=nonlinear).against(lines, False)

        def by_markers(coding: Coding) -> np.ndarray:
            return Design(lines, coding) @ Design(self.lines, coding).project(dual)

        return [
            matrices[name][0] @ dual if name in matrices else by_markers(k.coding or self.coding)
            for name, k in self.kernels.items()
        ]

    def positions(self, lines: Dosages) -> np.ndarray:
        """Which reference line each line is, or -1."""
        prints = lines.fingerprints_under(self.lines.fingerprint_key)
        return np.array([self._rows.get(each, -1) for each in prints.tolist()])

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {key: row for row, key in enumerate(self.lines.fingerprints().tolist())}

    def _evaluate(self, pairs: Pairs) -> dict[str, np.ndarray]:
        # Linear kernels come last, to copy the products that another kernel has left in `pairs`.
        order = sorted(self.kernels, key=lambda name: self.kernels[name].kind == "linear")
        matrices = {name: self.kernels[name](pairs) for name in order}
        return {name: matrices[name] for name in self.kernels}


def _centre(matrix: np.ndarray, row_means: np.ndarray, reference_means: np.ndarray) -> None:
    matrix -= row_means[:, None]
    matrix -= reference_means - reference_means.mean()


class KernelRows:
    """Some lines' rows of kernels, at the training columns. A subclass may compute them late."""

    def __init__(
        self, matrices: dict[str, np.ndarray], diagonals: dict[str, np.ndarray], columns: np.ndarray
    ) -> None:
        self.matrices = matrices
        self.diagonals = diagonals  # NaN where the line has no column of its own
        self.columns = columns  # that column, or -1


class SuppliedBasis:
    """Kernels that keep their own base population, so none is centred.

    The user gave them, unless a subclass computes them from a pedigree or from parents.
    """

    def __init__(self, matrices: dict[str, np.ndarray]) -> None:
        self.matrices = matrices

    @property
    def names(self) -> list[str]:
        return list(self.matrices)

    def among(self) -> dict[str, np.ndarray]:
        return {name: np.array(matrix, order="C") for name, matrix in self.matrices.items()}

    def against(
        self, rows: KernelRows, diagonal: bool
    ) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        return {
            name: (np.array(rows.matrices[name], order="C"), rows.diagonals[name])
            for name in self.names
        }

    def times(self, rows: KernelRows, dual: np.ndarray) -> list[np.ndarray]:
        return [rows.matrices[name] @ dual for name in self.names]
