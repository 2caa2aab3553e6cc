"""Moves that change the hidden units and the scales of the paper's network."""

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.loops import (
    Generator,
    accepts,
    add,
    centre,
    copy,
    dot,
    half_normal_ratio,
    rescale,
    weighted_dot,
)
from krmmpy.samplers.netsparse.network import (
    Network,
    Selection,
    add_unit,
    assign,
    coefficients,
    evaluate,
    improvement,
    match_gain,
    scales_ratio,
)
from krmmpy.samplers.netsparse.slab import evidence
from krmmpy.samplers.netsparse.trait import PAPER_SCALE, Trait


@lean
def _scale_along(
    matrix: np.ndarray, width: int, axis: np.ndarray, factor: float, work: np.ndarray
) -> float:
    """Multiply the first columns' components along a unit vector; return their old squares."""
    squares = 0.0
    for first in range(0, width, work.size):
        components = work[: min(work.size, width - first)]
        components[:] = 0
        for h in range(axis.size):
            add(components, axis[h], matrix[h, first : first + components.size])
        for h in range(axis.size):
            add(matrix[h, first:], (factor - 1) * axis[h], components)
        squares += dot(components, components)
    return squares


@lean
def rotate(rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait) -> None:
    """Step σh, the biases or the output weights, keeping the network's linear part.

    That takes a new σo, and turning every marker's weights from the old direction to the new:
    a reflection in their bisector, then one in the new direction. The prior ignores the turn.
    """
    assign(trial, net)
    step, kind = np.exp(-0.7 - 3 * rng.random()), rng.random()
    if kind < 0.35:
        trial.state.input_scale *= np.exp(1.5 * step * rng.standard_normal())
    else:
        moved = trial.outputs if kind < 0.7 else trial.biases
        for h in range(moved.size):
            moved[h] = np.sqrt(1 - step**2) * moved[h] + step * rng.standard_normal()
    match_gain(trial, net.state.gain)
    bisector, work = chosen.units[0], chosen.lines[0]
    copy(bisector, net.direction)
    add(bisector, 1.0, trial.direction)
    length = np.sqrt(dot(bisector, bisector))
    if not length > 0.5:
        return
    rescale(bisector, 1 / length)
    for axis in (bisector, trial.direction):
        _scale_along(trial.sums, work.size, axis, -1.0, work)
    if accepts(rng, improvement(net, trial, trait) + scales_ratio(net, trial)):
        assign(net, trial)
        for axis in (bisector, trial.direction):
            _scale_along(chosen.weights, net.state.count, axis, -1.0, work)


@lean
def step_scale(rng: Generator, net: Network, trial: Network, trait: Trait) -> None:
    """A random walk in σh or σo, which scales the fit."""
    assign(trial, net)
    factor = np.exp(0.12 * rng.standard_normal())
    if rng.random() < 0.4:
        trial.state.input_scale *= factor
    else:
        trial.state.output_scale *= factor
    if accepts(rng, improvement(net, trial, trait) + scales_ratio(net, trial)):
        assign(net, trial)


@lean
def trade_marker_scale(
    rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait
) -> None:
    """Lengthen the markers' weights along the direction, and shrink σo to match."""
    count, work = net.state.count, chosen.lines[0]
    factor = np.exp(1.5 / np.sqrt(count + 2) * rng.standard_normal())
    assign(trial, net)
    trial.state.output_scale /= factor
    _scale_along(trial.sums, work.size, net.direction, factor, work)
    squares = _scale_along(chosen.weights, count, net.direction, 1.0, work)
    log_ratio = count * np.log(factor) - (factor**2 - 1) * squares / 2 + scales_ratio(net, trial)
    if accepts(rng, improvement(net, trial, trait) + log_ratio):
        _scale_along(chosen.weights, count, net.direction, factor, work)
        assign(net, trial)


@lean
def trade_output_scale(rng: Generator, net: Network) -> None:
    """Lengthen the output weights and shrink σo to match, which leaves the fit as it is."""
    factor, scale = np.exp(0.3 * rng.standard_normal()), net.state.output_scale
    log_ratio = half_normal_ratio(scale, scale / factor, PAPER_SCALE)
    log_ratio += net.outputs.size * np.log(factor)
    if accepts(rng, log_ratio - (factor**2 - 1) * dot(net.outputs, net.outputs) / 2):
        net.state.output_scale /= factor
        rescale(net.outputs, factor)


@lean
def draw_outputs(rng: Generator, net: Network, chosen: Selection, trait: Trait) -> None:
    """Draw each output weight from its Gaussian conditional."""
    unit, residual, weights = chosen.lines[0], chosen.lines[1], trait.weights
    scale = np.float32(net.state.output_scale / np.sqrt(net.outputs.size))
    copy(residual, trait.target)
    add(residual, -1.0, net.values)
    for h in range(net.outputs.size):
        _, bias, slope = coefficients(net, h)
        unit[:] = 0
        add_unit(unit, scale, bias, slope, net.sums[h])
        centre(unit, weights, trait.noise.total_weight)
        add(residual, net.outputs[h], unit)
        score, squares = weighted_dot(unit, residual, weights), weighted_dot(unit, unit, weights)
        _, mean, variance = evidence(score, squares, 1.0, trait.noise.precision)
        net.outputs[h] = mean + np.sqrt(variance) * rng.standard_normal()
        add(residual, -net.outputs[h], unit)
    evaluate(net, trait)
