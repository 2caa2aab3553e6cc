"""Draws of one term's effects and of the parameters of their prior."""

import numpy as np
from numpy.random import Generator

from krmmpy.runtime.compiled import inline, strict
from krmmpy.samplers.gibbs.problem import (
    BETA,
    COMMON,
    HELD,
    LAPLACE,
    SETS,
    STUDENT,
    Problem,
    State,
    TermRow,
    Work,
)
from krmmpy.samplers.passes import shift_and_multiply


@inline
def chi_square(rng: Generator, degrees: float) -> float:
    return 2 * rng.standard_gamma(degrees / 2)


@strict
def draw_effects(problem: Problem, state: State, work: Work, t: int, rng: Generator) -> None:
    """Each effect in turn. Whether a marker is in is drawn with its effect integrated out."""
    term, residual, weights = problem.terms[t], work.line_residual, work.line_precision
    span, n = slice(term.start, term.stop), state.values.shape[1]
    effects, variances = state.effects[span], state.variances[span]
    addresses, levels = problem.addresses[span], problem.levels.ctypes.data + 16 * term.start
    information = np.zeros(effects.size)
    for group in range(state.residual.size):
        squares, precision = problem.squares[group, span], 1 / state.residual[group]
        for j in range(effects.size):
            information[j] += squares[j] * precision
    packed, sparse, even = term.packed != 0, term.sparse != 0, True
    for i in range(n):
        even &= weights[i] == weights[0]
    odds_out = 1 / state.inclusion[t] - 1
    before, change, last = residual.copy(), 0.0, 0
    for j in range(effects.size):
        shrinkage = 1 + information[j] * variances[j]
        variance, threshold = variances[j] / shrinkage, -1.0
        if sparse:
            u = rng.random()
            threshold = np.log((odds_out * u / (1 - u)) ** 2 * shrinkage)
        noise = np.sqrt(variance) * rng.standard_normal()
        score = information[j] * effects[j] + shift_and_multiply(
            packed, even, change, addresses[last], levels + 16 * last,
            addresses[j], levels + 16 * j, residual, weights,
        )  # fmt: skip
        effect = variance * score + noise if variance * score * score > threshold else 0.0
        change, last, effects[j] = effect - effects[j], j, effect
    at, table = addresses[last], levels + 16 * last
    shift_and_multiply(packed, even, change, at, table, at, table, residual, weights)
    values = state.values[t]
    for i in range(n):
        values[i] += (np.float64(before[i]) - residual[i]) / weights[i]


@strict
def refresh_values(problem: Problem, state: State, work: Work, t: int) -> None:
    """Sum the term's values anew, so that float32 rounding cannot build up."""
    term, total, ones = problem.terms[t], work.line_residual, work.line_precision
    total[:], ones[: state.values.shape[1]] = 0, 1
    packed, even = term.packed != 0, ones[0] == 1
    for j in range(term.start, term.stop):
        if state.effects[j] != 0:
            at, table = problem.addresses[j], problem.levels.ctypes.data + 16 * j
            shift_and_multiply(packed, even, -state.effects[j], at, table, at, table, total, ones)
    for i in range(state.values.shape[1]):
        state.values[t, i] = total[i]


@strict
def log_prior(term: TermRow, scale: float, residual: float) -> float:
    """The prior density of log(scale), up to a constant."""
    if term.family == COMMON:
        return -0.5 * (term.df0 * np.log(scale) + term.S0 / scale)
    if term.family == STUDENT:
        return term.shape0 * np.log(scale) - term.rate0 * scale
    if term.penalty == BETA:
        x = np.sqrt(residual / scale) / term.max
        return term.shape1 * np.log(x) + (term.shape2 - 1) * np.log1p(-x) if x < 1 else -np.inf
    return term.shape * np.log(residual / scale) - term.rate * residual / scale


@strict
def stretch(term: TermRow, state: State, work: Work, t: int, rng: Generator) -> None:
    """Multiply all effects by one factor c, and their variances and scale by c².

    Given thousands of effects, their variance can hardly move, so plain Gibbs steps creep. This
    move is held back by the data alone (Liu and Sabatti 2000). c is proposed from its likelihood.
    """
    values, residual, weights = state.values[t], work.line_residual, work.line_precision
    effects, variances = state.effects[term.start : term.stop], state.variances[term.start :]
    information = score = 0.0
    for i in range(values.size):
        information += weights[i] * values[i] ** 2
        score += residual[i] * values[i]
    if term.family == SETS or term.penalty == HELD or information < 1e-4:
        return
    c = 1 + score / information + rng.standard_normal() / np.sqrt(information)
    scale, noise = state.scale[t], state.residual[0]
    gain = log_prior(term, c * c * scale, noise) - log_prior(term, scale, noise) - np.log(abs(c))
    if c * c * information >= 1e-4 and gain > np.log(rng.random()):
        for i in range(values.size):
            residual[i] -= (c - 1) * weights[i] * values[i]
            values[i] *= c
        for j in range(effects.size):
            effects[j] *= c
            variances[j] *= c * c
        state.scale[t] *= c * c


@strict
def draw_prior(problem: Problem, state: State, t: int, rng: Generator) -> None:
    """The variances, their scale and the share included."""
    term = problem.terms[t]
    span = slice(term.start, term.stop)
    effects, variances, sets = state.effects[span], state.variances[span], problem.sets[span]
    state.scale[t] = draw_scale(
        term, effects, variances, sets, state.scale[t], state.residual[0], rng
    )
    if term.sparse:
        state.inclusion[t] = draw_inclusion(term, np.count_nonzero(effects), rng)


@strict
def draw_scale(
    term: TermRow,
    effects: np.ndarray,
    variances: np.ndarray,
    sets: np.ndarray,
    scale: float,
    noise: float,
    rng: Generator,
) -> float:
    """Draw the `variances`, and return their new scale. Markers left out say nothing of it."""
    included, squares, precisions = 0, 0.0, 0.0
    for j in range(effects.size):
        included += effects[j] != 0
        squares += effects[j] ** 2
        precisions += (effects[j] != 0) / variances[j]
    if term.family == COMMON:
        if included or term.S0 * term.df0:  # a flat prior alone gives nothing to draw from
            scale = (term.S0 + squares) / chi_square(rng, term.df0 + included)
        variances[:] = scale
    elif term.family == STUDENT:
        shape = term.shape0 + included * term.df0 / 2
        scale = rng.standard_gamma(shape) / (term.rate0 + precisions / 2)
        for j in range(effects.size):
            degrees = term.df0 + (effects[j] != 0)
            variances[j] = (scale + effects[j] ** 2) / chi_square(rng, degrees)
    elif term.family == LAPLACE:
        scale = _draw_laplace(term, effects, variances, scale, noise, rng)
    else:
        _draw_sets(term, effects, variances, sets, rng)
    return scale


@strict
def draw_inclusion(term: TermRow, included: int, rng: Generator) -> float:
    inside = rng.standard_gamma(term.counts * term.probIn + 1 + included)
    excluded = term.stop - term.start - included
    return inside / (inside + rng.standard_gamma(term.counts * (1 - term.probIn) + 1 + excluded))


@strict
def _draw_laplace(
    term: TermRow,
    effects: np.ndarray,
    variances: np.ndarray,
    scale: float,
    noise: float,
    rng: Generator,
) -> float:
    """Inverse Gaussian precisions (Michael, Schucany and Haas 1976), then their scale."""
    total, root = 0.0, np.sqrt(scale)
    for j in range(effects.size):
        a, y = abs(effects[j]) * root, rng.standard_normal() ** 2 * scale / 2
        x = a + y + np.sqrt(y * (y + 2 * a))
        variances[j] = x if rng.random() * (x + a) <= x else a * a / x
        total += variances[j] / 2
    if term.penalty == HELD:
        return scale
    if term.penalty != BETA:
        return (total + term.rate * noise) / rng.standard_gamma(term.shape + effects.size)
    proposal = total / rng.standard_gamma(float(effects.size))
    gain = log_prior(term, proposal, noise) - log_prior(term, scale, noise)
    return proposal if gain > np.log(rng.random()) else scale


@strict
def _draw_sets(
    term: TermRow, effects: np.ndarray, variances: np.ndarray, sets: np.ndarray, rng: Generator
) -> None:
    sums, sizes = np.zeros(effects.size), np.zeros(effects.size)
    for j in range(effects.size):
        sums[sets[j]] += effects[j] ** 2
        sizes[sets[j]] += 1
    for k in range(effects.size):
        if sizes[k]:
            sums[k] = (term.S0 + sums[k]) / chi_square(rng, term.df0 + sizes[k])
    for j in range(effects.size):
        variances[j] = sums[sets[j]]
