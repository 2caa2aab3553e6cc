"""Several traits' records as a model with a slot for each trait."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from krmmpy.data.factors import as_factor
from krmmpy.data.records import Records
from krmmpy.kernels.functions import checked_variance_among
from krmmpy.models.fields import plots_of
from krmmpy.models.multivariate.factors import adjusted
from krmmpy.models.multivariate.reporting import matrix_tables
from krmmpy.models.plots import LINE, check_names
from krmmpy.runtime.errors import InputError, about, some
from krmmpy.solvers.estimate import RESIDUAL, Components
from krmmpy.solvers.multivariate.data import Factor, Observations
from krmmpy.solvers.multivariate.equations import Model
from krmmpy.solvers.multivariate.search import fit_covariances, of_order, structure_named
from krmmpy.solvers.multivariate.structures import Compound, FactorAnalytic, InSome

UNSTRUCTURED_TRAITS = 8  # by default, more traits than this get factors
# With more traits than that, the terms other than the genetic one get this many factors.
_OTHER_FACTORS = 5


class Traits:
    """The terms are the kernels', the lines' if they are replicated, factors and residuals."""

    def __init__(
        self, records: Records, kernels: dict[str, np.ndarray], covariance: str, solver: str
    ) -> None:
        self.names, self.plots = list(records.traits), []
        for name in self.names:
            with about(f"Trait {name!r}"):
                self.plots.append(plots_of(records.of_trait(name)))
        self.kernel_variances = [
            checked_variance_among(K, f"The kernel {name!r}") for name, K in kernels.items()
        ]
        lines = (np.searchsorted(records.rows, plots.records.rows) for plots in self.plots)
        self._adjusted = adjusted(
            self.plots,
            ({name: K[np.ix_(own, own)] for name, K in kernels.items()} for own in lines),
        )
        named = (name for plots in self.plots for name in plots.levels)
        self._factors = {
            name: as_factor(records.factors[name])
            for name in dict.fromkeys(named)
            if records.factors is not None and not any(name in a.effects for a in self._adjusted)
        }
        self._replicated = np.array([plots.records.replicated for plots in self.plots])
        self.terms = [*kernels, *[LINE] * bool(self._replicated.any()), *self._factors, RESIDUAL]
        check_names(self.terms[:-1])
        self._noise = np.array([plots.data.noise for plots in self.plots])
        data, self.record = self._observations(records, list(kernels.values()))
        table = np.full((len(records), len(self.names)), np.nan)
        table[self.record, data.slot] = data.y
        self.scale = np.array([plots.data.variance for plots in self.plots])
        few = len(self.names) <= UNSTRUCTURED_TRAITS and str(covariance).lower() == "auto"
        wanted = structure_named(
            "unstructured" if few else covariance, self.scale / self.kernel_variances[0]
        )
        if isinstance(wanted, Compound):
            raise InputError('Traits have their own units, so their covariance is not "compound".')
        order = wanted.n_factors if wanted else 1
        structures, start = self._start(pd.DataFrame(table, columns=self.names), order)
        self.fit, self.aic = fit_covariances(
            Model(data, structures), start, lambda _: [], wanted, solver, most_exact_work=np.inf
        )
        self.equations = self.fit.optimum.equations

    def _observations(
        self, records: Records, kernels: list[np.ndarray]
    ) -> tuple[Observations, np.ndarray]:
        own = [plots.records for plots in self.plots]
        record = pd.Index(records.positions).get_indexer(np.concatenate([r.positions for r in own]))
        slot = np.repeat(np.arange(len(own)), list(map(len, own)))
        factors = [Factor(f.codes.astype(int)[record], slot) for f in self._factors.values()]
        y = np.concatenate([a.y for a in self._adjusted])
        weights = np.concatenate([r.weights for r in own])
        fixed = sparse.csr_array(sparse.block_diag([r.sparse_fixed for r in own]))
        return Observations(
            y, weights, fixed, records.line[record], slot, record, kernels, factors
        ), record

    def _start(
        self, table: pd.DataFrame, genetic_order: int
    ) -> tuple[list[FactorAnalytic], list[np.ndarray]]:
        """Every term starts with an equal share of the traits' covariance."""
        check_distinct(table)
        values, vectors = np.linalg.eigh(table.corr(min_periods=10).fillna(0))
        scale, count = self.scale, len(self.names)
        shape = 0.9 * (vectors * values.clip(0)) @ vectors.T + 0.1 * np.eye(count)
        share = shape * np.sqrt(np.outer(scale, scale)) / len(self.terms)
        order = count if count <= UNSTRUCTURED_TRAITS else _OTHER_FACTORS
        units: list[float | np.ndarray] = [
            *self.kernel_variances,
            *[1] * (len(self.terms) - len(self.kernel_variances) - 1),
            self._noise,
        ]
        structures = [of_order(scale / unit, order) for unit in units]
        structures[0] = of_order(structures[0].scale, genetic_order)
        if self._replicated.any() and not self._replicated.all():
            structures[len(self.kernel_variances)] = InSome(scale, self._replicated)
        matrices = [share / np.sqrt(np.outer(unit, unit)) for unit in units]
        return structures, [s.near(matrix) for s, matrix in zip(structures, matrices, strict=True)]

    def coefficients(self, slot: int) -> np.ndarray:
        first, plots = sum(plots.data.n_fixed for plots in self.plots[:slot]), self.plots[slot]
        return plots.centred(
            plots.data.start + self.equations.effects[first:][: plots.data.n_fixed]
        )

    def effects(self, slot: int) -> dict[str, np.ndarray]:
        """Of the lines, and of the levels of each random factor that this trait has."""
        found, levels = dict(self._adjusted[slot].effects), self.plots[slot].levels
        if self._replicated[slot]:
            found[LINE] = self.equations.predicted(len(self.kernel_variances))[:, slot]
        for name in self._factors.keys() & levels.keys():
            places = self._factors[name].categories.get_indexer(levels[name].categories)
            found[name] = self.equations.predicted(self.terms.index(name))[places, slot]
        return found

    def components(self) -> list[Components]:
        """Of each trait."""
        units = np.r_[self.kernel_variances, np.ones(len(self.terms) - len(self.kernel_variances))]
        values, rows = self.fit.estimate(lambda matrices: np.einsum("kss,k->sk", matrices, units))
        return [
            each.added_to(
                Components(self.terms, own, errors.T @ errors, len(self.kernel_variances), noise)
            )
            for each, own, errors, noise in zip(
                self._adjusted, values, rows.swapaxes(0, 1), self._noise, strict=True
            )
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Such as "genetic_covariance", which is that of all kernels together."""
        count = len(self.kernel_variances)
        terms = {
            "genetic": lambda matrices: np.tensordot(self.kernel_variances, matrices[:count], 1),
            RESIDUAL: lambda matrices: matrices[-1],
        }
        return {
            f"{term}_{name}": table
            for term, pick in terms.items()
            for name, table in matrix_tables(self.fit, pick, self.names).items()
        }


def check_distinct(table: pd.DataFrame) -> None:
    """A trait that follows from others has no residual of its own, so no model fits."""
    pairs, dependent = table.corr(min_periods=4).abs(), []
    dependent += [pair for pair in combinations(table, 2) if pairs.loc[pair] > 1 - 1e-9]
    if not dependent and len(complete := table.dropna()) > 2 * table.shape[1]:
        values, vectors = np.linalg.eigh(complete.corr().fillna(0) + np.diag(complete.std() == 0))
        dependent += [table.columns[np.abs(vectors[:, 0]) > 1e-4]] * bool(values[0] < 1e-9)
    if dependent:
        raise InputError(
            f"Of the traits {some(dependent[0])}, one is a copy, a multiple or a sum of the rest. "
            "Leave it out of the joint fit."
        )
