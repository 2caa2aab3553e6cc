"""Several traits in one model."""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from krmmpy.data.dosages import Dosages
from krmmpy.data.joining import join_records, trait_columns, ungenotyped, usable_jointly
from krmmpy.data.records import Records
from krmmpy.models.base import Batch, GenomicModel
from krmmpy.models.bayesian import BayesianRegression
from krmmpy.models.gblup import GBLUP
from krmmpy.models.hybrids import Hybrids
from krmmpy.models.mixed.estimator import MixedModel
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.multivariate.predictor import SlotPredictor, TraitPredictor
from krmmpy.models.multivariate.reporting import MATRICES, correlations
from krmmpy.models.multivariate.sampled import posterior_tables
from krmmpy.models.multivariate.traits import Traits, check_distinct
from krmmpy.models.rkhs import RKHS
from krmmpy.models.training import Lines, Training
from krmmpy.models.values import GeneticValues, lower_traits
from krmmpy.runtime.errors import InputError, note, one_of

TRAIT = "trait"
CORRELATED = "error_correlation", "genetic_correlation"  # columns, with a trait's name in brackets
_BY_TRAIT = (
    *("h2", "h2_se", "line_h2", "variance_components", "variance_components_se"),
    *("marker_effects", "inclusion_probabilities"),
)


class JointModel(GenomicModel):
    """`model` for several traits at once, with a covariance among them in every random term.

    `GBLUP`, `RKHS` and `BayesianRegression` fit one of these when they are given a table of traits.
    Any value may be missing. The residuals of one row of that table covary.

    Parameters
    ----------
    model : GBLUP, RKHS or BayesianRegression, default GBLUP()
    covariance : "auto", "unstructured", "fa1", "fa2", …
        The form of the genetic covariance. "auto" is unstructured up to 8 traits, and beyond that
        has the number of factors with the lowest AIC. BayesianRegression's is unstructured.

    Attributes
    ----------
    genetic_covariance_, genetic_correlations_ : pandas.DataFrame
    residual_covariance_, residual_correlations_ : pandas.DataFrame
        Each has standard errors, as in `genetic_correlations_se_`.
    h2_, variance_components_, fixed_effects_, marker_effects_ : pandas.Series or DataFrame
        With an entry or a column for each trait.
    traits_ : dict
        Each trait's part of the fit, as a fitted model of that trait.

    Examples
    --------
    >>> import krmmpy as kp
    >>> data = kp.simulate("Base", seed=1, n_train=200, n_test=20, n_markers=500)
    >>> noise = np.random.default_rng(0).normal(size=200)
    >>> Y = pd.DataFrame({"yield": data.y_train, "height": data.g_train + noise})
    >>> JointModel().fit(data.X_train, Y).predict(data.X_test).shape
    (20, 2)
    """

    RESULTS = (
        *GenomicModel.RESULTS,
        *("traits", "solver", "covariance", "aic", "rate_decay", "convergence"),
        "inclusion_probabilities",
        *(f"{term}_{name}" for term in ("genetic", "residual") for name in MATRICES),
    )
    STATE = (*GenomicModel.STATE, "predictor")

    def __init__(self, model: GenomicModel | None = None, *, covariance: str = "auto") -> None:
        self.model = model
        self.covariance = covariance

    @property
    def _single(self) -> GBLUP | RKHS | BayesianRegression:
        model = GBLUP() if self.model is None else self.model
        if not isinstance(model, GBLUP | RKHS | BayesianRegression):
            raise InputError(
                "Only GBLUP, RKHS and BayesianRegression fit traits jointly, not "
                f"{type(model).__name__}."
            )
        return model

    def for_folds(self) -> GenomicModel:
        return clone(self).set_params(model=self._single.for_folds())

    def lines_of(self, X: Any) -> Lines:
        return self._single.lines_of(X)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        fixed: Any = None,
        random: Any = None,
        spatial: Any = None,
        maternal: Any = None,
        sample_weight: Any = None,
        data: pd.DataFrame | None = None,
        lower_is_better: bool | Collection[str] = False,
    ) -> Self:
        """As `GBLUP.fit`, with a column of `y` for each trait.

        `sample_weight` may have such columns too, and `lower_is_better` may name some traits.
        """
        lines, given = self.lines_of(X), {"fixed": fixed, "random": random, "data": data}
        given |= {"spatial": spatial, "maternal": maternal}
        records = join_records(lines, trait_columns(y), sample_weight=sample_weight, **given)
        return self.fit_records(lines, records, lower_is_better)

    def fit_records(
        self, lines: Lines, records: Records, lower_is_better: bool | Collection[str] = False
    ) -> Self:
        self._forget()
        return self.fit_training(self.training(lines, records), lower_is_better)

    @staticmethod
    def training(lines: Lines, records: Records) -> Training:
        if len(records.traits) < 2:
            raise InputError(f"A joint fit needs several traits, but has only {records.trait!r}.")
        if records.by_environment:
            note(
                "In a joint fit, environments are fixed effects, and share the residual variances."
            )
        strays = dict.fromkeys(line for t in records.traits for line in ungenotyped(records, t))
        kept = usable_jointly(replace(records, by_environment=False), lines)
        return Training.of_usable(lines, kept, list(strays))

    def fit_training(
        self, training: Training, lower_is_better: bool | Collection[str] = False
    ) -> Self:
        single, names = clone(self._single), list(training.records.traits)
        lower = lower_traits(lower_is_better, names)
        if single.engine != "native":
            raise InputError('A joint fit needs engine="native".')
        self._describe(training, names[0] in lower)
        self.traits_: dict[str, GenomicModel] = {}
        if isinstance(single, BayesianRegression):
            tables = self._sample(single, training, lower)
        else:
            tables = self._solve(single, training, lower)
        for name, value in (tables | self._side_by_side()).items():
            setattr(self, f"{name}_", value)
        self.genetic_variances_ = np.concatenate([m.genetic_variances_ for m in self._members])
        if any(member.line_effects_ is not None for member in self._members):
            self.line_effects_ = np.zeros(len(training.records.rows))  # the members have them
        return self._finish(training, np.array([m.fixed_coefficients_[0] for m in self._members]))

    def _sample(
        self, single: BayesianRegression, training: Training, lower: Collection[str]
    ) -> dict[str, pd.DataFrame]:
        one_of("covariance", self.covariance, ("auto", "unstructured"))
        check_distinct(pd.DataFrame(training.records.traits))
        members, drawn = single.of_traits(training, lower)
        self.traits_ |= members
        self.covariance_, self.convergence_ = "unstructured", drawn.convergence
        if not self.convergence_.converged:
            note(f"BayesianRegression's results may be imprecise. {self.convergence_}")
        return posterior_tables(drawn, list(members))

    def _solve(
        self, single: GBLUP | RKHS, training: Training, lower: Collection[str]
    ) -> dict[str, pd.DataFrame]:
        names, (basis, kernels) = list(training.records.traits), single.kernels_of(training)
        traits = Traits(training.records, kernels, self.covariance, single.solver)
        self.predictor_ = predictor = SlotPredictor.of(basis, traits.equations, overall=False)
        self.solver_ = single.solver_ = "exact" if predictor.exact else "grouped"
        self.covariance_, self.aic_ = traits.fit.genetic.name, pd.Series(traits.aic, name="aic")
        for slot, (name, components) in enumerate(zip(names, traits.components(), strict=True)):
            effects = predictor.marker_effects
            solution = Solution(
                components,
                TraitPredictor(predictor, slot),
                traits.coefficients(slot),
                predictor.padded(predictor.cell_means)[:, slot],
                None if effects is None else effects[:, slot],
            )
            own = replace(training.of_trait(name), records=traits.plots[slot].records)
            self.traits_[name] = single.as_solved(
                own, name in lower, traits.plots[slot], solution, traits.effects(slot)
            )
        return traits.tables()

    @property
    def _members(self) -> list[GenomicModel]:
        return list(self.traits_.values())

    def _side_by_side(self) -> dict[str, object]:
        each = {trait: member.results() for trait, member in self.traits_.items()}
        first = next(iter(each.values()))
        found = {"rate_decay": first["rate_decay"]} if "rate_decay" in first else {}
        for name in filter(first.__contains__, _BY_TRAIT):
            values = {trait: results[name] for trait, results in each.items()}
            scalar = np.ndim(first[name]) == 0
            found[name] = pd.Series(values) if scalar else pd.concat(values, axis=1, sort=False)
        if "fields" in first:
            fields = (results["fields"].assign(**{TRAIT: t}) for t, results in each.items())
            found["fields"] = pd.concat(fields, ignore_index=True)
        return found

    @property
    def fixed_effects_(self) -> pd.DataFrame:
        return pd.concat({name: m.fixed_effects_ for name, m in self.traits_.items()}, axis=1)

    def _batch_size(self) -> int:
        return self._members[0]._batch_size()

    @property
    def _mixed(self) -> dict[str, MixedModel]:
        if not hasattr(self, "predictor_"):
            raise InputError("This needs a joint fit of GBLUP or RKHS.")
        return cast("dict[str, MixedModel]", self.traits_)

    def _genetic_values(self, lines: Batch, uncertainty: bool) -> GeneticValues:
        if hasattr(self, "predictor_"):
            if not uncertainty:
                return self.predictor_.evaluate(lines, False)
            values, prior, errors = self.predictor_.with_errors(lines)
        else:
            each = [member._genetic_values(lines, uncertainty) for member in self._members]
            values = GeneticValues.woven(each)
            if not uncertainty:
                return values
            members = cast("list[BayesianRegression]", self._members)
            draws = np.stack([member.value_draws(cast("Dosages", lines)) for member in members], 1)
            draws -= draws.mean(axis=2, keepdims=True)
            errors = draws @ draws.swapaxes(1, 2)
            prior = np.broadcast_to(self.results()["genetic_covariance"], errors.shape)
        for kind, matrices in zip(CORRELATED, (errors, prior), strict=True):
            rows = correlations(matrices).reshape(-1, len(self.traits_))
            values.columns |= {f"{kind}[{name}]": rows[:, k] for k, name in enumerate(self.traits_)}
        return values

    def _levels(self, fixed: pd.DataFrame | None, count: int) -> np.ndarray:
        each = [np.broadcast_to(m._levels(fixed, count), count) for m in self._members]
        return np.ravel(each, "F")

    def _own_effects(self, keys: np.ndarray | pd.Index, by_id: bool) -> np.ndarray:
        zeros = np.zeros(len(keys))
        each = [
            zeros if m.line_effects_ is None else m._own_effects(keys, by_id) for m in self._members
        ]
        return np.ravel(each, "F")

    def _phenotyped(self, ids: pd.Index) -> np.ndarray:
        return np.ravel([member._phenotyped(ids) for member in self._members], "F")

    def predict(self, X: Any, return_std: bool = False, *, fixed: Any = None) -> Any:
        """Lines × traits, and with `return_std` their standard errors too."""
        found, shape = super().predict(X, return_std, fixed=fixed), (-1, len(self.traits_))
        return tuple(part.reshape(shape) for part in found) if return_std else found.reshape(shape)

    def predictions(self, X: Any, *, fixed: Any = None) -> pd.DataFrame:
        """A row for each line and `trait`."""
        table, names = super().predictions(X, fixed=fixed), list(self.traits_)
        return table.assign(**{TRAIT: np.resize(np.array(names, object), len(table))})

    def by_trait(self, predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Each trait's rows of `predictions`, as its own model would give them."""
        shared = [TRAIT, *(f"{kind}[{name}]" for kind in CORRELATED for name in self.traits_)]
        table, step = predictions.drop(columns=shared), len(self.traits_)
        return {n: table[k::step].reset_index(drop=True) for k, n in enumerate(self.traits_)}

    def ranked(
        self, predictions: pd.DataFrame, lower_is_better: bool | Collection[str] | None = None
    ) -> pd.DataFrame:
        """Columns such as `prediction[a]` and `rank[a]`, ordered by the first trait's ranks."""
        names, parts = list(self.traits_), []
        lower = None if lower_is_better is None else lower_traits(lower_is_better, names)
        for name, own in self.by_trait(predictions).items():
            down = None if lower is None else name in lower
            table = self.traits_[name].ranked(own.assign(id=own.index), down)
            parts.append(table.set_index("id").add_suffix(f"[{name}]"))
        between = {
            f"{kind}[{a},{b}]": predictions[f"{kind}[{b}]"].to_numpy()[k :: len(names)]
            for kind in CORRELATED
            for (k, a), (_, b) in combinations(enumerate(names), 2)
        }
        table = pd.concat([own["id"], *parts, pd.DataFrame(between)], axis=1)
        return table.loc[parts[0].index].reset_index(drop=True)

    def leave_one_out(self) -> pd.DataFrame:
        """As `GBLUP.leave_one_out`, with a column `trait`. All of a line's traits are left out."""
        return pd.concat(m.leave_one_out().assign(**{TRAIT: n}) for n, m in self._mixed.items())

    def combining_ability(self, X: Hybrids) -> pd.DataFrame:
        """As `GBLUP.combining_ability`, with a column `trait`."""
        each = (m.combining_ability(X).assign(**{TRAIT: n}) for n, m in self._mixed.items())
        return pd.concat(each, ignore_index=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of the traits' R²."""
        traits = trait_columns(y)
        return float(
            np.mean([m.score(X, traits[n], sample_weight) for n, m in self.traits_.items()])
        )

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._single)
