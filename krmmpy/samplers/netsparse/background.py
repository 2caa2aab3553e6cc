"""Effects too many and too small to select, as a Gaussian term with a kernel's covariance.

On the directions of `eigenbasis`, effect k is N(0, σ²λk). The effects are
independent in the posterior too, so σ is drawn with them integrated out, and then all of them at
once. Zhou, Carbonetto and Stephens (2013) pair such a term with sparse effects in BSLMM.
"""

from typing import NamedTuple, Protocol

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.inputs import Inputs, add_input, padded, product
from krmmpy.samplers.netsparse.loops import (
    Generator,
    Record,
    accepts,
    add,
    record,
    weighted_dot,
)
from krmmpy.samplers.netsparse.slab import ScalePrior, evidence, log_scale_prior
from krmmpy.samplers.netsparse.trait import NOISE_RATE, Trait

SCALE_STEPS = 6


class Basis(Protocol):
    directions: Inputs
    eigenvalues: np.ndarray


class Background(NamedTuple):
    directions: Inputs
    roots: np.ndarray  # √λ
    effects: np.ndarray
    values: np.ndarray  # what the effects add to each line, times its weight
    prior: Record  # σ, and its prior
    scores: np.ndarray  # Uᵀr, for the residual without this term
    expected: np.ndarray  # each effect's mean, given the other parts, in the last update

    @classmethod
    def empty(
        cls, basis: Basis | None, trait: Trait, prior: ScalePrior, start: int
    ) -> "Background":
        """The more markers a chain expects at its `start`, the less it expects of this term."""
        directions = basis.directions if basis else Inputs.none()
        eigenvalues = basis.eigenvalues if basis else np.zeros(0)
        scale = float(prior.width / np.sqrt(1 + start))
        effects, scores, expected = np.zeros((3, len(eigenvalues)))
        state, values = record(scale=scale, **prior._asdict()), padded(0 * trait.target)
        return cls(directions, np.sqrt(eigenvalues), effects, values, state, scores, expected)


@lean
def _log_density(term: Background, scale: float, noise: float, count: int, squares: float) -> float:
    """Of log σ, the residual variance and the data, with the term's effects integrated out."""
    total = -(count / 2 + 2) * np.log(noise) - (squares / 2 + NOISE_RATE) / noise
    total += log_scale_prior(term.prior, scale)
    for k in range(term.roots.size):
        total += evidence(term.scores[k], 1.0, scale * term.roots[k], 1 / noise)[0]
    return total


@lean
def draw_scale(rng: Generator, term: Background, trait: Trait, residual: np.ndarray) -> None:
    """Draw σ and the residual variance. The residual lacks the term until `draw_effects`.

    A kernel that is nearly diagonal can pass for noise, so a step in σ² takes a random share of
    its length from the residual variance.
    """
    add(residual, 1.0, term.values)
    for k in range(term.roots.size):
        term.scores[k] = product(term.directions, k, residual)
    count, squares = trait.y.size, weighted_dot(residual, residual, trait.reciprocals)
    scale, noise = term.prior.scale, 1 / trait.noise.precision
    current = _log_density(term, scale, noise, count, squares)
    for _ in range(SCALE_STEPS):
        new_scale = scale * np.exp(np.exp(-3 * rng.random()) * rng.standard_normal())
        new_noise = noise + rng.random() * (scale**2 - new_scale**2)
        if new_noise > 0:
            proposed = _log_density(term, new_scale, new_noise, count, squares)
            if accepts(rng, proposed - current):
                scale, noise, current = new_scale, new_noise, proposed
    term.prior.scale, trait.noise.precision = scale, 1 / noise


@lean
def draw_effects(rng: Generator, term: Background, trait: Trait, residual: np.ndarray) -> None:
    scale, precision = term.prior.scale, trait.noise.precision
    term.values[:] = 0
    for k in range(term.roots.size):
        _, mean, variance = evidence(term.scores[k], 1.0, scale * term.roots[k], precision)
        term.expected[k] = mean
        term.effects[k] = mean + np.sqrt(variance) * rng.standard_normal()
        add_input(term.values, term.effects[k], term.directions, k, trait.weights)
    add(residual, -1.0, term.values)
