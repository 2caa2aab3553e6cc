"""The covariance of line × environment cells, without a cells × cells matrix.

V = σ²g·ZKZᵀ + σ²ge·blockdiag(Kⱼ) + σ²e·I, where Kⱼ is K among the lines of environment j. In the
eigenvectors of each Kⱼ the last two terms are a diagonal B, and with K = LLᵀ the first is σ²g·TTᵀ
for the rotated rows T of L. So V⁻¹ = B⁻¹ − σ²g·B⁻¹T·C⁻¹·TᵀB⁻¹, with C = I + σ²g·TᵀB⁻¹T, which is
lines × lines at most. Environments with the same lines and weights share all of this work.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import blas, eigh, lapack

from krmmpy.kernels.functions import checked_spread
from krmmpy.runtime import progress
from krmmpy.runtime.linalg import add_to_diagonal, cholesky, product, solve_lower
from krmmpy.runtime.memory import check_memory
from krmmpy.runtime.storable import storable
from krmmpy.solvers.line_data import LineData


@storable
@dataclass(eq=False)
class TrialCells:
    """The line × environment cells that have records, by environment and then by line."""

    line: np.ndarray
    environment: np.ndarray
    data: LineData  # one row a cell

    @classmethod
    def collapse(
        cls,
        y: np.ndarray,
        fixed: np.ndarray,
        line: np.ndarray,
        environment: np.ndarray,
        weights: np.ndarray,
    ) -> "TrialCells":
        """`line` and `environment` number those of each record, leaving no number out."""
        n_lines = line.max() + 1
        keys, cell = np.unique(environment * n_lines + line, return_inverse=True)
        return cls(keys % n_lines, keys // n_lines, LineData.collapse(y, fixed, cell, weights))

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.line.max()) + 1, int(self.environment.max()) + 1

    def alike(self) -> list[np.ndarray]:
        """For each set of environments with the same lines and weights: its cells, one row each."""
        groups: dict[tuple[bytes, bytes], list[np.ndarray]] = {}
        ends = np.cumsum(np.bincount(self.environment))
        for cells in np.split(np.arange(len(self.line)), ends[:-1]):
            key = self.line[cells].tobytes(), self.data.root_weights[cells].tobytes()
            groups.setdefault(key, []).append(cells)
        return [np.array(group) for group in groups.values()]

    def check_memory(self) -> None:
        (n, count), sizes = self.shape, [group.shape[1] for group in self.alike()]
        check_memory(
            8.0 * (7 * n**2 + sum(size * (size + 2 * n) for size in sizes)),
            f"A trial of {n} lines in {count} environments",
            "Fit fewer lines or environments, or use GBLUP with the environment as a fixed effect.",
        )


@dataclass
class _Layout:
    """The lines and weights that one or more environments have."""

    cells: np.ndarray  # environments × lines
    spectrum: np.ndarray
    vectors: np.ndarray
    loadings: np.ndarray  # T

    def turned(self, columns: np.ndarray) -> np.ndarray:
        """These cells' rows of `columns` in the eigenvectors: environments × lines × columns."""
        return _each(self.vectors.T, columns[self.cells])


class CellCovariance:
    """The main effect's kernel and, given several environments, the interaction's."""

    def __init__(self, kernel: np.ndarray, cells: TrialCells) -> None:
        self.cells, self.spreads = cells, [checked_spread(kernel)] * min(cells.shape[1], 2)
        root, whole = _root(kernel), cache(lambda: _eigen(kernel))
        self.layouts, groups = list[_Layout](), cells.alike()
        with progress.task("Decomposing environments", len(groups)) as advance:
            for group in groups:
                lines, roots = cells.line[group[0]], cells.data.root_weights[group[0], None]
                if len(lines) == len(kernel) and np.ptp(roots) == 0:
                    values, basis = whole()[0] * roots[0] ** 2, whole()[1]
                else:
                    values, basis = _eigen(kernel[np.ix_(lines, lines)] * roots * roots.T)
                loadings = product(basis.T, root[lines] * roots)
                self.layouts.append(_Layout(group, values, basis, loadings))
                advance(1)

    def factorise(self, variances: np.ndarray) -> "CellFactor | None":
        main, interaction = variances[0], variances[1:-1].sum()
        diagonals = [interaction * a.spectrum[:, None] + variances[-1] for a in self.layouts]
        core = np.zeros((self.layouts[0].loadings.shape[1],) * 2, order="F")
        for layout, diagonal in zip(self.layouts, diagonals, strict=True):
            scaled = layout.loadings * np.sqrt(main * len(layout.cells) / diagonal)
            blas.dsyrk(1, scaled, 1, core, trans=True, lower=True, overwrite_c=True)
        lower = cholesky(add_to_diagonal(core, 1).T)
        return None if lower is None else CellFactor(self, variances, diagonals, lower)

    def times(self, columns: np.ndarray) -> list[np.ndarray]:
        main, interaction = np.empty_like(columns), np.empty_like(columns)
        turned = [(layout, layout.turned(columns)) for layout in self.layouts]
        pooled = np.sum(
            [product(layout.loadings.T, part.sum(axis=0)) for layout, part in turned], axis=0
        )
        for layout, part in turned:
            main[layout.cells] = product(layout.vectors, product(layout.loadings, pooled))
            interaction[layout.cells] = _each(layout.vectors, layout.spectrum[:, None] * part)
        return [main, interaction][: len(self.spreads)]


class CellFactor:
    """V at one set of variances: each layout's diagonal of B, and the Cholesky factor of C."""

    def __init__(
        self,
        covariance: CellCovariance,
        variances: np.ndarray,
        diagonals: list[np.ndarray],
        lower: np.ndarray,
    ) -> None:
        self._cells, self._variances, self._lower = covariance.cells, variances, lower
        self._parts = list(zip(covariance.layouts, diagonals, strict=True))
        self.logdet = 2 * float(np.log(lower.diagonal()).sum())
        self.logdet += sum(len(a.cells) * float(np.log(b).sum()) for a, b in self._parts)

    def solve(self, columns: np.ndarray) -> np.ndarray:
        turned = [(a, b, a.turned(columns)) for a, b in self._parts]
        pooled = np.sum(
            [product(a.loadings.T, part.sum(axis=0) / b) for a, b, part in turned], axis=0
        )
        main = self._variances[0] * solve_lower(self._lower, solve_lower(self._lower, pooled), True)
        solved = np.empty_like(columns)
        for layout, diagonal, part in turned:
            rest = (part - product(layout.loadings, main)) / diagonal
            solved[layout.cells] = _each(layout.vectors, rest)
        return solved

    def traces(self) -> list[float]:
        totals = np.zeros(3)
        for layout, diagonal in self._parts:
            half = solve_lower(self._lower, layout.loadings.T)
            main = np.einsum("ij,ij->j", half, half) / diagonal[:, 0]
            inverse = (1 - self._variances[0] * main) / diagonal[:, 0]
            parts = [main.sum(), inverse @ layout.spectrum, inverse.sum()]
            totals += len(layout.cells) * np.array(parts)
        return [*totals[: len(self._variances) - 1], totals[-1]]

    def explained(self, covariances: np.ndarray) -> np.ndarray:
        """Var(ĝ) overall and in each environment, for lines × training lines entries of K.

        An environment's value covaries with the cells by σ²g·c + σ²ge·cⱼ, where c is a line's
        kernel with every cell, and cⱼ is 0 outside environment j. Each form c·P·c in them is
        the form in B⁻¹, less the squares that the main effect and the fixed effects take up.
        """
        cells, data = self._cells, self._cells.data
        main, interaction = self._variances[0], self._variances[1:-1].sum()
        fixed = self.solve(data.between[:, :-1])
        gram = data.between[:, :-1].T @ fixed + data.within[:-1, :-1] / self._variances[-1]
        fixed = solve_lower(np.linalg.cholesky(gram), fixed.T)
        forms = {}
        for layout, diagonal in self._parts:
            first = layout.cells[0]
            weighted = (covariances[:, cells.line[first]] * data.root_weights[first]).T
            turned = product(layout.vectors.T, weighted)
            whole = (turned**2 / diagonal).sum(axis=0)
            shared = solve_lower(self._lower, product(layout.loadings.T, turned / diagonal))
            for own in layout.cells:
                taken = np.vstack([np.sqrt(main) * shared, product(fixed[:, own], weighted)])
                forms[cells.environment[own[0]]] = whole, taken
        wholes, takens = zip(*(forms[j] for j in range(len(forms))), strict=True)
        whole, taken = main**2 * sum(wholes), main * sum(takens)
        rows = [whole - (taken**2).sum(axis=0)]
        for own_whole, own_taken in zip(wholes, takens, strict=True):
            gained = interaction * (2 * main + interaction) * own_whole
            rows.append(whole + gained - ((taken + interaction * own_taken) ** 2).sum(axis=0))
        return np.array(rows)

    def held_out_residuals(self, solved: np.ndarray) -> np.ndarray:
        """Each cell's residual when all of its line's cells are left out, from V⁻¹·residuals."""
        line = self._cells.line
        own, halves = np.empty(len(line)), list[np.ndarray]()
        source = np.empty((len(line), 2), int)  # each cell's layout, and its row there
        for k, (layout, diagonal) in enumerate(self._parts):
            own[layout.cells] = layout.vectors**2 @ (1 / diagonal[:, 0])
            halves.append(
                layout.vectors @ solve_lower(self._lower, (layout.loadings / diagonal).T).T
            )
            source[layout.cells, 0], source[layout.cells, 1] = k, np.arange(len(diagonal))
        residuals = np.empty(len(line))
        for cells in np.split(np.argsort(line), np.cumsum(np.bincount(line))[:-1]):
            half = np.array([halves[k][row] for k, row in source[cells]])
            precision = np.diag(own[cells]) - self._variances[0] * half @ half.T
            residuals[cells] = np.linalg.solve(precision, solved[cells])
        return residuals


def _each(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """matrix · each of a stack of matrices."""
    return np.array(np.hsplit(product(matrix, np.hstack(list(stack))), len(stack)))


def _root(kernel: np.ndarray) -> np.ndarray:
    """L with K = LLᵀ, and as many columns as K's rank."""
    factor, pivots, rank, _ = lapack.dpstrf(kernel.T, lower=True)
    root, diagonal = np.tril(factor[:, :rank])[np.argsort(pivots)], kernel.diagonal()
    if np.abs(np.einsum("ij,ij->i", root, root) - diagonal).max() < 1e-9 * diagonal.max():
        return root
    spectrum, vectors = _eigen(kernel)  # a rounded kernel is indefinite, which Cholesky magnifies
    kept = spectrum > 1e-13 * spectrum[-1]
    return vectors[:, kept] * np.sqrt(spectrum[kept])


def _eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigh(matrix, driver="evd", check_finite=False)
    return values.clip(0), vectors
