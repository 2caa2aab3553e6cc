"""Sparse linear effects: all of LinSparse, and the direct connections of the adaptive model."""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.inputs import Inputs, add_input, product
from krmmpy.samplers.netsparse.loops import Generator, accepts, below, nearby
from krmmpy.samplers.netsparse.resizing import resizer
from krmmpy.samplers.netsparse.slab import ScalePrior, Slab, evidence, share_of
from krmmpy.samplers.netsparse.trait import Trait

SWAPS_PER_EFFECT, MOST_SWAPS = 8, 300


class Linear(NamedTuple):
    inputs: Inputs
    slab: Slab
    expected: np.ndarray  # each input's effect and inclusion, given the others, in a recent sweep

    @classmethod
    def of(cls, inputs: Inputs, trait: Trait, prior: ScalePrior, start: int) -> "Linear":
        size = len(inputs.markers)
        variance = float(inputs.squares.sum() / max(size, 1) / trait.noise["total_weight"])
        slab = Slab.empty(size, trait, prior, start, variance)
        return cls(inputs, slab, np.zeros((2, size)))


@lean
def _add_effect(vector: np.ndarray, factor: float, layer: Linear, j: int, by: np.ndarray) -> None:
    add_input(vector, factor, layer.inputs, j, by)


@lean
def _judge(
    rng: Generator, layer: Linear, j: int, scale: float, trait: Trait, residual: np.ndarray
) -> tuple[float, float, float]:
    score = product(layer.inputs, j, residual)
    return evidence(score, layer.inputs.squares[j], scale, trait.noise.precision)


resize_linear = resizer(_judge, _add_effect)


@lean
def rebuild_linear(layer: Linear, trait: Trait) -> None:
    """Recompute the lines' values, which clears rounding drift."""
    layer.slab.values[:] = 0
    for j, effect in enumerate(layer.slab.effects):
        if effect:
            add_input(layer.slab.values, effect, layer.inputs, j, trait.weights)


@lean
def sweep(rng: Generator, layer: Linear, trait: Trait, residual: np.ndarray, tally: bool) -> None:
    """Offer each input the opposite state, with its effect integrated out; then draw the effect.

    `tally` also renews what is `expected`, which takes half as long again.
    """
    inputs, effects, precision = layer.inputs, layer.slab.effects, trait.noise.precision
    log_odds, scale = layer.slab.prior.log_odds, layer.slab.prior.scale
    for j in range(effects.size):
        old, squares = effects[j], inputs.squares[j]
        score = product(inputs, j, residual) + old * squares
        threshold = rng.standard_exponential() * (1 if old else -1) - log_odds
        # Most inputs fail this bound on their support, which needs no logarithm.
        gain = precision * scale * scale
        if not (old or tally) and gain * precision * score**2 < 2 * threshold * (
            1 + gain * squares
        ):
            continue
        support, mean, variance = evidence(score, squares, scale, precision)
        if tally:
            chance = share_of(log_odds + support)
            layer.expected[0, j], layer.expected[1, j] = chance * mean, chance
        new = mean + np.sqrt(variance) * rng.standard_normal() if support > threshold else 0.0
        if new != old:
            add_input(residual, old - new, inputs, j, trait.weights)
            effects[j] = new


@lean
def swap(rng: Generator, layer: Linear, trait: Trait, residual: np.ndarray) -> None:
    """Hand effects to nearby markers. A sweep seldom can: it would have to pass through both."""
    inputs, effects, included = layer.inputs, layer.slab.effects, layer.slab.picked
    scale, count = layer.slab.prior.scale, 0
    for j in range(effects.size):
        included[count] = j
        count += effects[j] != 0
    for _ in range(min(SWAPS_PER_EFFECT * count, MOST_SWAPS)):
        slot = below(rng, count)
        old = included[slot]
        new = nearby(rng, old)
        if not 0 <= new < effects.size or effects[new]:
            continue
        add_input(residual, effects[old], inputs, old, trait.weights)
        effects[old] = 0
        held = _judge(rng, layer, old, scale, trait, residual)
        rival = _judge(rng, layer, new, scale, trait, residual)
        if accepts(rng, rival[0] - held[0]):
            included[slot], held = new, rival
        j = included[slot]
        effects[j] = held[1] + np.sqrt(held[2]) * rng.standard_normal()
        add_input(residual, -effects[j], inputs, j, trait.weights)
