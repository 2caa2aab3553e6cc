"""The terms of plot data that every model shares, and REML with them.

    y = fixed effects + random factors + genetic terms + line + line:environment + e

A line's records share more than its markers or pedigree explain. Without the line term, all of
that would be counted as genetic.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from krmmpy.data.factors import ENVIRONMENT, as_factor, is_nested
from krmmpy.data.records import Records
from krmmpy.runtime.errors import InputError, note, repeated
from krmmpy.runtime.linalg import SPARSE_EFFECTS
from krmmpy.solvers.average_information import Optimum, fit_terms
from krmmpy.solvers.equations import Equations
from krmmpy.solvers.estimate import RESIDUAL, Components
from krmmpy.solvers.plot_data import PlotData
from krmmpy.solvers.priors import PooledResiduals, Prior, SomeNoise
from krmmpy.solvers.sparse_equations import SparseEquations, SparseModel, fit_sparse
from krmmpy.solvers.terms import Term

LINE, CELL = "line", f"line:{ENVIRONMENT}"
FIELD = "(field)"  # among the effects, all that a plot's position explains
DENSE_EFFECTS = 300  # more fixed effects than this are never held as a dense matrix


def is_plain(records: Records) -> bool:
    """Whether the records are one value a line, with a few fixed effects and one residual."""
    simple = records.factors is None and not records.by_environment and not records.replicated
    return simple and records.layout is None and len(records.fixed_design.names) <= DENSE_EFFECTS


class Plots:
    """A trait's records, and all their random terms but the genetic ones.

    `spatial` and `slopes` are the random and the fixed part of their fields; see `models.fields`.
    """

    def __init__(
        self, records: Records, spatial: Sequence[Term] = (), slopes: np.ndarray | None = None
    ) -> None:
        self.records = records = _without_copies(records)
        line = cell = records.line
        group = np.zeros(len(line), int)
        self.terms = [Term(LINE, line)] if records.replicated else []
        if records.environment is not None:
            group = records.environment.codes.astype(int)
            cell = np.unique(group * len(records.rows) + line, return_inverse=True)[1]
            if len(records.rows) < cell.max() + 1 < len(cell):
                self.terms.append(Term(CELL, cell))
        self.levels = random_factors(records, self.terms)
        factors = [Term(name, factor.codes.astype(int)) for name, factor in self.levels.items()]
        nested = [term for term in factors if is_nested(term.index, line)]
        if nested and cell is line:  # the solver absorbs one such factor, however many levels
            cell = max(nested, key=lambda term: term.index.max()).index
        self.spatial, fixed = list(spatial), records.sparse_fixed
        self.terms += [*factors, *spatial]
        crossed = [term for term in [*factors, *spatial] if term.index is not cell]
        if slopes is not None:
            fixed = sparse.hstack([fixed, sparse.csr_array(slopes)], "csr")
        self.data = PlotData(records.y, records.weights, fixed, line, cell, group, crossed)
        groups = len(self.data.within_df)
        self.priors: list[Prior] = [PooledResiduals(groups)] if groups > 1 else []

    @cached_property
    def baseline(self) -> Optimum[Equations] | Optimum[SparseEquations]:
        """The fit without genetic terms, in which lines are unrelated. It is quick."""
        if self.data.design.shape[1] > SPARSE_EFFECTS:
            return fit_sparse(SparseModel(self.data, self.terms), None, self.priors)
        return fit_terms(self.data, self.terms, None, self.priors)

    @property
    def line_h2(self) -> float:
        """Cullis's heritability: 1 − the mean error variance of a difference of lines / 2σ²line."""
        equations = self.baseline.equations
        variance = equations.variances[0] * ~self.baseline.at_zero[0]
        return float(variance * equations.traces[0] / (len(self.records.rows) - 1))

    def fit(self, genetic: Sequence[Term], penalised: bool = False) -> Optimum[Equations]:
        """REML with these terms first. `penalised` multiplies it by 1 − h² of a line's mean."""
        terms, priors = [*genetic, *self.terms], list(self.priors)
        check_names([term.name for term in terms])
        if penalised:
            priors.append(SomeNoise(*self._parts_of_a_mean(genetic)))
        start = self._start(genetic) if self.terms or self.priors else None
        return fit_terms(self.data, terms, start, priors)

    def _parts_of_a_mean(self, genetic: Sequence[Term]) -> np.ndarray:
        groups = len(self.data.within_df)
        parts = np.zeros((2, len(genetic) + len(self.terms) + groups))
        parts[0, : len(genetic)] = [term.covariance.kernel_variance for term in genetic]
        parts[1, len(genetic)] = self.records.replicated
        parts[1, -groups:] = self.mean_noise / groups
        return parts

    @property
    def mean_noise(self) -> float:
        """The residual variance of an average line's mean, when σ²e = 1."""
        return float(np.mean(1 / np.bincount(self.data.line, self.data.weights)))

    def _start(self, genetic: Sequence[Term]) -> np.ndarray:
        """Each genetic term takes half of the baseline's term in which it is hidden."""
        rest, start = self.baseline.equations.variances.copy(), []
        donors = slice(1) if self.records.replicated else slice(len(self.terms), None)
        size = 1 if self.records.replicated else self.data.noise
        for term in genetic:
            given = rest[donors].min() / 2
            rest[donors] -= given
            start.append(
                max(given * size, 0.01 * self.data.variance) / term.covariance.kernel_variance
            )
        return np.r_[start, rest]

    def components(
        self, terms: Sequence[Term], variances: np.ndarray, covariance: np.ndarray
    ) -> Components:
        """The terms' variances in the trait's units, and the mean of the residual ones."""
        shares = np.bincount(self.data.group, 1 / self.data.weights)
        scales = np.zeros((len(terms) + 1, len(variances)))
        scales[:-1, : len(terms)] = np.diag([term.covariance.kernel_variance for term in terms])
        scales[-1, len(terms) :] = shares / shares.sum()
        return Components(
            [*(term.name for term in terms), RESIDUAL],
            scales @ variances,
            scales @ covariance @ scales.T,
            sum(term.genetic for term in terms),
            self.data.noise,
        )

    def reported(self, optimum: Optimum[Equations] | Optimum[SparseEquations]) -> Components:
        equations = optimum.equations
        variances = np.where(optimum.at_zero, 0, equations.variances)
        return self.components(equations.terms, variances, optimum.covariance)

    def given(self, genetic: np.ndarray, variances: np.ndarray) -> Equations:
        """The other effects, once the lines' genetic values are taken as known."""
        return Equations(self.data.given(genetic), self.terms, variances)

    def refit(
        self, held_out: np.ndarray, errors: np.ndarray, start: np.ndarray
    ) -> Optimum[Equations]:
        """REML of these terms, given each line's genetic value as the other lines predict it.

        With the error variances of those predictions, its score is that of the whole model.
        """
        return fit_terms(self.data.given(held_out, errors), self.terms, start, self.priors)

    def coefficients(self, equations: Equations | SparseEquations) -> np.ndarray:
        return self.centred(equations.coefficients)

    def centred(self, coefficients: np.ndarray) -> np.ndarray:
        """From the sparse design's coefficients, which are overwritten, to the centred one's."""
        coefficients[0] += self.records.fixed_design.shifts @ coefficients
        return coefficients

    def effects(self, equations: Equations | SparseEquations) -> dict[str, np.ndarray]:
        """Of the lines, of each random factor's levels, and of the field on each record."""
        found = {} if self.records.layout is None else {FIELD: np.zeros(len(self.records))}
        for k, term in enumerate(equations.terms):
            if term in self.spatial:
                found[FIELD] += term.at_records(equations.predicted(k))
            elif term.name == LINE or term.name in self.levels:
                found[term.name] = equations.predicted(k)
        return found


def check_names(terms: Sequence[str]) -> None:
    if len(names := pd.Index([*terms, RESIDUAL])) > names.nunique():
        raise InputError(
            f"{repeated(names)} is the name of one of the model's own terms. Rename it."
        )


def random_factors(records: Records, terms: Sequence[Term]) -> dict[str, pd.Categorical]:
    """The user's random factors, less those that the data cannot tell from another term."""
    others = {term.name: term.index for term in terms} | {RESIDUAL: np.arange(len(records))}
    fixed = {"intercept": np.zeros(len(records), int)}
    for name in records.fixed_design.levels if records.factors is not None else ():
        assert records.conditions is not None
        fixed[name] = as_factor(records.conditions[name]).codes
    kept = {}
    for name, column in () if records.factors is None else records.factors.items():
        factor = as_factor(column)
        codes = factor.codes.astype(int)
        same = [own for own, index in others.items() if _same_levels(index, codes)]
        same += [own for own, index in fixed.items() if is_nested(index, codes)]
        if same:
            note(f"The random factor {name!r} cannot be told from {same[0]!r}, and is left out.")
        elif name in (LINE, RESIDUAL):
            raise InputError(f"{name!r} is the name of one of the model's own terms. Rename it.")
        else:
            kept[name], others[name] = factor, codes
    return kept


def _same_levels(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return is_nested(ours, theirs) and is_nested(theirs, ours)


def _without_copies(records: Records) -> Records:
    """Records that only repeat their line's one record add weight, but say nothing of σ²e."""
    if records.replicated or len(records) == len(records.rows) or records.layout is not None:
        return records
    for frame in records.conditions, records.factors:
        for _, column in () if frame is None else frame.items():
            if not is_nested(records.line, pd.factorize(column)[0]):
                return records
    weights = {records.trait: np.bincount(records.line, records.weights)}
    return replace(records.subset(records.first_records), precisions=weights)
