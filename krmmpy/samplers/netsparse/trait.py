"""A trait with one value a line, and the draws of its fixed effects and residual precision."""

from typing import NamedTuple

import numpy as np

from krmmpy.data.records import Records
from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.inputs import padded
from krmmpy.samplers.netsparse.loops import Generator, Record, accepts, record
from krmmpy.samplers.standard import standardise

PAPER_SCALE = 2.0  # of the paper's half-normal priors
NOISE_RATE = 0.5  # of the adaptive model's exponential prior on the precision


class Trait(NamedTuple):
    y: np.ndarray
    basis: np.ndarray  # fixed effects × lines, orthonormal under the weights
    weights: np.ndarray  # padded, like the next two
    reciprocals: np.ndarray  # of the weights, but 0 in the padding
    target: np.ndarray  # y less the fixed effects
    noise: Record

    @classmethod
    def standardised(cls, records: Records, published: bool) -> tuple["Trait", float]:
        """The trait with unit variance about its fixed effects, and the unit that this took."""
        order = np.argsort(records.line)
        weights = records.weights[order] / records.weights.mean()
        root = np.sqrt(weights)
        basis = np.linalg.qr(records.fixed[order] * root[:, None])[0].T / root
        y, _, unit = standardise(records)
        noise = record(precision=2.0, total_weight=float(len(y)), published=published)
        y, basis = y[order], np.ascontiguousarray(basis)
        return cls(y, basis, padded(weights), padded(1 / weights), padded(y), noise), unit

    def fresh(self) -> "Trait":
        """A copy for one chain to change."""
        return self._replace(target=padded(self.target), noise=self.noise.copy())


@lean
def update_trait(rng: Generator, trait: Trait, values: np.ndarray) -> None:
    """Given the lines' genetic values, draw the fixed effects (flat prior) and the precision."""
    target, weights, count = trait.target, trait.weights, trait.y.size
    for i in range(count):
        target[i] = trait.y[i]
    for k in range(len(trait.basis)):
        column, effect = trait.basis[k], rng.standard_normal() / np.sqrt(trait.noise.precision)
        for i in range(count):
            effect += column[i] * weights[i] * (target[i] - values[i])
        for i in range(count):
            target[i] -= effect * column[i]
    squares = 0.0
    for i in range(count):
        squares += weights[i] * (target[i] - values[i]) ** 2
    _update_precision(rng, trait.noise, count, squares)


@lean
def _update_precision(rng: Generator, noise: Record, count: int, squares: float) -> None:
    for _ in range(6):
        step = 3 / np.sqrt(count) * rng.standard_normal()
        old, new = noise.precision, noise.precision * np.exp(step)
        rate = (old + new) / (2 * PAPER_SCALE**2) if noise.published else NOISE_RATE
        if accepts(rng, (count / 2 + 1) * step - (new - old) * (squares / 2 + rate)):
            noise.precision = new
