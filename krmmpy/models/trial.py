"""Multi-environment trials: each line overall, and in every environment."""

from typing import Any, Self

import numpy as np
import pandas as pd

from krmmpy.data.factors import ENVIRONMENT, as_factor
from krmmpy.data.fixed import term_values
from krmmpy.data.joining import join_records, one_trait
from krmmpy.data.labels import one_per_record
from krmmpy.kernels.functions import NONLINEAR
from krmmpy.models.gblup import GBLUP
from krmmpy.models.mixed.estimator import MixedModel
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.multivariate.environments import INTERACTION, MAIN, Environments
from krmmpy.models.multivariate.estimation_error import dual_errors
from krmmpy.models.multivariate.predictor import SlotPredictor
from krmmpy.models.multivariate.reporting import MATRICES
from krmmpy.models.rkhs import RKHS
from krmmpy.models.training import Training
from krmmpy.runtime.errors import InputError, note, one_of, some
from krmmpy.solvers.multivariate.structures import Compound

_BY_ENVIRONMENT = ["prediction", "genetic_value", "se", "reliability", "phenotyped", "line_value"]


class TrialModel(MixedModel):
    """y = environment + Xβ + random factors + g + line + line:environment + e, by REML.

    Environments are fixed, and each has its own residual variance. A line has a genetic value in
    every environment, and these have the covariance Σ ⊗ K. Its overall value is the mean of what
    the environments have in common, which is also what to expect of it in a new one. Lines may be
    missing from any environment, and may be replicated.

    Parameters
    ----------
    kernel : "linear", "precomputed", or one of RKHS's
        K is a kernel of the markers, or X itself, such as a `pedigree_matrix`.
    covariance : "auto", "compound", "fa1", "fa2", … or "unstructured"
        The form of Σ: one variance and one correlation, that many common factors, or none at all.
        "auto" chooses by AIC.
    rate_decay : "auto" or float
        As in `RKHS`.
    solver : "auto", "exact" or "grouped"
        "grouped" estimates the variances within groups of relatives, and its reliabilities are
        approximate. "auto" picks by size.

    Attributes
    ----------
    environments_ : pandas.DataFrame
        Each environment's number of `lines` and `records`; its `mean`, the prediction there for a
        line of genetic value 0; its `genetic` variance; and its `residual` one, with `residual_se`.
    covariance_, aic_ : str, pandas.Series
        The form of Σ, and the AIC of each form that was fitted.
    genetic_covariance_, genetic_correlations_ : pandas.DataFrame
        Among the environments. Each has standard errors, as in `genetic_correlations_se_`.
    genetic_correlation_ : float
        The mean of those correlations.
    variance_components_, variance_components_se_ : pandas.Series
        "genetic", the mean covariance of two environments; "interaction", the rest of their mean
        variance; the terms of the plots; and the mean "residual".
    h2_ : float
        The share of "genetic" in the variance of one record within an environment.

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

    RESULTS = (
        *MixedModel.RESULTS,
        *("environments", "genetic_correlation", "covariance", "aic", "rate_decay"),
        *(f"genetic_{name}" for name in MATRICES),
    )
    STATE = (*MixedModel.STATE, "tested")

    def __init__(
        self,
        *,
        kernel: str = "linear",
        covariance: str = "auto",
        rate_decay: float | str = "auto",
        solver: str = "auto",
    ) -> None:
        self.kernel = kernel
        self.covariance = covariance
        self.rate_decay = rate_decay
        self.solver = solver

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        environment: Any = None,
        fixed: Any = None,
        random: Any = None,
        spatial: Any = None,
        maternal: Any = None,
        sample_weight: Any = None,
        data: pd.DataFrame | None = None,
        lower_is_better: bool = False,
    ) -> Self:
        """Fit a long table: `y` has a value for each record, and `environment` a label.

        A factor whose labels recur between environments, such as blocks 1 to 10, is nested in them.
        For records with standard errors, `sample_weight` is 1 / se². See also `GBLUP.fit`.
        """
        lines = self.lines_of(X)
        given = {"environment": environment, "fixed": fixed, "random": random, "data": data}
        given |= {"spatial": spatial, "maternal": maternal}
        records = join_records(lines, one_trait(y), sample_weight=sample_weight, **given)
        return self.fit_records(lines, records, lower_is_better)

    @property
    def environments(self) -> list[str]:
        return self.environments_.index.tolist()

    def _fit_terms(self, training: Training) -> np.ndarray:
        kind = one_of("kernel", self.kernel, ("linear", "precomputed", *NONLINEAR))
        if training.records.environment is None:
            raise InputError("TrialModel needs environment=, with a label for each record.")
        maker = RKHS(kind, rate_decay=self.rate_decay) if kind in NONLINEAR else GBLUP()
        basis, kernels = maker.kernels_of(training)
        if len(kernels) > 1:
            raise InputError(f"TrialModel takes one kernel, not {some(kernels)}.")
        if isinstance(maker, RKHS) and kind != "polynomial":
            self.rate_decay_ = maker.rate_decay_
        plots = training.plots
        trial = Environments(plots, kernels.popitem()[1], self.covariance, self.solver)
        predictor = SlotPredictor.of(basis, trial.equations, overall=True)
        if predictor.exact and not isinstance(trial.fit.genetic, Compound):
            predictor.dual_errors = dual_errors(trial.fit)
        self._keep_plots(plots, trial.effects)
        effects, means = predictor.marker_effects, predictor.by_line(predictor.cell_means)
        effects, coefficients = None if effects is None else effects[:, 0], trial.coefficients
        solution = Solution(trial.components, predictor, coefficients, means, effects)
        self._report(solution, [MAIN, INTERACTION])
        self.solver_ = "exact" if predictor.exact else "grouped"
        self.genetic_variances_ = trial.kernel_variance * predictor.covariances[0].diagonal()
        self._describe_environments(trial)
        return coefficients

    def _describe_environments(self, trial: Environments) -> None:
        self.covariance_, self.aic_ = trial.fit.genetic.name, pd.Series(trial.aic, name="aic")
        for name, table in (tables := trial.genetic_tables).items():
            setattr(self, f"genetic_{name}_", table)
        between = tables["correlations"].to_numpy()[np.triu_indices(len(trial.names), 1)]
        self.genetic_correlation_ = float(between.mean()) if between.size else 1.0
        main, interaction = self.variance_components_[[MAIN, INTERACTION]]
        if interaction and not main:
            note("REML finds no main genetic effect: rank the lines within each environment.")
        self.tested_ = trial.tested[self.sample_lines_]
        self.environments_ = trial.summary(np.diag(tables["covariance"]))

    def predict(  # type: ignore[override]
        self, X: Any, environment: Any = None, *, return_std: bool = False, fixed: Any = None
    ) -> Any:
        """Predict overall, in one environment, or in one for each row of X (None is overall).

        Without `fixed`, the conditions are the average ones of the trial, or of that environment.
        """
        lines = self.lines_of(X)
        columns = self._columns(lines, fixed, return_std)
        rows = np.arange(len(lines)) * (1 + len(self.environments_))
        if environment is not None:
            given = [environment] * len(lines) if np.ndim(environment) == 0 else environment
            rows += 1 + self._places(one_per_record(ENVIRONMENT, given, lines.index, len(lines)))
        prediction = columns["prediction"][rows]
        return (prediction, columns["se"][rows]) if return_std else prediction

    def predictions(self, X: Any, *, fixed: Any = None) -> pd.DataFrame:
        """A row for each line overall, with no `environment`, and one for each environment."""
        table, names = super().predictions(X, fixed=fixed), self.environments_.index
        codes = np.resize(np.arange(-1, len(names)), len(table))
        return table.assign(**{ENVIRONMENT: pd.Categorical.from_codes(codes, names)})

    def _phenotyped(self, ids: pd.Index) -> np.ndarray:
        tested = pd.DataFrame(self.tested_, self.training_ids_).groupby(level=0).any()
        there = tested.reindex(ids, fill_value=False).to_numpy()
        return np.column_stack([there.any(axis=1), there]).ravel()

    def ranked(
        self, predictions: pd.DataFrame, lower_is_better: bool | None = None
    ) -> pd.DataFrame:
        names, table = self.environments_.index, predictions.drop(columns=ENVIRONMENT)
        parts = [table[k :: 1 + len(names)].reset_index(drop=True) for k in range(1 + len(names))]
        within = (
            part.filter(_BY_ENVIRONMENT).add_suffix(f"[{name}]")
            for name, part in zip(names, parts[1:], strict=True)
        )
        values = table["genetic_value"].to_numpy().reshape(-1, 1 + len(names))[:, 1:]
        overall = parts[0].assign(stability=values.std(axis=1))
        return super().ranked(pd.concat([overall, *within], axis=1).copy(), lower_is_better)

    def rank(
        self,
        X: Any,
        environment: Any = None,
        *,
        fixed: Any = None,
        lower_is_better: bool | None = None,
    ) -> pd.DataFrame:
        """The overall ranking, with columns such as `prediction[A]` for each environment A.

        `stability` is the standard deviation of a line's genetic values over the environments.
        With `environment`, the plain table of that environment alone, ranked there.
        """
        if environment is None:
            return super().rank(X, fixed=fixed, lower_is_better=lower_is_better)
        if np.ndim(environment) or pd.isna(environment):
            raise InputError(f"rank takes the name of one environment, not {environment!r}.")
        table = self.predictions(X, fixed=fixed)
        there = table.pop(ENVIRONMENT).cat.codes == self._places(pd.Series([environment]))[0]
        return super().ranked(table[there], lower_is_better)

    def _levels(self, fixed: pd.DataFrame | None, count: int) -> np.ndarray:
        design, summary = self.fixed_design_, self.environments_
        if fixed is None:
            return np.tile(np.append(self.fixed_coefficients_[0], summary["mean"]), count)
        if design.columns == [ENVIRONMENT]:
            raise InputError(
                "The model has no fixed effects but the environment: use environment=."
            )
        frames = (self._conditions_in(name, fixed) for name in summary.index)
        levels = np.array([design.level(frame, self.fixed_coefficients_) for frame in frames])
        return np.vstack([np.average(levels, 0, summary["records"]), levels]).T.ravel()

    def _conditions_in(self, environment: str, fixed: pd.DataFrame) -> pd.DataFrame:
        """A nested level that only other environments have counts as this one's first."""
        frame = fixed.assign(**{ENVIRONMENT: environment})
        for name, levels in self.fixed_design_.levels.items():
            if name.startswith(f"{ENVIRONMENT}:"):
                given = as_factor(term_values(frame, name)).astype(object)
                labels = pd.Series(given).str.removeprefix(f"{environment}:")
                elsewhere = pd.concat([f"{other}:" + labels for other in self.environments])
                known = elsewhere.isin(levels).groupby(level=0).any() | labels.isna()
                if not known.all():
                    raise InputError(
                        f"The fixed effect {name.partition(':')[2]!r} has levels that training did "
                        f"not have: {some(labels[~known].unique())}."
                    )
                replaced = labels.notna() & ~pd.Series(given).isin(levels)
                first = next(level for level in levels if level.startswith(f"{environment}:"))
                frame[name] = np.where(replaced, first, given)
        return frame

    def _places(self, wanted: pd.Series) -> np.ndarray:
        """The position of each wanted environment, or -1 where none is named."""
        names, factor = self.environments_.index, as_factor(wanted)
        if len(strays := factor.categories.difference(names, sort=False)):
            raise InputError(
                f"The trial has no environment {some(strays)}; it has {some(names)}. For a new "
                "environment, use the overall prediction."
            )
        return factor.set_categories(names).codes
