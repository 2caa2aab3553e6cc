"""Gibbs sampling of one trait from XᵀX and Xᵀy alone, at a cost that is free of the records.

The fixed effects are integrated out first. The chain keeps Xᵀ·(y − X·b), and a changed effect takes
its row of XᵀX from that. When most effects change, reading XᵀX sets the speed, so a sweep reads
only its upper half: a row multiplies the later effects, and is then taken from the later entries.

Besides the priors of `gibbs`, there is SSVS (George and McCulloch 1993):
an effect is N(0, σ²) if it is in, and N(0, c²·σ²) otherwise, with a beta prior on c.
"""

# mypy: disable-error-code="call-arg"
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg

from krmmpy.runtime.compiled import jit, spans, strict
from krmmpy.runtime.errors import InputError
from krmmpy.runtime.simd import aligned_zeros, load, splat, store
from krmmpy.samplers.gibbs.effects import chi_square, draw_inclusion, draw_scale
from krmmpy.samplers.gibbs.priors import Prior
from krmmpy.samplers.gibbs.problem import TermRow, starting_values, term_rows
from krmmpy.samplers.gibbs.sweep import REFRESH_EVERY
from krmmpy.samplers.passes import LANES, lane_sum


class Problem(NamedTuple):
    terms: np.ndarray  # of `TermRow`; SSVS has c's prior as shape1 and shape2
    products: np.ndarray  # XᵀX in float32, for columns of unit length
    scores: np.ndarray  # Xᵀy for those
    lengths: np.ndarray
    squares: float  # yᵀy + the residual prior's S0
    degrees: float  # of the residual, with its prior's


class State(NamedTuple):
    effects: np.ndarray
    variances: np.ndarray
    included: np.ndarray
    scale: np.ndarray  # by term, as in `gibbs`
    inclusion: np.ndarray
    spike: np.ndarray  # c
    residual: np.ndarray


class CrossModel:
    """`fixed` has independent columns of X, and `columns` those of each term with a prior."""

    def __init__(
        self,
        products: np.ndarray,
        scores: np.ndarray,
        squares: float,
        count: int,
        fixed: np.ndarray,
        columns: Sequence[np.ndarray],
        priors: Sequence[Prior],
        residual: Prior,
    ) -> None:
        self.priors, random = priors, np.concatenate([np.zeros(0, int), *columns])
        edges = np.cumsum([0, *map(len, columns)])
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        self._to_fixed = np.linalg.inv(linalg.cholesky(products[np.ix_(fixed, fixed)], lower=True))
        self._shared = shared = self._to_fixed @ products[np.ix_(fixed, random)]
        self._fixed_scores = own = self._to_fixed @ scores[fixed]
        whole = products.diagonal()[random]
        left = whole - (shared**2).sum(axis=0)
        lengths = np.sqrt(left * (left > 1e-10 * whole))
        units = np.divide(1, lengths, np.zeros_like(lengths), where=lengths > 0)
        scaled = aligned_zeros((len(random), len(random) + -len(random) % LANES), np.float32)
        for rows in spans(len(random), 256):
            block = products[random[rows]].take(random, axis=1) - shared[:, rows].T @ shared
            scaled[rows, : len(random)] = block * units * units[rows, None]
        rest, scores = squares - own @ own, (scores[random] - own @ shared) * units
        if rest <= 0 or max(scaled.max(initial=0), (scores**2).max(initial=0) / rest) > 1.001:
            raise InputError("XX, Xy and the variance of y cannot come from the same records.")
        self._noise = rest / max(count - len(fixed), 1) / 2
        sizes = float(rest + residual["S0"]), float(count - len(fixed) + residual["df0"])
        self.problem = Problem(term_rows(priors, self.spans), scaled, scores, lengths, *sizes)
        self._cuts = np.cumsum([edges[-1]] * 3 + [len(priors)] * 3)
        self.size = int(self._cuts[-1]) + 1

    def unpack(self, vectors: np.ndarray) -> State:
        return State(*np.split(vectors, self._cuts, axis=-1))

    def fixed_effects(self, draws: State, rng: Generator) -> np.ndarray:
        """A draw of them for each draw of the others."""
        means = self._fixed_scores - draws.effects @ self._shared.T
        return (means + np.sqrt(draws.residual) * rng.standard_normal(means.shape)) @ self._to_fixed

    def start(self, scatter: Generator | None) -> tuple[np.ndarray, np.ndarray]:
        state = self.unpack(vector := np.zeros(self.size))
        state.residual[:], state.included[:] = self._noise, 1
        for t, (prior, span) in enumerate(zip(self.priors, self.spans, strict=True)):
            state.variances[span], state.scale[t], state.inclusion[t] = starting_values(
                prior, scatter
            )
            state.spike[t] = prior.get("cprobIn", 0)
        dots = aligned_zeros((3, self.problem.products.shape[1]), np.float32)  # and two for work
        dots[0, : len(self.problem.scores)] = self.problem.scores
        return vector, dots

    def run(
        self,
        vector: np.ndarray,
        dots: np.ndarray,
        rng: Generator,
        done: int,
        count: int,
        thin: int,
        draws: np.ndarray,
    ) -> None:
        _run_sweeps(self.problem, self.unpack(vector), dots, rng, done, count, thin, vector, draws)


@strict
def _run_sweeps(
    problem: Problem,
    state: State,
    dots: np.ndarray,
    rng: Generator,
    done: int,
    count: int,
    thin: int,
    vector: np.ndarray,
    draws: np.ndarray,
) -> None:
    row, no_sets, effects = 0, np.zeros(0, np.int64), state.effects
    for sweep in range(done + 1, done + count + 1):
        halved = _mostly_in(effects)
        if halved:
            for j in range(effects.size):
                dots[0, j], dots[1, j] = problem.scores[j], effects[j] * problem.lengths[j]
        for t in range(problem.terms.size):
            term = problem.terms[t]
            span = slice(term.start, term.stop)
            inside = _draw_effects(problem, state, dots, halved, t, rng)
            if state.spike[t]:
                _draw_ssvs_prior(term, state, t, rng)
            else:
                own = effects[span], state.variances[span]
                state.scale[t] = draw_scale(term, own[0], own[1], no_sets, state.scale[t], 1.0, rng)
            if term.sparse:
                state.inclusion[t] = draw_inclusion(term, inside, rng)
        squares = problem.squares
        for j in range(effects.size):
            size = effects[j] * problem.lengths[j]
            squares -= size * (2 * dots[2, j] - size if halved else problem.scores[j] + dots[0, j])
        # Anew now and then, so that float32 rounding cannot build up.
        if (halved or sweep % REFRESH_EVERY == 0) and not _mostly_in(effects):
            for j in range(effects.size):
                dots[0, j] = problem.scores[j]
            for j in range(effects.size):
                _subtract(dots[0], problem.products, j, 0, effects[j] * problem.lengths[j])
        if not squares > 0:
            raise InputError("XX, Xy and the variance of y cannot come from the same records.")
        state.residual[0] = squares / chi_square(rng, problem.degrees)
        if sweep % thin == 0:
            for k in range(vector.size):
                draws[row, k] = vector[k]
            row += 1


@strict
def _draw_effects(
    problem: Problem,
    state: State,
    work: np.ndarray,
    halved: bool,
    t: int,
    rng: Generator,
) -> int:
    """Whether an effect is in is drawn with the effect integrated out. Returns how many are."""
    term = problem.terms[t]
    effects = state.effects
    variances = state.variances
    lengths = problem.lengths
    precision, odds_out, inside = 1 / state.residual[0], 1 / state.inclusion[t] - 1, 0
    products, included, narrow = problem.products, state.included, state.spike[t] ** 2
    dots, later, seen = work[0], work[1], work[2]  # the effects to come, and `dots` as it was met
    for j in range(term.start, term.stop):
        information = lengths[j] ** 2 * precision
        old, later[j], seen[j], first = effects[j] * lengths[j], 0, dots[j], j // LANES * halved
        score = dots[j] - _dot(later, products, j, first) if halved else dots[j] + old
        score *= lengths[j] * precision
        shrinkage = 1 + information * variances[j]
        variance = variances[j] / shrinkage
        if term.sparse:
            u, less = rng.random(), 1 + information * variances[j] * narrow
            threshold = np.log((odds_out * u / (1 - u)) ** 2 * shrinkage / less)
            included[j] = (variance - variances[j] * narrow / less) * score * score > threshold
            variance = variance if included[j] else variances[j] * narrow / less
        effect = variance * score + np.sqrt(variance) * rng.standard_normal() if variance else 0.0
        _subtract(dots, products, j, first, effect * lengths[j] - (0 if halved else old))
        effects[j], inside = effect, inside + int(included[j])
    return inside


@jit
def _mostly_in(effects: np.ndarray) -> bool:
    count = 0
    for effect in effects:
        count += effect != 0
    return count > 0.35 * effects.size


@jit
def _dot(values: np.ndarray, products: np.ndarray, j: int, first: int) -> float:
    """With row j, from its `first` vector of lanes on."""
    a = b = c = d = splat(np.float32(0))  # sums take turns, so that none waits for the last
    for k in range(first, values.size // LANES):
        row = load(products, j * values.size + LANES * k)
        a, b, c, d = b, c, d, a + row * load(values, LANES * k)
    return lane_sum((a + b) + (c + d))


@jit
def _subtract(dots: np.ndarray, products: np.ndarray, j: int, first: int, change: float) -> None:
    factor = splat(np.float32(change))
    for k in range(first, dots.size // LANES if change else 0):
        row = load(products, j * dots.size + LANES * k)
        store(dots, LANES * k, load(dots, LANES * k) - factor * row)


@strict
def _draw_ssvs_prior(term: TermRow, state: State, t: int, rng: Generator) -> None:
    slab = spike = outside = 0.0
    for j in range(term.start, term.stop):
        slab += state.effects[j] ** 2 * state.included[j]
        spike += state.effects[j] ** 2 * (1 - state.included[j])
        outside += 1 - state.included[j]
    c, degrees = state.spike[t], term.df0 + term.stop - term.start
    variance = state.scale[t] = (term.S0 + slab + spike / c**2) / chi_square(rng, degrees)
    state.variances[term.start : term.stop] = variance
    for _ in range(5):  # Metropolis steps on log c, which cost nothing beside the effects
        proposal = c * np.exp(2.4 * rng.standard_normal() / np.sqrt(2 * outside + term.shape1 + 1))
        if proposal < 1:
            gain = (term.shape1 - outside) * np.log(proposal / c)
            gain += (term.shape2 - 1) * np.log((1 - proposal) / (1 - c))
            gain -= spike / variance / 2 * (1 / proposal**2 - 1 / c**2)
            c = proposal if gain > np.log(rng.random()) else c
    state.spike[t] = c
