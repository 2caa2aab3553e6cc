"""Finding each sample's closest match, and the samples that are one line under two IDs.

Every pair is screened on the few markers that best tell lines apart. Only each sample's closest
match is then compared in full.
"""

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.runtime.compiled import inline, jit, thread_count, thread_map
from krmmpy.runtime.simd import aligned_zeros, load, popcount, splat, store

FEWEST_MARKERS = 100  # with fewer, sibs can agree by chance
_SCREENED_MARKERS = 512
_FEWEST_SCREENED = 20  # calls that two samples must share to be compared
_LANES = 8  # samples that are screened at once


def first_of_each(keys: np.ndarray | pd.Index) -> np.ndarray:
    """For each key, the position at which it first occurs."""
    codes = pd.factorize(keys)[0]
    return np.unique(codes, return_index=True)[1][codes]


def first_samples(dosages: Dosages) -> np.ndarray:
    """For each sample, the first one that is the same line, which is usually itself.

    Two samples are one line if they agree wherever both have a call.
    """
    summary, first = dosages.summary, np.arange(dosages.shape[0])
    varies = summary.variance > 0
    if varies.sum() < FEWEST_MARKERS:
        return first
    if summary.call_rate[varies].min() == 1:
        return first_of_each(dosages.fingerprints())
    match = closest_samples(dosages, exact=True)[0]
    later = np.flatnonzero(match >= 0)
    differing, shared = compare_pairs(dosages, later, match[later], varies)
    for sample in later[(differing == 0) & (shared >= FEWEST_MARKERS)]:
        first[sample] = first[match[sample]]
    return first


def closest_samples(dosages: Dosages, exact: bool = False) -> np.ndarray:
    """Two rows: each sample's closest earlier sample and its closest later one, or -1.

    With `exact`, only a sample without a differing call counts, which is faster.
    """
    summary, scale = dosages.summary, dosages.scale
    screened = np.argsort(-summary.variance * summary.call_rate**2)[:_SCREENED_MARKERS]
    calls = dosages.take_markers(screened).block(dtype=np.float32)
    called = ~np.isnan(calls)
    steps = 2 if scale and scale.ploidy == 1 else 1  # so that 0.5 is a class of its own
    codes = np.where(called, steps * calls, 0).round().astype(np.int8)
    judged = np.flatnonzero(called.sum(axis=0) >= FEWEST_MARKERS)
    planes = _planes([bits[:, judged] for bits in (called, codes & 1 > 0, codes & 2 > 0)])
    threads = thread_count() if len(judged) > 2000 else 1
    parts = thread_map(lambda t: _closest(planes, len(judged), exact, t, threads), range(threads))
    shares, found = map(np.array, zip(*parts, strict=True))
    # Ties go to the first sample, however the threads divided the work.
    best = np.where(shares == shares.min(axis=0), found, len(judged)).min(axis=0)
    closest = np.full((2, dosages.shape[0]), -1)
    closest[:, judged] = np.where(best >= 0, judged[best], -1)
    return closest


def compare_pairs(
    dosages: Dosages, left: np.ndarray, right: np.ndarray, markers: np.ndarray, slack: float = 0.0
) -> np.ndarray:
    """Two rows: each pair's calls that differ by more than `slack`, and the calls that both have.

    Only the markers in the mask `markers` count.
    """
    counts = np.zeros((2, len(left)), np.int32)
    if len(left):
        samples, places = np.unique(np.concatenate([left, right]), return_inverse=True)
        involved = dosages.take_lines(samples)
        for span in involved.marker_spans():
            block = np.ascontiguousarray(involved.block(span, np.float32))
            _tally(block, markers[span], places.astype(np.uint32).reshape(2, -1), slack, counts)
    return counts


def _planes(bits: list[np.ndarray]) -> np.ndarray:
    """Three markers × samples masks as groups × words × 3 × lanes, 64 markers to a word."""
    markers, samples = bits[0].shape
    padded = np.pad(
        np.transpose(bits, (0, 2, 1)), ((0, 0), (0, -samples % _LANES), (0, -markers % 64))
    )
    words = np.ascontiguousarray(np.packbits(padded, axis=2)).view(np.uint64)
    planes = aligned_zeros((words.shape[1] // _LANES, words.shape[2], 3, _LANES), np.uint64)
    planes[:] = words.reshape(3, len(planes), _LANES, words.shape[2]).transpose(1, 3, 0, 2)
    return planes


@jit
def _closest(
    planes: np.ndarray, count: int, exact: bool, start: int, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """The least shares of differing calls, and with whom, over every `step`th later sample."""
    least, found = np.full((2, count), 2.0), np.full((2, count), -1)
    tallies, zero = np.zeros(2 * _LANES, np.uint64), splat(np.uint64(0))
    signed, words = tallies.view(np.int64), planes.shape[1]
    for i in range(start, count, step):
        ours = planes[i // _LANES, :, :, i % _LANES].copy()
        for first in range(0, i, _LANES):
            differing = shared = zero
            for w in range(words):
                at = 3 * (first * words + _LANES * w)
                both = splat(ours[w, 0]) & load(planes, at)
                low = splat(ours[w, 1]) ^ load(planes, at + _LANES)
                high = splat(ours[w, 2]) ^ load(planes, at + 2 * _LANES)
                differing = differing + popcount(both & (low | high))
                shared = shared + popcount(both)
                if exact and w == 0:
                    store(tallies, 0, differing)
                    if _all_differ(signed):
                        break
            store(tallies, 0, differing)
            store(tallies, _LANES, shared)
            if exact and _all_differ(signed):
                continue
            for lane in range(min(_LANES, i - first)):
                j, bad, calls = first + lane, signed[lane], signed[_LANES + lane]
                if bad >= max(least[0, i], least[1, j]) * calls:  # as for nearly every pair
                    continue
                if calls >= _FEWEST_SCREENED and not (exact and bad):
                    if bad / calls < least[0, i]:
                        least[0, i], found[0, i] = bad / calls, j
                    if bad / calls < least[1, j]:
                        least[1, j], found[1, j] = bad / calls, i
    return least, found


@inline
def _all_differ(differing: np.ndarray) -> bool:
    agreeing = 0
    for lane in range(_LANES):
        agreeing += differing[lane] == 0
    return agreeing == 0


@jit
def _tally(
    block: np.ndarray, markers: np.ndarray, pairs: np.ndarray, slack: float, counts: np.ndarray
) -> None:
    left, right, differing, shared = pairs[0], pairs[1], counts[0], counts[1]
    for j in np.flatnonzero(markers):
        row = block[j]
        for k in range(left.size):
            gap = abs(row[left[k]] - row[right[k]])
            differing[k] += gap > slack
            shared[k] += gap == gap
