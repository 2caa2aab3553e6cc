"""The paper's network, in the non-centred form that its moves work on.

    f(x) = σo/√H · Σh wh·tanh(σh·(mh + 4/√H·bh + Σj zhj·xj/√P))

with z, w and b standard normal, m spaced evenly from −2 to 2, and j over the K included markers.
π, the output bias and the weights of excluded markers are integrated out. The prior keeps the
network nearly linear, so the data constrain each marker's H weights along one `direction` only.
"""

from typing import Any, NamedTuple

import numpy as np

from krmmpy.runtime.compiled import entry, inline, lean
from krmmpy.runtime.simd import aligned_zeros
from krmmpy.samplers.netsparse.inputs import Inputs, load
from krmmpy.samplers.netsparse.loops import (
    add,
    centre,
    clip,
    copy,
    dot,
    half_normal_ratio,
    record,
    rescale,
)
from krmmpy.samplers.netsparse.trait import PAPER_SCALE, Trait

F = np.float32


class Network(NamedTuple):
    """What a move may have to take back. A move changes a copy, the trial, and keeps it or not."""

    state: Any
    biases: np.ndarray
    outputs: np.ndarray
    sums: np.ndarray  # H × lines: Σj zhj·xj
    # `evaluate` derives these, and the state's `squares` and `gain`:
    values: np.ndarray
    residual: np.ndarray  # centred and weighted
    direction: np.ndarray  # a unit vector; a marker's slope is about gain × direction'z

    @classmethod
    def blank(cls, n_hidden: int, inputs: Inputs, trait: Trait) -> "Network":
        state = record(
            count=0,
            input_scale=1.0,
            output_scale=1.0,
            squares=0.0,
            gain=0.0,
            size=len(inputs.markers),
            input_variance=float(inputs.squares.mean() / trait.noise["total_weight"]),
        )
        biases, outputs, direction = np.zeros((3, n_hidden), F)
        values, residual = aligned_zeros((2, len(trait.target)), F)
        sums = aligned_zeros((n_hidden, len(values)), F)
        return cls(state, biases, outputs, sums, values, residual, direction)


class Selection(NamedTuple):
    """The inputs in an order that puts the included first, with their weights in that order."""

    inputs: Inputs
    order: np.ndarray
    slots: np.ndarray  # each input's place in the order
    weights: np.ndarray  # H × slots
    lines: np.ndarray  # scratch: four vectors over lines
    units: np.ndarray  # scratch: two vectors over hidden units

    @classmethod
    def blank(cls, inputs: Inputs, net: Network) -> "Selection":
        size, (n_hidden, n) = len(inputs.markers), net.sums.shape
        scratch = aligned_zeros((4, n), F), np.zeros((2, n_hidden), F)
        weights = np.zeros((n_hidden, size), F)
        return cls(inputs, np.arange(size), np.arange(size), weights, *scratch)


@inline
def tanh(x: np.float32) -> np.float32:
    """Right to 1e-6, and it vectorises. verification/netsparse_tanh.py fits the coefficients."""
    x = clip(x, F(-7.5), F(7.5))
    s = x * x
    p = F(0.134690322) + s * (F(3.60141182e-3) + s * (F(2.24229468e-5) + s * F(1.60686275e-8)))
    q = F(0.468023587) + s * (F(2.6276027e-2) + s * (F(3.46150411e-4) + s * F(8.84067166e-7)))
    return x * (F(1) + s * p) / (F(1) + s * q)


@inline
def bias_centre(h: int | np.ndarray, n_hidden: int) -> float | np.ndarray:
    return -2 + 4 * h / max(n_hidden - 1, 1)


@lean
def coefficients(net: Network, h: int) -> tuple[np.float32, np.float32, np.float32]:
    """Hidden unit h adds weight × tanh(bias + slope × sums[h])."""
    state, root = net.state, np.sqrt(net.biases.size)
    bias = state.input_scale * (bias_centre(h, net.biases.size) + 4 / root * net.biases[h])
    slope = state.input_scale / np.sqrt(state.size)
    return F(state.output_scale / root * net.outputs[h]), F(bias), F(slope)


@lean
def add_unit(
    values: np.ndarray, weight: float, bias: float, slope: float, sums: np.ndarray
) -> None:
    for i in range(values.size):
        values[i] += weight * tanh(bias + slope * sums[i])


@lean
def linearise(net: Network) -> None:
    """Approximate the mean slope in a marker's weights, without looking at the lines."""
    state, direction = net.state, net.direction
    argument_variance = state.input_scale**2 * state.input_variance * state.count / state.size
    flattening = F(1 / np.sqrt(1 + 1.4 * argument_variance))  # of tanh, when its argument varies
    for h in range(direction.size):
        weight, bias, slope = coefficients(net, h)
        direction[h] = weight * slope * flattening * (1.0001 - tanh(flattening * bias) ** 2)
    state.gain = np.sqrt(dot(direction, direction))
    rescale(direction, 1 / state.gain)


@lean
def match_gain(net: Network, gain: float) -> None:
    """Set σo so that the network has this gain."""
    linearise(net)
    net.state.output_scale *= gain / net.state.gain


@lean
def scales_ratio(net: Network, trial: Network) -> float:
    """The log prior ratio for a step in the logarithms of σh and σo."""
    old, new = net.state, trial.state
    inner = half_normal_ratio(old.input_scale, new.input_scale, PAPER_SCALE)
    return inner + half_normal_ratio(old.output_scale, new.output_scale, PAPER_SCALE)


@lean
def evaluate(net: Network, trait: Trait) -> None:
    values, residual = net.values, net.residual
    values[:] = 0
    for h in range(net.biases.size):
        weight, bias, slope = coefficients(net, h)
        add_unit(values, weight, bias, slope, net.sums[h])
    copy(residual, trait.target)
    add(residual, -1.0, values)
    centre(residual, trait.weights, trait.noise.total_weight)
    squares, weights = F(0), trait.weights
    for i in range(residual.size):
        squares += residual[i] * residual[i] * weights[i]
        residual[i] *= weights[i]
    net.state.squares = squares
    linearise(net)


@lean
def improvement(net: Network, trial: Network, trait: Trait) -> float:
    """Evaluate the trial, and return its log likelihood ratio."""
    evaluate(trial, trait)
    return trait.noise.precision * (net.state.squares - trial.state.squares) / 2


@lean
def assign(target: Network, source: Network) -> None:
    to, of = target.state, source.state
    to.count, to.input_scale, to.output_scale = of.count, of.input_scale, of.output_scale
    to.squares, to.gain = of.squares, of.gain
    copy(target.biases, source.biases)
    copy(target.outputs, source.outputs)
    copy(target.direction, source.direction)
    copy(target.values, source.values)
    copy(target.residual, source.residual)
    for h in range(source.biases.size):
        copy(target.sums[h], source.sums[h])


@lean
def add_outer(matrix: np.ndarray, factor: float, column: np.ndarray, row: np.ndarray) -> None:
    for h in range(column.size):
        add(matrix[h], factor * column[h], row)


@lean
def add_slots(net: Network, chosen: Selection, first: int, stop: int, sign: float) -> None:
    """Add a run of slots to the sums, or take it away. Four at a time saves memory traffic."""
    x, whole = chosen.lines, stop - (stop - first) % 4
    for slot in range(first, whole, 4):
        for k in range(4):
            load(chosen.inputs, chosen.order[slot + k], x[k])
        for h in range(net.biases.size):
            z, sums, s = chosen.weights[h, slot:], net.sums[h], F(sign)
            a, b, c, d = s * z[0], s * z[1], s * z[2], s * z[3]
            for i in range(sums.size):
                sums[i] += a * x[0, i] + b * x[1, i] + c * x[2, i] + d * x[3, i]
    for slot in range(whole, stop):
        load(chosen.inputs, chosen.order[slot], x[0])
        for h in range(net.biases.size):
            add(net.sums[h], sign * chosen.weights[h, slot], x[0])


@entry
def rebuild(net: Network, chosen: Selection, trait: Trait) -> None:
    """Recompute the sums, which clears rounding drift."""
    net.sums[:] = 0
    add_slots(net, chosen, 0, net.state.count, 1.0)
    evaluate(net, trait)
