"""NetSparse and LinSparse (van Bergen et al. 2020): Bayesian models that select their markers."""

from functools import partial, reduce
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.kernels.coding import Coding, Design
from krmmpy.models.sampled import SampledModel
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError, note, one_of, positive_number, whole_number
from krmmpy.runtime.memory import check_memory
from krmmpy.samplers.chains import chain_generators, chain_threads
from krmmpy.samplers.netsparse import pymc_twin
from krmmpy.samplers.netsparse.architecture import Architecture
from krmmpy.samplers.netsparse.draws import GapDraws, for_all_markers
from krmmpy.samplers.netsparse.inputs import Inputs
from krmmpy.samplers.netsparse.network_chain import NetworkChain
from krmmpy.samplers.netsparse.pilot import adaptive
from krmmpy.samplers.netsparse.run import PACES, Chain, Posterior, sample, schedule
from krmmpy.samplers.netsparse.sparse_chain import SparseChain
from krmmpy.samplers.netsparse.trait import Trait
from krmmpy.samplers.standard import fit_fixed

# Chains start with these numbers of markers, far apart, so that R-hat can tell if they meet.
STARTS = (5, 300, 20, 100)
HIDDEN_UNITS = {"published": 20, "adaptive": 100}
PYMC_DRAWS = 500
BATCH_VALUES = 2**24


class _SparseModel(SampledModel):
    """What the two share: running chains, and predicting from their draws."""

    RESULTS = (
        *SampledModel.RESULTS,
        "interaction_probabilities",
        "parameter_convergence",
        "n_iter",
    )
    STATE = (*SampledModel.STATE, "prior", "trait_unit", "marker_variance")

    parts_: list[Any]  # `Part`s. The first has the additive coding, and the second the dominance
    n_iter: int | None
    max_iter: int
    n_chains: int
    n_draws: int
    engine: str
    random_state: Any
    n_jobs: int | None

    def _prior(self) -> str:
        return "published"

    def _chain_maker(self, rng: np.random.Generator, dosages: Dosages, trait: Trait) -> Any:
        """A function from a generator and a starting number of markers to a chain."""
        raise NotImplementedError

    def _pymc_function(self) -> Any:
        raise NotImplementedError

    def _uses_pymc(self) -> bool:
        return one_of("engine", self.engine, ("native", "pymc")) == "pymc"

    def _fit(self, dosages: Dosages, records: Records) -> np.ndarray:
        self.prior_ = self._prior()
        trait, self.trait_unit_ = Trait.standardised(records, self.prior_ == "published")
        posterior = self._sample(dosages, trait)
        self.parts_, self.n_iter_ = posterior.parts, posterior.iterations
        self.convergence_, self.parameter_convergence_ = posterior.predictions, posterior.parameters
        self._keep_trace(posterior.trace, dosages, float(records.weights.mean()))
        self._keep_markers(posterior.means)
        if not self.convergence_.converged:
            limit = "max_iter" if self.n_iter is None and not self._uses_pymc() else "n_iter"
            self.convergence_.remedy = f"They ran {self.n_iter_} iterations: raise {limit}."
            note(f"{type(self).__name__}'s predictions may be unreliable. {self.convergence_}")
        # The fixed effects' posterior mean is linear in the genetic values.
        genetic = self.trait_unit_ * posterior.means["values"][records.line]
        return fit_fixed(records, records.y - genetic)

    def _sample(self, dosages: Dosages, trait: Trait) -> Posterior:
        n_iter = None if self.n_iter is None else whole_number("n_iter", self.n_iter, 10)
        pace = PACES[self.prior_]
        stride, windows = schedule(pace, n_iter, whole_number("max_iter", self.max_iter, 10))
        n_draws, threads = whole_number("n_draws", self.n_draws, 2), chain_threads(self.n_jobs)
        n_chains, uses_pymc = whole_number("n_chains", self.n_chains), self._uses_pymc()
        pilot, *rngs = chain_generators(self.random_state, 1 + n_chains)
        make = self._chain_maker(pilot, dosages, trait)
        chains: list[Chain] = [
            make(rng, start=start) for rng, start in zip(rngs, cycle(STARTS), strict=False)
        ]
        if uses_pymc:
            coding, count = Coding.additive(dosages), n_iter or PYMC_DRAWS
            X = Design(dosages, coding).block()[coding.used].T
            model = pymc_twin.model(X, trait, self._pymc_function())
            draws = pymc_twin.draw(model, rngs, count, min(threads, n_chains))
            chains = list(map(pymc_twin.replay, chains, draws))
            stride, windows = 1, [range(count)]
        return sample(
            chains, stride, windows, pace.excused, n_draws, 1 if uses_pymc else self.n_jobs
        )

    def _keep_trace(self, trace: pd.DataFrame, dosages: Dosages, weight: float) -> None:
        parts = ["additive", "dominance", "epistatic"] if self.prior_ == "adaptive" else []
        self.trace_ = trace = trace.reset_index()
        trace[["genetic", *parts, "residual"]] *= self.trait_unit_**2
        trace["residual"] *= weight
        names = parts or ["genetic"]
        self._keep_posterior(self._posterior([*names, "residual"], len(names)))
        norms = Design(dosages, self.parts_[0].coding).squared_norms()
        self.marker_variance_ = float(trace["genetic"].mean() / norms.mean())

    def _genetic_draws(self) -> pd.DataFrame:
        return self.trace_[["genetic"]]

    def _keep_markers(self, means: dict[str, np.ndarray]) -> None:
        additive = self.parts_[0].coding
        if self.prior_ == "adaptive":
            effects = self.parts_[0].mean  # with the background's
        else:
            effects = for_all_markers(means["effects"], additive)
        effects = self.trait_unit_ * effects * additive.slope
        self.marker_effects_ = self._by_marker(effects, "effect")
        inclusion = for_all_markers(means["inclusion"], additive)
        self.inclusion_probabilities_ = self._by_marker(inclusion, "inclusion")
        if self.prior_ == "adaptive":
            paired = for_all_markers(means["paired"], additive)
            self.interaction_probabilities_ = self._by_marker(paired, "interaction")
            dominant = np.zeros_like(paired)
            if means["dominance_inclusion"].size:
                dominant = for_all_markers(means["dominance_inclusion"], self.parts_[1].coding)
            self.dominance_probabilities_ = self._by_marker(dominant, "dominance")

    def _batch_size(self) -> int:
        return int(np.clip(BATCH_VALUES // self.n_features_in_, 64, 4096))

    def _draws(self, dosages: Dosages, each: bool = True) -> np.ndarray:
        """Genetic values, lines × draws."""
        return self.trait_unit_ * reduce(np.add, (p.values(dosages, each) for p in self.parts_))

    def _genetic_values(self, dosages: Dosages, uncertainty: bool) -> GeneticValues:
        if uncertainty:
            return self._with_limits(dosages, 0.95)
        return GeneticValues(self._draws(dosages, False).mean(axis=1))

    def _with_limits(self, dosages: Dosages, level: float) -> GeneticValues:
        draws = self._draws(dosages)
        se = draws.std(axis=1, ddof=1)
        # Scaled by the line's own markers, so that one with few calls is not taken for well known.
        prior = self.marker_variance_ * Design(dosages, self.parts_[0].coding).squared_norms()
        reliability = self._reliability(se**2, prior)
        columns = dict(zip(("lower", "upper"), _interval(draws, level), strict=True))
        if self.prior_ == "adaptive":
            parts = [self.parts_[0], *(p for p in self.parts_ if isinstance(p, GapDraws))]
            additive = np.sum([part.values(dosages, False)[:, 0] for part in parts], axis=0)
            columns["breeding_value"] = self.trait_unit_ * additive
        return GeneticValues(draws.mean(axis=1), se, reliability, columns)

    def predict_draws(self, X: Any) -> np.ndarray:
        """Posterior draws of each line's genetic value: lines × draws, one chain after another."""
        return np.vstack([self._draws(batch) for batch in self._batches(self.lines_of(X))])

    def predict_interval(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """`lower` and `upper` credible limits around `predict(X)`, for the genetic value alone."""
        if positive_number("level", level) >= 1:
            raise InputError(f"level must lie between 0 and 1, not {level!r}.")
        lines = self.lines_of(X)
        parts = [
            self.with_missing_calls(self._with_limits(batch, level), batch, level).columns
            for batch in self._batches(lines)
        ]
        limits = pd.concat(map(pd.DataFrame, parts))[["lower", "upper"]].to_numpy()
        return pd.DataFrame(limits + self.fixed_coefficients_[0], lines.ids, ["lower", "upper"])


def _interval(draws: np.ndarray, level: float) -> np.ndarray:
    # Of the ways to place quantiles among few draws, this one covers `level` on average.
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1, method="weibull")


class NetSparse(_SparseModel):
    """A Bayesian neural network that selects its markers.

    With `prior="published"` it is the paper's model, on centred dosages x and the standardised
    trait, where s selects the markers:

        y = fixed effects + w'tanh(b + W(x ⊙ s)) + e

    The default, `prior="adaptive"`, makes the connections sparse as well. Markers reach the
    output directly, through additive and dominance inputs, and in pairs, through hidden units
    that multiply two rectified dosages. Gaussian backgrounds hold the additive and pairwise effects
    that are too small to select. The data decide how much of each there is:

        y = fixed effects + Σ a·x + Σ d·dominance(x) + h·heterozygosity + Σ w·n(x)·n(x')
            + backgrounds + e

    Parameters
    ----------
    prior : "adaptive" or "published"
    n_hidden : int, optional
        Hidden units: 20 for the published prior, and at most 100 for the adaptive one.
    n_iter : int, optional
        Iterations of each chain, of which the first fifth is burn-in. By default the chains run
        until the genetic values have converged, or for `max_iter` iterations.
    max_iter, n_chains : int
    n_draws : int
        How many posterior draws the model keeps, over all chains.
    engine : "native" or "pymc"
        PyMC runs the published model with the paper's sampler, and takes hours at its size.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads for the chains; all by default. The result does not depend on it.

    Attributes
    ----------
    convergence_, parameter_convergence_ : Convergence
        Of the lines' genetic values, and of the columns of `trace_`. Print them for a verdict.
    marker_effects_, inclusion_probabilities_ : pandas.Series
        Each marker's average effect of one allele, and the probability that it is selected.
    dominance_probabilities_, interaction_probabilities_ : pandas.Series
        That a marker has a dominance effect, and that a hidden unit reads it. Adaptive only.
    h2_, h2_interval_, variance_components_
        The share of variance that all genetic parts explain, its 95% limits, and the variances.
    n_iter_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (200, 30))
    >>> y = (X[:, 3] - 1) * (X[:, 20] - 1) + 0.7 * rng.standard_normal(200)
    >>> model = NetSparse(n_hidden=20, random_state=1).fit(X, y)
    >>> sorted(model.interaction_probabilities_.nlargest(2).index)
    [3, 20]
    """

    def __init__(
        self,
        prior: str = "adaptive",
        *,
        n_hidden: int | None = None,
        n_iter: int | None = None,
        max_iter: int = 30_000,
        n_chains: int = 4,
        n_draws: int = 200,
        engine: str = "native",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prior = prior
        self.n_hidden = n_hidden
        self.n_iter = n_iter
        self.max_iter = max_iter
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.engine = engine
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _fold_iterations(self) -> int:  # type: ignore[override]
        return 150 if str(self.prior).lower() == "adaptive" else super()._fold_iterations

    def _prior(self) -> str:
        prior = one_of("prior", self.prior, HIDDEN_UNITS)
        if prior == "adaptive" and self._uses_pymc():
            note('engine="pymc" is the paper\'s own model, so this fit has prior="published".')
            return "published"
        return prior

    def _n_hidden(self) -> int:
        if self.n_hidden is None:
            return HIDDEN_UNITS[self.prior_]
        return whole_number("n_hidden", self.n_hidden)

    def _chain_maker(self, rng: np.random.Generator, dosages: Dosages, trait: Trait) -> Any:
        n_hidden, (n, p) = self._n_hidden(), dosages.shape
        if self.prior_ == "adaptive":
            model = adaptive(rng, dosages, trait, n_hidden)
            return partial(SparseChain, model=model, trait=trait)
        needed = n_hidden * (4.0 * self.n_chains * (p + 2 * n) + 2.0 * self.n_draws * p)
        check_memory(needed, f"A network of {p} markers × {n_hidden} units", "Lower n_draws.")
        coding = Coding.additive(dosages)
        inputs = Inputs.of(Design(dosages, coding), trait.weights)
        return partial(NetworkChain, coding=coding, inputs=inputs, trait=trait, n_hidden=n_hidden)

    def _pymc_function(self) -> Any:
        return partial(pymc_twin.netsparse, H=self._n_hidden())


class LinSparse(_SparseModel):
    """The published NetSparse without its hidden layer: y = fixed effects + w'(x ⊙ s) + e.

    On the standardised trait and P centred dosages x, w ~ N(0, σ²/P) and s ~ Bernoulli(1 − π).
    π is uniform; σ and the precision of e are half-normal with scale 2. The parameters and
    attributes are those of `NetSparse`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (200, 30))
    >>> model = LinSparse(random_state=1).fit(X, X[:, 7] + rng.standard_normal(200))
    >>> int(model.inclusion_probabilities_.idxmax()), model.convergence_.converged
    (7, True)
    """

    def __init__(
        self,
        *,
        n_iter: int | None = None,
        max_iter: int = 30_000,
        n_chains: int = 4,
        n_draws: int = 200,
        engine: str = "native",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_iter = n_iter
        self.max_iter = max_iter
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.engine = engine
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _chain_maker(self, rng: np.random.Generator, dosages: Dosages, trait: Trait) -> Any:
        model = Architecture.additive(dosages, Coding.additive(dosages), trait)
        return partial(SparseChain, model=model, trait=trait)

    def _pymc_function(self) -> Any:
        return pymc_twin.linsparse
