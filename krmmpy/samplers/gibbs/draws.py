"""What an estimator keeps of its chains: traces, and a few draws of the effects."""

from dataclasses import dataclass, replace

import numpy as np

from krmmpy.kernels.coding import Coding
from krmmpy.runtime.storable import storable
from krmmpy.samplers.gibbs.posterior import Traces, watched
from krmmpy.samplers.gibbs.problem import Model, State


@storable
@dataclass(eq=False)
class EffectDraws:
    """The posterior of one kind of effect."""

    coding: Coding
    mean: np.ndarray
    draws: np.ndarray  # markers × draws, float16, as multiples of `unit`
    unit: float
    variance: float  # of a marker's effect before its data are seen


class Keeper:
    """Traces one chain, and keeps evenly spaced draws of its effects in copies of the parts."""

    def __init__(
        self,
        model: Model,
        parts: dict[str, EffectDraws],
        unit: float,
        count: int,
        n_kept: int,
    ) -> None:
        self.model, self.unit, self.seen = model, unit, 0
        self.parts = {name: replace(part, draws=part.draws.copy()) for name, part in parts.items()}
        chosen = np.linspace(0, n_kept - 1, count).round().astype(int)
        self.columns = {int(draw): k for k, draw in enumerate(chosen)}

    def __call__(self, draws: State, burnt: int) -> Traces:
        for effects in draws.effects[burnt:]:
            if (column := self.columns.get(self.seen)) is not None:
                for part, span in zip(self.parts.values(), self.model.spans, strict=True):
                    part.draws[part.coding.used, column] = effects[span] * (self.unit / part.unit)
            self.seen += 1
        return {
            **dict(zip(self.parts, draws.values.var(axis=2, ddof=1).T, strict=True)),
            "residual": draws.residual[:, 0],
            "inclusion": draws.inclusion[:, 0],
            "genetic values": draws.values[..., watched(self.model.n_lines)].sum(axis=1),
        }
