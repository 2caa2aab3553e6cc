"""The adaptive model's hidden layer: units that each multiply two neurons.

A neuron reads one marker and is straight, or flat above the heterozygote, or flat below it: an
additive, a dominant or a recessive allele. Neuron 3j + s has input j and shape s. A unit's weight
has a spike-and-slab prior, and each of its neurons reads marker j with probability attention[j].

A unit that is off holds a pair that means nothing, so it may come from any known distribution
(Carlin and Chib's pseudo-prior). Drawing some from a shortlist finds strong pairs at once, and
leaves the posterior as it is.
"""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import entry, jit, lean, spans
from krmmpy.samplers.netsparse.inputs import Inputs, expand, load
from krmmpy.samplers.netsparse.loops import (
    Generator,
    accepts,
    add,
    below,
    clip,
    nearby,
    weighted_dot,
)
from krmmpy.samplers.netsparse.slab import Slab, evidence
from krmmpy.samplers.netsparse.trait import Trait

SHAPES = 3
SHORTLIST_SIZE, SHORTLIST_SHARE = 200, 0.2
MOST_SCANNED, SCAN_VALUES = 5000, 2e7  # markers, and markers × lines, searched for the shortlist


class Candidates(NamedTuple):
    """Where units come from. All chains share this."""

    inputs: Inputs
    neurons: np.ndarray  # each one's floor, ceiling and training mean
    attention: np.ndarray
    cumulative: np.ndarray  # of the attention
    shortlist: np.ndarray  # jP + k for inputs j < k, ascending

    @classmethod
    def of(
        cls, inputs: Inputs, knees: np.ndarray, attention: np.ndarray, weights: np.ndarray
    ) -> "Candidates":
        """`knees` are the heterozygotes' coded values. The shortlist starts empty."""
        neurons = np.tile(np.array([-np.inf, np.inf, 0], np.float32), (SHAPES * len(knees), 1))
        neurons[1::SHAPES, 1] = neurons[2::SHAPES, 0] = knees
        _find_means(inputs, neurons, weights)
        return cls(inputs, neurons, attention, np.cumsum(attention), np.zeros(0, np.int64))

    def with_shortlist(self, residual: np.ndarray, weights: np.ndarray) -> "Candidates":
        """List the pairs whose products best explain a residual."""
        size = len(self.attention)
        most = min(MOST_SCANNED, int(SCAN_VALUES / len(weights)))
        scanned = np.arange(size)
        if size > most:
            spaced = np.linspace(0, size - 1, most // 2).astype(int)
            scanned = np.union1d(spaced, np.argsort(-self.attention, kind="stable")[: most // 2])
        x = expand(self.inputs, scanned, len(weights))
        merits, partners = _best_partners(x, residual, weights, np.log(self.attention[scanned]))
        best = np.argsort(-merits, kind="stable")[:SHORTLIST_SIZE]
        return self._replace(shortlist=np.sort(scanned[best] * size + scanned[partners[best]]))


class Pairs(NamedTuple):
    candidates: Candidates
    slab: Slab
    ends: np.ndarray  # units × 2 neurons
    shifts: np.ndarray  # units × 3: see `activate`


@jit
def _find_means(inputs: Inputs, neurons: np.ndarray, weights: np.ndarray) -> None:
    x, total_weight = np.empty_like(weights), weights.astype(np.float64).sum()
    for index, neuron in enumerate(neurons):
        load(inputs, index // SHAPES, x)
        total, floor, ceiling = np.float32(0), neuron[0], neuron[1]
        for i in range(x.size):
            total += clip(x[i], floor, ceiling) * weights[i]
        neuron[2] = total / total_weight


def _best_partners(
    x: np.ndarray, residual: np.ndarray, weights: np.ndarray, log_prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of x but the last, the later row to multiply it by, and the pair's merit."""
    merits, partners = np.zeros(len(x) - 1), np.zeros(len(x) - 1, int)
    noise, squared = np.average(residual**2, weights=weights) + 1e-9, x * x
    log_prior = log_prior.astype(np.float32)
    for rows in spans(len(x) - 1, 256):
        later = slice(rows.start + 1, None)
        merit = ((x[rows] * (weights * residual)) @ x[later].T) ** 2
        merit /= (squared[rows] * (2 * noise * weights)) @ squared[later].T + 50 * noise
        merit += log_prior[later]
        merit[np.tril_indices(len(merit), -1)] = -np.inf
        merits[rows] = merit.max(axis=1) + log_prior[rows]
        partners[rows] = merit.argmax(axis=1) + later.start
    return merits, partners


@lean
def _fire(pool: Candidates, neuron: int, x: np.ndarray) -> None:
    load(pool.inputs, neuron // SHAPES, x)
    floor, ceiling, mean = pool.neurons[neuron, 0], pool.neurons[neuron, 1], pool.neurons[neuron, 2]
    for i in range(x.size):
        x[i] = clip(x[i], floor, ceiling) - mean


@lean
def activate(
    pool: Candidates, first: int, second: int, trait: Trait, work: np.ndarray
) -> tuple[float, float, float]:
    """Put a unit's output, (u − a)(v − b) − c for its neurons u and v, in work[0]; return a, b, c.

    These make it orthogonal to u, v and the intercept. A bare product of linked or rare alleles
    can pass for a main effect, and a chain that mistook one would stay mistaken.
    """
    u, v, weights, total = work[0], work[1], trait.weights, trait.noise.total_weight
    _fire(pool, first, u)
    _fire(pool, second, v)
    uu = uv = vv = uuv = uvv = np.float32(0)
    for i in range(u.size):
        wu, wv = weights[i] * u[i], weights[i] * v[i]
        uu, uv, vv = uu + wu * u[i], uv + wu * v[i], vv + wv * v[i]
        uuv, uvv = uuv + wu * u[i] * v[i], uvv + wv * u[i] * v[i]
    ridge = 1e-3 * (uu + vv) + 1e-6 * total
    determinant = (uu + ridge) * (vv + ridge) - uv * uv
    a = np.float32(((uu + ridge) * uvv - uv * uuv) / determinant)
    b = np.float32(((vv + ridge) * uuv - uv * uvv) / determinant)
    c = np.float32(uv / total + a * b)
    for i in range(u.size):
        u[i] = (u[i] - a) * (v[i] - b) - c
    return float(a), float(b), float(c)


@entry
def rebuild_pairs(pairs: Pairs, trait: Trait, work: np.ndarray) -> None:
    """Recompute the lines' values, and each unit's a, b and c."""
    pairs.slab.values[:] = 0
    for unit, weight in enumerate(pairs.slab.effects):
        if weight:
            first, second, shifts = pairs.ends[unit, 0], pairs.ends[unit, 1], pairs.shifts[unit]
            shifts[0], shifts[1], shifts[2] = activate(pairs.candidates, first, second, trait, work)
            add(pairs.slab.values, weight, work[0])


@lean
def _attended(rng: Generator, pool: Candidates) -> int:
    """An input drawn from the prior."""
    return int(np.searchsorted(pool.cumulative[:-1], rng.random()))


@lean
def _fresh_pair(rng: Generator, pool: Candidates) -> tuple[int, int]:
    """Two neurons from the pseudo-prior."""
    if pool.shortlist.size and rng.random() < SHORTLIST_SHARE:
        j, k = divmod(pool.shortlist[below(rng, pool.shortlist.size)], pool.attention.size)
        j, k = (j, k) if rng.random() < 0.5 else (k, j)
    else:
        j, k = _attended(rng, pool), _attended(rng, pool)
    return SHAPES * j + below(rng, SHAPES), SHAPES * k + below(rng, SHAPES)


@lean
def _favour(pool: Candidates, j: int, k: int) -> float:
    """How many times likelier the pseudo-prior makes two inputs than the prior does."""
    if not pool.shortlist.size:
        return 1.0
    key = min(j, k) * pool.attention.size + max(j, k)
    listed = pool.shortlist[np.searchsorted(pool.shortlist[:-1], key)] == key
    chance = listed / (2 * pool.shortlist.size)
    return 1 - SHORTLIST_SHARE + SHORTLIST_SHARE * chance / (pool.attention[j] * pool.attention[k])


@lean
def _rewired(rng: Generator, pool: Candidates, neuron: int) -> tuple[int, float]:
    """Another neuron for one end of a unit, and the log ratio of its prior to its proposal."""
    old, shape, kind = neuron // SHAPES, below(rng, SHAPES), rng.random()
    if kind < 0.2:
        return SHAPES * _attended(rng, pool) + shape, 0.0
    new = old if kind < 0.4 else nearby(rng, old)
    if not 0 <= new < pool.attention.size:
        return neuron, 0.0
    return SHAPES * new + shape, np.log(pool.attention[new] / pool.attention[old])


@lean
def _judge(
    pairs: Pairs, first: int, second: int, trait: Trait, residual: np.ndarray, work: np.ndarray
) -> tuple[float, float, float]:
    """The evidence for a unit, whose output is left in work[0]."""
    activate(pairs.candidates, first, second, trait, work)
    score = weighted_dot(work[0], residual, trait.weights)
    squares = weighted_dot(work[0], work[0], trait.weights)
    return evidence(score, squares, pairs.slab.prior.scale, trait.noise.precision)


@lean
def sweep_pairs(
    rng: Generator, pairs: Pairs, trait: Trait, residual: np.ndarray, work: np.ndarray
) -> None:
    """Give each unit new neurons, then draw whether it is on, and its weight."""
    pool, weights, ends = pairs.candidates, pairs.slab.effects, pairs.ends
    rewirings = 1 + min(8, weights.size // (4 + 4 * int(weights.size * _share(pairs.slab))))
    for unit in range(weights.size):
        first, second = ends[unit, 0], ends[unit, 1]
        if weights[unit]:
            activate(pool, first, second, trait, work)
            add(residual, weights[unit], work[0])
        else:
            first, second = _fresh_pair(rng, pool)
        verdict = _judge(pairs, first, second, trait, residual, work)
        for _ in range(rewirings if weights[unit] else 0):
            first, second = (first, second) if rng.random() < 0.5 else (second, first)
            other, log_ratio = _rewired(rng, pool, second)
            rival = _judge(pairs, first, other, trait, residual, work)
            if accepts(rng, rival[0] - verdict[0] + log_ratio):
                second, verdict = other, rival
        support, mean, variance = verdict
        odds_against = np.exp(-pairs.slab.prior.log_odds - support)
        weights[unit] = 0
        if rng.random() < 1 / (1 + odds_against * _favour(pool, first // SHAPES, second // SHAPES)):
            weights[unit] = mean + np.sqrt(variance) * rng.standard_normal()
            ends[unit, 0], ends[unit, 1] = first, second
            activate(pool, first, second, trait, work)
            add(residual, -weights[unit], work[0])


@lean
def _share(slab: Slab) -> float:
    return 1 / (1 + np.exp(-slab.prior.log_odds))
