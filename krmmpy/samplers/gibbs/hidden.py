"""Draws of the hidden values behind ordinal and censored records."""

import math

import numpy as np
from numpy.random import Generator

from krmmpy.runtime.compiled import strict
from krmmpy.samplers.gibbs.problem import Problem, State, Work


@strict
def truncated_normal(low: float, high: float, rng: Generator) -> float:
    """A standard normal between the bounds, by rejection, however far out (Robert 1995)."""
    sign = 1.0
    if high < -low:
        sign, low, high = -1.0, -high, -low
    peak, rate = max(low, 0.0), (low + np.sqrt(low * low + 4)) / 2
    while True:
        if not (high - low) * max(low, 1.0) > 1.5:
            z = low + (high - low) * rng.random()
            cost = (z - peak) * (z + peak) / 2
        elif low < 0:
            z, cost = rng.standard_normal(), 0.0
        else:
            z = low + rng.standard_exponential() / rate
            cost = (z - rate) ** 2 / 2
        if not (z < low or z > high or (cost > 0 and rng.standard_exponential() < cost)):
            return sign * z


@strict
def _mass(low: float, high: float) -> float:
    """Twice the standard normal's mass between the bounds, taken from the nearer tail."""
    if high < -low:
        low, high = -high, -low
    return math.erfc(low * 0.5**0.5) - math.erfc(high * 0.5**0.5)


@strict
def draw_ordinal(problem: Problem, state: State, work: Work, rng: Generator) -> None:
    """Move the thresholds with the hidden values integrated out (Cowles 1996), then draw those.

    A threshold that is drawn between its neighbouring hidden values moves by only 1/n a sweep.
    """
    classes, y, errors = problem.classes, work.y, work.errors
    cuts = np.empty(state.thresholds.size + 2)
    cuts[0], cuts[-1] = -np.inf, np.inf
    for k in range(state.thresholds.size):
        cuts[k + 1] = state.thresholds[k]
    for k in range(2, cuts.size - 1):
        proposal = cuts[k] + problem.strides[k - 1] * rng.standard_normal()
        if not cuts[k - 1] < proposal < cuts[k + 1]:
            continue
        gain = 0.0
        for i in range(y.size):
            mean = y[i] - errors[i]
            old, new = cuts[k] - mean, proposal - mean
            if classes[i] == k - 1:
                gain += np.log(_mass(cuts[k - 1] - mean, new) / _mass(cuts[k - 1] - mean, old))
            elif classes[i] == k:
                gain += np.log(_mass(new, cuts[k + 1] - mean) / _mass(old, cuts[k + 1] - mean))
        if gain > np.log(rng.random()):
            cuts[k] = state.thresholds[k - 1] = proposal
    for i in range(y.size):
        mean = y[i] - errors[i]
        errors[i] = truncated_normal(cuts[classes[i]] - mean, cuts[classes[i] + 1] - mean, rng)
        y[i] = mean + errors[i]


@strict
def draw_censored(problem: Problem, state: State, work: Work, rng: Generator) -> None:
    for i in range(len(problem.bounds)):
        low, high = problem.bounds[i, 0], problem.bounds[i, 1]
        if low < high:
            mean = work.y[i] - work.errors[i]
            sd = np.sqrt(state.residual[problem.groups[i]] / problem.weights[i])
            work.errors[i] = sd * truncated_normal((low - mean) / sd, (high - mean) / sd, rng)
            work.y[i] = mean + work.errors[i]
