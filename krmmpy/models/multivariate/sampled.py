"""The Bayesian alphabet for several traits: one chain over their line means."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.data.records import Records
from krmmpy.models.multivariate.reporting import MATRICES, correlations
from krmmpy.runtime.errors import about
from krmmpy.samplers.diagnostics import Convergence
from krmmpy.samplers.gibbs.draws import Drawn, EffectDraws, chosen_draws
from krmmpy.samplers.gibbs.priors import DEGREES, SPARSE
from krmmpy.samplers.gibbs.terms import Term
from krmmpy.samplers.multitrait.covariances import CovariancePrior
from krmmpy.samplers.multitrait.model import TraitsModel, TraitsTerm
from krmmpy.samplers.recording import Pooled, Recording, Schedule, record, watched
from krmmpy.samplers.standard import standardise

# The Beta prior on the share of included markers has these counts, as for one trait.
_COUNTS = 5.0
# The prior scale of each trait's own loci, relative to that of dense effects.
_OWN_LOCI = 0.02


class TraitsDrawn(NamedTuple):
    each: list[Drawn]
    genetic: np.ndarray  # chains × draws × traits × traits, among the training lines
    residual: np.ndarray  # for a line of average weight
    convergence: Convergence


class _Keeper(Recording):
    def __init__(self, model: TraitsModel, sizes: np.ndarray, chosen: np.ndarray) -> None:
        super().__init__()
        self.model, self.sizes, self.chosen = model, sizes, chosen
        self.draws = np.zeros((len(model.problem.y), len(sizes), len(chosen)), np.float16)

    def __call__(self, vectors: np.ndarray, burnt: int) -> None:
        draws, covariances = self.model.unpack(vectors)
        shape = len(vectors), -1, len(self.sizes), len(self.draws)  # with an axis for the layers
        effects = (draws.effects * draws.included).reshape(shape)[burnt:].sum(axis=1)
        rows = self.chosen - self.moments["effects"].count
        for k in np.flatnonzero((rows >= 0) & (rows < len(effects))):
            self.draws[..., k] = effects[rows[k]].T * self.sizes
        self.moments["effects"].add(effects)
        self.moments["included"].add(effects != 0)
        self.moments["fixed"].add(self.model.coefficients(draws)[burnt:])
        values, layers = draws.values.sum(axis=1), draws.effects.shape[1] // len(self.sizes)
        parts = draws.values.reshape(len(vectors), layers, -1, *values.shape[1:]).sum(axis=1)
        shares = draws.inclusion.reshape(len(vectors), layers, -1, len(self.draws))[:, :, 0]
        traces = {"terms": parts.var(axis=3, ddof=1), "inclusion": 1 - (1 - shares).prod(axis=1)}
        traces["genetic"] = values @ values.swapaxes(1, 2) / (values.shape[2] - 1)
        traces["genetic values"] = values[..., watched(values.shape[2])]
        self.remember(traces | {"residual": covariances.matrices[:, -1]})


def sample_traits(
    dosages: Dosages,
    rows: np.ndarray,
    means: Sequence[Records],
    terms: Mapping[str, Term],
    prior: str,
    r2: float,
    schedule: Schedule,
    n_draws: int,
) -> TraitsDrawn:
    """`means` has each trait's plain records, of some of the `rows` that `dosages` holds."""
    count, edges = len(means), np.cumsum([0, *(own.fixed.shape[1] for own in means)])
    (Y, weights), fixed = np.full((2, len(rows), count), np.nan), np.zeros((len(rows), edges[-1]))
    scales = []
    for k, own in enumerate(means):
        with about(f"Trait {own.trait!r}"):
            scales.append(standardise(own))
        lines = np.searchsorted(rows, own.row)
        Y[lines, k], weights[lines, k] = scales[k].y, own.weights / own.weights.mean()
        fixed[lines, edges[k] : edges[k + 1]] = own.fixed
    # Rows with different weights in each trait would have no mixtures of independent traits.
    common, wanted = 1 / np.nanmean(1 / weights, axis=1), np.eye(count, dtype=bool)
    wanted = wanted.repeat(np.diff(edges), axis=0)
    counts = np.full((2, count), _COUNTS) if prior in SPARSE else None
    tails = DEGREES if prior in ("BayesA", "BayesB") else 0.0
    share = np.full(count, r2 / len(terms))
    # A layer of markers that are in for all traits carries their correlation. Without a second, of
    # each trait's own loci, a trait with few records would seem better known than it is.
    layers = [(2, False, tails), (_OWN_LOCI, True, 0.0)] if prior in SPARSE else [(1, False, tails)]
    parts = [
        TraitsTerm(
            term.columns,
            CovariancePrior.half_t(size * share / term.total_variance),
            counts,
            own,
            df,
        )
        for size, own, df in layers
        for term in terms.values()
    ]
    residual = CovariancePrior.half_t(np.full(count, 1 - r2))
    model = TraitsModel(Y, common, fixed, wanted, parts, residual)
    sizes = (
        np.repeat(
            [t.total_variance for t in terms.values()], [len(t.columns) for t in terms.values()]
        )
        ** 0.5
    )
    chosen = chosen_draws(schedule, n_draws)
    keepers = [_Keeper(model, sizes, chosen) for _ in schedule.generators]
    record(schedule, model, keepers, (TraitsModel,))
    pooled, each = Pooled(keepers, schedule.n_kept), []
    kept = np.concatenate([keeper.draws for keeper in keepers], axis=2)
    (mean, sd), traces = pooled.moments["effects"], pooled.traces
    for k, (_, start, unit) in enumerate(scales):
        effects, included = {}, []
        for (name, term), span in zip(terms.items(), model.spans[: len(terms)], strict=True):
            draws = np.zeros((dosages.shape[1], kept.shape[2]), np.float16)
            draws[term.coding.used] = kept[k, span]
            effects[name] = EffectDraws.of(term, mean[span, k], sd[span, k], draws, unit)
            included.append(pooled.moments["included"][0][span, k])
        own_traces = {name: traces[name][..., k] for name in ("terms", "inclusion")}
        own_traces["residual"] = traces["residual"][..., k, k]
        own_traces["genetic values"] = traces["genetic values"][:, :, k]
        coefficients = start + unit * pooled.moments["fixed"][0][edges[k] : edges[k + 1], k]
        each.append(Drawn(effects, included, own_traces, coefficients, unit))
    units = np.array([[a.unit * b.unit for a in scales] for b in scales])
    judged = {f"{name} covariance": traces[name] for name in ("genetic", "residual")}
    verdict = Convergence.of(judged | {"genetic values": traces["genetic values"]}, "Raise n_iter.")
    return TraitsDrawn(each, units * traces["genetic"], units * traces["residual"], verdict)


def posterior_tables(drawn: TraitsDrawn, names: list[str]) -> dict[str, pd.DataFrame]:
    """Such as "genetic_correlations_se": posterior means and standard deviations."""
    tables = {}
    for term, draws in ("genetic", drawn.genetic), ("residual", drawn.residual):
        both = draws, correlations(draws)
        found = (moment(each, axis=(0, 1)) for each in both for moment in (np.mean, np.std))
        for name, table in zip(MATRICES, found, strict=True):
            tables[f"{term}_{name}"] = pd.DataFrame(table, names, names)
    return tables
