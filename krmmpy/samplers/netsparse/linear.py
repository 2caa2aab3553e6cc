"""Sparse linear effects: all of LinSparse, and the direct connections of the adaptive model."""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.inputs import Inputs, load
from krmmpy.samplers.netsparse.loops import Generator, accepts, add, below, nearby, weighted_dot
from krmmpy.samplers.netsparse.slab import Slab, evidence
from krmmpy.samplers.netsparse.trait import Trait

SWAPS_PER_EFFECT, MOST_SWAPS = 8, 300


class Linear(NamedTuple):
    inputs: Inputs
    slab: Slab
    totals: np.ndarray  # running sums of each input's expected effect and inclusion
    included: np.ndarray  # scratch

    @classmethod
    def of(cls, inputs: Inputs, slab: Slab) -> "Linear":
        size = len(inputs.markers)
        return cls(inputs, slab, np.zeros((2, size)), np.zeros(size, np.int64))


@lean
def rebuild_linear(layer: Linear, x: np.ndarray) -> None:
    """Recompute the lines' values, which clears rounding drift."""
    layer.slab.values[:] = 0
    for j, effect in enumerate(layer.slab.effects):
        if effect:
            load(layer.inputs, j, x)
            add(layer.slab.values, effect, x)


@lean
def sweep(rng: Generator, layer: Linear, trait: Trait, residual: np.ndarray, x: np.ndarray) -> None:
    """Draw each input's inclusion and effect together, given all others."""
    effects, prior, precision = layer.slab.effects, layer.slab.prior, trait.noise.precision
    for j in range(effects.size):
        load(layer.inputs, j, x)
        old, squares = effects[j], layer.inputs.squares[j]
        score = weighted_dot(x, residual, trait.weights) + old * squares
        support, mean, variance = evidence(score, squares, prior.scale, precision)
        chance = 1 / (1 + np.exp(-prior.log_odds - support))
        layer.totals[0, j] += chance * mean
        layer.totals[1, j] += chance
        new = mean + np.sqrt(variance) * rng.standard_normal() if rng.random() < chance else 0.0
        if new != old:
            add(residual, old - new, x)
            effects[j] = new


@lean
def swap(rng: Generator, layer: Linear, trait: Trait, residual: np.ndarray, x: np.ndarray) -> None:
    """Hand effects to nearby markers. A sweep seldom can: it would have to pass through both."""
    inputs, effects, included = layer.inputs, layer.slab.effects, layer.included
    scale, precision, count = layer.slab.prior.scale, trait.noise.precision, 0
    for j in range(effects.size):
        included[count] = j
        count += effects[j] != 0
    for _ in range(min(SWAPS_PER_EFFECT * count, MOST_SWAPS)):
        slot = below(rng, count)
        old = included[slot]
        new = nearby(rng, old)
        if not 0 <= new < effects.size or effects[new]:
            continue
        load(inputs, old, x)
        add(residual, effects[old], x)
        effects[old] = 0
        score = weighted_dot(x, residual, trait.weights)
        support, mean, variance = evidence(score, inputs.squares[old], scale, precision)
        load(inputs, new, x)
        score = weighted_dot(x, residual, trait.weights)
        rival = evidence(score, inputs.squares[new], scale, precision)
        if accepts(rng, rival[0] - support):
            included[slot], mean, variance = new, rival[1], rival[2]
        else:
            load(inputs, old, x)
        effects[included[slot]] = mean + np.sqrt(variance) * rng.standard_normal()
        add(residual, -effects[included[slot]], x)
