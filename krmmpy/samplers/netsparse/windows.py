"""Choosing anew which markers of a short window stand for a strong locus.

A locus that no marker matches is fitted by two or three linked ones, and several such sets can fit
it equally well. They differ in rare haplotypes, whose families the background then fits to suit the
present set. So a chain that changes one effect at a time seldom passes to another set. Here the
effects of the whole window, and those of the pairwise background, are integrated out.
"""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import lean
from krmmpy.samplers.netsparse.background import Background
from krmmpy.samplers.netsparse.inputs import Inputs, add_input, expand, product
from krmmpy.samplers.netsparse.loops import (
    Generator,
    accepts,
    add,
    below,
    copy,
    dot,
    nearby,
    weighted_dot,
)
from krmmpy.samplers.netsparse.slab import Slab
from krmmpy.samplers.netsparse.trait import Trait

WIDTH, MOST_WINDOWS, MOST_MEMBERS = 64, 6, 8
WEAKEST, STRONG = 10, 200  # sums of squares that a window explains, where the trait's mean is 1
FEWEST_STEPS, MOST_STEPS = 20, 1500


class Windows(NamedTuple):
    """All chains share these. Markers are counted from their window's first."""

    firsts: np.ndarray
    steps: np.ndarray
    products: np.ndarray  # windows × markers × markers: xᵀWz
    rotated: np.ndarray  # windows × markers × the background's directions: UᵀWx

    @classmethod
    def none(cls) -> "Windows":
        empty = np.zeros((0, 0, 0), np.float32)
        return cls(np.zeros(0, int), np.zeros(0, int), empty.astype(float), empty)

    @classmethod
    def strongest(
        cls, explained: np.ndarray, inputs: Inputs, directions: Inputs, weights: np.ndarray
    ) -> "Windows":
        """Around the markers that have `explained` most in a short run."""
        firsts: list[int] = []
        size, left, strengths = len(explained), explained.copy(), []
        width = min(WIDTH, size)
        for _ in range(MOST_WINDOWS):
            first = int(np.clip(left.argmax() - width // 2, 0, size - width))
            if (strength := left[first : first + width].sum()) > WEAKEST or not firsts:
                firsts.append(first)
                strengths.append(strength)
            left[first : first + width] = 0
        steps = np.interp(strengths, [WEAKEST, STRONG], [FEWEST_STEPS, MOST_STEPS]).astype(int)
        x = np.array([expand(inputs, first + np.arange(width), len(weights)) for first in firsts])
        weighted, basis = x * weights, expand(directions, directions.markers, len(weights))
        return cls(np.array(firsts), steps, weighted.astype(float) @ x.mT, weighted @ basis.T)


class Search(NamedTuple):
    """One chain's scratch. Scores and products are net of what the background would take."""

    members: np.ndarray  # the included markers
    before: np.ndarray  # the same, before a proposal
    scores: np.ndarray  # xᵀr, for the residual without the window and the background
    products: np.ndarray  # NaN until needed
    factor: np.ndarray  # L, the Cholesky factor of the members' posterior precision
    solved: np.ndarray  # L⁻¹ × precision × the members' scores
    shares: np.ndarray  # of each direction's score, that the background's mean takes
    taken: np.ndarray  # those shares of the scores

    @classmethod
    def blank(cls, windows: Windows) -> "Search":
        _, width, directions = windows.rotated.shape
        wide, narrow = np.zeros((width, width)), np.zeros((MOST_MEMBERS, MOST_MEMBERS))
        vectors = np.zeros((2, directions), np.float32)
        (members, before), scores = np.zeros((2, width + 1), int), np.zeros(width)
        return cls(members, before, scores, wide, narrow, np.zeros(MOST_MEMBERS), *vectors)


@lean
def _log_mass(
    search: Search, count: int, windows: Windows, w: int, slab: Slab, precision: float
) -> float:
    """The log posterior of these members of window w. Leaves their `factor` and `solved`."""
    factor, rotated, scale = search.factor, windows.rotated[w], slab.prior.scale
    fit, determinant = 0.0, 1.0
    for a in range(count):
        j = search.members[a]
        search.solved[a] = precision * search.scores[j]
        for b in range(a + 1):
            k = search.members[b]
            if np.isnan(search.products[j, k]):
                net = windows.products[w, j, k] - weighted_dot(
                    rotated[j], rotated[k], search.shares
                )
                search.products[j, k] = search.products[k, j] = net
            entry = precision * search.products[j, k]
            for c in range(b):
                entry -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = entry / factor[b, b]
                search.solved[a] -= factor[a, b] * search.solved[b]
            else:
                factor[a, a] = np.sqrt(max(entry, 0.0) + 1 / scale**2)
        search.solved[a] /= factor[a, a]
        fit += search.solved[a] ** 2 / 2
        determinant *= scale * factor[a, a]
    return fit - np.log(determinant) + count * slab.prior.log_odds


@lean
def _change(rng: Generator, members: np.ndarray, count: int, width: int) -> int:
    """A symmetric proposal: add or drop a marker, or move a member. Returns the new count."""
    slot, j = count, below(rng, width)
    if rng.random() < 0.6:
        slot = below(rng, count)
        j = nearby(rng, members[slot]) if count else -1
    for a in range(count):
        if members[a] == j:
            if slot < count:
                return count
            members[a] = members[count - 1]
            return count - 1
    if not 0 <= j < width or slot == MOST_MEMBERS:
        return count
    members[slot] = j
    return max(count, slot + 1)


@lean
def _walk(
    rng: Generator, search: Search, count: int, windows: Windows, w: int, slab: Slab, trait: Trait
) -> int:
    """Metropolis steps of one change or two. Returns how many members there then are."""
    members, precision = search.members, trait.noise.precision
    current = _log_mass(search, count, windows, w, slab, precision)
    for _ in range(windows.steps[w]):
        copy(search.before, members[:count])
        new_count = count
        for _ in range(1 + below(rng, 2)):
            new_count = _change(rng, members, new_count, search.scores.size)
        proposed = _log_mass(search, new_count, windows, w, slab, precision)
        if accepts(rng, proposed - current):
            count, current = new_count, proposed
        else:
            copy(members, search.before[:count])
    _log_mass(search, count, windows, w, slab, precision)
    return count


@lean
def renew_windows(
    rng: Generator,
    search: Search,
    windows: Windows,
    inputs: Inputs,
    slab: Slab,
    term: Background,
    trait: Trait,
    residual: np.ndarray,
) -> None:
    """The residual is without the background, whose `scores` are kept in step with it."""
    members, scores = search.members, term.scores
    for k in range(search.shares.size):
        gain = trait.noise.precision * (term.prior.scale * term.roots[k]) ** 2
        search.shares[k] = gain / (1 + gain)
    for w, first in enumerate(windows.firsts):
        effects, rotated, count = slab.effects[first:], windows.rotated[w], 0
        for j in range(len(rotated)):
            members[count] = j
            count += effects[j] != 0
        if count > MOST_MEMBERS:  # and no walk leads here, so it stays reversible
            continue
        for j in members[:count]:
            add_input(residual, effects[j], inputs, first + j, trait.weights)
            add(scores, effects[j], rotated[j])
            effects[j] = 0
        for k in range(scores.size):
            search.taken[k] = search.shares[k] * scores[k]
        for j in range(len(rotated)):
            search.scores[j] = product(inputs, first + j, residual) - dot(rotated[j], search.taken)
        search.products[:] = np.nan
        count = _walk(rng, search, count, windows, w, slab, trait)
        for a in range(count - 1, -1, -1):
            j, effect = members[a], search.solved[a] + rng.standard_normal()
            for b in range(a + 1, count):
                effect -= search.factor[b, a] * effects[members[b]]
            effects[j] = effect / search.factor[a, a]
            add_input(residual, -effects[j], inputs, first + j, trait.weights)
            add(scores, -effects[j], rotated[j])
