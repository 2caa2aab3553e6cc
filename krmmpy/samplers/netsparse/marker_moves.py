"""Moves that change which markers the paper's network reads, and their weights.

New weights come from a Gaussian fitted along the network's direction, and from the prior across
it. Every move is corrected by Metropolis's rule, so the approximation costs only efficiency.
"""

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.inputs import add_input, load, product
from krmmpy.samplers.netsparse.loops import (
    Generator,
    accepts,
    add,
    below,
    centre,
    copy,
    dot,
    nearby,
    weighted_dot,
)
from krmmpy.samplers.netsparse.network import (
    Network,
    Selection,
    add_outer,
    add_slots,
    assign,
    improvement,
    match_gain,
    scales_ratio,
)
from krmmpy.samplers.netsparse.slab import evidence
from krmmpy.samplers.netsparse.trait import Trait

FLIPS = 40  # about how many included markers one scan tries to remove
MANY_MARKERS = 300
BLOCK_SHARE, LARGEST_BLOCK = 0.04, 50  # of the included markers
# Weights shrink to make room for a new block: σh takes this share of that, and σo the rest.
INPUT_SHARE = 0.7


@lean
def single_share(count: int) -> float:
    """How many of the one-marker moves are worth making: among many markers, blocks do the work."""
    return min(1.0, MANY_MARKERS / count) if count else 0.0


@lean
def _exchange(chosen: Selection, a: int, b: int) -> None:
    order, weights = chosen.order, chosen.weights
    order[a], order[b] = order[b], order[a]
    chosen.slots[order[a]], chosen.slots[order[b]] = a, b
    for h in range(len(weights)):
        weights[h, a], weights[h, b] = weights[h, b], weights[h, a]


@lean
def _along(chosen: Selection, slot: int, direction: np.ndarray) -> float:
    total = 0.0
    for h in range(direction.size):
        total += direction[h] * chosen.weights[h, slot]
    return total


@lean
def _draw_weights(
    rng: Generator, chosen: Selection, slot: int, direction: np.ndarray, along: float
) -> None:
    """Give a slot weights from the prior, but for their component along the direction."""
    for h in range(direction.size):
        chosen.weights[h, slot] = rng.standard_normal()
    shift = along - _along(chosen, slot, direction)
    for h in range(direction.size):
        chosen.weights[h, slot] += shift * direction[h]


@lean
def _prior_over_proposal(along: float, mean: float, variance: float) -> float:
    return ((along - mean) ** 2 / variance - along * along + np.log(variance)) / 2


@lean
def _screen(
    small: Network, chosen: Selection, j: int, trait: Trait
) -> tuple[float, float, float, float]:
    """For adding input j: the log prior odds, and the evidence if the network were linear."""
    state, inputs = small.state, chosen.inputs
    score = state.gain * product(inputs, j, small.residual)
    squares = state.gain**2 * inputs.squares[j]
    support, mean, variance = evidence(score, squares, 1.0, trait.noise.precision)
    return np.log((state.count + 1) / (state.size - state.count)), support, mean, variance


@lean
def flip(rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait) -> None:
    """Offer each marker a birth or a death, with delayed acceptance.

    Skipping and screening depend only on the network without the marker, which keeps the move
    reversible. A birth seldom passes the screen, so it seldom needs the network evaluated.
    """
    for j in range(net.state.size):
        slot = chosen.slots[j]
        included = slot < net.state.count
        others = net.state.count - included
        if others >= FLIPS and rng.random() * (others + 1) > FLIPS * single_share(others):
            continue
        if included:
            assign(trial, net)
            add_slots(trial, chosen, slot, slot + 1, -1.0)
            trial.state.count = others
            fit = improvement(net, trial, trait)
            odds, support, mean, variance = _screen(trial, chosen, j, trait)
            if not accepts(rng, -odds - support):
                continue
            along = _along(chosen, slot, trial.direction)
            log_ratio = fit + support - _prior_over_proposal(along, mean, variance)
        else:
            odds, support, mean, variance = _screen(net, chosen, j, trait)
            if not accepts(rng, odds + support):
                continue
            along = mean + np.sqrt(variance) * rng.standard_normal()
            _draw_weights(rng, chosen, slot, net.direction, along)
            assign(trial, net)
            add_slots(trial, chosen, slot, slot + 1, 1.0)
            trial.state.count = others + 1
            fit = improvement(net, trial, trait)
            log_ratio = fit - support + _prior_over_proposal(along, mean, variance)
        if accepts(rng, log_ratio):
            _exchange(chosen, slot, others)
            assign(net, trial)


@lean
def _propose_block(
    rng: Generator,
    small: Network,
    chosen: Selection,
    trait: Trait,
    size: int,
    shrink: float,
    birth: bool,
) -> float:
    """Draw a block's weights in turn, or for a death retrace that; return log prior/proposal."""
    residual, weights = chosen.lines[0], trait.weights
    copy(residual, trait.target)
    add(residual, -shrink, small.values)
    centre(residual, weights, trait.noise.total_weight)
    for i in range(residual.size):
        residual[i] *= weights[i]
    gain, log_ratio = shrink * small.state.gain, 0.0
    for slot in range(small.state.count, small.state.count + size):
        j = chosen.order[slot]
        score, squares = product(chosen.inputs, j, residual), chosen.inputs.squares[j]
        _, mean, variance = evidence(gain * score, gain**2 * squares, 1.0, trait.noise.precision)
        if birth:
            along = mean + np.sqrt(variance) * rng.standard_normal()
            _draw_weights(rng, chosen, slot, small.direction, along)
        else:
            along = _along(chosen, slot, small.direction)
        log_ratio += _prior_over_proposal(along, mean, variance)
        add_input(residual, -gain * along, chosen.inputs, j, weights)
    return log_ratio


@lean
def _largest_block(count: int) -> int:
    return min(1 + int(BLOCK_SHARE * count), LARGEST_BLOCK)


@lean
def resize(
    rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait, birth: bool
) -> bool:
    """Add or remove a block of random markers, and keep the genetic variance; say if accepted.

    The prior of the block's markers cancels the chance of picking them.
    """
    count, available = net.state.count, net.state.size
    size = 1 + below(rng, _largest_block(count))
    new_count = count + size if birth else count - size
    if not 0 <= new_count <= available or size > _largest_block(new_count):
        return False
    for k in range(size):
        if birth:
            _exchange(chosen, count + k, count + k + below(rng, available - count - k))
        else:
            _exchange(chosen, count - 1 - k, below(rng, count - k))
    fewer = min(count, new_count)
    shrink = np.sqrt((fewer + 20) / (fewer + size + 20))
    assign(trial, net)
    trial.state.count = new_count
    factor = shrink if birth else 1 / shrink
    trial.state.input_scale *= factor**INPUT_SHARE
    match_gain(trial, factor * net.state.gain)
    log_ratio = scales_ratio(net, trial) + np.log(_largest_block(count) / _largest_block(new_count))
    if birth:
        log_ratio += _propose_block(rng, net, chosen, trait, size, shrink, birth)
    add_slots(trial, chosen, fewer, fewer + size, 1.0 if birth else -1.0)
    log_ratio += improvement(net, trial, trait)
    if not birth:
        log_ratio -= _propose_block(rng, trial, chosen, trait, size, shrink, birth)
    if not accepts(rng, log_ratio):
        return False
    assign(net, trial)
    return True


@lean
def hand_over(
    rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait
) -> None:
    """Pass one marker's weights to a nearby marker that resembles it."""
    slot, inputs = below(rng, net.state.count), chosen.inputs
    old = chosen.order[slot]
    new = nearby(rng, old)
    if not 0 <= new < net.state.size or chosen.slots[new] < net.state.count:
        return
    x, change, z = chosen.lines[0], chosen.lines[1], chosen.units[0]
    load(inputs, old, x)
    load(inputs, new, change)
    overlap = weighted_dot(x, change, trait.weights)
    if overlap**2 < 0.4 * inputs.squares[old] * inputs.squares[new]:
        return
    sign = np.sign(overlap)
    add(change, -sign, x)
    for h in range(z.size):
        z[h] = sign * chosen.weights[h, slot]
    assign(trial, net)
    add_outer(trial.sums, 1.0, z, change)
    if accepts(rng, improvement(net, trial, trait)):
        assign(net, trial)
        _exchange(chosen, slot, chosen.slots[new])
        for h in range(z.size):
            chosen.weights[h, slot] = z[h]


@lean
def reweigh(rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait) -> None:
    """A Crank–Nicolson step in one marker's weights: long across the direction, short along it."""
    slot, direction = below(rng, net.state.count), net.direction
    j, x, change = chosen.order[slot], chosen.lines[0], chosen.units[0]
    information = trait.noise.precision * net.state.gain**2 * chosen.inputs.squares[j]
    step = np.exp(-2 * rng.random())
    short = min(1.0, 2 * step / np.sqrt(1 + information))
    along = (np.sqrt(1 - short**2) - 1) * _along(chosen, slot, direction)
    for h in range(change.size):
        change[h] = (np.sqrt(1 - step**2) - 1) * chosen.weights[h, slot]
        change[h] += step * rng.standard_normal()
    add(change, along + short * rng.standard_normal() - dot(change, direction), direction)
    load(chosen.inputs, j, x)
    assign(trial, net)
    add_outer(trial.sums, 1.0, change, x)
    if accepts(rng, improvement(net, trial, trait)):
        assign(net, trial)
        for h in range(change.size):
            chosen.weights[h, slot] += change[h]
