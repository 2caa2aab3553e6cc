"""The posterior of a model of one trait."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from krmmpy.runtime.compiled import spans
from krmmpy.samplers.gibbs.problem import Factors, Model, State, Work
from krmmpy.samplers.gibbs.sweep import run_sweeps
from krmmpy.samplers.recording import Pooled, Recording, Schedule, Traces, record


class Observer(Recording):
    """Of one trait's sampler. A subclass says what to trace, and may add to `moments`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.included = model, np.zeros(len(model.problem.addresses))

    @abstractmethod
    def trace(self, draws: State, factors: Factors, burnt: int) -> Traces:
        """Quantities by draw. The first `burnt` draws are burn-in, which a trace may leave out."""

    def __call__(self, vectors: np.ndarray, burnt: int) -> None:
        draws = self.model.unpack(vectors)
        self.remember(self.trace(draws, self.model.factors(vectors), burnt))
        self.moments["state"].add(vectors[burnt:])
        for rows in spans(len(vectors) - burnt, 2**15):  # small counts add up faster
            self.included += (draws.effects[burnt:][rows] != 0).sum(axis=0, dtype=np.uint16)


class Posterior(Pooled):
    def __init__(self, observers: Sequence[Observer]) -> None:
        first, n_kept = observers[0], observers[0].moments["state"].count
        super().__init__(observers, n_kept)
        self.mean, self.sd = map(first.model.unpack, self.moments["state"])
        self.factor_effects = first.model.factors(self.moments["state"][0]).effects
        # Each marker's share of draws with an effect.
        self.included = np.mean([o.included for o in observers], axis=0) / n_kept


@dataclass
class _OneTrait:
    model: Model

    def __post_init__(self) -> None:
        self.size = self.model.size

    def start(self, scatter: np.random.Generator | None) -> tuple[np.ndarray, Work]:
        return self.model.start(scatter)

    def run(
        self,
        vector: np.ndarray,
        work: Work,
        rng: np.random.Generator,
        done: int,
        count: int,
        thin: int,
        draws: np.ndarray,
    ) -> None:
        model = self.model
        chain = model.problem, model.unpack(vector), work, model.factors(vector)
        run_sweeps(*chain, rng, done, count, thin, vector, draws)


def sample(
    schedule: Schedule, observers: Sequence[Observer], shared: tuple[type, ...] = ()
) -> Posterior:
    """Of the observers' model of one trait."""
    record(schedule, _OneTrait(observers[0].model), observers, shared)
    return Posterior(observers)
