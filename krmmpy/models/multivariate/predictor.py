"""Predicting lines in every slot, with the covariances of their errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.basis import KernelRows, MarkerBasis
from krmmpy.kernels.coding import Design
from krmmpy.models.base import Batch
from krmmpy.models.mixed.dense import Basis
from krmmpy.models.multivariate.estimation_error import with_overall
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.linalg import Matrix, definite_factor, dense, product, solve_lower, squared_rows
from krmmpy.solvers.multivariate.balanced import BalancedInverse
from krmmpy.solvers.multivariate.cells import Cells, Inverse
from krmmpy.solvers.multivariate.data import invert_blocks, pairs_within
from krmmpy.solvers.multivariate.equations import SlotEquations
from krmmpy.solvers.multivariate.methods import invert
from krmmpy.solvers.multivariate.structures import Parts


@dataclass(eq=False)
class SlotPredictor:
    """Its targets are the slots, after the mean of their common factors if there is an `overall`.

    Unless it is `exact`, errors are found as if all other lines had average records.
    """

    basis: Basis
    loadings: list[np.ndarray]  # of each kernel's term, and of the line term if there is one
    specific: list[np.ndarray]
    overall: bool
    exact: bool
    cell_line: np.ndarray  # the cells, ordered as in `Cells`
    cell_slot: np.ndarray
    dual: np.ndarray
    cell_means: np.ndarray  # net of the other effects
    noise: np.ndarray  # by pair of cells
    line_noise: np.ndarray | None  # among the slots, if all lines have the same
    design: Matrix  # as in `MeanErrors`
    information: Matrix
    dual_errors: np.ndarray | None = None  # see `estimation_error`

    def __post_init__(self) -> None:
        self._shape = int(self.cell_line.max()) + 1, len(self.specific[0])
        keys = np.ravel_multi_index((self.cell_slot, self.cell_line), self._shape[::-1])
        if (np.diff(keys) <= 0).any() or keys.shape != self.dual.shape:
            raise ValueError("The cells are out of order.")
        self._parts = list(map(Parts, self.loadings, self.specific))

    @classmethod
    def of(cls, basis: Basis, equations: SlotEquations, overall: bool) -> "SlotPredictor":
        model, (means, design, information) = equations.model, equations.of_cells()
        parts, cells = equations.parts[: model.n_line_terms], model.data.cells
        return cls(
            basis,
            [part.loadings for part in parts],
            [part.specific for part in parts],
            overall,
            model.groups is None,
            cells.line,
            cells.slot,
            np.bincount(model.data.cell, equations.solved),
            means,
            equations.reduction.noise,
            equations.line_noise,
            design,
            sparse.csr_array(information),
        )

    @property
    def batch_size(self) -> int:
        (lines, slots), factors = self._shape, sum(part.shape[1] for part in self.loadings)
        return max(2**24 // (slots * (lines * (factors + 1) + slots)), 128)

    @cached_property
    def covariances(self) -> list[np.ndarray]:
        """Among the targets, for each kernel."""
        genetic = self._parts[: len(self.basis.names)]
        return [with_overall(parts) if self.overall else parts.matrix for parts in genetic]

    @property
    def _targets(self) -> list[np.ndarray]:
        """The rows of those that are the slots'."""
        return [matrix[int(self.overall) :] for matrix in self.covariances]

    def padded(self, values: np.ndarray) -> np.ndarray:
        return sparse.coo_array((values, (self.cell_line, self.cell_slot)), self._shape).toarray()

    @cached_property
    def marker_effects(self) -> np.ndarray | None:
        """Markers × targets, of the additive kernel."""
        if not isinstance(self.basis, MarkerBasis) or "additive" not in self.basis.kernels:
            return None
        duals = self.padded(self.dual) @ self._targets[0]
        return Design(self.basis.lines, self.basis.coding).project(duals)

    def effect_variances(self, markers: np.ndarray, target: int = 0) -> np.ndarray:
        """Var(â) of one target, for rows of additive codes over the training lines."""
        rows = markers, *[np.zeros_like(markers)] * (len(self.covariances) - 1)
        wanted = [C[:, [target]] for C in self._targets]
        return (self._inverse.explained(rows, wanted) - self._taken(rows, wanted)).ravel()

    def evaluate(self, lines: Batch, uncertainty: bool) -> GeneticValues:
        """Line by line, a row for each target."""
        return self.with_errors(lines)[0] if uncertainty else self._values(lines)

    def _values(self, lines: Batch) -> GeneticValues:
        if self.marker_effects is not None and len(self.covariances) == 1:
            assert isinstance(self.basis, MarkerBasis) and isinstance(lines, Dosages)
            return GeneticValues((Design(lines, self.basis.coding) @ self.marker_effects).ravel())
        images = self.basis.times(lines, self.padded(self.dual))  # type: ignore[arg-type]
        parts = [(image @ C).ravel() for image, C in zip(images, self._targets, strict=True)]
        return GeneticValues(np.sum(parts, axis=0)).in_parts(self.basis.names, parts)

    def with_errors(self, lines: Batch) -> tuple[GeneticValues, np.ndarray, np.ndarray]:
        """Also each line's covariances among the targets: of its values, and of their errors."""
        rows, diagonals = zip(*self.basis.against(lines, True).values(), strict=True)  # type: ignore[arg-type]
        prior = np.tensordot(np.transpose(diagonals), self.covariances, 1)
        errors = prior - self._inverse.explained(rows, self._targets)
        if self.exact:
            errors += self._taken(rows, self._targets)
        else:
            own = lines.columns if isinstance(lines, KernelRows) else self.basis.positions(lines)  # type: ignore[union-attr]
            change = self._information[own[own >= 0]] - self._information.mean(axis=0)
            errors[own >= 0] = _informed(errors[own >= 0], change)
        values, sizes = self._values(lines), np.einsum("...tt->...t", [prior, prior - errors])
        if self.dual_errors is not None:  # the squared correlation of ĝ + noise with g
            noise = np.transpose([squared_rows(product(rows[0], e)) for e in self.dual_errors])
            sizes[1] *= sizes[1] / (sizes[1] + noise).clip(1e-300)
        found = GeneticValues.from_variances(values.value, *sizes.reshape(2, -1))
        return replace(found, columns=values.columns), prior, errors

    @cached_property
    def _pairs(self) -> np.ndarray:
        correlated = len(self.noise) > len(self.dual)
        return pairs_within(self.cell_line if correlated else np.arange(len(self.dual)))

    @cached_property
    def _inverse(self) -> Inverse:
        kernels, (lines, slots) = list(self.basis.among().values()), self._shape
        if len(kernels[0]) != lines:
            raise ValueError("The cells do not fit the kernel.")
        if self.exact:
            cells = Cells(self.cell_line, self.cell_slot, slots, kernels, self._pairs)
            return invert(cells, self._parts, self.noise, self.line_noise)
        slot, line = np.divmod(np.arange(lines * slots), lines)
        average = self._information.mean(axis=0)[-slots:, -slots:]
        complete = Cells(line, slot, slots, kernels, self._pairs)
        return BalancedInverse(complete, self._parts[:1], np.linalg.inv(average))

    @cached_property
    def _half(self) -> np.ndarray:
        """The H for which P = V⁻¹ − H·Hᵀ."""
        design = dense(self.design)
        solved = self._inverse.solve(design)
        root = definite_factor(product(design.T, solved) + dense(self.information))
        return solve_lower(root, solved.T).T

    def _taken(self, rows: tuple[np.ndarray, ...], targets: list[np.ndarray]) -> np.ndarray:
        """What not knowing the other effects adds to the errors."""
        taken = 0.0
        for K, C in zip(rows, targets, strict=True):
            slots = self._inverse.cells.spans
            sums = [product(K[:, self.cell_line[span]], self._half[span]) for span in slots]
            taken = taken + C.T @ np.stack(sums, axis=1)
        return taken @ np.swapaxes(taken, 1, 2)

    @cached_property
    def _information(self) -> np.ndarray:
        """For each training line, the precision of its own records about its targets."""
        own = sum((part.matrix for part in self._parts[len(self.covariances) :]), 0.0)
        there = self.padded(np.ones(len(self.dual)))
        blocks = own * there[:, None] * there[:, :, None]
        blocks[self.cell_line[self._pairs[0]], *self.cell_slot[self._pairs]] += self.noise
        return np.pad(invert_blocks(blocks)[0], [(0, 0), *[(int(self.overall), 0)] * 2])

    @cached_property
    def held_out_values(self) -> np.ndarray:
        """Training lines × slots, each without all of its records. They had added E·dual."""
        kernels, duals = self._inverse.cells.kernels, self.padded(self.dual)
        matrices, slots = [part.matrix for part in self._parts[: len(kernels)]], self._shape[1]
        values = np.sum([product(K, duals) @ S for K, S in zip(kernels, matrices, strict=True)], 0)
        information = self._information[:, -slots:, -slots:]
        for batch in spans(len(duals), self.batch_size):
            errors = np.tensordot(np.transpose([K.diagonal()[batch] for K in kernels]), matrices, 1)
            errors -= self._inverse.explained([K[batch] for K in kernels], matrices)
            own = information[batch] if self.exact else information.mean(axis=0)
            values[batch] -= np.einsum("lst,lt->ls", _informed(errors, -own), duals[batch])
        return values

    def by_line(self, values: np.ndarray) -> np.ndarray:
        """Each line's mean of its cells' values, weighted by their precision, in a trial."""
        return np.bincount(self.cell_line, values / self.noise) / np.bincount(
            self.cell_line, 1 / self.noise
        )

    def held_out(self) -> np.ndarray:
        return self.by_line(self.held_out_values[self.cell_line, self.cell_slot])

    def __getstate__(self) -> dict[str, object]:
        bulky = "_inverse", "_half", "_information"
        return {name: value for name, value in vars(self).items() if name not in bulky}


def _informed(errors: np.ndarray, information: np.ndarray) -> np.ndarray:
    """(errors⁻¹ + information)⁻¹, where the errors may be singular."""
    return np.linalg.solve(np.eye(errors.shape[1]) + errors @ information, errors)


@dataclass(eq=False)
class TraitPredictor:
    """One trait of a joint fit."""

    joint: SlotPredictor
    slot: int

    @property
    def batch_size(self) -> int:
        return self.joint.batch_size

    def evaluate(self, lines: Batch, uncertainty: bool) -> GeneticValues:
        return self.joint.evaluate(lines, uncertainty).every(self.slot, len(self.joint.specific[0]))

    def held_out(self) -> np.ndarray:
        return self.joint.held_out_values[:, self.slot]
