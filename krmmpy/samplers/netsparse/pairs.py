"""The adaptive model's hidden layer: units that each multiply two neurons.

A unit's weight has a spike-and-slab prior. `candidates` describes the neurons.
"""

# numba's stubs keep the typing context in the signature of an intrinsic.
# mypy: disable-error-code="call-arg, var-annotated"

from typing import NamedTuple

import numpy as np

from krmmpy.runtime import simd
from krmmpy.runtime.compiled import inline, lean
from krmmpy.runtime.simd import Vector, splat
from krmmpy.samplers.netsparse.candidates import SHAPES, Candidates, favour, fresh_pair, rewired
from krmmpy.samplers.netsparse.inputs import locate
from krmmpy.samplers.netsparse.loops import Generator, accepts
from krmmpy.samplers.netsparse.resizing import resizer
from krmmpy.samplers.netsparse.slab import Slab, evidence, share_of
from krmmpy.samplers.netsparse.trait import Trait
from krmmpy.samplers.passes import LANES, clamp, covariates, lane_sum

REWIRINGS = 100  # about how many a sweep tries
# The prior expects this many pairs (the slab's M). The pairwise background holds weaker ones.
EXPECTED_UNITS = 10
FEWEST_LINES, LEAST_SHARE = 50, 0.04  # see `fewest_lines`


class Pairs(NamedTuple):
    candidates: Candidates
    slab: Slab
    ends: np.ndarray  # units × 2 neurons
    shifts: np.ndarray  # units × 4: a, b and c of `_measure`, and 0 if the unit is silent
    fewest_lines: float


def fewest_lines(trait: Trait) -> float:
    """A unit whose variance rests on fewer lines than this is silent.

    Among millions of pairs, some single out the lines with outlying records, and normal residuals
    take that for strong evidence. So the heavier the trait's tails, the more lines a unit needs.
    """
    squares = trait.weights[: len(trait.y)] * trait.y**2
    excess_kurtosis = max(np.mean(squares**2) / squares.mean() ** 2 - 3, 0)
    return float(min(FEWEST_LINES, LEAST_SHARE * len(squares)) * (1 + 2 * excess_kurtosis))


_Neuron = tuple[bool, int, Vector, Vector, Vector, Vector]


@inline
def _neuron(pool: Candidates, index: int) -> _Neuron:
    """What `_fire` needs."""
    address, table = locate(pool.inputs, index // SHAPES)
    floor, ceiling, mean = pool.neurons[index, 0], pool.neurons[index, 1], pool.neurons[index, 2]
    return pool.inputs.packed, address, table, splat(floor), splat(ceiling), splat(mean)


@inline
def _fire(one: _Neuron, other: _Neuron, chunk: int) -> tuple[Vector, Vector, Vector]:
    """For one vector of lines: 1 where both markers are called, and there the neurons' outputs."""
    packed, address, table, floor, ceiling, mean = one
    x = covariates(packed, address, chunk, table)
    u = clamp(x, floor, ceiling) - mean
    packed, address, table, floor, ceiling, mean = other
    z = covariates(packed, address, chunk, table)
    v = clamp(z, floor, ceiling) - mean
    huge = x * z * splat(np.float32(1e15))  # only a missing call is coded as 0
    called = clamp(huge * huge, splat(np.float32(0)), splat(np.float32(1)))
    return called, called * u, called * v


@lean
def _measure(
    pairs: Pairs, first: int, second: int, trait: Trait, residual: np.ndarray
) -> tuple[float, float, tuple[float, float, float, float]]:
    """For the unit (u − a)(v − b) − c of neurons u and v: its score, its squares, and a, b and c.

    These make it orthogonal to u, v and the intercept. A bare product of linked or rare alleles
    can pass for a main effect, and a chain that mistook one would stay mistaken. A line that lacks
    either call gets 0, the unit's mean, so no unit can fit a pattern of missing calls.
    """
    one, other = _neuron(pairs.candidates, first), _neuron(pairs.candidates, second)
    n = su = sv = uu = uv = vv = uuv = uvv = uuvv = fourth = r = ru = rv = ruv = splat(
        np.float32(0)
    )
    for k in range(residual.size // LANES):
        called, u, v = _fire(one, other, k)
        w, e = simd.load(trait.weights, LANES * k), simd.load(residual, LANES * k)
        wu, wv, both = w * u, w * v, u * v
        n, su, sv = n + w * called, su + wu, sv + wv
        uu, uv, vv = uu + wu * u, uv + wu * v, vv + wv * v
        uuv, uvv, uuvv = uuv + wu * both, uvv + wv * both, uuvv + w * both * both
        fourth += (w * both * both) * (w * both * both)
        r, ru, rv, ruv = r + e * called, ru + e * u, rv + e * v, ruv + e * both
    # Capitals are sums of products about the means of u, v and p = uv.
    total = lane_sum(n) + 1e-9
    mu, mv, mp = lane_sum(su) / total, lane_sum(sv) / total, lane_sum(uv) / total
    UU, VV = lane_sum(uu) - total * mu * mu, lane_sum(vv) - total * mv * mv
    UP, VP = lane_sum(uuv) - total * mu * mp, lane_sum(uvv) - total * mv * mp
    UV, PP = total * (mp - mu * mv), lane_sum(uuvv) - total * mp * mp
    ridge = 1e-3 * (abs(UU) + abs(VV)) + 1e-6 * trait.noise.total_weight
    determinant = (UU + ridge) * (VV + ridge) - UV * UV
    a = ((UU + ridge) * VP - UV * UP) / determinant
    b = ((VV + ridge) * UP - UV * VP) / determinant
    level = mp - b * mu - a * mv
    score = lane_sum(ruv) - b * lane_sum(ru) - a * lane_sum(rv) - level * lane_sum(r)
    squares = PP + b * (b * UU - 2 * UP) + a * (a * VV - 2 * VP + 2 * b * UV)
    lines = max(squares, 0.0) ** 2 / (lane_sum(fourth) + 1e-9)  # Kish's effective number
    heard = 1.0 * (lines > pairs.fewest_lines)
    return heard * score, heard * squares, (a, b, level + a * b, heard)


@lean
def _connect(pairs: Pairs, unit: int, first: int, second: int, shifts: tuple[float, ...]) -> None:
    pairs.ends[unit, 0], pairs.ends[unit, 1] = first, second
    for k, shift in enumerate(shifts):
        pairs.shifts[unit, k] = shift


@lean
def _add_unit(vector: np.ndarray, factor: float, pairs: Pairs, unit: int, by: np.ndarray) -> None:
    """vector += factor × the unit's output × `by`, line by line."""
    pool, shifts = pairs.candidates, pairs.shifts[unit]
    weight = splat(np.float32(factor * shifts[3]))
    one, other = _neuron(pool, pairs.ends[unit, 0]), _neuron(pool, pairs.ends[unit, 1])
    a, b, c = splat(shifts[0]), splat(shifts[1]), splat(shifts[2])
    for k in range(vector.size // LANES):
        called, u, v = _fire(one, other, k)
        output = ((u - a) * (v - b) - c) * called * simd.load(by, LANES * k)
        simd.store(vector, LANES * k, simd.load(vector, LANES * k) + weight * output)


@lean
def rebuild_pairs(pairs: Pairs, trait: Trait) -> None:
    """Recompute the lines' values, which clears rounding drift."""
    pairs.slab.values[:] = 0
    for unit, weight in enumerate(pairs.slab.effects):
        if weight:
            _add_unit(pairs.slab.values, weight, pairs, unit, trait.weights)


@lean
def _judge(
    rng: Generator, pairs: Pairs, unit: int, scale: float, trait: Trait, residual: np.ndarray
) -> tuple[float, float, float]:
    """The evidence for a unit, less its favour. One that is off gets new neurons first."""
    pool, first, second = pairs.candidates, pairs.ends[unit, 0], pairs.ends[unit, 1]
    if not pairs.slab.effects[unit]:
        first, second = fresh_pair(rng, pool)
    score, squares, shifts = _measure(pairs, first, second, trait, residual)
    _connect(pairs, unit, first, second, shifts)
    support, mean, variance = evidence(score, squares, scale, trait.noise.precision)
    return support - np.log(favour(pool, first // SHAPES, second // SHAPES)), mean, variance


resize_pairs = resizer(_judge, _add_unit)


@lean
def _rewire(
    rng: Generator, pairs: Pairs, unit: int, tries: int, trait: Trait, residual: np.ndarray
) -> None:
    """Offer either end of a unit other neurons. The residual is without the unit."""
    pool, first, second = pairs.candidates, pairs.ends[unit, 0], pairs.ends[unit, 1]
    scale, precision = pairs.slab.prior.scale, trait.noise.precision
    score, squares, _ = _measure(pairs, first, second, trait, residual)
    support = evidence(score, squares, scale, precision)[0]
    for _ in range(tries):
        first, second = (first, second) if rng.random() < 0.5 else (second, first)
        other, log_ratio = rewired(rng, pool, second)
        score, squares, shifts = _measure(pairs, first, other, trait, residual)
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
