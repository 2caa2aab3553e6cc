"""A spike-and-slab prior on P effects: each is N(0, τ²) with probability π, and otherwise 0.

σ has a `ScalePrior`. In the paper π is uniform and τ² = σ²/P. In the adaptive model π has density
∝ exp(−πP/M)/(π + 1/P), so that every order of magnitude up to M effects is as likely, and
τ² = σ²/(1 + πP), so that σ² is about the variance that the effects explain together.
"""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.inputs import padded
from krmmpy.samplers.netsparse.loops import (
    Generator,
    Record,
    accepts,
    add,
    record,
    rescale,
    weighted_dot,
)
from krmmpy.samplers.netsparse.trait import Trait

# M, for each line. The data cannot tell more effects apart, and their number would only wander.
EFFECTS_PER_LINE = 0.3


class ScalePrior(NamedTuple):
    """σ has density ∝ σ^(power − 1)·exp(−σ²/2·width²), which at power 1 is the half-normal.

    A lower power puts more mass near 0, for a part that many traits lack.
    """

    width: float
    power: float = 1.0


class Slab(NamedTuple):
    effects: np.ndarray
    values: np.ndarray  # what the effects add to each line, times its weight
    prior: Record  # logit π, τ, the prior of σ, the kind of prior, an input's variance, M
    picked: np.ndarray  # scratch: some effects' places
    drawn: np.ndarray  # scratch: new values for them

    @classmethod
    def empty(
        cls,
        size: int,
        trait: Trait,
        scale: ScalePrior,
        expected: float,
        input_variance: float = 1.0,
    ) -> "Slab":
        """No effects yet, and a prior that expects about this many."""
        expected = min(expected, (size + 1) / 2)
        prior = record(
            log_odds=float(np.log(expected / (size + 1 - expected))),
            scale=float(0.5 * min(scale.width, 1) / np.sqrt(1 + expected)),
            **scale._asdict(),
            published=bool(trait.noise["published"]),
            input_variance=input_variance,
            many=EFFECTS_PER_LINE * len(trait.y),
        )
        return cls(
            np.zeros(size), padded(0 * trait.target), prior, np.zeros(size, int), np.zeros(size)
        )


@lean
def share_of(log_odds: float) -> float:
    return 1 / (1 + np.exp(-log_odds))


@lean
def evidence(
    score: float, squares: float, scale: float, precision: float
) -> tuple[float, float, float]:
    """The log Bayes factor for an effect of covariate x, and its posterior mean and variance.

    `score` is x'r for the residual r without this effect, and `squares` is x'x.
    """
    shrinkage = 1 + precision * squares * scale * scale
    variance = scale * scale / shrinkage
    mean = precision * score * variance
    return (precision * score * mean - np.log(shrinkage)) / 2, mean, variance


@lean
def log_scale_prior(prior: Record, sigma: float) -> float:
    """The log density of log σ under a `ScalePrior`."""
    return prior.power * np.log(sigma) - (sigma / prior.width) ** 2 / 2


@lean
def log_prior(prior: Record, size: int, log_odds: float, scale: float) -> float:
    """The log density of (logit π, log τ)."""
    share = share_of(log_odds)
    density = 2 * np.log(share) - log_odds
    if prior.published:
        sigma = scale * np.sqrt(size)
    else:
        sigma = scale * np.sqrt(1 + share * size)
        density -= np.log(1 + share * size) + share * size / prior.many
    return density + log_scale_prior(prior, sigma)


@lean
def _log_posterior(
    prior: Record, size: int, count: int, squares: float, log_odds: float, scale: float
) -> float:
    selection = count * log_odds - size * np.log1p(np.exp(log_odds))
    sizes = -count * np.log(scale) - squares / (2 * scale * scale)
    return log_prior(prior, size, log_odds, scale) + selection + sizes


@lean
def update_prior(rng: Generator, slab: Slab) -> None:
    """Random walks in π and τ, given the effects."""
    prior, size = slab.prior, slab.effects.size
    count, squares = 0, 0.0
    for effect in slab.effects:
        count += effect != 0
        squares += effect * effect
    odds_step = 1.7 * np.sqrt(1 / (count + 1) + 1 / (size - count + 1))
    current = _log_posterior(prior, size, count, squares, prior.log_odds, prior.scale)
    for _ in range(8):
        log_odds = prior.log_odds + odds_step * rng.standard_normal()
        scale = prior.scale * np.exp(1.2 / np.sqrt(count + 1) * rng.standard_normal())
        proposed = _log_posterior(prior, size, count, squares, log_odds, scale)
        if accepts(rng, proposed - current):
            prior.log_odds, prior.scale, current = log_odds, scale, proposed


@lean
def stretch(rng: Generator, slab: Slab, trait: Trait, residual: np.ndarray) -> None:
    """Multiply τ and all effects alike, which is how a slab fades out or comes back quickly."""
    prior, size = slab.prior, slab.effects.size
    score = weighted_dot(slab.values, residual, trait.reciprocals)
    squares = weighted_dot(slab.values, slab.values, trait.reciprocals)
    factor, current = 1.0, log_prior(prior, size, prior.log_odds, prior.scale)
    for _ in range(6):
        trial = factor * np.exp(np.exp(-3 * rng.random()) * rng.standard_normal())
        fit = trait.noise.precision * (trial - 1) * (score - (trial - 1) * squares / 2)
        proposed = fit + log_prior(prior, size, prior.log_odds, prior.scale * trial)
        if accepts(rng, proposed - current):
            factor, current = trial, proposed
    add(residual, 1 - factor, slab.values)
    rescale(slab.values, factor)
    rescale(slab.effects, factor)
    prior.scale *= factor
