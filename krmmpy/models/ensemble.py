"""A weighted average of models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.models.base import Batch, GenomicModel
from krmmpy.models.catalog import MODELS, make_model
from krmmpy.models.conditions import line_means, within_conditions
from krmmpy.models.folds import Refits, assign_folds, out_of_fold
from krmmpy.models.inputs import MarkerLines
from krmmpy.models.plots import is_plain
from krmmpy.models.stacking import line_precisions, stacking_weights
from krmmpy.models.training import DENSE_LINES, Training
from krmmpy.models.values import GeneticValues
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note, one_of, whole_number
from krmmpy.samplers.chains import chain_generators, chain_threads

MEMBERS = ("gblup", "gblup-ad", "rkhs", "netsparse")
FOLDS = 5


class Ensemble(GenomicModel):
    """ĝ = Σₖ wₖĝₖ over additive, dominance, kernel and sparse models, with wₖ ≥ 0 and Σₖ wₖ = 1.

    The standard error takes the weights as the members' probabilities:
    se² = Σₖ wₖ(seₖ² + (ĝₖ − ĝ)²).

    Parameters
    ----------
    members : sequence of str
        Models by their command-line names: "gblup", "gblup-ad", "rkhs" and "netsparse" by default.
        One that cannot be fitted to the data is left out, with a note.
    folds : int, optional
        Learn the weights by cross-validation in so many folds. By default that is done, in five,
        only without "netsparse". With it they stay at its 87%, since learning them gains little.
    random_state : int or Generator, optional
        With an int, each member is the model that it would be alone with that seed.
    n_jobs : int, optional
        Threads for the samplers' chains; all by default. The result does not depend on it.

    Attributes
    ----------
    weights_, abilities_ : pandas.Series
        Each member's weight, and the correlation of its out-of-fold predictions with line means
        (NaN without folds).
    h2_ : float
        The weighted mean of the members', if they all have one.
    marker_effects_ : pandas.Series
        The weighted mean of those of the members that have them.
    members_ : dict
        The fitted members, by name.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (150, 30))
    >>> y = (X[:, 3] - 1) * (X[:, 20] - 1) + 0.3 * rng.standard_normal(150)
    >>> Ensemble(folds=5, random_state=1).fit(X, y).weights_.idxmax()
    'netsparse'
    """

    RESULTS = (*GenomicModel.RESULTS, "weights", "abilities", "members")

    def __init__(
        self,
        members: Sequence[str] = MEMBERS,
        *,
        folds: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.members = members
        self.folds = folds
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def has_uncertainty(self) -> bool:  # type: ignore[override]
        members = getattr(self, "members_", {})
        return all(member.has_uncertainty for member in members.values())

    def _names(self) -> list[str]:
        given = self.members.split(",") if isinstance(self.members, str) else self.members
        if np.ndim(given) != 1 or not len(given):
            raise InputError(f"members must be a list of model names, not {self.members!r}.")
        choices = [name for name in MODELS if name != "auto"]
        return list(dict.fromkeys(one_of("A member", name, choices) for name in given))

    def _fit_terms(self, training: Training) -> np.ndarray:
        count = None if self.folds is None else whole_number("folds", self.folds, 2)
        drawn = int(chain_generators(self.random_state, 1)[0].integers(2**31))
        seed = self.random_state if isinstance(self.random_state, int) else drawn
        self.members_ = self._fit_members(training, seed)
        prior = _prior(list(self.members_))
        self.weights_, self.abilities_ = prior / prior.sum(), prior * np.nan
        if count or "netsparse" not in self.members_:
            self._learn_weights(training, prior, count or FOLDS, seed)
        self._average_results()
        return self._average([member.fixed_coefficients_ for member in self.members_.values()])

    def for_folds(self) -> GenomicModel:
        return _InFold(**self.get_params())

    def _member(self, name: str, seed: int) -> GenomicModel:
        return make_model(name, seed)

    def _learn_weights(self, training: Training, prior: pd.Series, count: int, seed: int) -> None:
        dosages = training.dosages
        # The folds take plots as their adjusted means, so that no fold has to adjust them again.
        records = training.records if is_plain(training.records) else training.means.records
        records = records.on_rows(records.rows)
        prints = pd.Index(dosages.fingerprints())
        folds = assign_folds(prints.unique(), count, seed).loc[prints].to_numpy()
        try:
            predicted = self._cross_validate(dosages, records, folds)
        except InputError as error:
            note(f"The ensemble keeps its prior weights, as it cannot cross-validate: {error}")
        else:
            table = np.column_stack([records.y, predicted[records.line]])
            means = line_means(within_conditions(table, records, {}), records.line, records.weights)
            self._weigh(means, np.bincount(records.line, records.weights), prior)

    def _fit_members(self, training: Training, seed: int) -> dict[str, GenomicModel]:
        chain_threads(self.n_jobs)  # a bad value must not pass for one member's failure
        members, failures = {}, {}
        for name in self._names():
            member = self._member(name, seed)
            if "n_chains" in member.get_params():
                member.set_params(n_jobs=self.n_jobs)
            try:
                with progress.task(f"Fitting {name}"):
                    members[name] = member.fit_training(training, self.lower_is_better_)
            except InputError as error:
                failures[name] = error
        if not members:
            raise next(iter(failures.values()))
        for name, reason in failures.items():
            note(f"The ensemble leaves out {name}. {reason}")
        return members

    def _cross_validate(self, dosages: Dosages, records: Records, folds: np.ndarray) -> np.ndarray:
        """Lines × members."""
        lines = MarkerLines(dosages, distinct=True)
        refits, columns = Refits(lines, lines.is_shared or len(lines) <= DENSE_LINES), []
        for member in self.members_.values():
            columns.append(out_of_fold(member.for_folds(), refits, records, folds))
        return np.column_stack(columns)

    def _average_results(self) -> None:
        members = list(self.members_.values())
        results = [member.results() for member in members]
        if all("h2" in own for own in results):
            self.h2_ = float(self._average([own["h2"] for own in results]))
        if all("line_h2" in own for own in results):
            self.line_h2_ = float(self._average([own["line_h2"] for own in results]))
        effects = pd.DataFrame(
            {
                n: own["marker_effects"]
                for n, own in zip(self.members_, results, strict=True)
                if "marker_effects" in own
            }
        )
        if effects.size:
            weights = self.weights_[effects.columns]
            self.marker_effects_ = (effects @ weights / weights.sum()).rename("effect")
        if members[0].line_effects_ is not None:
            self.line_effects_ = self._average([member.line_effects_ for member in members])
        if "fields" in results[0]:
            trend = self._average([own["fields"]["trend"] for own in results])
            self.fields_ = results[0]["fields"].assign(trend=trend)
        self.random_effects_ = {
            name: first * 0 + self._average([member.random_effects_[name] for member in members])
            for name, first in members[0].random_effects_.items()
        }

    def _weigh(self, means: np.ndarray, information: np.ndarray, prior: pd.Series) -> None:
        errors = means[:, :1] - means[:, 1:]
        precisions = line_precisions(errors.mean(axis=1), information)
        self.weights_ = pd.Series(
            stacking_weights(errors, precisions, prior.to_numpy()), prior.index
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            self.abilities_ = pd.Series(np.corrcoef(means.T)[0, 1:], prior.index)

    def _average(self, values: Sequence[Any]) -> np.ndarray:
        return self.weights_.to_numpy() @ np.array(values)

    def _batch_size(self) -> int:
        return min(member._batch_size() for member in self.members_.values())

    def _genetic_values(self, dosages: Batch, uncertainty: bool) -> GeneticValues:
        parts = [member.evaluate(dosages, uncertainty) for member in self.members_.values()]
        value = self._average([part.value for part in parts])
        if not uncertainty:
            return GeneticValues(value)
        variance = self._average(
            [part.table()["se"] ** 2 + (part.value - value) ** 2 for part in parts]
        )
        reliability = self._average([part.reliability for part in parts])
        return GeneticValues(value, np.sqrt(variance), reliability)


class _InFold(Ensemble):
    """Short chains and the prior's weights, since learning them would nest folds within folds."""

    def _member(self, name: str, seed: int) -> GenomicModel:
        return make_model(name, seed).for_folds()

    def _learn_weights(self, training: Training, prior: pd.Series, count: int, seed: int) -> None:
        pass


def _prior(names: list[str]) -> pd.Series:
    """Dirichlet parameters. NetSparse gets most of the prior weight, because it already averages
    over additive, dominance and epistatic effects.
    """
    others = 0.2 if "netsparse" in names else 1.0
    return pd.Series([4.0 if name == "netsparse" else others for name in names], names)
