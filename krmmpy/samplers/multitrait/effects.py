"""Draws of one term's effects in all traits. A marker is decoded once for all of them."""

import numpy as np
from numpy.random import Generator

from krmmpy.runtime.compiled import jit, strict
from krmmpy.samplers.gibbs.effects import chi_square
from krmmpy.samplers.multitrait.covariances import (
    DIAG,
    FA,
    REC,
    Covariances,
    Priors,
    cholesky,
    invert,
    invert_lower,
    product,
    transposed,
)
from krmmpy.samplers.multitrait.state import Problem, State, Work
from krmmpy.samplers.passes import shift_and_multiply_traits

# A sweep makes up to this many shear moves for each trait.
_SHEARS = 3


@strict
def draw_normal_effects(
    problem: Problem, state: State, covariances: Covariances, work: Work, t: int, rng: Generator
) -> None:
    """In the mixtures of the traits that make R and Ω diagonal, the effects are independent."""
    root = cholesky(covariances.matrices[-1])
    whitening, start, stop = invert_lower(root), problem.edges[t], problem.edges[t + 1]
    variances, turn = np.linalg.eigh(
        product(product(whitening, covariances.matrices[t]), transposed(whitening))
    )
    turn, traits = np.ascontiguousarray(turn), len(root)
    mixing, unmixing = product(transposed(turn), whitening), product(root, turn)
    effects, before = np.dot(state.effects[start:stop], mixing.T), _load(problem, work, mixing)
    changes, scores = np.zeros(len(before), np.float32), np.zeros(len(before), np.float32)
    precisions = 1 / np.maximum(variances, 1e-14 * variances[-1])
    packed, addresses, levels = problem.packed[t], problem.addresses, problem.levels.ctypes.data
    squares, scales, residual, weights = problem.squares, state.scales, work.residual, work.weights
    last, sparse, included, inside = start, problem.counts[t, 0, 0] > 0, state.included, 0.0
    odds_out = 1 / state.inclusion[t, 0] - 1 if sparse else 0.0
    for j in range(start, stop):
        shift_and_multiply_traits(
            packed, changes, addresses[last], levels + 16 * last,
            addresses[j], levels + 16 * j, residual, weights, scores,
        )  # fmt: skip
        last, narrowness = j, 1 / scales[j]
        if sparse:  # whether it is in, with its effects integrated out
            u = rng.random()
            evidence, threshold = 0.0, (odds_out * u / (1 - u)) ** 2
            for k in range(traits):
                precision = precisions[k] * narrowness
                score = scores[k] + squares[j] * effects[j - start, k]
                evidence += score * score / (squares[j] + precision)
                threshold *= 1 + squares[j] / precision
            is_in = 1.0 * (evidence > np.log(threshold))
            inside += is_in
            for k in range(traits):
                included[j, k] = is_in
            if not is_in:
                for k in range(traits):
                    changes[k], effects[j - start, k] = -effects[j - start, k], 0
                continue
        for k in range(traits):
            old, variance = effects[j - start, k], 1 / (squares[j] + precisions[k] * narrowness)
            noise = np.sqrt(variance) * rng.standard_normal()
            effects[j - start, k] = new = variance * (scores[k] + squares[j] * old) + noise
            changes[k] = new - old
    at, table = addresses[last], levels + 16 * last
    shift_and_multiply_traits(packed, changes, at, table, at, table, residual, weights, scores)
    np.dot(effects, unmixing.T, state.effects[start:stop])
    _unload(problem, work, before, unmixing, state.values[t])
    if sparse:
        state.inclusion[t] = _draw_share(problem, t, 0, inside, rng)


@strict
def _draw_share(problem: Problem, t: int, k: int, inside: float, rng: Generator) -> float:
    outside = problem.edges[t + 1] - problem.edges[t] - inside
    a = rng.standard_gamma(problem.counts[t, 0, k] + inside)
    return max(a / (a + rng.standard_gamma(problem.counts[t, 1, k] + outside)), 1e-100)


@strict
def draw_sparse_effects(
    problem: Problem, state: State, covariances: Covariances, work: Work, t: int, rng: Generator
) -> None:
    """Trait by trait, whether a marker is in is drawn with its effect there integrated out."""
    noise_precision, prior = invert(covariances.matrices[-1]), invert(covariances.matrices[t])
    before, traits = _load(problem, work, noise_precision), len(prior)
    changes, scores = np.zeros(len(before), np.float32), np.zeros(len(before), np.float32)
    odds_out, conditional, inside = np.empty(traits), np.empty(traits), np.zeros(traits)
    for k in range(traits):
        odds_out[k], conditional[k] = 1 / state.inclusion[t, k] - 1, 1 / prior[k, k]
        for other in range(traits):
            # Row k becomes the regression of trait k's effect on the others'.
            prior[k, other] *= -conditional[k] * (other != k)
    packed, addresses, levels = problem.packed[t], problem.addresses, problem.levels.ctypes.data
    squares, residual, weights = problem.squares, work.residual, work.weights
    effects, included, last = state.effects, state.included, problem.edges[t]
    for j in range(problem.edges[t], problem.edges[t + 1]):
        shift_and_multiply_traits(
            packed, changes, addresses[last], levels + 16 * last,
            addresses[j], levels + 16 * j, residual, weights, scores,
        )  # fmt: skip
        last = j
        for k in range(traits):
            changes[k] = 0
        for k in range(traits):
            information, variance = squares[j] * noise_precision[k, k], conditional[k]
            shrinkage, u, z = 1 + information * variance, rng.random(), rng.standard_normal()
            threshold = np.log((odds_out[k] * u / (1 - u)) ** 2 * shrinkage)
            given = variance / shrinkage
            sd_in, sd_out, mean = np.sqrt(given), np.sqrt(variance), 0.0
            for other in range(traits):
                mean += prior[k, other] * effects[j, other]
            old = effects[j, k] * included[j, k]
            score = scores[k] - squares[j] * changes[k] + information * old
            rest = score - information * mean
            is_in = 1.0 * (mean * (score + rest) + given * rest * rest > threshold)
            new = mean + is_in * (given * rest + sd_in * z) + (1 - is_in) * sd_out * z
            effects[j, k], included[j, k] = new, is_in
            inside[k] += is_in
            for other in range(traits):
                changes[other] += noise_precision[k, other] * (new * is_in - old)
    at, table = addresses[last], levels + 16 * last
    shift_and_multiply_traits(packed, changes, at, table, at, table, residual, weights, scores)
    _unload(problem, work, before, covariances.matrices[-1], state.values[t])
    for k in range(traits):
        state.inclusion[t, k] = _draw_share(problem, t, k, inside[k], rng)


@jit
def _load(problem: Problem, work: Work, mixing: np.ndarray) -> np.ndarray:
    """Put these mixtures of the errors into the work's residual, and return a copy of it."""
    mixed, residual, weights = np.dot(mixing, work.errors), work.residual, problem.weights
    for k in range(len(mixed)):
        for i in range(weights.size):
            residual[k, i] = mixed[k, i] * weights[i]
    return residual.copy()


@jit
def _unload(
    problem: Problem, work: Work, before: np.ndarray, unmixing: np.ndarray, values: np.ndarray
) -> None:
    """Move what the residual has lost since `before` from the errors to the term's values."""
    lost = np.empty(values.shape)
    errors = work.errors
    residual = work.residual
    weights = problem.weights
    for k in range(len(lost)):
        for i in range(weights.size):
            lost[k, i] = (np.float64(before[k, i]) - residual[k, i]) / weights[i]
    _transfer(np.dot(unmixing, lost), errors, values)


@jit
def _transfer(gain: np.ndarray, errors: np.ndarray, values: np.ndarray) -> None:
    for k in range(gain.shape[0]):
        for i in range(gain.shape[1]):
            values[k, i] += gain[k, i]
            errors[k, i] -= gain[k, i]


@strict
def refresh_values(problem: Problem, state: State, work: Work, t: int) -> None:
    """Sum the term's values anew, so that float32 rounding cannot build up."""
    total, values, effects, included = work.residual, state.values[t], state.effects, state.included
    total[:] = 0
    changes, scores = np.zeros(len(total), np.float32), np.zeros(len(total), np.float32)
    packed, weights = problem.packed[t], work.weights
    for j in range(problem.edges[t], problem.edges[t + 1]):
        for k in range(len(values)):
            changes[k] = -effects[j, k] * included[j, k]
        at, table = problem.addresses[j], problem.levels.ctypes.data + 16 * j
        shift_and_multiply_traits(packed, changes, at, table, at, table, total, weights, scores)
    for k in range(len(values)):
        for i in range(values.shape[1]):
            values[k, i] = total[k, i] / problem.weights[i]


@jit
def scaled_rows(rows: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Traits × the rows that are not 0, each divided by the root of its scale."""
    count = 0
    for j in range(len(rows)):
        count += rows[j, 0] != 0
    columns, place = np.empty((rows.shape[1], count)), 0
    for j in range(len(rows)):
        if rows[j, 0]:
            factor = 1 / np.sqrt(scales[j])
            for k in range(rows.shape[1]):
                columns[k, place] = rows[j, k] * factor
            place += 1
    return columns


@strict
def draw_scales(
    effects: np.ndarray, scales: np.ndarray, covariance: np.ndarray, degrees: float, rng: Generator
) -> None:
    images = np.dot(effects, invert(covariance))
    for j in range(len(effects)):
        squares = degrees
        for k in range(effects.shape[1]):
            squares += effects[j, k] * images[j, k]
        scales[j] = squares / chi_square(rng, degrees + effects.shape[1] * (effects[j, 0] != 0))


@strict
def stretch(
    problem: Problem,
    priors: Priors,
    state: State,
    covariances: Covariances,
    work: Work,
    t: int,
    rng: Generator,
) -> None:
    """Add c × one trait's effects to another's or its own, and change Ω to match.

    Given thousands of effects, Ω can hardly move, so plain Gibbs steps creep. This move is held
    back by the data alone (Liu and Sabatti 2000). c is proposed from its likelihood.
    """
    kind, values, traits = priors.kinds[t], state.values[t], state.values.shape[1]
    if kind == FA or kind == REC:  # noqa: PLR1714, SIM109
        return
    weighted = np.empty(values.shape)
    for k in range(traits):
        for i in range(values.shape[1]):
            weighted[k, i] = values[k, i] * problem.weights[i]
    # The values so far are `total` × the first ones, whose products these are.
    squares, scores = np.dot(weighted, values.T), np.dot(weighted, work.errors.T)
    noise_precision, precision = invert(covariances.matrices[-1]), invert(covariances.matrices[t])
    total, image, scale = np.eye(traits), np.empty(traits), covariances.scales[t]
    shears = 0 if kind == DIAG or problem.by_trait[t] else min(_SHEARS, traits - 1)
    for move in range(traits * (1 + shears)):
        k = move % traits
        source = k if move < traits else (k + 1 + int(rng.random() * (traits - 1))) % traits
        information = score = linear = 0.0
        for a in range(traits):
            image[a] = 0
            for b in range(traits):
                image[a] += squares[a, b] * total[source, b]
                score += total[source, a] * scores[a, b] * noise_precision[b, k]
            information += total[source, a] * image[a] * noise_precision[k, k]
            linear += scale[source, a] * precision[a, k]
        if information < 1e-4:
            continue
        c = score / information + rng.standard_normal() / np.sqrt(information)
        undo = -c / (1 + c) if source == k else -c  # the move's inverse
        gain = -undo * (linear + undo * scale[source, source] * precision[k, k] / 2)
        if source == k:
            gain -= (priors.degrees[t, k] + 1) * np.log(abs(1 + c))
            gain = gain if (1 + c) ** 2 * information >= 1e-4 else -np.inf
        if gain > np.log(rng.random()):
            for a in range(traits):
                scores[a, k] -= c * image[a]
                total[k, a] += c * total[source, a]
                precision[a, source] += undo * precision[a, k]
            for a in range(traits):
                precision[source, a] += undo * precision[k, a]
    effects = state.effects[problem.edges[t] : problem.edges[t + 1]]
    np.dot(effects.copy(), total.T, effects)
    np.dot(product(total, covariances.matrices[t]), total.T, covariances.matrices[t])
    for k in range(traits):
        total[k, k] -= 1
    _transfer(np.dot(total, values), work.errors, values)
