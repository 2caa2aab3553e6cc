"""The Bayesian alphabet as an estimator."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from krmmpy.bridge.sampling import sample_in_r
from krmmpy.bridge.session import delegated
from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.kernels.coding import Coding, Design, separable_dominance
from krmmpy.models.multivariate.sampled import TraitsDrawn, sample_traits
from krmmpy.models.plots import LINE, is_plain, random_factors
from krmmpy.models.sampled import SampledModel
from krmmpy.models.several import OneOrSeveralTraits
from krmmpy.models.training import Lines, Training
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError, about, note, one_of, some, whole_number, without_notes
from krmmpy.samplers.diagnostics import Convergence, monte_carlo_error, to_arviz
from krmmpy.samplers.gibbs.draws import Drawn, EffectDraws, Keeper, chosen_draws
from krmmpy.samplers.gibbs.posterior import sample
from krmmpy.samplers.gibbs.priors import (
    MODELS,
    SPARSE,
    Prior,
    effect_prior,
    proportion,
    residual_prior,
)
from krmmpy.samplers.gibbs.problem import Model, Response
from krmmpy.samplers.gibbs.terms import Term
from krmmpy.samplers.recording import Schedule, Traces
from krmmpy.samplers.standard import standardise
from krmmpy.solvers.terms import Term as RandomTerm

VAGUE_DEGREES, VAGUE_SHARE = 0.5, 0.01
GENETIC = ("additive", "dominance")
_TRACED = {*GENETIC, "residual", "h2", "inclusion", "genetic values", "chain", "draw"}


class BayesianRegression(OneOrSeveralTraits, SampledModel):
    """y = Xβ + Σⱼ mⱼbⱼ + e for centred dosages mⱼ, by Gibbs sampling.

    Given a table of traits, it fits them together: see `JointModel`.

    Parameters
    ----------
    prior : "BayesB", "BayesA", "BayesC", "BRR" or "BL"
        The effects bⱼ are normal (BRR), Student's t (BayesA) or Laplace (BL); or they are 0
        with a probability that is learnt, and otherwise t (BayesB) or normal (BayesC).
    effects : "A" or "AD"
        "AD" gives each marker a dominance effect too (NOIA coding), under a prior of its own.
    response_type : "gaussian" or "ordinal"
        "ordinal" fits scores such as 0/1 or 1 to 5 by a threshold model. Predictions are then
        expected scores; genetic values and variances are those of the liability.
    n_iter, burn_in, thin, n_chains : int
        Sweeps of each chain, how many are discarded (a fifth by default), and which are kept.
    r2 : float, optional
        The share of variance that the markers are expected to explain, which gives BGLR's
        priors with that R2. The default is BGLR's at 0.5, but vague about the common variance of
        BRR and BayesC, where BGLR's gives pure noise a heritability. An ordinal trait gets that
        vague prior only if some line has records in different classes.
    n_draws : int
        How many draws of the effects the model keeps for standard errors.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads for the chains; all by default. The result does not depend on it.
    engine : "native" or "r"
        "r" has BGLR draw the chains, one after another, under the same priors. For a random
        factor, it takes the nearest prior that it has.

    Attributes
    ----------
    marker_effects_, inclusion_probabilities_ : pandas.Series
        The posterior mean effect of one more copy of each allele, and the probability that it is
        not 0. With "AD" there are `dominance_effects_` and `dominance_probabilities_` too.
    variance_components_ : pandas.Series
        The variances of the training lines' additive and dominance values, of each random factor,
        and of the residual.
    h2_, h2_interval_
        The genetic share of their sum, for a record of average weight, and its 95% limits.
    convergence_ : Convergence
        Of the variances and genetic values. Print it for a verdict.
    trace_, monte_carlo_errors_
        Their draws, and the sampling errors of their means.
    priors_ : dict
        Each part's prior in the trait's units, as BGLR would take it.
    classes_, thresholds_ : ndarray
        Of an ordinal trait.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (200, 30))
    >>> model = BayesianRegression(random_state=1).fit(X, X[:, 7] + rng.standard_normal(200))
    >>> int(model.inclusion_probabilities_.idxmax()), model.convergence_.converged
    (7, True)
    """

    RESULTS = (*SampledModel.RESULTS, "dominance_effects", "priors", "classes", "thresholds")
    RESULTS += ("monte_carlo_errors",)
    STATE = (*SampledModel.STATE, "joint")

    def __init__(
        self,
        prior: str = "BayesB",
        *,
        effects: str = "A",
        response_type: str = "gaussian",
        n_iter: int = 3000,
        burn_in: int | None = None,
        thin: int = 5,
        n_chains: int = 2,
        r2: float | None = None,
        n_draws: int = 400,
        random_state: Any = None,
        n_jobs: int | None = None,
        engine: str = "native",
    ) -> None:
        self.prior = prior
        self.effects = effects
        self.response_type = response_type
        self.n_iter = n_iter
        self.burn_in = burn_in
        self.thin = thin
        self.n_chains = n_chains
        self.r2 = r2
        self.n_draws = n_draws
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.engine = engine

    def _fit_terms(self, training: Training) -> np.ndarray:
        """Classes have no adjusted means, so an ordinal trait's sampler takes every record."""
        if self._is_ordinal():
            if training.records.layout is not None:
                raise InputError(
                    "An ordinal trait takes no surface. Give its rows and columns as random "
                    "factors, or fit the scores as measurements."
                )
            return self._fit(training.dosages, training.records)
        return super()._fit_terms(training)

    def _schedule(self) -> tuple[Schedule, int]:
        """Also how many draws to keep."""
        burn_in = whole_number("n_iter", self.n_iter) // 5 if self.burn_in is None else self.burn_in
        lengths = {"n_iter": self.n_iter, "burn_in": burn_in, "thin": self.thin}
        schedule = Schedule.checked(
            lengths | {"n_chains": self.n_chains}, self.random_state, self.n_jobs
        )
        return schedule, whole_number("n_draws", self.n_draws, 2)

    def _finish(self, training: Training, coefficients: np.ndarray) -> Self:
        self.monte_carlo_errors_ = pd.Series(
            {name: monte_carlo_error(draws)[()] for name, draws in self._by_chain().items()}
        )
        return super()._finish(training, coefficients)

    def of_traits(
        self, training: Training, lower: Collection[str]
    ) -> tuple[dict[str, Self], TraitsDrawn]:
        """A fitted copy for each trait, all from the same chains."""
        prior = one_of("prior", self.prior, MODELS)
        if prior == "BL" or self._is_ordinal():
            raise InputError('A joint fit takes neither the prior "BL" nor ordinal traits.')
        each, means = {name: training.alone(name) for name in training.records.traits}, []
        for name, own in each.items():
            with about(f"Trait {name!r}"):
                means.append(own.records if is_plain(own.records) else own.means.records)
        dosages, r2 = training.dosages, 0.5 if self.r2 is None else proportion("r2", self.r2)
        given = dosages, training.records.rows, means, self._terms(dosages)
        drawn, models = sample_traits(*given, prior, r2, *self._schedule()), {}
        for (name, own), found in zip(each.items(), drawn.each, strict=True):
            models[name] = model = copy(self)
            model._describe(own, name in lower)
            with without_notes():  # the joint model has one verdict for all traits
                model._finish(own, model._through_means(own, partial(model._keep, found, [])))
        return models, drawn

    def _fit(self, dosages: Dosages, records: Records) -> np.ndarray:
        schedule, n_draws = self._schedule()
        # What a line's records share beyond its markers would otherwise pass for genetic.
        lines = [RandomTerm(LINE, records.line)] * (len(records) > len(records.rows))
        lines = lines if self._is_ordinal() else []
        levels = random_factors(records, lines)
        factors = {term.name: term.index for term in lines}
        factors |= {name: factor.codes.astype(int) for name, factor in levels.items()}
        if taken := sorted(_TRACED & factors.keys()):
            raise InputError(f"Rename the random factor {some(taken)}: a result has that name.")
        response, start, unit = self._response(records, list(factors.values()))
        terms, weight = self._terms(dosages), float(records.weights.mean())
        priors = self._priors(response, terms, 1, 1)
        self.priors_ = self._priors(response, terms, unit**2, weight)
        response = replace(response, **priors["residual"])
        model = Model(response, [replace(term, prior=priors[name]) for name, term in terms.items()])
        keepers = [Keeper(model, chosen_draws(schedule, n_draws)) for _ in schedule.generators]
        if delegated(self.engine):
            posterior = sample_in_r(schedule, keepers, dosages, list(terms))
        else:
            posterior = sample(schedule, keepers, (Model,))
        effects = {
            name: unit * posterior.factor_effects[span]
            for name, span in zip(factors, model.factor_spans, strict=True)
        }
        self._keep_random(effects, levels)
        if response.classes.size:
            self.thresholds_ = posterior.mean.thresholds
        parts = {}
        for k, (name, span) in enumerate(zip(terms, model.spans, strict=True)):
            mean, sd = posterior.mean.effects[span], posterior.sd.effects[span]
            draws = np.hstack([keeper.draws[k] for keeper in keepers])
            parts[name] = EffectDraws.of(terms[name], mean, sd, draws, unit)
        included = [posterior.included[span] for span in model.spans]
        coefficients = start + unit * posterior.mean.fixed @ model.from_basis
        drawn = Drawn(parts, included, posterior.traces, coefficients, unit)
        return self._keep(drawn, list(factors), dosages, records)

    def _is_ordinal(self) -> bool:
        return one_of("response_type", self.response_type, ("gaussian", "ordinal")) == "ordinal"

    def _response(
        self, records: Records, factors: list[np.ndarray]
    ) -> tuple[Response, np.ndarray, float]:
        """The records in standard units, the fixed effects taken out of them, and the unit."""
        ordinal = self._is_ordinal()
        y, start, unit = (records.y, np.zeros(1), 1.0) if ordinal else standardise(records)
        response = Response.of(y, records.weights / records.weights.mean(), ordinal)
        response = replace(response, line=records.line, fixed=records.fixed, factors=factors)
        if ordinal:
            self.classes_ = np.unique(y)
        return response if ordinal or delegated(self.engine) else response.pooled(), start, unit

    def _terms(self, dosages: Dosages) -> dict[str, Term]:
        codings = {"additive": Coding.additive(dosages)}
        wanted = one_of("effects", self.effects, ("A", "AD")) == "AD"
        if wanted and (dominance := separable_dominance(dosages)):
            codings["dominance"] = dominance
        return {name: Term.of(Design(dosages, coding)) for name, coding in codings.items()}

    def _priors(
        self, response: Response, terms: dict[str, Term], variance: float, weight: float
    ) -> dict[str, Prior]:
        model = one_of("prior", self.prior, MODELS)
        r2 = 0.5 if self.r2 is None else proportion("r2", self.r2)
        # Only a line with records in different classes limits the genetic variance of a liability.
        # Without one, the prior has to.
        line, classes = response.line, response.classes
        limited = not classes.size or np.unique([line, classes], axis=1).shape[1] > line.max() + 1
        vague = self.r2 is None and model in ("BRR", "BayesC") and limited
        priors: dict[str, Prior] = {
            name: effect_prior(
                model,
                {"df0": VAGUE_DEGREES if vague else None},
                variance=variance,
                total_variance=term.total_variance * (weight if model == "BL" else 1),
                share=(VAGUE_SHARE if vague else r2) / len(terms),
                r2=r2,
            )
            for name, term in terms.items()
        }
        return priors | {"residual": residual_prior(variance * weight, r2)}

    def _keep(
        self, drawn: Drawn, factors: list[str], dosages: Dosages, records: Records
    ) -> np.ndarray:
        self.parts_ = drawn.effects
        effects, included = np.zeros((2, 2, dosages.shape[1]))
        for k, part in enumerate(self.parts_.values()):
            effects[k], included[k, part.coding.used] = part.mean, drawn.included[k]
        self.marker_effects_ = self._by_marker(effects[0], "effect")
        self.inclusion_probabilities_ = self._by_marker(included[0], "inclusion")
        if self.effects.upper() == "AD":
            self.dominance_effects_ = self._by_marker(effects[1], "dominance_effect")
            self.dominance_probabilities_ = self._by_marker(included[1], "dominance")
        self._keep_trace(drawn.traces, factors, drawn.unit, float(records.weights.mean()))
        return drawn.coefficients

    def _keep_trace(self, traces: Traces, factors: list[str], unit: float, weight: float) -> None:
        genetic = dict(zip(self.parts_, np.moveaxis(traces["terms"], 2, 0), strict=True))
        parts = {k: genetic.get(k, 0 * traces["residual"]) for k in GENETIC[: len(self.effects)]}
        parts |= {name: traces["factors"][..., k] for k, name in enumerate(factors)}
        names = [*parts, "residual"]
        draws = {k: unit**2 * v for k, v in (parts | {"residual": traces["residual"]}).items()}
        draws["h2"] = 1 - sum(draws[k] for k in names if k not in GENETIC) / sum(draws.values())
        draws["residual"] *= weight
        self.convergence_ = Convergence.of(
            draws | {"genetic values": traces["genetic values"]}, "Raise n_iter."
        )
        if not self.convergence_.converged:
            note(f"BayesianRegression's results may be imprecise. {self.convergence_}")
        if one_of("prior", self.prior, MODELS) in SPARSE:
            draws["inclusion"] = traces["inclusion"]
        chain, draw = np.indices(draws["h2"].shape)
        table: dict[str, Any] = {"chain": chain, "draw": draw, **draws}
        self.trace_ = pd.DataFrame({name: values.ravel() for name, values in table.items()})
        self._keep_posterior(self._posterior(names, len(self.effects)))

    def _by_chain(self) -> dict[str, np.ndarray]:
        chains = self.trace_["chain"].max() + 1
        return {
            name: draws.to_numpy().reshape(chains, -1)
            for name, draws in self.trace_.iloc[:, 2:].items()
        }

    def _genetic_draws(self) -> pd.DataFrame:
        return self.trace_[list(GENETIC[: len(self.effects)])]

    def _genetic_values(self, dosages: Dosages, uncertainty: bool) -> GeneticValues:
        parts = [(part, Design(dosages, part.coding)) for part in self.parts_.values()]
        means = [design @ part.mean for part, design in parts]
        values = GeneticValues(np.sum(means, axis=0))
        if "dominance" in self.variance_components_:
            dominance = values.value - means[0]
            values.columns = {"breeding_value": means[0], "dominance_value": dominance}
        if uncertainty:
            values.se = self.value_draws(dosages).std(axis=1)
            prior = np.sum([part.variance * design.squared_norms() for part, design in parts], 0)
            values.reliability = self._reliability(values.se**2, prior)
        return values

    def value_draws(self, dosages: Dosages) -> np.ndarray:
        """Lines × draws of their genetic values."""
        parts = [(part, Design(dosages, part.coding)) for part in self.parts_.values()]
        return np.sum([part.unit * (Z @ part.draws.astype(float)) for part, Z in parts], axis=0)

    def _columns(
        self, lines: Lines, fixed: Any, uncertainty: bool, line_values: bool = False
    ) -> dict[str, np.ndarray]:
        ordinal = hasattr(self, "classes_")
        columns = super()._columns(lines, fixed, uncertainty or ordinal, line_values)
        if ordinal:
            # A new record's liability is close to normal. Its variance sums the residual's, the
            # random factors' and that of the line's genetic value.
            noise = self.variance_components_.drop(list(GENETIC), errors="ignore").sum()
            gaps = np.r_[-np.inf, self.thresholds_, np.inf][:, None] - columns["prediction"]
            chances = np.diff(special.ndtr(gaps / np.hypot(noise**0.5, columns["se"])), axis=0)
            columns["prediction"] = self.classes_ @ chances
            columns |= dict(zip(self._class_columns(), chances, strict=True))
        return columns

    def _class_columns(self) -> list[str]:
        return [f"probability_{score:.15g}" for score in self.classes_]

    @property
    def predict_proba(self) -> Any:
        """predict_proba(X, *, fixed=None): lines × `classes_`, for an ordinal trait."""
        if str(self.response_type).lower() != "ordinal":
            raise AttributeError('Class probabilities need response_type="ordinal".')
        return self._predict_proba

    def _predict_proba(self, X: Any, *, fixed: Any = None) -> np.ndarray:
        columns = self._columns(self.lines_of(X), fixed, True)
        return np.column_stack([columns[name] for name in self._class_columns()])

    def to_arviz(self) -> Any:
        """The draws of `trace_` as ArviZ's data object."""
        if "joint_" not in vars(self):
            return to_arviz(self._by_chain())
        traits = {trait: model._by_chain() for trait, model in self.traits_.items()}
        return to_arviz({f"{n}[{t}]": draws for t in traits for n, draws in traits[t].items()})
