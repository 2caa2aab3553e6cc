"""The mixed-model equations of several slots, and REML's derivatives. See `solvers.equations`.

For a term Σ ⊗ K, let A be P·y as lines × slots, and T the sums of P ∘ K by pair of slots. The whole
of ∂log L/∂Σ is then ½ (Aᵀ·K·A − T), so a step's cost hardly grows with the number of parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack

from krmmpy.runtime.errors import note
from krmmpy.runtime.linalg import definite_factor, inverse_from, multiply, solve_lower
from krmmpy.solvers.multivariate.data import Observations
from krmmpy.solvers.multivariate.methods import Group, GroupedInverse, invert
from krmmpy.solvers.multivariate.structures import Slopes, Structure

_MOST_ITERATIONS = 500


@dataclass(frozen=True, eq=False)
class Model:
    """The structures are the kernels', the lines' other terms', the factors' and the residual's."""

    data: Observations
    structures: Sequence[Structure]
    groups: Sequence[Group] | None = None  # for a composite likelihood

    @property
    def n_line_terms(self) -> int:
        return len(self.structures) - len(self.data.factors) - 1

    def split(self, parameters: np.ndarray) -> list[np.ndarray]:
        return np.split(parameters, np.cumsum([len(s.units) for s in self.structures[:-1]]))

    def matrices(self, parameters: np.ndarray) -> list[np.ndarray]:
        return [
            s.parts(p).matrix for s, p in zip(self.structures, self.split(parameters), strict=True)
        ]


class SlotEquations:
    _working: np.ndarray | None = None  # ∂V/∂θ·P·y for each parameter θ

    def __init__(self, model: Model, parameters: np.ndarray) -> None:
        self.model, self.parameters, data = model, model.split(parameters), model.data
        self.parts = [s.parts(p) for s, p in zip(model.structures, self.parameters, strict=True)]
        of_lines, residual = self.parts[: model.n_line_terms], self.parts[-1].matrix
        self.reduction = reduction = data.reduced(residual)
        sizes = np.sqrt(np.outer(data.slot_weights, data.slot_weights))
        self.line_noise = residual / sizes if data.equal_noise else None
        self.inverse = (
            invert(data.cells, of_lines, reduction.noise, self.line_noise)
            if model.groups is None
            else GroupedInverse(data.cells, of_lines, reduction.noise, model.groups)
        )

        self.prior = np.zeros((data.design.shape[1],) * 2)
        logdet = self.inverse.logdet + reduction.logdet
        for factor, span, part in zip(
            data.factors, data.spans, self.parts[len(of_lines) :], strict=False
        ):
            self.prior[span, span] = np.kron(np.eye(factor.shape[0]), np.linalg.inv(part.matrix))
            logdet += factor.shape[0] * np.linalg.slogdet(part.matrix)[1]
        both = self._solve(np.column_stack([data.design.toarray(), data.y]))
        self._by_effect = both[:, :-1]
        self._root = definite_factor(data.design.T @ self._by_effect + self.prior)
        self.effects, self.solved = self._project(both[:, -1])
        logdet += 2 * np.log(self._root.diagonal()).sum()
        self.log_likelihood = -(logdet + data.y @ self.solved) / 2

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        averaging = self.reduction.averaging
        means = averaging @ columns
        return self.reduction.within(columns, means) + averaging.T @ self.inverse.solve(means)

    def _project(self, solved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The effects of W, and P·y, from V⁻¹·y."""
        effects = solve_lower(
            self._root, solve_lower(self._root, self.model.data.design.T @ solved), True
        )
        return effects, solved - np.einsum("oq,q->o", self._by_effect, effects)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Their sums, as lines × slots."""
        return self.model.data.cells.padded(np.bincount(self.model.data.cell, values))

    def of_cells(self) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        """The cells' means net of W's effects; their rows of W; and what else is known of those."""
        data, reduction = self.model.data, self.reduction
        design, information = reduction.averaging @ data.design, self.prior
        if data.replicated:
            within = reduction.within(data.design.toarray(), design.toarray())
            information = information + data.design.T @ within
        return reduction.averaging @ (data.y - data.design @ self.effects), design, information

    def predicted(self, term: int) -> np.ndarray:
        """Levels × slots: the effects of a term that has no kernel."""
        if (factor := term - self.model.n_line_terms) < 0:
            return self.by_cell(self.solved) @ self.parts[term].matrix
        return self.effects[self.model.data.spans[factor]].reshape(
            self.model.data.factors[factor].shape
        )

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The score, and the average information with the structures' own curvature."""
        data, model, solved = self.model.data, self.model, self.solved
        root_inverse = lapack.dtrtri(self._root, lower=True)[0]
        half = blas.dtrmm(1, root_inverse, self._by_effect, side=1, lower=True, trans_a=True)
        by_cell, totals = data.incidence.T @ half, self.by_cell(solved)
        # For each term: K·A at the observations' levels, their slots, Aᵀ·K·A, and T.
        terms = []
        for k in range(model.n_line_terms):
            image = self.inverse.times(k, totals)
            traces = self.inverse.projected_traces(k, by_cell)
            terms.append((image[data.line], data.slot, totals.T @ image, traces))
        covariance = inverse_from(self._root.copy(order="F")) if data.factors else np.zeros((0, 0))
        for k, (factor, span) in enumerate(zip(data.factors, data.spans, strict=True), len(terms)):
            totals = (data.design.T @ solved)[span].reshape(factor.shape)
            errors = np.einsum("lslt->st", covariance[span, span].reshape(factor.shape * 2))
            precision = np.linalg.inv(self.parts[k].matrix)
            traces = Slopes.of(
                len(totals) * precision - precision @ errors @ precision, self.parts[k]
            )
            terms.append((totals[factor.level], factor.slot, totals.T @ totals, traces))
        terms.append(self._residual_term(half))

        scores, curvatures, working = [], [], []
        for (image, slot, forms, traces), structure, parameters, part in zip(
            terms, model.structures, self.parameters, self.parts, strict=True
        ):
            slopes = Slopes.of(forms, part).minus(traces)
            scores.append(structure.gradient(parameters, slopes) / 2)
            curvatures.append(structure.curvature(slopes) / 2)
            derivatives = structure.derivatives(parameters)
            columns = np.empty((len(slot), len(parameters)))
            for s in range(derivatives.shape[1]):
                columns[slot == s] = image[slot == s] @ derivatives[:, s].T
            working.append(columns)
        self._working = columns = np.hstack(working)
        taken = multiply(half.T, columns)
        information = multiply(columns.T, self._solve(columns)) - taken.T @ taken
        return np.concatenate(scores), information / 2 + linalg.block_diag(*curvatures)

    def dual_slopes(self) -> np.ndarray:
        """Cells × parameters: the derivatives of P·y's sums."""
        if self._working is None:
            self.derivatives()
        assert self._working is not None
        solved = self._solve(self._working)
        effects = linalg.cho_solve((self._root, True), self.model.data.design.T @ solved)
        return self.model.data.incidence.T @ (self._by_effect @ effects - solved)

    def _residual_term(self, half: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Slopes]:
        data, size = self.model.data, self.model.data.cells.n_slots
        (first, second), scales = data.pairs, data.pair_scales
        image = np.zeros((len(data.y), size))
        image[first, data.slot[second]] = scales * self.solved[second]
        entries = self.reduction.at_pairs(self.inverse.at_pairs())
        entries = entries - np.einsum("pq,pq->p", half[first], half[second])
        forms, traces = (
            sparse.coo_array((scales * values, data.slot[data.pairs]), (size, size)).toarray()
            for values in (self.solved[first] * self.solved[second], entries)
        )
        return image, data.slot, forms, Slopes.of(traces, self.parts[-1])

    def join_groups(self) -> None:
        """Solve with the whole kernel, by conjugate gradients with the groups' P to guide them.

        If D is what the groups leave out of V, the solution α has (P⁺ + D)·α = y.
        """
        data, cells = self.model.data, self.model.data.cells

        def left_out(values: np.ndarray) -> np.ndarray:
            totals = self.by_cell(values)
            image = (cells.times(0, totals) - self.inverse.times(0, totals)) @ self.parts[0].matrix
            return image[data.line, data.slot]

        def projected(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._project(self._solve(values[:, None])[:, 0])

        rest, direction, source = data.y.copy(), self.solved, data.y.copy()  # P·source = direction
        solved, size = np.zeros_like(rest), float(rest @ direction)
        enough = 1e-12 * size
        for _ in range(_MOST_ITERATIONS):
            image = source + left_out(direction)
            length = size / (direction @ image)
            solved, rest = solved + length * direction, rest - length * image
            guide = projected(rest)[1]
            size, previous = float(rest @ guide), size
            if size < enough:
                break
            direction, source = guide + size / previous * direction, rest + size / previous * source
        else:
            note(f"The equations were not fully solved after {_MOST_ITERATIONS} steps.")
        self.effects, self.solved = projected(data.y - left_out(solved))[0], solved
