"""Multi-environment trials: a main genetic effect, and genotype × environment."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.data.genotypes import text_labels
from krmmpy.data.records import Records, per_record, trait_values
from krmmpy.kernels.basis import SuppliedBasis
from krmmpy.kernels.functions import Kernel
from krmmpy.models.base import best_first
from krmmpy.models.mixed.cells import COMPONENTS, TrialPredictor, fit_cells, in_environment
from krmmpy.models.mixed.estimator import DistinctLines, MixedModel
from krmmpy.models.mixed.predictor import Solution
from krmmpy.runtime.errors import InputError, note, one_of, some
from krmmpy.runtime.storable import storable
from krmmpy.solvers.environments import TrialCells

ENVIRONMENT = "environment"  # its name among the fixed effects
_COLUMNS = ["prediction", "genetic_value", "se", "reliability"]


@storable
class TrialModel(MixedModel):
    """y = environment + Xβ + g + ge + e, by REML.

    Environments are fixed. The main effect is g ~ N(0, σ²g·K), and each environment adds its own
    independent ge ~ N(0, σ²ge·K). A line's overall value is g, which is also what to expect of it
    in a new environment. Lines may be missing from any environment, and may be replicated.

    Parameters
    ----------
    kernel : "linear" or "precomputed"
        K is the additive kernel of the markers, or X itself, such as a `pedigree_matrix`.

    Attributes
    ----------
    environments_ : pandas.DataFrame
        Each environment's number of `lines` and `records`, and its `mean`: the prediction there
        for a line of genetic value 0.
    variance_components_, variance_components_se_ : pandas.Series
        "genetic", "interaction" and "residual".
    genetic_correlation_ : float
        Between any two environments: σ²g / (σ²g + σ²ge).
    h2_ : float
        The share of g + ge in the variance of one record within an environment.

    Examples
    --------
    >>> import krmmpy as kp
    >>> data = kp.simulate("Base", seed=1, n_train=100, n_test=20, n_markers=500)
    >>> noise = np.random.default_rng(0).normal(size=100)
    >>> y = pd.concat([data.y_train, data.y_train + 5 + noise])
    >>> model = TrialModel().fit(data.X_train, y, environment=["dry"] * 100 + ["wet"] * 100)
    >>> model.predict(data.X_test, environment="wet").shape
    (20,)
    >>> model.rank(data.X_test).filter(like="prediction").columns.tolist()
    ['prediction', 'prediction[dry]', 'prediction[wet]']
    """

    solver = solver_ = "exact"

    def __init__(self, *, kernel: str = "linear") -> None:
        self.kernel = kernel

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        fixed: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit a long table: `y` has a value for each record, and `environment` a label.

        For records with standard errors, `sample_weight` is 1 / se². See also `GBLUP.fit`.
        """
        one_of("kernel", self.kernel, ("linear", "precomputed"))
        if environment is None:
            raise InputError("TrialModel needs environment=, with a label for each record.")
        lines, (values, labels) = self._lines(X), trait_values(y)
        if labels is None and len(lines) == len(values):
            labels = lines.ids
        column = _one_each(environment, labels, len(values))
        frame = per_record("fixed", fixed, labels, len(values))
        return self._fit_lines(lines, y, trial_conditions(column, frame), sample_weight)

    def _fit(self, training: Dosages | SuppliedBasis, records: Records) -> np.ndarray:
        names = records.fixed_design.levels[ENVIRONMENT]
        if len(names) == 1:
            note(f"Every record is from {names[0]!r}, so no genotype × environment is fitted.")
        # The centred contrasts of the first factor are positive in their own environment alone.
        environment = (records.fixed[:, 1 : len(names)] > 0) @ np.arange(1, len(names))
        basis: Any = self._distinct(training)
        if isinstance(basis, DistinctLines):
            basis = basis.basis({"additive": Kernel("linear")})
        elif len(basis.names) > 1:
            raise InputError(f"TrialModel takes one kernel, not {some(basis.names)}.")
        line = self.distinct_line_[records.line]
        cells = TrialCells.collapse(records.y, records.fixed, line, environment, records.weights)
        solution = fit_cells(basis, cells, names)
        self._report(solution, cells.data)
        assert isinstance(solution.predictor, TrialPredictor)
        self.line_means_ = solution.predictor.by_line(solution.estimate.line_means)
        main, interaction, _ = self.variance_components_
        self.genetic_correlation_ = main / (main + interaction) if main + interaction else np.nan
        if interaction and not main:
            note("REML finds no main genetic effect: rank the lines within each environment.")
        self.tested_ = np.zeros((len(records.rows), len(names)), bool)
        self.tested_[records.line, environment] = True
        counts = np.bincount(environment)
        means = np.bincount(environment, records.fixed @ solution.estimate.coefficients) / counts
        summary = {"lines": self.tested_.sum(axis=0), "records": counts, "mean": means}
        self.environments_ = pd.DataFrame(summary, names)
        return solution.estimate.coefficients

    def _components(self, solution: Solution) -> Collection[str]:
        return COMPONENTS

    def predict(  # type: ignore[override]
        self, X: Any, environment: Any = None, *, return_std: bool = False, fixed: Any = None
    ) -> Any:
        """Predict overall, in one environment, or in one for each row of X (None is overall).

        Without `fixed`, the conditions are the average ones of the trial, or of that environment.
        """
        lines = self._lines(X)
        columns = self._columns(lines, fixed, return_std)
        places = np.full(len(lines), -1)
        if environment is not None:
            given = [environment] * len(lines) if np.ndim(environment) == 0 else environment
            places = self._places(_one_each(given, lines.ids, len(lines)))

        def picked(name: str) -> np.ndarray:
            choices = [columns[in_environment(name, place)] for place in self.environments_.index]
            return np.array([*choices, columns[name]])[places, np.arange(len(lines))]

        return (picked("prediction"), picked("se")) if return_std else picked("prediction")

    def rank(
        self, X: Any, environment: Any = None, *, fixed: Any = None, lower_is_better: bool = False
    ) -> pd.DataFrame:
        """The overall ranking, with columns such as `prediction[A]` for each environment A.

        With `environment`, the plain table of that environment alone, ranked there.
        """
        if environment is not None and (np.ndim(environment) or pd.isna(environment)):
            raise InputError(f"rank takes the name of one environment, not {environment!r}.")
        table = super().rank(X, fixed=fixed, lower_is_better=lower_is_better)
        if environment is None:
            return table
        name = self.environments_.index[self._places(pd.Series([environment]))[0]]
        own = {in_environment(column, name): column for column in [*_COLUMNS, "phenotyped"]}
        return best_first(table[["id", *own]].rename(columns=own), lower_is_better)

    def _columns(self, lines: Any, fixed: Any, uncertainty: bool) -> dict[str, np.ndarray]:
        found = super()._columns(lines, None, uncertainty)
        frame = per_record("fixed", fixed, lines.ids, len(lines))
        overall, levels = self._levels(frame)
        columns = {name: found[name] for name in _COLUMNS}
        columns["prediction"] = overall + found["genetic_value"]
        known, trained = lines.ids is not None and self.training_ids_, pd.Index(self.training_ids_)
        for name, level, tested in zip(
            self.environments_.index, levels, self.tested_.T, strict=True
        ):
            own = {column: found[in_environment(column, name)] for column in _COLUMNS[1:]}
            own["phenotyped"] = (
                lines.ids.isin(trained[tested]) if known else np.full(len(lines), pd.NA)
            )
            own = {"prediction": level + own["genetic_value"], **own}
            columns |= {in_environment(column, name): values for column, values in own.items()}
        return columns

    def _levels(self, frame: pd.DataFrame | None) -> tuple[Any, Any]:
        """The fixed part of the predictions: overall, and in each environment."""
        design, coefficients = self.fixed_design_, self.fixed_coefficients_
        if frame is None:
            return coefficients[0], self.environments_["mean"]
        if design.columns == [ENVIRONMENT]:
            raise InputError(
                "The model has no fixed effects but the environment: use environment=."
            )
        names = self.environments_.index
        first = design.matrix(frame.assign(**{ENVIRONMENT: names[0]}), len(frame)) @ coefficients
        effects = np.append(0, coefficients[1 : len(names)])
        return first + design.averages[: len(names) - 1] @ effects[1:], first + effects[:, None]

    def _places(self, wanted: pd.Series) -> np.ndarray:
        """The position of each wanted environment, or -1 where none is named."""
        names, named = self.environments_.index, wanted.notna().to_numpy()
        places, labels = np.full(len(wanted), -1), text_labels(pd.Index(wanted[named].to_numpy()))
        places[named] = names.get_indexer(labels)
        if len(strays := labels[places[named] < 0].unique()):
            raise InputError(
                f"The trial has no environment {some(strays)}; it has {some(names)}. For a new "
                "environment, use the overall prediction."
            )
        return places


def trial_conditions(environment: pd.Series, fixed: pd.DataFrame | None) -> dict[str, Any]:
    """A trial's fixed effects by record: the environment as a factor, and then the others."""
    others = {} if fixed is None else {name: fixed[name].array for name in fixed}
    if ENVIRONMENT in others:
        raise InputError(f"The environment is fitted already: leave {ENVIRONMENT!r} out of fixed.")
    return {ENVIRONMENT: environment.astype("category").array, **others}


def _one_each(environment: Any, labels: pd.Index | None, count: int) -> pd.Series:
    if np.ndim(environment) == 0:
        raise InputError(f"environment must hold a label for each record, not {environment!r}.")
    if isinstance(environment, list | tuple):
        environment = np.array(environment, object)  # NumPy would turn NaN among text into "nan"
    frame = per_record(ENVIRONMENT, environment, labels, count)
    assert frame is not None
    if frame.shape[1] != 1:
        raise InputError("environment must be one column. Join site and year into one label.")
    return frame.iloc[:, 0]
