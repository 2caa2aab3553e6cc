"""What an estimator keeps of its chains: traces, and a few draws of the effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from krmmpy.kernels.coding import Coding
from krmmpy.samplers.gibbs.posterior import Observer
from krmmpy.samplers.gibbs.problem import Factors, Model, State
from krmmpy.samplers.gibbs.terms import Term
from krmmpy.samplers.recording import Schedule, Traces, watched


@dataclass(eq=False)
class EffectDraws:
    """The posterior of one kind of effect."""

    coding: Coding
    mean: np.ndarray
    draws: np.ndarray  # markers × draws, float16, as multiples of `unit`
    unit: float
    variance: float  # of a marker's effect before its data are seen

    @classmethod
    def of(
        cls, term: Term, mean: np.ndarray, sd: np.ndarray, draws: np.ndarray, unit: float
    ) -> "EffectDraws":
        """`mean` and `sd` are those of the term's columns, in multiples of `unit`."""
        effects = np.zeros(len(term.coding.used))
        effects[term.coding.used] = unit * mean
        variance = unit**2 * float(np.mean(mean**2 + sd**2))
        return cls(term.coding, effects, draws, unit / np.sqrt(term.total_variance), variance)


class Drawn(NamedTuple):
    """One trait's posterior. The traces are in multiples of `unit`."""

    effects: dict[str, EffectDraws]
    included: list[np.ndarray]  # each part's columns' shares of draws with an effect
    traces: Traces
    coefficients: np.ndarray  # of the fixed effects
    unit: float


def chosen_draws(schedule: Schedule, total: int) -> np.ndarray:
    """Evenly spaced places among a chain's kept draws, for about `total` from all chains."""
    count = min(-(-total // len(schedule.generators)), schedule.n_kept)
    return np.linspace(0, schedule.n_kept - 1, count).round().astype(int)


class Keeper(Observer):
    """Traces one chain's variances, and keeps the `chosen` draws of its effects."""

    def __init__(self, model: Model, chosen: np.ndarray) -> None:
        super().__init__(model)
        self.chosen = chosen
        self.draws = [np.zeros((len(t.coding.used), len(chosen)), np.float16) for t in model.terms]

    def trace(self, draws: State, factors: Factors, burnt: int) -> Traces:
        rows = self.chosen - self.moments["state"].count + burnt
        for k in np.flatnonzero((rows >= burnt) & (rows < len(draws.effects))):
            for kept, term, span in zip(
                self.draws, self.model.terms, self.model.spans, strict=True
            ):
                # Scaled by the columns' total variance, effects stay within the range of float16.
                kept[term.coding.used, k] = draws.effects[rows[k], span] * np.sqrt(
                    term.total_variance
                )
        return {
            "terms": draws.values.var(axis=2, ddof=1),
            "factors": factors.variances,
            "residual": draws.residual[:, 0],
            "inclusion": draws.inclusion[:, 0],
            "genetic values": draws.values[..., watched(self.model.n_lines)].sum(axis=1),
        }
