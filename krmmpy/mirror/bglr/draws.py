"""Turning the sampler's draws into BGLR's quantities.

The sampler centres every column, which is the same model under a flat intercept and mixes
faster. Here the intercept goes back to that of the columns as they were given.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from krmmpy.mirror.bglr.files import EffectsFile
from krmmpy.mirror.bglr.response import Rows
from krmmpy.mirror.bglr.terms import Element
from krmmpy.samplers.gibbs.posterior import Observer
from krmmpy.samplers.gibbs.problem import Factors, Model, State, log_mass
from krmmpy.samplers.recording import Traces, watched

SEGMENTS = 10
SCALE_NAMES = {"BayesA": "S", "BayesB": "S", "RKHS": "varU"}


@dataclass
class BGLRLayout:
    rows: Rows
    elements: list[Element]
    model: Model
    fixed: np.ndarray  # see `fixed_design`
    kept: np.ndarray
    means: np.ndarray
    n_kept: int

    @property
    def random(self) -> list[Element]:
        return [element for element in self.elements if element.term]


class Segments:
    """The means of a vector over stretches of one chain, which give its Monte Carlo errors."""

    def __init__(self, n_kept: int, size: int) -> None:
        count = min(SEGMENTS, n_kept)
        members = np.arange(count)[:, None] == np.arange(n_kept) * count // n_kept
        self._shares, self.means = members / members.sum(axis=1)[:, None], np.zeros((count, size))

    def add(self, draws: np.ndarray) -> None:
        self.means += self._shares[:, : len(draws)] @ draws
        self._shares = self._shares[:, len(draws) :]

    @staticmethod
    def errors(chains: Sequence["Segments"], design: np.ndarray | None = None) -> np.ndarray:
        """Of the vector's mean, or of a design times it."""
        means = np.concatenate([chain.means for chain in chains])
        means = means if design is None else means @ design.T
        return means.std(axis=0) / np.sqrt(len(means) - 1 or np.nan)


class Recorder(Observer):
    """Follows one chain."""

    def __init__(
        self, layout: BGLRLayout, files: dict[str, EffectsFile], rng: np.random.Generator
    ) -> None:
        super().__init__(layout.model)
        self.layout, self.files, self.rng = layout, files, rng
        self.segments = Segments(layout.n_kept, len(layout.rows))

    def trace(self, draws: State, factors: Factors, burnt: int) -> Traces:
        traces = self._parameters(draws)
        if burnt < len(draws.fixed):
            kept = State(*(part[burnt:] for part in draws))
            traces |= self._rows(kept, {name: values[burnt:] for name, values in traces.items()})
        if self.layout.rows.levels:
            traces["mu"] = np.zeros(len(draws.fixed))
        return traces

    def _parameters(self, draws: State) -> Traces:
        layout, rows = self.layout, self.layout.rows
        coefficients = draws.fixed @ layout.model.from_basis
        mu = coefficients[:, 0] - coefficients @ layout.means
        traces = {"mu": mu, "varE": draws.residual if rows.group_names else draws.residual[:, 0]}
        first = 1
        for element in layout.elements:
            if element.model == "FIXED":
                columns = first + np.arange(element.fields["p"])
                b = coefficients @ (layout.kept[:, None] == columns)
                traces[f"{element.fields['Name']}_b"], first = b, columns[-1] + 1
        for t, (element, span) in enumerate(zip(layout.random, layout.model.spans, strict=True)):
            stem, model = element.fields["Name"], element.model
            mu -= draws.effects[:, span] @ element.fields["colMeans"]
            if model == "BL":
                traces[f"{stem}_lambda"] = np.sqrt(draws.residual[:, 0] / draws.scale[:, t])
                if element.fields["type"] == "FIXED":
                    traces[f"{stem}_lambda"][:] = element.fields["lambda"]
            elif model == "BRR_sets":
                firsts = np.unique(element.fields["sets"], return_index=True)[1]
                traces[f"{stem}_varSets"] = draws.variances[:, span.start + firsts]
            else:
                traces[f"{stem}_{SCALE_NAMES.get(model, 'varB')}"] = draws.scale[:, t]
            if model in ("BayesB", "BayesC"):
                traces[f"{stem}_probIn"] = draws.inclusion[:, t]
        if rows.levels:
            traces["threshold"] = draws.thresholds - mu[:, None]
        return traces

    def _rows(self, draws: State, traces: Traces) -> Traces:
        layout, rows, unknown = self.layout, self.layout.rows, self.layout.rows.unknown
        means = draws.fixed @ layout.model.from_basis @ layout.fixed.T
        values, unexplained = np.empty_like(means), np.zeros((len(means), len(unknown)))
        for t, (element, span) in enumerate(zip(layout.random, layout.model.spans, strict=True)):
            stem, effects = element.fields["Name"], draws.effects[:, span]
            values[:, rows.known] = draws.values[:, t]
            if element.rest:
                values[:, unknown] = (element.rest @ np.ascontiguousarray(effects.T)).T
            means += values
            if element.model == "RKHS":
                self.moments[f"{stem}_u"].add(
                    values + effects @ element.fields["colMeans"][:, None]
                )
                if element.unexplained is not None:
                    unexplained += draws.scale[:, t, None] * element.unexplained
            elif element.model == "BL":
                self.moments[f"{stem}_tau2"].add(draws.variances[:, span] / draws.residual[:, :1])
            if element.name in self.files:
                self.files[element.name].add(effects)
        traced = means[:, rows.known[watched(len(rows.known))]]
        if rows.levels:
            means -= traces["mu"][:, None]
            likelihood = self._classes(means, traces["threshold"], unexplained)
        else:
            likelihood = rows.response.log_likelihood(means[:, rows.known], draws.residual)
        self.segments.add(means)
        self.moments["yHat"].add(means)
        self.moments["unexplained"].add(unexplained)
        return {"logLik": likelihood, "yHat": traced}

    def _classes(self, means: np.ndarray, thresholds: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """Gather the class probabilities, and return the log-likelihoods."""
        rows, liabilities = self.layout.rows, means.copy()
        liabilities[:, rows.unknown] += np.sqrt(extra) * self.rng.standard_normal((len(means), 1))
        below = special.ndtr(thresholds[:, None] - liabilities[..., None])
        self.moments["probs"].add(np.diff(below, prepend=0, append=1))
        cuts = np.pad(thresholds, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        known, classes = means[:, rows.known], rows.response.classes
        return log_mass(cuts[:, classes] - known, cuts[:, classes + 1] - known).sum(axis=1)
