"""The adaptive model's hidden layer: units that each multiply two neurons.

A neuron reads one marker and is straight, or flat above the heterozygote, or flat below it: an
additive, a dominant or a recessive allele. Neuron 3j + s has input j and shape s. A unit's weight
has a spike-and-slab prior, and each of its neurons reads marker j with probability attention[j].

A unit that is off holds a pair that means nothing, so it may come from any known distribution
(Carlin and Chib's pseudo-prior). Drawing some from a shortlist finds strong pairs at once, and
leaves the posterior as it is.
"""

from typing import Any, NamedTuple

import numpy as np

from krmmpy.runtime import simd
from krmmpy.runtime.compiled import inline, jit, lean, spans
from krmmpy.runtime.simd import splat
from krmmpy.samplers.netsparse.inputs import Inputs, expand, load, locate
from krmmpy.samplers.netsparse.loops import (
    Generator,
    accepts,
    below,
    clip,
    nearby,
)
from krmmpy.samplers.netsparse.resizing import resizer
from krmmpy.samplers.netsparse.slab import Slab, evidence, share_of
from krmmpy.samplers.netsparse.trait import Trait
from krmmpy.samplers.passes import LANES, clamp, covariates, lane_sum

SHAPES, TICKETS = 3, 4  # for each input
REWIRINGS = 100  # about how many a sweep tries
SHORTLIST_SIZE, SHORTLIST_SHARE = 200, 0.2
MOST_SCANNED, SCAN_VALUES = 5000, 2e7  # markers, and markers × lines, searched for the shortlist


class Candidates(NamedTuple):
    """Where units come from. All chains share this."""

    inputs: Inputs
    neurons: np.ndarray  # each one's floor, ceiling and training mean
    attention: np.ndarray
    tickets: np.ndarray  # inputs, each as often as its attention says
    shortlist: np.ndarray  # jP + k for inputs j < k, ascending

    @classmethod
    def of(
        cls, inputs: Inputs, knees: np.ndarray, inclusion: np.ndarray, weights: np.ndarray
    ) -> "Candidates":
        """`knees` are the heterozygotes' coded values. The shortlist starts empty.

        Half of the attention is spread evenly, and half follows `inclusion`.
        """
        count, cumulative = TICKETS * len(knees), np.cumsum(inclusion)
        earned = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * inclusion.sum())
        tickets = np.r_[np.arange(count) // TICKETS, earned].astype(np.int32)
        attention = np.bincount(tickets) / len(tickets)
        neurons = np.tile(np.array([-np.inf, np.inf, 0], np.float32), (SHAPES * len(knees), 1))
        neurons[1::SHAPES, 1] = neurons[2::SHAPES, 0] = knees
        _find_means(inputs, neurons, weights)
        return cls(inputs, neurons, attention, tickets, np.zeros(0, np.int64))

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
    shifts: np.ndarray  # units × 3: see `_measure`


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


@inline
def _neuron(pool: Candidates, index: int) -> tuple[Any, ...]:
    """What `_fire` needs."""
    address, table = locate(pool.inputs, index // SHAPES)
    floor, ceiling, mean = pool.neurons[index, 0], pool.neurons[index, 1], pool.neurons[index, 2]
    return pool.inputs.packed, address, table, splat(floor), splat(ceiling), splat(mean)


@inline
def _fire(neuron: tuple[Any, ...], chunk: int) -> Any:
    """A neuron's centred output for one vector of lines."""
    packed, address, table, floor, ceiling, mean = neuron
    return clamp(covariates(packed, address, chunk, table), floor, ceiling) - mean


@lean
def _measure(
    pool: Candidates, first: int, second: int, trait: Trait, residual: np.ndarray
) -> tuple[float, float, tuple[float, float, float]]:
    """For the unit (u − a)(v − b) − c of neurons u and v: its score, its squares, and a, b and c.

    These make it orthogonal to u, v and the intercept. A bare product of linked or rare alleles
    can pass for a main effect, and a chain that mistook one would stay mistaken.
    """
    one, other, total = _neuron(pool, first), _neuron(pool, second), trait.noise.total_weight
    uu = uv = vv = uuv = uvv = uuvv = r = ru = rv = ruv = splat(np.float32(0))
    for k in range(residual.size // LANES):
        u, v = _fire(one, k), _fire(other, k)
        w, e = simd.load(trait.weights, LANES * k), simd.load(residual, LANES * k)
        wu, wv, both = w * u, w * v, u * v
        uu, uv, vv = uu + wu * u, uv + wu * v, vv + wv * v
        uuv, uvv, uuvv = uuv + wu * both, uvv + wv * both, uuvv + w * both * both
        r, ru, rv, ruv = r + e, ru + e * u, rv + e * v, ruv + e * both
    UU, UV, VV, UUV, UVV = lane_sum(uu), lane_sum(uv), lane_sum(vv), lane_sum(uuv), lane_sum(uvv)
    ridge = 1e-3 * (UU + VV) + 1e-6 * total
    determinant = (UU + ridge) * (VV + ridge) - UV * UV
    a = ((UU + ridge) * UVV - UV * UUV) / determinant
    b = ((VV + ridge) * UUV - UV * UVV) / determinant
    score = lane_sum(ruv) - b * lane_sum(ru) - a * lane_sum(rv) - UV / total * lane_sum(r)
    squares = lane_sum(uuvv) - UV * UV / total + b * (b * UU - 2 * UUV)
    squares += a * (a * VV - 2 * UVV + 2 * b * UV)
    return score, max(squares, 0.0), (a, b, UV / total + a * b)


@lean
def _connect(pairs: Pairs, unit: int, first: int, second: int, shifts: tuple[float, ...]) -> None:
    pairs.ends[unit, 0], pairs.ends[unit, 1] = first, second
    pairs.shifts[unit, 0], pairs.shifts[unit, 1], pairs.shifts[unit, 2] = shifts


@lean
def _add_unit(vector: np.ndarray, factor: float, pairs: Pairs, unit: int, by: np.ndarray) -> None:
    """vector += factor × the unit's output × `by`, line by line."""
    pool, shifts, weight = pairs.candidates, pairs.shifts[unit], splat(np.float32(factor))
    one, other = _neuron(pool, pairs.ends[unit, 0]), _neuron(pool, pairs.ends[unit, 1])
    a, b, c = splat(shifts[0]), splat(shifts[1]), splat(shifts[2])
    for k in range(vector.size // LANES):
        output = ((_fire(one, k) - a) * (_fire(other, k) - b) - c) * simd.load(by, LANES * k)
        simd.store(vector, LANES * k, simd.load(vector, LANES * k) + weight * output)


@lean
def rebuild_pairs(pairs: Pairs, trait: Trait) -> None:
    """Recompute the lines' values, which clears rounding drift."""
    pairs.slab.values[:] = 0
    for unit, weight in enumerate(pairs.slab.effects):
        if weight:
            _add_unit(pairs.slab.values, weight, pairs, unit, trait.weights)


@lean
def _attended(rng: Generator, pool: Candidates) -> int:
    """An input drawn from the prior."""
    return int(pool.tickets[below(rng, pool.tickets.size)])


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
    rng: Generator, pairs: Pairs, unit: int, scale: float, trait: Trait, residual: np.ndarray
) -> tuple[float, float, float]:
    """The evidence for a unit, less its favour. One that is off gets new neurons first."""
    pool, first, second = pairs.candidates, pairs.ends[unit, 0], pairs.ends[unit, 1]
    if not pairs.slab.effects[unit]:
        first, second = _fresh_pair(rng, pool)
    score, squares, shifts = _measure(pool, first, second, trait, residual)
    _connect(pairs, unit, first, second, shifts)
    support, mean, variance = evidence(score, squares, scale, trait.noise.precision)
    return support - np.log(_favour(pool, first // SHAPES, second // SHAPES)), mean, variance


resize_pairs = resizer(_judge, _add_unit)


@lean
def _rewire(
    rng: Generator, pairs: Pairs, unit: int, tries: int, trait: Trait, residual: np.ndarray
) -> None:
    """Offer either end of a unit other neurons. The residual is without the unit."""
    pool, first, second = pairs.candidates, pairs.ends[unit, 0], pairs.ends[unit, 1]
    scale, precision = pairs.slab.prior.scale, trait.noise.precision
    score, squares, _ = _measure(pool, first, second, trait, residual)
    support = evidence(score, squares, scale, precision)[0]
    for _ in range(tries):
        first, second = (first, second) if rng.random() < 0.5 else (second, first)
        other, log_ratio = _rewired(rng, pool, second)
        score, squares, shifts = _measure(pool, first, other, trait, residual)
        rival = evidence(score, squares, scale, precision)[0]
        if accepts(rng, rival - support + log_ratio):
            second, support = other, rival
            _connect(pairs, unit, first, second, shifts)


@lean
def sweep_pairs(rng: Generator, pairs: Pairs, trait: Trait, residual: np.ndarray) -> None:
    """Give each unit new neurons, then draw whether it is on, and its weight."""
    weights, prior = pairs.slab.effects, pairs.slab.prior
    # Few units are each worth several tries. Many are renewed quickly enough by being switched.
    tries = min(8, int(REWIRINGS / (1 + weights.size * share_of(prior.log_odds)) + rng.random()))
    for unit in range(weights.size):
        if weights[unit]:
            _add_unit(residual, weights[unit], pairs, unit, trait.weights)
            if tries:
                _rewire(rng, pairs, unit, tries, trait, residual)
        support, mean, variance = _judge(rng, pairs, unit, prior.scale, trait, residual)
        weights[unit] = 0
        if rng.random() < share_of(prior.log_odds + support):
            weights[unit] = mean + np.sqrt(variance) * rng.standard_normal()
            _add_unit(residual, -weights[unit], pairs, unit, trait.weights)
