"""One trait's plots as a model with a slot for each environment."""

import numpy as np
import pandas as pd

from krmmpy.data.factors import ENVIRONMENT
from krmmpy.kernels.functions import checked_variance_among
from krmmpy.models.multivariate.factors import adjusted
from krmmpy.models.multivariate.reporting import matrix_tables
from krmmpy.models.plots import CELL, LINE, Plots, check_names
from krmmpy.runtime.errors import note
from krmmpy.solvers.estimate import RESIDUAL, Components
from krmmpy.solvers.multivariate.data import Factor, Observations
from krmmpy.solvers.multivariate.equations import Model
from krmmpy.solvers.multivariate.search import fit_covariances, structure_named
from krmmpy.solvers.multivariate.structures import Compound, FactorAnalytic, Structure
from krmmpy.solvers.priors import PooledResiduals, Prior

MAIN, INTERACTION = "genetic", "interaction"


class Environments:
    """The terms are the kernel's, the lines' if they are replicated, factors and residuals."""

    def __init__(self, plots: Plots, kernel: np.ndarray, covariance: str, solver: str) -> None:
        self.plots, data, records = plots, plots.data, plots.records
        self.names = records.fixed_design.levels[ENVIRONMENT]
        self.kernel_variance = checked_variance_among(kernel)
        count = len(self.names)
        if count == 1:
            note(f"Every record is from {self.names[0]!r}, so no genotype × environment is fitted.")
        check_names([MAIN, INTERACTION, *(term.name for term in plots.terms)])
        variances, least = plots.baseline.equations.variances, 1e-3 * data.variance
        start = {term.name: max(variances[k], least) for k, term in enumerate(plots.terms)}
        residuals = variances[-count:].clip(least / data.noise)
        self._own = [name for name in (LINE, CELL) if name in start]
        scale = residuals * data.noise + sum(start[name] for name in self._own)
        genetic = Compound(scale / self.kernel_variance, own=count > 1)
        wanted = structure_named(covariance, genetic.scale)
        wanted = genetic if count == 1 else wanted

        (self._adjusted,) = adjusted([plots], [{MAIN: kernel}])
        self._factors = [name for name in plots.levels if name not in self._adjusted.effects]
        factors = [Factor(plots.levels[n].codes.astype(int), 0 * data.line) for n in self._factors]
        given = self._adjusted.y, data.weights, records.sparse_fixed, data.line, data.group
        observations = Observations(*given, np.arange(len(records)), [kernel], factors)

        # The genetic terms start with half of the terms in which they were hidden.
        main = start.get(LINE, np.median(scale)) / 2
        interaction = start[CELL] / 2 if CELL in start else residuals.min() * data.noise / 4
        terms: list[tuple[Structure, list[float] | np.ndarray]] = [
            (genetic, np.array([main, interaction])[: len(genetic.units)] / self.kernel_variance)
        ]
        if self._own:
            own = Compound(scale, LINE in start, CELL in start)
            terms.append((own, [start[name] / 2 for name in self._own]))
        terms += [
            (Compound(np.array([data.variance]), own=False), [start[n]]) for n in self._factors
        ]
        left = residuals - (CELL not in start) * interaction / data.noise
        terms.append((FactorAnalytic(scale / data.noise), left))
        structures, first = zip(*terms, strict=True)
        model = Model(observations, structures)
        self.fit, self.aic = fit_covariances(model, first, _priors, wanted, solver)
        self.equations = self.fit.optimum.equations

    @property
    def _sparse_coefficients(self) -> np.ndarray:
        return self.plots.data.start + self.equations.effects[: self.plots.data.n_fixed]

    @property
    def coefficients(self) -> np.ndarray:
        return self.plots.centred(self._sparse_coefficients)

    @property
    def effects(self) -> dict[str, np.ndarray]:
        """Of the lines, and of each random factor's levels."""
        equations, found = self.equations, dict(self._adjusted.effects)
        if LINE in self._own:
            totals = equations.by_cell(equations.solved).sum(axis=1)
            found[LINE] = equations.parameters[1][0] * totals
        for term, name in enumerate(self._factors, self.fit.model.n_line_terms):
            found[name] = equations.predicted(term)[:, 0]
        return found

    @property
    def components(self) -> Components:
        data = self.plots.data
        shares = np.bincount(data.group, 1 / data.weights)

        def variances(matrices: list[np.ndarray]) -> np.ndarray:
            genetic, *others, residual = matrices
            own = _split(others.pop(0)) if self._own else np.zeros(2)
            return np.r_[
                self.kernel_variance * _split(genetic),
                own[np.isin([LINE, CELL], self._own)],
                [matrix[0, 0] for matrix in others],
                np.average(residual.diagonal(), weights=shares),
            ]

        values, rows = self.fit.estimate(variances)
        names = [MAIN, INTERACTION, *self._own, *self._factors, RESIDUAL]
        return self._adjusted.added_to(Components(names, values, rows.T @ rows, 1, data.noise))

    @property
    def genetic_tables(self) -> dict[str, pd.DataFrame]:
        return matrix_tables(
            self.fit, lambda matrices: self.kernel_variance * matrices[0], self.names
        )

    @property
    def tested(self) -> np.ndarray:
        """Lines × environments."""
        return self.equations.by_cell(self.plots.data.weights) > 0

    def summary(self, genetic: np.ndarray) -> pd.DataFrame:
        group, optimum, count = self.plots.data.group, self.fit.optimum, len(self.names)
        levels = self.plots.records.sparse_fixed @ self._sparse_coefficients
        columns = {
            "lines": self.tested.sum(axis=0),
            "records": np.bincount(group),
            "mean": np.bincount(group, levels) / np.bincount(group),
            "genetic": genetic,
            "residual": (optimum.parameters * ~optimum.at_zero)[-count:],
            "residual_se": np.sqrt(optimum.covariance.diagonal()[-count:]),
        }
        return pd.DataFrame(columns, self.names)


def _split(matrix: np.ndarray) -> np.ndarray:
    """The mean covariance of two environments if it is positive, and the rest of their variance."""
    variance, between = matrix.diagonal().mean(), matrix[np.triu_indices(len(matrix), 1)]
    common = max(between.mean(), 0) if between.size else variance
    return np.array([common, 0 if np.isclose(common, variance, 1e-12, 0) else variance - common])


def _priors(model: Model) -> list[Prior]:
    return [PooledResiduals(model.data.cells.n_slots)]
