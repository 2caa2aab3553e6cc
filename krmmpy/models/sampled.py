"""What the models that sample their posterior share: variances from the draws."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from krmmpy.models.base import GenomicModel
from krmmpy.models.means import AdjustedMeans
from krmmpy.models.plots import LINE
from krmmpy.solvers.estimate import RESIDUAL, Components


class SampledModel(GenomicModel):
    """`trace_` has a row for each draw, and columns for the variances and `h2`."""

    RESULTS = (*GenomicModel.RESULTS, "inclusion_probabilities", "dominance_probabilities")
    RESULTS += ("convergence", "trace")
    STATE = (*GenomicModel.STATE, "parts", "mode_share")

    trace_: pd.DataFrame
    _fold_iterations = 500

    def for_folds(self) -> GenomicModel:
        """Two short chains are enough for posterior means, if not for intervals."""
        given = self.get_params()
        if given["engine"] == "pymc":
            return clone(self)
        whole = given["n_iter"] or self._fold_iterations
        # Five folds of two chains, each on 4/5 of the lines, are as long as eight whole chains.
        share = whole * given["n_chains"] // 8 if given["n_iter"] else 0
        short = {
            "n_iter": min(max(share, self._fold_iterations), whole),
            "n_chains": min(given["n_chains"], 2),
        }
        if given.get("burn_in"):
            short["burn_in"] = given["burn_in"] * short["n_iter"] // whole
        if "thin" in given:
            short["thin"] = max(given["thin"] * short["n_iter"] // whole, 1)
        return clone(self).set_params(**short)

    def _genetic_draws(self) -> pd.DataFrame:
        """The columns of `trace_` that add up to the genetic variance."""
        raise NotImplementedError

    def _keep_posterior(self, components: Components) -> None:
        """h² is taken draw by draw, since it is no linear function of the variances."""
        self._keep_variances(components)
        h2 = self.trace_["h2"]
        self.h2_, self.h2_se_ = float(h2.mean()), float(h2.std())
        self.h2_interval_ = h2.quantile([0.025, 0.975]).tolist()
        genetic = self._genetic_draws().sum(axis=1)
        self.genetic_variances_ = np.array([genetic.mean()])
        # The mode over the mean, for a gamma distribution with these draws' mean and variance.
        self.mode_share_ = max(1 - genetic.var(ddof=0) / (genetic.mean() ** 2 or 1), 0.0)
        if LINE not in components.names:
            self.line_h2_ = self.h2_

    def _reliability(self, errors: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """1 − errors / prior, as it would be at the likeliest genetic variance.

        No draw of a variance is 0, so at their mean even pure noise would seem partly known.
        """
        signal = self.mode_share_ * (prior - errors).clip(0)
        return np.divide(signal, signal + errors, np.zeros_like(signal), where=signal > 0)

    def _posterior(self, names: list[str], n_genetic: int) -> Components:
        draws = self.trace_[names].to_numpy()
        covariance = np.cov(draws.T, ddof=int(len(draws) > 1))
        return Components(names, draws.mean(axis=0), covariance, n_genetic, 1.0)

    def _restate_variances(self, means: AdjustedMeans, errors: np.ndarray) -> float:
        """In `trace_`, the means' residual variance becomes the variance that it revises."""
        names, trace = self.variance_components_.index.tolist(), self.trace_
        components = means.components(self._posterior(names, len(names) - 1))
        genetic, residual = self._genetic_draws().sum(axis=1), float(trace[RESIDUAL].mean())
        draws = means.plot_variances(np.column_stack([genetic, trace[RESIDUAL]]))
        trace["h2"] = genetic / (draws[:, :-1].sum(axis=1) + draws[:, -1] * components.noise)
        trace[RESIDUAL] = draws[:, 1 if means.plots.records.replicated else -1]
        if means.plots.records.replicated:
            self.trace_ = trace.rename(columns={RESIDUAL: LINE})
        components.values[len(names) - 1 :] = draws[:, 1:].mean(axis=0)
        self._keep_posterior(components)
        return residual
