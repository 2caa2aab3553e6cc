"""The neurons that hidden units can multiply, their prior, and proposals of them.

A neuron reads one marker and is straight, or flat above the heterozygote, or flat below it: an
additive, a dominant or a recessive allele. Neuron 3j + s has input j and shape s. Each of a
unit's two neurons reads marker j with probability attention[j].

A unit that is off holds a pair that means nothing, so it may come from any known distribution
(Carlin and Chib's pseudo-prior). Drawing some from a shortlist finds strong pairs at once, and
leaves the posterior as it is.
"""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import jit, lean, spans
from krmmpy.samplers.netsparse.inputs import Inputs, expand, load
from krmmpy.samplers.netsparse.loops import Generator, below, clip, nearby

SHAPES, TICKETS = 3, 4  # for each input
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
def _attended(rng: Generator, pool: Candidates) -> int:
    """An input drawn from the prior."""
    return int(pool.tickets[below(rng, pool.tickets.size)])


@lean
def fresh_pair(rng: Generator, pool: Candidates) -> tuple[int, int]:
    """Two neurons from the pseudo-prior."""
    if pool.shortlist.size and rng.random() < SHORTLIST_SHARE:
        j, k = divmod(pool.shortlist[below(rng, pool.shortlist.size)], pool.attention.size)
        j, k = (j, k) if rng.random() < 0.5 else (k, j)
    else:
        j, k = _attended(rng, pool), _attended(rng, pool)
    return SHAPES * j + below(rng, SHAPES), SHAPES * k + below(rng, SHAPES)


@lean
def favour(pool: Candidates, j: int, k: int) -> float:
    """How many times likelier the pseudo-prior makes two inputs than the prior does."""
    if not pool.shortlist.size:
        return 1.0
    key = min(j, k) * pool.attention.size + max(j, k)
    listed = pool.shortlist[np.searchsorted(pool.shortlist[:-1], key)] == key
    chance = listed / (2 * pool.shortlist.size)
    return 1 - SHORTLIST_SHARE + SHORTLIST_SHARE * chance / (pool.attention[j] * pool.attention[k])


@lean
def rewired(rng: Generator, pool: Candidates, neuron: int) -> tuple[int, float]:
    """Another neuron for one end of a unit, and the log ratio of its prior to its proposal."""
    old, shape, kind = neuron // SHAPES, below(rng, SHAPES), rng.random()
    if kind < 0.2:
        return SHAPES * _attended(rng, pool) + shape, 0.0
    new = old if kind < 0.4 else nearby(rng, old)
    if not 0 <= new < pool.attention.size:
        return neuron, 0.0
    return SHAPES * new + shape, np.log(pool.attention[new] / pool.attention[old])
