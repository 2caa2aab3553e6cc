"""The estimator behind GBLUP and RKHS: it lists the terms, and picks a solver for them."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from krmmpy.bridge.reml import fit_in_r
from krmmpy.bridge.session import delegated
from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.kernels.basis import MarkerBasis, SuppliedBasis
from krmmpy.kernels.coding import Coding
from krmmpy.kernels.functions import Kernel
from krmmpy.kernels.pairs import Pairs
from krmmpy.models.base import Batch, GenomicModel
from krmmpy.models.hybrids import HybridPanel, Hybrids
from krmmpy.models.means import AdjustedMeans, needs_adjusting
from krmmpy.models.mixed.dense import Basis, fit_one_kernel, kernel_terms, plot_solution
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.mixed.sparse import PedigreeFit
from krmmpy.models.pedigrees import PedigreeBasis, as_related
from krmmpy.models.plots import DENSE_EFFECTS, Plots, is_plain
from krmmpy.models.supplied import KernelLines
from krmmpy.models.training import DENSE_LINES, Lines, Training, dense_bytes
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError, note, one_of
from krmmpy.runtime.memory import check_memory, free_memory
from krmmpy.runtime.sparse_cholesky import HAS_CHOLMOD
from krmmpy.solvers.line_data import LineData
from krmmpy.solvers.terms import Independent, Term

Kernels = dict[str, Kernel]


@dataclass
class MarkerProblem:
    """The training lines' markers, and their records as one value a line."""

    training: Training

    @property
    def dosages(self) -> Dosages:
        return self.training.dosages

    @cached_property
    def coding(self) -> Coding:
        return Coding.additive(self.dosages)

    @cached_property
    def pairs(self) -> Pairs:
        """It keeps the distances that choosing a kernel computes, for the fit to use."""
        return Pairs(self.coding, self.dosages)

    @cached_property
    def means(self) -> AdjustedMeans | None:
        plain = is_plain(self.training.records)
        return None if plain else AdjustedMeans.without_markers(self.training.plots)

    @cached_property
    def data(self) -> LineData:
        return line_data(self.training.records if self.means is None else self.means.records)

    @property
    def n_columns(self) -> int:
        """The most that `data` can have: the fixed effects and the trait."""
        return min(len(self.training.records.fixed_design.names), DENSE_EFFECTS) + 1

    def sample(self, count: int) -> np.ndarray:
        """A random set of lines that depends on their genotypes, not on their order or a seed."""
        return np.sort(np.argsort(self.dosages.fingerprints())[:count])


def line_data(records: Records) -> LineData:
    return LineData.collapse(records.y, records.fixed, records.line, records.weights)


class MixedModel(GenomicModel):
    """y = Xβ + random factors + Σₖ gₖ + line + e, with gₖ ~ N(0, σ²ₖKₖ), by REML.

    Attributes
    ----------
    variance_components_, variance_components_se_ : pandas.Series
        The variance among the training lines that each kernel accounts for; those of the line
        term and the random factors; and the residual variance of a record of weight 1.
    h2_, h2_se_, h2_interval_ : float, float, (float, float)
        The genetic share of the variance of one average record, with its 95% interval.
    maternal_ : pandas.DataFrame
        With `maternal`: the covariance and correlation of direct and maternal genetic effects, and
        the maternal heritability, each with its standard error.
    solver_ : str
        The solver that ran.
    """

    RESULTS = (*GenomicModel.RESULTS, "solver", "maternal")
    STATE = (*GenomicModel.STATE, "predictor", "line_means", "effect_variances")

    kernel: str
    solver: str
    engine: str

    @property
    def _penalised(self) -> bool:
        """Whether the likelihood is multiplied by 1 − h²."""
        return False

    def _kernels(self, problem: MarkerProblem) -> Kernels:
        """The genetic terms."""
        raise NotImplementedError

    def _genetic_names(self, fitted: Collection[str]) -> list[str]:
        """The names to report, which may include some that the data could not support."""
        return list(fitted)

    def _solvers(self, problem: MarkerProblem, kernels: Kernels) -> dict[str, float]:
        """The solvers that can fit the model and the bytes that each needs, the best first."""
        raise NotImplementedError

    def _large_solver(
        self, problem: MarkerProblem, kernels: Kernels
    ) -> Callable[[LineData], Solution]:
        """`solver_`, when it is one of those that hold no lines × lines matrix."""
        raise NotImplementedError

    def lines_of(self, X: Any) -> Lines:
        if str(self.kernel).lower() in ("linear", "precomputed") and (related := as_related(X)):
            return related
        return KernelLines.of(X) if self._supplied else super().lines_of(X)

    @property
    def _supplied(self) -> bool:
        return str(self.kernel).lower() == "precomputed"

    def _fit_terms(self, training: Training) -> np.ndarray:
        in_r = delegated(self.engine)
        if in_r and self.solver not in ("auto", "exact"):
            raise InputError('engine="r" solves exactly. Leave solver alone.')
        if isinstance(training.lines, PedigreeBasis):
            wanted = one_of("solver", self.solver, ("auto", "sparse", "exact"))
            usual = wanted == "auto" and (HAS_CHOLMOD or training.records.maternal)
            if (usual or wanted == "sparse") and not in_r:
                return self._fit_sparse(training, training.lines)
        if training.records.maternal:
            raise InputError('Maternal effects need solver="sparse" and engine="native".')
        basis: Basis
        problem = MarkerProblem(training)
        if isinstance(training.lines, SuppliedBasis):
            basis = training.lines
            needs = {"exact": dense_bytes(len(training.records.rows), 2 * len(basis.names))}
        else:
            basis = MarkerBasis(training.lines, problem.coding, self._kernels(problem))
            needs = self._solvers(problem, basis.kernels)
        if self._choose(needs, training, in_r) != "exact":
            assert isinstance(basis, MarkerBasis)
            solution = self._solve_large(problem, self._large_solver(problem, basis.kernels))
        else:
            matrices = (
                basis.among(problem.pairs) if isinstance(basis, MarkerBasis) else basis.among()
            )
            del problem  # frees the distances
            solve = self._solve_in_r if in_r else self._solve_exactly
            solution = solve(training, basis, matrices)
        self._report(solution, basis.names)
        return solution.coefficients

    def _fit_sparse(self, training: Training, basis: PedigreeBasis) -> np.ndarray:
        self.solver_ = "sparse"
        fit = PedigreeFit(basis, training.plots)
        self._keep_plots(training.plots, training.plots.effects(fit.equations))
        self._report(solution := fit.solution(), basis.names)
        if training.records.maternal:
            self.maternal_ = fit.maternal()
        return solution.coefficients

    def kernels_of(self, training: Training) -> tuple[Basis, dict[str, np.ndarray]]:
        """The basis that this model would fit, and its matrices among the training lines."""
        if isinstance(training.lines, SuppliedBasis):
            count = len(training.records.rows)
            check_memory(
                dense_bytes(count, 2 * len(training.lines.names)),
                f"A model of {count:,} lines in several traits or environments",
                "Fit one trait at a time and, with a pedigree, give --solver sparse.",
            )
            return training.lines, training.lines.among()
        count, problem = training.lines.shape[0], MarkerProblem(training)
        check_memory(dense_bytes(count, 1), f"A kernel of {count:,} lines", "Fit fewer lines.")
        tuning = problem if len(training.records.traits) == 1 else MarkerProblem(training.fullest)
        basis = MarkerBasis(training.lines, problem.coding, self._kernels(tuning))
        return basis, basis.among(problem.pairs)

    def as_solved(
        self,
        training: Training,
        lower_is_better: bool,
        plots: Plots,
        solution: Solution,
        effects: dict[str, np.ndarray],
    ) -> Self:
        """A copy that has this solution, which a larger model found."""
        model, components = copy(self), solution.components
        model._describe(training, lower_is_better)
        model._keep_plots(plots, effects)
        model._report(solution, components.names[: components.n_genetic])
        return model._finish(training, solution.coefficients)

    def _choose(self, needs: dict[str, float], training: Training, exactly: bool) -> str:
        """The user's solver, or else the first of `needs` (name: bytes) that fits in memory."""
        chosen, free = one_of("solver", self.solver, ["auto", *needs]), free_memory()
        smallest, records = min(needs, key=needs.__getitem__), training.records
        if len(records.rows) <= DENSE_LINES and not is_plain(records):
            # Only the exact solver fits the markers jointly with blocks and sites.
            needs = {"exact": needs["exact"], **needs} if needs_adjusting(training.plots) else needs
        if chosen == "auto":
            chosen = "exact" if exactly else next((n for n in needs if needs[n] < free), smallest)
        instead = (
            f'Use solver="{smallest}" (--solver {smallest}), which needs '
            f"{needs[smallest] / 1e9:.1f} GB."
        )
        if isinstance(training.lines, PedigreeBasis):
            instead = 'Use solver="sparse" (--solver sparse).'
        elif chosen == smallest:
            instead = "Fit fewer lines, or use additive GBLUP, which needs the least."
        check_memory(needs[chosen], f"The {chosen} solver on {self.n_lines_} lines", instead, free)
        self.solver_ = chosen
        return chosen

    def _solve_exactly(
        self, training: Training, basis: Basis, matrices: dict[str, np.ndarray]
    ) -> Solution:
        if len(matrices) == 1 and is_plain(training.records):
            data = line_data(training.records)
            return fit_one_kernel(basis, matrices.popitem()[1], data, self._penalised)
        plots = training.plots
        optimum = plots.fit(kernel_terms(plots, matrices), self._penalised)
        equations = optimum.equations
        self._keep_effects(plots, equations)
        variances, dual = equations.variances[: len(matrices)], equations.line_dual
        solution, predictor = plot_solution(
            basis, plots, equations, plots.reported(optimum), variances, dual
        )
        predictor.kept_kernels = list(matrices.values())
        return solution

    def _solve_large(
        self, problem: MarkerProblem, solve: Callable[[LineData], Solution]
    ) -> Solution:
        """Plots go through their means: once to find the genetic values, and again given those."""
        solution, means = solve(problem.data), problem.means
        if means is None:
            return solution
        weights = means.records.weights
        if needs_adjusting(means.plots) or np.ptp(weights) > 1e-9 * weights.max():
            means, slope = _refitted(means, solution)
            solution = solve(line_data(means.records).tilted(-slope))
        final = _refitted(means, solution)[0]
        coefficients = self._keep_effects(means.plots, final.other_effects())
        components = means.components(solution.components)
        components.values[1:] = final.values
        return replace(solution, components=components, coefficients=coefficients)

    def _solve_in_r(
        self, training: Training, basis: Basis, matrices: dict[str, np.ndarray]
    ) -> Solution:
        """R takes the exact solver's place, and leaves the same state. It has one residual."""
        if training.records.layout is not None:
            raise InputError('A field\'s surface needs engine="native".')
        plots = Plots(replace(training.records, by_environment=False))
        fit = fit_in_r(basis, plots.records, plots.terms, self._penalised)
        count = len(matrices)
        genetic = [
            Term(name, plots.data.line, Independent(kernel_variance=kernel_variance), True)
            for name, kernel_variance in zip(matrices, fit.kernel_variances, strict=False)
        ]
        components = plots.components([*genetic, *plots.terms], fit.reported, fit.covariance)
        equations = plots.given(fit.genetic, fit.variances[count:])
        self._keep_effects(plots, equations)
        solution, predictor = plot_solution(
            basis, plots, equations, components, fit.variances[:count], fit.dual
        )
        predictor.line_means += fit.genetic
        return replace(solution, coefficients=fit.coefficients)

    def _report(self, solution: Solution, fitted: Collection[str]) -> None:
        names = self._genetic_names(fitted)
        components = solution.components
        if names != list(fitted):
            components = components.with_zeros(names, len(names))
        self._keep_variances(components)
        self.predictor_, self.line_means_ = solution.predictor, solution.line_means
        if solution.marker_effects is not None:
            self.marker_effects_ = self._by_marker(solution.marker_effects, "effect")
        if solution.effect_variances is not None:
            self.effect_variances_ = solution.effect_variances
        if not components.values[: len(names)].any():
            note("REML finds no genetic variance in this trait, so the ranking is not reliable.")
        elif not components.values[-1]:
            note("REML puts the residual variance at 0, so the model passes through every record.")

    def _batch_size(self) -> int:
        return self.predictor_.batch_size

    def _genetic_values(self, lines: Batch, uncertainty: bool) -> GeneticValues:
        values = self.predictor_.evaluate(lines, uncertainty)
        if values.se is not None and np.isnan(values.se).any():
            note("A line without a column of its own in the kernel has no standard error.")
        return values

    def leave_one_out(self) -> pd.DataFrame:
        """Each training line's mean, and its prediction from the other lines alone.

        Both are under the average fixed effects. Variances are held at their estimates, and
        duplicated samples are left out together. The exact and sparse solvers are exact.
        """
        check_is_fitted(self)
        held_out = self.predictor_.held_out()
        both = np.column_stack([self.line_means_, held_out])[self.sample_lines_]
        index = self.training_ids_ or None
        return pd.DataFrame(both + self.fixed_coefficients_[0], index, ["observed", "predicted"])

    def combining_ability(self, X: Hybrids) -> pd.DataFrame:
        """Each parent's general combining ability, with its standard error, best first by pool."""
        check_is_fitted(self)
        if not isinstance(self.panel_, HybridPanel):
            raise InputError("Only a model that was fitted to Hybrids has combining abilities.")
        tables = [
            labels.assign(**self.predictor_.evaluate(rows, True).table())
            for labels, rows in self.panel_.parents_alone(X)
        ]
        table = pd.concat(tables).rename(columns={"genetic_value": "gca"})
        table = table[["parent", "pool", "hybrids", "gca", "se", "reliability"]]
        order = [True, self.lower_is_better_]
        return table.sort_values(["pool", "gca"], ascending=order, ignore_index=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.allow_nan = self._supplied, not self._supplied
        return tags


def _refitted(means: AdjustedMeans, solution: Solution) -> tuple[AdjustedMeans, float]:
    """The means at the plots' best variances, and the slope of their own likelihood in σ²e.

    The records within lines offset that slope. A fit to the means alone must offset it too.
    """
    assert solution.fitted is not None and solution.leverages is not None
    residual, leverages = solution.components.values[-1], solution.leverages.clip(0, 1 - 1e-6)
    errors = leverages / (1 - leverages) * residual / means.records.weights
    held_out = solution.predictor.held_out()
    means = means.revised(solution.fitted, residual).refitted(held_out, errors)
    noise, gaps = 1 / means.records.weights, means.centred - held_out
    return means, float(noise @ ((gaps / (errors + noise)) ** 2 - 1 / (errors + noise)) / 2)
