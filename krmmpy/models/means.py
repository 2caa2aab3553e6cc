"""Adjusted line means, through which a model of one value a line is fitted to plot data.

Let P be REML's projection for the plots' terms, and g a first guess at the genetic values. A line's
adjusted mean is g + (Zᵀ·P·(y − Z·g)) / p, where p is its diagonal entry of Zᵀ·P·Z. That is its mean
less the other effects, as the other lines estimate them. Its error variance 1 / p includes the line
term, so with p as its weight, the model's own residual variance comes out near 1. How far it falls
from 1 corrects the line variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from krmmpy.data.dosages import Dosages
from krmmpy.data.factors import is_nested
from krmmpy.data.records import Records
from krmmpy.kernels.coding import Coding
from krmmpy.kernels.functions import checked_variance_among
from krmmpy.kernels.pairs import Pairs
from krmmpy.models.plots import DENSE_EFFECTS, Plots
from krmmpy.runtime.errors import without_notes
from krmmpy.solvers.average_information import FLOOR
from krmmpy.solvers.equations import Equations
from krmmpy.solvers.estimate import Components
from krmmpy.solvers.terms import Related, Term


@dataclass(frozen=True, eq=False)
class AdjustedMeans:
    plots: Plots
    variances: np.ndarray  # of the plots' terms and residuals
    covariance: np.ndarray  # of those
    guess: np.ndarray  # the lines' genetic values

    @classmethod
    def without_markers(cls, plots: Plots) -> "AdjustedMeans":
        """From the baseline, with half of the lines' variance left for the markers to explain."""
        variances = plots.baseline.equations.variances.copy()
        variances[0] /= 2 if plots.records.replicated else 1
        return cls(plots, variances, plots.baseline.covariance, np.zeros(len(plots.records.rows)))

    @classmethod
    def from_gblup(cls, plots: Plots, dosages: Dosages) -> "AdjustedMeans":
        """Relatives often share a block or herd. Only the markers can tell the two apart."""
        kernel = Pairs(Coding.additive(dosages), dosages).products
        pilot = plots.fit(
            [Term("(pilot)", plots.data.line, Related(kernel, checked_variance_among(kernel)))]
        )
        equations = pilot.equations
        return cls(plots, equations.variances[1:], pilot.covariance[1:, 1:], equations.predicted(0))

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The means, their precisions, and the trait's level."""
        records, equations = self.plots.records, self.other_effects()
        held = records.fixed_design.positions(line_conditions(records))
        # A line that has a fixed effect to itself says nothing, but must keep some weight.
        least = 0.02 * equations.cells.line_precision.diagonal()
        precisions = np.maximum(equations.line_precisions(held), least)
        level = self.plots.coefficients(equations)[0]
        return self.guess + equations.line_dual / precisions, precisions, level

    @property
    def centred(self) -> np.ndarray:
        return self._solved[0]

    @cached_property
    def records(self) -> Records:
        """One for each line, with the fixed effects that belong to lines, such as sex."""
        records, (centred, precisions, level) = self.plots.records, self._solved
        columns = line_conditions(records)
        first = records.subset(records.first_records)
        means = replace(
            first,
            traits={records.trait: centred + level},
            precisions={records.trait: precisions},
            conditions=first.conditions[columns]
            if first.conditions is not None and columns
            else None,
            factors=None,
            by_environment=False,
            layout=None,
        )
        with without_notes():  # the plots' own design has named what is aliased
            means.check_fit()
        return means

    def revised(self, genetic: np.ndarray, residual: float) -> "AdjustedMeans":
        """The means again, after a model has given them these values and this residual variance."""
        variances, data = self.variances.copy(), self.plots.data
        if self.plots.records.replicated:
            variances[0] += (residual - 1) / self.records.weights.mean()
        else:
            variances[len(self.plots.terms) :] *= residual
        return replace(self, variances=variances.clip(FLOOR * data.variance), guess=genetic)

    def refitted(self, held_out: np.ndarray, errors: np.ndarray) -> "AdjustedMeans":
        """With every variance revised, from genetic values that leave each line out in turn."""
        optimum = self.plots.refit(held_out, errors, self.variances)
        return replace(self, variances=optimum.equations.variances, covariance=optimum.covariance)

    def other_effects(self) -> Equations:
        return self.plots.given(self.guess, self.variances)

    @cached_property
    def _own(self) -> Components:
        return self.plots.components(self.plots.terms, self.variances, self.covariance)

    @property
    def values(self) -> np.ndarray:
        """The plots' variance components, at 0 if they are on the boundary."""
        return self._own.values * (self._own.values > 10 * FLOOR * self.plots.data.variance)

    @property
    def _revision(self) -> tuple[int, float]:
        """Which of the plots' components the model's residual variance revises, and how fast."""
        if self.plots.records.replicated:
            return 0, 1 / self.records.weights.mean()
        return len(self._own.names) - 1, self._own.values[-1]

    def plot_variances(self, fitted: np.ndarray) -> np.ndarray:
        """From rows of a model's genetic and residual variances, to rows of the plots' own."""
        (revised, slope), own = self._revision, self._own.values
        values = np.tile(self.values, (*fitted.shape[:-1], 1))
        values[..., revised] = (own[revised] + slope * (fitted[..., -1] - 1)).clip(0)
        return np.concatenate([fitted[..., :-1], values], axis=-1)

    def components(self, fitted: Components) -> Components:
        """All variances, given those that a model found in the means."""
        (revised, slope), own, count = self._revision, self._own, len(fitted.names) - 1
        others = own.covariance.copy()
        others[revised] = others[:, revised] = 0
        if self.plots.records.replicated:  # the line variance is what the plots' error leaves
            data = self.plots.data
            noise = np.average(
                1 / np.bincount(data.line, data.weights), weights=self.records.weights
            )
            others[0] = others[:, 0] = -noise * others[-1]
            others[0, 0] = noise**2 * others[-1, -1]
        places = np.eye(count + len(own.names))[:, [*range(count), count + revised]]
        places[:, -1] *= slope
        return Components(
            fitted.names[:-1] + own.names,
            self.plot_variances(fitted.values),
            places @ fitted.covariance @ places.T + block_diag(np.zeros((count, count)), others),
            fitted.n_genetic,
            own.noise,
        )


def line_conditions(records: Records) -> list[str]:
    """The fixed effects that are constant within lines, as long as they have few coefficients."""
    columns: list[str] = []
    most = min(DENSE_EFFECTS, len(records.rows) // 2)
    for name, column in () if records.conditions is None else records.conditions.items():
        few = len(records.fixed_design.positions([*columns, name])) <= most
        if few and is_nested(records.line, pd.factorize(column)[0]):
            columns.append(name)
    return columns


def needs_adjusting(plots: Plots) -> bool:
    """Whether the means depend on any effects besides those that a model of them fits itself."""
    records = plots.records
    kept = records.fixed_design.positions(line_conditions(records))
    return len(kept) < plots.data.design.shape[1]
